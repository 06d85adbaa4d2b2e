import hashlib
import json

import h5py
import numpy as np

from poet_coupling.case import load_case
from poet_coupling.results.fingerprint import changed_keys, stamp

CASE = """
grid = { cells = [1], size = [1], zones = 1 }
chemistry = { database = "my.dat", input = "in.pqi" }
time = { step = 1, steps = 1 }
"""


def test_stamps_of_both_versions_know_their_case(tmp_path):
    for name, text in {
        "case.toml": CASE,
        "in.pqi": "INCLUDE$ more",
        "more": "SOLUTION",
        "my.dat": "PHASES",
    }.items():
        (tmp_path / name).write_text(text)
    case = load_case(tmp_path / "case.toml")
    with h5py.File(tmp_path / "1.h5", "w") as first, h5py.File(tmp_path / "2.h5", "w") as second:
        lines = {"chemistry.input": b"INCLUDE$ more", "chemistry.database": b"PHASES"}
        digests = case.fingerprint() | {key: hashlib.sha256(text).hexdigest() for key, text in lines.items()}
        first.attrs["case"] = np.bytes_(json.dumps(digests))
        stamp(second, case)
        assert changed_keys(first, case) == changed_keys(second, case) == []
        (tmp_path / "more").write_text("SOLUTION; Na 1")
        assert changed_keys(second, case) == ["chemistry.input"]
        (tmp_path / "my.dat").write_text("RATES")
        assert changed_keys(first, case) == ["chemistry.database"]
