"""The compiled loop: it feeds cells to the lanes, and runs the programs that any lane needs.

Lanes that have finished are refilled while the others go on, so a hard cell holds up no others.
"""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np

from surrogates.speciation.programs.interpreter import run
from surrogates.speciation.programs.lanes import LANES, compiled
from surrogates.speciation.scheme import Signal, Task

_REFILL = (LANES + 2) // 3  # So many idle lanes are worth the cost of loading.
_SOURCES = (
    "scheme.py",
    *(f"programs/{name}.py" for name in ("assembly", "elementary", "expressions", "interpreter", "lanes")),
)


@compiled(no_cpython_wrapper=True)
def _count(work: np.ndarray, row: int) -> int:
    count = 0
    for lane in range(LANES):
        count += work[row, lane] != 0
    return count


@compiled(no_cpython_wrapper=True)
def _gather(table: np.ndarray, cell: int, rows: np.ndarray, work: np.ndarray, lane: int) -> None:
    for column in range(len(rows)):
        work[np.uint64(rows[column]), np.uint64(lane)] = table[np.uint64(cell), column]


@compiled(no_cpython_wrapper=True)
def _scatter(table: np.ndarray, cell: int, rows: np.ndarray, work: np.ndarray, lane: int) -> None:
    for column in range(len(rows)):
        table[np.uint64(cell), column] = work[np.uint64(rows[column]), np.uint64(lane)]


def _kernel(digest: str) -> Any:
    """Numba's cache sees only this file and the closure, so the digest stands for the other sources."""

    @compiled(cache=True, nogil=True)
    def react(
        code: np.ndarray,
        numbers: np.ndarray,
        entries: np.ndarray,
        signals: np.ndarray,
        state_rows: np.ndarray,
        start_rows: np.ndarray,
        reacted_rows: np.ndarray,
        hint_rows: np.ndarray,
        detail_rows: np.ndarray,
        work: np.ndarray,
        cells: np.ndarray,
        states: np.ndarray,
        temperatures: np.ndarray,
        starts: np.ndarray,
        dt: float,
        tolerance: float,
        reacted: np.ndarray,
        details: np.ndarray,
        iterations: np.ndarray,
    ) -> None:
        _ = digest
        running, taken, owed = signals[Signal.IS_RUNNING], 0, 0
        for lane in range(LANES):
            cells[lane] = -1
            work[signals[Signal.DT], lane], work[signals[Signal.TOLERANCE], lane] = dt, tolerance
            work[running, lane] = work[signals[Signal.IS_COLD], lane] = work[
                signals[Signal.IS_SWEEPING], lane
            ] = 0.0
        while taken < len(states) or owed:
            if taken < len(states) and owed < LANES:
                for lane in range(LANES):
                    if cells[lane] < 0 and taken < len(states):
                        _gather(states, taken, state_rows, work, lane)
                        _gather(starts, taken, start_rows, work, lane)
                        work[signals[Signal.TEMPERATURE], lane] = temperatures[
                            min(taken, len(temperatures) - 1)
                        ]
                        work[signals[Signal.IS_NEW], lane] = 1.0
                        cells[lane], taken, owed = taken, taken + 1, owed + 1
                run(code, numbers, entries, Task.LOAD, work)
            if _count(work, signals[Signal.IS_COLD]):
                run(code, numbers, entries, Task.RESTART, work)
                while _count(work, signals[Signal.IS_SWEEPING]):
                    run(code, numbers, entries, Task.SWEEP, work)

            run(code, numbers, entries, Task.LINEARISE, work)
            run(code, numbers, entries, Task.PIVOT, work)
            while _count(work, signals[Signal.IS_PIVOTING]):
                run(code, numbers, entries, Task.PIVOT, work)
            run(code, numbers, entries, Task.STEP, work)
            if _count(work, signals[Signal.IS_FAR]):
                run(code, numbers, entries, Task.DAMP, work)

            busy = _count(work, running)
            if busy == 0 or (taken < len(states) and LANES - busy >= _REFILL):
                run(code, numbers, entries, Task.RESULT, work)
                run(code, numbers, entries, Task.DETAILS, work)
                for lane in range(LANES):
                    cell = cells[lane]
                    if cell >= 0 and work[running, lane] == 0:
                        _scatter(reacted, cell, reacted_rows, work, lane)
                        _scatter(starts, cell, hint_rows, work, lane)
                        _scatter(details, cell, detail_rows, work, lane)
                        count = work[signals[Signal.WORK], lane]
                        iterations[cell] = count if work[signals[Signal.HAS_CONVERGED], lane] else -count
                        cells[lane], owed = -1, owed - 1
            moving = _count(work, signals[Signal.IS_MOVING])
            if 2 * _count(work, signals[Signal.AWAITS_STAGE]) > moving:
                run(code, numbers, entries, Task.INTEGRATE, work)
            if moving:
                run(code, numbers, entries, Task.UPDATE, work)

    return react


react = _kernel(
    hashlib.sha256(b"".join((Path(__file__).parent / name).read_bytes() for name in _SOURCES)).hexdigest()
)
