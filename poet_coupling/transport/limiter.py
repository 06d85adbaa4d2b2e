"""The compiled loops of advection: limited values on faces.

The value on a face is the upwind cell's plus a correction, third order where the field is smooth:

    correction = (2 (down - up) + (up - far)) / 6

It is TVD if it exceeds neither difference, and is 0 at an extremum (Koren's limiter). Each row is limited on
its own. With one limiter for all, a tiny error in a flat solute would change the flux of a steep one. So that
the corrections carry no charge, those of the ions in excess then shrink, which keeps them TVD.

pH and pe hang on small differences between H, O, charge and the elements, which limiting H and O would
corrupt. So, given carriers (see `components`), the rows are water, acidity, electrons, the elements, charge.

Indices are unsigned in the inner loops, which spares the test for negative ones and lets them vectorise.
"""

from typing import Any

import numpy as np
from numba import njit
from numpy import uint64

from poet_coupling.transport.stencil import VANISHING, subroutine

_STRAY_CHARGE = 1e-6  # of the ions' charge: left alone, so that noise in major ions cannot smear a trace
_CHUNK = 256
_STRAY, _EXCESS, _WEIGHT = range(3)  # sums over the rows, for each face of a chunk


@njit(cache=True, error_model="numpy")
def fill_rows(solutes: np.ndarray, carriers: np.ndarray, rows: np.ndarray, start: int) -> None:
    """Put what is limited into `rows`, from the cell `start` on. With no carriers it has no extra row."""
    count, first = len(solutes), uint64(start)
    cells = range(uint64(solutes.shape[1]))
    for s in range(count):
        for i in cells:
            rows[s, first + i] = solutes[s, i]
    if len(rows) == count:
        return
    for k in range(3):  # what the elements carry of H, O and charge
        for i in cells:
            rows[k, first + i] = 0.0
        for element in range(3, count):
            carried = carriers[element - 3, k]
            if carried != 0:
                for i in cells:
                    rows[k, first + i] += carried * solutes[element, i]
    for i in cells:
        j = first + i
        hydrogen, oxygen, charge = (
            solutes[0, i] - rows[0, j],
            solutes[1, i] - rows[1, j],
            solutes[2, i] - rows[2, j],
        )
        rows[0, j], rows[1, j], rows[2, j] = oxygen, charge, hydrogen - 2 * oxygen - charge
    for i in cells:
        rows[count, first + i] = solutes[2, i]


@njit(cache=True, error_model="numpy")
def add_face_inflows(
    rows: np.ndarray,
    valences: np.ndarray,
    rates: np.ndarray,
    has_far: np.ndarray,
    stride: int,
    padding: int,
    inflow: np.ndarray,
) -> None:
    """Add  sum of rate * (face value - cell's value)  over the faces along one axis to `inflow`.

    `inflow` is (solutes, cells of the slab), and `rows` has `padding` more cells at each end, where
    `valences @ rows` is zero. A face gets no correction unless it `has_far`, a second cell upwind.
    """
    corrections, sums = np.empty((len(rows), _CHUNK)), np.empty((3, _CHUNK))
    step = uint64(stride)
    for start in range(0, len(rates) - stride, _CHUNK):
        count = uint64(min(_CHUNK, len(rates) - stride - start))
        face, cell = uint64(start), uint64(start + padding)
        for i in range(count):
            sums[_STRAY, i] = 0.0
        for s in range(len(rows)):
            for i in range(count):
                lower, upper = rows[s, cell + i], rows[s, cell + step + i]
                from_below, from_above = (
                    lower - rows[s, cell - step + i],
                    rows[s, cell + step + step + i] - upper,
                )
                ahead, is_forward = upper - lower, rates[face + i] > 0
                behind = from_below if is_forward else from_above
                correction = (2 * ahead + behind) * (1 / 6 if is_forward else -1 / 6)
                limit = min(abs(ahead), abs(behind)) * has_far[face + i]
                limit = limit if ahead * behind > 0 else 0.0
                corrections[s, i] = min(max(correction, -limit), limit)
            valence = valences[s]
            if valence != 0:
                for i in range(count):
                    sums[_STRAY, i] += _STRAY_CHARGE * abs(valence * rows[s, cell + i])
        for attempt in range(2):
            if not _neutralise(corrections, valences, sums, count, attempt == 0):
                break
        for s in range(len(inflow)):
            for i in range(count):
                rate, fall = rates[face + i], rows[s, cell + i] - rows[s, cell + step + i]
                inflow[s, face + i] += min(rate, 0.0) * fall - rate * corrections[s, i]
            for i in range(count):
                rate, fall = rates[face + i], rows[s, cell + i] - rows[s, cell + step + i]
                inflow[s, face + step + i] += max(rate, 0.0) * fall + rate * corrections[s, i]


@subroutine(error_model="numpy")
def _neutralise(
    corrections: np.ndarray, valences: np.ndarray, sums: np.ndarray, count: Any, largest_first: bool
) -> bool:
    """Shrink the corrections on the side that has charge in excess: by their squares, or else all alike.

    Returns whether there was any excess.
    """
    for i in range(count):
        sums[_EXCESS, i], sums[_WEIGHT, i] = 0.0, 1e-300
    for s in range(len(valences)):
        valence = valences[s]
        if valence != 0:
            for i in range(count):
                sums[_EXCESS, i] += valence * corrections[s, i]
    charged = 0
    for i in range(count):
        excess, stray = sums[_EXCESS, i], sums[_STRAY, i]
        excess -= min(max(excess, -stray), stray)
        sums[_EXCESS, i] = excess
        charged += excess != 0
    if not charged:
        return False
    for s in range(len(valences)):
        valence = valences[s]
        if valence != 0:
            for i in range(count):
                charge = valence * corrections[s, i]
                weight = charge * charge if largest_first else abs(charge)
                sums[_WEIGHT, i] += weight if charge * sums[_EXCESS, i] > 0 else 0.0
    for i in range(count):
        sums[_WEIGHT, i] = abs(sums[_EXCESS, i]) / sums[_WEIGHT, i]
    for s in range(len(valences)):
        valence = valences[s]
        if valence != 0:
            for i in range(count):
                charge = valence * corrections[s, i]
                kept = max(1.0 - sums[_WEIGHT, i] * (abs(charge) if largest_first else 1.0), 0.0)
                corrections[s, i] *= kept if charge * sums[_EXCESS, i] > 0 else 1.0
    return True


@njit(cache=True, error_model="numpy")
def restore_solutes(inflow: np.ndarray, carriers: np.ndarray) -> None:
    """From the inflows of water, acidity and electrons to those of H, O and charge."""
    cells = range(uint64(inflow.shape[1]))
    for i in cells:
        water, acidity, electrons = inflow[0, i], inflow[1, i], inflow[2, i]
        inflow[0, i], inflow[1, i], inflow[2, i] = 2 * water + acidity + electrons, water, acidity
    for k in range(3):
        for element in range(3, len(inflow)):
            carried = carriers[element - 3, k]
            if carried != 0:
                for i in cells:
                    inflow[k, i] += carried * inflow[element, i]


@njit(cache=True, error_model="numpy")
def take_stage(
    solutes: np.ndarray,
    inflow: np.ndarray,
    start: int,
    openings: tuple[np.ndarray, np.ndarray, np.ndarray],
    supplies: np.ndarray,
    substep: float,
    scale: np.ndarray,
    gained: np.ndarray,
) -> None:
    """Forward Euler for the owned cells, which begin at `start` in `inflow`. `scale` is substep / porosity.

    `openings` is (cells, rates, row of `supplies`). The row is -1 where the cell's own water enters.
    """
    first, cells = uint64(start), range(uint64(solutes.shape[1]))
    opened, rates, supplied = openings
    for s in range(len(solutes)):
        passed = brought = 0.0
        for opening in range(len(opened)):
            amount, rate = solutes[s, opened[opening]], rates[opening]
            passed += rate * amount
            if supplied[opening] >= 0 and rate > 0:
                change = rate * (supplies[supplied[opening], s] - amount)
                inflow[s, start + opened[opening]] += change
                brought += change
        gained[s] += substep * (passed + brought)
        for i in cells:
            value = solutes[s, i] + scale[i] * inflow[s, first + i]
            solutes[s, i] = 0.0 if abs(value) < VANISHING else value
