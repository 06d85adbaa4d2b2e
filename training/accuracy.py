"""How well a model predicts solves that it was not trained on."""

from typing import NamedTuple

import numpy as np

from surrogates.budget import Allowance
from surrogates.network.model import Model
from surrogates.state.layout import EXTENTS, NEW_PH_AND_PE
from surrogates.state.samples import Samples


class Accuracy(NamedTuple):
    """For one output: its largest size (for pH and pe, its range), and the errors of the mean prediction."""

    output: str
    size: float
    median_error: float
    largest_error: float


def held_out_accuracy(model: Model, samples: Samples, allowance: Allowance) -> list[Accuracy]:
    if not (model.predictor and len(samples)):
        return []
    truth = samples.outcomes
    errors = abs(model.predictor.predict(samples.columns, allowance).outcomes - truth)
    sizes = np.r_[abs(truth[EXTENTS]).max(axis=1), np.ptp(truth[NEW_PH_AND_PE], axis=1)]
    rows = zip((*model.layout.reactants, "pH", "pe"), sizes, errors, strict=True)
    return [Accuracy(name, float(size), float(np.median(row)), float(row.max())) for name, size, row in rows]
