"""A checkpoint of each format resumes whole. Each folder holds twelve steps of one case, with networks."""

import io
import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import poet_coupling as poet
from poet_coupling.parallel import World
from poet_coupling.reaction.assembly import Choice
from poet_coupling.results import compare, read_checkpoint
from poet_coupling.results.checkpoint import CHECKPOINT_FORMAT
from poet_coupling.simulation import restart
from poet_coupling.simulation.setup import chemical_system, starting_model
from poet_coupling.simulation.simulation import Simulation
from surrogates.network.model_file import read_model

CELLS = 8 * 6


@pytest.fixture(params=range(1, CHECKPOINT_FORMAT + 1))
def out(request, tmp_path):
    folder = shutil.copytree(Path(__file__).with_name(f"format_{request.param}"), tmp_path / "out")
    with h5py.File(folder / "checkpoint.h5") as file:
        assert file.attrs["format_version"] == request.param
    return folder


def test_its_cells_counts_and_estimate_come_back(out):
    case = poet.load_case(out / "case.toml")
    system, checkpoint = chemical_system(case), read_checkpoint(out, case, World())
    choice = Choice(chemistry="surrogate", model=starting_model(None, case, system))
    simulation = Simulation(case, system, World(), choice)
    assert restart.restore(simulation, checkpoint, out, with_model=True)
    engine, layout = simulation.engine, simulation.layout
    with poet.open_results(out) as results:
        np.testing.assert_array_equal(
            simulation.columns[:-1], [results[name][-1].values.ravel() for name in layout.fields]
        )
        calcite = results["Calcite"].values
    assert sum(engine.ledger.cell_steps.values()) == 12 * CELLS
    assert engine.ledger.cell_steps["network"] > 0
    assert engine.ledger.cell_steps["exact"] == simulation.exact_steps.sum()
    assert simulation.mass_balance_error() < 1e-6
    assert engine.budget.scales[layout.fields.index("Calcite")] == pytest.approx(np.ptp(calcite))
    assert 0 < max(engine.estimate.errors.values()) < 0.01
    assert 0 < abs(engine.estimate.perturbed - simulation.columns).max() < 1e-5


@pytest.mark.parametrize("out", [1], indirect=True)
def test_one_of_format_1_that_has_lost_mass_is_refused_and_left_as_it_is(out):
    case = out / "case.toml"
    case.write_text(case.read_text().replace("steps = 12", "steps = 20"))
    with h5py.File(out / "checkpoint.h5", "r+") as file:
        file[f"columns/{json.loads(file.attrs['column_names']).index('Cl')}"][:] *= 0.9
    before = {path: path.read_bytes() for path in out.glob("*.h5")}
    with pytest.raises(poet.InputError, match="does not balance"):
        poet.run(case, out, resume=True)
    assert {path: path.read_bytes() for path in out.glob("*.h5")} == before


def test_it_goes_on_without_its_networks_and_keeps_their_error_in_the_estimate(out):
    case = out / "case.toml"
    case.write_text(case.read_text().replace("steps = 12", "steps = 30"))
    with poet.run(case, out, resume=True, chemistry="compiled") as results:
        assert 2e-5 < results.attrs["estimated_error"] < 0.01


def test_it_goes_on_with_its_results_and_networks_on_two_ranks(naapoet, out, tmp_path):
    case = out / "case.toml"
    stored = read_model(io.BytesIO(read_checkpoint(out, poet.load_case(case), World()).shared["model"]))
    with poet.open_results(out) as results:
        before = results.load()
    case.write_text(case.read_text().replace("steps = 12", "steps = 20"))
    naapoet("run", case, "-o", out, "--resume", ranks=2)
    poet.run(case, tmp_path / "exact", chemistry="exact").close()
    comparison, summary = compare(out, tmp_path / "exact"), json.loads((out / "summary.json").read_text())
    assert comparison.error < 0.01
    assert comparison.ph_difference < 0.05
    assert (summary["resumed_from_step"], summary["fits"], summary["cell_steps"]) == (12, 0, 20 * CELLS)
    assert summary["mass_balance_error"] < 1e-6
    with poet.open_results(out) as results:
        assert results.isel(time=slice(3)).equals(before)
    kept = read_model(out / "model.h5").predictor.ensemble.parameters
    np.testing.assert_array_equal(kept, stored.predictor.ensemble.parameters)
