"""Speed, error and memory on a grid too large to run exactly.

    python benchmarks/scale.py CASE -o out/scale

The case must be a uniform medium without flow or boundaries, with fixed cells as its sources. The exact runs
of the windows and the estimate of the baseline are kept in the output folder, and used again.
"""

import argparse
import json
import math
import tomllib
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from commands import largest_child_bytes, timed_run
from sampling import exact_core_seconds

from poet_coupling.case import load_case
from poet_coupling.parallel import World
from poet_coupling.results import Results, ResultsWriter, compare

REACH = 4.0  # Half a window, in diffusion lengths sqrt(2 D t). Under 1e-4 of a source gets that far.
PER_CELL_PHASES = ("transport", "compiled_chemistry", "inference", "output")


def as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {as_toml(item)}" for key, item in value.items()) + "}"
    return f"[{', '.join(map(as_toml, value))}]" if isinstance(value, list) else json.dumps(value)


def write_part(case, cells, sources, path):
    """The case on fewer cells of the same size. `sources` maps a fixed cell's number to its new indices."""
    tables, spacing = tomllib.loads(case.path.read_text("utf-8-sig")), np.array(case.grid.spacing)
    tables.pop("observation", None)
    tables["grid"] |= {"cells": cells.tolist(), "size": (cells * spacing).tolist()}
    tables["chemistry"] = {key: str(file.resolve()) for key, file in case.chemistry}
    tables["fixed_cell"] = [
        tables["fixed_cell"][number] | {"at": ((index + 0.5) * spacing).tolist()}
        for number, index in sources.items()
    ]
    path.write_text("".join(f"{key} = {as_toml(value)}\n" for key, value in tables.items()))
    return path


def source_indices(case):
    return np.array([case.grid.index(case.grid.cell_at(fixed.at)) for fixed in case.fixed_cells])


def shrunk(case, times, path):
    """The same sources on `times` times fewer cells."""
    whole = np.array(case.grid.cells)
    cells = np.maximum(np.round(whole / times ** (1 / len(whole))), 1).astype(int)
    return write_part(case, cells, dict(enumerate(source_indices(case) * cells // whole)), path)


def window(case, source, path):
    """The case of the cells that a source can reach, and their place in a field of the whole grid."""
    seconds, indices = case.time.step * case.time.steps, source_indices(case)
    lengths = [math.sqrt(2 * values.largest * seconds) for values in case.by_axis("transport.diffusion")]
    half = np.ceil(REACH * np.array(lengths) / case.grid.spacing - 1e-9).astype(int)
    low, high = np.maximum(indices[source] - half, 0), np.minimum(indices[source] + half + 1, case.grid.cells)
    if np.count_nonzero((abs(indices - indices[source]) <= 2 * half).all(axis=1)) > 1:
        raise SystemExit(
            f"Another source reaches the window of source {source + 1}. Choose another --source."
        )
    write_part(case, high - low, {source: indices[source] - low}, path)
    return load_case(path), tuple(map(slice, low[::-1], high[::-1]))


def cut_out(folder, part, place, target):
    """Write a window of a run's results as the results of the window's own case."""
    target.mkdir(exist_ok=True)
    with Results(folder) as run, ResultsWriter(target, part, run.fields, World()) as writer:
        for frame, step in enumerate(run.steps):
            writer.save(step, np.array([run.file[field][(frame, *place)].ravel() for field in run.fields]))
    return target


def _weighed_run(case_file, folder, flags, ranks):
    run = timed_run(case_file, folder, *flags, ranks=ranks)
    return run | {"peak_bytes": ranks * largest_child_bytes()}


def weighed_run(case_file, folder, *flags, ranks):
    """A run's summary, with `peak_bytes` as if each rank were the largest. A new process has no old peak."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        run = pool.submit(_weighed_run, case_file, folder, flags, ranks).result()
    phases = ", ".join(f"{phase} {seconds:.1f}" for phase, seconds in run["phases_s"].items())
    print(
        f"{folder.name}: {run['cells']:,} cells, {run['command_s']:.1f} s, "
        f"{run['peak_bytes'] / 1e6:,.0f} MB, {run['exact_solves']:,} solves by PHREEQC, {run['fits']} fits"
        f"\n    {phases}",
        flush=True,
    )
    return run


def growth_rows(base, tenth, whole):
    """Fixed costs flatter the growth of a whole command, so the phases that visit all cells stand apart."""

    def memory(run):
        return (run["peak_bytes"] - base["peak_bytes"]) / (run["cells"] - base["cells"])

    costs = {
        "Time a cell, whole command": lambda run: run["command_s"] / run["cells"],
        "Time a cell, in transport, the compiled solver, inference and output": lambda run: (
            sum(run["phases_s"][phase] for phase in PER_CELL_PHASES) / run["cells"]
        ),
        "Memory a cell": memory,
    }
    fixed = (whole["peak_bytes"] - memory(whole) * whole["cells"]) / whole["ranks"]
    yield "Peak memory a cell", f"{memory(whole):.0f} B, above {fixed / 1e6:.0f} MB a rank", "measured"
    for name, cost in costs.items():
        yield f"{name}, over that at a tenth of the cells", f"{cost(whole) / cost(tenth):.2f}", "measured"


def error_rows(case, source, names, out, ranks):
    part, place = window(case, source, out / f"window-{source + 1}.toml")
    folder = out / f"window-{source + 1}-exact"
    timed_run(part.path, folder, "--chemistry", "exact", ranks=ranks, keep=True)
    size = " x ".join(map(str, part.grid.cells))
    for name in names:
        found = compare(cut_out(out / name, part, place, out / f"window-{source + 1}-{name}"), folder)
        figure = f"{found.error:.2%} in {found.worst_field}; pH {found.ph_difference:.3f}"
        yield f"Error of `{name}` in {size} cells around source {source + 1}", figure, "measured"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("case", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument(
        "--source", type=int, action="append", help="a window's fixed cell, from 1; repeatable"
    )
    arguments = parser.parse_args()
    case, out, ranks = load_case(arguments.case), arguments.output, arguments.ranks
    sources = [number - 1 for number in arguments.source or [1]]
    if case.has_flow or case.boundaries or not set(sources) <= set(range(len(case.fixed_cells))):
        parser.error("the case needs a fixed cell for each --source, and must have no flow and no boundaries")
    out.mkdir(parents=True, exist_ok=True)

    smallest = shrunk(case, 100, out / "hundredth.toml")
    timed_run(smallest, out / "hundredth", ranks=ranks)  # This warms numba's cache.
    base = weighed_run(smallest, out / "hundredth", ranks=ranks)
    tenth = weighed_run(shrunk(case, 10, out / "tenth.toml"), out / "tenth", ranks=ranks)
    runs = {
        name: weighed_run(case.path, out / name, "--chemistry", name, ranks=ranks)
        for name in ("surrogate", "compiled")
    }
    exact_s = exact_core_seconds(case.path, out / "baseline.json") / ranks
    print("\n| Figure | Value | Kind |\n|---|---:|---|")
    print(f"| Exact chemistry | {exact_s:,.0f} s | estimated from sampled solves |")
    for name, run in runs.items():
        print(f"| `--chemistry {name}`, from nothing | {run['command_s']:.1f} s | measured |")
        print(f"| Speed-up of `{name}` | {exact_s / run['command_s']:.0f} | estimated |")
    for rows in (
        growth_rows(base, tenth, runs["surrogate"]),
        *(error_rows(case, s, runs, out, ranks) for s in sources),
    ):
        for row in rows:
            print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
