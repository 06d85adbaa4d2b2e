"""Constants at each cell's own temperature, by Lagrange's polynomial in the interval that holds it."""

import numpy as np

from surrogates.speciation.programs.expressions import Expression, Value, all_of, dot, held, less

_MARGIN = 1e-9  # K


class Temperature:
    def __init__(self, intervals: np.ndarray, kelvin: Expression) -> None:
        low, high = intervals[0, 0] - _MARGIN, intervals[-1, -1] + _MARGIN
        self.is_covered = less(low, kelvin) * less(kelvin, high)
        self.kelvin: Value = kelvin if intervals.size > 1 else float(intervals[0, 0])
        edges = [1.0, *(1 - less(kelvin, start) for start in intervals[1:, 0]), 0.0]
        self._weights = [
            all_of(
                above - beyond, *(held(kelvin - other) / (node - other) for other in nodes if other != node)
            )
            for nodes, above, beyond in zip(intervals, edges, edges[1:], strict=False)
            for node in nodes
        ]

    def at(self, values: np.ndarray) -> Value:
        """A constant, given by temperature."""
        return held(dot(values, self._weights)) if np.ptp(values) else float(values[0])
