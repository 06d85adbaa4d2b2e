import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from surrogates.state.extents import react, restrain


@given(seed=st.integers(0, 10**6), size=st.floats(-10, -1))
def test_any_extents_conserve_mass_charge_and_sites_and_leave_nothing_negative(
    layout, random_states, seed, size
):
    rng = np.random.default_rng(seed)
    before = random_states(rng, 300)
    columns, outcomes = before.T.copy(), rng.normal(0, 10**size, (6, 300))
    restrain(columns, outcomes, layout)
    react(columns, outcomes, layout)
    after = columns.T
    assert after[:, 3 : layout.amounts].min() >= 0
    np.testing.assert_allclose(layout.inventory(after), layout.inventory(before), rtol=1e-12, atol=1e-16)
    assert (after[:, 2] == before[:, 2]).all()
    sites = [states[:, layout.solid] @ layout.sites for states in (after, before)]
    np.testing.assert_allclose(*sites, rtol=1e-12, atol=1e-16)


def test_possible_extents_are_applied_as_they_are_and_a_stock_stops_at_zero(layout):
    state = [111, 55.5, 0, 1e-3, 1e-3, 1e-3, 1e-4, 3e-5, 1e-4, 1e-4, 7, 4, 0]
    columns, outcomes = np.array([state]).T.copy(), np.array([[1e-5, -1, 2e-5, -1e-5, 8, 5]]).T.copy()
    restrain(columns, outcomes, layout)
    react(columns, outcomes, layout)
    expected = [111, 55.49997, 0, 0.99e-3, 1e-3, 0.99e-3, 1.1e-4, 0, 1.2e-4, 0.9e-4, 8, 5, 0]
    np.testing.assert_allclose(columns[:, 0], expected, rtol=1e-14)
