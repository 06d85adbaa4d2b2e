"""What all meters have in common."""

from typing import Protocol

MOST_WATTS = 1500.0
"""More than any one processor package or GPU draws."""


class UnreadableError(Exception):
    """A meter gives no figure. The message says why, and reaches the user as a note."""


class Meter(Protocol):
    """A device's energy counter. `name` is unique on its host; `kind` is cpu, dram or gpu."""

    name: str
    kind: str

    def advance(self, exact: bool) -> float:
        """Joules since the last call, or since the meter was made. An `exact` reading may take longer."""


def is_possible(joules: float, seconds: float, watts: float = MOST_WATTS) -> bool:
    """Whether a device can have used this between two readings. A counter may lag by up to a second."""
    return 0 <= joules <= watts * max(seconds, 1.0)
