"""The run command with exact chemistry: ranks, failures and refusals."""

import json
import re

import h5py
import pytest

from poet_coupling.results import Results, compare

SHORT = ("steps = 60", "steps = 10")


def test_an_exact_run_solves_every_cell_and_reports_what_the_contract_names(exact):
    summary = json.loads((exact / "summary.json").read_text())
    assert summary["cell_steps"] == summary["exact_cell_steps"] == summary["exact_solves"] == 15 * 12 * 60
    zeros = ("reused_cell_steps", "surrogate_cell_steps", "offloaded_cell_steps", "resumed_from_step")
    assert not any(summary[key] for key in (*zeros, "train_s", "estimated_error"))
    assert summary["mass_balance_error"] < 1e-6
    assert summary["ranks"] == 1
    assert summary["wall_s"] > 0
    assert summary["energy"]["joules"] > 0


@pytest.mark.parametrize("ranks", [2, 3])
def test_ranks_agree(naapoet, case_file, exact, tmp_path, ranks):
    naapoet("run", case_file, "-o", tmp_path, "--chemistry", "exact", ranks=ranks)
    assert compare(tmp_path, exact).error < 1e-3


def test_the_same_command_gives_the_same_results(naapoet, variant, tmp_path):
    for name in "ab":
        naapoet("run", variant(SHORT), "-o", tmp_path / name, "--chemistry", "exact", ranks=2)
    comparison = compare(tmp_path / "a", tmp_path / "b")
    assert comparison.error == comparison.ph_difference == 0


def test_a_rank_may_own_no_cells(naapoet, variant, model, tmp_path):
    case = variant(SHORT, ("[15, 12]", "[15, 2]"))
    naapoet("run", case, "-o", tmp_path / "a", "--model", model, ranks=3)
    naapoet("run", case, "-o", tmp_path / "b", "--chemistry", "exact")
    assert compare(tmp_path / "a", tmp_path / "b").error < 0.01


@pytest.mark.parametrize("chemistry", ["exact", "surrogate"])
def test_a_solve_that_fails_names_its_cell_and_leaves_the_results_readable(
    naapoet, variant, tmp_path, chemistry
):
    poison = (
        '10 IF M <= 0 AND SR("Calcite") < 1',
        '5 IF M < 2.3e-4 THEN GOTO 999\n10 IF M <= 0 AND SR("Calcite") < 1',
    )
    done = naapoet(
        "run", variant(poison), "-o", tmp_path / "out", "--chemistry", chemistry, ranks=2, status=1
    )
    assert done.stderr.count("cannot solve the cell at (4, 5) in step") == 1
    assert "Mg 0.00" in done.stderr
    assert "Traceback" not in done.stderr
    with Results(tmp_path / "out") as results:
        assert results.steps[0] == 0
    failed = int(re.search(r"in step (\d+)", done.stderr)[1])
    with h5py.File(tmp_path / "out/checkpoint.h5") as checkpoint:
        assert checkpoint["step"][0] == failed - 1


@pytest.mark.parametrize(
    ("entry", "failure", "told"),
    [
        ("cli.main()", "TypeError('odd')", "TypeError: odd"),
        ("poet.run(sys.argv[2], sys.argv[4])", "MemoryError()", "rank 1: Out of memory"),
        ("poet.run(sys.argv[2], sys.argv[4])", "poet.RunError('odd')", "rank 1: odd"),
    ],
)
def test_an_exception_on_one_rank_ends_the_job(python, case_file, tmp_path, entry, failure, told):
    script = (
        "import os, sys, poet_coupling as poet\n"
        "from poet_coupling import chemistry, cli, parallel\n"
        "import poet_coupling.parallel.launch; parallel.launch.PATIENCE_S = 0.2\n"
        f"def fail(*_): raise {failure}\n"
        f"if os.environ['PMI_RANK'] == '1': chemistry.ExactChemistry.__call__ = fail\n{entry}"
    )
    done = python("-c", script, "run", case_file, "-o", tmp_path, ranks=2, status=None, timeout=60)
    assert done.returncode
    assert told in done.stderr


def test_a_foreign_launcher_is_refused(naapoet, case_file, tmp_path):
    foreign = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "0"}
    done = naapoet("run", case_file, "-o", tmp_path / "out", env=foreign, status=2)
    assert "started 4 ranks, but MPI sees 1" in done.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("changes", "flags", "message"),
    [
        ([], ["--tolerance", "0"], "--tolerance is 0"),
        ([], ["--overwrite", "--resume"], "Give one of them"),
        ([], ["--frozen"], "needs a --model"),
        ([], ["--model", "missing.h5"], "no such file"),
        ([], ["--chemistry", "exact", "--naa", "local"], "no use with"),
        ([("solution = 3}", "solution = 8}")], [], "no SOLUTION 8"),
        ([("time = ", "negligible = {Gold = 1e-9}\ntime = ")], [], "negligible.Gold"),
        ([("[15, 12]", "[90000, 90000]")], [], "GB of memory"),
    ],
)
def test_bad_input_gets_one_message_before_any_work(naapoet, variant, tmp_path, changes, flags, message):
    done = naapoet("run", variant(*changes), "-o", tmp_path / "out", *flags, ranks=2, status=2)
    assert done.stderr.count(message) == 1
    assert "Traceback" not in done.stderr
    assert not (tmp_path / "out").exists()


def test_warnings_are_summarised_once(naapoet, variant, tmp_path):
    case = variant(SHORT, ("END\n\nKINETICS", "END\n|---|\nKINETICS"))
    done = naapoet("run", case, "-o", tmp_path / "out", ranks=2)
    assert (done.stdout + done.stderr).count("no keyword") == 1


def test_train_finds_an_unwritable_target_before_it_learns(naapoet, case_file, tmp_path):
    done = naapoet("train", case_file, "-o", tmp_path / ("m" * 250), status=2)  # no room for the scratch name
    assert "cannot be written" in done.stderr
    assert "Learning" not in done.stderr
