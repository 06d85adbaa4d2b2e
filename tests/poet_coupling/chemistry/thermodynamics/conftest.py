import numpy as np
import pytest

from benchmarks.differential.databases import FOLDER
from poet_coupling.chemistry import ChemicalSystem


@pytest.fixture
def system_of(tmp_path):
    """system_of(text, database, zones) runs an input. Its SOLUTION 2, if any, is the water that flows in."""

    def make(text, database="phreeqc.dat", zones=(1,)):
        (tmp_path / "in.pqi").write_text(text)
        return ChemicalSystem(FOLDER / database, tmp_path / "in.pqi", zones, [2] * ("SOLUTION 2" in text))

    return make


@pytest.fixture
def mixtures():
    """mixtures(system, cells) gives zone 1 with more and more of SOLUTION 2 in place of its water."""

    def make(system, cells=9):
        states, dissolved = np.tile(system.initial_states[1], (cells, 1)), system.layout.dissolved
        shares = np.linspace(0, 1, cells)[:, np.newaxis]
        states[:, dissolved] += shares * (system.solutions.get(2, system.solutions[1]) - states[:, dissolved])
        return states

    return make
