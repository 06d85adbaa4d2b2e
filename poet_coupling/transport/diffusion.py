"""Diffusion and dispersion in explicit substeps, short enough to keep every amount positive.

Second order in space. A substep is at most proportional to dx^2, so its error is of second order too.
"""

import math

import numpy as np

from poet_coupling.transport.dispersion import exchange
from poet_coupling.transport.medium import Medium
from poet_coupling.transport.reservoirs import FixedCells
from poet_coupling.transport.stencil import diffuse, make_stencil

_LARGEST_SHARE = (
    0.9  # of its content that a cell may trade in a substep. Below 1, rounding cannot overdraw it
)
_ACCURATE_SHARE = 0.02
_ACCURATE_SUBSTEPS = 20


def whole_substeps(count: float) -> int:
    """Round up, but not for an excess that is only rounding."""
    return math.ceil(count * (1 - 1e-9))


def substeps_for(turnover: float) -> int:
    """Enough substeps to be positive and within 1% of exact, where a cell trades `turnover` contents."""
    accurate = min(_ACCURATE_SUBSTEPS, whole_substeps(turnover / _ACCURATE_SHARE))
    return max(accurate, whole_substeps(turnover / _LARGEST_SHARE))


class ExplicitDiffusion:
    """Forward Euler between cells, backward Euler towards reservoirs, which then never limit the substep."""

    def __init__(self, medium: Medium, fixed: FixedCells, substeps_per_second: float) -> None:
        self._slab, self._oblique, self._reservoirs = medium.slab, medium.oblique, medium.reservoirs
        self._fixed, self._substeps_per_second = fixed, substeps_per_second
        self._stencil = make_stencil(medium.faces, medium.porosity, medium.slab.grid.strides)
        self._held = medium.reservoirs.cells + medium.slab.layer
        self._holding_rates = medium.reservoirs.conductance * self._stencil.inverse_porosity[self._held]
        self._work = np.zeros((2, len(self._stencil.inverse_porosity)))
        self._has_oblique = bool(medium.slab.world.max(np.array(len(medium.oblique.first))))

    def advance(self, solutes: np.ndarray, time: float, duration: float, gained: np.ndarray) -> None:
        """Move the owned cells' solutes for `duration`, with the solutions that apply at `time`."""
        slab, stencil = self._slab, self._stencil
        substeps = whole_substeps(duration * self._substeps_per_second)
        substep = duration / max(substeps, 1)
        reservoirs = (self._held, self._holding_rates, self._reservoirs.targets(len(solutes), time))
        batch = 1 if self._has_oblique else slab.depth if slab.world.size > 1 else _ACCURATE_SUBSTEPS
        for done in range(0, substeps, batch):
            if self._has_oblique:
                scale = substep * stencil.inverse_porosity[slab.layer :][slab.inner]
                old = slab.extended(solutes) if slab.world.size > 1 else solutes
                exchange(old, self._oblique, scale, solutes, slab.inner.start)
                self._fixed.reset(solutes, time, gained)
            count = min(batch, substeps - done)
            diffuse(solutes, slab.halos(solutes), stencil, substep, count, reservoirs, self._work, gained)
