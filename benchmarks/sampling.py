"""Estimating the time of an exact run too long to make, from a sample of the solves that it would need."""

import json
import time

import numpy as np

from poet_coupling.case import load_case
from poet_coupling.chemistry import ExactChemistry
from poet_coupling.chemistry.module import SLOTS
from poet_coupling.parallel import World
from poet_coupling.reaction.assembly import Choice
from poet_coupling.simulation.setup import chemical_system
from poet_coupling.simulation.simulation import Simulation

SOLVES = 12_000


def exact_core_seconds(case_file, record):
    """PHREEQC's time alone, with no transport, start-up or imbalance. It is kept in the file `record`."""
    case = load_case(case_file)
    kept = json.loads(record.read_text()) if record.exists() else {}
    identity = case.fingerprint() | {"time.steps": case.time.steps}
    if kept.get("case") != identity:
        kept = {"case": identity, "seconds": sum(step_seconds(case))}
        record.write_text(json.dumps(kept))
    return kept["seconds"]


def step_seconds(case):
    """Cells of a run without networks are drawn at random, and solved in the grid's order, as a run does."""
    simulation = Simulation(case, chemical_system(case), World(), Choice(chemistry="surrogate"))
    chemistry, rng = ExactChemistry(chemical_system(case)), np.random.default_rng(0)
    cells, react, states = case.grid.count, simulation.engine.react, []
    count = min(cells, max(SLOTS, SOLVES // case.time.steps))

    def sample_and_react(columns, *arguments):
        states.append(columns.T[np.sort(rng.choice(cells, count, replace=False))])
        return react(columns, *arguments)

    simulation.engine.react = sample_and_react
    while simulation.step < case.time.steps:
        simulation.advance()
        started = time.process_time()
        chemistry(states.pop(), case.time.step)
        yield (time.process_time() - started) * cells / count
