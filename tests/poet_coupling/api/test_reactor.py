import os
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import numpy as np
import phreeqc
import pytest

from poet_coupling import InputError, Reactor
from training.schedule import Schedule

EXCHANGE = Path(__file__).parents[3] / "data/exchange_column/exchange_column.pqi"
DECAY = """
RATES
Salt
-start
10 SAVE 1e-4 * M * TIME
-end
SOLUTION 1
END
KINETICS 1
Salt
-formula NaCl
-m 0.01
-tol 1e-12
END
"""


def flush(reactor, steps, dt, courant=0.8):
    states, inflow = reactor.initial_states(), reactor.solution(2)
    history = [states.copy()]
    for _ in range(steps):
        water = states[:, reactor.mobile]
        water += courant * (np.vstack([inflow, water[:-1]]) - water)
        states = reactor(states, dt)
        history.append(states.copy())
    return np.array(history)


def column(cells, steps, **options):
    return Reactor(EXCHANGE, zones=[1] * cells, solutions=[2], time_step=360, steps=steps, **options)


@pytest.fixture(scope="module")
def small():
    return column(3, 2)


def test_shifting_by_whole_cells_gives_phreeqcs_advection():
    oracle = phreeqc.Phreeqc()
    oracle.LoadBuiltInDatabase("phreeqc.dat")
    oracle.RunString(
        EXCHANGE.read_text() + "COPY solution 2 0\nEND\nCOPY cell 1 2-5\nEND\nSELECTED_OUTPUT\n-totals K\n"
        "ADVECTION\n-cells 5\n-shifts 20\n-punch_cells 5\nEND\n"
    )
    expected = oracle.GetSelectedOutput()["K(mol/kgw)"]
    reactor = column(5, 20, tolerance=1e-4)
    potassium = flush(reactor, 20, 360, courant=1)[1:, -1, reactor.fields.index("K")]
    np.testing.assert_allclose(potassium, expected, atol=1e-3 * max(expected))


def test_it_learns_within_the_tolerance_and_hands_its_model_on(tmp_path, monkeypatch):
    cells, steps = 60, 80
    exact = flush(column(cells, steps), steps, dt=1.0)
    # So small a column would never repay a fit.
    monkeypatch.setattr("training.learner.Schedule", Schedule.for_later_runs)
    monkeypatch.setattr(Schedule, "price", lambda *_: 0.02)
    reactor = column(cells, steps, tolerance=0.05)
    learned = flush(reactor, steps, dt=360)
    assert reactor.cell_steps["surrogate"] > 0.1 * cells * steps
    assert sum(reactor.cell_steps.values()) == cells * steps
    places = [reactor.fields.index(name) for name in ("Na", "K", "Mg", "Ca", "NaX", "KX", "MgX2", "CaX2")]
    error = (abs(learned - exact).max(axis=(0, 1))[places] / np.ptp(exact[..., places], axis=(0, 1))).max()
    assert error < 0.05
    assert error / 10 < reactor.estimated_error < 0.05

    reactor.save_model(tmp_path / "model.h5")
    monkeypatch.undo()
    heir = column(cells, steps, tolerance=0.05, model=tmp_path / "model.h5")
    flush(heir, steps, dt=360)
    assert heir.cell_steps["surrogate"] > 0


def test_any_dt_and_calls_past_the_plan_follow_the_rate(tmp_path):
    (tmp_path / "decay.pqi").write_text(DECAY)
    reactor = Reactor(tmp_path / "decay.pqi", zones=[1, 1], time_step="10 min", steps=1)
    states, times = reactor.initial_states(), [600, 0, 37.5, 600, 600, 2000, 600]
    for dt in times:
        before = states.copy()
        given, states = states, reactor(states, dt)
        assert (given == before).all()
    left = 0.01 * np.exp(-1e-4 * sum(times))
    np.testing.assert_allclose(states[:, reactor.fields.index("Salt")], left, rtol=1e-3)
    np.testing.assert_allclose(states[:, reactor.fields.index("twin Na")], 0.01 - left, rtol=1e-2)


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("Na", np.nan, "Na is nan in cell 1"),
        ("twin Na", np.inf, "twin Na is inf"),
        ("NaX", -1e-3, "keeps them positive"),
        ("Cl", 1e300, "finite moles"),
        ("H", 0.0, "include the 1 kg of water"),
    ],
)
def test_impossible_values_never_reach_phreeqc(small, field, value, cause):
    states = small.initial_states()
    states[1, small.fields.index(field)] = value
    with pytest.raises(InputError, match=cause):
        small(states, 360)


def test_other_faults_name_their_cause(small):
    states = small.initial_states()
    for call, cause in [
        (lambda: small(states.T, 360), "shaped"),
        (lambda: small(states.astype(np.float32), 360), "float64"),
        (lambda: small(states, -1), "dt is -1"),
        (lambda: small.solution(7), "List it in `solutions`"),
        (lambda: Reactor(EXCHANGE, zones=[9], time_step=1, steps=1), "no SOLUTION 9"),
        (lambda: Reactor(EXCHANGE, zones=[], time_step=1, steps=1), "grid.cells"),
    ]:
        with pytest.raises(InputError, match=cause):
            call()


def test_rounding_below_zero_counts_as_zero(small):
    states = small.initial_states()
    states[0, small.fields.index("K")] = -1e-18
    assert small(states, 360)[:, small.fields.index("K")].min() >= 0


def test_its_own_output_is_always_valid_input(tmp_path):
    phases = "SOLUTION 1\nEND\nEQUILIBRIUM_PHASES 1\n Anhydrite 0 20\n Gypsum 0 0\nEND\n"
    (tmp_path / "in.pqi").write_text(phases)
    reactor = Reactor(tmp_path / "in.pqi", zones=[1], time_step=1, steps=2)
    states = reactor(reactor(reactor.initial_states(), 1), 1)
    oracle = phreeqc.Phreeqc()
    oracle.LoadBuiltInDatabase("phreeqc.dat")
    oracle.RunString(f"{phases}SELECTED_OUTPUT\n-equilibrium_phases Gypsum\nRUN_CELLS\n-cells 1\nEND\n")
    assert states[0, reactor.fields.index("H")] < 111 / 3
    assert states[0, reactor.fields.index("Gypsum")] == pytest.approx(
        oracle.GetSelectedOutput()["Gypsum"][-1]
    )


def test_the_inputs_warnings_reach_the_caller(tmp_path):
    (tmp_path / "in.pqi").write_text("SOLUTION 1\nEND\nstray\n")
    with pytest.warns(UserWarning, match="no keyword") as caught:
        Reactor(tmp_path / "in.pqi", zones=[1], time_step=1, steps=1)
    assert caught[0].filename == __file__


def test_other_threads_keep_their_folder_and_standard_error():
    def surroundings():
        return Path.cwd(), os.fstat(2).st_ino

    def work():
        flush(column(20, 5), 5, dt=360)

    seen = {surroundings()}
    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(work)
        while not wait([working], timeout=1e-3).done:
            seen.add(surroundings())
    working.result()
    assert len(seen) == 1
