"""How long a benchmark will take, from a trial of its case."""

from collections.abc import Sequence

from poet_coupling.bench.plan import Row
from poet_coupling.case import Case
from poet_coupling.simulation.setup import chemical_system
from poet_coupling.simulation.trial import try_case

TRAINING_S, EXPORT_S, NAA_S, REPORT_S = 25.0, 6.0, 1.5, 3.0
"""Typical times on one core, whatever the grid."""


def expected_seconds(case: Case, rows: Sequence[Row], trains: bool, ranks: int) -> float:
    """A row with a model is taken to cost as much as the default. Start-up is not shared among ranks."""
    if not rows:
        return REPORT_S
    system = chemical_system(case)
    trial = try_case(case, system, "surrogate")
    seconds = REPORT_S + TRAINING_S * trains + EXPORT_S * len({row.bits for row in rows if row.bits})
    return seconds + sum(trial.seconds(row.chemistry, ranks) + NAA_S * row.needs_naa for row in rows)
