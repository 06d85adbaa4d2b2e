"""From the outcomes of runs to the entries of bench.json, and what they add up to."""

import math
from collections.abc import Sequence
from typing import Any

from naa_offload import energy
from poet_coupling.bench.plan import FPGA, Row, percent
from poet_coupling.bench.runs import Outcome
from poet_coupling.reports.accounts import PHASES

Entry = dict[str, Any]
SOURCES = {"reused": "reuse", "network": "networks", "compiled": "compiled solver", "exact": "PHREEQC"}


def entry_for(row: Row, outcomes: Sequence[Outcome]) -> Entry:
    """Repeats give the cost of the one with the median energy, and the worst error."""
    typical = sorted(outcomes, key=joules)[len(outcomes) // 2]
    comparisons = [outcome["comparison"] for outcome in outcomes]
    worst = max(comparisons, key=lambda comparison: comparison.error)
    # A run stored before there was a compiled solver does not divide its surrogates' count.
    counts = {"compiled_cell_steps": 0, "network_cell_steps": typical["surrogate_cell_steps"]} | typical
    return {
        "name": row.name,
        "kind": row.kind,
        "tolerance": row.tolerance,
        "bits": row.bits,
        "uses_model": row.needs_model,
        "error": worst.error,
        "worst_field": worst.worst_field if worst.error else None,
        "ph_difference": max(comparison.ph_difference for comparison in comparisons),
        "estimated_error": typical["estimated_error"],
        **{f"{source}_share": counts[f"{source}_cell_steps"] / typical["cell_steps"] for source in SOURCES},
        "offloaded_share": typical["offloaded_cell_steps"] / typical["cell_steps"],
        "ranks": typical["ranks"],
        **cost_of(typical),
        "export": cost_of(typical["export"]) if "export" in typical else None,
        "repeats": [
            {"wall_s": outcome["wall_s"], "joules": joules(outcome), "error": outcome["comparison"].error}
            for outcome in outcomes
        ],
        "worst_repeat": comparisons.index(worst),
    }


def cost_of(outcome: Outcome) -> dict[str, Any]:
    """A stored run may know fewer phases."""
    nothing, used = dict.fromkeys(PHASES, 0.0), outcome["energy"]
    return {
        "wall_s": outcome["wall_s"],
        "wall_source": outcome.get("wall_source", "measured"),
        "phases_s": nothing | outcome["phases_s"],
        "energy": used | {"by_phase": nothing | used["by_phase"]},
    }


def joules(entry: Entry) -> float:
    return float(entry["energy"]["joules"])


def charge_training(entries: Sequence[Entry], training: Entry | None) -> None:
    """Add each entry's `first_run`, which bears training and export, and the runs after which that has paid.

    A model is held against the reference, and against the cheapest run without one at the same tolerance.
    """
    for entry in entries:
        once = [bill for bill in (training, entry["export"]) if bill and entry["uses_model"]]
        bills = [entry, *once]
        entry["first_run"] = {
            "wall_s": sum(bill["wall_s"] for bill in bills),
            "joules": sum(map(joules, bills)),
            "source": energy.combined_source(bill["energy"]["source"] for bill in bills),
        }
        if once:
            peers = [other for other in entries if other["tolerance"] in (None, entry["tolerance"])]
            rival = min((other for other in peers if not other["uses_model"]), key=joules)
            entry["pays_after_runs"] = {
                other["name"]: runs_to_pay(sum(map(joules, once)), joules(other) - joules(entry))
                for other in (entries[0], rival)
            }


def runs_to_pay(price: float, saving: float) -> int | None:
    return max(1, math.ceil(price / saving)) if saving > 0 else None


def pareto_front(points: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
    """The pairs of error and cost that no other beats in both, by rising error."""
    front: list[tuple[float, float]] = []
    for point in sorted(points):
        if not front or point[1] < front[-1][1]:
            front.append(point)
    return front


def best_within(entries: Sequence[Entry], target: float, first_run: bool) -> Entry:
    """The real run that takes the least energy with a true error within the target. The reference is one."""
    within = [entry for entry in entries if entry["error"] <= target and entry["kind"] != FPGA]
    return min(within, key=lambda entry: entry["first_run"]["joules"] if first_run else joules(entry))


def conclusions(entries: Sequence[Entry], target: float) -> list[str]:
    """The sentences that lead the report. The first entry is the reference."""
    exact, at = entries[0], f"At {percent(target)} error"
    first, later = (best_within(entries, target, first_run) for first_run in (True, False))
    if first is exact:
        sentences = [f"{at}, nothing that was tried takes less energy than exact chemistry in a single run."]
    else:
        gain = _gain(exact, first, **first["first_run"])
        sentences = [f"{at} this case takes {gain}, from nothing ({first['name']})."]
    if later["uses_model"]:
        gain = _gain(exact, later, later["wall_s"], joules(later), later["energy"]["source"])
        rival, runs = list(later["pays_after_runs"].items())[-1]
        paid = (
            f"has paid for itself after {runs:,} run{'s' * (runs > 1)}" if runs else "never pays for itself"
        )
        sentences.append(f"With a trained model, a run takes {gain} ({later['name']}).")
        sentences.append(f"Against {rival}, the model {paid}.")
    return sentences


def _gain(exact: Entry, entry: Entry, wall_s: float, joules: float, source: str) -> str:
    source = energy.combined_source([source, exact["energy"]["source"]])
    time_source = energy.combined_source([entry["wall_source"], exact["wall_source"]])
    return (
        f"{_times(exact['energy']['joules'] / joules)} energy ({source}) and "
        f"{_times(exact['wall_s'] / wall_s)} time ({time_source}) than exact chemistry"
    )


def _times(ratio: float) -> str:
    size = max(ratio, 1 / ratio)
    return f"{size:,.{1 if size < 10 else 0}f} times {'less' if ratio >= 1 else 'more'}"
