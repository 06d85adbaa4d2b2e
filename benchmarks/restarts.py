"""Kill runs at random moments, resume them, and give their error against an uninterrupted exact run.

    python benchmarks/restarts.py CASE [--kills 20] [--chemistry exact|cache|compiled|surrogate]

Every second kill waits for a checkpoint to be half written. Runs start and resume on one rank or two, at
random. Each kill is printed as a line of JSON.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py

from poet_coupling.case import load_case
from poet_coupling.results import compare
from poet_coupling.results.storage import scratch_path

BIN = Path(sys.executable).parent
QUIET = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}


def command(case: Path, out: Path, chemistry: str, ranks: int, *options: str) -> list[str]:
    launcher = ["mpirun", "-n", str(ranks)] if ranks > 1 else []
    return [
        *launcher,
        str(BIN / "naapoet"),
        "run",
        str(case),
        "-o",
        str(out),
        "--chemistry",
        chemistry,
        *options,
    ]


def checkpoint_step(out: Path) -> int:
    if not (out / "checkpoint.h5").exists():
        return 0
    with h5py.File(out / "checkpoint.h5") as file:
        return int(file["step"][0])


def kill(run: list[str], out: Path, after_step: int, in_write: bool, delay_s: float) -> None:
    with subprocess.Popen(run, stderr=subprocess.DEVNULL, **QUIET) as job:
        try:
            while job.poll() is None and checkpoint_step(out) < after_step:
                time.sleep(0.02)
            time.sleep(delay_s)
            while in_write and job.poll() is None and not scratch_path(out / "checkpoint.h5").exists():
                time.sleep(0.001)
        finally:
            job.kill()
    time.sleep(0.2)  # ranks outlive their launcher by a moment


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("case", type=Path)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--chemistry", default="exact")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    case, chemistry, chance = arguments.case, arguments.chemistry, random.Random(arguments.seed)
    steps = load_case(case).time.steps
    with tempfile.TemporaryDirectory() as name:
        reference = Path(name) / "reference"
        subprocess.run(command(case, reference, "exact", 1), check=True, **QUIET)
        for trial in range(arguments.kills):
            out, ranks = Path(name) / str(trial), chance.choices((1, 2), k=2)
            run = command(case, out, chemistry, ranks[0], "--checkpoint-every", "3")
            kill(run, out, chance.randrange(steps * 3 // 4), trial % 2 == 1, chance.uniform(0, 0.05))
            record = {
                "ranks": ranks,
                "during_write": any(out.glob("*.partial")),
                "checkpoint": checkpoint_step(out),
            }
            subprocess.run(command(case, out, chemistry, ranks[1], "--resume"), check=True, **QUIET)
            summary = json.loads((out / "summary.json").read_text())
            record |= {key: summary[key] for key in ("resumed_from_step", "mass_balance_error")}
            print(json.dumps(record | {"error": compare(out, reference).error}), flush=True)


if __name__ == "__main__":
    main()
