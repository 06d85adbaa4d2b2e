"""What `resume` keeps, and what it refuses to replace."""

import json
import shutil
import signal
from pathlib import Path

import h5py
import numpy as np
import pytest

import poet_coupling as poet
from poet_coupling.results import Results
from poet_coupling.simulation.simulation import Simulation

EXCHANGER = "SOLUTION 1\n Na 1; Cl 1\nEXCHANGE 1\n X 1e-3\n -equilibrate 1\nEND\n"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def stop_after(monkeypatch):
    advance = Simulation.advance

    def arrange(step):
        def signalled(self, most):
            passed = advance(self, min(most, step - self.step))
            if self.step == step:
                monkeypatch.setattr(Simulation, "advance", advance)
                signal.raise_signal(signal.SIGTERM)
            return passed

        monkeypatch.setattr(Simulation, "advance", signalled)
        return pytest.raises(poet.RunError, match="Stopped")

    return arrange


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


def settings(folder):
    with Results(folder) as results:
        return results.settings


@pytest.mark.parametrize(
    "name", ["observations.csv", "model.h5", "summary.json", "results.xdmf", "energy_regions.csv"]
)
@pytest.mark.parametrize("holds_a_run", [False, True])
def test_a_users_file_is_never_replaced(run_column, out, stop_after, name, holds_a_run):
    out.mkdir()
    if holds_a_run:
        with stop_after(2):
            run_column()
    (out / name).write_text('{"mine": 1}\n')
    before = contents(out)
    with pytest.raises(poet.InputError, match=name):
        run_column(resume=True)
    assert contents(out) == before


def test_a_model_made_elsewhere_is_not_the_runs_own(run_column, out, tmp_path):
    run_column(2)
    assert run_column(4, resume=True, model=out / "model.h5").attrs["resumed_from_step"] == 2
    poet.Reactor(tmp_path / "in.pqi", zones=[1], time_step=3600, steps=1).save_model(out / "model.h5")
    with pytest.raises(poet.InputError, match=r"model\.h5: nothing shows"):
        run_column(6, resume=True)


def test_a_finished_run_without_its_checkpoint_is_left_as_it_is(run_column, out):
    run_column(chemistry="exact")
    (out / "checkpoint.h5").unlink()
    before = contents(out)
    assert run_column(resume=True).attrs["chemistry"] == "exact"
    with pytest.raises(poet.InputError, match=r"no checkpoint\.h5"):
        run_column(6, resume=True)
    assert contents(out) == before


@pytest.mark.parametrize("checkpoint", [True, False])
@pytest.mark.parametrize(
    "flags", [{"chemistry": "exact"}, {"chemistry": "cache", "tolerance": 0.1, "seed": 3}]
)
def test_a_run_keeps_its_flags_and_its_permissions(run_column, out, stop_after, flags, checkpoint):
    with stop_after(1):
        run_column(**flags)
    if not checkpoint:
        (out / "checkpoint.h5").unlink()
    for path in out.iterdir():
        path.chmod(0o600)
    assert run_column(resume=True).attrs["chemistry"] == flags["chemistry"]
    assert settings(out).items() >= flags.items()
    assert {(out / name).stat().st_mode & 0o777 for name in contents(out) if "energy" not in name} == {0o600}


def test_only_flags_change_the_flags(run_column, out, tmp_path):
    run_column(2, folder="first")
    run_column(2, chemistry="exact")
    with pytest.raises(poet.InputError, match="which this run has had"):
        run_column(4, resume=True, naa="local")
    run_column(4, resume=True, chemistry="surrogate", model=tmp_path / "first/model.h5", frozen=True)
    (tmp_path / "first/model.h5").unlink()
    assert run_column(6, resume=True, tolerance=0.05).attrs["tolerance"] == 0.05
    assert settings(out)["frozen"]
    run_column(8, resume=True, frozen=False)
    assert (settings(out)["frozen"], settings(out)["tolerance"]) == (False, 0.05)


def test_no_summary_stands_beside_other_steps(run_column, out, stop_after):
    run_column(2, chemistry="exact")
    stale = (out / "summary.json").read_bytes()
    with stop_after(4):
        run_column(8, resume=True)
    assert not {"summary.json", "energy_regions.csv"} & contents(out).keys()
    (out / "summary.json").write_bytes(stale)
    with poet.open_results(out) as results:
        assert not results.attrs


@pytest.mark.parametrize("text", ['{"format_version": 1, "ra', "", "[]", '{"format_version": 2}'])
def test_a_summary_that_cannot_be_read_is_named_and_can_be_written_again(run_column, out, text):
    run_column(chemistry="exact")
    (out / "summary.json").write_text(text)
    for attempt in (lambda: run_column(resume=True), lambda: poet.open_results(out)):
        with pytest.raises(poet.InputError, match=r"summary\.json: "):
            attempt()
    (out / "summary.json").unlink()
    assert run_column(resume=True).attrs["exact_cell_steps"] == 24


def test_lost_observations_are_never_passed_over_in_silence(run_column, out, caplog):
    run_column(chemistry="exact")
    path = out / "observations.csv"
    lines = path.read_text().splitlines(keepends=True)
    for kept, step in ((lines[:1], 0), (lines[:3], 2), (lines[:2] + lines[3:], 1)):
        path.write_text("".join(kept))
        with pytest.raises(poet.InputError, match=f"lacks the row of step {step} for well"):
            run_column(6, resume=True)
    path.unlink()
    with pytest.raises(poet.InputError, match="is missing"):
        run_column(6, resume=True)
    path.touch()
    run_column(6, resume=True)
    assert "no rows before step 5" in caplog.text
    assert [line[0] for line in path.read_text().splitlines()[1:]] == ["5", "6"]


@pytest.mark.parametrize("chemistry", ["exact", "surrogate"])
def test_files_with_no_settings_fewer_fields_and_other_rock_numbers_resume(run_column, out, chemistry):
    whole = run_column(6, EXCHANGER, "whole", chemistry="exact")
    run_column(4, EXCHANGER, chemistry=chemistry, tolerance=0.02)
    with h5py.File(out / "results.h5", "r+") as file:
        del file.attrs["settings"], file["pe"]
    with h5py.File(out / "checkpoint.h5", "r+") as file:
        names = json.loads(file.attrs["column_names"])
        file[f"columns/{names.index('rock')}"][:] = 7
        file[f"columns/{names.index('pe')}"][:] = 0
        file.attrs["column_names"] = json.dumps(["gone" if name == "pe" else name for name in names])
    if chemistry == "surrogate":
        with h5py.File(out / "model.h5", "r+") as file:
            del file.attrs["case"]
    path = out / "observations.csv"
    path.write_text("".join(f"{line.rpartition(',')[0]}\n" for line in path.read_text().splitlines()))

    resumed = run_column(6, EXCHANGER, resume=True)
    assert resumed.attrs["chemistry"] == chemistry
    assert resumed.attrs.get("tolerance", 0.02) == 0.02
    np.testing.assert_allclose(resumed["KX"], whole["KX"], atol=2e-5)
    assert not resumed["pe"][:3].any()
    assert resumed["pe"][3].all()
    assert {line.count(",") for line in path.read_text().splitlines()} == {2 + len(resumed.data_vars)}


def test_an_input_edited_during_the_run_is_not_taken_for_the_runs_own(run_column, tmp_path, monkeypatch):
    advance, edited = Simulation.advance, EXCHANGER.replace("1e-3", "2e-3")

    def editing(self, most):
        (tmp_path / "in.pqi").write_text(f"{edited}SOLUTION 2\n K 2; Cl 2\nEND\n")
        return advance(self, most)

    monkeypatch.setattr(Simulation, "advance", editing)
    run_column(2, EXCHANGER)
    with pytest.raises(poet.InputError, match=r"chemistry\.input: changed"):
        run_column(4, edited, resume=True)
    assert run_column(4, EXCHANGER, resume=True).attrs["resumed_from_step"] == 2


def test_a_whole_folder_of_format_1_is_extended_as_it_was_run_and_gains_a_field(tmp_path, out):
    case = shutil.copytree(Path(__file__).with_name("format_1_finished"), out) / "case.toml"
    with poet.run(case, out, resume=True) as results:
        stored = results.load()
    assert (stored.attrs["steps"], "NH4X" in stored) == (2, False)
    case.write_text(case.read_text().replace("steps = 2", "steps = 4"))
    with (
        poet.run(case, out, resume=True) as resumed,
        poet.run(case, tmp_path / "exact", chemistry="exact") as exact,
    ):
        assert (resumed.attrs["resumed_from_step"], resumed.attrs["tolerance"]) == (2, 0.02)
        assert resumed[list(stored)].isel(time=slice(2)).equals(stored)
        for name in ("K", "KX", "NH4X"):
            np.testing.assert_allclose(resumed[name], exact[name], atol=2e-5)
    assert len((out / "observations.csv").read_text().splitlines()) == 1 + 5
