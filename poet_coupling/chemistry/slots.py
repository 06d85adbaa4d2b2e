"""How the states of one rock are written to PHREEQC's slots and read back."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from poet_coupling.chemistry.module import SLOTS
from poet_coupling.chemistry.reactants import Assemblage, Reactant
from surrogates.layout import FIRST_ELEMENT, Layout


@dataclass
class Rock:
    """Zones that react alike. `number` is the first of them."""

    number: int
    columns: np.ndarray
    """The place of each of its reactants among those of the layout."""
    assemblage: Assemblage
    water: float
    """PHREEQC's cell holds this many times a state's amounts, so that rates see what the input gives."""
    layout: Layout

    @property
    def reactants(self) -> list[Reactant]:
        return self.assemblage.reactants

    @cached_property
    def report(self) -> list[str]:
        """The BASIC expressions that `read` takes."""
        totals = ["CHARGE_BALANCE" if n == "Charge" else f'TOTMOLE("{n}")' for n in self.layout.solutes]
        return [*totals, *(reactant.expression for reactant in self.reactants)]

    def written(self, states: np.ndarray) -> str:
        """Input that puts the states in the first slots. Their pH and pe are the first guesses."""
        layout = self.layout
        solutes = states[:, layout.dissolved] * self.water
        np.maximum(solutes[:, FIRST_ELEMENT:], 0.0, out=solutes[:, FIRST_ELEMENT:])
        settings = states[:, layout.solid][:, self.columns] @ self._weights
        values = np.hstack([states[:, layout.ph : layout.rock], solutes, settings])
        return "".join(self._templates[: len(states)]) % tuple(values.ravel().tolist())

    def read(self, rows: np.ndarray) -> np.ndarray:
        """The states in the module's rows, but for their rock."""
        layout = self.layout
        states = np.zeros((len(rows), layout.width))
        states[:, layout.dissolved] = rows[:, layout.dissolved]
        states[:, layout.solid.start + self.columns] = rows[:, layout.solid.start :][:, : len(self.columns)]
        states /= self.water
        np.maximum(states[:, FIRST_ELEMENT:], 0.0, out=states[:, FIRST_ELEMENT:])
        states[:, layout.ph : layout.rock] = rows[:, -2:]
        return states

    @cached_property
    def _weights(self) -> np.ndarray:
        return self.assemblage.weights() * self.water

    @cached_property
    def _templates(self) -> Sequence[str]:
        elements = "".join(f"{name} %r\n" for name in self.layout.solutes[FIRST_ELEMENT:])
        template = (
            "SOLUTION_MODIFY {slot}\n-pH %.3f\n-pe %.3f\n-total_h %r\n-total_o %r\n-cb %r\n"
            + f"-totals\n{elements}" * bool(elements)
            + self.assemblage.template()
        )
        return [template.replace("{slot}", str(slot)) for slot in range(SLOTS)]
