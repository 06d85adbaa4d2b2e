"""Synthesising a role for UltraScale+ with Yosys, to check the model of its resources."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory

from naa_offload.role.performance import Resources
from naa_offload.role.tools import run

_LUTS_OF_CELL = {f"LUT{inputs}": 1 for inputs in range(1, 7)} | {
    **dict.fromkeys(("SRL16E", "SRLC32E"), 1),
    **dict.fromkeys(("RAM32M", "RAM64M", "RAM128X1D"), 4),
    **dict.fromkeys(("RAM32M16", "RAM64M8", "RAM32X16DR8", "RAM64X8SW", "RAM256X1D"), 8),
    "RAM64X1D": 2,
}


def synthesise(verilog: str) -> Resources:
    """The cells of the netlist, before placement. RAM counts halves of 18 Kb."""
    with TemporaryDirectory(prefix="naapoet-") as name:
        folder = Path(name)
        (folder / "role.v").write_text(verilog, "utf-8")
        script = "read_verilog role.v; synth_xilinx -family xcup -top role -noiopad; tee -o cells.txt stat"
        run("yosys", "-q", "-p", script, folder=folder)
        totals = (folder / "cells.txt").read_text("utf-8").rpartition("Number of cells")[2]
    cells = {cell: int(count) for cell, count in re.findall(r"^ +(\w+) +(\d+)$", totals, re.MULTILINE)}
    return Resources(
        cells.get("DSP48E2", 0),
        cells.get("RAMB18E2", 0) + 2 * cells.get("RAMB36E2", 0),
        sum(luts * cells.get(cell, 0) for cell, luts in _LUTS_OF_CELL.items()),
    )
