"""The programs that solve a chemistry, and the rows through which the kernel steers them."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from surrogates.speciation import products, uniqueness
from surrogates.speciation.first_guess import COLD_STARTS, FirstGuess
from surrogates.speciation.integrator import Integrator
from surrogates.speciation.inventory import Inventory
from surrogates.speciation.newton import LAST_STEP, Newton
from surrogates.speciation.programs.assembly import Assembly, Program
from surrogates.speciation.programs.expressions import Graph, Value, clip, held, less, sqrt, where
from surrogates.speciation.residual import Equilibrium
from surrogates.speciation.tables import Tables
from surrogates.speciation.temperature import Temperature


class Task(IntEnum):
    """The programs."""

    LOAD = 0
    RESTART = 1
    SWEEP = 2
    LINEARISE = 3
    PIVOT = 4
    STEP = 5
    DAMP = 6
    RESULT = 7
    DETAILS = 8
    INTEGRATE = 9
    UPDATE = 10


class Signal(IntEnum):
    """The rows that the kernel reads or writes."""

    DT = 0
    TOLERANCE = 1
    TEMPERATURE = 2
    IS_NEW = 3
    IS_RUNNING = 4
    IS_COLD = 5
    IS_SWEEPING = 6
    IS_PIVOTING = 7
    IS_FAR = 8
    IS_MOVING = 9
    AWAITS_STAGE = 10
    HAS_CONVERGED = 11
    WORK = 12


class Rows(NamedTuple):
    """Places in the workspace."""

    signals: np.ndarray
    states: np.ndarray
    starts: np.ndarray
    """The warm start as it comes."""
    reacted: np.ndarray
    next_starts: np.ndarray
    details: np.ndarray
    """Whether the cell may have another equilibrium, if any cell can. Then the species, if asked for."""


def assemble(tables: Tables, with_species: bool) -> tuple[Assembly, Rows, bool]:
    """Also whether any cell can have more than one equilibrium."""
    graph = Graph()
    dt, tolerance, kelvin = graph.input(), graph.input(), graph.input()
    is_new, is_running, is_moving, awaits_stage, has_converged, work = (graph.variable() for _ in range(6))
    inventory, temperature = Inventory(tables, graph), Temperature(tables.temperatures, kelvin)
    equilibrium = Equilibrium(tables, graph, inventory, temperature)
    newton = Newton(graph, equilibrium)
    guess = FirstGuess(graph, newton)
    load, restart = Program(), guess.restart
    result, report, integrate, update = (Program(follows=newton.solved) for _ in range(4))

    # A warm start is the unknowns, the moles that they give each element, and the length of the first step.
    unknowns = [unknown.value for unknown in equilibrium.unknowns]
    old_moles = {c: graph.input() for c in guess.elements}
    is_warm = graph.input()
    starts = [is_warm, *unknowns, *old_moles.values()]
    next_starts = [1.0, *newton.final([*unknowns, *(equilibrium.held[c] for c in old_moles)])]

    amounts: list[Value] = []
    extents: list[Value] = []
    is_early: Value = 0.0
    if len(tables.kinetics.columns):
        integrator = Integrator(graph, newton, guess, tolerance)
        integrate.assign([is_running], [is_running - integrator.advance(integrate, awaits_stage)])
        integrator.start(load, is_new, dt)
        amounts, extents, is_early = (
            [*integrator.amounts],
            [*integrator.extents],
            less(0.0, integrator.remaining),
        )
        starts.append(integrator.first_length)
        next_starts.append(integrator.first_length)

    scalings = guess.scalings(dict(old_moles), inventory.initial, inventory.soluble)
    is_valid = held(inventory.is_valid * temperature.is_covered)
    entering = [(unknowns[c], unknowns[c] + scaling) for c, scaling in scalings.items()]
    entering += [(variable, 0.0) for variable in (*equilibrium.extents, newton.iterations, guess.cold_starts)]
    entering += [
        (work, 0.0),
        (has_converged, 0.0),
        (is_new, 0.0),
        (newton.is_coupled, 1.0),
        (is_running, is_valid),
    ]
    entering += [(guess.is_cold, is_valid * (1 - less(0.0, is_warm)))]
    load.assignments += [(variable, where(is_new, value, variable)) for variable, value in entering]
    newton.phases.restart(load, is_new)

    newton.prepare_step(is_running)
    # A stage needs its rates only to a small share of the tolerance.
    last_step = where(is_early, clip(0.3 * sqrt(tolerance), LAST_STEP / 10, 3e-3), LAST_STEP)
    converges = held(is_running * newton.converges(last_step))
    ends = held(converges * (1 - is_early))
    newton.step.assign(
        [is_running, is_moving, awaits_stage, has_converged, work],
        [
            is_running - ends,
            is_running - converges,
            converges - ends,
            has_converged + ends * equilibrium.is_valid * newton.phases.keep_equalities,
            work + is_running,
        ],
    )

    gives_up = held(newton.take_step(update, is_moving))
    restarts = gives_up * less(guess.cold_starts, COLD_STARTS)
    update.assign([guess.is_cold, is_running], [restarts, is_running - gives_up + restarts])

    def outputs(program: Program, values: list[Value]) -> list:
        program.assign(variables := [graph.variable() for _ in values], values)
        return variables

    reacted = outputs(result, products.reacted_state(newton, amounts, extents))
    hints = outputs(result, next_starts)
    doubts = uniqueness.doubts(newton)
    details = outputs(report, doubts + (products.speciation(newton) if with_species else []))
    signals = [
        dt,
        tolerance,
        kelvin,
        is_new,
        is_running,
        guess.is_cold,
        guess.sweeps,
        newton.phases.is_changing,
    ]
    signals += [newton.is_far, is_moving, awaits_stage, has_converged, work]
    assembly = Assembly(
        graph, [load, restart, guess.sweep, *newton.solved, newton.damp, result, report, integrate, update]
    )
    return (
        assembly,
        Rows(*map(assembly.rows_of, (signals, inventory.inputs, starts, reacted, hints, details))),
        bool(doubts),
    )
