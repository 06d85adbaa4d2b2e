"""The exact run that all others are held against, and what it cost."""

import json
from pathlib import Path
from typing import Any

from naa_offload import energy
from poet_coupling.case import Case
from poet_coupling.errors import InputError
from poet_coupling.results import Results
from poet_coupling.results.fingerprint import changed_keys
from poet_coupling.results.folder import SUMMARY


def read_reference(folder: Path, case: Case) -> dict[str, Any]:
    """The summary of a finished exact run of this very case, with the cost of the whole run."""
    remedy = f"Name the folder of `naapoet run {case.path.name} --chemistry exact`, or leave --reference out."
    with Results(folder) as results:
        changed = changed_keys(results.file, case)
        last_step = max(results.steps, default=0)
    if changed:
        raise InputError(f"{folder}: is a run with other {', '.join(changed)}. {remedy}")
    if last_step != case.time.steps:
        raise InputError(f"{folder}: ends at step {last_step}, and the case at {case.time.steps}. {remedy}")
    try:
        summary = json.loads((folder / SUMMARY).read_bytes())
        chemistry, resumed_from, _ = summary["chemistry"], summary["resumed_from_step"], summary["energy"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder / SUMMARY}: does not tell what the run cost. {remedy}") from error
    if chemistry != "exact":
        raise InputError(f"{folder}: was run with --chemistry {chemistry}. {remedy}")
    if resumed_from >= last_step:
        raise InputError(f"{folder}: was resumed at its last step, so its cost is not known. {remedy}")
    return _extrapolated(summary, last_step / (last_step - resumed_from)) if resumed_from else summary


def _extrapolated(summary: dict[str, Any], factor: float) -> dict[str, Any]:
    """A resumed run accounts for its last steps only. All phases but start-up are scaled to the whole."""

    def scaled(by_phase: dict[str, float]) -> dict[str, float]:
        return {phase: amount * (1 if phase == "other" else factor) for phase, amount in by_phase.items()}

    used = summary["energy"]
    seconds, joules = scaled(summary["phases_s"]), scaled(used["by_phase"])
    whole = {
        "joules": sum(joules.values()),
        "source": energy.combined_source([used["source"], "modelled"]),
        "idle_joules": used["idle_joules"] * sum(seconds.values()) / summary["wall_s"],
        "by_phase": joules,
    }
    return summary | {
        "wall_s": sum(seconds.values()),
        "wall_source": "mixed",
        "phases_s": seconds,
        "energy": used | whole,
    }
