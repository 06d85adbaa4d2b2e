import errno
import fcntl
import json
import sys
from contextlib import contextmanager
from subprocess import PIPE, Popen

import numpy as np
import pytest

from poet_coupling.errors import InputError
from poet_coupling.parallel import World
from poet_coupling.results import RunFolder, lock

HOLDER = """
import errno, fcntl, pathlib, sys
def flock(*_): raise OSError(int(sys.argv[2]), "no locks here")
if int(sys.argv[2]): fcntl.flock = flock
from poet_coupling.results.lock import claimed
with claimed(pathlib.Path(sys.argv[1])):
    print(flush=True)
    input()
"""


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(lock, "PATIENCE_S", 0.1)


@contextmanager
def held_then_killed(folder, failure):
    with Popen([sys.executable, "-c", HOLDER, folder, str(failure)], stdin=PIPE, stdout=PIPE) as holder:
        try:
            assert holder.stdout.readline()
            yield
        finally:
            holder.kill()


def test_results_are_kept_unless_overwritten_and_other_files_always(tmp_path):
    for name in ("notes.txt", "results.h5.partial"):
        (tmp_path / name).write_text("mine")
    with RunFolder(tmp_path, World()) as run:
        (tmp_path / "results.h5").touch()
        run.write_summary({"ranks": np.int64(2)})
    (tmp_path / "maps.png").touch()
    with pytest.raises(InputError, match="--overwrite"):
        RunFolder(tmp_path, World()).__enter__()
    with RunFolder(tmp_path, World(), resume=True):
        assert json.loads((tmp_path / "summary.json").read_text()) == {"format_version": 1, "ranks": 2}
    with RunFolder(tmp_path, World(), overwrite=True):
        assert {path.name for path in tmp_path.glob("[!.]*")} == {"notes.txt", "results.h5.partial"}


def test_overwriting_a_live_run_removes_nothing(tmp_path):
    with RunFolder(tmp_path, World()) as run:
        run.write_summary({})
        with pytest.raises(InputError, match="another run"):
            RunFolder(tmp_path, World(), overwrite=True).__enter__()
    assert (tmp_path / "summary.json").exists()


@pytest.mark.parametrize(
    ("theirs", "ours"), [(errno.ENOSYS, errno.ENOSYS), (errno.ENOLCK, 0), (0, errno.EOPNOTSUPP)]
)
def test_without_flock_a_folder_is_held_until_its_holder_dies(tmp_path, monkeypatch, theirs, ours):
    def flock(*_):
        raise OSError(ours, "no locks here")

    if ours:
        monkeypatch.setattr(fcntl, "flock", flock)
    with held_then_killed(tmp_path, theirs), pytest.raises(InputError, match="another run"):
        RunFolder(tmp_path, World()).__enter__()
    with RunFolder(tmp_path, World()) as run:
        run.write_summary({})
    assert [path.name for path in tmp_path.iterdir() if path.name != lock.LOCK] == ["summary.json"]


def test_a_file_is_no_folder(tmp_path):
    (tmp_path / "out").touch()
    with pytest.raises(InputError, match="it is a file"):
        RunFolder(tmp_path / "out", World()).__enter__()
