"""PHREEQC's own BASIC is the reference. The scripts that make the full count lend their means."""

import importlib
from pathlib import Path

import pytest

from poet_coupling.chemistry.basic import Definitions, KineticReactant, translate
from poet_coupling.chemistry.script import blocks, read_script

WATER = "SOLUTION 1\ntemp 17\npH 7.3\n-water 0.8\nCa 2\nNa 5\nCl 6\nC 3\nFe(2) 0.01\nSi 0.1\n"


@pytest.fixture(scope="session")
def script():
    """script(name) imports a module of benchmarks/."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[4] / "benchmarks")
        modules = {name: importlib.import_module(name) for name in ("rate_oracle", "rates", "rate_fuzzing")}
    return modules.__getitem__


@pytest.fixture(scope="session")
def oracle(script):
    module = script("rate_oracle")
    return module.Oracle(read_script(module.STANDARD / "phreeqc.dat"))


@pytest.fixture
def compare(oracle):
    """compare(program, moles) runs a rate in PHREEQC and from a tape. More blocks may follow the program."""

    def run(program, moles=0.6, names=("Rate",), cvode=True):
        reactants = [KineticReactant(name, [2.5, -3.0 * i], 2.0) for i, name in enumerate(names, 1)]
        amounts = [moles * i for i in range(1, len(names) + 1)]
        return oracle.compare(reactants, amounts, WATER, f"RATES\nRate\n{program}\n", cvode=cvode)

    return run


@pytest.fixture
def tape_of(oracle):
    """The program's first line is line 3 of the input."""

    def make(program, **options):
        definitions = Definitions(blocks(f"RATES\nRate\n{program}"))
        return translate([KineticReactant("Rate", [2.5], 2.0)], definitions, oracle, **options)

    return make
