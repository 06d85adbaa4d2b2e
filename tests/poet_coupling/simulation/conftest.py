"""One small case, its exact run and a model for it, which most tests here share."""

import shutil
from pathlib import Path

import pytest

import poet_coupling as poet

EXAMPLES = Path(__file__).resolve().parents[3] / "data"
CASE = """
grid = {cells = [15, 12], size = [0.18, 0.144], zones = 2}
chemistry = {database = "phreeqc.dat", input = "dolomite.pqi"}
transport = {diffusion = 1e-6}
fixed_cell = [{at = [0.05, 0.06], solution = 3}]
time = {step = 200.0, steps = 60, save_every = 5}
"""


def _write_case(folder, *changes):
    """Each change is an (old, new) pair of texts, in the case or in its PHREEQC input."""
    texts = {"case.toml": CASE, "dolomite.pqi": (EXAMPLES / "dolomite" / "dolomite.pqi").read_text()}
    assert all(any(old in text for text in texts.values()) for old, _ in changes)
    for name, text in texts.items():
        for old, new in changes:
            text = text.replace(old, new)
        (folder / name).write_text(text)
    return folder / "case.toml"


@pytest.fixture(scope="session")
def write_case():
    return _write_case


@pytest.fixture
def variant(tmp_path):
    return lambda *changes: _write_case(tmp_path, *changes)


@pytest.fixture(scope="session")
def case_file(tmp_path_factory):
    return _write_case(tmp_path_factory.mktemp("case"))


@pytest.fixture(scope="session")
def exact(naapoet, case_file):
    naapoet("run", case_file, "-o", case_file.with_name("exact"), "--chemistry", "exact")
    return case_file.with_name("exact")


@pytest.fixture(scope="session")
def training(naapoet, case_file):
    return naapoet("train", case_file, "-o", case_file.with_name("model.h5"), ranks=2, timeout=400)


@pytest.fixture
def model(training, case_file, tmp_path):
    return Path(shutil.copy(case_file.with_name("model.h5"), tmp_path))


@pytest.fixture
def run_column(tmp_path):
    """run_column(steps, script, **options) runs six cells into tmp_path/out, and loads the results."""
    salt = "SOLUTION 1\n Na 1; Cl 1\nEQUILIBRIUM_PHASES 1\n Calcite 0 1e-3\nSAVE solution 1\nEND\n"

    def run(steps=4, script=salt, folder="out", **options):
        (tmp_path / "in.pqi").write_text(f"{script}SOLUTION 2\n K 2; Cl 2\nEND\n")
        tables = {
            "grid": {"cells": [6], "size": [0.6], "zones": 1},
            "chemistry": {"database": "phreeqc.dat", "input": "in.pqi"},
            "transport": {"diffusion": 1e-6},
            "boundary": [{"side": "x-", "solution": 2}],
            "observation": [{"name": "well", "at": [0.15]}],
            "time": {"step": 3600, "steps": steps, "save_every": 2},
        }
        with poet.run(
            poet.build_case(tables, tmp_path / "case.toml"), tmp_path / folder, **options
        ) as results:
            return results.load()

    return run
