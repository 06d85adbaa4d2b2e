"""What a run costs however small it is: compiling, starting, and a step's fixed cost.

    python benchmarks/overhead.py [--repeats N] [--database NAME] [--chemistry MODE] [--no-compiling]

Each figure is of the whole command, and the least of its repeats. CPU time counts PHREEQC's own process,
which runs beside the main one, so on an idle machine it exceeds the wall time.
"""

import argparse
import compileall
import contextlib
import io
import json
import os
import resource
import tempfile
import time
from pathlib import Path
from unittest import mock

from commands import naapoet

import poet_coupling
from poet_coupling.reaction.engine import Engine

ROOT = Path(__file__).resolve().parents[1]
STEPS = 4000

CASE = """
[chemistry]
database = "{database}"
input = "waters.pqi"
[[observation]]
name = "well"
at = {point}
[time]
step = "10 min"
steps = {steps}
save_every = 400
"""
COLUMN = """
[grid]
cells = [60]
size = ["6 mm"]
zones = 1
[transport]
diffusion = 1e-10
[[boundary]]
side = "x-"
solution = 2
"""
AQUIFER = """
[grid]
cells = [6, 4]
size = ["60 cm", "40 cm"]
zones = 1
[flow]
conductivity = "10 m/day"
[transport]
porosity = 0.3
dispersivity = "5 cm"
[[boundary]]
side = "x-"
y = [0, 0.2]
kind = "inflow"
solution = 2
head = "1 cm"
[[boundary]]
side = "x+"
kind = "outflow"
head = 0
"""
WATERS = """
SOLUTION 1
    Na 1
    Cl 1
EQUILIBRIUM_PHASES 1
    Calcite 0 1e-3
    Gypsum 0 0
SAVE solution 1
SAVE equilibrium_phases 1
END
SOLUTION 2
    pH 3 charge
    S(6) 2
END
"""


def measure(case, flags):
    """The command's wall time, its CPU time, and the wall time of its compiling."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    wall = naapoet("run", case, "-o", case.with_suffix(""), "--overwrite", *flags)
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])
    summary = json.loads((case.with_suffix("") / "summary.json").read_text())
    return {"wall": wall, "cpu": cpu, "compiling": summary["compile_s"]}


def least(case, flags, repeats):
    runs = [measure(case, flags) for _ in range(repeats)]
    return {key: min(run[key] for run in runs) for key in runs[0]}


def without_reacting(*_):
    """Not a Mock, which would record each call."""
    return True


def without_chemistry(case):
    """The CPU time of a run in this process, in which no cell reacts."""
    started = time.process_time()
    with mock.patch.object(Engine, "react", without_reacting), contextlib.redirect_stderr(io.StringIO()):
        poet_coupling.run(case, case.with_suffix(""), chemistry="exact", overwrite=True)
    return time.process_time() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--database", default="phreeqc.dat")
    parser.add_argument("--chemistry", default="surrogate")
    parser.add_argument("--no-compiling", action="store_true", help="leave out the run with an empty cache")
    options = parser.parse_args()
    flags = ("--chemistry", options.chemistry)
    for package in ("poet_coupling", "training", "surrogates", "naa_offload"):
        compileall.compile_dir(ROOT / package, quiet=1)  # as installing does

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "waters.pqi").write_text(WATERS)

        def case(name, medium, point, steps):
            path = folder / f"{name}.toml"
            path.write_text(medium + CASE.format(database=options.database, point=point, steps=steps))
            return path

        if not options.no_compiling:
            with mock.patch.dict(os.environ, NUMBA_CACHE_DIR=str(folder / "kernels")):
                first = measure(case("first", AQUIFER, [0.25, 0.15], 200), flags)
            print(
                "first run: {wall:.1f} s wall, {compiling:.1f} s of it compiling; {cpu:.1f} s CPU".format(
                    **first
                )
            )
        short, long = (case(f"column{steps}", COLUMN, [5.5e-4], steps) for steps in (2, 2 + STEPS))
        aquifer = case("aquifer", AQUIFER, [0.25, 0.15], 2)
        times = {path: least(path, flags, options.repeats) for path in (short, aquifer, long)}
        for label, path in (("a column", short), ("with Darcy flow", aquifer)):
            print(f"start-up, {label}: {times[path]['wall']:.2f} s wall, {times[path]['cpu']:.2f} s CPU")
        for path in (short, long):
            times[path]["bare"] = min(without_chemistry(path) for _ in range(1 + options.repeats))
        step = {key: 1e3 * (times[long][key] - times[short][key]) / STEPS for key in times[long]}
        print("a step of 60 cells, one observed: {wall:.3f} ms wall, {cpu:.3f} ms CPU".format(**step))
        print(f"the same with no cell reacting: {step['bare']:.3f} ms CPU")


if __name__ == "__main__":
    main()
