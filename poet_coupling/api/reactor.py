"""Accelerated chemistry alone, for a program that does its own transport."""

import os
import warnings
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import ThreadpoolController

from naa_offload.inference.interface import InProcessInference
from poet_coupling.api.states import StateColumns
from poet_coupling.case import build_case
from poet_coupling.chemistry import ChemicalSystem
from poet_coupling.errors import InputError, RunError
from poet_coupling.parallel import World
from poet_coupling.parallel.dealing import split
from poet_coupling.reports import Accounts
from poet_coupling.simulation.accelerated import AcceleratedChemistry
from poet_coupling.simulation.options import Options
from poet_coupling.simulation.setup import save_model, starting_model
from poet_coupling.simulation.simulation import negligible_amounts
from poet_coupling.simulation.solver import REMEDY, Solver
from poet_coupling.simulation.twin import Twin
from surrogates.budget import Budget
from training.learner import Learner


class Reactor:
    """`reactor(states, dt) -> states`, by reuse, the surrogate or PHREEQC, learning as it goes.

    States are float64, cells by `fields`, in moles per kg of initial pore water. Between two calls,
    transport every column of `states[:, reactor.mobile]` alike. The second half of those columns is a twin
    of the first that errs on purpose: how far the two drift apart under your transport is the estimated
    error, which steers the gate.

    `zones` gives each cell's PHREEQC number, and `solutions` those of any other waters that will enter.
    The tolerance is spread over `steps` calls. The surrogate serves calls whose `dt` is `time_step`;
    any other is solved exactly.
    """

    def __init__(
        self,
        input: str | os.PathLike[str],
        *,
        database: str | os.PathLike[str] = "phreeqc.dat",
        zones: ArrayLike,
        solutions: Sequence[int] = (),
        time_step: float,
        steps: int,
        tolerance: float = 0.01,
        negligible: Mapping[str, float] | None = None,
        model: str | os.PathLike[str] | None = None,
        seed: int = 0,
    ) -> None:
        Options(tolerance=tolerance, seed=seed)
        world, numbers = World(), np.ravel(zones)
        tables = {
            "grid": {"cells": [len(numbers)], "size": [1.0], "zones": numbers},
            "chemistry": {"database": os.fspath(database), "input": os.fspath(input)},
            "time": {"step": time_step, "steps": steps, "save_every": steps},
            "negligible": dict(negligible or {}),
        }
        case = build_case(tables, "Reactor")
        system = ChemicalSystem(case.chemistry.database, case.chemistry.input, case.zone_numbers, solutions)
        for warning in dict.fromkeys(system.input_warnings):
            warnings.warn(warning, stacklevel=2)
        layout, self._system, self._time_step = system.layout, system, case.time.step
        table = np.array([system.initial_states[number] for number in case.zone_numbers]).T
        self._initial = table.take(np.searchsorted(case.zone_numbers, case.zones(world)), axis=1)
        self._columns = StateColumns(layout, self._initial)
        self._grid = case.grid
        self._solver = Solver(system, case.grid, case.time.step, world, _Unmetered())
        self._budget = Budget(layout, tolerance, negligible_amounts(case, layout), case.time.steps)
        learner = Learner(
            starting_model(None if model is None else Path(model), case, system),
            self._solver.made_up,
            lambda rows, work: split(world, rows, work),
            world.size,
            seed,
        )
        learner.model.tolerance = tolerance
        self._accelerated = AcceleratedChemistry(
            self._solver, self._budget, learner, InProcessInference(), _Unmetered(), True, seed, len(numbers)
        )
        self._accelerated.watch.close_step(self._initial, np.zeros(len(layout.reactants)), None, saved=True)
        self._twin_excess = np.zeros_like(self._initial[layout.solid])
        self._cell_steps = np.zeros(3, np.int64)
        self._threads = ThreadpoolController()

    @property
    def fields(self) -> tuple[str, ...]:
        """The name of each column: the solutes, their twins, the reactants, pH and pe."""
        return self._columns.names

    @property
    def mobile(self) -> slice:
        """The columns that transport must move."""
        return self._columns.mobile

    @property
    def estimated_error(self) -> float:
        """The largest so far in any amount, as a share of that amount's range."""
        return max(self._accelerated.watch.estimates.values())

    @property
    def cell_steps(self) -> dict[str, int]:
        """How many cell-steps so far were `exact`, `reused` and `surrogate`."""
        return dict(zip(("exact", "reused", "surrogate"), self._cell_steps.tolist(), strict=True))

    def initial_states(self) -> np.ndarray:
        """What the PHREEQC input leaves in each cell's zone."""
        return self._columns.joined(self._initial, self._initial)

    def solution(self, number: int) -> np.ndarray:
        """The `mobile` columns of a numbered solution, for boundaries and sources."""
        if number not in self._system.solutions:
            raise InputError(f"Reactor: solution {number} is unknown. List it in `solutions`.")
        return np.tile(self._system.solutions[number], 2)

    def save_model(self, path: str | os.PathLike[str]) -> None:
        """Keep what has been learned, for the `model` of a later reactor or run."""
        save_model(self._accelerated.learner.model, Path(path), World())

    def __call__(self, states: np.ndarray, dt: float) -> np.ndarray:
        """The states after `dt` seconds of reaction. The argument is left as it is."""
        if not 0 <= dt < np.inf:
            raise InputError(f"Reactor: dt is {dt}. Give a number of seconds from 0 up.")
        layout = self._system.layout
        columns, twin = self._columns.parted(states)
        twin[layout.solid] = np.maximum(twin[layout.solid] + self._twin_excess, 0.0)
        self._solver.step += 1
        before = columns.copy()
        if np.isclose(dt, self._time_step, rtol=1e-9, atol=0):
            with self._threads.limit(limits=1):
                twin = self._accelerate(columns, twin)
        else:
            self._solve(columns, twin, dt)
        self._check_balance(before, columns)
        self._twin_excess = twin[layout.solid] - columns[layout.solid]
        return self._columns.joined(columns, twin)

    def _check_balance(self, before: np.ndarray, after: np.ndarray) -> None:
        balance, step = self._solver.balance, self._solver.step
        old, new = (self._system.layout.inventory(columns.sum(axis=1)) for columns in (before, after))
        if (element := balance.close_step(new - old, old, before.shape[1])) is not None:
            fault = balance.fault_in_step(element, (new - old)[element], before, after, step, "chemistry")
            raise RunError(f"{fault}. {REMEDY}")

    def _accelerate(self, columns: np.ndarray, twin: np.ndarray) -> np.ndarray:
        """React `columns` in place, and return the twin, which equals them until a network is used."""
        accelerated, step = self._accelerated, self._solver.step
        if step > self._budget.steps:
            self._budget.steps = 2 * step
        if accelerated.twin:
            accelerated.twin = Twin(self._system.layout, twin)
        self._cell_steps += np.bincount(accelerated.advance(columns, step, True, True), minlength=3)
        return accelerated.twin.columns if accelerated.twin else columns

    def _solve(self, columns: np.ndarray, twin: np.ndarray, dt: float) -> None:
        """React in place for a time that nothing was learned for. The twin keeps its distance."""
        solver = Solver(self._system, self._grid, dt, World(), _Unmetered())
        solver.step, solver.chemistry = self._solver.step, self._solver.chemistry
        reacted = solver.own(columns.T, np.arange(columns.shape[1])).after.T
        twin += reacted - columns
        columns[:] = reacted
        self._cell_steps[0] += columns.shape[1]


class _Unmetered(Accounts):
    """The calling program's time and energy are its own affair."""

    def __init__(self) -> None:
        pass

    def phase(self, name: str) -> AbstractContextManager[None]:
        return nullcontext()
