"""The energy of NVIDIA GPUs."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from naa_offload.energy.meter import UnreadableError, is_possible

LONGEST_TICK_S = 0.25
POLL_S = 0.002


class GpuMeter:
    """NVML's counter of millijoules, which moves only about ten times a second.

    A plain reading may thus be 0.1 s old, which is tens of joules. An exact one waits for the counter to
    move, and takes off the energy of the wait at the present power.
    """

    kind = "gpu"

    def __init__(self, uuid: str) -> None:
        self.name = uuid
        self.most_processes = 0
        with _nvml() as nvml:
            nvml.nvmlInit()
            self._handle = nvml.nvmlDeviceGetHandleByUUID(uuid)
        self._count: tuple[int, float] | None = None
        self._last = self._read(exact=True)

    def advance(self, exact: bool = False) -> float:
        before, self._last = self._last, max(self._last, self._read(exact))
        return self._last - before

    def _read(self, exact: bool) -> float:
        with _nvml() as nvml:
            asked = time.monotonic()
            first = millijoules = nvml.nvmlDeviceGetTotalEnergyConsumption(self._handle)
            while exact and millijoules == first and time.monotonic() - asked < LONGEST_TICK_S:
                time.sleep(POLL_S)
                millijoules = nvml.nvmlDeviceGetTotalEnergyConsumption(self._handle)
            self._check(millijoules)
            if millijoules != first:
                millijoules -= (time.monotonic() - asked) * nvml.nvmlDeviceGetPowerUsage(self._handle)
            processes = len(nvml.nvmlDeviceGetComputeRunningProcesses(self._handle))
        self.most_processes = max(self.most_processes, processes)
        return 1e-3 * millijoules

    def _check(self, millijoules: int) -> None:
        before, self._count = self._count, (millijoules, time.monotonic())
        if before and not is_possible(1e-3 * (millijoules - before[0]), self._count[1] - before[1]):
            raise UnreadableError(
                f"NVML: the counter of {self.name} went from {before[0]} to {millijoules} mJ. "
                "It was reset, as by a reload of the driver, or is faulty."
            )


def gpus_in_use() -> list[str]:
    """The UUIDs of the GPUs on which torch holds memory for this process. It never imports torch.

    NVML numbers GPUs in its own order and ignores CUDA_VISIBLE_DEVICES, so an index would not do.
    """
    cuda: Any = sys.modules.get("torch.cuda")
    if not (hasattr(cuda, "memory_reserved") and cuda.is_initialized()):
        return []
    used = [index for index in range(cuda.device_count()) if cuda.memory_reserved(index)]
    return [f"GPU-{cuda.get_device_properties(index).uuid}" for index in used]


def gpus_installed() -> list[str]:
    """The UUIDs of all of the host's GPUs."""
    with _nvml() as nvml:
        nvml.nvmlInit()
        handles = map(nvml.nvmlDeviceGetHandleByIndex, range(nvml.nvmlDeviceGetCount()))
        return [nvml.nvmlDeviceGetUUID(handle) for handle in handles]


@contextmanager
def _nvml() -> Iterator[Any]:
    import pynvml

    try:
        yield pynvml
    except pynvml.NVMLError as error:
        raise UnreadableError(
            f"NVML: {error}. It needs NVIDIA's driver, and a Volta GPU or newer."
        ) from error
