import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from surrogates.boxes import census
from surrogates.network.features import ASINH, CAPPED, LINEAR, MATCH, Features
from surrogates.state.components import components


@given(seed=st.integers(0, 10**6), count=st.integers(0, 20_000), kinds=st.integers(1, 10_000))
def test_a_census_agrees_with_sorting(seed, count, kinds):
    keys = np.random.default_rng(seed).integers(kinds, size=count).astype(np.uint64) << np.uint64(seed % 40)
    boxes = census(keys, seed)
    distinct, counts = np.unique(keys, return_counts=True)
    order = np.argsort(boxes.keys)
    assert boxes.keys[order].tolist() == distinct.tolist()
    assert boxes.counts[order].tolist() == counts.tolist()
    assert (boxes.keys[boxes.box] == keys).all()
    assert (keys[boxes.delegates] == boxes.keys).all()


def test_components_find_the_acid_and_the_electrons_in_the_last_digits(layout, random_states):
    states = random_states(np.random.default_rng(0), 3)
    states[1, :3] += [1e-9, 0, 1e-9]  # H+
    states[2, :3] += [0, 2e-9, 0]  # O2
    expected = [[55.5, 0, 0], [55.5, 1e-9, 0], [55.5 + 2e-9, 0, -4e-9]]
    np.testing.assert_allclose(components(states, layout)[:, :3], expected, rtol=0, atol=1e-13)


def test_features_follow_their_formulas(layout, random_states):
    states = random_states(np.random.default_rng(1), 700)
    states[:, 2] += np.linspace(-1e-4, 1e-4, 700)
    rows, knees = np.array([1, 4, 7, layout.rock]), np.array([1e-7, 1e-3, 1e-5, 0.0])
    features = Features(rows, np.array([ASINH, LINEAR, CAPPED, MATCH]), knees, np.ones(4), np.full(4, 0.5), 4)
    x = components(states, layout).T
    plain = [np.arcsinh(x[1] / 1e-7), x[4] / 1e-3, np.minimum(x[7] / 1e-5, 1), np.ones(700)]
    np.testing.assert_allclose(features(states.T.copy(), layout), (np.array(plain) - 1) / 2, atol=2e-6)
