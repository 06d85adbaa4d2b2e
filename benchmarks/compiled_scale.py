"""The compiled solver's time and memory for a cell, at ten times the cells.

    python -m benchmarks.compiled_scale CASE.toml [--steps 8]

The first steps of an exact run are replayed with each cell repeated, so that every size does the same work
for a cell. What is kept between steps is the warm start. The peak also counts the result, and is traced by
Python.
"""

import argparse
import time
import tracemalloc
from pathlib import Path

import numpy as np

from benchmarks.baseline import exact_steps
from poet_coupling.case import load_case
from poet_coupling.chemistry.thermodynamics import tabulate
from poet_coupling.simulation.setup import chemical_system
from surrogates.speciation import Solver


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("case", type=Path, help="one with a single rock")
    parser.add_argument("--steps", type=int, default=8)
    arguments = parser.parse_args()
    case = load_case(arguments.case)
    system = chemical_system(case)
    history = [before for before, _, _ in exact_steps(case, system, arguments.steps)]
    solver = Solver(tabulate(system, *system.rocks))
    solver.react(history[0], 0.0)
    for copies in (10, 100, 1000):
        cells, seconds, peak = copies * len(history[0]), 0.0, 0
        starts = solver.cold_starts(cells)
        for before in history:
            states = np.tile(before, (copies, 1))
            tracemalloc.start()
            started = time.process_time()
            solver.react(states, case.time.step, starts)
            seconds, peak = (
                seconds + time.process_time() - started,
                max(peak, tracemalloc.get_traced_memory()[1]),
            )
            tracemalloc.stop()
        each = seconds / cells / len(history) * 1e6
        kept = starts.nbytes / cells
        print(f"{cells:,} cells: {each:.2f} µs, {kept:.0f} B kept, {peak / cells:.0f} B more in a call")


if __name__ == "__main__":
    main()
