"""States that exact chemistry has solved."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from surrogates.state.layout import FIRST_ELEMENT, Layout

ROUNDING = 2e-13
"""What is left of a difference between totals of H and O, in moles."""


@dataclass(frozen=True, eq=False)
class Samples:
    """One row a solve: the state before it, the state after it, and its modelled cost in seconds."""

    layout: Layout
    rows: np.ndarray

    @classmethod
    def empty(cls, layout: Layout) -> "Samples":
        return cls(layout, np.empty((0, 2 * layout.width + 1)))

    @classmethod
    def joined(cls, layout: Layout, parts: Iterable["Samples"]) -> "Samples":
        return cls(layout, np.concatenate([part.rows for part in (cls.empty(layout), *parts)]))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Samples":
        return Samples(self.layout, self.rows[chosen])

    def __add__(self, other: "Samples") -> "Samples":
        return Samples(self.layout, np.concatenate([self.rows, other.rows]))

    @property
    def before(self) -> np.ndarray:
        return self.rows[:, : self.layout.width]

    @property
    def after(self) -> np.ndarray:
        return self.rows[:, self.layout.width : -1]

    @property
    def seconds(self) -> np.ndarray:
        return self.rows[:, -1]

    @property
    def columns(self) -> np.ndarray:
        """The states before, columns by cells, as the kernels take them."""
        return np.ascontiguousarray(self.before.T)

    @property
    def extents(self) -> np.ndarray:
        """The moles that each reactant gained, shaped (samples, reactants)."""
        return self.after[:, self.layout.solid] - self.before[:, self.layout.solid]

    @property
    def growth(self) -> np.ndarray:
        """The share by which each element or mineral grew, shaped (samples, amounts). Zero for the rest."""
        layout, extents, before = self.layout, self.extents, self.before[:, : self.layout.amounts]
        gain = np.hstack([extents @ -layout.stoichiometry, extents * ~layout.sorbed])
        gain[:, :FIRST_ELEMENT] = 0.0
        return np.divide(gain, before, out=np.zeros_like(gain), where=(gain > ROUNDING) & (before > ROUNDING))

    @property
    def outcomes(self) -> np.ndarray:
        """The extents, then pH and pe, shaped (reactants + 2, samples)."""
        return np.ascontiguousarray(
            np.hstack([self.extents, self.after[:, self.layout.ph : self.layout.rock]]).T
        )
