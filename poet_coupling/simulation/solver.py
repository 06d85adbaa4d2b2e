"""Exact solves, shared among all ranks."""

import numpy as np

from poet_coupling.case import Grid
from poet_coupling.chemistry import ChemicalSystem, ExactChemistry
from poet_coupling.chemistry.exact import RETRIES
from poet_coupling.errors import RunError
from poet_coupling.parallel import World
from poet_coupling.parallel.dealing import deal, split
from poet_coupling.reports import Accounts
from poet_coupling.simulation.balance import MassBalance
from surrogates.samples import Samples

ROUND = 16384
"""The most cells that a rank sends to be solved at once, which bounds the memory that it takes."""
REMEDY = "Try KNOBS, or -cvode true or another -tol in KINETICS."
"""Only changes that a run can be resumed with."""
_WATER_KG_PER_MOL = 0.018015
_DRY_KG = 0.25


class Solver:
    """All methods are collective. A solve that fails for good, or loses mass, ends the run on all ranks."""

    def __init__(
        self, system: ChemicalSystem, grid: Grid, dt: float, world: World, accounts: Accounts
    ) -> None:
        self.layout = system.layout
        self.world = world
        self.first_cell = grid.owned(world).start
        self.strides = tuple(grid.strides)
        self.step = 0
        self.solves = 0
        """How many states this rank has solved."""
        self.chemistry = ExactChemistry(system)
        self.balance = MassBalance(system, grid, world)
        self._grid = grid
        self._dt = dt
        self._accounts = accounts

    def own(self, states: np.ndarray, cells: np.ndarray) -> Samples:
        """Solve some of this rank's cells. Only this rank gets their results."""
        with self._accounts.phase("exact_chemistry"):
            samples = Samples(self.layout, np.hstack([states, deal(self.world, states, self._solve)]))
            self._check(samples, cells + self.first_cell)
        return samples

    def common(self, states: np.ndarray, cells: np.ndarray) -> Samples:
        """Solve states that every rank holds, from the cells with these numbers in the whole grid."""
        samples = self._split(states)
        if len(samples):
            self._check(samples, cells)
        return samples

    def made_up(self, states: np.ndarray) -> Samples | None:
        """Solve states that every rank holds and that are no cell's, so that a failure does no harm."""
        samples = self._split(states)
        return samples if np.isfinite(samples.after).all() else None

    def _split(self, states: np.ndarray) -> Samples:
        if not len(states):
            return Samples.empty(self.layout)
        with self._accounts.phase("exact_chemistry"):
            return Samples(self.layout, np.hstack([states, split(self.world, states, self._solve)]))

    def _solve(self, states: np.ndarray) -> np.ndarray:
        self.solves += len(states)
        return np.column_stack(self.chemistry(states, self._dt))

    def _check(self, samples: Samples, cells: np.ndarray) -> None:
        # A solve that failed has a cost. Those that were abandoned because of it have none.
        failed = np.flatnonzero(np.isnan(samples.after[:, 0]) & (samples.seconds > 0))
        leak = self.balance.fault_in_solves(samples.before, samples.after, cells, self.step)
        any_failed, any_leak = self.world.max(np.array([len(failed), len(leak)]))
        if any_failed:
            cause = self._first(self.chemistry.system.module.last_error).rstrip(".") or "nothing"
            failures = (self._failure(samples.before[row], int(cells[row]), cause) for row in failed)
            raise RunError(self._first(next(failures, "")))
        if any_leak:
            raise RunError(f"{self._first(leak)}. {REMEDY}")

    def _first(self, text: str) -> str:
        return next(filter(None, self.world.texts(text)), "")

    def _failure(self, state: np.ndarray, cell: int, cause: str) -> str:
        amounts = dict(zip(self.layout.fields[: self.layout.amounts], state.tolist(), strict=False))
        water, remedy = _WATER_KG_PER_MOL * min(amounts["H"] / 2, amounts["O"]), REMEDY
        if water < _DRY_KG:
            remedy = (
                f"The cell has run out of water: its reactions have left {water:.2g} kg of 1 kg. "
                "Reactions that take less water make another case, which has to start anew."
            )
        return (
            f"PHREEQC cannot solve the cell at {self._grid.index(cell)} in step {self.step}, even in "
            f"{RETRIES[-1]} substeps. Its composition, in mol: "
            + ", ".join(f"{name} {amount!r}" for name, amount in amounts.items())
            + f". PHREEQC says: {cause}. {remedy}"
        )
