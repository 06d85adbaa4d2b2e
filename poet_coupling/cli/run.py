"""`naapoet run`."""

from pathlib import Path
from typing import Annotated

import typer

from poet_coupling.cli.clock import STARTED

CaseFile = Annotated[Path, typer.Argument(metavar="CASE", help="The case file.")]
Chemistry = Annotated[
    str | None,
    typer.Option(metavar="exact|cache|compiled|surrogate", help="Default: surrogate, which picks what pays."),
]
_TOLERANCE = "The largest error in any field, as a share of its range."
_SEED = "The same seed and number of ranks give the same results."
Tolerance = Annotated[float, typer.Option(help=_TOLERANCE)]
Seed = Annotated[int, typer.Option(help=_SEED)]


def run(
    case_file: CaseFile,
    output: Annotated[Path, typer.Option("-o", "--output", help="The folder for the results.")],
    chemistry: Chemistry = None,
    tolerance: Annotated[float | None, typer.Option(help=f"{_TOLERANCE} Default: 0.01.")] = None,
    model: Annotated[Path | None, typer.Option(help="Start from this model.")] = None,
    frozen: Annotated[
        bool | None, typer.Option("--frozen/--no-frozen", help="Do not train the model any further.")
    ] = None,
    naa: Annotated[
        list[str] | None,
        typer.Option(metavar="URL", help="Infer on local, tcp://HOST:PORT or rdma://HOST:PORT. Repeatable."),
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on from the folder's checkpoint, with the run's own flags.")
    ] = False,
    checkpoint_every: Annotated[
        int | None, typer.Option(metavar="STEPS", help="Otherwise every few minutes.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the folder's results.")] = False,
    seed: Annotated[int | None, typer.Option(help=f"{_SEED} Default: 0.")] = None,
) -> None:
    """Run a case, alone or under mpirun or srun."""
    from poet_coupling.simulation.free_memory import refuse_small_address_space

    refuse_small_address_space()
    from poet_coupling.chemistry import interpreter

    interpreter.start_ahead()
    from poet_coupling.case import load_case
    from poet_coupling.parallel.launch import join_job
    from poet_coupling.reports.closing import closing_lines
    from poet_coupling.results.storage import together
    from poet_coupling.simulation.options import Options
    from poet_coupling.simulation.runner import run_case

    world = join_job()
    with together(world, case_file):
        options = Options(
            chemistry=chemistry,
            tolerance=tolerance,
            model=model,
            frozen=frozen,
            naa=tuple(naa or ()),
            resume=resume,
            checkpoint_every=checkpoint_every,
            overwrite=overwrite,
            seed=seed,
        )
        case = load_case(case_file)
    summary = run_case(case, output, options, world, STARTED)
    if world.rank == 0:
        print("\n".join(closing_lines(summary, output)))
