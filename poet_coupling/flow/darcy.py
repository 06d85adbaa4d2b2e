"""Steady Darcy flow:  div(K grad h) + wells = 0,  with the harmonic mean of K on each face."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from poet_coupling.case import Case
from poet_coupling.case.faces import boundary_cells
from poet_coupling.case.slab import Slab
from poet_coupling.case.tables import Boundary
from poet_coupling.flow.clusters import FixedHead, RelativeHeads
from poet_coupling.flow.field import FlowField, Opening
from poet_coupling.flow.network import Links, approximate_inverse, conjugate_gradients

_MOST_PASSES = 12
_REDUCTION_PER_PASS = 1e-7
_ROUNDING = 4 * np.finfo(float).eps
_SETTLED = 16  # times the rounding


class _Connections(NamedTuple):
    """The faces after the owned cells, and then those with a head, with the terms of the head at each end."""

    upstream: np.ndarray
    downstream: np.ndarray
    conductance: np.ndarray
    rates: np.ndarray


def darcy_flow(case: Case, slab: Slab) -> FlowField:
    inner = slab.inner
    faces, sides, fixed = _conductances(case, slab)
    heads = RelativeHeads(slab, Links.across_faces(faces, slab), fixed)
    faces[:, : inner.start] = faces[:, inner.stop :] = 0
    connections = _connect(heads, Links.across_faces(faces, slab), fixed)
    wells, pumped = _wells(case, slab.owned), np.zeros(len(slab.cells))
    for well in wells:
        pumped[inner][well.cells] += well.rates
    unknowns = _balance(slab, heads, connections, heads.collected(heads.summed(heads.terms, pumped)))

    counts = [int(np.count_nonzero(faces)), *(len(side.cells) for side in fixed)]
    between, *entering = np.split(connections.rates, np.cumsum(counts)[:-1])
    faces[faces > 0] = between
    openings = [
        Opening(side, behind.cells - inner.start, inflow)
        for side, behind, inflow in zip(sides, fixed, entering, strict=True)
    ]
    levels = heads.base + heads.shared(unknowns)[heads.terms].sum(axis=0)
    return FlowField(case.grid, faces[:, inner].copy(), openings + wells, levels[inner])


def _conductances(case: Case, slab: Slab) -> tuple[np.ndarray, list[Boundary], list[FixedHead]]:
    """Those between each cell and the next, and the boundaries that have a head, with theirs."""
    grid = case.grid
    conductivity = [values.read(slab.cells) for values in case.by_axis("flow.conductivity")]
    sides, fixed = [], []
    for side, behind in zip(case.boundaries, boundary_cells(case.boundaries, grid, slab.owned), strict=True):
        if side.head is not None:
            cells = behind - slab.cells.start
            sides.append(side)
            fixed.append(
                FixedHead(side.head, cells, 2 * conductivity[side.axis][cells] / grid.spacing[side.axis] ** 2)
            )
    return np.array([slab.conductances(k, axis) for axis, k in enumerate(conductivity)]), sides, fixed


def _connect(heads: RelativeHeads, links: Links, fixed: list[FixedHead]) -> _Connections:
    """With the rates that flow while all unknowns are 0."""
    base, behind = heads.base, np.concatenate([links.second, *(side.cells for side in fixed)])
    downstream = heads.terms[:, behind]
    upstream = np.full_like(downstream, heads.nothing)
    upstream[:, : len(links.first)] = heads.terms[:, links.first]
    for added, taken in itertools.product(upstream, downstream):  # What both ends share cancels exactly.
        is_shared = added == taken
        added[is_shared] = taken[is_shared] = heads.nothing
    falls = [base[links.first] - base[links.second], *(side.head - base[side.cells] for side in fixed)]
    conductance = np.concatenate([links.conductance, *(side.conductance for side in fixed)])
    return _Connections(upstream, downstream, conductance, conductance * np.concatenate(falls))


def _own_block(heads: RelativeHeads, connections: _Connections, count: int) -> tuple[np.ndarray, Links]:
    """This rank's part of the matrix. Of other ranks' connections it has only the diagonal."""
    upstream, downstream, conductance, _ = connections
    diagonal = heads.collected(heads.summed(upstream, conductance) + heads.summed(downstream, conductance))
    terms, links = [(level, 1) for level in upstream] + [(level, -1) for level in downstream], []
    for (first, sign), (second, other_sign) in itertools.combinations(terms, 2):
        is_own = (first < count) & (second < count)
        links.append(Links(first[is_own], second[is_own], -sign * other_sign * conductance[is_own]))
    return diagonal, Links.joined(links)


def _balance(slab: Slab, heads: RelativeHeads, connections: _Connections, wells: np.ndarray) -> np.ndarray:
    """Change the rates until the water balances, and give the unknowns that go with them.

    Each pass adds the flow that removes the imbalance still left. Summing flows, rather than taking
    differences of the final heads, balances every cell to rounding, which transport relies on. What is only
    rounding is left alone, since it would hide the imbalance of far weaker flows.
    """
    world, count = slab.world, len(slab.owned)
    upstream, downstream, conductance, rates = connections
    precondition = approximate_inverse(*_own_block(heads, connections, count), len(slab.shape))

    def driven_by(values: np.ndarray) -> np.ndarray:
        columns = heads.shared(values)
        return conductance * (columns[upstream] - columns[downstream]).sum(axis=0)

    def outflow(flows: np.ndarray, sign: int = -1) -> np.ndarray:
        return heads.collected(heads.summed(upstream, flows) + sign * heads.summed(downstream, flows))

    def apply(values: np.ndarray) -> np.ndarray:
        return outflow(driven_by(values))

    weakest = -world.max(-conductance.min(initial=np.inf))
    unknowns = np.zeros(count)
    for _ in range(_MOST_PASSES):
        imbalance = wells - outflow(rates)
        least = weakest * world.max(
            np.abs(unknowns).max(initial=0)
        )  # Settles dead ends, where nothing flows.
        rounding = _ROUNDING * (outflow(np.abs(rates), +1) + least) + np.finfo(float).tiny
        with np.errstate(over="ignore"):
            excess = world.max((np.abs(imbalance) / rounding).max(initial=0))
        if not excess > _SETTLED:
            break
        imbalance[np.abs(imbalance) <= rounding] = 0
        rise = conjugate_gradients(
            world, apply, precondition, imbalance, max(_REDUCTION_PER_PASS, 0.01 / excess)
        )
        unknowns += rise
        rates += driven_by(rise)
    return unknowns


def _wells(case: Case, owned: range) -> list[Opening]:
    volume = math.prod(case.grid.spacing)
    return [
        Opening(well, np.array([cell - owned.start]), np.array([well.rate / volume]))
        for well in case.wells
        if (cell := case.grid.cell_at(well.at)) in owned
    ]
