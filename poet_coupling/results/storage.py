"""How a job writes files: through its first rank, atomically, and with failures known to every rank."""

import errno
import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from poet_coupling.errors import InputError, RunError
from poet_coupling.parallel import World

_INDEX_BYTES = 1 << 20  # a generous allowance for HDF5's own records

Share = tuple[int, int, np.ndarray]  # column, first cell, values


@contextmanager
def together(world: World, path: Path) -> Iterator[None]:
    """Raise on every rank the InputError or RunError of any, and explain a failed write to `path`."""
    failure: Exception | None = None
    try:
        yield
    except (InputError, RunError) as error:
        failure = error
    except OSError as error:
        failure = _failed_write(path, error)
    if world.any(failure is not None):
        kinds = world.stack(np.array(0 if failure is None else 1 + isinstance(failure, InputError)))
        first = int(np.flatnonzero(kinds)[0])
        message = world.texts(str(failure))[first]
        raise (InputError if kinds[first] == 2 else RunError)(message) from failure


def _failed_write(path: Path, error: OSError) -> RunError:
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return RunError(
            f"{path}: the disk is full ({error.strerror}). What was saved before is whole: "
            "free some space, then run again with --resume."
        )
    cause = error.strerror or error
    if isinstance(error.filename, str) and not Path(error.filename).is_relative_to(path.parent):
        return RunError(f"{error.filename}: {cause}.")
    remedy = " Close any program that has it open, and check its permissions."
    return RunError(f"{path}: cannot be written: {cause}.{remedy * isinstance(error, PermissionError)}")


def scratch_path(path: Path) -> Path:
    """Where a file is put together. No user's file has such a name."""
    return path.with_name(f".naapoet.{path.name}.partial")


@contextmanager
def replacing(path: Path, durable: bool = False, like: Path | None = None) -> Iterator[Path]:
    """A scratch path that takes the place of `path` once the block has filled and closed it.

    A kill leaves the old file or the new one. With `durable`, so does a power cut. Other users may do with
    it what they could with the old file or, if there is none, with `like`.
    """
    partial = scratch_path(path)
    try:
        partial.write_bytes(b"")
        if pattern := next((old for old in (path, like) if old and old.exists()), None):
            with suppress(OSError):  # some file systems have no permissions
                partial.chmod(stat.S_IMODE(pattern.stat().st_mode) | stat.S_IRUSR | stat.S_IWUSR)
        yield partial
        if durable:
            sync(partial)
        partial.replace(path)
        if durable:
            _sync_names(path.parent)
    finally:
        partial.unlink(missing_ok=True)


def sync(path: Path) -> None:
    """Wait until a file is on the disk."""
    with path.open("rb+") as file:  # Windows flushes only what is open for writing
        os.fsync(file.fileno())


def _sync_names(folder: Path) -> None:
    with suppress(OSError):  # Windows cannot open a folder, and some file systems cannot flush one
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def check_room(path: Path, size: int) -> None:
    """Meet a full disk or a limit on file size now, and not hours later or inside the HDF5 library."""
    size += _INDEX_BYTES
    free = shutil.disk_usage(path.parent).free
    if size > free:
        raise OSError(errno.ENOSPC, f"{size / 1e6:,.0f} MB are needed and {free / 1e6:,.0f} MB are free")
    with path.open("wb") as file:
        file.truncate(size)


@contextmanager
def gathered(world: World, columns: Sequence[np.ndarray]) -> Iterator[Iterator[Share]]:
    """On rank 0, each rank's share of each column in turn; elsewhere nothing.

    Rank 0 holds one share at a time. It takes all of them even if the block fails, so that no sender is
    left waiting.
    """
    counts = world.stack(np.array(len(columns[0])))

    def shares() -> Iterator[Share]:
        for index, column in enumerate(columns):
            if world.rank > 0:
                world.send(np.asarray(column, float), 0)
                continue
            yield index, 0, column
            for rank in range(1, world.size):
                yield index, int(counts[:rank].sum()), world.receive((counts[rank],), rank)

    pending = shares()
    try:
        yield pending
    finally:
        for _ in pending:
            pass


def spreadsheet_text(text: str) -> str:
    """A name for a CSV cell, marked as text where a spreadsheet would take it for a formula."""
    return "'" + text if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text
