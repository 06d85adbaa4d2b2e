"""The reactants of a zone, and the linear map from their amounts to the numbers that PHREEQC stores."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from poet_coupling.chemistry.probes import Formula


@dataclass
class Reactant:
    """One amount of a cell that does not move."""

    name: str
    keyword: str
    formula: Formula
    """Elements, sorption sites and `Charge` in a mole of it."""
    expression: str
    """BASIC that gives its moles after a solve."""
    initial: float | None = None
    """None where PHREEQC stores only totals, from which it must be found."""
    sorbed: bool = False
    basis_dependent: bool = False
    """Whether PHREEQC gets it right only if it sets up its equations anew for the cell."""


@dataclass
class Setting:
    """One number of a MODIFY block: a weighted sum of reactants, by their positions."""

    text: str
    weights: dict[int, float]
    initial: float


@dataclass
class Assemblage:
    reactants: list[Reactant] = field(default_factory=list)
    settings: dict[str, list[Setting]] = field(default_factory=dict)
    """By keyword. They put given amounts of the reactants in a slot."""
    preparation: str = ""
    """Input that readies a copy of the zone, numbered {slot}, for use in the slots."""
    sites: list[float] = field(default_factory=list)
    """The moles of sites at the start. Zones that differ in them do not react alike."""
    spare_charge: float = 0.0
    """What PHREEQC's tolerance left on a surface and its layer, which no field holds. The water takes it."""

    def add(self, reactant: Reactant) -> int:
        self.reactants.append(reactant)
        return len(self.reactants) - 1

    def write(self, keyword: str, setting: Setting) -> None:
        self.settings.setdefault(keyword, []).append(setting)

    def __iter__(self) -> Iterator[Setting]:
        return (setting for group in self.settings.values() for setting in group)

    def template(self) -> str:
        """The MODIFY blocks, with a `%` format for each setting and {slot} for the slot's number."""
        return "".join(
            f"{keyword}_MODIFY {{slot}}\n" + "".join(s.text.replace("%", "%%") + " %.17g\n" for s in group)
            for keyword, group in self.settings.items()
        )

    def weights(self) -> np.ndarray:
        """Shaped (reactants, settings)."""
        settings = list(self)
        weights = np.zeros((len(self.reactants), len(settings)))
        for column, setting in zip(weights.T, settings, strict=True):
            column[list(setting.weights)] = list(setting.weights.values())
        return weights
