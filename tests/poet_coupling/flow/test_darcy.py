from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from poet_coupling.case.slab import Slab
from poet_coupling.errors import InputError
from poet_coupling.flow import steady_flow
from poet_coupling.parallel import World

from ..transport.cases import coordinates, make_case

ENDS = [{"side": "x-", "head": 110.0, "solution": 1}, {"side": "x+", "head": 100.0, "kind": "outflow"}]


def solve(cells, size, conductivity, boundary=ENDS, **tables):
    medium = {"flow": {"conductivity": conductivity}, "transport": {"porosity": 0.3}}
    case = make_case(cells, size, 1.0, boundary=boundary, **medium, **tables)
    return steady_flow(case, World()), Slab(case.grid, World(), 1)


@pytest.fixture(params=["banded", "sparse"])
def either_factorisation(request, monkeypatch):
    if request.param == "sparse":
        monkeypatch.setattr("poet_coupling.flow.network._MOST_BANDED_WORK", -1)


def test_layers_in_series_share_the_fall_in_head_by_their_resistance():
    conductivity = np.repeat([1e-3, 1e-7, 1e-5], 4)
    flow, slab = solve(12, 24.0, conductivity)
    resistance = 2 / conductivity
    expected = 110 - 10 * (np.cumsum(resistance) - resistance / 2) / resistance.sum()
    np.testing.assert_allclose(flow.heads, expected, rtol=1e-13)
    np.testing.assert_allclose(flow.darcy_velocity(slab), 10 / resistance.sum(), rtol=1e-12)


def test_layers_in_parallel_each_carry_their_own_flow():
    conductivity = np.broadcast_to(np.reshape([1e-3, 1e-6, 1e-4], (3, 1, 1)), (3, 2, 5))
    flow, slab = solve([5, 2, 3], [20, 1, 3], {"x": conductivity, "y": 1e-5, "z": 1e-6})
    velocity = flow.darcy_velocity(slab)
    np.testing.assert_allclose(velocity[0], conductivity.ravel() * 10 / 20, rtol=1e-10)
    np.testing.assert_allclose(velocity[1:], 0, atol=1e-16)


def test_heads_around_a_well_are_of_second_order():
    """A well midway in a strip between two rivers, from the method of images."""

    def error(cells):
        rivers = [{"side": side, "head": 0.0, "solution": 1} for side in ("x-", "x+")]
        flow, slab = solve([cells, 9 * cells], [1, 9], 1e-4, rivers, well={"at": [0.5, 4.5], "rate": -2e-4})
        x, y = np.pi * (coordinates(slab.grid) - [[0.5], [4.5]])
        away = np.hypot(x, y) > 0.8
        x, y = x[away], y[away]
        exact = -2e-4 / (4 * np.pi * 1e-4) * np.log((np.cosh(y) + np.cos(x)) / (np.cosh(y) - np.cos(x)))
        return np.abs(flow.heads[away] - exact).mean()

    coarse, fine = error(15), error(45)
    print(f"order {np.log(coarse / fine) / np.log(3):.2f}, error {fine:.2g}")
    assert np.log(coarse / fine) / np.log(3) > 1.9
    assert fine < 1e-5


@pytest.mark.parametrize("cells", [[40, 30], [24, 20, 16]])
def test_water_balances_to_rounding_in_a_rough_medium(either_factorisation, cells):
    conductivity = 10 ** np.random.default_rng(0).uniform(-12, -3, cells[::-1])
    well = {"at": [5.0] * len(cells), "rate": -1e-9}
    flow, slab = solve(
        cells, cells, conductivity, [end | {"kind": "inflow", "solution": 1} for end in ENDS], well=well
    )
    assert np.abs(flow.imbalance(slab)).max() < 1e-14 * flow.throughflow(slab).max()


def test_equal_heads_give_no_flow():
    flow, slab = solve([4, 3], [4, 3], 1e-4, [end | {"head": 7.0} for end in ENDS])
    assert not flow.throughflow(slab).any()


def test_water_drawn_in_through_an_outflow_boundary_is_refused():
    with pytest.raises(InputError, match=r'boundary\[2\]\.kind: .* draw water in .* kind = "inflow"'):
        solve(10, 10.0, 1e-4, well={"at": 9.0, "rate": -1.0})


@pytest.mark.parametrize("tight", [1e-16, 1e-20, 1e-30])
@pytest.mark.parametrize("layers", [[5], [3, 8]])
def test_gravel_beside_tight_layers_carries_what_they_let_through(tight, layers):
    conductivity = np.full((12, 12), 1e-2)
    conductivity[:, layers] = tight
    flow, slab = solve([12, 12], [12, 12], conductivity)
    np.testing.assert_allclose(flow.darcy_velocity(slab)[0], 10 / (1 / conductivity[0]).sum(), rtol=1e-11)


@pytest.mark.parametrize("seed", range(3))
def test_any_contrast_gives_the_heads_of_exact_arithmetic(either_factorisation, seed):
    conductivity = 10 ** np.random.default_rng(seed).uniform(-30, 0, (5, 5))
    ends = [end | {"kind": "inflow", "solution": 1} for end in ENDS]
    flow, slab = solve([5, 5], [5, 5], conductivity, ends, well={"at": [2.5, 2.5], "rate": -1e-12})
    k = [Fraction(value) for value in conductivity.ravel()]
    rows = np.full((25, 26), Fraction(0))
    rows[12, -1] = Fraction(-1e-12)
    for i in range(25):
        for j in [i + 1] * (i % 5 < 4) + [i + 5] * (i < 20):
            rows[[i, j, i, j], [i, j, j, i]] += 2 * k[i] * k[j] / (k[i] + k[j]) * np.array([1, 1, -1, -1])
        if head := {0: 110, 4: 100}.get(i % 5):
            rows[i, [i, -1]] += [2 * k[i], 2 * k[i] * head]
    for i in range(25):
        pivot = rows[i] / rows[i, i]
        rows -= np.outer(rows[:, i], pivot)
        rows[i] = pivot
    np.testing.assert_allclose(flow.heads, rows[:, -1].astype(float), rtol=1e-10)
    assert np.abs(flow.imbalance(slab)).max() < 1e-13 * flow.throughflow(slab).max()


def test_a_well_in_a_sealed_lens_balances_on_several_ranks(python):
    script = """
import numpy as np
from poet_coupling.flow import steady_flow
from poet_coupling.parallel.launch import join_job
from tests.poet_coupling.transport.cases import make_case
world, conductivity = join_job(), np.pad(np.full((8, 8), 1e-2), 2, constant_values=1e-22)
case = make_case([12, 12], [12, 12], 1.0, flow={"conductivity": conductivity}, transport={"porosity": 0.3},
    boundary=[{"side": side, "head": 0.0, "kind": "outflow"} for side in ("y-", "y+")],
    well={"at": [3.5, 3.5], "rate": 1e-4, "solution": 1})
leaving = world.sum(np.array([rates.sum() for _, _, rates in steady_flow(case, world).openings[:2]]))
np.testing.assert_allclose(leaving, -5e-5, rtol=1e-12)
"""
    python("-c", script, ranks=3, cwd=Path(__file__).parents[3])


def test_a_flow_that_does_not_balance_is_refused(monkeypatch):
    monkeypatch.setattr("poet_coupling.flow.darcy._MOST_PASSES", 0)
    with pytest.raises(
        InputError, match=r"flow\.conductivity: no flow was found in which the water balances"
    ):
        solve(10, 10.0, 1e-4)
