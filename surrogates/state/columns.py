"""Passes over arrays that hold one column a cell."""

import numba
import numpy as np


@numba.njit(cache=True)
def gather(columns: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """`columns[:, cells]`, C-contiguous and several times as fast."""
    chosen = np.empty((len(columns), len(cells)))
    for row in range(len(columns)):
        source, target = columns[row], chosen[row]
        for i in range(len(cells)):
            target[i] = source[np.uint64(cells[i])]
    return chosen


@numba.njit(cache=True, fastmath={"nnan", "nsz", "reassoc"})
def extremes(before: np.ndarray, after: np.ndarray, rows: int) -> np.ndarray:
    """Of the first rows: minus the least value after, the greatest, and the largest change."""
    found = np.empty((3, rows))
    for row in range(rows):
        old, new = before[row], after[row]
        low, high, change = np.inf, -np.inf, 0.0
        for i in range(len(new)):
            low, high, change = min(low, new[i]), max(high, new[i]), max(change, abs(new[i] - old[i]))
        found[0, row], found[1, row], found[2, row] = -low, high, change
    return found
