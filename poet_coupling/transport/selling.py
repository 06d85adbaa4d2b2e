"""Selling's decomposition of a positive definite tensor into diffusions along lattice directions.

    D = sum_k w_k e_k e_k^T,   with w_k >= 0 and integer vectors e_k

Each term is a plain three-point difference, so the scheme is linear and positive for any direction of
flow (Fehrenbach and Mirebeau, Sparse non-negative stencils for anisotropic diffusion, 2014).
"""

import numpy as np
from numba import njit

from poet_coupling.transport.stencil import subroutine

REACH = 3
"""The longest link, in cells along any axis."""

TERMS = 6


@njit(cache=True)
def decompose(tensors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weights (cells, 6) and directions (cells, 6, 3) of tensors (cells, 3, 3) that have trace 1.

    A tensor too narrow for links within `REACH` is first widened by a multiple of the identity, which
    is found by bisection.
    """
    weights, directions = np.zeros((len(tensors), TERMS)), np.zeros((len(tensors), TERMS, 3), np.int8)
    base = np.empty((4, 3), np.int64)
    for cell, tensor in enumerate(tensors):
        if not _reduce(tensor, 0.0, base, weights[cell], directions[cell]):
            too_little, enough = 0.0, 0.25
            for _ in range(14):
                widening = (too_little + enough) / 2
                if _reduce(tensor, widening, base, weights[cell], directions[cell]):
                    enough = widening
                else:
                    too_little = widening
            _reduce(tensor, enough, base, weights[cell], directions[cell])
    return weights, directions


# Each pair of the four vectors of a superbase, followed by the other two.
_PAIRS = ((0, 1, 2, 3), (0, 2, 1, 3), (0, 3, 1, 2), (1, 2, 0, 3), (1, 3, 0, 2), (2, 3, 0, 1))
_ROUNDING = 1e-12


@subroutine()
def _reduce(
    tensor: np.ndarray, widening: float, base: np.ndarray, weights: np.ndarray, directions: np.ndarray
) -> bool:
    """Flip a superbase until all its pairs are obtuse under the tensor. False if a link is too long."""
    for a in range(3):
        for b in range(3):
            base[a, b] = a == b
        base[3, a] = -1
    for _ in range(50):
        for term, (i, j, k, m) in enumerate(_PAIRS):
            weight = 0.0
            for a in range(3):
                for b in range(3):
                    weight -= base[i, a] * (tensor[a, b] + widening * (a == b)) * base[j, b]
            if weight < -_ROUNDING:
                for a in range(3):
                    base[k, a] += base[i, a]
                    base[m, a] += base[i, a]
                    base[i, a] *= -1
                break
            weights[term] = weight if weight > _ROUNDING else 0.0
        else:
            return _fill_directions(base, weights, directions)
    return False


@subroutine()
def _fill_directions(base: np.ndarray, weights: np.ndarray, directions: np.ndarray) -> bool:
    """Each pair's weight acts along the cross product of the other two vectors."""
    for term, (_, _, k, m) in enumerate(_PAIRS):
        for a in range(3):
            b, c = (a + 1) % 3, (a + 2) % 3
            step = base[k, b] * base[m, c] - base[k, c] * base[m, b] if weights[term] else 0
            if abs(step) > REACH:
                return False
            directions[term, a] = step
    return True
