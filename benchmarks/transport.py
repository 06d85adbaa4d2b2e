"""The processor time and peak memory of transport on one rank, for seven solutes.

    python benchmarks/transport.py

Every cell holds random amounts, so no part of the grid is skipped as flat. Memory is what NumPy and SciPy
allocate, without the solutes themselves and without the factors of a direct solver.
"""

import time
import tracemalloc
from typing import Any

import numpy as np

from poet_coupling.case import Case, build_case
from poet_coupling.case.coarsening import coarsen
from poet_coupling.parallel import World
from poet_coupling.transport import Transport, bytes_per_cell, case_numbers

SOLUTES = 7
INLET = {"side": "x-", "solution": 1}
RANDOM = np.random.default_rng(0)


def make_case(cells: list[int], **tables: Any) -> Case:
    """Cells are 1 m wide and the step is 1 s, so coefficients are diffusion and Courant numbers."""
    return build_case(
        {
            "grid": {"cells": cells, "size": cells, "zones": 1},
            "chemistry": {"database": "phreeqc.dat", "input": __file__},
            "time": {"step": 1, "steps": 1},
            "boundary": INLET,
            **tables,
        }
    )


def aquifer(cells: list[int], **medium: float) -> Case:
    return make_case(
        cells,
        flow={"conductivity": 10 ** RANDOM.uniform(-1, 0, cells[::-1])},
        transport={"porosity": 0.3, **medium},
        boundary=[INLET | {"head": 0.3 * cells[0]}, {"side": "x+", "kind": "outflow", "head": 0}],
    )


def cases() -> dict[str, Case]:
    square, cube = [300, 300], [45, 45, 45]
    dispersive = {"dispersivity": 1.0, "transverse_dispersivity": 0.1}
    return {
        **{f"2D diffusion, {d}": make_case(square, transport={"diffusion": d}) for d in (1.3, 4, 36)},
        "2D diffusion, rough": make_case(square, transport={"diffusion": 4 * RANDOM.random(square)}),
        "2D diffusion, implicit": make_case([100, 100], transport={"diffusion": 1e6}),
        "3D diffusion": make_case(cube, transport={"diffusion": 1.3}),
        "2D Darcy flow": aquifer(square),
        "2D Darcy flow, dispersion": aquifer(square, **dispersive),
        "3D Darcy flow, dispersion": aquifer(cube, **dispersive),
    }


def measure(case: Case) -> tuple[float, float, float]:
    """Seconds to set up, seconds a step (the best of three), and peak bytes."""
    solutes, solutions = RANDOM.random((SOLUTES, case.grid.count)), {1: np.ones(SOLUTES)}
    small = coarsen(case, 2)  # loads the kernels and libraries
    Transport(small, World(), solutions).advance(np.ones((SOLUTES, small.grid.count)), 0)
    tracemalloc.start()
    Transport(case, World(), solutions).advance(solutes, 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    clock = [time.process_time()]
    transport = Transport(case, World(), solutions)
    for _ in range(3):
        clock.append(time.process_time())
        transport.advance(solutes, 0)
    setup, *steps = np.diff([*clock, time.process_time()])
    return setup, min(steps), peak


def main() -> None:
    print("case | Courant | diffusion number | set-up, ns/cell | ns/cell-step | B/cell | estimated B/cell")
    for name, case in cases().items():
        numbers, (setup, step, peak) = case_numbers(case), np.array(measure(case)) / case.grid.count
        figures = [
            f"{figure:.0f}" for figure in (setup * 1e9, step * 1e9, peak, bytes_per_cell(case, SOLUTES))
        ]
        print(name, f"{numbers.courant:.1f}", f"{numbers.diffusion:.3g}", *figures, sep=" | ")


if __name__ == "__main__":
    main()
