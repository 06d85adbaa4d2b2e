"""How long a benchmark will take, from a few seconds of exact chemistry on a coarse grid."""

import time
from collections.abc import Sequence

from poet_coupling.bench.plan import CACHE, EXACT, LEARNING, Row
from poet_coupling.case import Case
from poet_coupling.parallel import World
from poet_coupling.reaction.assembly import Choice
from poet_coupling.reports import Accounts
from poet_coupling.simulation.setup import chemical_system
from poet_coupling.simulation.simulation import Simulation

TRIAL_CELL_STEPS, TRIAL_S = 3000, 3.0
START_UP_S = 2.0
LEARNING_S, TRAINING_S, EXPORT_S = 15.0, 45.0, 10.0
_EXACT_SHARES = {EXACT: 1.0, CACHE: 0.7, LEARNING: 0.04}
_EXACT_SHARE_WITH_MODEL, _EXACT_SHARE_AT_8_BITS = 0.02, 0.7


def exact_core_seconds(case: Case) -> float:
    """What the exact run will cost. The trial also compiles the transport kernels."""
    excess = case.grid.count * case.time.steps / TRIAL_CELL_STEPS
    trial = case.coarsened(excess ** (1 / len(case.grid.cells))) if excess > 1 else case
    with Accounts(World()) as accounts:
        simulation = Simulation(trial, chemical_system(case), World(), Choice(phase=accounts.phase))
        simulation.advance()
        deadline = time.monotonic() + TRIAL_S
        while simulation.step < case.time.steps and time.monotonic() < deadline:
            simulation.advance()
        seconds = accounts.summary()["phases_s"]["exact_chemistry"]
    return seconds / (simulation.step * trial.grid.count) * case.grid.count * case.time.steps


def expected_seconds(rows: Sequence[Row], trains: bool, exact_s: float) -> float:
    """Rules of thumb for these runs, given the wall time of the exact one."""
    seconds = min(TRAINING_S, 3 * exact_s + START_UP_S) if trains else 0.0
    for row in rows:
        learning_s = LEARNING_S if row.kind == LEARNING else 0.0
        share = _EXACT_SHARES.get(
            row.kind, _EXACT_SHARE_AT_8_BITS if row.bits == 8 else _EXACT_SHARE_WITH_MODEL
        )
        seconds += START_UP_S + min(exact_s, share * exact_s + learning_s) + EXPORT_S * bool(row.bits)
    return seconds
