"""Finding amounts that feed their own growth, as biomass does.

An error in such an amount grows along with it. So where it is still a seed, far below its range, no allowance
in moles is safe, and the networks are not asked.
"""

from collections.abc import Callable

import numpy as np

from surrogates.state.layout import FIRST_ELEMENT, Layout
from surrogates.state.samples import Samples

SEED_SHARE = 0.1
"""An amount is a seed below this share of its range."""
_FACTORS = np.array([2.0, 4.0])
_PROPORTIONAL = 0.85  # A surface area grows as the power 2/3, which lets errors fade.


class Autocatalysis:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.found = np.zeros(layout.amounts, bool)

    def probe(self, samples: Samples, steps: int, solve: Callable[[np.ndarray], Samples | None]) -> None:
        """Solve again, with more of an amount, the state in which it grew the fastest for its size."""
        growth = samples.growth
        for amount in np.flatnonzero((growth.max(axis=0, initial=0.0) * steps > 1) & ~self.found).tolist():
            place = growth[:, amount].argmax()
            probed = solve(self._enriched(samples.before[place], amount))
            least = growth[place, amount] * _FACTORS ** (_PROPORTIONAL - 1)
            self.found[amount] = probed is not None and (probed.growth[:, amount] > least).all()

    def has_seed(self, columns: np.ndarray, cells: np.ndarray, scales: np.ndarray) -> np.ndarray:
        """Whether each of these cells holds a seed."""
        seeded = np.zeros(len(cells), bool)
        for amount in np.flatnonzero(self.found):
            seeded |= columns[amount, cells] < SEED_SHARE * scales[amount]
        return seeded

    def _enriched(self, state: np.ndarray, amount: int) -> np.ndarray:
        """An element comes with the hydrogen, oxygen and charge of its usual species."""
        added = np.zeros(len(state))
        added[amount] = state[amount]
        added[:FIRST_ELEMENT] = added[self.layout.elements] @ self.layout.carriers
        return state + np.outer(_FACTORS - 1, added)
