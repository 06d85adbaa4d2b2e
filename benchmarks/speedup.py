"""Speed-ups against exact chemistry: whole commands from nothing, with compiled code cached.

    python benchmarks/speedup.py benchmarks/cases/*.toml -o out/speedup

Prints a Markdown table, and the geometric mean of each kind of run. A case is named after its file, or after
its folder if the file is case.toml. Exact runs are kept, and used again.
Of several seeds, the run of median time is described, with the worst error.
"""

import argparse
import json
import math
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean

from commands import SOURCES, case_name, naapoet, timed_run
from sampling import exact_core_seconds

from poet_coupling.results import compare

RUNS = {
    "default": [],
    "compiled": ["--chemistry", "compiled"],
    "cache": ["--chemistry", "cache"],
    "naa": ["--naa", "local"],
    "trained": ["--frozen", "--model"],
}
HEADINGS = (
    *("Case", "Run", "T", "Wall (s)", "CPU (s)", "Speed-up", "in CPU time", "Error", "Estimate", "pH"),
    *SOURCES.values(),
    "PHREEQC with audits",
)


def exact_run(case, folder, ranks, estimate):
    """Its wall and CPU seconds, and the folder if it holds a run."""
    if (folder / "summary.json").exists():
        run = json.loads((folder / "summary.json").read_text())
        run |= json.loads(record.read_text()) if (record := folder / "timed.json").exists() else {}
        if run["chemistry"] != "exact" or (run["ranks"] != ranks and not estimate):
            raise SystemExit(f"{folder} holds no exact run on {ranks} rank(s).")
    elif not estimate:
        run = timed_run(case, folder, "--chemistry", "exact", ranks=ranks)
    if estimate:
        seconds = exact_core_seconds(case, folder.with_name(f"{folder.name}-estimate.json"))
        return seconds / ranks, seconds, folder if (folder / "summary.json").exists() else None
    return run.get("command_s", run["wall_s"]), run.get("cpu_s", math.nan), folder


def described(runs, reference):
    """The run of median time, and the columns from its error on. `runs` maps a folder to its summary."""
    run = sorted(runs.values(), key=lambda run: run["command_s"])[len(runs) // 2]
    error, ph, judged = "-", "-", run
    if reference:
        found = {folder: compare(folder, reference) for folder in runs}
        worst = max(found, key=lambda folder: found[folder].error)
        error, judged = f"{found[worst].error:.2g} in {found[worst].worst_field}", runs[worst]
        ph = f"{max(each.ph_difference for each in found.values()):.2g}"
    counts = [*(run[f"{name}_cell_steps"] for name in SOURCES), run["exact_solves"]]
    shares = (f"{count / run['cell_steps']:.2%}" for count in counts)
    return run, [error, f"{judged['estimated_error']:.2g}", ph, *shares]


def print_row(*cells):
    print("|", " | ".join([*cells, *[""] * (len(HEADINGS) - len(cells))]), "|", flush=True)


def measure(case, arguments):
    """Prints a case's rows, and yields each one's kind with its speed-ups in wall and CPU time."""
    name, ranks = case_name(case), arguments.ranks
    out = arguments.output / name
    out.mkdir(parents=True, exist_ok=True)
    folder = Path(arguments.exact.format(name=name)) if arguments.exact else out / f"exact-{ranks}"
    wall_s, cpu_s, reference = exact_run(case, folder, ranks, arguments.estimate)
    print_row(
        name, "exact, estimated" if arguments.estimate else "exact", "", f"{wall_s:.1f}", f"{cpu_s:.1f}"
    )
    for tolerance in arguments.tolerances:
        for kind in arguments.runs:
            flags = ["--tolerance", tolerance, *RUNS[kind]]
            if kind == "trained":
                flags.append(model := out / f"model-{tolerance:g}.h5")
                seconds = naapoet("train", case, "-o", model, "--overwrite", *flags[:2], ranks=ranks)
                print_row(name, "its training", f"{tolerance:g}", f"{seconds:.1f}")
            folders = [out / f"{kind}-{tolerance:g}-{seed}" for seed in range(arguments.seeds)]
            runs = {f: timed_run(case, f, *flags, "--seed", n, ranks=ranks) for n, f in enumerate(folders)}
            run, columns = described(runs, reference)
            gains = wall_s / run["command_s"], cpu_s / run["cpu_s"]
            times = f"{run['command_s']:.2f}", f"{run['cpu_s']:.2f}"
            print_row(name, kind, f"{tolerance:g}", *times, *(f"{gain:.1f}" for gain in gains), *columns)
            yield (kind, tolerance), gains


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", type=Path, nargs="+")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--ranks", type=int, default=1)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--tolerances", type=float, nargs="+", default=[0.01, 0.001])
    parser.add_argument("--runs", nargs="+", choices=RUNS, default=["default", "compiled"])
    parser.add_argument(
        "--exact", metavar="FOLDER", help="of the exact run; {name} stands for the case's name"
    )
    parser.add_argument("--estimate", action="store_true", help="take the exact time from sampled solves")
    arguments = parser.parse_args()
    if len({case_name(case) for case in arguments.cases}) < len(arguments.cases):
        parser.error("two cases have the same name")
    print_row(*HEADINGS)
    print_row(*["---"] * len(HEADINGS))
    gains = defaultdict(list)
    for case in arguments.cases:
        for kind, pair in measure(case, arguments):
            gains[kind].append(pair)
    for (kind, tolerance), pairs in gains.items():
        means = (f"{geometric_mean(each):.1f} (least {min(each):.1f})" for each in zip(*pairs, strict=True))
        print_row("Geometric mean", kind, f"{tolerance:g}", "", "", *means)


if __name__ == "__main__":
    main()
