"""The flow field of a case. It does not change with time."""

import numpy as np

from poet_coupling.case import Case
from poet_coupling.case.faces import boundary_cells
from poet_coupling.case.slab import Slab
from poet_coupling.errors import InputError
from poet_coupling.flow.darcy import darcy_flow
from poet_coupling.flow.field import FlowField, Opening
from poet_coupling.parallel import World

_LARGEST_IMBALANCE = 1e-9


def steady_flow(case: Case, world: World) -> FlowField:
    """The flow through this rank's cells. All ranks must call it together."""
    slab = Slab(case.grid, world, 1)
    if not case.has_darcy_flow:
        return _uniform_flow(case, slab)
    flow = darcy_flow(case, slab)
    _refuse_imbalance(case, flow, slab)
    _refuse_backflow(case, flow, slab)
    return flow


def _uniform_flow(case: Case, slab: Slab) -> FlowField:
    grid = case.grid
    rates = case.arrays["transport.porosity"].largest * np.array(case.velocity or 0.0) / grid.spacing
    faces = np.array([rate * slab.has_next(axis)[slab.inner] for axis, rate in enumerate(rates)])
    openings = [
        Opening(side, cells - slab.owned.start, np.full(len(cells), rates[side.axis] * (-1) ** side.upper))
        for side, cells in zip(
            case.boundaries, boundary_cells(case.boundaries, grid, slab.owned), strict=True
        )
    ]
    return FlowField(grid, faces, openings)


def _refuse_imbalance(case: Case, flow: FlowField, slab: Slab) -> None:
    """Transport would make or lose mass with the water."""
    throughflow = slab.world.max(flow.throughflow(slab).max(initial=0))
    worst = slab.world.max(np.abs(flow.imbalance(slab)).max(initial=0))
    if not worst <= _LARGEST_IMBALANCE * throughflow < np.inf:
        raise InputError(
            f"{case.path}: flow.conductivity: no flow was found in which the water balances: a cell is off "
            f"by {worst / throughflow:.1e} of the largest flow. Check the heads and wells, and lower the "
            "contrast between the largest and smallest conductivity."
        )


def _refuse_backflow(case: Case, flow: FlowField, slab: Slab) -> None:
    """An outflow boundary has no solution, so water that entered there would have no composition."""
    noise = 1e-12 * slab.world.max(flow.throughflow(slab).max(initial=0))
    for number, boundary in enumerate(case.boundaries, 1):
        entering = [rates.max(initial=0) for source, _, rates in flow.openings if source is boundary]
        if boundary.kind == "outflow" and slab.world.max(np.max(entering, initial=0.0)) > noise:
            raise InputError(
                f"{case.path}: boundary[{number}].kind: the heads and wells draw water in through this "
                'outflow boundary. Make it kind = "inflow" and give it a solution; water can still leave.'
            )
