"""Run a case in floating point and on integer NAAs, and give each run's error and sources.

    python benchmarks/fpga_precision.py CASE MODEL EXACT_DIR -o DIR [--rtl] [--learning]

Runs are frozen and share a seed. --rtl repeats one through Verilator, and compares it with that through
`fixed`. --learning adds two that start with no model. Each run is printed as a line of JSON.
"""

import argparse
import json
from pathlib import Path

import h5py
import numpy as np
from commands import naapoet, served, timed_run

from poet_coupling.results import compare

KEPT = ("estimated_error", "cell_steps", "compiled_cell_steps", "network_cell_steps", "offloaded_cell_steps")


def identical(first: Path, second: Path) -> bool:
    with h5py.File(first / "results.h5") as one, h5py.File(second / "results.h5") as other:
        return all(np.array_equal(one[name], other[name]) for name in one if name != "diagnostics")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("case", "model", "exact"):
        parser.add_argument(name, type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    for name in ("--rtl", "--learning"):
        parser.add_argument(name, action="store_true")
    arguments = parser.parse_args()
    folder, frozen = arguments.output, ("--frozen", "--model")

    def run(name: str, *options: object) -> Path:
        summary = timed_run(arguments.case, out := folder / name, *options)
        row = {"run": name, "error": compare(out, arguments.exact).error}
        print(json.dumps(row | {key: summary[key] for key in KEPT}), flush=True)
        return out

    with served("fixed") as fixed:
        run("floating point", *frozen, arguments.model)
        rounded = run("16 bits, rounded", *frozen, arguments.model, "--naa", fixed)
        if arguments.rtl:
            with served("rtl") as rtl:
                simulated = run("16 bits, rtl", *frozen, arguments.model, "--naa", rtl)
            print(json.dumps({"rtl_equals_fixed": identical(simulated, rounded)}), flush=True)
        if arguments.learning:
            run("floating point, learning", "--naa", "local")
            run("16 bits, learning", "--naa", fixed)
        for bits in (16, 12, 8):
            role = folder / f"role-{bits}"
            naapoet("export", arguments.model, "-o", role, "--bits", bits, "--overwrite", quiet=False)
            run(f"{bits} bits, exported", *frozen, role / "model.h5", "--naa", fixed)


if __name__ == "__main__":
    main()
