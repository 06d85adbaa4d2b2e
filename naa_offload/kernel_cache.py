"""Somewhere for numba to keep compiled kernels, since it refuses to define one otherwise."""

import atexit
import os
import shutil
import sys
import tempfile
from pathlib import Path


def provide_kernel_cache() -> None:
    """With a read-only install and no writable home, use a folder that ends with this process.

    The folder is new and private, because numba runs whatever it finds there.
    """
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    if (chosen and _is_writable(Path(chosen))) or _is_writable(Path(__file__).with_name("__pycache__")):
        return
    from platformdirs import user_cache_path

    if _is_writable(user_cache_path("numba", appauthor=False)):
        return
    folder = tempfile.mkdtemp(prefix="naapoet-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    os.environ["NUMBA_CACHE_DIR"] = folder
    os.environ.setdefault("MPLCONFIGDIR", folder)  # matplotlib would do the same, with warnings
    if numba := sys.modules.get("numba"):
        numba.config.reload_config()


def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True
