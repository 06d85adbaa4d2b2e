"""Where numba keeps compiled kernels, and how they are loaded from there."""

import atexit
import functools
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

_PACKAGES = ("poet_coupling", "training", "surrogates", "naa_offload")


def provide_kernel_cache() -> None:
    """With a read-only install and no writable home, use a folder that ends with this process.

    numba refuses to define a kernel with nowhere to keep it. The folder is new and private, because
    numba runs whatever it finds there.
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


def is_own_kernel(function: Callable[..., Any]) -> bool:
    """Whether a function that numba compiles is naapoet's, and no user's or other library's."""
    return function.__module__.partition(".")[0] in _PACKAGES


@functools.cache
def load_kernels_without_compiler() -> None:
    """Spare our cached kernels the import of numba's whole compiler, and of SciPy's BLAS with it: 0.3 s.

    numba sets its compiler up before it looks into its cache, and then imports the module of each function
    that a kernel calls, for its globals. Machine code that hashes no strings needs only the memory manager.
    On a miss, the compiler still sets itself up.
    """
    from numba.core import environment
    from numba.core.caching import Cache
    from numba.core.runtime import rtsys

    load_with_compiler, rebuild_with_import = Cache.load_overload, environment._rebuild_env

    def rebuild(module: str, constants: list[Any], name: str) -> Any:
        if module in sys.modules or environment.lookup_environment(name) is not None:
            return rebuild_with_import(module, constants, name)
        rebuilt = environment.Environment._memo[name] = environment.Environment({"__name__": module})
        rebuilt.consts[:], rebuilt.env_name = constants, name
        return rebuilt

    def load(cache: Any, signature: Any, context: Any) -> Any:
        if not is_own_kernel(cache._py_func):
            return load_with_compiler(cache, signature, context)
        rtsys.initialize(context)
        environment._rebuild_env = rebuild  # type: ignore[assignment]
        try:  # numba holds its compiler's lock meanwhile.
            with cache._guard_against_spurious_io_errors():
                return cache._load_overload(signature, context)
        finally:
            environment._rebuild_env = rebuild_with_import

    Cache.load_overload = load  # type: ignore[method-assign, assignment]
