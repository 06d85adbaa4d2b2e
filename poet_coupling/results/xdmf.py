"""results.xdmf: the index through which ParaView and VisIt read results.h5."""

import html
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from poet_coupling.results.folder import RESULTS
from poet_coupling.results.reader import ALIASES
from poet_coupling.results.storage import replacing

if TYPE_CHECKING:
    from poet_coupling.case import Grid

OPENING = """<?xml version='1.0' encoding='utf-8'?>
<Xdmf Version="2.0">
  <Domain>
    <Grid GridType="Collection" CollectionType="Temporal">
"""
_STEP = """      <Grid Name="cells" GridType="Uniform">
        <Time Value="{time!r}" />
        <Topology TopologyType="3DCoRectMesh" Dimensions="{corners}" />
        <Geometry GeometryType="ORIGIN_DXDYDZ">
          <DataItem NumberType="Float" Precision="8" Dimensions="3" Format="XML">0 0 0</DataItem>
          <DataItem NumberType="Float" Precision="8" Dimensions="3" Format="XML">{spacing}</DataItem>
        </Geometry>
"""
_FIELD = """        <Attribute Name="{name}" AttributeType="Scalar" Center="Cell">
          <DataItem NumberType="Float" Precision="8" ItemType="HyperSlab" Dimensions="{cells}">
            <DataItem Dimensions="3 {dimensions}" Format="XML">{frame} {selection}</DataItem>
            <DataItem NumberType="Float" Precision="8" Dimensions="{whole}" Format="HDF">{source}</DataItem>
          </DataItem>
        </Attribute>
"""


def aliases(names: Iterable[str]) -> dict[str, str]:
    """A second name for each dataset that XDMF might not find by its own: it cuts a path at each colon."""
    unusual = [name for name in names if not re.fullmatch(r"[\w/().+-]+", name, re.ASCII)]
    return {name: f"{ALIASES}/{index}" for index, name in enumerate(unusual)}


def write_xdmf(path: Path, grid: "Grid", names: Sequence[str], times: Sequence[float]) -> None:
    """Describe each saved step as cell data on a box. An axis that the grid lacks is one cell thick."""
    rank, second_names = len(grid.shape), aliases(names)
    shape = (1,) * (3 - rank) + grid.shape
    box = {
        "corners": _words(n + 1 for n in shape),
        "spacing": _words((min(grid.spacing),) * (3 - rank) + grid.spacing[::-1]),
        "cells": _words(shape),
        "dimensions": rank + 1,
        "selection": _words([*[0] * rank, *[1] * (rank + 1), 1, *grid.shape]),  # start, stride and count
        "whole": _words([len(times), *grid.shape]),
    }
    fields = [
        box | {"name": html.escape(name), "source": f"{RESULTS}:/{second_names.get(name, name)}"}
        for name in names
    ]
    with (
        replacing(path, like=path.with_name(RESULTS)) as partial,
        partial.open("w", encoding="utf-8") as file,
    ):
        file.write(OPENING)
        for frame, time in enumerate(times):
            file.write(_STEP.format(time=float(time), **box))
            file.writelines(_FIELD.format(frame=frame, **field) for field in fields)
            file.write("      </Grid>\n")
        file.write("    </Grid>\n  </Domain>\n</Xdmf>\n")


def _words(numbers: Iterable[float]) -> str:
    return " ".join(map(str, numbers))
