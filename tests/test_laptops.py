"""The commands that need no MPI or NAA, on machines that are less obliging than this one."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAPTOP = {
    "PYTHONPATH": os.pathsep.join([str(ROOT / "tests/laptop"), str(ROOT)]),
    "PYTHONWARNDEFAULTENCODING": "1",
    "PYTHONIOENCODING": "ascii",
}
IN_TURN = """
import shlex, sys
from poet_coupling.cli import main
for line in sys.argv[1:]:
    sys.argv[1:] = shlex.split(line)
    try:
        main()
    except SystemExit as end:
        assert not end.code, line
"""


@pytest.fixture
def laptop(python, tmp_path):
    """Runs commands one after another, in one process to spare the imports."""
    return lambda *lines: python("-c", IN_TURN, *lines, env=LAPTOP, cwd=tmp_path, timeout=600).stdout


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("import fcntl", "ModuleNotFoundError"),
        ("os.pwrite", "AttributeError"),
        ("open('a', 'w')", "EncodingWarning"),
        ("held = open('a', 'wb'); os.replace('a', 'b')", "PermissionError"),
    ],
)
def test_the_stand_in_refuses_what_windows_does(python, tmp_path, code, error):
    script = f"__name__ = 'poet_coupling.trial'; import os; {code}"
    assert error in python("-c", script, env=LAPTOP, cwd=tmp_path, status=1).stderr


def test_a_study_from_start_to_end(laptop, tmp_path):
    def shorten(steps):
        text = re.sub(r"(?m)^cells = .*", "cells = [8]", case.read_text("utf-8"))
        case.write_text(re.sub(r"(?m)^steps = .*", f"steps = {steps}", text), "utf-8")

    case = tmp_path / "Łódź/case.toml"
    laptop("example exchange_column Łódź", "doctor", "meters --seconds 0.1")
    shorten(4)
    laptop(
        "init Łódź/exchange_column.pqi -o drafted.toml",
        "check Łódź/case.toml",
        "run Łódź/case.toml -o exact --chemistry exact --checkpoint-every 2",
        "run Łódź/case.toml -o Łódź/out",
        "plot Łódź/out",
    )
    shorten(6)
    printed = laptop(
        "run Łódź/case.toml -o exact --chemistry exact --overwrite",
        "run Łódź/case.toml -o Łódź/out --resume",
        "plot Łódź/out",
        "compare Łódź/out exact --json",
    )
    assert json.loads(printed.splitlines()[-1])["error"] < 0.01
    assert json.loads((tmp_path / "Łódź/out/summary.json").read_bytes())["resumed_from_step"] == 4


def test_a_model_from_training_to_export(laptop, tmp_path):
    for name in ("case.toml", "dolomite.pqi"):
        shutil.copy(ROOT / "tests/poet_coupling/simulation/format_1" / name, tmp_path)
    case = tmp_path / "case.toml"
    case.write_text(case.read_text().replace("steps = 12", "steps = 2").replace("[8, 6]", "[4, 4]"))
    laptop("train case.toml -o model.h5 --tolerance 0.3", "export model.h5 -o role")
    assert list((tmp_path / "role").glob("*.v"))


def test_a_read_only_install_with_no_writable_home_finds_a_cache(python, tmp_path):
    """A file in a folder's place keeps even root from writing."""
    for package in ("poet_coupling", "training", "surrogates", "naa_offload"):
        shutil.copytree(
            ROOT / package, tmp_path / "site" / package, ignore=shutil.ignore_patterns("__pycache__")
        )
    for folder in [path for path in (tmp_path / "site").rglob("*") if path.is_dir()]:
        (folder / "__pycache__").touch()
    (tmp_path / "home").touch()
    (tmp_path / "scratch").mkdir()
    homeless = dict.fromkeys(
        ("HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "NUMBA_CACHE_DIR"), str(tmp_path / "home")
    )
    script = (
        "import numba, poet_coupling.simulation.runner, poet_coupling.reports.plots\n"
        "print(poet_coupling.__file__, numba.config.CACHE_DIR)"
    )
    done = python("-c", script, cwd=tmp_path / "site", env=homeless | {"TMPDIR": str(tmp_path / "scratch")})
    package, cache = map(Path, done.stdout.split())
    assert (package.parents[1], cache.parent) == (tmp_path / "site", tmp_path / "scratch")
    assert not done.stderr
    assert not list((tmp_path / "scratch").iterdir())
