"""Running and timing the naapoet command, for the other scripts here."""

import json
import os
import resource
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

BIN = Path(sys.executable).parent
SOURCES = {"reused": "reuse", "network": "networks", "compiled": "compiled solver", "exact": "PHREEQC"}


def naapoet(*words, ranks=1, quiet=True):
    """The wall time of the whole command, launcher and start-up included."""
    launcher = ["mpirun", "-n", ranks] if ranks > 1 else []
    command = [str(word) for word in (*launcher, BIN / "naapoet", *words)]
    started = time.perf_counter()
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=quiet, text=True, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed.\n{done.stderr or ''}")
    return time.perf_counter() - started


def timed_run(case, folder, *flags, ranks=1, keep=False, quiet=True):
    """The run's summary, with the command's wall time `command_s`, and `cpu_s` over all its processes.

    With `keep`, a run already in the folder is used again. A run that had to compile is made once more.
    """
    record = Path(folder) / "timed.json"
    if keep and record.exists():
        return json.loads(record.read_text())
    for _ in range(2):
        cpu_s = _children_cpu_seconds()
        seconds = naapoet("run", case, "-o", folder, "--overwrite", *flags, ranks=ranks, quiet=quiet)
        summary = json.loads((Path(folder) / "summary.json").read_text())
        summary |= {"command_s": seconds, "cpu_s": _children_cpu_seconds() - cpu_s}
        if not summary["compile_s"]:
            break
    record.write_text(json.dumps(summary))
    return summary


@contextmanager
def served(backend):
    """The URL of an NAA that runs meanwhile."""
    command = [BIN / "naapoet", "serve", "--listen", "tcp://127.0.0.1:0", "--backend", backend]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.kill()


def case_name(path):
    return path.resolve().parent.name if path.stem == "case" else path.stem


def largest_child_bytes():
    """The peak memory of the largest process that this one has started so far."""
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024


def _children_cpu_seconds():
    times = os.times()
    return times.children_user + times.children_system
