"""Saving a run's steps to results.h5, with its observations and its ParaView index."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import h5py
import numpy as np

from poet_coupling.errors import InputError
from poet_coupling.parallel import World
from poet_coupling.results.fingerprint import stamp
from poet_coupling.results.folder import OBSERVATIONS, RESULTS, XDMF
from poet_coupling.results.frames import FrameFile
from poet_coupling.results.observations import ObservationLog
from poet_coupling.results.reader import AXES, DIAGNOSTICS, NOT_FIELDS, RESULTS_FORMAT, UNITS, Results
from poet_coupling.results.storage import Share, gathered, replacing, together
from poet_coupling.results.xdmf import aliases, write_xdmf

if TYPE_CHECKING:
    from poet_coupling.case import Case


class ResultsWriter:
    """Collects the cells of all ranks in one file. Every rank makes every call.

    With `resumed_from_step`, what the folder holds up to that step is kept and the rest is dropped.
    A field that those steps lack reads 0 in them. `settings` and `fingerprint` are for a later resume.
    """

    def __init__(
        self,
        folder_path: Path,
        case: "Case",
        fields: Sequence[str],
        world: World,
        resumed_from_step: int | None = None,
        settings: Mapping[str, Any] = {},
        fingerprint: dict[str, str] | None = None,
    ) -> None:
        self._path = Path(folder_path) / RESULTS
        self._case = case
        self._world = world
        self._resumed_from = resumed_from_step
        self._settings = dict(settings)
        self._fingerprint = fingerprint
        self._fields = [_dataset_name(field, case) for field in fields]
        self._negligible = {_dataset_name(field, case): mol for field, mol in case.negligible.items()}
        self._planned = [int(step) for step in case.time.saved_steps]
        self._saved = 0
        self._file: FrameFile | None = None
        self._observations = ObservationLog(self._path.with_name(OBSERVATIONS), case, self._fields, world)

    def __enter__(self) -> Self:
        with together(self._world, self._path):
            if self._world.rank == 0 and self._resumed_from is not None:
                self._resume(self._resumed_from)
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure is None:
            with together(self._world, self._path.with_name(XDMF)):
                self._finish()
        else:  # other ranks may not come here, and the first failure is the one to report
            with suppress(OSError):
                self._finish()

    def save(self, step: int, values: np.ndarray, diagnostics: Mapping[str, np.ndarray] = {}) -> None:
        """Store a step of `case.time.saved_steps`: `values` is fields by owned cells.

        A diagnostic has one value for each owned cell, and reads 0 in steps that were saved without it.
        """
        names = [*self._fields, *(f"{DIAGNOSTICS}/{name}" for name in diagnostics)]
        columns = [*values, *diagnostics.values()]
        with together(self._world, self._path), gathered(self._world, columns) as shares:
            if self._world.rank == 0:
                self._store(self._planned.index(step), names, shares)

    def observe(self, step: int, values: np.ndarray) -> None:
        """Record the observation points. Call it at every step, after `save`."""
        if self._case.observations:
            self._observations.record(step, values)

    def _finish(self) -> None:
        with closing(self._observations):
            if self._file is not None:
                self._file.close()
                times = [step * self._case.time.step for step in self._planned[: self._saved]]
                write_xdmf(self._path.with_name(XDMF), self._case.grid, self._file.names, times)

    def _store(self, frame: int, names: list[str], shares: Iterable[Share]) -> None:
        if self._file is None or not set(names) <= set(self._file.names):
            self._lay_out(names)
        assert self._file is not None
        for index, first_cell, share in shares:
            self._file.write(names[index], frame, first_cell, share)
        self._saved = frame + 1
        self._file.show(self._saved)

    def _resume(self, step: int) -> None:
        with Results(self._path) as old:
            kept = [saved for saved in old.steps if saved <= step]
        # A run that is to end at its checkpoint saves that step next.
        lost = sorted({saved for saved in self._planned[:-1] if saved <= step} - set(kept))
        if lost:
            raise InputError(
                f"{self._path}: lacks step {lost[0]}, though the checkpoint is of step {step}. "
                "Restore the file that belongs to the checkpoint, or start anew with --overwrite."
            )
        if self._case.observations:
            self._observations.resume(step)
        self._planned = sorted({*kept, *self._planned})
        self._saved = len(kept)
        self._lay_out(self._fields)

    def _lay_out(self, names: list[str]) -> None:
        """Replace the file by one with room for `names` at every planned step, keeping the saved steps."""
        steps = np.array(self._planned)
        axes = {"time": steps * float(self._case.time.step), "step": steps}
        carried = []
        if self._saved:
            with Results(self._path) as old:
                carried = [*old.fields, *old.diagnostics]
        names = list(dict.fromkeys([*names, *carried]))
        with replacing(self._path, durable=self._saved > 0) as scratch:
            file = FrameFile(scratch, names, self._case.grid.shape, axes, partial(self._describe, names))
            with closing(file):
                if carried:
                    self._copy(carried, file)
                file.show(self._saved)
            if self._file is not None:
                self._file.close()
        file.open(self._path)
        self._file = file
        self._path.with_name(XDMF).unlink(missing_ok=True)

    def _copy(self, names: list[str], file: FrameFile) -> None:
        with Results(self._path) as old:
            for name in names:
                for piece in old.pieces(name, list(range(self._saved))):
                    file.write(name, *piece)

    def _describe(self, names: list[str], file: h5py.File) -> None:
        """Add names, units and dimension scales, as netCDF and so xarray expect them."""
        grid = self._case.grid
        axes = AXES[: len(grid.cells)]
        file.attrs["format_version"] = RESULTS_FORMAT
        fields = [name for name in names if not name.startswith(f"{DIAGNOSTICS}/")]
        _label(file, fields=json.dumps(fields), settings=json.dumps(self._settings))
        stamp(file, self._case, self._fingerprint)
        for index, axis in enumerate(axes):
            file[axis] = grid.centres(index)
        for name in ("time", *axes):
            file[name].make_scale(name)
            _label(file[name], units="s" if name == "time" else "m")
        file["step"].dims[0].attach_scale(file["time"])
        _label(file["step"], units="1")
        datasets = {name: file[name] for name in names}
        for name in fields:
            _label(datasets[name], units=UNITS.get(name, "mol"), coordinates="step")
            if name in self._negligible:
                datasets[name].attrs["negligible"] = float(self._negligible[name])
        scales = [file[name].id for name in ("time", *reversed(axes))]
        for dataset in datasets.values():
            for dimension, scale in enumerate(scales):
                h5py.h5ds.attach_scale(dataset.id, scale, dimension)
        for name, alias in aliases(names).items():
            file[alias] = file[name]


def _label(item: h5py.HLObject, **texts: str) -> None:
    item.attrs.update({key: np.bytes_(text) for key, text in texts.items()})


def _dataset_name(field: str, case: "Case") -> str:
    if field in NOT_FIELDS:
        raise InputError(
            f"{case.path}: chemistry.input: a reactant is called '{field}', which results keep for "
            "themselves. Rename it."
        )
    return field.replace("/", "\N{DIVISION SLASH}")  # a slash would make a group
