"""One coupling step of transport."""

import itertools

import numpy as np

from poet_coupling.case import Case
from poet_coupling.errors import InputError
from poet_coupling.flow import steady_flow
from poet_coupling.parallel import World
from poet_coupling.transport.advection import LARGEST_COURANT, Advection
from poet_coupling.transport.diffusion import ExplicitDiffusion, substeps_for, whole_substeps
from poet_coupling.transport.implicit import IMPLICIT_SUBSTEPS, ImplicitDiffusion
from poet_coupling.transport.medium import make_medium
from poet_coupling.transport.reservoirs import FixedCells, Solutions

MOST_EXPLICIT_SUBSTEPS = 20_000
MOST_COURANT = 1e5
MOST_MIXING_PER_SHIFT = 1.0
"""The share of its content that a cell trades at a Peclet number of 2. The limiter resolves wider fronts."""


class Transport:
    """Moves the solutes of the cells that this rank owns. All ranks must make the same calls.

    `solutions` maps each of the case's `solution_numbers` to a vector over the solutes. Over all ranks,
    sum(pore_volumes * amounts) changes by the sum of `net_inflow`, this rank's running total per solute.
    With no solutions to tell its length, `net_inflow` is empty until the first step. `carriers` are those
    of the layout; without them the solutes are unrelated tracers.
    """

    def __init__(
        self, case: Case, world: World, solutions: Solutions, carriers: np.ndarray | None = None
    ) -> None:
        owned, self._step = case.grid.owned(world), case.time.step
        self.pore_volumes = case.arrays["transport.porosity"].read(owned)
        self.net_inflow = np.zeros(len(next(iter(solutions.values()), ())))
        self._changes = sorted({period.start for source in case.sources for period in source.periods})
        self._fixed = FixedCells(case, owned, solutions)

        flow = steady_flow(case, world) if case.has_flow else None
        self._advection = Advection(case, world, flow, solutions, self._fixed, carriers) if flow else None
        courant = self._step * self._advection.fastest_rate if self._advection else 0.0
        refuse_extreme_courant(case, courant)

        medium = make_medium(case, world, flow, solutions)
        self._mixing_rate = medium.fastest_rate()
        substeps = substeps_for(self._step * self._mixing_rate)
        self._diffusion: ExplicitDiffusion | ImplicitDiffusion
        if substeps <= MOST_EXPLICIT_SUBSTEPS * max(1, courant / LARGEST_COURANT / IMPLICIT_SUBSTEPS):
            self._diffusion = ExplicitDiffusion(medium, self._fixed, substeps / self._step)
        else:
            self._diffusion = ImplicitDiffusion(medium, self._step)

    def advance(self, solutes: np.ndarray, time: float) -> None:
        """Move C-contiguous (solutes, owned cells) in place, over the step that starts at `time`."""
        if not len(self.net_inflow):
            self.net_inflow = np.zeros(len(solutes))
        gained = np.zeros(len(solutes))
        margin = 1e-9 * self._step
        cuts = [change - time for change in self._changes if margin < change - time < self._step - margin]
        for start, end in itertools.pairwise([0.0, *cuts, self._step]):
            self._advance_in_period(solutes, time + (start + end) / 2, end - start, gained)
        self.net_inflow += gained

    def _advance_in_period(
        self, solutes: np.ndarray, time: float, duration: float, gained: np.ndarray
    ) -> None:
        """Strang splitting: each substep of advection lies between two half substeps of diffusion."""
        self._fixed.reset(solutes, time, gained)
        if self._advection is None:
            self._diffusion.advance(solutes, time, duration, gained)
            return
        shifts = self._advection.whole_cells(duration)
        if duration * self._mixing_rate > MOST_MIXING_PER_SHIFT * shifts:
            shifts = 0
        substeps = shifts or max(1, whole_substeps(duration * self._advection.fastest_rate / LARGEST_COURANT))
        substep = duration / substeps
        self._diffusion.advance(solutes, time, substep / 2, gained)
        for remaining in reversed(range(substeps)):
            if shifts:
                self._advection.shift(solutes, time, gained)
            else:
                self._advection.advance(solutes, time, substep, gained)
            self._diffusion.advance(solutes, time, substep if remaining else substep / 2, gained)


def refuse_extreme_courant(case: Case, courant: float) -> None:
    """Advection's cost grows with the Courant number, and one this large is most likely a wrong unit."""
    if not courant <= MOST_COURANT:
        raise InputError(
            f"{case.path}: time.step: water passes through {courant:.3g} cells in one step, and the limit is "
            f"{MOST_COURANT:.0f}. Shorten the step, or check the units of the flow."
        )
