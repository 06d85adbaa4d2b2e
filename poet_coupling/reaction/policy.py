"""Which sources to use, from errors and costs. Costs are seconds of a core, modelled from counts of work."""

from typing import NamedTuple

import numpy as np

FIRST_EXACT_SECONDS = 1.5e-4
"""What a solve by PHREEQC is taken to cost, until one has been made."""
NETWORK_SECONDS = 1.2e-6
"""For a cell: its features, four networks and the gate, and one network more for the error estimate."""

_TABLES_SECONDS = 0.25  # To ask PHREEQC for a rock's tables, assemble its programs and compare the two.
_REUSE_SECONDS, _REUSE_STEP_SECONDS = 8e-8, 1.5e-4  # For a cell, and for a step.
_REUSE_RETRY = 16  # Steps after which reuse that did not pay is tried again.
_PROVISIONAL_CELL_STEPS, _PROVISIONAL_STEPS = (
    20_000,
    32,
)  # A call of PHREEQC costs three solves, so audits wait.
_PERTURBED_SECONDS = 3e-7  # For every cell, while a network is in use: the error estimate's transport.
_RISKED_SHARE = 0.08  # Of the run's cost without networks: what learning may lose if no fit ever helps.
_FITS_AHEAD = 2  # A fit must be able to save so many times its cost in the steps that are left.
_HORIZON = 3  # Steps over which the cells now declined count toward the next fit.
_TRAINING_FITS = 12  # In training, a run too small to repay any fit gets up to about so many.
_MOST_ERROR = 0.7  # Of the tolerance. The estimate may be low by the rest, and the error may still grow.


class Wishes(NamedTuple):
    """What the user has asked for."""

    compiled: bool = False
    """The compiled solver wherever it can serve, even if that does not pay."""
    networks: bool = False
    """Networks wherever they beat PHREEQC, even if the compiled solver would beat them."""
    training: bool = False
    """Fits for the sake of later runs, whatever they save in this one."""


class Costs(NamedTuple):
    """Of all ranks together. Arrays are by rock, and counts are those of the latest step."""

    step: int
    steps_taken: int
    """Since the last plan."""
    steps_left: int
    cells: np.ndarray
    exact_seconds: np.ndarray
    """For one cell."""
    solver_seconds: np.ndarray
    """For one cell, by the cheapest solver in use."""
    solved: np.ndarray
    """The cells that a solver answered."""
    reused: int
    predicted: int
    has_networks: bool
    fit_seconds: float | None
    """None if nothing may be learned."""


class Learning(NamedTuple):
    """The account of a run's fits."""

    spent: float = 0.0
    saved: float = 0.0
    forgone: float = 0.0
    """What a network could have saved on the cells that it has declined since the last fit."""
    declined_before: float = 0.0
    """That saving in the step of the last fit, until the next step shows whether the fit has helped."""
    patience: float = 1.0
    """The next fit waits until so many times its cost is forgone. It doubles whenever a fit does not help."""


class Plan(NamedTuple):
    reused: bool
    network: np.ndarray
    compiled: np.ndarray
    fit: bool
    steps: int
    """Until the next plan, and the audit of the solvers. It is 1 wherever networks are in play."""


def plan(wishes: Wishes, costs: Costs, error: float, learning: Learning) -> tuple[Plan, Learning]:
    """The sources for the next step, and whether to fit first. `error` is a share of the tolerance."""
    cells, left = costs.cells.sum(), costs.steps_left
    compiled = wishes.compiled | (costs.cells * (costs.step + left) * costs.exact_seconds > _TABLES_SECONDS)
    solving = costs.solver_seconds @ costs.cells / cells
    each = min(solving, NETWORK_SECONDS if costs.predicted else np.inf)
    repeats = (
        costs.reused if costs.step % (_REUSE_RETRY * costs.steps_taken) >= costs.steps_taken else cells / 2
    )
    reused = bool(repeats * each > _REUSE_STEP_SECONDS + _REUSE_SECONDS * cells)

    rival = costs.exact_seconds if wishes.networks else costs.solver_seconds
    gains = np.maximum(rival - NETWORK_SECONDS, 0.0)
    network = (gains > 0) & (error < _MOST_ERROR)
    steps = int(min(max(_PROVISIONAL_CELL_STEPS // cells, 1), _PROVISIONAL_STEPS, max(costs.step, 1)))
    steps = 1 if costs.has_networks and network.any() else steps
    if costs.fit_seconds is None or not network.any():
        return Plan(reused, network, compiled, False, steps), learning
    declined = float(costs.solved @ gains)
    served = (
        costs.predicted * (gains @ costs.cells) / cells - bool(costs.predicted) * _PERTURBED_SECONDS * cells
    )
    patience = learning.patience
    if learning.declined_before:
        patience = 2 * patience if declined > 0.6 * learning.declined_before else max(1.0, patience / 2)
    learning = Learning(
        learning.spent,
        learning.saved + served,
        learning.forgone + declined * costs.steps_taken,
        0.0,
        patience,
    )
    price, without = costs.fit_seconds, (declined + served) * (costs.step + left)
    is_affordable = wishes.training or learning.spent + price <= _RISKED_SHARE * without + learning.saved / 2
    price = min(price / 2, without / _TRAINING_FITS) if wishes.training else price
    is_due = learning.forgone + declined * min(left, _HORIZON) >= price * patience
    if is_affordable and is_due and (wishes.training or declined * left >= _FITS_AHEAD * price):
        return Plan(reused, network, compiled, True, 1), learning._replace(
            spent=learning.spent + costs.fit_seconds, forgone=0.0, declined_before=declined
        )
    return Plan(reused, network, compiled, False, 1 if is_affordable else steps), learning
