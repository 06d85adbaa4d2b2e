import re
import resource

import pytest

CASE = """
grid = {{cells = {cells}, size = {size}, zones = {zones}}}
chemistry = {{database = "phreeqc.dat", input = "in.pqi"}}
time = {{step = 100, steps = 10}}
{more}
"""
FLOW = """
flow.velocity = [2e-3]
transport = {diffusion = 1e-5, dispersivity = 0.02}
boundary = [{side = "x-", solution = 2}, {side = "x+", kind = "outflow"}]
"""
INPUT = "SOLUTION 1\nEQUILIBRIUM_PHASES 1\nCalcite 0 1\nEND\nSOLUTION 2\npH 3\nCl 1\nEND\n"


def kinetic(moles, zones, formula):
    return (
        f"RATES\nSalt\n-start\n10 SAVE {moles}\n-end\nSOLUTION 1-5\nNa 1\nCl 1\nEND\n"
        f"KINETICS {zones}\nSalt\n-formula {formula}\n-m 1000\nEND\n"
    )


@pytest.fixture
def check(tmp_path, naapoet):
    def run(more="", cells=(10,), script=INPUT, flags=(), zones=1, **options):
        (tmp_path / "in.pqi").write_text(script)
        (tmp_path / "case.toml").write_text(
            CASE.format(cells=list(cells), size=[1] * len(cells), more=more, zones=zones)
        )
        return naapoet("check", "case.toml", *flags, cwd=tmp_path, **options)

    return run


def test_it_prints_fields_numbers_and_costs_and_writes_nothing(check, tmp_path):
    printed = check(FLOW).stdout
    assert "H, O, Charge, C, Ca, Cl" in printed
    assert re.search(r"Reactants: +Calcite", printed)
    assert "Courant 2, Peclet 4, diffusion number 0.5" in printed
    assert "shorter time.step" in printed
    assert re.search(r"Memory:.*GB.*estimated(.|\n)*Run time:.*estimated", printed)
    assert "covers 1 of 1 zone(s)" in printed
    assert sorted(path.name for path in tmp_path.iterdir()) == ["case.toml", "in.pqi"]


def test_it_names_the_line_that_the_compiled_solver_does_not_cover(check, tmp_path):
    (tmp_path / "zones.csv").write_text("1\n2\n3\n5\n")
    script = kinetic("1e-12 * SC * TIME", "2-5", "NaCl 1")
    printed = check(cells=(4,), zones='"zones.csv"', script=script, flags=("--chemistry", "compiled")).stdout
    assert "covers 1 of 4 zone(s)" in printed
    assert re.search(r"PHREEQC solves zone\(s\) 2-3, 5.*in\.pqi\D+4\b.*SC", printed)
    assert re.search(r"Run time: .* with --chemistry compiled.*\n.* with --chemistry exact", printed)


def test_a_first_step_that_fails_is_refused_and_a_later_one_told(check):
    def drying(moles_a_second):
        return kinetic(f"{moles_a_second} * TIME", "1", "H2O -1")

    assert "the first step fails" in check(cells=(1,), script=drying(1), status=2).stderr
    assert "trial on a coarse grid failed" in check(cells=(1,), script=drying(0.1)).stdout


def test_a_grid_beyond_this_machine_is_sized_and_refused_without_being_built(check):
    done = check(cells=(100_000, 100_000), status=2)
    assert re.search(r"Memory: +\d+,\d{3}\.\d GB", done.stdout)
    assert "valid" not in done.stdout
    assert "more nodes" in done.stderr


@pytest.mark.parametrize(("allowed", "cause"), [(2 * 10**9, "cells need"), (3 * 10**8, "libraries alone")])
def test_a_run_beyond_ulimit_is_refused(check, allowed, cause):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (allowed, allowed))

    told = check(cells=(2000, 2000), status=2, preexec_fn=limit).stderr
    assert cause in told
    assert "ulimit -v" in told


def test_a_fault_is_told_once_by_two_ranks(check):
    done = check("negligible.Gypsum = 1e-9", ranks=2, status=2)
    assert done.stderr.count("negligible.Gypsum") == 1
    assert "Traceback" not in done.stderr


def test_doctor_reports_each_part_with_a_remedy_for_the_missing(naapoet, tmp_path):
    lines = naapoet("doctor", env={"PATH": str(tmp_path)}).stdout.splitlines()[2:]
    found = {line[:11].strip(): line[11:].split(maxsplit=1) for line in lines}
    assert list(found) == ["MPI", "RDMA", "GPU", "Meters", "FPGA tools"]
    assert found["MPI"][0] == found["FPGA tools"][0] == "missing"
    assert "PATH" in found["MPI"][1]
    assert "apt-get install verilator" in found["FPGA tools"][1]
    assert re.search(r"MPI +ok .*mpirun", naapoet("doctor").stdout)
