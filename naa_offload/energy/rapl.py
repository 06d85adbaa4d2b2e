"""Processor and memory energy from the RAPL counters in Linux's powercap tree."""

import time
from pathlib import Path

from naa_offload.energy.meter import UnreadableError, is_possible

LONGEST_GAP_S = 150.0  # The usual range of 262 kJ lasts longer at any power.


class RaplMeter:
    """The sum of zones that do not contain one another.

    A fall is a wrap only if the energy that it then stands for is possible. Otherwise the counter was reset.
    """

    def __init__(self, kind: str, zones: list[Path]) -> None:
        self.name = self.kind = kind
        self._counters = [zone / "energy_uj" for zone in zones]
        self._ranges = [_microjoules(zone / "max_energy_range_uj") for zone in zones]
        self._last = [_microjoules(counter) for counter in self._counters]
        self._read_at = time.monotonic()

    def advance(self, exact: bool = False) -> float:
        now, read_at = [_microjoules(counter) for counter in self._counters], time.monotonic()
        seconds, microjoules = read_at - self._read_at, 0
        if seconds > LONGEST_GAP_S:
            raise UnreadableError(f"RAPL: was not read for {seconds:.0f} s, and may have wrapped unseen.")
        for counter, old, new, span in zip(self._counters, self._last, now, self._ranges, strict=True):
            step = new - old + (span if new < old <= span else 0)
            if not is_possible(1e-6 * step, seconds):
                raise UnreadableError(
                    f"RAPL: {counter} went from {old} to {new} in {seconds:.1f} s, with a range of {span}. "
                    "That is neither use nor a wrap: it was reset, as after a suspend, or is faulty."
                )
            microjoules += step
        self._last, self._read_at = now, read_at
        return 1e-6 * microjoules


def rapl_meters(powercap: Path) -> list[RaplMeter]:
    """One meter for all processor packages, and one for the memory if it has counters.

    A package contains its `core` and `uncore` zones but not its `dram` zone, and `psys` contains them all.
    The intel-rapl-mmio tree repeats the packages. So only packages and `dram` may be added up.
    """
    names = {zone: _text(zone / "name") for zone in sorted(powercap.glob("intel-rapl:*"))}
    packages = [zone for zone, name in names.items() if name.startswith("package")]
    memory = [zone for zone, name in names.items() if name == "dram"]
    if not packages:
        raise UnreadableError(f"RAPL: {powercap} has no processor package, as is usual in a virtual machine.")
    return [RaplMeter(kind, zones) for kind, zones in (("cpu", packages), ("dram", memory)) if zones]


def _microjoules(path: Path) -> int:
    text = _text(path)
    if not text.isdecimal():
        raise UnreadableError(f"RAPL: {path} holds no number.")
    return int(text)


def _text(path: Path) -> str:
    try:
        return path.read_text("ascii", errors="replace").strip()
    except PermissionError as error:
        raise UnreadableError(
            f"RAPL: only root may read {path}. An administrator can grant your group read access."
        ) from error
    except OSError as error:
        raise UnreadableError(f"RAPL: {path}: {error.strerror}.") from error
