"""The engine orders the sources, draws audits, deals cells among ranks and takes all collective decisions.

    transported cells -> reuse -> network -> compiled solver -> PHREEQC -> new states

Each source answers the cells that it can, and passes on the rest. The solvers behind a source audit it before
its states are kept. Every branch that holds a collective call depends on numbers that all ranks have been
sent.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial

import numpy as np

from poet_coupling.chemistry import ChemicalSystem
from poet_coupling.errors import RunError
from poet_coupling.parallel import World
from poet_coupling.parallel.dealing import deal, split
from poet_coupling.reaction import failures, policy
from poet_coupling.reaction.auditor import Auditor
from poet_coupling.reaction.balance import MassBalance
from poet_coupling.reaction.estimate import ErrorEstimate
from poet_coupling.reaction.ledger import Ledger
from poet_coupling.reaction.source import NO_CELLS, Batch, Proposal, Source, Verdict
from poet_coupling.reaction.sources.exact import Exact
from poet_coupling.reaction.teacher import Teacher
from poet_coupling.results.checkpoint import Shared
from surrogates.budget import Budget
from surrogates.columns import extremes
from surrogates.samples import Samples

_PART = 65536  # The most cells of a rank that pass the sources at once, which bounds the memory.
_AUDIT_ROUNDS = 3
_CANDIDATES = 3000  # Declined cells, over all ranks, among which a source may choose its samples.
_CHECK_SECONDS = 0.01  # What the error estimate may spend on solves in a step, on each rank.


class Engine:
    """`sources` come before PHREEQC, which is always the last. All methods but `save` are collective."""

    def __init__(
        self,
        system: ChemicalSystem,
        sources: Sequence[Source],
        columns: np.ndarray,
        budget: Budget,
        balance: MassBalance,
        world: World,
        wishes: policy.Wishes,
        seed: int,
        phase: Callable[[str], AbstractContextManager[None]],
        notify: Callable[[str], None],
    ) -> None:
        self.system, self.layout, self.budget, self.world = system, system.layout, budget, world
        self.exact = Exact(system)
        self.sources = [*sources, self.exact]
        self.estimate, self.ledger = ErrorEstimate(budget), Ledger(self.sources, len(system.rocks))
        self.answered_by = np.zeros(columns.shape[1], np.int8)
        """The place among the sources of the one that gave each cell its latest state."""
        self.barred: dict[str, dict[int, str]] = {source.name: {} for source in self.sources}
        """For each source, the rocks that it may not serve, and why."""
        self.audits = self.failed_audits = 0
        self._balance, self._wishes, self._phase, self._notify = balance, wishes, phase, notify
        self._auditor, self._rng = Auditor(system), np.random.default_rng([seed, world.rank])
        self._rocks = columns[self.layout.rock].astype(np.int32)
        self._cells_by_rock = world.sum(np.bincount(self._rocks, minlength=len(system.rocks)))
        self._prepared = {source.name: np.zeros(len(system.rocks), bool) for source in sources}
        self._serves = {
            source.name: np.full(len(system.rocks), source is self.exact) for source in self.sources
        }
        self._behind = [self._teacher(self.sources[place + 1 :]) for place in range(len(sources))]
        self._learning = policy.Learning()
        self._plan: policy.Plan | None = None
        self._before, self._origins = np.empty_like(columns), np.arange(columns.shape[1])
        self._audited, self._step, self._counted = np.zeros(self.layout.pe), 0, self.ledger.cell_steps.copy()
        self._close_ranges(columns, columns, is_saved=True)

    def react(
        self, columns: np.ndarray, dt: float, step: int, is_saved: bool, observed: np.ndarray = NO_CELLS
    ) -> None:
        """React this rank's cells in place. If saved or observed, a cell's pH and pe are its water's own."""
        self._before[:], self._step, self._counted = columns, step, self.ledger.cell_steps.copy()
        batch = Batch(self._before, columns, dt, is_saved, self.budget)
        self._take_up(self._plan or self._decide(step - 1), batch)
        parts = -(-int(self.world.max(np.array(len(self._rocks)))) // _PART)
        for cells in (
            np.array_split(np.arange(len(self._rocks)), parts) if parts > 1 else [np.arange(len(self._rocks))]
        ):
            self._answer(0, batch, cells, observed)
        self._close_step(batch)

    @property
    def is_exact(self) -> bool:
        """Whether PHREEQC is the only source."""
        return len(self.sources) == 1

    @property
    def were_exact(self) -> np.ndarray:
        """Whether PHREEQC gave each cell its latest state."""
        return self.answered_by == len(self.sources) - 1

    def abandon_step(self, undone: np.ndarray) -> None:
        """A step has failed, and the cells are changed back by so much."""
        self.estimate.shift(undone)
        self.ledger.pending[:], self.ledger.cell_steps = 0, self._counted

    def solve(self, states: np.ndarray, dt: float) -> Samples | None:
        """Solve states that all ranks hold and that are no cell's. None if any cannot be solved."""
        teacher = self._behind[0] if self._behind else self._teacher(self.sources)
        samples = Samples(self.layout, split(self.world, states, lambda own: teacher(own, dt).rows))
        return samples if np.isfinite(samples.after).all() else None

    def solved_samples(self, columns: np.ndarray) -> Samples:
        """Cells of all ranks that the solvers have just answered, given this rank's new states."""
        solved = np.flatnonzero(np.array([source.solves for source in self.sources])[self.answered_by])
        count = int(np.ceil(_CANDIDATES * len(solved) / max(self.ledger.solved.sum(), _CANDIDATES)))
        cells = self._rng.choice(solved, min(count, len(solved)), replace=False)
        rows = np.column_stack(
            [self._before.T[cells], columns.T[cells], self.ledger.exact_seconds[self._rocks[cells]]]
        )
        return Samples(self.layout, self.world.concatenate(rows))

    def save(self) -> tuple[dict[str, np.ndarray], dict[str, Shared]]:
        """Columns of this rank's cells, and what all ranks share, each by name."""
        record = {
            "cell steps": self.ledger.cell_steps,
            "differences": dict(zip(self.layout.fields, self.estimate.differences.tolist(), strict=False)),
            "barred": {name: list(rocks.items()) for name, rocks in self.barred.items()},
            "learning": list(self._learning),
        }
        shared: dict[str, Shared] = {"engine": json.dumps(record), "ranges": self.budget.state}
        return self.estimate.save(), shared | {
            name: part for s in self.sources for name, part in s.save().items()
        }

    def restore(
        self, cells: np.ndarray, columns: Mapping[str, np.ndarray], shared: Mapping[str, Shared]
    ) -> None:
        """`cells` are the restored states. Whatever the rest lacks starts afresh."""
        record = json.loads(str(shared["engine"]))
        self.ledger.cell_steps |= record["cell steps"]
        self.estimate.restore(record.get("differences", {}), columns, cells)
        self.barred |= {name: dict(rocks) for name, rocks in record.get("barred", {}).items()}
        self._learning = policy.Learning(*record.get("learning", ()))
        if np.shape(shared.get("ranges", ())) == self.budget.state.shape:
            self.budget.state = np.asarray(shared["ranges"])
        self._close_ranges(cells, cells, is_saved=False)
        for source in self.sources:
            source.restore(shared)

    def _answer(self, place: int, batch: Batch, cells: np.ndarray, observed: np.ndarray) -> None:
        """Give the cells their new states, from the source at this place or those behind it."""
        source, serves = self.sources[place], self._serves[self.sources[place].name]
        if not (serves.any() and source.is_ready(batch.dt)):
            return self._answer(place + 1, batch, cells, observed)
        if not self.world.max(np.array(len(cells))):
            return None
        offered = cells if serves.all() else cells[serves[self._rocks[cells]]]
        if len(observed) and not source.solves:
            offered = offered[~np.isin(offered, observed, kind="table")]
        self.answered_by[cells] = -1
        with self._phase(source.phase):
            request = source.submit(batch, offered)
            solve = partial(source.solve, dt=batch.dt)
            solved = np.empty(0) if request.work is None else deal(self.world, request.work, solve)
        if source is self.exact:
            return self._finish(batch, cells, self.exact.collect(batch, solved))
        if request.cells is not None:
            self._answer(place + 1, batch, request.cells, observed)
        with self._phase(source.phase):
            self._keep(place, batch, self._audited_proposal(place, batch, solved))
            if source.is_inexact:
                self.estimate.follow(batch, source.perturb)
        return self._answer(place + 1, batch, cells[self.answered_by[cells] < 0], observed)

    def _audited_proposal(self, place: int, batch: Batch, solved: np.ndarray) -> Proposal:
        source = self.sources[place]
        proposal = source.collect(batch, solved)
        for _ in range(_AUDIT_ROUNDS if source.solves or source.is_inexact else 0):
            cost = self.ledger.exact_seconds if source.solves else self.ledger.solver_seconds
            chosen = self._draw(proposal, source.audits(len(proposal.cells), float(cost.max())))
            audited = np.concatenate([proposal.cells[chosen], proposal.novel])
            audits = self._behind[place](batch.before.T[audited], batch.dt)
            if source.solves:
                chosen = np.concatenate([chosen, np.searchsorted(proposal.cells, proposal.novel)])
                proposal = self._without_barred(
                    source, proposal, self._check(place, proposal.states.T[chosen], audits, batch.dt)
                )
            audits = Samples(self.layout, self.world.concatenate(audits.rows[~np.isnan(audits.after[:, 0])]))
            if source.is_inexact:
                self.budget.include(audits)
            verdict = int(self.world.max(np.array(source.observe(batch, audits))))
            self.audits, self.failed_audits = (
                self.audits + len(audits),
                self.failed_audits + (verdict == Verdict.FAILED),
            )
            if verdict != Verdict.STANDS:
                proposal = source.collect(batch, solved)
            if verdict != Verdict.FAILED:
                break
        return proposal

    def _check(self, place: int, proposed: np.ndarray, audits: Samples, dt: float) -> bool:
        """Hold a solver to its audits, and bar it from each rock in which it fails. True if it does."""
        source = self.sources[place]
        teachers = self._teacher([source]), self._behind[place]
        differences, faults = self._auditor.compare(proposed, audits, dt, self.budget, teachers)
        self._audited = np.maximum(self._audited, differences)
        is_solved = ~np.isnan(audits.after[:, 0])
        self.ledger.record(-1, audits.before[is_solved, self.layout.rock], audits.seconds[is_solved])
        if not self.world.max(np.array(len(faults))):
            return False
        for text in self.world.texts(json.dumps(list(faults.items()))):
            for rock, fault in json.loads(text):
                self.failed_audits += rock not in self.barred[source.name]
                self._bar(source, rock, f"in an audit of step {self._step}, {fault}")
        return True

    def _without_barred(self, source: Source, proposal: Proposal, has_failed: bool) -> Proposal:
        if not has_failed:
            return proposal
        kept = self._serves[source.name][self._rocks[proposal.cells]]
        return Proposal(
            proposal.cells[kept],
            proposal.states[:, kept],
            np.broadcast_to(proposal.seconds, kept.shape)[kept],
        )

    def _bar(self, source: Source, rock: int, reason: str) -> None:
        if self.barred[source.name].setdefault(rock, reason) is reason:
            zone = self.system.rocks[rock].number
            self._notify(
                f"PHREEQC takes over zone {zone} and those like it from the {source.name} solver: {reason}."
            )
        self._serves[source.name][rock] = False

    def _draw(self, proposal: Proposal, count: int) -> np.ndarray:
        """Places among the proposed cells, each as likely as its weight."""
        if not len(proposal.cells):
            return NO_CELLS
        shares = np.cumsum(np.broadcast_to(proposal.weights, proposal.cells.shape))
        drawn = np.searchsorted(shares, shares[-1] * self._rng.random(count))
        return np.unique(drawn) if count > 1 else drawn

    def _keep(self, place: int, batch: Batch, proposal: Proposal) -> None:
        cells = proposal.cells
        batch.after[:, slice(None) if len(cells) == len(self._rocks) else cells] = proposal.states
        self.answered_by[cells] = place
        self.ledger.record(place, self._rocks[cells], proposal.seconds)
        if proposal.origins is not None and self.estimate.perturbed is not None:
            self._origins[cells] = proposal.origins

    def _finish(self, batch: Batch, cells: np.ndarray, proposal: Proposal) -> None:
        """Keep PHREEQC's states. A solve that fails for good, or loses mass, ends the run on all ranks."""
        leak = self._balance.fault_in_solves(
            batch.before.T[proposal.cells], proposal.states.T, proposal.cells, self._step
        )
        any_failed, any_leak = self.world.max(np.array([len(self.exact.failed), len(leak)]))
        if any_failed:
            cause = self._first(self.system.module.last_error)
            words = (
                failures.unsolved(
                    self.layout, batch.before[:, cell], self._balance.place(cell), self._step, cause
                )
                for cell in self.exact.failed
            )
            raise RunError(self._first(next(words, "")))
        if any_leak:
            raise RunError(f"{self._first(leak)}. {failures.REMEDY}")
        self._keep(len(self.sources) - 1, batch, proposal)

    def _close_step(self, batch: Batch) -> None:
        self.ledger.close_step(self.world.sum(self.ledger.pending))
        if self.is_exact:
            return
        solve, most = (
            partial(self._behind[0], dt=batch.dt),
            int(_CHECK_SECONDS / self.ledger.solver_seconds.max()) + 1,
        )
        distances = self.estimate.react(batch, self._origins, solve, most)
        distances, audited = self._close_ranges(
            batch.before, batch.after, batch.is_saved, distances, self._audited
        )
        self.estimate.close_step(distances, audited, batch.is_saved)
        if self.estimate.perturbed is not None:
            self._origins = np.arange(len(self._rocks))
            self.budget.tighten(self.estimate.outlook(self._step))
        self._plan = self._decide(self._step)
        if self._plan.fit:
            samples = self.solved_samples(batch.after)
            with self._phase("training"):
                for source in self.sources:
                    source.learn(batch, samples, partial(split, self.world))

    def _close_ranges(
        self, before: np.ndarray, after: np.ndarray, is_saved: bool, *more: np.ndarray
    ) -> np.ndarray:
        """Tell the budget the ranges and the largest changes. Returns the largest `more` of all ranks."""
        own = np.vstack([extremes(before, after, self.layout.pe), *more])
        largest = self.world.max(own)
        amounts = slice(self.layout.amounts)
        self.budget.close_step(
            np.array([-largest[0, amounts], largest[1, amounts]]), largest[2, self.layout.solid], is_saved
        )
        return largest[3:]

    def _decide(self, step: int) -> policy.Plan:
        ledger, prices = self.ledger, (source.training_seconds(self.world.size) for source in self.sources)
        costs = policy.Costs(
            step=step,
            steps_left=self.budget.steps - step,
            cells=self._cells_by_rock,
            exact_seconds=ledger.exact_seconds,
            solver_seconds=ledger.solver_seconds,
            solved=ledger.solved,
            reused=ledger.cells("reused"),
            predicted=ledger.cells("network"),
            fit_seconds=next((price for price in prices if price is not None), None),
        )
        plan, self._learning = policy.plan(
            self._wishes, costs, self.estimate.outlook(step).max(), self._learning
        )
        if self.world.size > 1:  # Ranks on other processors may round otherwise, so the first one decides.
            flags = self.world.stack(np.r_[plan.reused, plan.fit, plan.network, plan.compiled])[0]
            network, compiled = np.split(flags[2:], 2)
            plan = policy.Plan(bool(flags[0]), network, compiled, bool(flags[1]))
        return plan

    def _take_up(self, plan: policy.Plan, batch: Batch) -> None:
        """Let each source serve the rocks of the plan, once it is ready for them and has passed its trial."""
        for place, source in enumerate(self.sources[:-1]):
            serves, prepared = self._serves[source.name], self._prepared[source.name]
            serves[:] = getattr(plan, source.name, True)
            serves[list(self.barred[source.name])] = False
            for rock in np.flatnonzero(serves & ~prepared).tolist():
                prepared[rock] = True
                if reason := self._first(source.prepare(rock)):
                    self._bar(source, rock, reason)
                elif source.solves:
                    states = self._auditor.trial_states(rock)[self.world.rank :: self.world.size]
                    proposed = self._teacher([source])(states, batch.dt).after
                    self._check(place, proposed, self._behind[place](states, batch.dt), batch.dt)
        if self.estimate.perturbed is not None and not plan.network.any():
            self.estimate.stop_following()
            self._notify(
                f"From step {self._step} the solvers take over from the networks, for cost or accuracy."
            )

    def _teacher(self, sources: Sequence[Source]) -> Teacher:
        return Teacher(self.layout, sources, lambda source: self._serves[source.name], self._phase)

    def _first(self, text: str) -> str:
        return next(filter(None, self.world.texts(text)), "")
