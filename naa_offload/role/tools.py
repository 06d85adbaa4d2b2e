"""Running the programs that check a role."""

import shutil
import subprocess
from pathlib import Path

from naa_offload.errors import NaaError


def require(*programs: str) -> None:
    """Each program has the name of its Debian package."""
    if missing := [program for program in programs if not shutil.which(program)]:
        raise NaaError(
            f"{' and '.join(missing)} cannot be found. On Debian, run `apt-get install {' '.join(missing)}`"
        )


def run(*command: str | Path, folder: Path | None = None) -> str:
    """The program's standard output."""
    require(str(command[0]))
    done = subprocess.run(
        command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", errors="replace"
    )
    if done.returncode:
        raise NaaError(f"{command[0]} failed: {(done.stderr or done.stdout).strip()[-2000:]}")
    return done.stdout
