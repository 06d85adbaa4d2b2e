"""The tables of the compiled solver, asked of PHREEQC."""

from poet_coupling.chemistry.thermodynamics.coverage import NotCovered
from poet_coupling.chemistry.thermodynamics.tabulation import tables_by_zone, tabulate, tabulate_water

__all__ = ["NotCovered", "tables_by_zone", "tabulate", "tabulate_water"]
