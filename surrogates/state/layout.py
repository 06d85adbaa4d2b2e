"""What the columns of a batch of cell states mean."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

CHARGE = 2
FIRST_ELEMENT = 3
EXTENTS, NEW_PH, NEW_PH_AND_PE = slice(None, -2), -2, slice(-2, None)
"""Rows of an outcome: the moles that each reactant gains, then the new pH and pe."""


@dataclass(frozen=True, eq=False)
class Layout:
    """Names the columns of a batch of states: solutes, reactants, pH, pe, and last the rock.

    A batch is a float64 array, cells by columns. The solutes are H, O, Charge and then the elements. The
    rock is no field: it is the row of `present` that holds for the cell. Zones that differ only in their
    amounts share a rock.
    """

    solutes: tuple[str, ...]
    reactants: tuple[str, ...]
    stoichiometry: np.ndarray
    """Moles of each solute in a mole of each reactant, shaped (reactants, solutes)."""
    sites: np.ndarray
    """Sorption sites of each type that a mole of each reactant occupies, shaped (reactants, site types)."""
    sorbed: np.ndarray
    """Which reactants sit on an exchanger or a surface, or in its diffuse layer."""
    present: np.ndarray
    """Which reactants each rock has, shaped (rocks, reactants)."""
    carriers: np.ndarray
    """H, O and charge that come with a mole of each element in its usual species, shaped (elements, 3)."""

    @cached_property
    def fields(self) -> tuple[str, ...]:
        return (*self.solutes, *self.reactants, "pH", "pe")

    @cached_property
    def dissolved(self) -> slice:
        return slice(0, len(self.solutes))

    @cached_property
    def elements(self) -> slice:
        """The solutes but for H, O and charge."""
        return slice(FIRST_ELEMENT, len(self.solutes))

    @cached_property
    def solid(self) -> slice:
        return slice(len(self.solutes), self.amounts)

    @cached_property
    def amounts(self) -> int:
        """The number of solutes and reactants together."""
        return len(self.solutes) + len(self.reactants)

    @cached_property
    def ph(self) -> int:
        return self.amounts

    @cached_property
    def pe(self) -> int:
        return self.amounts + 1

    @cached_property
    def rock(self) -> int:
        return self.amounts + 2

    @cached_property
    def width(self) -> int:
        return self.amounts + 3

    def inventory(self, amounts: np.ndarray) -> np.ndarray:
        """Moles of each solute's element, or of charge, with what the reactants hold counted in."""
        return amounts[..., self.dissolved] + amounts[..., self.solid] @ self.stoichiometry
