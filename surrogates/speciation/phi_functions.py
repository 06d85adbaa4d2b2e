"""The functions of exponential integrators, applied to a vector:

    phi_k(z) = integral from 0 to 1 of exp((1 - s) z) s^(k-1) / (k-1)! ds

With w = 1 / (1 - gamma z), each phi(z) / w is smooth for all z from -infinity to a little above 0, and so has
a short Chebyshev series in w. For a matrix Z, w is one inverse, and each term one product with it.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.polynomial import chebyshev

from surrogates.speciation.programs.elimination import Elimination, Matrix
from surrogates.speciation.programs.expressions import Value, dot, held

LARGEST_GROWTH = 1.0
"""The largest eigenvalue for which the series hold."""

_GAMMA = 0.07
_DEGREE = 18
_LARGEST_W = 1 / (1 - _GAMMA * LARGEST_GROWTH)


class PhiFunctions:
    def __init__(self, matrix: Matrix, vector: list[Value]) -> None:
        shifted = {
            i: {j: -_GAMMA * z for j, z in row.items()} | {i: 1 - _GAMMA * row.get(i, 0.0)}
            for i, row in matrix.items()
        }
        factors = Elimination(shifted, [shifted], lambda _, pivot: 1 / pivot)
        columns = [factors.solve({j: 1.0}) for j in matrix]
        inverse = [[held(column[i]) for column in columns] for i in matrix]
        terms = [[held(dot(row, vector)) for row in inverse]]
        mapped = [
            [held(2 / _LARGEST_W * w - (i == j)) for j, w in enumerate(row)] for i, row in enumerate(inverse)
        ]
        terms.append([held(dot(row, terms[0])) for row in mapped])
        while len(terms) <= _DEGREE:
            terms.append(
                [held(2 * dot(row, terms[-1]) - old) for row, old in zip(mapped, terms[-2], strict=True)]
            )
        self._terms = list(zip(*terms, strict=True))

    def __call__(self, order: int, share: float = 1.0) -> list[Value]:
        """phi(share Z) times the vector."""
        return [held(dot(_series(order, share), terms)) for terms in self._terms]

    def truncation(self) -> list[Value]:
        """About the error of phi_1. It grows where eigenvalues are far from the real axis."""
        return [abs(_series(1, 1.0)[-2:]).max() * terms[-1] for terms in self._terms]


@cache
def _series(order: int, share: float) -> np.ndarray:
    def quotient(t: np.ndarray) -> np.ndarray:
        w = (t + 1) / 2 * _LARGEST_W
        return np.vectorize(_phi(order))(share * (1 - 1 / w) / _GAMMA) / w

    nodes = chebyshev.chebpts1(_DEGREE + 1)
    series = chebyshev.chebfit(nodes, quotient(nodes), _DEGREE)
    # A constant rate is then integrated exactly.
    return series / (math.factorial(order) * chebyshev.chebval(2 / _LARGEST_W - 1, series))


def _phi(order: int) -> Callable[[float], float]:
    def phi(z: float) -> float:
        if abs(z) < 2:
            return sum(z**power / math.factorial(power + order) for power in range(30))
        return (math.exp(z) - sum(z**power / math.factorial(power) for power in range(order))) / z**order

    return phi
