"""One case on more and more ranks: whole commands from nothing, start-up and training included.

python benchmarks/ranks.py CASE --ranks 1 2 4 8 16 [--reference EXACT_RUN] [-- FLAGS OF naapoet run]
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from commands import timed_run

from poet_coupling.reports.accounts import PHASES
from poet_coupling.results import compare


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("case", type=Path)
    parser.add_argument("--ranks", type=int, nargs="+", default=[1, 2, 4, 8, 16])
    parser.add_argument("--reference", type=Path, help="an exact run of the case, for the true error")
    parser.add_argument("flags", nargs="*", help="after --, such as --naa URL")
    arguments = parser.parse_intermixed_args()
    columns = ["ranks", "command (s)", "speed-up", *PHASES, "PHREEQC solves", "offloaded", "fits", "error"]
    print("|", " | ".join(columns), "|\n" + "|---:" * len(columns) + "|")
    first_s = None
    for ranks in arguments.ranks:
        with TemporaryDirectory() as folder:
            run = timed_run(arguments.case, folder, *arguments.flags, ranks=ranks)
            error = f"{compare(Path(folder), arguments.reference).error:.2%}" if arguments.reference else "-"
        first_s = first_s or run["command_s"]
        figures = (run["command_s"], first_s / run["command_s"], *(run["phases_s"][name] for name in PHASES))
        counts = (run["exact_solves"], run["offloaded_cell_steps"], run.get("fits", 0))
        cells = [str(ranks), *(f"{figure:.1f}" for figure in figures), *(f"{count:,}" for count in counts)]
        print("|", " | ".join([*cells, error]), "|", flush=True)


if __name__ == "__main__":
    main()
