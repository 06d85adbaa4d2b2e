"""An ensemble of small networks, behind a gate. They run in this process or on an NAA."""

import io
from collections.abc import Callable, Mapping

import numpy as np

from naa_offload.inference.interface import Inference
from naa_offload.network import evaluate
from poet_coupling.reaction.policy import NETWORK_SECONDS
from poet_coupling.reaction.source import NO_CELLS, Batch, Proposal, Request, Source, Verdict
from poet_coupling.results.checkpoint import Shared
from surrogates.boxes import census
from surrogates.budget import Allowance
from surrogates.network.features import box_keys
from surrogates.network.model_file import read_model, write_model
from surrogates.network.predictor import Prediction
from surrogates.state.columns import gather
from surrogates.state.components import REDOX, components
from surrogates.state.extents import react
from surrogates.state.samples import Samples
from training.fitting import Share
from training.learner import Learner

_AUDITED_SHARE = 3e-4
_LEAST_AUDITS, _MOST_AUDITS = 4, 256
_CHEAP_AUDITS = 2e-3  # Seconds that audits may cost in any step.
_DENSEST = 0.05  # The share of cells that is audited however cheap that is.
_NEW_BOXES = 512  # The most that a rank explores at once. Cells in the others are declined.
_SPOT_CHECKS = 32
_SAVED_CAUTION = 1.4  # At a saved step, one poor cell is the error of the whole run.
_PE_AGREEMENT = 0.1  # A mineral may hold pe through a trace that is smaller than an extent's error.
_POISING = 1e-8  # mol of electrons. With less, and no reactant to give any, pe means nothing.
_USELESS_SPREAD = 200.0  # Beyond this, a network says nothing even about how a cell responds.


class Network(Source):
    """`speciate` gives the pH and pe of states' water, or NaN. `rng` is this rank's own."""

    name, phase, is_inexact = "network", "inference", True

    def __init__(
        self,
        learner: Learner,
        inference: Inference,
        speciate: Callable[[np.ndarray], np.ndarray],
        learns: bool,
        rng: np.random.Generator,
    ) -> None:
        self.learner, self._inference, self._speciate, self._learns, self._rng = (
            learner,
            inference,
            speciate,
            learns,
            rng,
        )
        self._layout, learner.bits = learner.model.layout, inference.bits
        self._moves_electrons = components(self._layout.stoichiometry, self._layout)[:, REDOX].any()
        self.offloaded = 0
        """How many accepted predictions came from an NAA."""
        self.refusals = np.zeros(self._layout.width, np.int64)
        """How many cells each field made the gate refuse. The last entry counts those in unexplored boxes."""
        self.is_restored = False
        self._last = self.offloaded, self.refusals

    def is_ready(self, dt: float) -> bool:
        return self.learner.model.predictor is not None and self._is_own_step(dt)

    def submit(self, batch: Batch, cells: np.ndarray) -> Request:
        self._allowance = self.learner.calibrate(batch.budget)
        predictor = self.learner.model.predictor
        assert predictor is not None
        self._predictor = predictor
        self._cells = cells[~self.learner.autocatalysis.has_seed(batch.before, cells, batch.budget.scales)]
        self._columns = gather(batch.before, self._cells)
        features = predictor.features(self._columns, predictor.layout)
        self._inputs, self._offloaded_before = (
            features[: predictor.features.used],
            self._inference.offloaded_cells,
        )
        self._pending = self._inference.submit(predictor.ensemble, self._inputs) if len(self._cells) else None
        self._boxes = census(box_keys(features), int(self._rng.integers(1, 2**32)))
        self._prediction: Prediction | None = None
        self._last = self.offloaded, self.refusals
        return Request()

    def collect(self, batch: Batch, solved: np.ndarray) -> Proposal:
        layout, boxes, gate = self._layout, self._boxes, self.learner.gate
        if not len(self._cells):
            return Proposal(NO_CELLS, self._columns)
        is_first = self._prediction is None
        prediction = self._prediction = self._prediction or self._predict()
        risks = gate.risks(prediction, boxes.keys, boxes.box, batch.is_saved)
        accepted = np.flatnonzero(risks * (_SAVED_CAUTION if batch.is_saved else 1.0) <= 1)
        states = gather(self._columns, accepted)
        react(states, gather(prediction.outcomes, accepted), layout)
        if batch.is_saved:  # The water's own pH is the one to keep, and it also tests the prediction.
            ph, pe = self._speciate(states)
            agrees = abs(ph - states[layout.ph]) <= self._allowance.ph
            is_poised = self._moves_electrons | (abs(components(states.T, layout)[:, REDOX]) > _POISING)
            agrees &= ~is_poised | (abs(pe - states[layout.pe]) <= _PE_AGREEMENT)
            states[layout.ph], states[layout.pe] = ph, pe
            accepted, states = accepted[agrees], states[:, agrees]
        self._is_accepted = np.zeros(len(risks), bool)
        self._is_accepted[accepted] = True
        self._count(prediction, risks)
        new = np.flatnonzero(~gate.visits(boxes.keys) & is_first)
        new = new[np.argsort(-boxes.counts[new], kind="stable")[:_NEW_BOXES]]
        weights = boxes.counts[boxes.box[accepted]] ** -0.5
        return Proposal(
            self._cells[accepted],
            states,
            NETWORK_SECONDS,
            weights,
            unexplored=self._cells[boxes.delegates[new]],
        )

    def audits(self, cells: int, seconds: float) -> int:
        cheap = min(_CHEAP_AUDITS / seconds, _DENSEST * cells)
        return int(np.clip(max(_AUDITED_SHARE * cells, cheap), _LEAST_AUDITS, _MOST_AUDITS))

    def observe(self, batch: Batch, audits: Samples) -> Verdict:
        return Verdict.FAILED if self.learner.absorb(audits, self._allowance) else Verdict.REVISED

    def perturb(self, batch: Batch, perturbed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One member's response to the other states, its departure from the mean, and each box's bias."""
        predictor, allowance, gate, prediction = (
            self._predictor,
            self._allowance,
            self.learner.gate,
            self._prediction,
        )
        if prediction is None:
            return NO_CELLS, np.empty((len(self._layout.reactants) + 2, 0))
        columns, spread = gather(perturbed, self._cells), prediction.spread[0]
        first = predictor.average(self._columns, self._outputs[:1], allowance)
        error = gate.error_per_spread * (first - prediction.outcomes)
        bias = gate.biases(self._boxes.keys).take(self._boxes.box, axis=1)
        with np.errstate(invalid="ignore"):
            error[: len(bias)] += bias * spread * (error[: len(bias)] != 0)
        response = predictor.average(
            columns, evaluate(predictor.first_member, predictor.inputs(columns)), allowance
        )
        return self._cells, np.where(
            spread < _USELESS_SPREAD, response - first + np.where(self._is_accepted, error, 0), 0
        )

    def training_seconds(self, workers: int) -> float | None:
        return self.learner.training_seconds(workers) if self._learns else None

    def learn(self, batch: Batch, samples: Samples, share: Share) -> None:
        if self._is_own_step(batch.dt):
            batch.budget.include(samples)
            self.learner.refit(samples, batch.budget, share)

    def save(self) -> dict[str, Shared]:
        write_model(self.learner.model, model := io.BytesIO())
        return {"model": model.getvalue(), "checks": self.learner.gate.recent}

    def restore(self, stored: Mapping[str, Shared]) -> None:
        """What was learned replaces the starting model. Raises ModelFileError."""
        if isinstance(file := stored.get("model"), bytes):
            given = self.learner.model
            learned = read_model(io.BytesIO(file)).fitted_to(given)
            self.is_restored = learned.layout.fields == given.layout.fields
            if self.is_restored and (learned.predictor or not given.predictor):
                learned.fingerprint = given.fingerprint  # The case is the same, but for how it is solved.
                self.learner.model, self.learner.gate.recent = learned, np.asarray(stored["checks"])

    def _is_own_step(self, dt: float) -> bool:
        return bool(np.isclose(dt, self.learner.model.time_step, rtol=1e-9, atol=0))

    def _predict(self) -> Prediction:
        assert self._pending is not None
        self._outputs = self._pending.result()
        self._is_remote = self._inference.offloaded_cells > self._offloaded_before
        if self._is_remote and not self._agrees_with_own(self._outputs, self._allowance):
            self._inference.distrust()
            self._outputs, self._is_remote = evaluate(self._predictor.ensemble, self._inputs), False
        return self._predictor.interpret(self._columns, self._outputs, self._allowance)

    def _agrees_with_own(self, outputs: np.ndarray, allowance: Allowance) -> bool:
        """Whether a few of an NAA's outputs match this process's own, on which the gate was calibrated."""
        predictor, spots = self._predictor, np.linspace(0, len(self._cells) - 1, _SPOT_CHECKS).astype(int)
        own, theirs = evaluate(predictor.ensemble, self._inputs[:, spots]), outputs.take(spots, axis=2)
        if predictor.bits:
            return np.array_equal(theirs, own, equal_nan=True)
        if np.allclose(theirs, own, rtol=1e-4, atol=1e-4):  # Other hardware rounds otherwise.
            return True
        outcomes = (
            predictor.average(self._columns.take(spots, axis=1), raw, allowance) for raw in (theirs, own)
        )
        return bool((allowance.shares(*outcomes) <= 0.25).all())

    def _count(self, prediction: Prediction, risks: np.ndarray) -> None:
        """A revised proposal replaces the counts of the one before it."""
        layout, refused = self._layout, ~self._is_accepted
        causes = np.where(prediction.culprit[refused] < 0, layout.ph, prediction.culprit[refused])
        causes = np.where(np.isfinite(risks[refused]), causes, layout.rock)
        self.offloaded = self._last[0] + self._is_remote * int(np.count_nonzero(self._is_accepted))
        self.refusals = self._last[1] + np.bincount(causes, minlength=layout.width)
