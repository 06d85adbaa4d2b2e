"""A whole run with a model's networks on a local NAA, against the same run in process, in turns.

python benchmarks/naa_overhead.py CASE MODEL [RANKS [REPEATS]]
"""

import sys
from statistics import median
from tempfile import TemporaryDirectory

from commands import timed_run


def main(case: str, model: str, ranks: str = "2", repeats: str = "3") -> None:
    def seconds(*options: str) -> float:
        with TemporaryDirectory() as folder:
            return timed_run(case, folder, "--model", model, "--frozen", *options, ranks=int(ranks))[
                "command_s"
            ]

    pairs = [(seconds(), seconds("--naa", "local")) for _ in range(int(repeats))]
    inside, offloaded = map(median, zip(*pairs, strict=True))
    print(f"in process {inside:.1f} s, --naa local {offloaded:.1f} s: {offloaded / inside:.2f} times as long")


if __name__ == "__main__":
    main(*sys.argv[1:])
