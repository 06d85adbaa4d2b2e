"""The plots of the report."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Annotation
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from matplotlib.transforms import Bbox

from poet_coupling.bench.entries import Entry, joules, pareto_front
from poet_coupling.bench.maps import error_map, exact_share_map
from poet_coupling.bench.plan import CACHE, COMPILED, DEFAULT, EXACT, FPGA, INTEGER, MODEL, OFFLOAD, percent
from poet_coupling.reports.accounts import PHASES
from poet_coupling.results import Results

LOOKS = {
    EXACT: ("#000000", "s", "exact"),
    CACHE: ("#E69F00", "D", "cache"),
    COMPILED: ("#882255", "X", "compiled solver"),
    DEFAULT: ("#0072B2", "o", "default"),
    MODEL: ("#009E73", "^", "with a trained model"),
    OFFLOAD: ("#CC79A7", "v", "model on an NAA"),
    INTEGER: ("#56B4E9", "P", "model in integers"),
    FPGA: ("#D55E00", "h", "model on an FPGA"),
}
FILLS = {"measured": "full", "mixed": "left", "modelled": "none"}
_PHASE_COLOURS = ("#56B4E9", "#E69F00", "#882255", "#009E73", "#0072B2", "#CC79A7", "#999999")
_GREY = "#555555"
_MARKER_PT = 9
# In order of preference: a front leaves its points upward and to the right.
_SIDES = ((-1, 0), (-1, -1), (1, 1), (1, -1), (0, -1), (-1, 1), (1, 0), (0, 1))
_LONGEST_TRUE_ASPECT = 4.0

Cost = Callable[[Entry], tuple[float, str]]
"""What an entry cost, and the label of that figure."""


def trade_offs(content: dict[str, Any]) -> Figure:
    """Error against energy and against time, side by side."""
    figure = Figure((11, 5.4), layout="constrained")
    left, right = figure.subplots(1, 2)
    _trade_off(left, content, "Energy a run (J)", _energy)
    _trade_off(right, content, "Time a run (s)", _time)
    for panel, key in ((left, "joules"), (right, "wall_s")):
        for entry in (entry for entry in content["runs"] if len(entry["repeats"]) > 1):
            spread = [(repeat["error"], repeat[key]) for repeat in entry["repeats"]]
            panel.plot(*np.transpose(spread), ".", color=LOOKS[entry["kind"]][0], ms=3)
    figure.legend(handles=_legend(content), loc="outside lower center", ncols=5, frameon=False, fontsize=9)
    case, ranks = content["case"], content["ranks"]
    cells = " x ".join(map(str, case["cells"]))
    figure.suptitle(
        f"{case['name']}: {cells} cells, {case['steps']:,} steps, {ranks} rank{'s' * (ranks > 1)}"
    )
    figure.draw_without_rendering()
    _tag(left, content["runs"], _energy)
    _tag(right, content["runs"], _time)
    return figure


def _energy(entry: Entry) -> tuple[float, str]:
    return joules(entry), entry["energy"]["source"]


def _time(entry: Entry) -> tuple[float, str]:
    return entry["wall_s"], entry["wall_source"]


def _trade_off(panel: Axes, content: dict[str, Any], title: str, cost: Cost) -> None:
    runs, target = content["runs"], content["target"]
    errors = [repeat["error"] for entry in runs for repeat in entry["repeats"] if repeat["error"] > 0]
    smallest = 10.0 ** math.floor(math.log10(max(1e-6, min([target / 2, *errors]))))
    largest = 3 * max([target, *errors])
    panel.set_xscale("symlog", linthresh=smallest, linscale=0.7)
    panel.set(xlim=(-0.7 * smallest, largest), yscale="log", xlabel="True error against exact chemistry")
    panel.xaxis.set_major_formatter(FuncFormatter(lambda share, _: percent(share)))
    panel.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    panel.yaxis.set_major_formatter(FuncFormatter(lambda amount, _: f"{amount:,.10g}"))
    panel.yaxis.set_minor_formatter(NullFormatter())
    panel.set_ymargin(0.08)
    panel.axvspan(target, largest, color="#000000", alpha=0.05, lw=0)
    panel.grid(color="#e4e4e4", lw=0.6)
    real = [entry for entry in runs if entry["kind"] != FPGA]
    for style, entries in (("--", real), ("-", [entry for entry in real if not entry["uses_model"]])):
        front = pareto_front([(entry["error"], cost(entry)[0]) for entry in entries])
        panel.step(*np.transpose([*front, (largest, front[-1][1])]), style, where="post", color=_GREY, lw=1)
    if content["training"]:
        panel.axhline(cost(content["training"])[0], color=LOOKS[MODEL][0], ls=":", lw=1.2)
    for entry in runs:
        amount, source = cost(entry)
        colour, marker, _ = LOOKS[entry["kind"]]
        panel.plot(
            entry["error"], amount, marker, color=colour, fillstyle=FILLS[source], ms=_MARKER_PT, mew=1.5
        )
    sources = sorted({cost(entry)[1] for entry in real})
    panel.set_title(f"{title}, {' and '.join(sources)}", size=11)


def _tag(panel: Axes, runs: Sequence[Entry], cost: Cost) -> None:
    """Write each point's tolerance or precision on the side where it covers the least."""
    points = [(entry["error"], cost(entry)[0]) for entry in runs]
    radius = panel.figure.dpi / 72 * (_MARKER_PT / 2 + 1)
    taken = [Bbox([centre - radius, centre + radius]) for centre in panel.transData.transform(points)]
    for entry, point in zip(runs, points, strict=True):
        if entry["kind"] in (DEFAULT, MODEL) or entry["bits"]:
            text = f"{entry['bits']} bits" if entry["bits"] else percent(entry["tolerance"])
            tag = panel.annotate(text, point, (0, 0), textcoords="offset points", size=8, in_layout=False)
            tag.set_color(LOOKS[entry["kind"]][0])
            covered = [_place(tag, side).count_overlaps(taken) for side in _SIDES]
            taken.append(_place(tag, _SIDES[np.argmin(covered)]))


def _place(tag: Annotation, side: tuple[int, int]) -> Bbox:
    x, y = side
    tag.set(position=(7 * x, 7 * y), ha=("center", "left", "right")[x], va=("center", "bottom", "top")[y])
    return tag.get_window_extent()


def _legend(content: dict[str, Any]) -> list[Line2D]:
    def point(colour: str, marker: str, label: str, fill: Any = "full") -> Line2D:
        return Line2D([], [], ls="", color=colour, marker=marker, label=label, fillstyle=fill, ms=8)

    kinds = dict.fromkeys(entry["kind"] for entry in content["runs"])
    handles = [point(*LOOKS[kind]) for kind in kinds]
    handles += [point(_GREY, "o", source, fill) for source, fill in FILLS.items()]
    handles.append(Line2D([], [], color=_GREY, lw=1, label="Pareto front, from nothing"))
    if content["training"]:
        handles.append(Line2D([], [], color=_GREY, lw=1, ls="--", label="Pareto front, once trained"))
        handles.append(Line2D([], [], color=LOOKS[MODEL][0], ls=":", label="cost of training, once"))
    return handles


def phases(content: dict[str, Any]) -> Figure:
    """Each row's shares, since the totals differ too much for one scale."""
    training = [content["training"] | {"name": "training, once"}] if content["training"] else []
    entries = [*content["runs"], *training]
    figure = Figure((11, 1.2 + 0.28 * len(entries)), layout="constrained")
    panel, rows, left = figure.subplots(), range(len(entries)), np.zeros(len(entries))
    for phase, colour in zip(PHASES, _PHASE_COLOURS, strict=True):
        shares = np.array([entry["energy"]["by_phase"][phase] / (joules(entry) or 1) for entry in entries])
        label = "start-up and other" if phase == "other" else phase.replace("_", " ")
        panel.barh(rows, shares, left=left, color=colour, label=label)
        left += shares
    panel.set_yticks(rows, [entry["name"] for entry in entries])
    totals = [f"{joules(entry):,.0f} J, {entry['energy']['source']}" for entry in entries]
    panel.secondary_yaxis("right").set_yticks(rows, totals)
    panel.set(xlim=(0, 1), ylim=(len(entries) - 0.5, -0.5))
    panel.xaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{share:.0%}"))
    figure.legend(loc="outside upper center", ncols=len(PHASES), frameon=False)
    return figure


def maps(entries: Sequence[Entry], folder: Path, reference: Path) -> Figure:
    """For each entry, where it is wrong and where it needed PHREEQC."""
    figure = Figure((11, 4.0 * len(entries)), layout="constrained")
    for entry, (left, right) in zip(entries, figure.subplots(len(entries), 2, squeeze=False), strict=True):
        with Results(folder / entry["folder"]) as run, Results(reference) as exact:
            _map(left, run, 100 * error_map(run, exact), "magma_r", f"{entry['name']}: error (%)")
            _map(
                right,
                run,
                100 * exact_share_map(run),
                "Blues",
                f"{entry['name']}: steps solved by PHREEQC (%)",
            )
    return figure


def _map(panel: Axes, run: Results, values: np.ndarray, colours: str, title: str) -> None:
    """A line in one dimension. In three, the largest value along z."""
    axes = [axis for axis, centres in run.centres.items() if len(centres) > 1] or ["x"]
    values = np.atleast_1d(values.squeeze())
    if len(axes) == 3:
        values, axes, title = values.max(axis=0), axes[:2], f"{title}, largest along z"
    panel.set_title(title, size=11)
    panel.set_xlabel(f"{axes[0]} (m)")
    if len(axes) == 1:
        panel.plot(run.centres[axes[0]], values, marker=".")
        return
    width, height = (run.centres[axis][0] + run.centres[axis][-1] for axis in axes)
    image = panel.imshow(
        values,
        cmap=colours,
        origin="lower",
        extent=(0, width, 0, height),
        vmin=0,
        vmax=values.max() or 1,
        aspect="equal" if max(width / height, height / width) <= _LONGEST_TRUE_ASPECT else "auto",
    )
    panel.figure.colorbar(image, cax=panel.inset_axes((1.04, 0, 0.05, 1)))
    panel.set_ylabel(f"{axes[1]} (m)")
