"""The compiled solver at equilibrium, against PHREEQC, and what it promises of any batch."""

import io

import numpy as np
import pytest

from benchmarks.differential import DATABASES, random_problem
from benchmarks.differential.compiled import STARTS, compare
from poet_coupling.chemistry import ExactChemistry
from poet_coupling.chemistry.thermodynamics import NotCovered, tabulate
from surrogates.speciation import Solver, Tables

WATERS = """
SOLUTION 1; {0}; pH 7.5; pe 1; units mmol/kgw; Na 12; Cl 10; Ca 2; Mg 1; C(4) 4; S(6) 2; Fe 0.01; Zn 0.01
SOLUTION 2; {0}; pH 3; pe 15; units mmol/kgw; Na 40; Cl 20; S(6) 12; Al 1; Zn 0.2; K 1
END
"""
FRESH = WATERS.format("temp 25")
BRINES = """
SOLUTION 1; {0}; pH 7; units mol/kgw; Na 4; {1} 4.5; K 0.2; Mg 0.2; Ca 0.01; S(6) 0.06; C(4) 0.001
SOLUTION 2; {0}; pH 8; units mol/kgw; Na 1; {1} 4; K 0.3; Mg 1.6; S(6) 0.25; B 0.01
END
"""
MINERALS = (
    "EQUILIBRIUM_PHASES 1; Calcite 0 2e-4; Gypsum 0 0; Gibbsite 0 0; Fe(OH)3(a) 0 1e-6; Siderite 0 1e-5\n"
)
SURFACE = "SURFACE 1; -equilibrate 1; Hfo_w 2e-3 600 1; Hfo_s 5e-5; {}\n"
CASES = {
    "minerals that come and go": (FRESH + MINERALS, "phreeqc.dat"),
    "isotopes of water": (
        "SOLUTION 1; pH 8; Ca 1; C 2; [13C] -10; D -50; [18O] -8\nSOLUTION 2; pH 6; Na 2; C 3; D -20\nEND\n"
        "EQUILIBRIUM_PHASES 1; Calcite 0 0.01",
        "iso.dat",
    ),
    "polymorphs": (
        FRESH + "EQUILIBRIUM_PHASES 1; Aragonite 0 0.01; Calcite 0 0; Dolomite 0 1e-3",
        "phreeqc.dat",
    ),
    "hydration takes most of the water": (
        FRESH + "EQUILIBRIUM_PHASES 1; Anhydrite 0 20; Gypsum 0 0",
        "phreeqc.dat",
    ),
    "one-way phases": (
        FRESH + "EQUILIBRIUM_PHASES 1; Calcite 0 0.01 dissolve_only; Gypsum -1 1e-4 precipitate_only",
        "phreeqc.dat",
    ),
    "a fixed pH": (
        FRESH + "PHASES; Fix; H+ = H+; log_k 0\nEQUILIBRIUM_PHASES 1; Fix -9 NaOH 1",
        "phreeqc.dat",
    ),
    "a dense gas, at pressure": (
        WATERS.format("temp 70; pressure 150") + "EQUILIBRIUM_PHASES 1; CO2(g) 2.17 10; Calcite 0 1",
        "phreeqc.dat",
    ),
    "less water": (WATERS.format("water 0.92") + MINERALS + SURFACE.format(""), "phreeqc.dat"),
    "exchange": (FRESH + "EXCHANGE 1; X 0.05; -equilibrate 1", "wateq4f.dat"),
    "a redefinition": (
        FRESH + "SOLUTION_SPECIES; Zn+2 + Cl- = ZnCl+; log_k 3; -gamma 3 0.2\n" + SURFACE.format(""),
        "phreeqc.dat",
    ),
    **{
        f"surface {model}": (FRESH + SURFACE.format(model), "phreeqc.dat")
        for model in (
            "-no_edl",
            "-ccm 1.1",
            "-donnan 1e-9",
            "-donnan debye_lengths 2",
            "-donnan 1e-9; -only_counter_ions",
        )
    },
    "a surface species that does not balance its charge": (
        FRESH
        + "SURFACE_SPECIES; Hfo_wOH + K+ = Hfo_wOHK; log_k 2; -no_check; -mole_balance Hfo_wOHK\n"
        + SURFACE.format(""),
        "phreeqc.dat",
    ),
    "phases in a phase's equation": (
        FRESH + "PHASES; Spar; CaCO3 + CO2(g) + H2O = Ca+2 + 2 HCO3-; log_k -6\n"
        "Mixed; CaMg(CO3)2 = CaCO3(s) + Mg+2 + CO3-2; log_k -8\nCaCO3; CaCO3 = Ca+2 + CO3-2; log_k -8\n"
        "EQUILIBRIUM_PHASES 1; Spar 0 0.01; Mixed 0 1e-4",
        "phreeqc.dat",
    ),
    "ice": (
        "SOLUTION 1; temp -5; Na 500; Cl 500\nSOLUTION 2; temp -5; Na 100; Cl 140; Mg 20\nEND\n"
        "EQUILIBRIUM_PHASES 1; Ice(s) 0 0",
        "frezchem.dat",
    ),
    "an exchanger in pure water": (
        "SOLUTION 1; Na 1; Ca 1; Cl 3\nSOLUTION 2\nEND\nEXCHANGE 1; X 0.1; -equilibrate 1",
        "phreeqc.dat",
    ),
    "B-dot": (
        WATERS.format("temp 150").replace("pe 15", "pe 4") + "EQUILIBRIUM_PHASES 1; CO2(g) 0 1; Calcite 0 1",
        "llnl.dat",
    ),
    "Pitzer": (
        BRINES.format("temp 60; pressure 50", "Cl")
        + "EQUILIBRIUM_PHASES 1; Halite 0 1; Gypsum 0 0.1; Anhydrite 0 0\nEXCHANGE 1; X 0.1; -equilibrate 1",
        "pitzer.dat",
    ),
    **{
        f"a hot brine at pressure, {database}": (
            BRINES.format("temp 150; pressure 300", "Cl").replace("; B 0.01", "")
            + "EQUILIBRIUM_PHASES 1; Calcite 0 0.1; Anhydrite 0 1; CO2(g) 1 1",
            database,
        )
        for database in ("phreeqc.dat", "pitzer.dat")
    },
    "Pitzer with no chloride": (BRINES.format("temp 25", "Br"), "pitzer.dat"),
    "SIT": (BRINES.format("temp 25", "Cl") + "EQUILIBRIUM_PHASES 1; Calcite 0 0.1", "sit.dat"),
}


def solver_of(system, **options):
    return Solver(tabulate(system, system.rocks[0]), **options)


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_phreeqc_and_balances(name, system_of, mixtures):
    system = system_of(*CASES[name])
    layout, states = system.layout, mixtures(system)
    result, expected = solver_of(system).react(states, 0.0), ExactChemistry(system)(states, 1.0)[0]
    assert result.converged.all()
    np.testing.assert_allclose(result.states[:, : layout.pe], expected[:, : layout.pe], rtol=1e-6, atol=3e-10)
    before, after = layout.inventory(states), layout.inventory(result.states)
    np.testing.assert_allclose(after, before, rtol=1e-12, atol=1e-15)
    np.testing.assert_allclose(
        *(x[:, layout.solid] @ layout.sites for x in (states, result.states)), rtol=1e-12
    )


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(len(DATABASES), 2 * len(DATABASES)))
def test_random_problems_in_every_database(seed, tmp_path):
    counts, remark = compare(random_problem(seed), tmp_path, cells=3)
    assert counts["states"], remark
    assert not any(counts[f"{outcome}, {start}"] for outcome in ("wrong", "failed") for start in STARTS), (
        remark
    )


def test_species_are_those_of_phreeqc(system_of):
    system = system_of(FRESH)
    solver = solver_of(system, species=True)
    species = solver.react(system.initial_states[1][np.newaxis], 0.0).species
    names, asked = solver.tables.species.names.tolist(), ["CaHCO3+", "FeOH+", "ZnCO3"]
    program = "10 PUNCH MU, " + ", ".join(f'MOL("{name}"), LA("{name}")' for name in asked)
    strength, *pairs = system.session.punch(program, "USE solution 1\nREACTION 9; H2O 1; 0\n")
    places = [names.index(name) for name in asked]
    assert species.ionic_strength[0] == pytest.approx(strength, rel=1e-6)
    np.testing.assert_allclose(species.moles[0, places] / species.water[0], pairs[::2], rtol=1e-5)
    np.testing.assert_allclose(species.log_activities[0, places], pairs[1::2], rtol=1e-6)
    assert species.moles[0, names.index("Al+3")] == 0


@pytest.mark.parametrize(
    ("database", "celsius"), [("phreeqc.dat", 13.7), ("llnl.dat", 71.3), ("pitzer.dat", 41.9)]
)
def test_each_cell_may_have_its_own_temperature(database, celsius, system_of, mixtures):
    rock = "EQUILIBRIUM_PHASES 1; Calcite 0 0.1; CO2(g) -1 1\nEXCHANGE 1; NaX 0.01"
    waters = "SOLUTION 1; temp {0}; Na 5; Cl 5\nSOLUTION 2; temp {0}; Mg 200; S(6) 200\nEND\n"
    system = system_of(waters.format(25) + rock, database)
    solver, states = Solver(tabulate(system, system.rocks[0], (278.15, 363.15))), mixtures(system, 3)
    result = solver.react(states, 0.0, temperatures=np.array([298.15, celsius + 273.15, 370.0]))
    assert result.converged.tolist() == [True, True, False]
    for cell, own in enumerate((25, celsius)):
        expected = ExactChemistry(system_of(waters.format(own) + rock, database))(states, 1.0)[0]
        np.testing.assert_allclose(result.states[cell, :-2], expected[cell, :-2], rtol=1e-6, atol=1e-12)


def test_a_warm_start_is_only_a_hint(system_of, mixtures):
    system = system_of(FRESH + MINERALS + SURFACE.format(""))
    solver, states = solver_of(system), mixtures(system, 50)
    starts, rng = solver.cold_starts(50), np.random.default_rng(0)
    cold = solver.react(states, 0.0, starts)
    assert solver.react(cold.states, 0.0, starts.copy()).iterations.mean() < 1.5 < cold.iterations.mean()
    for hints in (starts[::-1].copy(), starts * rng.uniform(0.5, 1.5, starts.shape), starts * np.nan):
        result = solver.react(states, 0.0, hints)
        np.testing.assert_allclose(result.states[:, :-2], cold.states[:, :-2], rtol=1e-6, atol=1e-12)


def test_a_cell_does_not_depend_on_the_others(system_of, mixtures):
    system = system_of(FRESH + MINERALS)
    solver, states, layout = solver_of(system), mixtures(system, 41), system.layout
    alone = np.vstack([solver.react(state[np.newaxis], 0.0).states for state in states])
    spoiled = states.copy()
    for cell, (field, value) in enumerate(
        [("Ca", np.nan), ("Na", -1e-3), ("Calcite", -1.0), ("O", 0.0), ("Cl", 1e9)]
    ):
        spoiled[7 * cell, layout.fields.index(field)] = value
    result = solver.react(spoiled, 0.0)
    assert np.flatnonzero(~result.converged).tolist() == [0, 7, 14, 21, 28]
    assert np.isnan(result.states[~result.converged]).all()
    assert np.array_equal(result.states[result.converged], alone[result.converged])
    assert solver.react(states[:0], 0.0).states.shape == (0, layout.width)


def test_traces_are_kept_and_absent_elements_stay_absent(system_of):
    system = system_of(FRESH + MINERALS + SURFACE.format(""))
    layout, states = system.layout, np.tile(system.initial_states[1], (4, 1))
    aluminium = layout.fields.index("Al")
    states[:, aluminium] = 0, 1e-100, 1e-24, 1e-16
    after = solver_of(system).react(states, 0.0).states
    np.testing.assert_allclose(layout.inventory(after)[:, aluminium], states[:, aluminium], rtol=1e-12)


def test_tables_can_be_stored_without_python_objects(system_of, mixtures):
    system = system_of(
        FRESH + MINERALS + "KINETICS 1; Quartz; -m 1; -parms 1 1\n" + SURFACE.format("-donnan")
    )
    tables, file, states = tabulate(system, system.rocks[0]), io.BytesIO(), mixtures(system)
    np.savez(file, **tables.arrays())
    file.seek(0)
    again = Tables.from_arrays(np.load(file, allow_pickle=False))
    assert np.array_equal(Solver(again).react(states, 1e6).states, Solver(tables).react(states, 1e6).states)


@pytest.mark.parametrize(
    ("rock", "named"),
    [
        (
            "SURFACE 3; -equilibrate 1; Hfo_w 1e-3 600 1; -donnan\n"
            "SOLUTION_SPECIES; K+ = K+; log_k 0; -erm_ddl 2",
            "line 7: K. is enriched",
        ),
        (
            'KINETICS 3; Odd; -formula NaCl\nRATES; Odd; -start; 10 SAVE TOT("o(-2)") * TIME; -end',
            "line 7: .*total of o",
        ),
        (
            "KINETICS 3; Odd; -formula NaCl\nRATES; Odd; -start; 10 SAVE SC * 1e-15 * TIME; -end",
            "line 7: .*SC",
        ),
    ],
)
def test_what_is_not_covered_is_told_by_zone_and_line(rock, named, system_of):
    system = system_of(f"{FRESH}COPY solution 1 3; END\n{rock}\n", zones=(1, 3))
    rocks = {rock.number: rock for rock in system.rocks}
    assert isinstance(tabulate(system, rocks[1]), Tables)
    with pytest.raises(NotCovered, match=named):
        tabulate(system, rocks[3])


def test_a_water_with_several_equilibria_is_not_answered(system_of):
    """Polysulfides count in this database's mole balances for more sulfur than their reactions hold."""
    system = system_of("SOLUTION 1; pH 8.5; pe -6.2; temp 60; Na 40; Cl 37; S 2.5\nEND\n", "wateq4f.dat")
    states = np.tile(system.initial_states[1], (2, 1))
    states[1, system.layout.ph : system.layout.rock] = 6.5, -3.8
    assert np.ptp(ExactChemistry(system)(states, 1.0)[0][:, system.layout.ph]) > 1
    assert not solver_of(system).react(states, 0.0).converged.any()


def test_a_warm_start_does_not_pick_among_several_equilibria(system_of):
    system = system_of("SOLUTION 1; pH 8.5; pe -6.2; temp 60; Na 40; Cl 37; S 2.5\nEND\n", "wateq4f.dat")
    solver, state = solver_of(system), system.initial_states[1][np.newaxis]
    acid = state.copy()
    acid[:, system.layout.fields.index("Cl")] += 4e-3
    acid[:, system.layout.fields.index("H")] += 4e-3
    starts = solver.cold_starts(1)
    assert solver.react(acid, 0.0, starts).converged.all()
    assert not solver.react(state, 0.0, starts).converged.any()


def test_a_forced_phase_that_runs_out_has_no_solution(system_of, mixtures):
    system = system_of(FRESH + "EQUILIBRIUM_PHASES 1; Calcite 0 1e-4; -force_equality")
    states = mixtures(system, 2)
    assert np.isnan(ExactChemistry(system)(states, 1.0)[0][:, 0]).tolist() == [False, True]
    assert solver_of(system).react(states, 0.0).converged.tolist() == [True, False]


def test_exchanged_ammonium_is_not_answered_beside_nitrogen(system_of):
    """PHREEQC's coefficient for NH4X then depends on the pe from which it starts."""
    text = "SOLUTION 1; pe -2; N(-3) 2; Ca 0.5; Cl 3\nEND\nEXCHANGE 1; X 0.01; -equilibrate 1"
    system = system_of(text)
    states = np.tile(system.initial_states[1], (2, 1))
    states[1, system.layout.pe] = -7
    first, second = (ExactChemistry(system_of(text))(state[np.newaxis], 1.0)[0][0] for state in states)
    assert abs(first - second)[system.layout.fields.index("NH4X")] > 1e-5
    assert not solver_of(system).react(states, 0.0).converged.any()


def test_wrong_arguments_are_refused(system_of):
    system = system_of(FRESH)
    solver, states = solver_of(system), system.initial_states[1][np.newaxis]
    for arguments in [
        (states[:, 1:], 1.0),
        (states.astype("f4"), 1.0),
        (states, -1.0),
        (states, 1.0, np.zeros((1, 2))),
    ]:
        with pytest.raises(ValueError, match="Give"):
            solver.react(*arguments)
