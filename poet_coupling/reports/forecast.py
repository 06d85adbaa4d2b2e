"""What a case will ask of this machine, before it is run."""

import time
from collections.abc import Iterator

import numpy as np

from poet_coupling.case import Case
from poet_coupling.chemistry import ChemicalSystem, ExactChemistry
from poet_coupling.chemistry.module import SLOTS
from poet_coupling.errors import InputError
from poet_coupling.parallel import World
from poet_coupling.simulation.memory import bytes_needed, refuse_oversized
from poet_coupling.transport import case_numbers

_TRIED = 4  # Zones, and waters.
_TIMING_S = 0.1
_DOUBT = np.array([0.7, 1.3])  # Of a time measured on so few cells.
_PROCESS_BYTES = 0.5e9
_START_S = 2.0
_LEARNING_S = 30.0
_CELL_STEP_S = np.array([0.2e-6, 2e-6])  # Transport and inference together.
_SOLVED_SHARE = np.array([0.001, 0.1])


def forecast_lines(case: Case, system: ChemicalSystem, chemistry: str) -> Iterator[str]:
    """A case that does not fit in memory is refused as by a run, after the lines that size it."""
    grid, layout, step, steps = case.grid, system.layout, case.time.step, case.time.steps
    cells, size = " x ".join(f"{n:,}" for n in grid.cells), " x ".join(f"{side:g}" for side in grid.size)
    yield f"Grid:       {cells} cells over {size} m, in {len(case.zone_numbers):,} zone(s)"
    yield f"Time:       {steps:,} steps of {_duration(step)}, {_duration(steps * step)} in all"
    yield f"Solutes:    {', '.join(layout.solutes)}"
    yield f"Reactants:  {', '.join(layout.reactants) or 'none'}"
    exact, accelerated = (_PROCESS_BYTES + bytes_needed(case, layout, kind) for kind in (False, True))
    yield f"Memory:     {_size(accelerated)}, or {_size(exact)} with --chemistry exact (estimated)"
    saved = -(-steps // case.time.save_every) + 1
    yield f"Results:    {_size(8 * grid.count * saved * layout.width)} for {saved:,} saved steps (estimated)"
    yield from _run_time(case, system)
    refuse_oversized(case, layout, chemistry != "exact", World())
    yield from _transport(case)
    yield from (f"PHREEQC warns: {warning}" for warning in dict.fromkeys(system.input_warnings))


def _transport(case: Case) -> Iterator[str]:
    courant, peclet, diffusion = case_numbers(case)
    yield f"Transport:  Courant {courant:.3g}, Peclet {peclet:.3g}, diffusion number {diffusion:.3g}"
    if courant > 1.001 or diffusion > 1.001:
        yield "            Solutes pass over a cell between reactions: check against a shorter time.step."
    if peclet > 4 and not np.isclose(courant, 1):
        yield "            The grid may spread fronts more than dispersion does: check against more cells."


def _run_time(case: Case, system: ChemicalSystem) -> Iterator[str]:
    """Ranges from few cells reacting to all, and from a surrogate that learns easily to one that does not."""
    cell_steps, solve = float(case.grid.count) * case.time.steps, np.sort(_solve_seconds(case, system))
    exact = _START_S + cell_steps * solve * _DOUBT
    learning = np.array([0.0, _LEARNING_S])
    learned = _START_S + learning + cell_steps * (_CELL_STEP_S + _SOLVED_SHARE * solve)
    yield f"PHREEQC:    {solve[0] * 1e3:.2g} to {solve[1] * 1e3:.2g} ms a cell-step (measured on samples)"
    yield f"Run time:   {_span(np.minimum(learned, exact))} on one core (estimated)"
    yield f"            {_span(exact)} with --chemistry exact (estimated)"


def _solve_seconds(case: Case, system: ChemicalSystem) -> list[float]:
    """The processor time of a solve in zones at rest, and in zones that other waters have reached."""
    dissolved, chemistry = system.layout.dissolved, ExactChemistry(system)
    zones = np.array([system.initial_states[zone] for zone in case.zone_numbers[:_TRIED]])
    waters = [system.solutions[number] for number in (case.solution_numbers or case.zone_numbers)[-_TRIED:]]

    def timed(states: np.ndarray) -> tuple[np.ndarray, float]:
        started = time.process_time()
        reacted = chemistry(states, case.time.step)[0]
        if np.isnan(reacted).any():
            raise InputError(
                f"{case.path}: time.step: PHREEQC cannot react the zones and waters for one step. "
                f"It says: {system.module.last_error.rstrip('.') or 'nothing'}. "
                f"Check the rates in {case.chemistry.input.name}, or shorten the step."
            )
        return reacted, (time.process_time() - started) / len(states)

    settled, seconds = timed(zones)
    copies = int(np.clip(_TIMING_S / max(seconds, 1e-6), len(waters), SLOTS))
    resting = settled.repeat(copies, axis=0)
    mixed, shares = resting.copy(), np.tile(np.geomspace(0.5, 1e-3, copies), len(zones))[:, np.newaxis]
    mixed[:, dissolved] += shares * (np.resize(waters, mixed[:, dissolved].shape) - mixed[:, dissolved])
    return [timed(resting)[1], timed(mixed)[1]]


def _span(seconds: np.ndarray) -> str:
    return " to ".join(dict.fromkeys(_duration(float(f"{value:.1g}"), digits=2) for value in seconds))


def _duration(seconds: float, digits: int = 4) -> str:
    units = {"years": 365.25 * 86400, "days": 86400, "h": 3600, "min": 60}
    unit, length = next(((unit, length) for unit, length in units.items() if seconds >= 2 * length), ("s", 1))
    return f"{float(f'{seconds / length:.{digits}g}'):,g} {unit}"


def _size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e8 else f"{count / 1e6:.2g} MB"
