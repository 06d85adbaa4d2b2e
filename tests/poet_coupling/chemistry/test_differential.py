"""Exact chemistry beside plain PHREEQC: on random problems, and on states that are easily lost."""

from collections import Counter

import numpy as np
import pytest

from benchmarks.differential import DATABASES, Problem, plain_phreeqc, random_problem
from benchmarks.differential.databases import database
from benchmarks.differential.exact import differences, starting_state, verdict
from poet_coupling.chemistry import ExactChemistry

WATERS = """SOLUTION 1
pH 7; pe -2; N(-3) 2; Na 1; Ca 0.5; Cl 4 charge; Cd 0.01; Fe(2) 0.1
SOLUTION 2
pH 6; pe 13; N(5) 0.3; K 1; Cl 1 charge
END
"""
RATES = "RATES\nDecay\n-start\n10 REM by the second\n20 SAVE PARM(1) * M * TIME\n-end\nKINETICS 1\n"
ISOTHERM = """SURFACE_MASTER_SPECIES
Sorb Sorb
SURFACE_SPECIES
Sorb = Sorb
Sorb + {} Cd+2 = SorbCd+2
-log_k -100.7
-no_check
-mole_balance SorbCd+2
SURFACE 1
Sorb 1e100 1 1
-no_edl
"""
THREE_PLANES = """SURFACE_MASTER_SPECIES
Goe_uni Goe_uniOH-0.5
SURFACE_SPECIES
Goe_uniOH-0.5 = Goe_uniOH-0.5; -cd_music 0 0 0 0 0
Goe_uniOH-0.5 + H+ = Goe_uniOH2+0.5; log_k 9.2; -cd_music 1 0 0 0 0
Goe_uniOH-0.5 + Na+ = Goe_uniOHNa+0.5; log_k -1; -cd_music 0 1 0 0 0
2Goe_uniOH-0.5 + Cd+2 = (Goe_uniOH)2Cd+; log_k 7; -cd_music 0.7 1.3 0 0 0
SURFACE 1
-equilibrate 1
Goe_uniOH-0.5 1e-3 100 1
-cd_music
-capacitances 1 0.7
"""


def decay(formula, constant, name="Decay"):
    return f"{name}\n-formula {formula}\n-m 0.01\n-parms {constant}\n-tol 1e-12\n"


REACTANTS = {
    "ammonium on an exchanger": "EXCHANGE 1\nX 0.01\n-equilibrate 1\n",
    "exchanger from another water": "EXCHANGE 1\nX 0.01\n-equilibrate 2\n",
    "bare exchanger": "EXCHANGE 1\nX 1e-4\nNaX 1e-3\n",
    "bare surface": "SURFACE 1\nHfo_w 1e-4 600 1\n",
    "surface as given": "SURFACE 1\nHfo_wOH 1e-3 600 1\nHfo_sOCd+ 1e-5\n",
    "linear isotherm": ISOTHERM.format(""),
    "Freundlich isotherm": ISOTHERM.format(0.7),
    "Freundlich isotherm at equilibrium": ISOTHERM.format(0.7) + "-equilibrate 1\n",
    "three planes": THREE_PLANES,
    "three planes and a Donnan layer": THREE_PLANES + "-donnan 1e-9\n",
    "rate that makes exchanger": RATES + decay("NaX", 1e-6) + "EXCHANGE 1\nX 1e-3\n-equilibrate 1\n",
    "rate that makes surface": RATES + decay("Hfo_wOH", 1e-6) + "SURFACE 1\n-equil 1\nHfo_w 1e-3 600 1\n",
    "rate in several steps": RATES + decay("KCl", 1e-5) + "-steps 100 in 4\n",
    "phase at a forced index": "EQUILIBRIUM_PHASES 1\nGoethite 0.00 0.1\n-force_equality\n",
}


def problem_of(text, name="phreeqc.dat", share=0.3):
    return Problem(0, name, database(name).path, text + "END\n", share, 3600.0, 2, [])


@pytest.fixture(autouse=True)
def _in_a_folder_for_plain_phreeqc(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
def test_random_problems_of_every_database_agree(tmp_path):
    outcomes = Counter()
    for problem in map(random_problem, range(2 * len(DATABASES), 4 * len(DATABASES))):
        if answers := plain_phreeqc(problem):
            outcomes[verdict(problem, answers, tmp_path)] += 1
    for outcome, reason in outcomes.keys() - {("agrees", "")}:
        assert outcome == "refused"
        assert "Add PITZER with -redox true" in reason
    assert outcomes["agrees", ""] > 1.8 * len(DATABASES)


@pytest.mark.parametrize("name", REACTANTS)
def test_reactants_agree(tmp_path, name):
    problem = problem_of(WATERS + REACTANTS[name])
    assert verdict(problem, plain_phreeqc(problem), tmp_path) == ("agrees", "")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "iso.dat",
            "SOLUTION 1-2\nNa 1 charge; C 2; [13C] -12; D -60\nEND\nEQUILIBRIUM_PHASES 1\nCO2(g) -2.00 1\n",
        ),
        ("llnl.dat", "SOLUTION 1-2\nK 1; Cl 1; pH 2\nEND\nEQUILIBRIUM_PHASES 1\nQuartz 0.00 1\n"),
    ],
)
def test_other_databases_agree(tmp_path, name, text):
    problem = problem_of(text, name)
    assert verdict(problem, plain_phreeqc(problem), tmp_path) == ("agrees", "")


def test_a_cell_gets_its_own_answer_whichever_came_before(tmp_path):
    """Between these waters PHREEQC changes its basis for N and Fe, on which NH4X and FeX2 depend."""
    text = WATERS.replace("N(5) 0.3; K 1", "N(5) 3; K 4") + REACTANTS["ammonium on an exchanger"]
    problems = [problem_of(text, share=share) for share in (0.0, 1.0, 0.1, 0.7, 0.02, 0.4)]
    system, _ = starting_state(problems[0], tmp_path)
    states = np.vstack([starting_state(problem, tmp_path)[1] for problem in problems])
    answers = [plain_phreeqc(problem)[0] for problem in problems]
    for order in (slice(None), slice(None, None, -1)):
        reacted = ExactChemistry(system)(states[order], 3600.0)[0][order]
        for state, answer in zip(reacted, answers, strict=True):
            assert max(differences(system.layout.fields, state, answer).values()) <= 1
