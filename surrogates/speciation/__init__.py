"""The compiled solver: equilibrium and kinetics of a batch of cells, from thermodynamic tables alone."""

from surrogates.speciation.solver import TOLERANCE, Reacted, Solver, Speciation
from surrogates.speciation.tables import Tables

__all__ = ["TOLERANCE", "Reacted", "Solver", "Speciation", "Tables"]
