"""observations.csv: one row for each observation point at every step."""

import csv
import io
import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, product
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from poet_coupling.errors import InputError
from poet_coupling.parallel import World
from poet_coupling.results.folder import RESULTS
from poet_coupling.results.storage import replacing, spreadsheet_text, together

if TYPE_CHECKING:
    from poet_coupling.case import Case

LABELS = ("step", "time", "point")


class ObservationLog:
    """Appends the observed cells, whichever ranks own them, in the order of the case file."""

    def __init__(self, path: Path, case: "Case", fields: Sequence[str], world: World) -> None:
        self._path = path
        self._world = world
        self._header = [*LABELS, *map(spreadsheet_text, fields)]
        self._time_step = case.time.step
        self._names = [spreadsheet_text(name) for name, _ in case.observations]
        cells = np.array([cell for _, cell in case.observations])
        owned = case.grid.owned(world)
        self._mine = np.array(sorted(cell - owned.start for cell in cells.tolist() if cell in owned), int)
        self._order = np.argsort(np.argsort(cells)).tolist()
        self._file: io.TextIOWrapper | None = None

    def resume(self, step: int) -> None:
        """On rank 0: cut the file back to the step that the run goes on from."""
        if not self._path.exists():
            raise self._lost("is missing", step)
        is_empty = not self._path.stat().st_size
        first = step + 1 if is_empty else next((int(row[0]) for row in _rows(self._path)), 0)
        if first:
            logging.getLogger(__name__).warning("%s has no rows before step %d.", self._path, first)
        self._begin([] if is_empty else self._kept_rows(first, step), durable=True)

    def record(self, step: int, values: np.ndarray) -> None:
        """On every rank: add the rows of one step."""
        observed = self._world.concatenate(values.take(self._mine, axis=1).T).tolist()
        with together(self._world, self._path):
            if self._world.rank == 0:
                file = self._file or self._begin([], durable=False)
                for name, place in zip(self._names, self._order, strict=True):
                    csv.writer(file).writerow([step, step * self._time_step, name, *observed[place]])
                file.flush()

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def _begin(self, rows: Iterable[Sequence[object]], durable: bool) -> io.TextIOWrapper:
        with (
            replacing(self._path, durable, like=self._path.with_name(RESULTS)) as partial,
            partial.open("w", encoding="utf-8", newline="") as file,
        ):
            csv.writer(file).writerows(chain([self._header], rows))
        self._file = self._path.open("a", encoding="utf-8", newline="")
        return self._file

    def _kept_rows(self, first: int, last: int) -> Iterator[list[str]]:
        """The rows of these steps, with no gap among them. A field that the file lacks reads 0."""
        header, rows = _header(self._path), _rows(self._path)
        if not set(header) <= set(self._header):
            raise _foreign(self._path)
        for step, point in product(range(first, last + 1), self._names):
            row = next(rows, None)
            if row is None or (int(row[0]), row[2]) != (step, point):
                raise self._lost(f"lacks the row of step {step} for {point}", last)
            values = dict(zip(header, row, strict=True))
            yield [values.get(name, "0.0") for name in self._header]

    def _lost(self, fault: str, step: int) -> InputError:
        return InputError(
            f"{self._path}: {fault}, and the steps up to {step} are not computed again. Restore the file, "
            "or start anew with --overwrite. To go on without those rows, put an empty file in its place."
        )


def is_observation_log(path: Path) -> bool:
    """Whether there is such a file, and not a user's own of that name."""
    if not path.is_file():
        return False
    with _open(path) as file:
        return file.readline().startswith(",".join(LABELS))


def read_observations(path: Path) -> dict[str, dict[str, np.ndarray]]:
    """For each point, `time` and each field as arrays over the steps."""
    series: dict[str, list[list[str]]] = {}
    for _, time, point, *values in _rows(path):
        series.setdefault(point, []).append([time, *values])
    names = ["time", *_header(path)[len(LABELS) :]]
    return {point: dict(zip(names, np.array(rows, float).T, strict=True)) for point, rows in series.items()}


def _open(path: Path) -> io.TextIOWrapper:
    return path.open(encoding="utf-8-sig", errors="replace", newline="")


def _header(path: Path) -> list[str]:
    if not is_observation_log(path):
        raise _foreign(path)
    with _open(path) as file:
        return next(csv.reader(file))


def _rows(path: Path) -> Iterator[list[str]]:
    """The rows after the header, but for the one that a kill may have cut short."""
    width = len(_header(path))
    with _open(path) as file:
        rows = csv.reader(line for line in file if line.endswith("\n"))
        yield from (row for row in rows if len(row) == width and row[0].isdecimal())


def _foreign(path: Path) -> InputError:
    return InputError(f"{path}: is not as naapoet wrote it, and is kept. Restore the file, or move it away.")
