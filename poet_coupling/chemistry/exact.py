"""PHREEQC as a function from states to states."""

import numpy as np

from poet_coupling.chemistry.module import SLOTS
from poet_coupling.chemistry.system import ChemicalSystem, Rock

RETRIES = (1, 4, 16, 64)
"""The numbers of substeps with which a failed solve is tried again."""

# A model of a solve's time, from PHREEQC's count of iterations. It steers learning without reading a clock.
_SECONDS_PER_SOLVE = 60e-6
_SECONDS_PER_ITERATION = 2.5e-6
_SECONDS_PER_ITERATION_AND_SPECIES = 0.14e-6
_FIRST_ITERATIONS = 30  # These cost three times as much, as most of them start a new calculation.


class ExactChemistry:
    """Solves any batch of states with PHREEQC."""

    def __init__(self, system: ChemicalSystem) -> None:
        self.system = system
        self.retried = 0
        """How many states needed substeps."""

    def __call__(self, states: np.ndarray, dt: float) -> tuple[np.ndarray, np.ndarray]:
        """The states after `dt` seconds, and the modelled seconds that each took.

        A state that fails even in small substeps gives a row of NaN. So do those not yet solved by then,
        at no cost, as each of them might take as long to fail.
        """
        reacted, seconds = np.full(states.shape, np.nan), np.zeros(len(states))
        for kind, rock in enumerate(self.system.rocks):
            cells = np.flatnonzero(states[:, self.system.layout.rock] == kind)
            while len(cells):
                batch = states[cells[:SLOTS]]
                solved, cost = self._attempt(rock, batch, dt, tight=True)
                if len(solved) < len(batch):
                    if not (retried := self._retry(rock, batch[len(solved), np.newaxis], dt)):
                        reacted[cells[: len(solved)]], seconds[cells[: len(solved)]] = solved, cost
                        seconds[cells[len(solved)]] = _SECONDS_PER_SOLVE
                        return reacted, seconds
                    solved, cost = np.r_[solved, retried[0]], np.r_[cost, retried[1]]
                done, cells = np.split(cells, [len(solved)])
                reacted[done], seconds[done] = solved, cost
        return reacted, seconds

    def _retry(self, rock: Rock, state: np.ndarray, dt: float) -> tuple[np.ndarray, np.ndarray] | None:
        """Solve one state at the input's own tolerance, in ever more substeps."""
        for substeps in RETRIES:
            solved, seconds = state, np.zeros(1)
            for _ in range(substeps):
                solved, cost = self._attempt(rock, solved, dt / substeps, tight=False)
                if not len(solved):
                    break
                seconds += cost
            else:
                self.retried += substeps > 1
                return solved, seconds
        return None

    def _attempt(
        self, rock: Rock, states: np.ndarray, dt: float, tight: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The reacted states and their seconds, up to the first that fails."""
        module = self.system.module
        module.fill(rock.number, [*rock.report, "ITERATIONS"])
        rows = module.run(rock.written(states), len(states), dt, tight)
        reacted, iterations = rock.read(rows), rows[:, -3]
        reacted[:, self.system.layout.rock] = states[0, self.system.layout.rock]
        work = iterations + 2 * np.minimum(iterations, _FIRST_ITERATIONS)
        each = _SECONDS_PER_ITERATION + _SECONDS_PER_ITERATION_AND_SPECIES * self.system.species_count
        return reacted, _SECONDS_PER_SOLVE + each * work
