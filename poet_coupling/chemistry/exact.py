"""PHREEQC as a function from states to states."""

import math
from collections.abc import Iterator

import numpy as np

from poet_coupling.chemistry.module import SLOTS
from poet_coupling.chemistry.slots import Slots
from poet_coupling.chemistry.system import ChemicalSystem

RETRIES = (1, 4, 16, 64)
"""The numbers of substeps with which a failed solve is tried again."""

_OTHER_PE = (4.0, -4.0, 12.0)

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
        for slots, first, cells in self._batches(states):
            while len(cells):
                solved, iterations = slots.solve(states[cells], first, dt, tight=True)
                if not len(solved):
                    solved, iterations = self._retry(slots, first, states[cells[:1]], dt)
                if not len(solved):
                    seconds[cells[0]] = _SECONDS_PER_SOLVE
                    return reacted, seconds
                done, cells = np.split(cells, [len(solved)])
                reacted[done], seconds[done], first = solved, self._seconds(iterations), first + len(done)
        return reacted, seconds

    def _batches(self, states: np.ndarray) -> Iterator[tuple[Slots, int, np.ndarray]]:
        """Cells to solve at once, and the place of the first among their rock's slots.

        A slot starts best from its own cell's last solution, and next best from a neighbour's. So where
        there are too few slots for one a cell, each goes through a run of consecutive cells.
        """
        for kind, slots in enumerate(self.system.slots):
            cells = np.flatnonzero(states[:, self.system.layout.rock] == kind)
            rounds = math.ceil(len(cells) / len(slots.numbers))
            for turn in (cells[start::rounds] for start in range(rounds)):
                for first in range(0, len(turn), SLOTS):
                    yield slots, first, turn[first : first + SLOTS]

    def _retry(self, slots: Slots, place: int, state: np.ndarray, dt: float) -> tuple[np.ndarray, np.ndarray]:
        """Solve one state at the input's own tolerance, in ever more substeps and from other guesses."""
        pe = self.system.layout.pe
        for substeps, guess in zip(RETRIES, (state[0, pe], *_OTHER_PE), strict=True):
            solved, iterations = state.copy(), np.zeros(1)
            solved[0, pe] = guess
            for _ in range(substeps):
                solved, more = slots.solve(solved, place, dt / substeps, tight=False)
                iterations = iterations + more
                if not len(solved):
                    break
            else:
                self.retried += substeps > 1
                break
        return solved, iterations

    def _seconds(self, iterations: np.ndarray) -> np.ndarray:
        work = iterations + 2 * np.minimum(iterations, _FIRST_ITERATIONS)
        each = _SECONDS_PER_ITERATION + _SECONDS_PER_ITERATION_AND_SPECIES * self.system.species_count
        return _SECONDS_PER_SOLVE + each * work
