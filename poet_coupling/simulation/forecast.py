"""What a case will ask of this machine, before it is run."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from poet_coupling.case import Case
from poet_coupling.chemistry import ChemicalSystem
from poet_coupling.parallel import World
from poet_coupling.simulation.memory import bytes_needed, refuse_oversized
from poet_coupling.simulation.trial import Trial, try_case
from poet_coupling.transport import case_numbers

_PROCESS_BYTES = 0.5e9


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
    refuse_oversized(case, layout, chemistry != "exact", World())
    yield from _transport(case)
    trial = try_case(case, system, chemistry)
    if chemistry in ("compiled", "surrogate"):
        yield from _coverage(trial.left_to_phreeqc, len(case.zone_numbers))
    yield from _run_time(trial, chemistry)
    yield from (f"PHREEQC warns: {warning}" for warning in dict.fromkeys(system.input_warnings))


def _transport(case: Case) -> Iterator[str]:
    courant, peclet, diffusion = case_numbers(case)
    yield f"Transport:  Courant {courant:.3g}, Peclet {peclet:.3g}, diffusion number {diffusion:.3g}"
    if courant > 1.001 or diffusion > 1.001:
        yield "            Solutes pass over a cell between reactions: check against a shorter time.step."
    if peclet > 4 and not np.isclose(courant, 1):
        yield "            The grid may spread fronts more than dispersion does: check against more cells."


def _run_time(trial: Trial, chemistry: str) -> Iterator[str]:
    yield f"PHREEQC:    {trial.phreeqc_s * 1e3:.2g} ms a cell-step (measured on samples)"
    how = "" if chemistry == "surrogate" else f" with --chemistry {chemistry}"
    yield f"Run time:   about {_duration(trial.seconds(chemistry), 2)} on one core{how} (estimated)"
    if chemistry != "exact":
        yield f"            about {_duration(trial.seconds('exact'), 2)} with --chemistry exact (estimated)"
    if trial.failure:
        yield f"A trial on a coarse grid failed, so the run may too: {trial.failure}"


def _coverage(left_to_phreeqc: dict[int, str], zones: int) -> Iterator[str]:
    covered = zones - len(left_to_phreeqc)
    yield f"Solver:     the compiled solver covers {covered:,} of {zones:,} zone(s)"
    by_reason = defaultdict(list)
    for zone, reason in sorted(left_to_phreeqc.items()):
        by_reason[reason].append(zone)
    for reason, numbers in by_reason.items():
        yield f"            PHREEQC solves zone(s) {_ranges(numbers)}, more slowly: {reason}"


def _ranges(numbers: list[int]) -> str:
    """Rising numbers as PHREEQC's input has them: 1-3, 7."""
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _duration(seconds: float, digits: int = 4) -> str:
    units = {"years": 365.25 * 86400, "days": 86400, "h": 3600, "min": 60}
    unit, length = next(((unit, length) for unit, length in units.items() if seconds >= 2 * length), ("s", 1))
    return f"{float(f'{seconds / length:.{digits}g}'):,g} {unit}"


def _size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e8 else f"{count / 1e6:.2g} MB"
