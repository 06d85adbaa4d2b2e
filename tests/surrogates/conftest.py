import numpy as np
import pytest

from surrogates.state.layout import Layout


@pytest.fixture(scope="session")
def layout():
    """Two minerals that share carbon and calcium, and an exchanger for calcium and magnesium."""
    return Layout(
        solutes=("H", "O", "Charge", "C", "Ca", "Mg"),
        reactants=("CaX2", "Calcite", "Dolomite", "MgX2"),
        stoichiometry=np.array(
            [[0, 0, 0, 0, 1, 0], [0, 3, 0, 1, 1, 0], [0, 6, 0, 2, 1, 1], [0, 0, 0, 0, 0, 1]], float
        ),
        sites=np.array([[2.0], [0], [0], [2]]),
        sorbed=np.array([True, False, False, True]),
        present=np.ones((1, 4), bool),
        carriers=np.array([[1, 3, -1], [0, 0, 2], [0, 0, 2]], float),
    )


@pytest.fixture(scope="session")
def random_states(layout):
    """Amounts of all sizes, a fifth of them zero, in neutral water."""

    def make(rng, count):
        states = np.zeros((count, layout.width))
        shape = (count, layout.amounts - 3)
        states[:, 3 : layout.amounts] = 10 ** rng.uniform(-9, -2, shape) * (rng.random(shape) > 0.2)
        states[:, :3] = [111.0, 55.5, 0.0] + states[:, 3:6] @ layout.carriers
        return states

    return make
