"""When to write a checkpoint: by the clock, by the step count, or on a signal."""

import signal
import threading
import time
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from poet_coupling.parallel import World

INTERVAL_S = 300.0
STOPS = (signal.SIGTERM, signal.SIGINT)
SAVE = getattr(signal, "SIGUSR1", 0)  # Windows has none
ECHO_S = 1.0  # one Ctrl-C can arrive twice: through the process group and through the launcher


@dataclass(frozen=True)
class Verdict:
    """Whether to `write` a checkpoint now, and the name of the signal that asks to `stop` after it."""

    write: bool
    stop: str | None


_GO_ON = Verdict(False, None)


class CheckpointTrigger:
    """Catches signals while it is entered, and puts off their effect to the end of the step.

    A launcher hands a signal to each rank at a different moment, and each rank has its own clock,
    so the ranks vote. A second Ctrl-C interrupts at once.
    """

    def __init__(self, world: World, every_steps: int | None = None, interval_s: float = INTERVAL_S) -> None:
        self._world = world
        self._every_steps = every_steps
        self._interval_s = interval_s
        self._due = time.monotonic() + interval_s
        self._caught: dict[int, float] = {}
        self._replaced: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._replaced = {
                number: signal.signal(number, self._catch) for number in (SAVE, *STOPS) if number
            }
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._replaced.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def steps_to_next(self, step: int) -> int | None:
        """From this step to the next whose checkpoint was asked for by number."""
        return self._every_steps and self._every_steps - step % self._every_steps

    def poll(self, step: int) -> Verdict:
        """What to do now that `step` is complete. Call it on every rank; all get the same answer."""
        asked = self._caught.pop(SAVE, None) is not None or time.monotonic() >= self._due
        is_due = bool(self._every_steps and step % self._every_steps == 0)
        if not self._world.any(asked or is_due or bool(self._caught)):
            return _GO_ON
        stop = next((number for number in STOPS if number in self._caught), 0)
        asked, stop = self._world.max(np.array([asked, stop])).tolist()
        write = bool(asked or stop or is_due)
        if write:
            self._due = time.monotonic() + self._interval_s
        return Verdict(write, signal.Signals(stop).name if stop else None)

    def _catch(self, number: int, _frame: object) -> None:
        now = time.monotonic()
        if now - self._caught.setdefault(number, now) > ECHO_S and number == signal.SIGINT:
            raise KeyboardInterrupt
