"""Reading results.h5, a piece at a time."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np

from poet_coupling.errors import InputError
from poet_coupling.results.folder import RESULTS

RESULTS_FORMAT = 1
AXES = ("x", "y", "z")
DIAGNOSTICS = "diagnostics"
ALIASES = f"{DIAGNOSTICS}/xdmf"  # second names of the fields whose own XDMF cannot spell
NOT_FIELDS = ("time", "step", *AXES, DIAGNOSTICS)
UNITS = {"Charge": "eq", "pH": "1", "pe": "1"}  # every other field is an amount, in mol
PIECE_CELLS = 1 << 20


class Results:
    """The saved steps of a run, finished or not. `path` is its folder, or the file itself."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path) / RESULTS if Path(path).is_dir() else Path(path)
        if not self.path.exists():
            raise InputError(f"{self.path}: not found. Name a folder that `naapoet run -o` has written.")
        try:
            self.file = h5py.File(self.path)
            refuse_newer_format(self.file, RESULTS_FORMAT)
            times = self.file["time"][:]  # first, since it grows last
            self.steps: list[int] = self.file["step"][: len(times)].tolist()
            self.times: np.ndarray = times[: len(self.steps)]
            self.centres: dict[str, np.ndarray] = {
                axis: self.file[axis][:] for axis in AXES if axis == "x" or axis in self.file
            }
        except (OSError, KeyError, TypeError) as error:
            raise InputError(
                f"{self.path}: is cut off, or is no naapoet result ({error}). Copy it anew, or run again."
            ) from error
        in_order = json.loads(self.file.attrs.get("fields", "null")) or self.file
        self.fields: list[str] = [name for name in in_order if name in self.file and name not in NOT_FIELDS]
        self.diagnostics: list[str] = [
            path for name in self.file.get(DIAGNOSTICS, ()) if (path := f"{DIAGNOSTICS}/{name}") != ALIASES
        ]
        self.settings: dict[str, Any] = json.loads(self.file.attrs.get("settings", "{}"))
        """The flags that decided how these results were computed."""
        self.shape = tuple(len(centres) for centres in reversed(self.centres.values()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.file.close()

    def pieces(self, name: str, frames: list[int]) -> Iterator[tuple[int, int, np.ndarray]]:
        """(frame, first cell, values) for runs of whole layers that together cover the given frames."""
        dataset = self.file[name]
        layer = int(np.prod(self.shape[1:]))
        layers = max(1, PIECE_CELLS // layer)
        for frame in frames:
            for first in range(0, self.shape[0], layers):
                yield frame, first * layer, dataset[frame, first : first + layers].reshape(-1)


def refuse_newer_format(file: h5py.File, newest: int) -> None:
    """Refuse a file that a later release wrote, instead of misreading it."""
    version = file.attrs.get("format_version", newest)
    if version > newest:
        raise InputError(
            f"{file.filename}: has format {version}, and this naapoet reads up to {newest}. Upgrade naapoet."
        )
