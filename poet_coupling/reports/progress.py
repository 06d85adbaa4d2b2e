"""How far a run has come, on stderr."""

import sys
import time
from collections import deque
from datetime import timedelta
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    import rich.progress

REDRAW_S = 0.1
FIRST_BAR_S = 0.5  # A shorter run is spared the import of rich.
FIRST_LINE_S = 2.0
LONGEST_SILENCE_S = 60.0


class Progress:
    """A bar on a terminal. Under mpirun or in a log, plain lines at growing intervals of up to a minute.

    The time left goes by the latest steps, and never by the first, which loads or compiles the kernels.
    """

    def __init__(self, steps: int, *, enabled: bool = True) -> None:
        self._steps, self._enabled = steps, enabled
        self._terminal = sys.stderr.isatty()
        self._started = time.monotonic()
        self._due = FIRST_BAR_S if self._terminal else FIRST_LINE_S
        self._marks: deque[tuple[int, float]] = deque()
        """The first step and each one shown since, with its time, back to about half of the run so far."""
        self._bar: rich.progress.Progress | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.stop()

    def update(self, step: int, exact_share: float) -> None:
        """Note that `step` is done, with the share of cells, from 0 to 1, that were solved exactly."""
        elapsed = time.monotonic() - self._started
        if not self._marks:
            self._marks.append((step, elapsed))
        is_last = step == self._steps and (self._bar is not None or not self._terminal)
        if not self._enabled or (elapsed < self._due and not is_last):
            return
        text = f"step {step}/{self._steps}, {self._time_left(step, elapsed)}{exact_share:.1%} exact"
        if self._terminal:
            self._draw(step, text)
            self._due = elapsed + REDRAW_S
        else:
            print(text, file=sys.stderr, flush=True)
            self._due = elapsed + min(max(FIRST_LINE_S, elapsed / 2), LONGEST_SILENCE_S)

    def _time_left(self, step: int, elapsed: float) -> str:
        marks = self._marks
        while len(marks) > 1 and marks[1][1] <= elapsed / 2:
            marks.popleft()
        earlier, then = marks[0]
        if step == earlier:
            return ""
        marks.append((step, elapsed))
        return (
            f"{timedelta(seconds=round((elapsed - then) * (self._steps - step) / (step - earlier)))} left, "
        )

    def _draw(self, step: int, text: str) -> None:
        if self._bar is None:
            from rich.console import Console
            from rich.progress import BarColumn, Progress, TextColumn

            columns = BarColumn(24), TextColumn("{task.description}")
            self._bar = Progress(
                *columns, console=Console(stderr=True), auto_refresh=False, redirect_stdout=False
            )
            self._bar.add_task(text, total=self._steps, completed=step)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], description=text, completed=step, refresh=True)
