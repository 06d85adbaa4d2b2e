"""Words for a cell that PHREEQC cannot solve."""

import numpy as np

from poet_coupling.chemistry.exact import RETRIES
from surrogates.state.layout import Layout

REMEDY = "Try KNOBS, or -cvode true or another -tol in KINETICS."
"""Only changes that a run can be resumed with."""

_WATER_KG_PER_MOL = 0.018015
_DRY_KG = 0.25


def unsolved(layout: Layout, state: np.ndarray, place: str, step: int, cause: str) -> str:
    amounts = dict(zip(layout.fields[: layout.amounts], state.tolist(), strict=False))
    water, remedy = _WATER_KG_PER_MOL * min(amounts["H"] / 2, amounts["O"]), REMEDY
    if water < _DRY_KG:
        remedy = (
            f"The cell has run out of water: its reactions have left {water:.2g} kg of 1 kg. "
            "Reactions that take less water make another case, which has to start anew."
        )
    return (
        f"PHREEQC cannot solve the cell at {place} in step {step}, even in {RETRIES[-1]} substeps. "
        "Its composition, in mol: "
        + ", ".join(f"{name} {amount!r}" for name, amount in amounts.items())
        + f". PHREEQC says: {cause.rstrip('.') or 'nothing'}. {remedy}"
    )
