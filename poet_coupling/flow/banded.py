"""A = L D L^T for a symmetric band matrix. On a small grid it is done before SciPy could be imported."""

from collections.abc import Callable

import numpy as np
from numba import njit
from numpy import uint64


def banded_inverse(
    diagonal: np.ndarray, first: np.ndarray, second: np.ndarray, conductance: np.ndarray, width: int
) -> Callable[[np.ndarray], np.ndarray]:
    """Solves with the matrix that has this diagonal, and -conductance between cells at most `width` apart."""
    band = np.zeros((len(diagonal), width + 1))  # band[i, k] is the entry of the cells i and i + k
    band[:, 0] = diagonal
    np.subtract.at(band, (np.minimum(first, second), np.abs(second - first)), conductance)
    _factorise(band)

    def solve(sources: np.ndarray) -> np.ndarray:
        solution = np.array(sources, float)
        _substitute(band, solution)
        return solution

    return solve


@njit(cache=True, error_model="numpy")
def _factorise(band: np.ndarray) -> None:
    """Leaves D in the first column, and L^T beside it."""
    for i in range(len(band)):
        reach = min(band.shape[1], len(band) - i)
        for k in range(1, reach):
            factor = band[i, k] / band[i, 0]
            for j in range(uint64(reach - k)):
                band[i + k, j] -= factor * band[i, uint64(k) + j]
            band[i, k] = factor


@njit(cache=True, error_model="numpy")
def _substitute(band: np.ndarray, values: np.ndarray) -> None:
    for i in range(len(band)):
        value = values[i]
        for k in range(uint64(1), uint64(min(band.shape[1], len(band) - i))):
            values[uint64(i) + k] -= band[i, k] * value
    for i in range(len(band) - 1, -1, -1):
        value = values[i] / band[i, 0]
        for k in range(uint64(1), uint64(min(band.shape[1], len(band) - i))):
            value -= band[i, k] * values[uint64(i) + k]
        values[i] = value
