"""Where a run's time and energy went."""

import csv
import json
import sys
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

import naa_offload
from naa_offload import energy
from naa_offload.errors import NaaError
from poet_coupling.errors import InputError
from poet_coupling.parallel import World
from poet_coupling.reports.compiling import Compiling
from poet_coupling.results.folder import REGIONS, RESULTS
from poet_coupling.results.storage import replacing, spreadsheet_text, together

PHASES = ("transport", "exact_chemistry", "compiled_chemistry", "inference", "training", "output", "other")
OTHER = PHASES[-1]
EMA_COLUMNS = "thread,region_idf,file,line,function,visits,device_name,device_type,energy,time,source"


class Accounts:
    """Charges each moment of a run to its innermost phase, and to `other` outside any.

    Make one on every rank, as early as possible. `started` is the `time.perf_counter()` of an earlier start,
    whose time is charged to `other`, as is compiling. The first `summary` or `write_regions` closes the
    books.
    """

    def __init__(self, world: World, started: float | None = None) -> None:
        self._world = world
        with together(world, Path()):
            try:
                self._settings = energy.load_settings()
            except NaaError as error:
                raise InputError(f"{error}.") from error
        self._ledger = energy.Ledger(self._settings.powercap, OTHER)
        self._start_up_s = 0.0 if started is None else time.perf_counter() - started
        self._slurm = energy.SlurmMeter() if world.rank == 0 else None
        self._visits: Counter[str] = Counter()
        self._places: dict[str, tuple[str, int, str]] = {}
        self._naa_statuses: dict[str, dict[str, Any]] = {}
        self._naas_asked = 0.0
        self._notes: list[str] = []
        self._offloaded_cells = 0
        self._compiling = Compiling(lambda: _Phase(self._ledger, OTHER), speaks=world.rank == 0)

    def __enter__(self) -> Self:
        self._compiling.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._compiling.__exit__()
        self._ledger.close()

    def phase(self, name: str) -> AbstractContextManager[None]:
        """A block whose time belongs to one of PHASES."""
        if name not in self._places:
            if name not in PHASES:
                raise ValueError(f"no phase {name!r}; choose from {PHASES}")
            caller = sys._getframe(1)
            self._places[name] = Path(caller.f_code.co_filename).name, caller.f_lineno, caller.f_code.co_name
        self._visits[name] += 1
        return _Phase(self._ledger, name)

    def count_naas(self, statuses: Mapping[str, dict[str, Any]]) -> None:
        """From now on, count the job's share of the NAAs that have just given these statuses, by URL."""
        self._naa_statuses, self._naas_asked = dict(statuses), time.monotonic()

    def summary(self, offloaded_cells: int = 0) -> dict[str, Any]:
        """`energy`, `phases_s` as the mean over ranks, and `compile_s` as their longest.

        Call it on every rank, with the cells that the whole job offloaded; all get the same.
        """
        self._offloaded_cells = offloaded_cells
        return self._summary

    def write_regions(self, folder_path: Path) -> None:
        """Write a row for each phase and device, in the columns of EMA. Call it on every rank."""
        summary, path = self._summary, Path(folder_path) / REGIONS
        with together(self._world, path):
            if self._world.rank == 0:
                with (
                    replacing(path, like=path.with_name(RESULTS)) as partial,
                    partial.open("w", encoding="utf-8", newline="") as file,
                ):
                    csv.writer(file).writerows([EMA_COLUMNS.split(","), *self._regions(summary)])

    @cached_property
    def _summary(self) -> dict[str, Any]:
        texts = self._world.texts(json.dumps(asdict(self._own_reading())))
        summary = (
            self._settle([energy.Reading(**json.loads(t)) for t in texts]) if self._world.rank == 0 else {}
        )
        compile_s = float(self._world.max(np.array(self._compiling.seconds)))
        return dict(json.loads(self._world.texts(json.dumps(summary))[0]), compile_s=compile_s)

    def _own_reading(self) -> energy.Reading:
        reading = self._ledger.take()
        reading.backdate(self._start_up_s, OTHER)
        local_naa = {"inference" if self._visits["inference"] else OTHER: reading.children_cpu_s}
        reading.wall_s = energy.added([dict.fromkeys(PHASES, 0.0), reading.wall_s])
        reading.cpu_s = energy.added([dict.fromkeys(PHASES, 0.0), reading.cpu_s, local_naa])
        return reading

    def _settle(self, readings: list[energy.Reading]) -> dict[str, Any]:
        bill = energy.Bill(readings, self._settings, self._slurm)
        statuses = {
            url: (old, new) for url, old in self._naa_statuses.items() if (new := self._ask(url, old))
        }
        devices = bill.devices + energy.client_share(statuses, self._offloaded_cells, "inference")
        seconds = energy.added(reading.wall_s for reading in readings)
        return {
            "phases_s": {phase: seconds[phase] / len(readings) for phase in PHASES},
            "energy": {
                "joules": sum(device.joules for device in devices),
                "source": energy.combined_source(device.source for device in devices),
                "idle_joules": sum(device.idle_joules for device in devices),
                "idle_source": energy.combined_source(device.idle_source for device in devices),
                "by_phase": _by_phase(devices),
                "by_device": {device.name: _entry(device) for device in devices},
                "model": asdict(self._settings.model),
                "notes": bill.notes + self._notes,
            },
        }

    def _ask(self, url: str, before: dict[str, Any]) -> dict[str, Any] | None:
        try:
            if "energy" not in before:
                raise NaaError("it reports none")
            seconds = time.monotonic() - self._naas_asked
            status = naa_offload.query_status(url)
            energy.check_counts(before, status, seconds)
        except NaaError as error:
            self._notes.append(f"The energy of the NAA at {url} is left out: {error}.")
            return None
        return status

    def _regions(self, summary: dict[str, Any]) -> Iterator[list[object]]:
        for phase, seconds in summary["phases_s"].items():
            region = [0, phase, *self._places.get(phase, ("", 0, "")), self._visits[phase]]
            for name, device in summary["energy"]["by_device"].items():
                micro = [round(1e6 * figure) for figure in (device["by_phase"][phase], seconds)]
                yield [*region, spreadsheet_text(name), device["kind"], *micro, device["source"]]


class _Phase:
    """A class, since a generator would cost three times as much at every step."""

    def __init__(self, ledger: energy.Ledger, name: str) -> None:
        self._ledger, self._name = ledger, name

    def __enter__(self) -> None:
        self._outer = self._ledger.switch(self._name)

    def __exit__(self, *_: object) -> None:
        self._ledger.switch(self._outer)


def _by_phase(devices: Sequence[energy.DeviceEnergy]) -> dict[str, float]:
    return energy.added([dict.fromkeys(PHASES, 0.0), *(device.by_activity for device in devices)])


def _entry(device: energy.DeviceEnergy) -> dict[str, Any]:
    described = {key: value for key, value in asdict(device).items() if key not in ("name", "by_activity")}
    return {"joules": device.joules, **described, "by_phase": _by_phase([device])}
