import re
import resource

import pytest

CASE = """
grid = {{cells = {cells}, size = {size}, zones = 1}}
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


@pytest.fixture
def check(tmp_path, naapoet):
    def run(more="", cells=(10,), script=INPUT, **options):
        (tmp_path / "in.pqi").write_text(script)
        (tmp_path / "case.toml").write_text(CASE.format(cells=list(cells), size=[1] * len(cells), more=more))
        return naapoet("check", "case.toml", cwd=tmp_path, **options)

    return run


def test_it_prints_fields_numbers_and_costs_and_writes_nothing(check, tmp_path):
    printed = check(FLOW).stdout
    assert "H, O, Charge, C, Ca, Cl" in printed
    assert re.search(r"Reactants: +Calcite", printed)
    assert "Courant 2, Peclet 4, diffusion number 0.5" in printed
    assert "shorter time.step" in printed
    assert re.search(r"Memory:.*GB.*estimated(.|\n)*Run time:.*estimated", printed)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["case.toml", "in.pqi"]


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
