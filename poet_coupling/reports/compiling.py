"""Compiling, which the first run after an install does in the midst of its other work."""

import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import Any, Self

from naa_offload.kernel_cache import is_own_kernel, load_kernels_without_compiler

NOTICE = "Compiling naapoet's kernels, which later runs reuse. This takes up to half a minute."


class Compiling:
    """While it is entered, kernels load quickly, and those that are not cached compile within `phase()`.

    If it `speaks`, it says once that this is going on. `seconds` is how long it has taken.
    """

    def __init__(self, phase: Callable[[], AbstractContextManager[None]], speaks: bool) -> None:
        self.seconds = 0.0
        self._phase, self._speaks = phase, speaks
        self._listening, self._booking = ExitStack(), ExitStack()
        self._outermost: Any = None
        self._started = 0.0

    def __enter__(self) -> Self:
        from numba.core import event

        load_kernels_without_compiler()
        members = {"on_start": staticmethod(self._start), "on_end": staticmethod(self._end)}
        listener = type("Listener", (event.Listener,), members)()
        self._listening.enter_context(event.install_listener("numba:compile", listener))
        return self

    def __exit__(self, *_: object) -> None:
        self._listening.close()

    def _start(self, event: Any) -> None:
        if self._outermost is None and is_own_kernel(event.data["dispatcher"].py_func):
            self._outermost, self._started = event.data, time.perf_counter()
            self._booking.enter_context(self._phase())
            if self._speaks:
                print(NOTICE, file=sys.stderr, flush=True)
                self._speaks = False

    def _end(self, event: Any) -> None:
        if event.data is self._outermost:
            self._booking.close()
            self._outermost = None
            self.seconds += time.perf_counter() - self._started
