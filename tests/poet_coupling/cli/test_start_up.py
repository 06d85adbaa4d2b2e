import json
import shutil
from pathlib import Path

CASE = """
grid = { cells = [6, 4], size = ["60 cm", "40 cm"], zones = 1 }
chemistry = { database = "phreeqc.dat", input = "exchange_column.pqi" }
flow = { conductivity = "10 m/day" }
transport = { porosity = 0.3, dispersivity = "5 cm" }
boundary = [{ side = "x-", solution = 2, head = "1 cm" }, { side = "x+", kind = "outflow", head = 0 }]
time = { step = "10 min", steps = 20 }
"""
COMMAND = """
import atexit, sys
atexit.register(lambda: print(*sys.modules))
from poet_coupling.cli import main
main()
"""
SLOW = {"pint", "scipy.sparse", "scipy.linalg", "pyamg", "torch", "matplotlib", "mpi4py", "rich", "xarray"}


def test_a_small_run_with_cached_kernels_imports_nothing_slow(python, tmp_path):
    shutil.copy(Path(__file__).parents[3] / "data" / "exchange_column" / "exchange_column.pqi", tmp_path)
    (tmp_path / "case.toml").write_text(CASE)
    for _ in range(3):  # The first may compile, and another test may overwrite the cache's index meanwhile.
        done = python("-c", COMMAND, "run", tmp_path / "case.toml", "-o", tmp_path / "out", "--overwrite")
        if not json.loads((tmp_path / "out" / "summary.json").read_text())["compile_s"]:
            break
    assert "Compiling" not in done.stderr
    assert not {"numba.np.arraymath", *SLOW} & set(done.stdout.splitlines()[-1].split())
