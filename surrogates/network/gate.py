"""Deciding which predictions to trust.

Networks can agree and still be wrong. So their spread is multiplied by a factor that exact solves have
measured, for all states and for each box on its own, and a box with no exact solve in it is not trusted.
"""

from typing import NamedTuple

import numpy as np

from surrogates.budget import Allowance
from surrogates.network.features import box_keys
from surrogates.network.predictor import Prediction, Predictor
from surrogates.state.layout import EXTENTS
from surrogates.state.samples import Samples

LEAST_SPREAD = 0.05
_LEAST_FACTOR = 1.2
_NOTABLE_ERROR = 0.8
_BAD_ERROR = 2.0
_REMEMBERED = 256
_FITTED_WEIGHT = 0.2  # A solve that the networks were fitted to says less about their bias than a new one.
_PRIOR_SPREAD = 0.2


class Checks(NamedTuple):
    """Predictions beside exact solves. Errors and spreads are shaped (2, solves), as in a `Prediction`."""

    keys: np.ndarray
    errors: np.ndarray
    spreads: np.ndarray
    residuals: np.ndarray
    """Predicted less exact extents in moles, shaped (reactants, solves)."""

    @classmethod
    def of(cls, predictor: Predictor, samples: Samples, allowance: Allowance) -> "Checks":
        columns = samples.columns
        prediction = predictor.predict(columns, allowance)
        shares = np.nan_to_num(allowance.shares(prediction.outcomes, samples.outcomes), nan=np.inf)
        keys = box_keys(predictor.features(columns, predictor.layout))
        errors = np.array([shares[:-1].max(axis=0), shares[-1]])
        residuals = prediction.outcomes[EXTENTS] - samples.extents.T
        return cls(keys, errors, prediction.spread.astype(float), residuals)


class Gate:
    """Accepts a prediction whose risk, the error to be feared as a share of the allowance, is at most 1."""

    def __init__(self, reactants: int) -> None:
        self.recent = np.empty((2, 2, 0))
        """Errors and spreads of the latest predictions that were checked before any network had seen them."""
        self._factor = np.full(2, 2.0)
        self._keys = np.empty(0, np.uint64)
        self._factors = np.empty((2, 0))
        self._sums = np.empty((reactants + 1, 0))  # Of the residuals in each box, and last of the spreads.

    def rebuild(self, checks: Checks) -> None:
        """Forget the boxes, since the networks or the allowance have changed."""
        self._keys, self._factors, self._sums = self._keys[:0], self._factors[:, :0], self._sums[:, :0]
        self._mark(checks, weight=_FITTED_WEIGHT)

    def learn(self, checks: Checks) -> bool:
        """Take in checks on states that no network was trained on. True if a bad one had been trusted."""
        trusted = (checks.spreads + LEAST_SPREAD) * self.factors(checks.keys) <= 1
        deceived = bool((trusted & trusted[0] & (checks.errors > _BAD_ERROR)).any())
        self._mark(checks, weight=1.0)
        plausible = checks.spreads[0] < 1.5
        fresh = np.array([checks.errors, checks.spreads])[..., plausible]
        self.recent = np.concatenate([self.recent, fresh], axis=2)[..., -_REMEMBERED:]
        if self.recent.shape[2] >= 16:
            ratios = np.sort(np.minimum(self.recent[0] / (self.recent[1] + LEAST_SPREAD), 1e6), axis=1)
            self._factor = np.maximum(ratios[:, int(0.85 * ratios.shape[1])], _LEAST_FACTOR)
        return deceived

    def visits(self, keys: np.ndarray) -> np.ndarray:
        """Whether an exact solve lies in each box."""
        if not len(self._keys):
            return np.zeros(len(keys), bool)
        return self._keys[self._places(keys)] == keys

    def factors(self, keys: np.ndarray) -> np.ndarray:
        """What to multiply spread by in each box, shaped (2, boxes)."""
        if not len(self._keys):
            return np.full((2, len(keys)), np.inf)
        own = np.maximum(self._factors[:, self._places(keys)], self._factor[:, np.newaxis])
        return np.where(self.visits(keys), own, np.inf)

    def risks(self, prediction: Prediction, keys: np.ndarray, box: np.ndarray, with_ph: bool) -> np.ndarray:
        """The risk of each cell, given the keys of the boxes and each cell's place among them."""
        factors = self.factors(keys).astype(np.float32)
        risk = (prediction.spread[0] + np.float32(LEAST_SPREAD)) * factors[0].take(box)
        if with_ph:
            ph_risk = (prediction.spread[1] + np.float32(LEAST_SPREAD)) * factors[1].take(box)
            prediction.culprit[ph_risk > risk] = -1
            np.maximum(risk, ph_risk, out=risk)
        return risk

    def biases(self, keys: np.ndarray) -> np.ndarray:
        """The mean signed error of each extent in each box, in moles for each unit of spread.

        This is the error that all members share, which their disagreement cannot show.
        """
        sums = self._sums[:, self._places(keys)]
        return np.ascontiguousarray(sums[:-1] / (sums[-1] + _PRIOR_SPREAD))

    @property
    def error_per_spread(self) -> float:
        """How the true errors of trusted predictions compare with their spread, in the mean square."""
        errors, spreads = self.recent[:, 0, (self.recent[1, 0] + LEAST_SPREAD) * self._factor[0] <= 1]
        prior = 4 * LEAST_SPREAD**2
        return float(np.sqrt((np.sum(np.minimum(errors, 10) ** 2) + prior) / (np.sum(spreads**2) + prior)))

    def _places(self, keys: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)

    def _mark(self, checks: Checks, weight: float) -> None:
        """Raise the factor of a box so far that each poor prediction in it would have been refused."""
        needed = np.maximum(checks.errors, 1.0) * _LEAST_FACTOR / (checks.spreads + LEAST_SPREAD)
        needed = np.nan_to_num(np.where(checks.errors > _NOTABLE_ERROR, needed, 0.0), nan=1e6).clip(max=1e6)
        factors = np.concatenate([self._factors, needed], axis=1)
        counted = (checks.spreads[0] < 1) & (checks.errors[0] < _BAD_ERROR)
        terms = np.where(counted, weight * np.vstack([checks.residuals, checks.spreads[0]]), 0.0)
        sums = np.concatenate([self._sums, terms], axis=1)
        self._keys, places = np.unique(np.concatenate([self._keys, checks.keys]), return_inverse=True)
        self._sums = np.array([np.bincount(places, row) for row in sums])
        self._factors = np.zeros((2, len(self._keys)))
        for merged, single in zip(self._factors, factors, strict=True):
            np.maximum.at(merged, places, single)
