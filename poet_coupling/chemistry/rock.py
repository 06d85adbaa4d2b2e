"""The reactants of a zone, read from PHREEQC's raw dump."""

import re
from dataclasses import dataclass, field

from poet_coupling.chemistry.script import Block, digest

SUPPORTED = ("KINETICS", "EQUILIBRIUM_PHASES", "EXCHANGE", "SURFACE")

# Options that a solve rewrites. The others say how a rock behaves.
_AMOUNTS = {
    *("m", "moles", "initial_moles", "delta", "totals", "assemblage_totals", "eltList", "la", "la_psi"),
    *("charge_balance", "mass_water", "diffuse_layer_totals", "diffuse_layer_species", "g_map", "new_def"),
    *("sigma0", "sigma1", "sigma2", "sigmaddl", "n_solution", "solution_equilibria", "f_free", "steps"),
    *("count", "equal_increments", "ddl_viscosity"),
}


@dataclass
class Component:
    """One mineral, site type or charged surface. Each option holds the rows of words that follow it."""

    keyword: str
    option: str
    name: str
    values: dict[str, list[list[str]]] = field(default_factory=dict)

    def number(self, option: str) -> float:
        return float(self.values[option][0][0])

    def word(self, option: str) -> str:
        return self.values[option][0][0] if self.values.get(option) else ""

    def table(self, option: str) -> dict[str, float]:
        return {name: float(value) for name, value in self.values.get(option, [])}


def components(block: Block) -> list[Component]:
    """The parts of a raw block. The first, which has no name, holds the block's own options."""
    found = [Component(block.keyword.removesuffix("_RAW"), "", "")]
    rows: list[list[str]] = []
    for first, *rest in block.lines:
        if first in ("-component", "-charge_component"):
            found.append(Component(found[0].keyword, first[1:], rest[0]))
        elif re.match(r"-[A-Za-z]", first):
            rows = [rest] if rest else []
            # A repeated option belongs to the block, whose last options follow its last component.
            found[-1].values.setdefault(first[1:], rows)
        else:
            rows.append([first, *rest])
    return found


class Zone:
    """What one PHREEQC number puts in a cell."""

    def __init__(self, number: int, cell: dict[str, Block]) -> None:
        self.number = number
        self.cell = cell
        self.solution = components(cell["SOLUTION"])[0]
        self.parts = [part for keyword in SUPPORTED if keyword in cell for part in components(cell[keyword])]

    def of(self, keyword: str, option: str = "component") -> list[Component]:
        return [part for part in self.parts if (part.keyword, part.option) == (keyword, option)]

    def signature(self) -> str:
        """The same for zones that react alike, whatever they hold at the start."""
        lines = [[self.solution.word("temp"), self.solution.word("pressure")]]
        for part in self.parts:
            lines.append([part.keyword, part.name])
            for option, rows in part.values.items():
                lines += [] if option in _AMOUNTS else [[option], *rows]
        return digest(lines)
