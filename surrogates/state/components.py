"""Coordinates in which chemistry is well conditioned.

Total H, total O and charge are nearly fixed by the elements, and carry pH and pe in their last digits.
Taking away what each element brings in its usual species leaves three small, meaningful numbers:

    water   = O - sum(o_e T_e)
    acidity = Charge - sum(z_e T_e)
    redox   = H - sum(h_e T_e) - 2 water - acidity      (moles of electrons)

Components are laid out like a state, with these three in the places of H, O and Charge.
"""

import numba
import numpy as np

from surrogates.state.layout import FIRST_ELEMENT, Layout

WATER, ACIDITY, REDOX = range(3)
BLOCK = 256
"""Kernels take this many cells at a time, so that their scratch rows stay in the first-level cache."""


@numba.njit(cache=True, inline="always")
def derive(columns: np.ndarray, start: int, stop: int, carriers: np.ndarray, derived: np.ndarray) -> None:
    """Fill the three rows of `derived` for the cells from `start` to `stop`."""
    water, acidity, redox = derived[WATER], derived[ACIDITY], derived[REDOX]
    hydrogen, oxygen, charge = columns[0, start:stop], columns[1, start:stop], columns[2, start:stop]
    for i in range(stop - start):
        water[i] = oxygen[i]
        acidity[i] = charge[i]
        redox[i] = hydrogen[i] - 2.0 * oxygen[i] - charge[i]
    for element in range(len(carriers)):
        h, o, z = carriers[element, 0], carriers[element, 1], carriers[element, 2]
        total = columns[FIRST_ELEMENT + element, start:stop]
        for i in range(stop - start):
            water[i] -= o * total[i]
            acidity[i] -= z * total[i]
            redox[i] -= (h - 2.0 * o - z) * total[i]


def components(states: np.ndarray, layout: Layout) -> np.ndarray:
    """A batch of states, or of changes to their solutes, in these coordinates."""
    hydrogen, oxygen, charge = (
        states[:, :3] - states[:, FIRST_ELEMENT : len(layout.solutes)] @ layout.carriers
    ).T
    return np.column_stack([oxygen, charge, hydrogen - 2 * oxygen - charge, states[:, FIRST_ELEMENT:]])
