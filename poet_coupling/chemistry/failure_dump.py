"""The file that PHREEQC writes to the working directory when a solve fails."""

import contextlib
import os
from pathlib import Path

_FILE = Path("error.inp")


class FailureDump:
    """Nothing turns that file off, and the directory is the whole process's, so it is undone afterwards.

    A user's own file of that name is read beforehand, once for each directory. If it were read before every
    solve, one rank could take another's dump for it.
    """

    def __init__(self) -> None:
        self._folder: str | None = None
        self._own: tuple[bytes, os.stat_result] | None = None
        self.expect()

    def expect(self) -> None:
        """Call this before a solve, in case the working directory has changed."""
        with contextlib.suppress(OSError):
            if (folder := os.getcwd()) != self._folder:  # noqa: PTH109, as a Path takes 20 times as long
                self._folder, self._own = folder, None
                self._own = _FILE.read_bytes(), _FILE.stat()

    def undo(self) -> None:
        """Call this after a failure. Where this process cannot write, PHREEQC could not either."""
        with contextlib.suppress(OSError):
            if self._own is None:
                _FILE.unlink()
            else:
                content, status = self._own
                _FILE.write_bytes(content)
                os.utime(_FILE, ns=(status.st_atime_ns, status.st_mtime_ns))
