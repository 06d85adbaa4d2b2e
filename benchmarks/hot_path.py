"""What a cell costs when a network's prediction is accepted.

    python benchmarks/hot_path.py CASE MODEL

Runs the case frozen, in this process, and divides the processor time of the networks and their gate by the
accepted cells, which so also bear the declined ones. The error estimate's perturbed copy is given apart.
"""

import sys
import time
from collections import Counter
from pathlib import Path
from unittest import mock

from threadpoolctl import threadpool_limits

from poet_coupling.case import load_case
from poet_coupling.parallel import World
from poet_coupling.reaction.assembly import Choice
from poet_coupling.reaction.estimate import ErrorEstimate
from poet_coupling.reaction.policy import Wishes
from poet_coupling.reaction.sources.network import Network
from poet_coupling.simulation.setup import chemical_system, starting_model
from poet_coupling.simulation.simulation import Simulation

TIMED = {Network: ("submit", "collect", "observe"), ErrorEstimate: ("transport", "follow", "react")}
spent = Counter()


def timed(owner, method):
    original = getattr(owner, method)

    def wrapper(*arguments):
        started = time.process_time()
        result = original(*arguments)
        spent[owner] += time.process_time() - started
        return result

    mock.patch.object(owner, method, wrapper).start()


def main(case_file, model_file):
    for owner, methods in TIMED.items():
        for method in methods:
            timed(owner, method)
    case = load_case(Path(case_file))
    system = chemical_system(case)
    for _ in range(2):  # The first pass loads the compiled code.
        spent.clear()
        model = starting_model(Path(model_file), case, system)
        choice = Choice(chemistry="surrogate", model=model, learns=False, wishes=Wishes(networks=True))
        simulation = Simulation(case, system, World(), choice)
        while simulation.step < case.time.steps:
            simulation.advance()
    if not (accepted := simulation.engine.ledger.cell_steps["network"]):
        sys.exit("No prediction was accepted.")
    own, estimate = (1e6 * spent[owner] / accepted for owner in TIMED)
    print(f"An accepted cell costs {own:.2f} µs, and {estimate:.2f} µs more in the error estimate.")


if __name__ == "__main__":
    with threadpool_limits(1):
        main(*sys.argv[1:])
