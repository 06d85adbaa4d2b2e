"""All that has been learned about one chemistry at one time step."""

from dataclasses import dataclass, replace

import numpy as np

from surrogates.budget import Allowance
from surrogates.network.predictor import Predictor
from surrogates.network.widening import adds_sorbed_species, per_reactant, widened_predictor, widened_samples
from surrogates.state.layout import FIRST_ELEMENT, Layout
from surrogates.state.samples import Samples

ROCKS = "reactants, their parameters or the temperature"
FIRST_DEFINITIONS = "database, species, phases or rates"
"""The first stored models have only these two parts in their fingerprint. The second sees fewer keywords
than the parts that they lack, and sees REMs."""


@dataclass(eq=False)
class Model:
    layout: Layout
    time_step: float
    fingerprint: dict[str, str]
    """A digest of each part of the chemistry, under words that name the part."""
    samples: Samples
    """A bounded pool of exact solves. The gate is calibrated on it, and learning goes on from it."""
    stock_matters: np.ndarray
    """For each reactant, whether its amount has been seen to change a reaction without running out."""
    predictor: Predictor | None = None
    allowance: Allowance | None = None
    """What the gate was last calibrated for. With it, the networks can be judged without a case."""
    tolerance: float | None = None
    """The tolerance that the allowance was drawn from."""

    @classmethod
    def blank(cls, layout: Layout, time_step: float, fingerprint: dict[str, str]) -> "Model":
        return cls(layout, time_step, fingerprint, Samples.empty(layout), layout.sorbed.copy())

    def fitted_to(self, wanted: "Model") -> "Model":
        """With the sorbed species that another has and this one lacks, as the first stored models may."""
        if not adds_sorbed_species(self.layout, wanted.layout):
            return self
        # The networks' inputs depend on the carriers.
        narrow, wide = self.layout, replace(wanted.layout, carriers=self.layout.carriers)
        samples = widened_samples(self.samples, wide)
        predictor = self.predictor and widened_predictor(self.predictor, wide, samples.columns)
        stock_matters = per_reactant(self.stock_matters, narrow, wide, True)
        if allowance := self.allowance:
            arrays = allowance.tolerances, allowance.extent, allowance.largest_extent
            tolerances, extent, largest = (per_reactant(each, narrow, wide, each.min()) for each in arrays)
            allowance = Allowance(wide, tolerances, allowance.solute, extent, largest, allowance.ph)
        return Model(
            wide,
            self.time_step,
            self.fingerprint,
            samples,
            stock_matters,
            predictor,
            allowance,
            self.tolerance,
        )

    def mismatch(self, wanted: "Model") -> str | None:
        """Why this model cannot serve in the place of another, or None if it can."""
        if self.layout.fields != wanted.layout.fields:
            own, other = (
                ", ".join(m.layout.fields[FIRST_ELEMENT : m.layout.amounts]) for m in (self, wanted)
            )
            return f"was made for another chemistry: it knows {own}, but the case has {other}"
        for part, digest in _comparable(self.fingerprint, wanted.fingerprint).items():
            if self.fingerprint.get(part) != digest:
                return f"was made for another chemistry: the case differs in {part}"
        for name in ("stoichiometry", "sites", "sorbed", "present"):
            ours, theirs = getattr(self.layout, name), getattr(wanted.layout, name)
            if ours.shape != theirs.shape or not np.allclose(ours, theirs):
                return f"was made for another chemistry: its layout/{name} is not that of the case"
        if not np.isclose(self.time_step, wanted.time_step, rtol=1e-9, atol=0):
            return (
                f"was made for a time step of {self.time_step:g} s, but the case has {wanted.time_step:g} s"
            )
        return None


def _comparable(stored: dict[str, str], wanted: dict[str, str]) -> dict[str, str]:
    """The parts of a case's fingerprint that a stored one must have."""
    if stored.keys() == {ROCKS, FIRST_DEFINITIONS}:
        return {part: digest for part, digest in wanted.items() if part in stored}
    return {part: digest for part, digest in wanted.items() if part != FIRST_DEFINITIONS}
