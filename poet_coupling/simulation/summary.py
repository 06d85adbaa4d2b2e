"""The figures of a finished run."""

import json
from collections import Counter
from functools import partial
from typing import Any

import numpy as np

from poet_coupling.reaction.assembly import network_of
from poet_coupling.reaction.sources.network import Network
from poet_coupling.simulation.simulation import Simulation
from surrogates.state.layout import CHARGE
from surrogates.state.samples import ROUNDING

_REPEATED_SOLVES = 4


def summarise(simulation: Simulation) -> dict[str, Any]:
    """Collective. Counts of cell-steps cover the whole run, and the other counts the part since a resume."""
    world, engine = simulation.world, simulation.engine
    counts = dict.fromkeys(("exact", "reused", "compiled", "network"), 0) | engine.ledger.cell_steps
    summary: dict[str, Any] = {
        "ranks": world.size,
        "cells": simulation.case.grid.count,
        "steps": simulation.step,
        "repeats": 0,
        "cell_steps": sum(counts.values()),
        **{f"{name}_cell_steps": count for name, count in counts.items()},
        "surrogate_cell_steps": counts["compiled"] + counts["network"],
        "offloaded_cell_steps": 0,
        "estimated_error": 0.0,
        "mass_balance_error": simulation.mass_balance_error(),
    }
    if not engine.is_exact:
        summary |= _acceleration(simulation)
    if network := network_of(engine):
        summary |= _networks(network, simulation)
    solves, retried = world.sum(np.array([engine.exact.solved, engine.exact.chemistry.retried])).tolist()
    return summary | {"exact_solves": solves, "retried_solves": retried, "warnings": _warnings(simulation)}


def _acceleration(simulation: Simulation) -> dict[str, Any]:
    engine, rocks = simulation.engine, simulation.system.rocks
    errors = engine.estimate.errors
    return {
        "tolerance": engine.budget.tolerance,
        "estimated_error": max(errors.values()),
        "estimated_errors": errors,
        "estimated_ph_difference": float(engine.estimate.differences[simulation.layout.ph]),
        "phreeqc_noise": _noise(simulation),
        "fits": 0,
        "audits": engine.audits,
        "failed_audits": engine.failed_audits,
        "refused_by": {},
        "saved_s": {name: saved for name, saved in engine.ledger.saved_seconds.items() if saved},
        "left_to_phreeqc": {
            str(rocks[rock].number): reason
            for rock, reason in engine.roster.barred.get("compiled", {}).items()
        },
    }


def _networks(network: Network, simulation: Simulation) -> dict[str, Any]:
    names = [*simulation.layout.fields, "new states"]
    names[CHARGE] = "electrons"
    *refusals, offloaded = simulation.world.sum(np.append(network.refusals, network.offloaded)).tolist()
    causes = sorted(zip(names, refusals, strict=True), key=lambda cause: -cause[1])
    return {
        "offloaded_cell_steps": offloaded,
        "fits": network.learner.fits,
        "refused_by": {name: count for name, count in causes if count},
    }


def _noise(simulation: Simulation) -> float:
    """How far two exact runs may differ: solves repeated from other first guesses, as a random walk.

    They also differ by the rounding of H, which sets pe wherever nothing buffers it. And a difference that
    the audits let pass can exceed the tolerance only if it lies within the -tol of PHREEQC's kinetics.
    """
    engine, layout, columns = simulation.engine, simulation.layout, simulation.columns
    spread = np.linspace(0, columns.shape[1] - 1, min(_REPEATED_SOLVES, columns.shape[1])).astype(int)
    states, solve = columns.T[spread], partial(engine.exact.solve, dt=simulation.case.time.step)
    rounded = states[::-1].copy()
    rounded[:, layout.fields.index("H")] += ROUNDING
    differences = np.nan_to_num(abs(solve(states) - solve(rounded)[::-1]))[:, : layout.amounts]
    walk = differences.max(axis=0, initial=0.0) * np.sqrt(engine.budget.steps)
    walk = simulation.world.max(np.maximum(walk, engine.auditor.errors(simulation.step)[: layout.amounts]))
    return float(
        np.delete(np.maximum(walk - engine.budget.negligible, 0) / engine.budget.scales, CHARGE).max()
    )


def _warnings(simulation: Simulation) -> dict[str, int]:
    system = simulation.system
    total = Counter(system.input_warnings)
    for text in simulation.world.texts(json.dumps(system.module.warnings)):
        total.update(json.loads(text))
    return dict(total.most_common())
