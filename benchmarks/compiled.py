"""The compiled solver beside a bare PhreeqcRM loop, on the states of exact runs.

    python -m benchmarks.compiled CASE.toml... [--steps N] [--tolerance 1e-5]

Both get every step's transported states, from the first, and keep their own warm starts. Times are CPU time
on one core. A cell that does not converge is also charged the loop's mean time. Asking PHREEQC for the tables
and assembling the programs is done once for a case, and is given apart. The difference is from the exact
run's own step, for the worst amount, as a share of that amount's largest value.
"""

import argparse
import statistics
import time
from pathlib import Path

import numpy as np
from llvmlite import binding

from benchmarks.baseline import BareLoop, exact_steps
from poet_coupling.case import load_case
from poet_coupling.chemistry.thermodynamics import tabulate
from poet_coupling.parallel import World
from poet_coupling.simulation.setup import chemical_system
from surrogates.speciation import TOLERANCE, Solver


def vector_bits():
    features = binding.get_host_cpu_features()
    return 512 if features.get("avx512f") else 256 if features.get("avx") else 128


def replay(solver, batches, dt, tolerance):
    """The results of successive steps, and their CPU seconds."""
    solver.react(batches[0][:1], 0.0)  # This loads the compiled code.
    starts, started = solver.cold_starts(len(batches[0])), time.process_time()
    results = [solver.react(batch, dt, starts, tolerance=tolerance) for batch in batches]
    return results, time.process_time() - started


def measure(path, steps, tolerance):
    """Prints a row, and returns the speed-up."""
    case = load_case(path)
    system, dt = chemical_system(case), case.time.step
    layout, bare, history = system.layout, BareLoop(system, case.zones(World())), []
    for before, after, _ in exact_steps(case, system, steps):
        bare(before[:, layout.dissolved], dt)
        history.append((before, after))
    before, after = np.array(history).swapaxes(0, 1)
    ours, seconds, set_up, iterations = np.empty_like(after), 0.0, 0.0, 0
    for number, rock in enumerate(system.rocks):
        started = time.process_time()
        solver = Solver(tabulate(system, rock))
        set_up += time.process_time() - started
        cells = before[0, :, layout.rock] == number
        results, spent = replay(solver, [batch[cells] for batch in before], dt, tolerance)
        ours[:, cells], seconds = [result.states for result in results], seconds + spent
        iterations += sum(result.iterations.sum() for result in results)
    failed, theirs = np.isnan(ours[..., 0]).mean(), bare.seconds / bare.cell_steps
    each = seconds / bare.cell_steps + failed * theirs
    amounts = [column for column in range(layout.amounts) if layout.fields[column] != "Charge"]
    differences = np.nanmax(abs(ours - after), axis=(0, 1)) / abs(after).max(axis=(0, 1)).clip(1e-9)
    print(
        f"| {path.parent.name if path.stem == 'case' else path.stem} | {bare.cell_steps:,} "
        f"| {theirs * 1e6:.0f} | {each * 1e6:.2f} | {theirs / each:.0f} | {iterations / bare.cell_steps:.1f} "
        f"| {failed:.3%} | {differences[amounts].max():.0e} | {set_up:.2f} |",
        flush=True,
    )
    return theirs / each


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", type=Path, nargs="+")
    parser.add_argument("--steps", type=int, help="only so many of the first")
    parser.add_argument("--tolerance", type=float, default=TOLERANCE, help="the integrator's")
    arguments = parser.parse_args()
    print(f"{binding.get_host_cpu_name()}, vectors of {vector_bits()} bits")
    print(
        "| Case | Cell-steps | Loop, µs | Solver, µs | Ratio | Iterations | Failed | Difference | Set-up, s |"
    )
    ratios = [measure(path, arguments.steps, arguments.tolerance) for path in arguments.cases]
    print(f"geometric mean {statistics.geometric_mean(ratios):.0f}, least {min(ratios):.0f}")


if __name__ == "__main__":
    main()
