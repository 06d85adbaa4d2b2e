"""Which meters a host offers, and what they show."""

import time
from pathlib import Path

from naa_offload.energy.meter import Meter, UnreadableError
from naa_offload.energy.nvml import GpuMeter, gpus_installed
from naa_offload.energy.rapl import rapl_meters


def survey(powercap: Path, seconds: float) -> tuple[dict[str, float], list[str]]:
    """The mean watts of one device of each kind over the next seconds, and why other kinds give none."""
    meters: list[Meter] = []
    notes: list[str] = []
    for find in (lambda: [GpuMeter(uuid) for uuid in gpus_installed()], lambda: rapl_meters(powercap)):
        try:
            meters += find()
        except UnreadableError as error:
            notes.append(str(error))
    started = _read(meters, notes)
    time.sleep(seconds if started else 0)
    watts: dict[str, list[float]] = {}
    for meter, (joules, end) in _read(list(started), notes).items():
        watts.setdefault(meter.kind, []).append(joules / (end - started[meter][1]))
    return {kind: sum(each) / len(each) for kind, each in watts.items()}, notes


def _read(meters: list[Meter], notes: list[str]) -> dict[Meter, tuple[float, float]]:
    """Each meter's advance, and when it was asked. One that fails is noted instead."""
    readings = {}
    for meter in meters:
        try:
            asked = time.monotonic()
            readings[meter] = meter.advance(exact=True), asked
        except UnreadableError as error:
            notes.append(str(error))
    return readings
