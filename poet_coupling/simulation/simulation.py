"""The coupled problem on this rank's cells, and its time step."""

import numpy as np

from naa_offload.inference.interface import Inference
from poet_coupling.case import Case
from poet_coupling.chemistry import ChemicalSystem
from poet_coupling.errors import InputError, RunError
from poet_coupling.parallel import World
from poet_coupling.parallel.dealing import split
from poet_coupling.reports import Accounts
from poet_coupling.simulation.accelerated import AcceleratedChemistry
from poet_coupling.simulation.batch import EXACT
from poet_coupling.simulation.solver import REMEDY, ROUND, Solver
from poet_coupling.transport import Transport
from surrogates.budget import Budget
from surrogates.layout import Layout
from surrogates.model import Model
from training.learner import Learner

MARGINS = (1.0, 4.0, 1e6)
"""What divides the allowances in each pass of a run. The last pass is exact in all but name."""


class Simulation:
    """Chemistry is exact until `accelerate` is called. All methods are collective."""

    def __init__(self, case: Case, system: ChemicalSystem, world: World, accounts: Accounts) -> None:
        self.case, self.layout, self.world = case, system.layout, world
        self.step = 0
        self.columns = self._initial_columns(system)
        """The states of this rank's cells, columns by cells."""
        self.transport = Transport(case, world, system.solutions, self.layout.carriers)
        self.transport.net_inflow = np.zeros(len(self.layout.solutes))
        self.solver = Solver(system, case.grid, case.time.step, world, accounts)
        self.accelerated: AcceleratedChemistry | None = None
        self.cell_steps = np.zeros(3, np.int64)
        """How many cell-steps of the whole grid were exact, reused and predicted."""
        self.exact_steps = np.zeros(self.columns.shape[1], np.int32)
        """How often each of this rank's cells was solved exactly."""
        self.initial_inventory = self.inventory()
        self.largest_inventory = abs(self.initial_inventory)
        """Over the steps, since a pulse may have come and gone by the last."""
        self.repeats = 0
        """How often the run has started over."""
        self._last_good = np.empty_like(self.columns)
        self._last_inventory: np.ndarray | None = None
        self._volume = float(world.sum(self.transport.pore_volumes.sum()))
        self._seed = 0
        self._saved_steps = set(case.time.saved_steps)
        self._accounts = accounts

    def accelerate(
        self, model: Model, inference: Inference, tolerance: float, learning: bool, seed: int
    ) -> AcceleratedChemistry:
        world, self._seed = self.world, seed
        learner = Learner(
            model, self.solver.made_up, lambda rows, work: split(world, rows, work), world.size, seed
        )
        return self._accelerate(self._budget(tolerance), learner, inference, learning, seed)

    @property
    def must_start_over(self) -> bool:
        """Whether the run has come so near its tolerance that it cannot be vouched for."""
        return bool(
            self.accelerated and self.accelerated.watch.is_in_doubt and self.repeats < len(MARGINS) - 1
        )

    def start_over(self) -> None:
        """Go back to step 0 with all that has been learned, and with tighter allowances."""
        old = self.accelerated
        assert old is not None
        self.columns[:] = self._initial_columns(self.solver.chemistry.system)
        self.step = self.transport.net_inflow[:] = self.cell_steps[:] = self.exact_steps[:] = 0
        self.repeats += 1
        self._last_inventory = None
        learning = old.learning and self.repeats < len(MARGINS) - 1
        budget = self._budget(old.budget.tolerance)
        self._accelerate(budget, old.learner, old.inferrer.inference, learning, self._seed + self.repeats)

    @property
    def is_saved_step(self) -> bool:
        return self.step in self._saved_steps

    def advance(self) -> None:
        """One time step. If it fails, the cells are left as they were before it."""
        step, inflow = self.step, self.transport.net_inflow.copy()
        with self._accounts.phase("transport"):
            self._last_good[:] = self.columns
        try:
            self._move_and_react()
        except RunError:
            if self.accelerated and (twin := self.accelerated.twin):
                moved = self._last_good + np.nan_to_num(twin.columns - self.columns)
                twin.columns[:] = np.maximum(moved, np.minimum(self._last_good, 0.0))  # it keeps its distance
            self.columns[:], self.step, self.transport.net_inflow = self._last_good, step, inflow
            raise

    def inventory(self) -> np.ndarray:
        """The moles of each element in the whole grid, solids included."""
        return self.world.sum(self._own_inventory(self.columns))

    def mass_balance_error(self) -> float:
        initial, final = self.initial_inventory, self.inventory()
        inflow = self.world.sum(self.transport.net_inflow)
        errors = abs(final - initial - inflow) / np.maximum(self.largest_inventory, abs(final)).clip(1e-20)
        return float(np.delete(errors, self.layout.solutes.index("Charge")).max())

    def _budget(self, tolerance: float) -> Budget:
        negligible = negligible_amounts(self.case, self.layout)
        budget = Budget(self.layout, tolerance, negligible, self.case.time.steps)
        budget.margin = MARGINS[self.repeats]
        return budget

    def _accelerate(
        self, budget: Budget, learner: Learner, inference: Inference, learning: bool, seed: int
    ) -> AcceleratedChemistry:
        learner.bits, learner.model.tolerance = inference.bits, budget.tolerance / budget.margin
        self.accelerated = AcceleratedChemistry(
            self.solver, budget, learner, inference, self._accounts, learning, seed, self.columns.shape[1]
        )
        self.accelerated.watch.close_step(
            self.columns, np.zeros(len(self.layout.reactants)), None, saved=True
        )
        return self.accelerated

    def _initial_columns(self, system: ChemicalSystem) -> np.ndarray:
        numbers = sorted(system.initial_states)
        table = np.array([system.initial_states[number] for number in numbers]).T
        return table.take(np.searchsorted(numbers, self.case.zones(self.world)), axis=1)

    def _move_and_react(self) -> None:
        """Transport moves the solutes, then every cell reacts for the same time."""
        before = self.inventory() if self._last_inventory is None else self._last_inventory
        with self._accounts.phase("transport"):
            inflow = self._transport()
        self.step = self.solver.step = self.step + 1
        if self.accelerated:
            with_ph = self.is_saved_step or bool(self.case.observations)
            source = self.accelerated.advance(self.columns, self.step, self.is_saved_step, with_ph)
        else:
            source = self._react_exactly()
        self._check_balance(before, inflow)
        self.exact_steps += source == EXACT
        self.cell_steps += self.world.sum(np.array([np.count_nonzero(source == kind) for kind in range(3)]))

    def _own_inventory(self, columns: np.ndarray) -> np.ndarray:
        return self.layout.inventory(columns[: self.layout.amounts] @ self.transport.pore_volumes)

    def _check_balance(self, before: np.ndarray, own_inflow: np.ndarray) -> None:
        after, inflow = self.world.sum(np.array([self._own_inventory(self.columns), own_inflow]))
        gains, held = after - before - inflow, np.fmax(abs(before), abs(after))
        element = self.solver.balance.close_step(gains, held, self._volume)
        if element is not None:
            raise RunError(self._trace_leak(element, gains[element], (before + inflow)[element]))
        self._last_inventory, self.largest_inventory = after, np.maximum(self.largest_inventory, held)

    def _trace_leak(self, element: int, gain: float, expected: float) -> str:
        """Repeat the step's transport, to tell whether that or the reactions are at fault."""
        fault_in_step, moved = self.solver.balance.fault_in_step, self._last_good.copy()
        self.transport.advance(moved[self.layout.dissolved], (self.step - 1) * self.case.time.step)
        by_transport = self.world.sum(self._own_inventory(moved))[element] - expected
        if np.isfinite(by_transport) and not abs(by_transport) > abs(gain) / 2:
            return f"{fault_in_step(element, gain, moved, self.columns, self.step, 'chemistry')}. {REMEDY}"
        fault = fault_in_step(element, gain, self._last_good, moved, self.step, "transport")
        return f"{fault}. That is a fault in naapoet: please report it, with the case."

    def _transport(self) -> np.ndarray:
        """Returns what has flowed into this rank's cells from outside the grid."""
        time, earlier = self.step * self.case.time.step, self.transport.net_inflow
        self.transport.net_inflow = np.zeros_like(earlier)
        self.transport.advance(self.columns[self.layout.dissolved], time)
        inflow = self.transport.net_inflow.copy()
        if self.accelerated and self.accelerated.twin:
            self.transport.advance(self.accelerated.twin.columns[self.layout.dissolved], time)
        self.transport.net_inflow = earlier + inflow
        return inflow

    def _react_exactly(self) -> np.ndarray:
        cells = np.arange(self.columns.shape[1])
        for start in range(0, int(self.world.max(np.array(len(cells)))), ROUND):
            part = slice(start, start + ROUND)
            self.columns[:, part] = self.solver.own(self.columns[:, part].T, cells[part]).after.T
        return np.full(len(cells), EXACT, np.int8)


def negligible_amounts(case: Case, layout: Layout) -> np.ndarray:
    """The case's amounts too small to matter, for each amount of the layout."""
    names = layout.fields[: layout.amounts]
    for name in case.negligible:
        if name not in names or name == "Charge":
            choices = ", ".join(name for name in names if name != "Charge")
            raise InputError(
                f"{case.path}: negligible.{name}: is no amount of this chemistry. Choose from {choices}."
            )
    return np.array([case.negligible.get(name, 0.0) for name in names])
