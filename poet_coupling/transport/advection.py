"""Advection by limited finite volumes and Heun's method: conservative, TVD and of second order."""

import math
from collections.abc import Sequence

import numpy as np

from poet_coupling.case import Case
from poet_coupling.case.slab import Slab
from poet_coupling.flow import FlowField
from poet_coupling.flow.field import Opening
from poet_coupling.parallel import World
from poet_coupling.transport.limiter import add_face_inflows, fill_rows, restore_solutes, take_stage
from poet_coupling.transport.reservoirs import FixedCells, Solutions, solution_of

LARGEST_COURANT = 0.45
"""Of a substep. The scheme is positive up to 0.5."""


class Advection:
    """porosity_i du_i/dt = sum over faces and wells of (water entering) * (its value - u_i).

    The water balances in each cell, so this equals the conservative form, and it leaves a uniform field
    exactly as it is. Water leaves the grid with the composition of its cell.
    """

    def __init__(
        self,
        case: Case,
        world: World,
        flow: FlowField,
        solutions: Solutions,
        fixed: FixedCells,
        carriers: np.ndarray | None,
    ) -> None:
        self._carriers = np.empty((0, 3)) if carriers is None else np.ascontiguousarray(carriers, float)
        self._valences = None if carriers is None else np.r_[0.0, 1.0, 0.0, carriers[:, 2], -1.0]
        self._strides = case.grid.strides
        self._slab = slab = Slab(case.grid, world, 2)
        self._solutions, self._fixed = solutions, fixed
        self._faces = slab.extended(flow.faces)
        self._has_far = [_has_far(slab, axis, rates) for axis, rates in enumerate(self._faces)]
        self._openings, self._opened = flow.openings, _joined(flow.openings)
        self._porosity = case.arrays["transport.porosity"].read(slab.owned)
        self.fastest_rate = float(world.max((flow.throughflow(slab) / self._porosity).max(initial=0)))
        """The largest Courant number per second."""
        moving = [(v, stride) for v, stride in zip(case.velocity or (), case.grid.strides, strict=False) if v]
        self._stride = int(math.copysign(moving[0][1], moving[0][0])) if len(moving) == 1 else 0

    def advance(self, solutes: np.ndarray, time: float, substep: float, gained: np.ndarray) -> None:
        """One substep: the mean of the state now and that after two forward Euler stages."""
        slab, has_carriers = self._slab, self._valences is not None
        staged, supplied, scale = solutes.copy(), np.zeros(len(solutes)), substep / self._porosity
        rows = np.zeros((len(solutes) + has_carriers, len(slab.cells) + 2 * slab.layer))
        inflow, supplies = (
            np.empty((len(solutes), len(slab.cells))),
            np.zeros((len(self._openings), len(solutes))),
        )
        for place, (source, _, _) in enumerate(self._openings):
            if source.solution is not None:
                supplies[place] = solution_of(source, self._solutions, time)
        for _ in range(2):
            inflow.fill(0.0)
            self._add_face_inflows(staged, rows, inflow)
            if has_carriers:
                restore_solutes(inflow, self._carriers)
            take_stage(staged, inflow, slab.inner.start, self._opened, supplies, substep, scale, supplied)
            self._fixed.reset(staged, time, supplied)
        solutes += staged
        solutes *= 0.5
        gained += supplied / 2

    def whole_cells(self, duration: float) -> int:
        """The cells that the water passes, if it flows along an axis and they are a whole number. Else 0."""
        cells = duration * self.fastest_rate
        return round(cells) if self._stride and math.isclose(cells, round(cells), rel_tol=1e-9) else 0

    def shift(self, solutes: np.ndarray, time: float, gained: np.ndarray) -> None:
        """Move the water by one cell, which is exact."""
        moved = np.roll(self._slab.extended(solutes), self._stride, axis=1)[:, self._slab.inner]
        for source, cells, rates in self._openings:
            leaving, entering = cells[rates < 0], cells[rates > 0]
            gained -= solutes[:, leaving] @ self._porosity[leaving]
            if len(entering):
                moved[:, entering] = solution_of(source, self._solutions, time)[:, np.newaxis]
                gained += moved[:, entering] @ self._porosity[entering]
        solutes[:] = moved
        self._fixed.reset(solutes, time, gained)

    def _add_face_inflows(self, solutes: np.ndarray, rows: np.ndarray, inflow: np.ndarray) -> None:
        slab, start = self._slab, self._slab.layer
        below, above = slab.halos(solutes)
        for part in (below, solutes, above):
            if part.size:
                fill_rows(part, self._carriers, rows, start)
                start += part.shape[1]
        valences = np.zeros(len(rows)) if self._valences is None else self._valences
        for rates, has_far, stride in zip(self._faces, self._has_far, self._strides, strict=True):
            add_face_inflows(rows, valences, rates, has_far, stride, slab.layer, inflow)


def _joined(openings: Sequence[Opening]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Their cells and rates, and for each cell the place of its opening, or -1 if that has no solution."""
    places = [-1 if source.solution is None else place for place, (source, _, _) in enumerate(openings)]
    return (
        np.concatenate([np.empty(0, np.int64), *(opening.cells for opening in openings)]),
        np.concatenate([np.empty(0), *(opening.rates for opening in openings)]),
        np.repeat(np.array(places, np.int64), [len(opening.cells) for opening in openings]),
    )


def _has_far(slab: Slab, axis: int, rates: np.ndarray) -> np.ndarray:
    """For the face after each cell, whether two cells lie upwind of it."""
    step = np.eye(len(slab.shape), dtype=int)[axis]
    return np.where(rates > 0, slab.has_neighbour((-step).tolist()), slab.has_neighbour((2 * step).tolist()))
