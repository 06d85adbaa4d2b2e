"""Exact chemistry: the user's PHREEQC input, solved by PHREEQC."""

from poet_coupling.chemistry.exact import ExactChemistry
from poet_coupling.chemistry.system import ChemicalSystem

__all__ = ["ChemicalSystem", "ExactChemistry"]
