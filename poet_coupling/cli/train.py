"""`naapoet train`."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from poet_coupling.cli.clock import STARTED
from poet_coupling.cli.run import CaseFile, Seed, Tolerance
from poet_coupling.errors import InputError

if TYPE_CHECKING:
    from poet_coupling.simulation.pilot import Training


def train(
    case_file: CaseFile,
    output: Annotated[Path, typer.Option("-o", "--output", help="The model file to write.")],
    tolerance: Tolerance = 0.01,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")] = False,
    seed: Seed = 0,
) -> None:
    """Make a model for later runs with this chemistry and time step, alone or under mpirun."""
    from poet_coupling.simulation.free_memory import refuse_small_address_space

    refuse_small_address_space()
    from poet_coupling.case import load_case
    from poet_coupling.parallel.launch import join_job
    from poet_coupling.results.storage import together
    from poet_coupling.simulation.options import Options
    from poet_coupling.simulation.pilot import train_model

    world = join_job()

    def say(text: str) -> None:
        if world.rank == 0:
            print(text, file=sys.stderr, flush=True)

    with together(world, output):
        Options(tolerance=tolerance, seed=seed)
        case = load_case(case_file)
        if world.rank == 0:
            _check_target(output, overwrite)
    training = train_model(case, output, tolerance, seed, world, say, STARTED)
    if world.rank == 0:
        print("\n".join([*_report(training), f"Model: {output}"]))


def _check_target(path: Path, overwrite: bool) -> None:
    from poet_coupling.results.storage import scratch_path

    if os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises in a folder that cannot be read
        raise InputError(f"{path}: is a folder. Give -o the name of a file, such as model.h5.")
    if os.path.lexists(path) and not overwrite:
        raise InputError(f"{path}: exists. Give --overwrite to replace it, or another -o.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch_path(path).write_bytes(b"")
        scratch_path(path).unlink()
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}. Give another -o.") from error


def _report(training: "Training") -> list[str]:
    width = max((len(row.output) for row in training.accuracy), default=0) + 6
    return [
        f"Held-out accuracy on {training.held_out:,} audits, in mol a step:",
        f"{'output':<{width}}{'size':>10}{'median error':>15}{'largest error':>15}",
        *(
            f"{row.output:<{width}}{row.size:>10.2g}{row.median_error:>15.2g}{row.largest_error:>15.2g}"
            for row in training.accuracy
        ),
        f"Frozen, the model left {training.solved_share:.2%} of the test run's cell-steps to the solvers.",
        f"Training cost {training.wall_s:.1f} s: {training.solves:,} solves, "
        f"and {training.fits} fits that took {training.fitting_s:.1f} s.",
    ]
