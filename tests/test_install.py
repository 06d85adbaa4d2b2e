"""A wheel and a git URL, each installed into a fresh environment outside the checkout.

Nothing is downloaded: the environment gets links to the declared dependencies, and to nothing else.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]


def call(*command, status=0, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == status, f"{command}\n{done.stdout}\n{done.stderr}"
    return done.stdout + done.stderr


def git_url(folder):
    """A repository of the working tree, so that what git ignores is missing from it."""
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".venv", ".git", ".*_cache", "build"))
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Test"]):
        call(*git, *words)
    return f"git+{folder.as_uri()}"


def needed(requirements, found, extras=()):
    for wanted in map(Requirement, requirements):
        applies = not wanted.marker or any(wanted.marker.evaluate({"extra": e}) for e in ("", *extras))
        if applies and (key := (wanted.name.lower(), *wanted.extras)) not in found:
            found.add(key)
            needed(distribution(wanted.name).requires or (), found, wanted.extras)
    return {name for name, *_ in found}


def link(names, prefix):
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": prefix}))
    for package in map(distribution, names):
        for entry in {file if file.parts[0] == ".." else file.parts[0] for file in package.files}:
            target = Path(os.path.normpath(packages / entry))
            if target.name != "__pycache__" and not os.path.lexists(target):
                target.parent.mkdir(parents=True, exist_ok=True)
                target.symlink_to(Path(package.locate_file(entry)).resolve())


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.needs("git"))])
def test_an_installed_copy_runs_an_example_without_mpi_and_with_it(tmp_path, source):
    origin = git_url(tmp_path / "repository") if source == "git" else ROOT
    call(*PIP, "wheel", "--no-deps", "--no-index", "--no-build-isolation", "-w", tmp_path, origin)
    prefix = tmp_path / "fresh"
    venv.create(prefix, symlinks=True)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    link(needed(project["dependencies"], set()), prefix)
    call(*PIP, "--python", prefix / "bin/python", "install", "--no-index", *tmp_path.glob("*.whl"))
    assert not list(prefix.glob("lib/*/site-packages/data"))

    def user(command, status=0, **variables):
        variables |= {"PATH": str(prefix / "bin"), "HOME": str(tmp_path)}
        return call("/bin/sh", "-c", command, status=status, cwd=tmp_path, env=variables)

    no_mpi = {"MPI4PY_LIBMPI": str(tmp_path / "libmpi.so")}  # Hides a library that the system may have.
    user("naapoet example dolomite case", **no_mpi)
    case = tmp_path / "case/case.toml"
    case.write_text(case.read_text().replace("[75, 75]", "[8, 8]").replace("steps = 150", "steps = 3"))
    chemistry = "surrogate" if source == "wheel" else "exact"  # Each copy compiles its kernels anew.
    user(f"naapoet run case/case.toml -o alone --chemistry {chemistry}", **no_mpi)
    assert re.search(r"MPI +missing .*pip install mpich", user("naapoet doctor", **no_mpi))
    assert "pip install mpich" in user("naapoet run case/case.toml -o no", 2, PMI_SIZE="2", **no_mpi)

    link(needed(project["optional-dependencies"]["mpich"], set()), prefix)
    user("mpirun -n 2 naapoet run case/case.toml -o shared --chemistry exact")
    script = "import poet_coupling as p; print(p.__file__, p.open_results('shared').attrs['ranks'])"
    module, ranks = user(f'python -c "{script}"').split()
    assert Path(module).is_relative_to(prefix)
    assert ranks == "2"
    assert json.loads(user("naapoet compare alone shared --json"))["error"] < 0.01
