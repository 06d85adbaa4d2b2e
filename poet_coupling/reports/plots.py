"""Pictures of a run: profiles in one dimension, maps in two, slices in three, and breakthrough curves."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from poet_coupling.errors import InputError
from poet_coupling.results import Results
from poet_coupling.results.folder import BREAKTHROUGH, MAPS, OBSERVATIONS, PROFILES, SLICES
from poet_coupling.results.observations import is_observation_log, read_observations
from poet_coupling.results.ownership import refuse_unless
from poet_coupling.results.reader import DIAGNOSTICS, UNITS
from poet_coupling.results.storage import replacing

# Names are never mathematics, and ticks show whole values.
STYLE = {"text.parse_math": False, "axes.formatter.useoffset": False, "axes.formatter.limits": (-3, 5)}
HIDDEN = ("H", "O", "Charge", "pe")
PANEL_INCHES = (4.0, 3.0)
PROFILE_CURVES = 6
LONGEST_TRUE_ASPECT = 4.0
ROUNDING = 1e-6  # a map's colours span at least this share of its largest value
TIME_UNITS = {"years": 365.25 * 86400, "days": 86400.0, "h": 3600.0, "min": 60.0, "s": 1.0}


def plot_run(
    directory: Path, fields: Sequence[str] | None = None, step: int | None = None, overwrite: bool = False
) -> list[Path]:
    """Draw what suits the run's grid into its folder, and return the files."""
    with Results(directory) as results, matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        chosen = _choose_fields(results, fields)
        frame = _choose_frame(results, step)
        axes = [axis for axis, centres in results.centres.items() if len(centres) > 1] or ["x"]
        name, draw = [(PROFILES, _profiles), (MAPS, _maps), (SLICES, _slices)][len(axes) - 1]
        figures = {results.path.with_name(name): draw(results, chosen, frame, axes)}
        observations = results.path.with_name(OBSERVATIONS)
        observed = [field for field in chosen if field in results.fields]
        if observed and is_observation_log(observations) and (points := read_observations(observations)):
            figures[results.path.with_name(BREAKTHROUGH)] = _breakthrough(points, observed)
        mark = f"naapoet plot of case {hashlib.sha256(results.file.attrs.get('case', b'')).hexdigest()}"
        for path in () if overwrite else figures:
            refuse_unless(
                path, lambda old: mark.encode() in old.read_bytes(), "Give --overwrite to replace it."
            )
        for path, figure in figures.items():
            try:
                with replacing(path, like=results.path) as scratch:
                    figure.savefig(scratch, format="png", dpi=110, metadata={"Source": mark})
            except OSError as error:
                raise InputError(f"{path}: cannot be written: {error.strerror}. Plot a copy.") from error
    return list(figures)


def _choose_fields(results: Results, fields: Sequence[str] | None) -> list[str]:
    known = [*results.fields, *results.diagnostics]
    for field in fields or ():
        if field not in known:
            raise InputError(f"{results.path}: has no field '{field}'. Choose from: {', '.join(known)}.")
    return list(fields or (field for field in results.fields if field not in HIDDEN))


def _choose_frame(results: Results, step: int | None) -> int:
    if not results.steps:
        raise InputError(f"{results.path}: holds no step yet. Let the run go on, or --resume it.")
    if step is None:
        return len(results.steps) - 1
    if step not in results.steps:
        nearest = min(results.steps, key=lambda saved: abs(saved - step))
        raise InputError(f"{results.path}: step {step} was not saved. The nearest is --step {nearest}.")
    return results.steps.index(step)


def _profiles(results: Results, fields: list[str], frame: int, axes: list[str]) -> Figure:
    frames = np.unique(np.linspace(0, frame, PROFILE_CURVES).round().astype(int))
    colours = matplotlib.colormaps["viridis_r"](np.linspace(0.15, 1, len(frames)))
    centres = results.centres[axes[0]]
    figure, panels = _panels(len(fields))
    for panel, field in zip(panels, fields, strict=True):
        for shown, colour in zip(frames, colours, strict=True):
            values = results.file[field][shown].reshape(-1)
            panel.plot(centres, values, color=colour, marker="o" if len(centres) == 1 else "")
        panel.set(title=_title(field), xlabel=f"{axes[0]} (m)")
    _legend(figure, panels[0].lines, [_duration(results.times[shown]) for shown in frames])
    return figure


def _maps(results: Results, fields: list[str], frame: int, axes: list[str]) -> Figure:
    figure, panels = _panels(len(fields))
    for panel, field in zip(panels, fields, strict=True):
        values = results.file[field][frame].squeeze()
        _map(panel, results, values, axes, values)
        panel.set_title(_title(field))
    figure.suptitle(_moment(results, frame))
    return figure


def _slices(results: Results, fields: list[str], frame: int, axes: list[str]) -> Figure:
    """Three planes for each field, through the cell in which it has changed most."""
    figure, panels = _panels(3 * len(fields), columns=3 if len(fields) < 5 else 6)
    unused: Iterator[Axes] = iter(panels)
    for field in fields:
        values = results.file[field][frame]
        cell = np.unravel_index(np.abs(values - results.file[field][0]).argmax(), values.shape)
        cuts = [values.take(index, dimension) for dimension, index in enumerate(cell)]
        for dimension, plane in enumerate(combinations(axes, 2)):
            across, panel = axes[2 - dimension], next(unused)
            _map(panel, results, cuts[dimension], plane, np.concatenate(cuts, axis=None))
            panel.set_title(f"{_title(field)}, {across} = {results.centres[across][cell[dimension]]:.3g} m")
    figure.suptitle(_moment(results, frame))
    return figure


def _breakthrough(points: dict[str, dict[str, np.ndarray]], fields: list[str]) -> Figure:
    unit = _time_unit(max(series["time"][-1] for series in points.values()))
    figure, panels = _panels(len(fields))
    for panel, field in zip(panels, fields, strict=True):
        for series in points.values():
            panel.plot(series["time"] / TIME_UNITS[unit], series.get(field, np.nan * series["time"]))
        panel.set(title=_title(field), xlabel=f"time ({unit})")
    _legend(figure, panels[0].lines, list(points))
    return figure


def _map(panel: Axes, results: Results, plane: np.ndarray, axes: Sequence[str], whole: np.ndarray) -> None:
    width, height = (results.centres[axis][0] + results.centres[axis][-1] for axis in axes)
    low, high = np.nanmin(whole), np.nanmax(whole)
    image = panel.imshow(
        plane,
        origin="lower",
        extent=(0, width, 0, height),
        vmin=low,
        vmax=max(high, low + (ROUNDING * abs(high) or 1e-12)),
        aspect="equal" if max(width / height, height / width) <= LONGEST_TRUE_ASPECT else "auto",
    )
    panel.figure.colorbar(image, cax=panel.inset_axes((1.04, 0, 0.05, 1)))
    panel.set(xlabel=f"{axes[0]} (m)", ylabel=f"{axes[1]} (m)")


def _panels(count: int, columns: int | None = None) -> tuple[Figure, list[Axes]]:
    columns = columns or math.ceil(math.sqrt(count))
    rows = math.ceil(count / columns)
    figure = Figure((PANEL_INCHES[0] * columns, PANEL_INCHES[1] * rows + 0.4), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def _legend(figure: Figure, lines: Sequence[Line2D], labels: list[str]) -> None:
    columns = 2 * round(figure.get_figwidth() / PANEL_INCHES[0])
    figure.legend(list(lines), labels, loc="outside upper center", ncols=columns, frameon=False)


def _title(field: str) -> str:
    unit = UNITS.get(field, "mol")
    return field if unit == "1" or field.startswith(f"{DIAGNOSTICS}/") else f"{field} ({unit})"


def _moment(results: Results, frame: int) -> str:
    return f"Step {results.steps[frame]}, after {_duration(results.times[frame])}"


def _time_unit(seconds: float) -> str:
    return next((unit for unit, length in TIME_UNITS.items() if seconds >= 2 * length), "s")


def _duration(seconds: float) -> str:
    unit = _time_unit(seconds)
    return f"{seconds / TIME_UNITS[unit]:.4g} {unit}"
