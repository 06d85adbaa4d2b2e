"""Is `--chemistry exact` a fair baseline? Times it beside a bare PhreeqcRM loop, on the same states.

    python benchmarks/baseline.py CASE.toml... [--steps N]

The loop has one cell for each of the grid's, so it never sets a reactant, and each cell starts from its own
last solution. It keeps PHREEQC's default tolerance. Times are CPU time of this process, without transport.
"""

import argparse
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import phreeqcrm

from poet_coupling.case import Case, load_case
from poet_coupling.chemistry import ChemicalSystem, ExactChemistry
from poet_coupling.chemistry.script import blocks
from poet_coupling.parallel import World
from poet_coupling.simulation.setup import chemical_system
from poet_coupling.transport import Transport

KINDS = ("SOLUTION", "EQUILIBRIUM_PHASES", "EXCHANGE", "SURFACE", "GAS_PHASE", "SOLID_SOLUTIONS", "KINETICS")
"""In the order of PhreeqcRM's initial conditions."""


class BareLoop:
    """PhreeqcRM as a transport code calls it. `zones` gives each cell's PHREEQC number.

    The cells keep their own reactants, so they must be handed every step of a run, from the first.
    """

    def __init__(self, system: ChemicalSystem, zones: Sequence[int] | np.ndarray) -> None:
        self.seconds = 0.0
        self.cell_steps = 0
        session, zones = system.session, np.asarray(zones)
        self._rm = rm = phreeqcrm.PhreeqcRM(len(zones), 1)
        rm.SetErrorOn(False)
        rm.SetScreenOn(False)
        rm.SetComponentH2O(False)
        # With moles per litre and a fixed litre of pore space, concentrations are moles per cell.
        rm.UseSolutionDensityVolume(False)
        rm.SetUnitsSolution(2)
        for setter in (rm.SetPorosity, rm.SetSaturationUser, rm.SetRepresentativeVolume):
            setter(np.ones(len(zones)))
        outputs = {b.numbers.start for b in blocks(session.script_text) if b.keyword == "SELECTED_OUTPUT"}
        silence = "".join(f"SELECTED_OUTPUT {number}\n-active false\n" for number in outputs)
        held = [[n for n, zone in system.zones.items() if kind in zone.cell] for kind in KINDS]
        conditions = np.concatenate([np.where(np.isin(zones, numbers), zones, -1) for numbers in held])
        statuses = [
            rm.LoadDatabase(str(session.database)),
            rm.RunString(True, True, False, session.script_text),
            rm.RunString(True, False, False, f"{silence}DELETE\n-all\nEND\n"),
            rm.FindComponents(),
            rm.InitialPhreeqc2Module(conditions.tolist()),
        ]
        if min(statuses) < 0 or tuple(rm.GetComponents()) != system.layout.solutes:
            raise RuntimeError(f"PhreeqcRM cannot set up {session.path}")

    def __call__(self, solutes: np.ndarray, dt: float) -> np.ndarray:
        """React transported solutes, cells by solutes, and add the time that it takes to `seconds`."""
        given = solutes.T.ravel().tolist()
        started = time.process_time()
        self._rm.SetTimeStep(dt)
        self._rm.SetConcentrations(given)
        if self._rm.RunCells():
            raise RuntimeError("a solve failed, and the bare loop has no retries")
        reacted = self._rm.GetConcentrations()
        self.seconds += time.process_time() - started
        self.cell_steps += len(solutes)
        return reacted.reshape(-1, len(solutes)).T


def exact_steps(
    case: Case, system: ChemicalSystem, steps: int | None = None
) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
    """Each step of an exact run: the states after transport, those after chemistry, and its CPU seconds."""
    world, chemistry, layout = World(), ExactChemistry(system), system.layout
    transport = Transport(case, world, system.solutions, layout.carriers)
    columns = np.array([system.initial_states[zone] for zone in case.zones(world)]).T.copy()
    for step in range(min(steps or case.time.steps, case.time.steps)):
        transport.advance(columns[layout.dissolved], step * case.time.step)
        before, started = columns.T.copy(), time.process_time()
        after = chemistry(before, case.time.step)[0]
        yield before, after, time.process_time() - started
        columns[:] = after.T


def compare(case: Case, steps: int | None) -> str:
    system = chemical_system(case)
    bare, dissolved, ours = BareLoop(system, case.zones(World())), system.layout.dissolved, 0.0
    for before, after, seconds in exact_steps(case, system, steps):
        reacted = bare(before[:, dissolved], case.time.step)
        ours += seconds
        elements = after[:, dissolved][:, 3:]
        assert abs(reacted[:, 3:] - elements).max() < 0.02 * elements.max(), "the two did different work"
    microseconds = 1e6 / bare.cell_steps
    return (
        f"{bare.cell_steps:,} cell-steps: exact {ours * microseconds:.0f} µs, bare loop "
        f"{bare.seconds * microseconds:.0f} µs, ratio {ours / bare.seconds:.2f}; "
        f"{system.module.failed_tries / bare.cell_steps:.2%} tried again by PHREEQC"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", type=Path, nargs="+")
    parser.add_argument("--steps", type=int, help="only so many of the first")
    arguments = parser.parse_args()
    for path in arguments.cases:
        print(path, compare(load_case(path), arguments.steps), flush=True)


if __name__ == "__main__":
    main()
