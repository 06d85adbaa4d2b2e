"""Keeping two runs out of one folder."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, SoftFileLock, Timeout

from poet_coupling.errors import InputError

LOCK = ".naapoet.lock"
LOCKED_MARKER, UNLOCKED_MARKER = ".naapoet.locked", ".naapoet.running"
PATIENCE_S = 2.0  # the ranks of a killed job outlive their launcher by a moment


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Make the folder if need be, and keep every other claim out while the block runs."""
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            _claim(folder, stack)
        except Timeout as error:
            remedy = "Wait for it to end, or choose another -o."
            if not error.lock_file.endswith(LOCK):
                remedy += f" If it was killed on another machine, delete {error.lock_file}."
            raise InputError(f"{folder}: another run is writing here. {remedy}") from error
        except OSError as error:
            cause = "it is a file" if folder.is_file() else error.strerror
            raise InputError(f"{folder}: cannot hold results: {cause}. Choose another -o.") from error
        yield


def _claim(folder: Path, stack: ExitStack) -> None:
    """The system's lock ends with its process, but not every machine that mounts a folder can take it.

    So each run also holds a marker file, and waits for the marker of the other kind of run to be free.
    """
    own, other = LOCKED_MARKER, UNLOCKED_MARKER
    try:
        stack.enter_context(FileLock(folder / LOCK, PATIENCE_S, fallback_to_soft=False))
    except Timeout:
        raise
    except OSError:  # Lustre and NFS, for two, may be mounted without locks
        own, other = other, own
    else:
        (folder / own).unlink(missing_ok=True)  # the lock was free, so whoever left this has ended
    stack.enter_context(SoftFileLock(folder / own, PATIENCE_S))
    with SoftFileLock(folder / other, PATIENCE_S):
        pass
