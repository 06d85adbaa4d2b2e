"""The role's Verilog, compiled by Verilator and driven through its streams."""

import ctypes
import weakref
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from naa_offload.errors import NaaError
from naa_offload.role.design import Design
from naa_offload.role.tools import require, run

SIMULATORS = ("verilator", "g++")
_FAULTS = {
    -1: "stopped moving data",
    -2: "changed a result before it was taken",
    -3: "set TLAST on the wrong beat",
    -4: "gave more results than it had cells",
}


class Simulation:
    """One role, which keeps its weights from call to call. One thread may use it at a time."""

    def __init__(self, design: Design, verilog: str) -> None:
        self.design = design
        self.cycles = 0
        """The length of the latest call."""
        library = _compile(verilog)
        library.shell_open.restype, library.shell_call.restype = ctypes.c_void_p, ctypes.c_int64
        region: list[type] = [np.ctypeslib.ndpointer(flags="C"), ctypes.c_int64]
        library.shell_call.argtypes = [ctypes.c_void_p, *region * 3, ctypes.c_uint32]
        self._call, self._shell = library.shell_call, ctypes.c_void_p(library.shell_open())
        weakref.finalize(self, library.shell_close, self._shell).atexit = False  # type: ignore[misc]

    def answer(self, inputs: np.ndarray, image: np.ndarray | None = None, stall_seed: int = 0) -> np.ndarray:
        """The output records, after loading the image if one is given. A seed but 0 stalls the streams."""
        shape = self.design.shape
        if inputs.nbytes != len(inputs) * self.design.load.record_bytes:
            raise ValueError(f"{inputs.dtype} shaped {inputs.shape} are not the input records of {shape}")
        image = np.empty(0, np.uint8) if image is None else image
        outputs = shape.records(shape.outputs, len(inputs))
        arrays = [part for array in (image, inputs, outputs) for part in (array, array.nbytes)]
        self.cycles = self._call(self._shell, *arrays, stall_seed)
        if self.cycles < 0:
            raise NaaError(f"the simulated role {_FAULTS[self.cycles]}")
        return outputs


def _compile(verilog: str) -> ctypes.CDLL:
    require(*SIMULATORS)
    with TemporaryDirectory(prefix="naapoet-") as name:
        folder = Path(name)
        (folder / "role.v").write_text(verilog, "utf-8")
        options = "--cc -O3 -Wno-fatal -Wno-lint --x-assign fast --x-initial fast --top-module role --Mdir ."
        run("verilator", *options.split(), "role.v", folder=folder)
        sources = [*sorted(folder.glob("Vrole*.cpp")), Path(__file__).with_name("shell.cpp")]
        (folder / "all.cpp").write_bytes(b"\n".join(source.read_bytes() for source in sources))
        (folder / "runtime.o").write_bytes(verilator_runtime())
        _gxx("-Og", "-shared", "-Wl,-Bsymbolic", "all.cpp", "runtime.o", "-o", "role.so", folder=folder)
        return ctypes.CDLL(str(folder / "role.so"))


@cache
def verilator_runtime() -> bytes:
    """Verilator's own library as an object file. It takes longer to compile than a small role does."""
    with TemporaryDirectory(prefix="naapoet-") as name:
        folder = Path(name)
        (folder / "runtime.cpp").write_bytes(b'#include "verilated.cpp"\n#include "verilated_threads.cpp"\n')
        _gxx("-O0", "-c", "runtime.cpp", folder=folder)
        return (folder / "runtime.o").read_bytes()


def _gxx(*arguments: str, folder: Path) -> None:
    include = Path(run("verilator", "--getenv", "VERILATOR_ROOT").strip()) / "include"
    options = ["-std=c++17", "-fPIC", "-pthread", "-w", "-DVL_TIME_CONTEXT"]
    run("g++", *options, "-I", include, "-I", include / "vltstd", *arguments, folder=folder)
