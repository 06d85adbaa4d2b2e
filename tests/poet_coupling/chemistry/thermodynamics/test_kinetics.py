"""The compiled solver's kinetics, against analytic solutions and PHREEQC."""

import numpy as np
import pytest
from scipy.linalg import expm
from scipy.special import lambertw

from poet_coupling.chemistry import ExactChemistry
from poet_coupling.chemistry.thermodynamics import tabulate
from surrogates.speciation import Solver

WATER = "SOLUTION 1; units mol/kgw; Na 0.01; Cl 0.01; K 1e-3; Br 1e-3\nEND\n"


def rates(**programs):
    return "RATES\n" + "".join(f"{name}\n-start\n10 {text}\n-end\n" for name, text in programs.items())


@pytest.fixture
def react(system_of):
    def run(text, dt, tolerance=1e-6, **initial):
        system = system_of(text)
        state, fields = system.initial_states[1].copy(), system.layout.fields
        state[[fields.index(name) for name in initial]] = list(initial.values())
        result = Solver(tabulate(system, system.rocks[0])).react(state[np.newaxis], dt, tolerance=tolerance)
        return dict(zip(fields, result.states[0], strict=False))

    return run


@pytest.mark.parametrize("fast", [1e-3, 1.0, 1e6])
def test_a_stiff_decay_chain(fast, react):
    text = WATER + rates(
        Parent=f"SAVE {fast} * M * TIME", Daughter='SAVE 2e-3 * (TOTMOLE("K") - 1e-3) * TIME'
    )
    after = react(
        text + "KINETICS 1; Parent; -formula KBr 1; -m 0.01; Daughter; -formula KBr -1; -m 1", 700.0
    )
    parent, daughter = expm(700 * np.array([[-fast, 0], [fast, -2e-3]])) @ [0.01, 0]
    assert after["Parent"] == pytest.approx(parent, abs=1e-8)
    assert after["K"] - 1e-3 == pytest.approx(daughter, rel=1e-5)


@pytest.mark.parametrize("tolerance", [1e-3, 1e-5, 1e-7])
@pytest.mark.parametrize("dt", [300.0, 1100.0, 1e5])
def test_monod_consumption_keeps_its_tolerance(tolerance, dt, react):
    text = WATER + rates(Uptake='c = TOTMOLE("K") : SAVE 1e-6 * c / (5e-5 + c) * TIME')
    after = react(text + "KINETICS 1; Uptake; -formula KBr -1; -m 1", dt, tolerance)
    expected = 5e-5 * lambertw(20 * np.exp(20 - dt / 50)).real
    assert 0 <= after["K"] == pytest.approx(expected, abs=tolerance * 1e-3)


def test_growth_from_a_seed(react):
    text = WATER + rates(Biomass="SAVE -0.01 * M * (1 - M / 1e-4) * TIME")
    after = react(text + "KINETICS 1; Biomass; -formula KBr 1; -m 1e-10", 1400.0)
    assert after["Biomass"] == pytest.approx(1e-4 / (1 + (1e6 - 1) * np.exp(-14)), rel=1e-5)


def test_a_trace_keeps_decaying(react):
    text = (
        WATER + rates(Decay='SAVE 2e-6 * TOTMOLE("K") * TIME') + "KINETICS 1; Decay; -formula K -1 Na 1; -m 1"
    )
    assert react(text, 864e3, K=8e-15)["K"] == pytest.approx(8e-15 * np.exp(-1.728), rel=1e-5)


@pytest.mark.parametrize(("area", "lifetime"), [("1", 1000), ("(M / M0)^(2 / 3)", 3000)])
def test_a_mineral_runs_out_at_the_right_time(area, lifetime, react):
    """A second reactant counts the time for which the first is there."""
    text = WATER + rates(Salt=f"SAVE 1e-6 * {area} * TIME", Clock='SAVE 1e-7 * KIN("Salt") / 1e-3 * TIME')
    after = react(text + "KINETICS 1; Salt; -formula KBr 1; -m 1e-3; Clock; -formula NaCl 1; -m 1e-3", 1e4)
    assert after["Salt"] == 0
    assert after["K"] == pytest.approx(2e-3, rel=1e-8)
    assert 1e-3 - after["Clock"] == pytest.approx(1e-7 * lifetime / (2 if area == "1" else 4), rel=1e-4)


@pytest.mark.parametrize("dt", [1e2, 1e4, 1e8])
def test_a_rate_that_only_dissolves_stops_at_saturation(dt, react):
    water = "SOLUTION 1; units mol/kgw; Ca 0.01; S(6) 0.01\nEND\n"
    text = water + rates(
        Gypsum='IF SR("Gypsum") < 1 THEN SAVE 0.01 * (1 - SR("Gypsum")^3) * TIME ELSE SAVE 0'
    )
    saturated = react(water + "EQUILIBRIUM_PHASES 1; Gypsum 0 1", 0.0)["Ca"]
    assert react(text + "KINETICS 1; Gypsum; -m 1", dt)["Ca"] == pytest.approx(saturated, rel=1e-6)


def test_a_salt_dissolves_quickly_to_a_brine(react):
    text = WATER + rates(Halite='SAVE 1e-3 * (1 - SR("Halite")) * TIME') + "KINETICS 1; Halite; -m 10"
    saturated = react(WATER + "EQUILIBRIUM_PHASES 1; Halite 0 10", 0.0)["Na"]
    assert react(text, 1e6)["Na"] == pytest.approx(saturated, rel=1e-6)


def test_a_rate_that_cannot_be_met_fails(react):
    text = WATER + rates(Sink="SAVE 1e-6 * TIME") + "KINETICS 1; Sink; -formula KBr -1; -m 1"
    assert react(text, 500.0)["K"] == pytest.approx(5e-4)
    assert np.isnan(react(text, 2000.0)["K"])


@pytest.mark.parametrize(
    ("rate", "is_answered"), [("-1", True), ("1", True), ('(TOT("K") * 2e3 - 1)', False)]
)
def test_a_phase_that_may_only_precipitate_gives_nothing_back(rate, is_answered, system_of):
    """Acid is taken, or given, or first taken and then given."""
    system = system_of(
        "SOLUTION 1; pH 9.5; Ca 1; C(4) 2; Cl 3\nEND\nEQUILIBRIUM_PHASES 1; Calcite 0 0 precipitate_only\n"
        + rates(Acid=f"SAVE 2e-7 * {rate} * TIME", Clock="SAVE 1e-7 * TIME")
        + "KINETICS 1; Acid; -formula HCl; -m 1; Clock; -formula KCl; -m 1"
    )
    states, calcite = system.initial_states[1][np.newaxis], system.layout.fields.index("Calcite")
    ours = Solver(tabulate(system, system.rocks[0])).react(states, 1e4).states[0, calcite]
    theirs = ExactChemistry(system)(states, 1e4)[0][0, calcite]
    assert theirs > 1e-4
    assert ours == pytest.approx(theirs, rel=1e-5) if is_answered else np.isnan(ours)


@pytest.mark.parametrize("database", ["phreeqc.dat", "pitzer.dat", "llnl.dat"])
def test_the_volume_of_a_brine(database, system_of):
    system = system_of(
        "SOLUTION 1; temp 70; pressure 200; Na 2000; Cl 2000; Mg 300; S(6) 300\nEND\n"
        + rates(Gauge="SAVE 1e-9 * SOLN_VOL * TIME")
        + "KINETICS 1; Gauge; -formula KCl; -m 1",
        database,
    )
    states, potassium = system.initial_states[1][np.newaxis], system.layout.fields.index("K")
    ours = Solver(tabulate(system, system.rocks[0])).react(states, 1e4).states
    theirs = ExactChemistry(system)(states, 1e4)[0]
    assert ours[0, potassium] == pytest.approx(theirs[0, potassium], rel=1e-5)


ROCKS = {
    "the total of a site": rates(Salt='SAVE 1e-7 * MOL("CaX2") / TOT("x") * TIME')
    + "KINETICS 1; Salt; -formula NaCl; -m 1; -tol 1e-13\nEXCHANGE 1; X 1e-3; -equilibrate 1",
    "the database's rates": "KINETICS 1; Calcite; -m 2e-4; -m0 2e-4; -parms 5e3 0.67; -tol 1e-12\n"
    "K-feldspar; -m 1; -parms 1e3 0.1; -tol 1e-12\n"
    "Pyrite; -m 1e-3; -parms 3 0.67 0.5 -0.11; -tol 1e-12; -cvode\n"
    "EQUILIBRIUM_PHASES 1; Goethite 0 0; O2(g) -0.7 1",
    "redox states and alkalinity": rates(
        Oxidation='SAVE 1e-4 * TOT("Fe(2)") * (1 + ALK * 100 + MU) * GAMMA("Ca+2") * TIME'
    )
    + "KINETICS 1; Oxidation; -formula O 0.5; -m 1; -tol 1e-13",
    "a rate that makes sites": rates(Clay='SAVE 1e-7 * (1 - MOL("CaX2") * 100) * TIME')
    + "KINETICS 1; Clay; -formula NaX 1; -m 1; -tol 1e-13\nEXCHANGE 1; X 1e-3; -equilibrate 1",
    "a phase that runs out": rates(Acid='SAVE 2e-7 * (1 + EQUI("Calcite") * 1e3) * TIME')
    + "KINETICS 1; Acid; -formula HCl 1; -m 1; -tol 1e-13\nEQUILIBRIUM_PHASES 1; Calcite 0 8e-4",
}


@pytest.mark.parametrize("name", ROCKS)
def test_agrees_with_phreeqc_and_balances(name, system_of, mixtures):
    waters = (
        "SOLUTION 1; pH 7; pe 0; Ca 1; C(4) 2.5; Fe(2) 0.05\nSOLUTION 2; pH 5; Na 5; Cl 5; Fe(2) 0.2\nEND\n"
    )
    system = system_of(waters + ROCKS[name])
    layout, states = system.layout, mixtures(system, 4)
    ours = Solver(tabulate(system, system.rocks[0])).react(states, 5e3).states
    theirs = ExactChemistry(system)(states, 5e3)[0]
    allowed = 1e-5 * np.maximum(abs(states), abs(theirs)) + 3e-10
    assert (abs(ours - theirs) < allowed)[:, : layout.pe].all()
    np.testing.assert_allclose(layout.inventory(ours), layout.inventory(states), rtol=1e-12, atol=1e-15)
