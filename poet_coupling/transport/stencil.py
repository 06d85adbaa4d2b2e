"""The compiled loops of explicit diffusion across the faces of cells.

Fields are flat arrays, padded by one layer at each end, and a closed face has conductance 0. Indices
are unsigned in the inner loops, which spares the test for negative ones and lets them vectorise.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from numba import njit

# Amounts below this (mol) become 0. A front's tail would otherwise reach the slow denormal numbers.
VANISHING = 1e-40
_CHUNK = 8192

subroutine: Any = functools.partial(njit, no_cpython_wrapper=True, no_cfunc_wrapper=True)
"""For what only compiled code calls. It compiles faster with no entry for Python."""


class Stencil(NamedTuple):
    """u_i += substep / porosity_i * sum over faces of conductance * (u_neighbour - u_i).

    Where the medium is `uniform`, all cells but the `irregular` ones have the coefficients of the cell
    `typical`, which saves most of the reads from memory.
    """

    faces: np.ndarray
    inverse_porosity: np.ndarray
    strides: np.ndarray
    uniform: bool
    typical: int
    irregular: np.ndarray


def make_stencil(faces: np.ndarray, porosity: np.ndarray, strides: tuple[int, ...]) -> Stencil:
    """From the conductances (axes, cells) between each cell and the next."""
    if len(strides) == 1:
        faces, strides = np.concatenate([faces, 0 * faces]), (1, 1)
    layer = strides[-1]
    faces, inverse = np.pad(faces, [(0, 0), (layer, layer)]), np.pad(1 / porosity, layer)
    typical = int(np.argmax(sum(k + np.roll(k, stride) for k, stride in zip(faces, strides, strict=True))))
    regular = inverse == inverse[typical]
    for k, stride in zip(faces, strides, strict=True):
        regular &= (k == k[typical]) & (np.roll(k, stride) == k[typical])
    irregular = np.flatnonzero(~regular[layer:-layer]) + layer
    uniform = len(irregular) < len(porosity) / 10
    return Stencil(
        faces, inverse, np.array(strides), uniform, typical, irregular[: None if uniform else 0].copy()
    )


@njit(cache=True, fastmath={"contract"})
def diffuse(
    solutes: np.ndarray,
    halos: tuple[np.ndarray, np.ndarray],
    stencil: Stencil,
    substep: float,
    substeps: int,
    reservoirs: tuple[np.ndarray, np.ndarray, np.ndarray],
    work: np.ndarray,
    gained: np.ndarray,
) -> None:
    """Take as many substeps as the halo is deep, or fewer, and add what reservoirs supply to `gained`.

    `reservoirs` is (cells, rates, targets): each substep ends there with du/dt = rate * (target - u).
    The substeps advance together as a wave, each a layer behind the last, so that data stays in cache.
    """
    below, above = halos
    held, rates, targets = reservoirs
    layer = stencil.strides[-1]
    first = layer + below.shape[1]
    last = first + solutes.shape[1]
    end = last + above.shape[1]
    for solute in range(len(solutes)):
        _copy(below[solute], work[0, layer:first])
        _copy(solutes[solute], work[0, first:last])
        _copy(above[solute], work[0, last:end])
        low, high = _uneven_part(work[0], layer, end, held, targets[solute])
        if low >= high:
            continue
        low, high = max(low - substeps * layer, layer), min(high + substeps * layer, end)
        _copy(work[0, low - layer : low], work[1, low - layer : low])
        _copy(work[0, high : high + layer], work[1, high : high + layer])
        for front in range(low, high + substeps * layer, _CHUNK):
            for level in range(substeps):
                needed = (substeps - 1 - level) * layer
                start = max(front - level * layer, low, first - needed)
                stop = min(front - level * layer + _CHUNK, high, last + needed)
                if start >= stop:
                    continue
                new = work[1 - level % 2]
                _substep(work[level % 2], new, stencil, substep, start, stop)
                for link in range(_count_below(held, start), _count_below(held, stop)):
                    cell, target = held[link], targets[solute, link]
                    value = target + 1 / (1 + substep * rates[link]) * (new[cell] - target)
                    if first <= cell < last:
                        gained[solute] += (value - new[cell]) / stencil.inverse_porosity[cell]
                    new[cell] = value
        low, high = max(low, first), min(high, last)
        if low < high:
            _copy(work[substeps % 2, low:high], solutes[solute, low - first : high - first])


@subroutine()
def _uneven_part(
    u: np.ndarray, start: int, stop: int, held: np.ndarray, targets: np.ndarray
) -> tuple[int, int]:
    """The range of cells before and after which the field is flat and agrees with its reservoirs."""
    low, high = start, stop
    while low < stop and u[np.uint64(low)] == u[start]:
        low += 1
    while high > start and u[np.uint64(high - 1)] == u[stop - 1]:
        high -= 1
    if low < stop:
        low, high = low - 1, high + 1
    for link in range(len(held)):
        if u[held[link]] != targets[link]:
            low, high = min(low, held[link]), max(high, held[link] + 1)
    return low, high


@subroutine(fastmath={"contract"})
def _substep(
    old: np.ndarray, new: np.ndarray, stencil: Stencil, substep: float, start: int, stop: int
) -> None:
    """Each loop is spelt out for two and for three axes, or the compiler would not vectorise it."""
    k, inverse_porosity, strides, uniform, typical, irregular = stencil
    sx, sy, sz = np.uint64(1), np.uint64(strides[1]), np.uint64(strides[-1])
    cells, flat = range(np.uint64(start), np.uint64(stop)), len(strides) == 2
    x, y, z, scale = k[0, typical], k[1, typical], k[-1, typical], substep * inverse_porosity[typical]
    if uniform and flat:
        for i in cells:
            new[i] = _flushed(old[i] + scale * (_inflow(old, i, sx, x, x) + _inflow(old, i, sy, y, y)))
    elif uniform:
        for i in cells:
            inflow = _inflow(old, i, sx, x, x) + _inflow(old, i, sy, y, y) + _inflow(old, i, sz, z, z)
            new[i] = _flushed(old[i] + scale * inflow)
    elif flat:
        for i in cells:
            inflow = _across(old, i, sx, k, 0) + _across(old, i, sy, k, 1)
            new[i] = _flushed(old[i] + substep * inverse_porosity[i] * inflow)
    else:
        for i in cells:
            inflow = _across(old, i, sx, k, 0) + _across(old, i, sy, k, 1) + _across(old, i, sz, k, 2)
            new[i] = _flushed(old[i] + substep * inverse_porosity[i] * inflow)
    for place in range(_count_below(irregular, start), _count_below(irregular, stop)):
        i = np.uint64(irregular[place])  # type: ignore[assignment]
        inflow = _across(old, i, sx, k, 0) + _across(old, i, sy, k, 1)
        if not flat:
            inflow += _across(old, i, sz, k, 2)
        new[i] = _flushed(old[i] + substep * inverse_porosity[i] * inflow)


@subroutine(fastmath={"contract"})
def _across(u: np.ndarray, i: Any, stride: Any, k: np.ndarray, axis: int) -> float:
    return _inflow(u, i, stride, k[axis, i - stride], k[axis, i])


@subroutine(fastmath={"contract"})
def _inflow(u: np.ndarray, i: Any, stride: Any, before: float, after: float) -> float:
    return after * (u[i + stride] - u[i]) + before * (u[i - stride] - u[i])


@subroutine()
def _flushed(value: float) -> float:
    return 0.0 if abs(value) < VANISHING else value


@subroutine()
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@subroutine()
def _count_below(ascending: np.ndarray, value: int) -> int:
    """As np.searchsorted, which takes far longer to compile."""
    low, high = 0, len(ascending)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if ascending[middle] < value else (low, middle)
    return low
