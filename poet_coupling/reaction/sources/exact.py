"""PHREEQC."""

import numpy as np

from poet_coupling.chemistry import ChemicalSystem, ExactChemistry
from poet_coupling.reaction.source import Batch, Proposal, Request, Source


class Exact(Source):
    name, phase, solves = "exact", "exact_chemistry", True

    def __init__(self, system: ChemicalSystem) -> None:
        self.chemistry = ExactChemistry(system)
        self.solved = 0
        """How many states this rank has solved, for whatever purpose."""

    def submit(self, batch: Batch, cells: np.ndarray) -> Request:
        self._cells = cells
        return Request(work=batch.before.take(cells, axis=1).T)

    def solve(self, rows: np.ndarray, dt: float) -> np.ndarray:
        """After a state that fails, the rest are left unsolved, at no cost."""
        self.solved += len(rows)
        return np.column_stack(self.chemistry(rows, dt))

    def collect(self, batch: Batch, solved: np.ndarray) -> Proposal:
        is_solved = ~np.isnan(solved[:, 0])
        self.failed = self._cells[~is_solved & (solved[:, -1] > 0)]
        """The cells that it has tried in vain."""
        return Proposal(self._cells[is_solved], solved[is_solved, :-1].T, solved[is_solved, -1])
