"""Loading pyverbs, and making up for what it lacks."""

import errno
import importlib
import logging
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

from naa_offload.errors import NaaError

# The values of verbs.h and rdma_cma.h. The modules that name them differ between pyverbs releases.
QPT_RC = 2
QPS_INIT, QPS_RTR, QPS_RTS = 1, 2, 3
ACCESS_LOCAL_WRITE, ACCESS_REMOTE_WRITE = 1, 2
WR_RDMA_WRITE, WR_RDMA_WRITE_WITH_IMM, WR_SEND = 0, 1, 2
SEND_SIGNALED, SEND_SOLICITED = 2, 4
WC_RECV, WC_RECV_RDMA_WITH_IMM = 128, 129
PS_TCP, RAI_PASSIVE = 0x0106, 1
OPTION_ID, OPTION_ID_ACK_TIMEOUT = 0, 3
ADDR_RESOLVED, ROUTE_RESOLVED, CONNECT_RESPONSE, REJECTED = 0, 2, 5, 8

NO_DEVICE = (
    "no RDMA device is usable here. Check `rdma link` and that the rdma_ucm module is loaded, or use tcp://"
)

descriptors_lock = threading.RLock()
"""Held while RDMA descriptors are opened or closed."""


@cache
def load() -> Any:
    """The pyverbs package, with the modules that the link uses."""
    root = logging.getLogger()
    handlers, level = root.handlers[:], root.level
    try:
        for module in ("cmid", "cq", "mr", "pd", "qp", "wr", "pyverbs_error"):
            importlib.import_module(f"pyverbs.{module}")
    except ImportError as error:
        raise NaaError(
            f"RDMA needs pyverbs ({error}). Install your distribution's python3-pyverbs and put it on "
            "PYTHONPATH, or use tcp://"
        ) from error
    finally:
        root.handlers[:] = handlers  # importing pyverbs switches on every library's INFO messages
        root.setLevel(level)
    return importlib.import_module("pyverbs")


@contextmanager
def explained() -> Iterator[None]:
    """Turn pyverbs' errors into NaaErrors, with the remedy where there is a usual one."""
    failure = load().pyverbs_error.PyverbsError
    try:
        yield
    except failure as error:
        import resource  # Only on Unix, and `naapoet doctor` imports this module anywhere.

        code = getattr(error, "error_code", None)
        locked = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
        if code == errno.ENOMEM and locked != resource.RLIM_INFINITY:
            message = (
                f"RDMA may lock only {locked >> 10} KiB of memory. Raise the limit with `ulimit -l unlimited`"
            )
        elif code == errno.ENODEV:
            message = NO_DEVICE
        elif code == errno.EADDRNOTAVAIL:
            message = "no RDMA device has that address. Check `rdma link` and `ip address`"
        else:
            message = str(error.args[0])
        raise NaaError(message) from error


def with_descriptor(make: Callable[[], Any], kind: str) -> tuple[Any, int]:
    """Make a pyverbs object, and find the descriptor that it opened but does not show.

    Blocking calls of pyverbs hold the GIL, so the link waits on the descriptor, which is made non-blocking.
    """
    with descriptors_lock:
        before = _descriptors(kind)
        made = make()
        opened = _descriptors(kind) - before
    if len(opened) != 1:
        raise NaaError(f"pyverbs opened {len(opened)} {kind} descriptors where one was expected")
    descriptor = opened.pop()
    os.set_blocking(descriptor, False)
    return made, descriptor


def _descriptors(kind: str) -> set[int]:
    found = set()
    with os.scandir("/proc/self/fd") as entries:
        for entry in entries:
            with suppress(OSError):
                if os.readlink(entry).rstrip("]").endswith(kind):  # noqa: PTH115 (pathlib is slow)
                    found.add(int(entry.name))
    return found
