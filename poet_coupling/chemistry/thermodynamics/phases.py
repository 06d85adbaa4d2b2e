"""The rows of EQUILIBRIUM_PHASES."""

import numpy as np

from poet_coupling.chemistry.rock import Zone
from poet_coupling.chemistry.session import SCRATCH
from poet_coupling.chemistry.thermodynamics.survey import Survey

KEYWORD = "EQUILIBRIUM_PHASES"

_HIGHEST_GAS_INDEX = 3.5  # PHREEQC takes no gas with a critical point to a higher log pressure.


def log_targets(survey: Survey, kelvin: float) -> np.ndarray:
    """A gas's saturation index is the log of its pressure, to which its fugacity coefficient is added."""
    indices = {part.name: part.number("si_org") for part in survey.zone.of(KEYWORD)}
    inert = f"{KEYWORD} {SCRATCH}\n" + "".join(
        f"{name} {si!r} 0 dissolve_only\n" for name, si in indices.items()
    )
    coefficients = np.array(survey.values([f'PR_PHI("{name}")' for name in indices], kelvin, inert), float)
    highest = np.where(coefficients == 1, np.inf, _HIGHEST_GAS_INDEX)
    return np.log(10) * np.minimum(list(indices.values()), highest) + np.log(coefficients)


def directions(zone: Zone) -> dict[str, np.ndarray]:
    """As `Phases` names them."""

    def have(option: str) -> np.ndarray:
        return np.array([part.number(option) for part in zone.of(KEYWORD)], bool)

    return {
        "may_dissolve": ~have("precipitate_only"),
        "may_precipitate": ~have("dissolve_only"),
        "must_saturate": have("force_equality"),
    }
