"""What the solver relies on: rates per second and short tapes."""

import numpy as np
import pytest

from surrogates.speciation.tape import Operation, Quantity, evaluate

CAPPED = [
    "1 x = (M + 1) * TIME\n2 IF x > M THEN x = M\n3 SAVE x",
    "1 x = (M + 1) * TIME\n2 IF M - ABS(x) < 0 THEN x = M\n3 SAVE x",
    "1 r = M + 1\n2 IF r * TIME >= M THEN r = M / TIME\n3 SAVE r * TIME",
]


@pytest.mark.parametrize("program", CAPPED)
def test_under_runge_kutta_a_cap_acts_only_when_nothing_is_left(tape_of, program):
    found = evaluate(tape_of(program), np.array([[0.0, 1e-9, 2.0]]))
    assert found.rates[0] == pytest.approx([0, 1 + 1e-9, 3])
    assert not found.void.any()


def test_moles_that_do_not_vanish_with_time_flag_their_cell(tape_of):
    program = "1 x = TIME\n2 IF x > M - 1 THEN x = M - 1\n3 SAVE x"
    assert evaluate(tape_of(program), np.array([[0.5, 1.0, 2.0]])).void.tolist() == [True, False, False]


@pytest.mark.parametrize("cvode", [False, True])
def test_phreeqc_integrates_the_rate_of_the_tape(oracle, tape_of, cvode):
    """The cap is a limit in mol/s under CVODE, and never acts under Runge-Kutta."""
    program = "1 x = 2 * TIME\n2 IF x > M THEN x = M\n3 SAVE x"
    block = f"KINETICS 1\nRate\n-formula H2O 0\n-m 0.5\n-steps 1e-4\n-tol 1e-14\n-cvode {cvode}"
    [left] = oracle.punch(['KIN("Rate")'], f"RATES\nRate\n{program}\nSOLUTION 1\n{block}")
    tape = tape_of(program, cvode=cvode)
    assert evaluate(tape, np.array([[0.5]])).rates[0, 0] == pytest.approx((0.5 - left) / 1e-4, rel=1e-3)


def test_what_is_constant_for_a_zone_leaves_no_instruction(tape_of):
    program = '1 IF PARM(1) > 1 THEN k = EXP(-4000 / TK) * GFW("CaCO3") ELSE k = MU\n2 SAVE k * M0 * M * TIME'
    tape = tape_of(program, temperature=300.0)
    assert tape.inputs == [(Quantity.KINETIC_MOLES, "0")]
    assert Operation.EXP not in tape.instructions[:, 0]
    assert (Quantity.TEMPERATURE, "") in tape_of(program).inputs
