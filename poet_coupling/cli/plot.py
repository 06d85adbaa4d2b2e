"""naapoet plot"""

from pathlib import Path
from typing import Annotated

import typer


def plot(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="The folder of a run, finished or not.")],
    field: Annotated[
        list[str] | None,
        typer.Option(help="A field to draw; repeatable. Default: all but H, O, Charge and pe."),
    ] = None,
    step: Annotated[int | None, typer.Option(help="The saved step to draw. Default: the last.")] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Also replace pictures that were not drawn from this run.")
    ] = False,
) -> None:
    """Draw profiles, maps or slices, and breakthrough curves, as PNG files in the run's folder."""
    from poet_coupling.reports.plots import plot_run

    for path in plot_run(directory, field, step, overwrite):
        print(path)
