"""Advection by limited finite volumes and Heun's method: conservative, TVD and of second order."""

import math

import numpy as np

from poet_coupling.case import Case
from poet_coupling.case.slab import Slab
from poet_coupling.flow import FlowField
from poet_coupling.parallel import World
from poet_coupling.transport.limiter import add_face_inflows, take_stage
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
        self._carriers = carriers
        self._slab = slab = Slab(case.grid, world, 2)
        self._solutions, self._fixed = solutions, fixed
        self._faces = slab.extended(flow.faces)
        self._has_far = [_has_far(slab, axis, rates) for axis, rates in enumerate(self._faces)]
        self._openings = flow.openings
        self._porosity = case.arrays["transport.porosity"].read(slab.owned)
        self.fastest_rate = float(world.max((flow.throughflow(slab) / self._porosity).max(initial=0)))
        """The largest Courant number per second."""
        moving = [(v, stride) for v, stride in zip(case.velocity or (), case.grid.strides, strict=False) if v]
        self._stride = int(math.copysign(moving[0][1], moving[0][0])) if len(moving) == 1 else 0

    def advance(self, solutes: np.ndarray, time: float, substep: float, gained: np.ndarray) -> None:
        """One substep: the mean of the state now and that after two forward Euler stages."""
        staged, supplied = solutes.copy(), np.zeros_like(gained)
        for _ in range(2):
            self._stage(staged, time, substep, supplied)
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

    def _stage(self, solutes: np.ndarray, time: float, substep: float, gained: np.ndarray) -> None:
        slab = self._slab
        below, above = slab.halos(solutes)
        padding = np.zeros((len(solutes), slab.layer))
        old = np.concatenate([padding, below, solutes, above, padding], axis=1)
        inflow = self._face_inflows(old)
        for source, cells, rates in self._openings:
            gained += substep * (solutes[:, cells] @ rates)
            if source.solution is not None:
                solution = solution_of(source, self._solutions, time)[:, np.newaxis]
                brought = np.maximum(rates, 0) * (solution - solutes[:, cells])
                inflow[:, slab.inner.start + cells] += brought
                gained += substep * brought.sum(axis=1)
        take_stage(solutes, inflow, slab.inner.start, substep / self._porosity)
        self._fixed.reset(solutes, time, gained)

    def _face_inflows(self, old: np.ndarray) -> np.ndarray:
        """pH and pe hang on small differences between H, O, charge and the elements, which limiting H and O
        would corrupt. So water, acidity and electrons are limited in their places (see `components`)."""
        slab, carriers, valences = self._slab, self._carriers, np.zeros(len(old))
        if carriers is not None:
            hydrogen, oxygen, charge = old[:3] - np.einsum("ek,ec->kc", carriers, old[3:])
            old = np.vstack([oxygen, charge, hydrogen - 2 * oxygen - charge, old[3:], old[2]])
            valences = np.r_[0.0, 1.0, 0.0, carriers[:, 2], -1.0]
        inflow = np.zeros((len(old), len(slab.cells)))
        for rates, has_far, stride in zip(self._faces, self._has_far, slab.grid.strides, strict=True):
            add_face_inflows(old, valences, rates, has_far, stride, slab.layer, inflow)
        if carriers is not None:
            (water, acidity, electrons), inflow = inflow[:3], inflow[:-1]
            inflow[:3] = np.array([2 * water + acidity + electrons, water, acidity]) + carriers.T @ inflow[3:]
        return inflow


def _has_far(slab: Slab, axis: int, rates: np.ndarray) -> np.ndarray:
    """For the face after each cell, whether two cells lie upwind of it."""
    step = np.eye(len(slab.shape), dtype=int)[axis]
    return np.where(rates > 0, slab.has_neighbour((-step).tolist()), slab.has_neighbour((2 * step).tolist()))
