"""The engine orders the sources, draws audits, deals cells among ranks and takes all collective decisions.

    transported cells -> reuse -> network -> compiled solver -> PHREEQC -> new states

Each source answers the cells that it can, and passes on the rest. The solvers behind a source audit it before
its states are kept. Every branch that holds a collective call depends on numbers that all ranks have been
sent.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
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
from poet_coupling.reaction.roster import Roster
from poet_coupling.reaction.source import NO_CELLS, Batch, Proposal, Source, Verdict
from poet_coupling.reaction.sources.exact import Exact
from poet_coupling.results.checkpoint import Shared
from surrogates.budget import Budget
from surrogates.state.columns import extremes
from surrogates.state.samples import Samples

_PART = 65536  # The most cells of a rank that pass the sources at once, which bounds the memory.
_AUDIT_ROUNDS = 3
_CANDIDATES = 3000  # Declined cells, over all ranks, among which a source may choose its samples.
_CHECK_SECONDS = 0.01  # What the error estimate may spend on solves in a step, on each rank.


class Engine:
    """`sources` come before PHREEQC, which is always the last. Only `save` and `solve` are not collective."""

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
        self.roster = Roster(system, self.sources, phase, notify)
        self.answered_by = np.zeros(columns.shape[1], np.int8)
        """The place among the sources of the one that gave each cell its latest state."""
        self.audits = self.failed_audits = 0
        self._balance, self._wishes, self._phase, self._notify = balance, wishes, phase, notify
        self.auditor = Auditor(system, self.roster, budget)
        self._rng = np.random.default_rng([seed, world.rank])
        self._rocks = columns[self.layout.rock].astype(np.int32)
        self._cells_by_rock = world.sum(np.bincount(self._rocks, minlength=len(system.rocks)))
        self._parts = np.array_split(
            np.arange(len(self._rocks)), -(-world.max(np.array(len(self._rocks))) // _PART)
        )
        self._learning = policy.Learning()
        self._plan: policy.Plan | None = None
        self._before, self._origins = np.empty_like(columns), np.arange(columns.shape[1])
        self._followed = columns
        """The cells as far into the step as the error estimate's copy is."""
        self._step, self._open_steps, self._counted = 0, 0, self.ledger.cell_steps.copy()
        self._is_provisional = False
        self._close_ranges(columns, columns, is_saved=True)

    def react(
        self,
        columns: np.ndarray,
        dt: float,
        step: int,
        is_saved: bool,
        observed: np.ndarray = NO_CELLS,
        is_provisional: bool = False,
    ) -> bool:
        """React this rank's cells in place. If saved or observed, a cell's pH and pe are its water's own.

        The audits of provisional steps wait for the next one that is not. False if one fails: then call
        `go_back`, and repeat all those steps.
        """
        self._before[:], self._followed, self._step = columns, self._before, step
        batch = Batch(self._before, columns, dt, is_saved, self.budget)
        if not self._open_steps:
            self._counted = self.ledger.cell_steps.copy()
            self._take_up(self._plan or self._decide(batch, step - 1), batch)
        self._open_steps, self._is_provisional = self._open_steps + 1, is_provisional
        for cells in self._parts:
            self._answer(0, batch, cells, observed)
        if is_provisional:
            return True
        if is_vouched := self._audit_solvers(dt):
            self._close_steps(batch)
        return is_vouched

    @property
    def steps_per_audit(self) -> int:
        """How many steps to take before one that is not provisional."""
        return self._plan.steps if self._plan else 1

    @property
    def is_exact(self) -> bool:
        """Whether PHREEQC is the only source."""
        return len(self.sources) == 1

    @property
    def were_exact(self) -> np.ndarray:
        """Whether PHREEQC gave each cell its latest state."""
        return self.answered_by == len(self.sources) - 1

    def go_back(self, columns: np.ndarray) -> None:
        """Forget the latest step and the provisional ones before it. The cells were these before them."""
        self.estimate.shift(columns - self._followed)
        self.auditor.forget()
        self.ledger.pending[:], self.ledger.cell_steps, self._open_steps = 0, self._counted, 0

    def solve(self, states: np.ndarray, dt: float) -> Samples:
        """Solve states that are no cell's, on this rank alone. One that cannot be solved gives NaN."""
        return self.roster.behind[self.sources[0]](states, dt)

    def solved_samples(self, columns: np.ndarray) -> Samples:
        """Cells of all ranks that the solvers have just answered, given this rank's new states."""
        solved = np.flatnonzero(np.array([source.solves for source in self.sources])[self.answered_by])
        count = int(np.ceil(_CANDIDATES * len(solved) / max(self.ledger.solved.sum(), _CANDIDATES)))
        cells = self._rng.choice(solved, min(count, len(solved)), replace=False)
        rows = np.column_stack(
            [self._before.T[cells], columns.T[cells], self.ledger.solver_seconds[self._rocks[cells]]]
        )
        return Samples(self.layout, self.world.concatenate(rows))

    def save(self) -> tuple[dict[str, np.ndarray], dict[str, Shared]]:
        """Columns of this rank's cells, and what all ranks share, each by name."""
        record = {
            "cell steps": self.ledger.cell_steps,
            "differences": dict(zip(self.layout.fields, self.estimate.differences.tolist(), strict=False)),
            "barred": {name: list(rocks.items()) for name, rocks in self.roster.barred.items()},
            "learning": list(self._learning),
        }
        shared: dict[str, Shared] = {"engine": json.dumps(record), "ranges": self.budget.state}
        for source in self.sources:
            shared |= source.save()
        return self.estimate.save(), shared

    def restore(
        self, cells: np.ndarray, columns: Mapping[str, np.ndarray], shared: Mapping[str, Shared]
    ) -> None:
        """`cells` are the restored states. Whatever the rest lacks starts afresh."""
        record = json.loads(str(shared["engine"]))
        self.ledger.cell_steps |= record["cell steps"]
        self.estimate.restore(record.get("differences", {}), columns, cells)
        self.roster.barred |= {name: dict(rocks) for name, rocks in record.get("barred", {}).items()}
        self._learning = policy.Learning(*record.get("learning", ()))
        if np.shape(shared.get("ranges", ())) == self.budget.state.shape:
            self.budget.state = np.asarray(shared["ranges"])
        self._close_ranges(cells, cells, is_saved=False)
        for source in self.sources:
            source.restore(shared)

    def _answer(self, place: int, batch: Batch, cells: np.ndarray, observed: np.ndarray) -> None:
        """Give the cells, which ascend, their new states from the source at this place or those behind it."""
        source, serves = self.sources[place], self.roster.serves[self.sources[place]]
        serving = np.count_nonzero(serves)
        if not (serving and source.is_ready(batch.dt)):
            return self._answer(place + 1, batch, cells, observed)
        if not self.world.any(bool(len(cells))):
            return None
        offered, withheld = cells, NO_CELLS
        if serving < len(serves) or (len(observed) and not source.solves):
            is_offered = serves[self._rocks[cells]]
            if len(observed) and not source.solves:
                is_offered &= ~np.isin(cells, observed, kind="table")
            offered, withheld = cells[is_offered], cells[~is_offered]
        self.answered_by[cells] = -1
        with self._phase(source.phase):
            request = source.submit(batch, offered)
            solve = partial(source.solve, dt=batch.dt)
            solved = np.empty(0) if request.work is None else deal(self.world, request.work, solve)
            if request.cells is not None:
                self._answer(place + 1, batch, np.sort(np.concatenate([request.cells, withheld])), observed)
            proposal = source.collect(batch, solved)
            if source is self.exact:
                self._check_exact(batch, proposal)
            elif source.solves:
                audited = self._draw(source, proposal, self.ledger.exact_seconds)
                places = np.concatenate([audited, proposal.novel])
                if len(self.system.rocks) > 1 and not self._is_provisional:
                    places = self._with_each_rock(proposal, places)
                self.auditor.note(
                    source, self._step, batch.before.T[proposal.cells[places]], proposal.states.T[places]
                )
            elif source.is_inexact:
                proposal = self._audit_inexact(source, batch, proposal, solved)
                if self.estimate.perturbed is not None or self.world.any(bool(len(proposal.cells))):
                    self.estimate.follow(batch, source.perturb)
            self._keep(place, batch, proposal)
        if source is not self.exact:
            left = cells[self.answered_by[cells] < 0] if len(proposal.cells) < len(cells) else NO_CELLS
            self._answer(place + 1, batch, left, observed)
        return None

    def _audit_inexact(
        self, source: Source, batch: Batch, proposal: Proposal, solved: np.ndarray
    ) -> Proposal:
        """The source sees the audits of all ranks, and may then propose otherwise."""
        for _ in range(_AUDIT_ROUNDS):
            drawn = proposal.cells[self._draw(source, proposal, self.ledger.solver_seconds)]
            cells = np.concatenate([drawn, proposal.unexplored])
            own = self.roster.behind[source](batch.before.T[cells], batch.dt)
            audits = Samples(self.layout, self.world.concatenate(own.rows[~np.isnan(own.after[:, 0])]))
            self.budget.include(audits)
            verdict = int(self.world.max(np.array(source.observe(batch, audits))))
            self.audits += len(audits)
            self.failed_audits += verdict == Verdict.FAILED
            if verdict != Verdict.STANDS:
                proposal = source.collect(batch, solved)
            if verdict != Verdict.FAILED:
                break
        return proposal

    def _audit_solvers(self, dt: float) -> bool:
        """Solve what has been noted for audit, and bar a solver from each rock in which it fails."""
        if self.is_exact:
            return True
        audits, faults = self.auditor.settle(dt)
        self.ledger.record(-1, audits.before[:, self.layout.rock], audits.seconds)
        count, fault_count = self.world.sum(np.array([len(audits), len(faults)])).tolist()
        self.audits, self.failed_audits = self.audits + count, self.failed_audits + fault_count
        if fault_count:
            by_name = {source.name: source for source in self.sources}
            for text in self.world.texts(json.dumps(faults)):
                for name, rock, fault in json.loads(text):
                    self.roster.bar(by_name[name], rock, fault)
        return not fault_count

    def _draw(self, source: Source, proposal: Proposal, seconds: np.ndarray) -> np.ndarray:
        """Places among the proposed cells to audit, each as likely as its weight."""
        if not len(proposal.cells):
            return NO_CELLS
        count = source.audits(len(proposal.cells), float(seconds.max()))
        if proposal.weights is None:
            return self._rng.choice(len(proposal.cells), min(count, len(proposal.cells)), replace=False)
        shares = proposal.weights.cumsum()
        drawn = shares.searchsorted(shares[-1] * self._rng.random(count))
        return np.unique(drawn) if count > 1 else drawn

    def _with_each_rock(self, proposal: Proposal, places: np.ndarray) -> np.ndarray:
        """Add a cell of each rock that the places lack, so that no small zone goes unaudited."""
        rocks = self._rocks[proposal.cells]
        lacking = np.setdiff1d(np.flatnonzero(np.bincount(rocks)), rocks[places])
        return np.array(
            [*places, *(self._rng.choice(np.flatnonzero(rocks == rock)) for rock in lacking)], int
        )

    def _keep(self, place: int, batch: Batch, proposal: Proposal) -> None:
        cells = proposal.cells
        batch.after[:, slice(None) if len(cells) == len(self._rocks) else cells] = proposal.states
        self.answered_by[cells] = place
        self.ledger.record(place, self._rocks[cells], proposal.seconds)
        if proposal.wasted:
            self.ledger.record_waste(place, self._rocks[proposal.wasted[0]], proposal.wasted[1])
        if proposal.origins is not None and self.estimate.perturbed is not None:
            self._origins[cells] = proposal.origins

    def _check_exact(self, batch: Batch, proposal: Proposal) -> None:
        """A solve that fails for good, or loses mass, ends the run on all ranks."""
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

    def _close_steps(self, batch: Batch) -> None:
        self.ledger.close(self.world.sum(self.ledger.pending), self._open_steps)
        if not self.is_exact:
            self._estimate_error(batch)
            self._plan = self._decide(batch, self._step)
        self._open_steps = 0
        if self._plan and self._plan.fit:
            samples = self.solved_samples(batch.after)
            with self._phase("training"):
                for source in self.sources:
                    source.learn(batch, samples, partial(split, self.world))

    def _estimate_error(self, batch: Batch) -> None:
        solve = partial(self.roster.behind[self.sources[0]], dt=batch.dt)
        most = int(_CHECK_SECONDS / self.ledger.solver_seconds.max()) + 1
        with self._phase("inference") if self.estimate.perturbed is not None else nullcontext():
            own = self.estimate.react(batch, self._origins, solve, most), self.auditor.errors(self._step)
        distances, audited = self._close_ranges(batch.before, batch.after, batch.is_saved, *own)
        self.estimate.close_step(distances, audited, batch.is_saved)
        self._followed = batch.after
        if self.estimate.perturbed is not None:
            self._origins = np.arange(len(self._rocks))
            self.budget.tighten(self.estimate.outlook(self._step))

    def _close_ranges(
        self, before: np.ndarray, after: np.ndarray, is_saved: bool, *more: np.ndarray
    ) -> np.ndarray:
        """Tell the budget the ranges and the largest changes. Returns the largest `more` of all ranks."""
        own = np.vstack([extremes(before, after, self.layout.pe), *more])
        largest = self.world.max(own)
        amounts = slice(self.layout.amounts)
        self.budget.close_step(
            np.array([-largest[0, amounts], largest[1, amounts]]),
            largest[2, self.layout.solid] * max(self._open_steps, 1),
            is_saved,
        )
        return largest[3:]

    def _decide(self, batch: Batch, step: int) -> policy.Plan:
        ledger, prices = self.ledger, (source.training_seconds(self.world.size) for source in self.sources)
        costs = policy.Costs(
            step=step,
            steps_taken=max(self._open_steps, 1),
            steps_left=self.budget.steps - step,
            cells=self._cells_by_rock,
            exact_seconds=ledger.exact_seconds,
            solver_seconds=ledger.solver_seconds,
            solved=ledger.solved,
            reused=ledger.cells("reused"),
            predicted=ledger.cells("network"),
            wasteful=ledger.wasteful("compiled"),
            has_tables=self.roster.prepared("compiled"),
            has_networks=self.estimate.perturbed is not None
            or any(source.is_inexact and source.is_ready(batch.dt) for source in self.sources),
            fit_seconds=next((price for price in prices if price is not None), None),
        )
        plan, self._learning = policy.plan(
            self._wishes, costs, self.estimate.outlook(step).max(), self._learning
        )
        if self.world.size > 1:  # Ranks on other processors may round otherwise, so the first one decides.
            flags = self.world.stack(np.r_[plan.reused, plan.fit, plan.steps, plan.network, plan.compiled])[0]
            network, compiled = np.split(flags[3:] > 0, 2)
            plan = policy.Plan(bool(flags[0]), network, compiled, bool(flags[1]), int(flags[2]))
        return plan

    def _take_up(self, plan: policy.Plan, batch: Batch) -> None:
        """Let each source serve the rocks of the plan, once it is ready for them and has passed its trial."""
        for source in self.sources[:-1]:
            for rock in self.roster.assign(source, getattr(plan, source.name, True)):
                if reason := self._first(source.prepare(rock)):
                    self.roster.bar(source, rock, reason)
                elif source.solves:
                    states = self.auditor.trial_states(rock)[self.world.rank :: self.world.size]
                    self.auditor.note(source, 0, states, self.roster.alone[source](states, batch.dt).after)
                    self._audit_solvers(batch.dt)
        if self.estimate.perturbed is not None and not plan.network.any():
            self.estimate.stop_following()
            self._notify(
                f"From step {self._step} the solvers take over from the networks, for cost or accuracy."
            )

    def _first(self, text: str) -> str:
        return next(filter(None, self.world.texts(text)), "")
