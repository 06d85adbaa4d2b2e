"""Fitting an ensemble to a model's samples, and what that costs."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from naa_offload.network import Ensemble
from surrogates.budget import Allowance
from surrogates.network.model import Model
from surrogates.network.predictor import Predictor
from training.design import choose_features, extent_bounds, output_scales
from training.problem import inherit, pose, random_layers

MEMBERS = 4
IMPORT_SECONDS = 1.5

Share = Callable[[np.ndarray, Callable[[np.ndarray], np.ndarray]], np.ndarray]
"""Applies a function to rows, perhaps by sharing them among workers, and gives everyone all results."""


class Effort(NamedTuple):
    width: int
    rounds: int


def round_seconds(model: Model, width: int, samples: int) -> float:
    """The modelled time of one round for one member. It steers learning without reading a clock."""
    layout = model.layout
    inputs = (
        model.predictor.features.used if model.predictor else 2 * len(layout.solutes) + layout.sorbed.sum()
    )
    size = _size([int(inputs), width, width, len(layout.reactants) + 1])
    return 0.012 + 7e-11 * size**3 + samples * (3e-6 + 8e-9 * size)


def fit(model: Model, allowance: Allowance, effort: Effort, seed: int, share: Share) -> Predictor:
    """A predictor that starts from the model's own, if any."""
    layout, samples = model.layout, model.samples
    features = choose_features(model, allowance)
    centre, scale = output_scales(samples)
    bounds = extent_bounds(samples)
    problem = pose(
        samples, features(samples.columns, layout, features.used), centre, scale, bounds, allowance
    )
    widths = [features.used, effort.width, effort.width, len(centre)]

    def fit_members(members: np.ndarray) -> np.ndarray:
        rows = np.empty((len(members), _size(widths)))
        for row, member in zip(rows, members, strict=True):
            from training.optimiser import optimise

            rng = np.random.default_rng([seed, member])
            layers = random_layers(widths, rng)
            if model.predictor:
                layers = inherit(layers, model.predictor, member, features, samples, centre, scale)
            layers = optimise(problem, layers, effort.rounds, rng)[0]
            row[:] = np.concatenate([np.r_[layer[:, :-1].ravel(), layer[:, -1]] for layer in layers])
        return rows

    ensemble = Ensemble.from_parameters(widths, share(np.arange(MEMBERS), fit_members))
    return Predictor(layout, features, ensemble, centre, scale, bounds)


def _size(widths: list[int]) -> int:
    return sum((n_in + 1) * n_out for n_in, n_out in pairwise(widths))
