"""Measured joules a cell on a GPU, by batch size, with idle power apart. Needs a GPU that is otherwise idle.

The last lines hold a run's own accounts against the mean of NVML's power readings.
"""

import threading
import time

import numpy as np
import pynvml
from naa_gpu import draw

from naa_offload import energy
from naa_offload.energy.nvml import GpuMeter, gpus_in_use
from naa_offload.inference.backends import BACKENDS
from naa_offload.inference.jobs import Backend, Job

BATCHES = (64, 256, 4096, 32768, 1 << 20)
SECONDS, SETTLING_S = 4.0, 3.0


def keep_busy(backend: Backend, cells: int, seconds: float) -> float:
    """Evaluate one batch again and again, from host memory to host memory. Return the cells a second."""
    ensemble, inputs = draw(0, cells)
    job = Job(backend.load(ensemble), inputs, np.zeros(ensemble.output_shape(inputs), np.float32))
    calls, start = 0, time.perf_counter()
    while time.perf_counter() - start < seconds:
        backend.evaluate([job])
        calls += 1
    return calls * cells / (time.perf_counter() - start)


def by_batch_size(backend: Backend, uuid: str, idle_w: float) -> None:
    print(f"{'cells a batch':>14}{'Mcells/s':>10}{'W':>8}{'uJ a cell':>11}{'above idle':>12}")
    meter = GpuMeter(uuid)
    for cells in BATCHES:
        keep_busy(backend, cells, 1.0)
        start = time.perf_counter()
        meter.advance(exact=True)
        rate = keep_busy(backend, cells, SECONDS)
        seconds = time.perf_counter() - start
        watts = meter.advance(exact=True) / seconds
        micro = [1e6 * power / rate for power in (watts, watts - idle_w)]
        print(f"{cells:14,}{rate / 1e6:10.1f}{watts:8.1f}{micro[0]:11.2f}{micro[1]:12.2f}")


def cross_check(backend: Backend, uuid: str) -> None:
    settings, handle = energy.load_settings(), pynvml.nvmlDeviceGetHandleByUUID(uuid)
    ledger = energy.Ledger(settings.powercap, "inference")
    work = threading.Thread(target=keep_busy, args=(backend, BATCHES[-1], 2 * SECONDS))
    work.start()
    time.sleep(SETTLING_S)
    ledger.take()
    milliwatts = []
    while work.is_alive():
        milliwatts.append(pynvml.nvmlDeviceGetPowerUsage(handle))
        time.sleep(0.05)
    reading = ledger.take()
    bill = energy.Bill([reading], settings)
    for device in bill.devices:
        print(f"{device.kind}: {device.joules:.1f} J, {device.source} by {device.meter}")
    print(f"NVML's power readings give {1e-3 * np.mean(milliwatts) * (reading.end - reading.start):.1f} J")
    print(*bill.notes, sep="\n")


if __name__ == "__main__":
    powercap = energy.load_settings().powercap
    unused_w = energy.survey(powercap, SECONDS)[0]["gpu"]
    gpu = BACKENDS["cuda"](0)
    time.sleep(SETTLING_S)
    waiting_w = energy.survey(powercap, SECONDS)[0]["gpu"]
    print(f"{gpu.device}: idle {unused_w:.1f} W, and {waiting_w:.1f} W with the back end loaded")
    by_batch_size(gpu, gpus_in_use()[0], waiting_w)
    cross_check(gpu, gpus_in_use()[0])
