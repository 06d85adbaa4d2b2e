"""The temperatures at which constants are tabulated: enough for polynomials between them to match PHREEQC."""

import itertools
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from numpy.polynomial import chebyshev

Constants = dict[str, np.ndarray]

_NODES = chebyshev.chebpts2(9)
_MISFIT = 2e-9  # Of the last two terms of a Chebyshev series.
_NARROWEST = 0.01  # K. A kink that no one has named ends up in an interval this wide.


def tabulated(
    at: Callable[[float], Constants], low: float, high: float, kinks: Sequence[float]
) -> tuple[np.ndarray, Constants]:
    """The temperatures, shaped (intervals, nodes), and each constant with a row for each of them."""
    at = cache(at)

    def intervals(start: float, end: float) -> list[np.ndarray]:
        nodes = np.interp(_NODES, (-1, 1), (start, end))
        values = np.array([np.concatenate([np.ravel(part) for part in at(float(t)).values()]) for t in nodes])
        tail = abs(chebyshev.chebfit(_NODES, values, len(_NODES) - 1)[-1]).max()
        if tail < _MISFIT or end - start < _NARROWEST:
            return [nodes]
        return intervals(start, (start + end) / 2) + intervals((start + end) / 2, end)

    edges = [low, *(kink for kink in kinks if low + 1e-6 < kink < high - 1e-6), high]
    spans = (
        [[low]]
        if low == high
        else [nodes for pair in itertools.pairwise(edges) for nodes in intervals(*pair)]
    )
    rows = [at(float(t)) for t in np.ravel(spans)]
    return np.array(spans), {name: np.array([row[name] for row in rows]) for name in rows[0]}
