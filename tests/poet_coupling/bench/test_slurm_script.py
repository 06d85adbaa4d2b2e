"""The job script of the manual, with stand-ins for Slurm's commands."""

import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

MANUAL = Path(__file__).resolve().parents[3] / "docs/clusters.md"
STAND_INS = {
    "srun": 'echo $$ > step; exec mpirun -n 2 "$@"',
    "scancel": 'kill -s "${1#--signal=}" "$(cat step)"',
    "scontrol": 'echo "$@" >> asked',
    "sacct": "exit 1",
}


@pytest.mark.slow
def test_the_job_checkpoints_requeues_resumes_and_prints_its_energy(small_case, tmp_path):
    (tmp_path / "job.sh").write_text(re.search(r"```bash\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1])
    for name, body in STAND_INS.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{body}\n")
        (tmp_path / name).chmod(0o755)
    slurm = {"SLURM_JOB_ID": "7", "SLURMD_NODENAME": "127.0.0.1", "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    command = ["bash", "job.sh", small_case([40], 300), "my results"]
    options = {"cwd": tmp_path, "env": os.environ | slurm, "stdout": subprocess.PIPE, "text": True}

    with subprocess.Popen(command, **options) as job:
        while job.poll() is None and not (tmp_path / "my results/results.h5").exists():
            time.sleep(0.02)
        job.send_signal(signal.SIGUSR1)
        job.communicate(timeout=600)
    printed = subprocess.run(command, check=True, timeout=600, **options).stdout

    summary = json.loads((tmp_path / "my results/summary.json").read_text())
    assert 0 < summary["resumed_from_step"] < summary["steps"] == 300
    assert (tmp_path / "asked").read_text() == "requeue 7\n"
    assert any(device["kind"] == "naa" for device in summary["energy"]["by_device"].values())
    assert re.search(r"^Energy: .* J.*^energy +joules", printed, re.DOTALL | re.MULTILINE)
