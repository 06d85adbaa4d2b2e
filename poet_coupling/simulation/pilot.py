"""Training a model ahead of time, by running the case on grids that are cheap enough."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits

from poet_coupling.case import Case
from poet_coupling.case.coarsening import coarsen
from poet_coupling.parallel import World
from poet_coupling.parallel.dealing import split
from poet_coupling.reaction.assembly import Choice, negligible_amounts, network_of
from poet_coupling.reaction.engine import Engine
from poet_coupling.reaction.policy import Wishes
from poet_coupling.reports import Accounts
from poet_coupling.results.storage import together
from poet_coupling.simulation.memory import refuse_oversized
from poet_coupling.simulation.setup import chemical_system, save_model, starting_model
from poet_coupling.simulation.simulation import Simulation
from surrogates.state.samples import Samples
from training.accuracy import Accuracy, held_out_accuracy
from training.learner import Learner

PILOT_CELL_STEPS = 5e6
_MARGIN = 0.7  # Training aims below the tolerance, so that a frozen model rejects little.


@dataclass(frozen=True)
class Training:
    """What `train_model` reached, and what that cost."""

    accuracy: list[Accuracy]
    held_out: int
    solved_share: float
    solves: int
    fits: int
    wall_s: float
    fitting_s: float


def train_model(
    case: Case,
    path: Path,
    tolerance: float,
    seed: int,
    world: World,
    say: Callable[[str], None],
    started: float,
) -> Training:
    """Learn on a coarse grid and then a fine one, so as to fit neither alone; then test it frozen."""
    with together(world, case.path):
        system = chemical_system(case)
        negligible_amounts(case, system.layout)
    model = starting_model(None, case, system)
    factor = max(1.0, (case.grid.count * case.time.steps / PILOT_CELL_STEPS) ** (1 / len(case.grid.cells)))
    fine, coarse = (coarsen(case, factor) if factor > 1 else case), coarsen(case, 2 * factor)
    refuse_oversized(fine, system.layout, True, world)
    solves, fits = 0, 0

    def pilot(grid_case: Case, learning: bool) -> tuple[Engine, Learner]:
        nonlocal solves, fits
        say(f"{'Learning' if learning else 'Testing'} on {' x '.join(map(str, grid_case.grid.cells))} cells")
        choice = Choice(
            chemistry="surrogate",
            tolerance=tolerance * _MARGIN if learning else tolerance,
            seed=seed + solves,
            model=model,
            learns=learning,
            wishes=Wishes(networks=True, training=True),
            phase=accounts.phase,
        )
        simulation = Simulation(grid_case, system, world, choice)
        while simulation.step < case.time.steps:
            simulation.advance()
        engine, network = simulation.engine, network_of(simulation.engine)
        assert network is not None
        if learning:
            with accounts.phase("training"):
                samples = engine.solved_samples(simulation.columns)
                network.learner.refit(samples, engine.budget, partial(split, world), is_last=True)
        solves += engine.audits + engine.ledger.solved_cell_steps
        fits += network.learner.fits
        return engine, network.learner

    with threadpool_limits(1), Accounts(world, started) as accounts:
        pilot(coarse, learning=True)
        pilot(fine, learning=True)
        engine, learner = pilot(fine, learning=False)
        save_model(model, path, world)
        unseen = Samples.joined(system.layout, learner.unseen)
        return Training(
            accuracy=held_out_accuracy(model, unseen, engine.budget.allowance()),
            held_out=len(unseen),
            solved_share=engine.ledger.solved_cell_steps / sum(engine.ledger.cell_steps.values()),
            solves=solves,
            fits=fits,
            fitting_s=accounts.summary()["phases_s"]["training"],
            wall_s=time.perf_counter() - started,
        )
