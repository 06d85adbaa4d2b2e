from dataclasses import replace

import numpy as np
import pytest

from poet_coupling import build_case
from poet_coupling.parallel import World
from poet_coupling.reaction.assembly import Choice
from poet_coupling.simulation.setup import chemical_system, starting_model
from poet_coupling.simulation.simulation import Simulation


@pytest.fixture
def column(tmp_path):
    """column(script, zones, steps, **tables) is a case in which solution 9 flows in, half a cell a step."""

    def build(script, zones, steps, **tables):
        (tmp_path / "in.pqi").write_text(script)
        common = {
            "grid": {"cells": [len(zones)], "size": [0.02 * len(zones)], "zones": np.array(zones)},
            "chemistry": {"database": "phreeqc.dat", "input": "in.pqi"},
            "flow": {"velocity": [1e-5]},
            "transport": {"dispersivity": 0.02},
            "boundary": [{"side": "x-", "kind": "inflow", "solution": 9}, {"side": "x+", "kind": "outflow"}],
            "time": {"step": 1000, "steps": steps, "save_every": 5},
        }
        return build_case(common | tables, tmp_path / "case.toml")

    return build


@pytest.fixture(scope="session")
def simulate():
    """simulate(case, **choice) gives the finished simulation, and its states as steps by cells by fields."""

    def run(case, **options):
        system = chemical_system(case)
        choice = replace(Choice(chemistry="surrogate", model=starting_model(None, case, system)), **options)
        simulation = Simulation(case, system, World(), choice)
        history = [simulation.columns[:-1].T.copy()]
        while simulation.step < case.time.steps:
            history += [columns[:-1].T.copy() for columns in simulation.advance(case.time.steps)]
        return simulation, np.array(history)

    return run
