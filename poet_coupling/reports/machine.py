"""What this machine offers beyond one core. Each probe tells whether it works, and what it is or needs."""

import importlib
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from naa_offload import NaaError, energy
from naa_offload.energy.meter import UnreadableError
from naa_offload.energy.nvml import gpus_installed
from naa_offload.links import verbs
from naa_offload.role.tools import require

Finding = tuple[bool, str]

_GET_MPI = "Load your cluster's MPI module, or run `pip install mpich`"
# In a process of its own, because an MPI library that cannot start ends the process that loads it.
_NAME_MPI = (
    "from mpi4py import MPI; name, release = MPI.get_vendor(); print(name, '.'.join(map(str, release)))"
)


def mpi() -> Finding:
    try:
        asked = subprocess.run(
            [sys.executable, "-c", _NAME_MPI],
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=60,
        )
    except subprocess.TimeoutExpired:
        return False, f"The MPI library does not start within a minute. {_GET_MPI}"
    if asked.returncode:
        return False, f"No MPI library can be loaded. {_GET_MPI}"
    library = asked.stdout.strip()
    if launcher := next(filter(None, map(shutil.which, ("mpirun", "mpiexec", "srun"))), None):
        return True, f"{library}, launched by {launcher}"
    return False, f"{library} loads, but there is no mpirun. Activate the environment, or put it on PATH"


def rdma() -> Finding:
    try:
        verbs.load()
    except NaaError as error:
        return False, str(error)
    devices = sorted(path.name for path in Path("/sys/class/infiniband").glob("*"))
    if devices and Path("/dev/infiniband/rdma_cm").exists():
        return True, ", ".join(devices)
    return False, f"pyverbs loads, but {verbs.NO_DEVICE}"


def gpu() -> Finding:
    try:
        if not gpus_installed():
            raise UnreadableError
    except UnreadableError:
        return False, "No NVIDIA GPU answers. Check `nvidia-smi`, or serve with --backend cpu"
    try:
        cuda = importlib.import_module("naa_offload.inference.cuda")
        return True, cuda.CudaBackend(0).device
    except NaaError as error:
        return False, str(error)


def meters() -> Finding:
    try:
        watts, notes = energy.survey(energy.load_settings().powercap, 0.05)
    except NaaError as error:
        return False, str(error)
    found = ", ".join(watts) or "Energy will be modelled, not measured"
    return bool(watts), ". ".join([found, *(note.rstrip(".") for note in notes)])


def fpga_tools() -> Finding:
    programs = ("verilator", "g++", "yosys")
    try:
        require(*programs)
    except NaaError as error:
        return False, f"{error}. Only `export --verify` and `serve --backend rtl` need them"
    return True, ", ".join(programs)


PROBES: dict[str, Callable[[], Finding]] = {
    "MPI": mpi,
    "RDMA": rdma,
    "GPU": gpu,
    "Meters": meters,
    "FPGA tools": fpga_tools,
}
