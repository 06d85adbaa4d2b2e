"""The `naapoet` command. Each subcommand imports what it needs only when it runs."""

import gc
import io
import os
import sys

import poet_coupling.cli.clock  # noqa: F401 - before anything slow is imported


def main() -> None:
    """Exit with 0 when done, 2 for bad input, and 1 when the run failed."""
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(variable, "1")  # Each rank has one core.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # It would search every installed package.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(
            errors="backslashreplace"
        )  # Windows redirects in a code page that lacks letters.
    gc.set_threshold(
        300_000
    )  # Starting makes nearly so many objects, torch far more, and neither any garbage.
    from poet_coupling.cli.commands import app
    from poet_coupling.errors import InputError, RunError
    from poet_coupling.parallel.launch import ending_together, is_spokesman

    try:
        with ending_together():
            app()
    except (InputError, RunError) as error:  # Every rank raises these together.
        if is_spokesman():
            print(f"naapoet: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        gc.freeze()  # Spares the interpreter a last pass over them.
