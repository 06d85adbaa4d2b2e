"""An account of what it costs to make a model, which `naapoet train` and `naapoet export` do not keep."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from poet_coupling.parallel import World
from poet_coupling.reports import Accounts
from poet_coupling.results import RunFolder


@contextmanager
def accounted(path: Path, world: World, started: float) -> Iterator[None]:
    """Charge the block to training, exact solves and all, and write the summary into the folder.

    The folder is only cleared here, since the block may claim it.
    """
    with Accounts(world, started) as accounts:
        with RunFolder(path, world, overwrite=True) as folder:
            pass
        with accounts.phase("training"):
            yield
        folder.write_summary(accounts.summary() | {"wall_s": time.perf_counter() - started})
