import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from poet_coupling.case import build_case
from poet_coupling.case.coarsening import coarsen
from poet_coupling.case.faces import boundary_cells
from poet_coupling.parallel import World


def patchy_case(cells, seed):
    """Zones of one cell, boundaries of one face, and neighbouring fixed cells."""
    random = np.random.default_rng(seed)
    zones = np.ones(cells[::-1], int)
    zones.flat[random.integers(zones.size, size=4)] = [2, 3, 4, 5]
    patches = [{"y": [y + 0.5] * 2, "solution": 7} for y in random.permutation(cells[1])[:2]]
    tables = {
        "grid": {"cells": cells, "size": cells, "zones": zones},
        "chemistry": {"database": "phreeqc.dat", "input": __file__},
        "transport": {"diffusion": 1.0 + np.indices(zones.shape)[-1]},
        "boundary": [{"side": "x-", **patch} for patch in [{"solution": 6}, *patches]],
        "fixed_cell": [{"at": [x + 0.5] + [0.5] * (len(cells) - 1), "solution": 8 + x} for x in range(3)],
        "time": {"step": 1, "steps": 1},
    }
    return build_case(tables)


@given(st.lists(st.integers(3, 40), min_size=2, max_size=3), st.floats(1, 50), st.integers(0, 1000))
def test_nothing_is_lost(cells, factor, seed):
    case = patchy_case(cells, seed)
    coarse = coarsen(case, factor)
    grid = coarse.grid
    assert set(coarse.zones(World())) == set(case.zone_numbers)
    assert all(len(behind) for behind in boundary_cells(coarse.boundaries, grid, range(grid.count)))
    assert len({grid.cell_at(fixed.at) for fixed in coarse.fixed_cells}) == 3
    assert (coarse.solution_numbers, grid.size) == (case.solution_numbers, case.grid.size)


def test_cells_take_the_values_at_their_centres():
    coarse = coarsen(patchy_case([30, 60], 0), 3)
    assert coarse.grid.cells == (10, 20)
    assert coarse.by_axis("transport.diffusion")[1].read(range(10)).tolist() == list(range(2, 30, 3))
