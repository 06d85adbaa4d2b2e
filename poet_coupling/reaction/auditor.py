"""Holding a solver to the sources behind it.

A solute or a sorbed species forgets its error, and may be off by a third of the tolerance. A mineral sums its
errors, so it gets that share of what it does in the step. PHREEQC's own error comes on top. Where two answers
still differ, both are worked out again in substeps: a difference that stays is one of chemistry, not of
integration.
"""

import numpy as np

from poet_coupling.chemistry import ChemicalSystem
from poet_coupling.reaction.teacher import Teacher
from surrogates.budget import Budget, ph_tolerance
from surrogates.layout import CHARGE
from surrogates.samples import Samples

_SHARE = 1 / 3
_SUBSTEPS = 8
_ELECTRON_NOISE = 1e-9  # mol: a few times what PHREEQC's convergence tolerance leaves.
_KINETIC_NOISE = 3.0  # Times the -tol of a rate.
_MIXTURES = (0.02, 0.5, 1.0)
_MOST_WATERS = 6


class Auditor:
    def __init__(self, system: ChemicalSystem) -> None:
        self._system, self._layout = system, system.layout
        zones = (system.zones[rock.number] for rock in system.rocks)
        rates = [sum(part.number("tol") for part in zone.of("KINETICS")) for zone in zones]
        self._noise = _ELECTRON_NOISE + _KINETIC_NOISE * np.array(rates) * abs(
            self._layout.stoichiometry
        ).max(initial=1)
        self._sums_errors = np.zeros(self._layout.amounts, bool)
        self._sums_errors[self._layout.solid] = ~self._layout.sorbed

    def trial_states(self, rock: int) -> np.ndarray:
        """A rock's zones as they start, and the first of them mixed with each of the case's waters."""
        layout, solutions = self._layout, self._system.solutions
        zones = [state for state in self._system.initial_states.values() if state[layout.rock] == rock]
        others = sorted(solutions, key=lambda number: number in self._system.zones)[:_MOST_WATERS]
        waters = [
            solutions[n] for n in others if not np.array_equal(solutions[n], zones[0][layout.dissolved])
        ]
        mixtures = np.tile(zones[0], (len(waters) * len(_MIXTURES), 1))
        for state, water, share in zip(
            mixtures, np.repeat(waters, len(_MIXTURES), axis=0), _MIXTURES * len(waters), strict=True
        ):
            state[layout.dissolved] += share * (water - state[layout.dissolved])
        return np.vstack([zones[:_MOST_WATERS], mixtures])

    def compare(
        self,
        proposed: np.ndarray,
        reference: Samples,
        dt: float,
        budget: Budget,
        teachers: tuple[Teacher, Teacher],
    ) -> tuple[np.ndarray, dict[int, str]]:
        """The largest differences in the amounts and pH among answers that agree, and what is wrong by rock.

        `teachers` are the source alone, and those behind it.
        """
        differences, excesses = self._measure(proposed, reference, budget)
        if len(doubted := np.flatnonzero((excesses > 1).any(axis=1))):
            own, theirs = (teacher(reference.before[doubted], dt, _SUBSTEPS) for teacher in teachers)
            differences[doubted], excesses[doubted] = self._measure(own.after, theirs, budget)
            proposed, reference = proposed.copy(), Samples(self._layout, reference.rows.copy())
            proposed[doubted], reference.rows[doubted] = own.after, theirs.rows
        faults = {}
        for row in np.flatnonzero(fails := (excesses > 1).any(axis=1)):
            column = excesses[row].argmax()
            faults[int(reference.before[row, self._layout.rock])] = (
                f"it gave {self._layout.fields[column]} {proposed[row, column]:.6g} where PHREEQC gives "
                f"{reference.after[row, column]:.6g}"
            )
        return differences[~fails].max(axis=0, initial=0.0), faults

    def _measure(
        self, proposed: np.ndarray, reference: Samples, budget: Budget
    ) -> tuple[np.ndarray, np.ndarray]:
        """The differences, and each over what is allowed. One that cannot be had counts as none."""
        layout, amounts = self._layout, slice(self._layout.amounts)
        before, after = reference.before[:, amounts], reference.after[:, amounts]
        differences = abs(proposed - reference.after)[:, : layout.pe]
        differences[:, CHARGE] = 0.0
        differences[np.isnan(differences)] = 0.0
        change, scales = abs(after - before), budget.scales
        sizes = np.where(self._sums_errors, change + scales / budget.steps, np.maximum(change, scales))
        noise = self._noise[reference.before[:, layout.rock].astype(int), np.newaxis]
        excesses = differences / ph_tolerance(budget.tolerance)
        excesses[:, amounts] = differences[:, amounts] / (
            _SHARE * budget.tolerance * sizes + budget.negligible + noise
        )
        return differences, excesses
