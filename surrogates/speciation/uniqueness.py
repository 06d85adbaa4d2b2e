"""Cells that have more than one equilibrium.

Equilibrium is unique while each species counts in the mole balances for what its reaction says. Some
databases break this for the polysulfides. A sulfidic water may then balance at several pH, and which one an
iteration finds depends on its start. So cells with much of such species are solved again, from both ends of
the pH scale.
"""

from collections.abc import Callable

import numpy as np

from surrogates.speciation.newton import Newton
from surrogates.speciation.programs.expressions import Value, is_zero, less
from surrogates.speciation.tables import Role

_SHARE = 1e-3  # Of the buffer capacity. Less acid than this cannot hold a water at another pH.
_STARTING_PH = (5.0, 12.0)
_SAME_PH, _JUMP_PH = 1e-3, 2.0


def doubts(newton: Newton) -> list[Value]:
    """The condition that a cell needs the test. It is left out where no cell can."""
    tables = newton.equilibrium.tables
    proton = tables.components.roles.tolist().index(Role.PROTON)
    miscounted = newton.equilibrium.in_cell(
        abs(tables.species.balances - tables.species.reactions)[:, proton]
    )
    return (
        []
        if is_zero(miscounted)
        else [less(_SHARE, abs(miscounted * newton.jacobian.elimination.inverses[proton]))]
    )


def to_test(
    before: np.ndarray, after: np.ndarray, doubt: np.ndarray, converged: np.ndarray, fields: list[str]
) -> np.ndarray:
    """Beside the cells in doubt, those whose pH has jumped: the root that they left may hold such species."""
    ph = fields.index("pH")
    return np.flatnonzero(converged & ((doubt != 0) | (abs(after[:, ph] - before[:, ph]) > _JUMP_PH)))


def are_unique(
    states: np.ndarray, fields: list[str], equilibrate: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """For states at equilibrium. `equilibrate` starts from each state's own pH and pe."""
    ph, pe, agrees = fields.index("pH"), fields.index("pe"), np.ones(len(states), bool)
    for start in _STARTING_PH:
        moved = states.copy()
        moved[:, ph], moved[:, pe] = start, states[:, ph] + states[:, pe] - start
        agrees &= abs(equilibrate(moved)[:, ph] - states[:, ph]) < _SAME_PH
    return agrees
