"""Numbers as people type them give the value meant, or a refusal with the line."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from poet_coupling.case.files import find_database
from poet_coupling.chemistry.screening import screened
from poet_coupling.chemistry.script import blocks, read_statements, statements
from poet_coupling.chemistry.session import Session
from poet_coupling.errors import InputError

DATABASE = find_database(Path("phreeqc.dat"), Path(__file__).parent)
PLACES = [
    "SOLUTION 1\nNa {}",
    "SOLUTION 1\n-temp {}",
    "SOLUTION_SPREAD\nNumber\tDescription\tNa\n1\t1,5 m\t{}",
    "SOLUTION_SPREAD\n-water {}",
    "SOLUTION_MODIFY 1\n-totals\nNa {}",
    "EQUILIBRIUM_PHASES 1\nCalcite 0 {}",
    "EXCHANGE 1\nX {}",
    "SURFACE 1\nHfo_w 1 600 {}",
    "GAS_PHASE 1\n-volume {}",
    "SOLID_SOLUTIONS 1\nMixed\n-comp Calcite {}",
    "KINETICS 1\n2,4-D\n-parms 1 {}",
    "REACTION 1\nNaCl 1\n{} moles",
    "REACTION_TEMPERATURE 1\n{}",
    "MIX 1\n1 {}",
    "TRANSPORT\n-time_step {}",
    "PHASES\n2K2SO4:H2O\nNaCl = Na+ + Cl-\nlog_k = {}",
    "SOLUTION_SPECIES\n-1.0H+ + HCO3- = CO3-2\n-analytic 1 {} 0",
    "PITZER\n-B0\nNa+ Cl- {}",
    "RATE_PARAMETERS_PK\nQuartz {} 0 0",
]
UNCLEAR = ["2,5", "1,234.5", "1.234,5", "1.234.567", "1'000", "1_000", "1 000", "1\u202f000", "1/3", "10^-3",
           "1x10-3", "24*3600", "1.0-3", "1e", "1.0 e-3", "5%", "1O", ",5", "1e999", "\ufffd3"]  # fmt: skip


def given_to_phreeqc(text):
    return [block.lines for block in screened([], list(statements(text)))[1]]


@pytest.mark.parametrize("place", PLACES)
def test_a_number_is_taken_as_meant_or_refused_wherever_it_stands(place):
    for typed in ("1.5D-3", "1.5d-3", "1.5e\N{MINUS SIGN}3", "1.5e-3,"):
        assert given_to_phreeqc(place.format(typed)) == [b.lines for b in blocks(place.format("1.5e-3"))]
    line = place[: place.index("{")].count("\n") + 1
    for typed in set(UNCLEAR) - ({"24*3600"} if place.startswith("REACTION 1") else set()):
        with pytest.raises(InputError, match=f"^line {line}: "):
            given_to_phreeqc(place.format(typed))


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("TRANSPORT\n-shifts 1e2\n-time_step 10days", "TRANSPORT\n-shifts 100\n-time_step 10 days"),
        ("KINETICS\nSalt\n-parms +1, \N{EN DASH}2", "KINETICS\nSalt\n-parms 1 -2"),
        ("SOLUTION\nNa 2mg/L\ntemp 12°C", "SOLUTION\nNa 2 mg/L\ntemp 12 °C"),
        ('RATES\nA\n10 SAVE 1D-3 * k1d2 * TOT("1D2")', 'RATES\nA\n10 SAVE 1e-3 * k1d2 * TOT("1D2")'),
    ],
)
def test_what_is_clear_is_respelled(typed, meant):
    assert given_to_phreeqc(typed) == [block.lines for block in blocks(meant)]


@pytest.mark.parametrize(
    "text",
    [
        "TITLE 1,5 m\n2,5 kg\nSOLUTION 1-20 well 3,5 - 1/2\n13C -12 1\n-isotope 34S(6) 9\nAlkalinity -1",
        "TRANSPORT\n-lengths 3*0.5\n2*1\n-punch_cells 1-3\n5-7\n-time_step 86 s 400",
        "KINETICS\n14C_decay\n-steps 2*10\nRUN_CELLS\n-cells 1-3\nDELETE\n-solution 2-3",
        "RATES\n2,4-D\n10 PUT(1,2) : DATA 1,5\n20 REM 2,5\n30 IF 1 THEN 10 ELSE 20\n40 SAVE GET(1,2)",
        "SOLUTION_SPREAD\npH 7\nNumber\tdate\tNa\tpe\n\t\tmg/L\n1-2\t1/2/2020\t3\t-4",
        "SOLUTION\nTi 1 as TiO2\ntemp 12 C\npressure 2 atm",
        "KINETICS\nA\n-m 1 mol\nADVECTION\n-time_step 1 min",
        "PHASES\nSalt\nNaCl = Na+ + Cl-\nlog_k 1.5 source 85BAE/MES",
    ],
)
def test_valid_input_is_left_as_it_is(text):
    assert given_to_phreeqc(text) == [block.lines for block in blocks(text)]


@pytest.mark.parametrize(
    "text",
    [
        "SOLUTION 1,000",
        "EXCHANGE 1 - 20",
        "EQUILIBRIUM PHASES 2",
        "COPY cell 1 2-1,000",
        "TRANSPORT; -time_step 86 400",
        "TRANSPORT; -time_step 1 month",
        "TRANSPORT; -diffusion_coefficient 1e-5 cm2/s",
        "SOLUTION; temp 77 °F",
        "SOLUTION; -pressure 10 MPa",
        "EXCHANGE; X 1 500",
        "KINETICS; A; -m 2 mmol",
        "KINETICS; A; -parms 1.5 E -3",
        "SOLUTION_MASTER_SPECIES; Na Na+ 0 Na 23; SOLUTION_SPREAD; Number Na;1 12",
        "SOLUTION_SPREAD; Number\tNa;1\t2\t5",
        "RATES; A; 10 SAVE 2,5 * TIME",
        "RATES; A; 10 k = 1 000 * (M)",
        "SOLUTION_SPREAD; Number\tNa;1,000\t1",
        "SOLUTION_SPREAD; Number\tNa;1\t-1",
        "SOLUTION_SPREAD; Number\ttemp;1\tn.d.",
        "SOLUTION_SPREAD; Number\ttemp (C);1\t12",
        "SOLUTION_MASTER_SPECIES; Na Na+ 0 Na 23; SOLUTION_SPREAD; Number\tna;1\t12",
    ],
)
def test_what_is_unclear_is_refused(text):
    with pytest.raises(InputError, match=r"^line 1: "):
        given_to_phreeqc(text)


@given(st.sampled_from(PLACES), st.text("0123456789.,eEdD+-* \t", max_size=8))
def test_any_typing_is_refused_or_settled_in_one_pass(place, typed):
    try:
        _, once = screened([], list(statements(place.format(typed))))
    except InputError:
        return
    again = [s for block in once for s in (block.opening, *block.statements)]
    assert [block.lines for block in screened([], again)[1]] == [block.lines for block in once]


def test_the_standard_databases_are_left_as_they_are():
    for path in DATABASE.parent.glob("*.dat"):
        script = read_statements(path)
        for read, written in zip(screened(script, [])[0], blocks(script), strict=False):
            assert read.lines == written.lines


def test_phreeqc_gets_the_values_meant_from_included_files_and_the_database(tmp_path):
    (tmp_path / "my.dat").write_text("PHASES\nSalt\nNaCl = Na+ + Cl-\nlog_k -2.5D-1\nINCLUDE$ rest.dat")
    (tmp_path / "rest.dat").write_bytes(DATABASE.with_name("iso.dat").read_bytes())
    (tmp_path / "water.txt").write_text(
        "SOLUTION 1\nunits mol/kgw\nNa 1.0D-3\nCl 1e-3\nC 1e-3\n[13C] -12\nD -80"
    )
    (tmp_path / "in.pqi").write_text("INCLUDE$ water.txt")
    session = Session(tmp_path / "my.dat", tmp_path / "in.pqi")
    found = session.punch('10 PUNCH TOT("Na"), LK_PHASE("Salt")', "RUN_CELLS\n-cells 1")
    assert found == pytest.approx([1e-3, -0.25], rel=1e-2)
