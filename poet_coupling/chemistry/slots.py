"""How the states of one rock are written to PHREEQC's slots, solved there, and read back."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from poet_coupling.chemistry.module import TIGHT_TOLERANCE, Module
from poet_coupling.chemistry.reactants import Assemblage, Reactant
from surrogates.state.components import REDOX, components
from surrogates.state.layout import FIRST_ELEMENT, Layout

_ELECTRON_SLACK = 250 * TIGHT_TOLERANCE
_TRACE_MOL = 1e-12


@dataclass
class Rock:
    """Zones that react alike. `number` is the first of them."""

    number: int
    columns: np.ndarray
    """The place of each of its reactants among those of the layout."""
    assemblage: Assemblage
    water: float
    """PHREEQC's cell holds this many times a state's amounts, so that rates see what the input gives."""
    layout: Layout

    @property
    def reactants(self) -> list[Reactant]:
        return self.assemblage.reactants

    @cached_property
    def report(self) -> list[str]:
        """The BASIC expressions that `read` takes."""
        totals = ["CHARGE_BALANCE" if n == "Charge" else f'TOTMOLE("{n}")' for n in self.layout.solutes]
        return [*totals, *(reactant.expression for reactant in self.reactants)]

    def written(self, states: np.ndarray, slots: range, in_place: np.ndarray | bool = False) -> str:
        """Input that puts states in slots, but for reactants that are `in_place`. pH and pe are guesses."""
        layout = self.layout
        solutes = states[:, layout.dissolved] * self.water
        np.maximum(solutes[:, FIRST_ELEMENT:], 0.0, out=solutes[:, FIRST_ELEMENT:])
        settings = states[:, layout.solid][:, self.columns] @ self._weights
        values = np.hstack([states[:, layout.ph : layout.rock], solutes, settings])
        wanted = np.ones(values.shape, bool)
        wanted[in_place, 2 + solutes.shape[1] :] = False
        templates = (self._templates[whole] for whole in wanted[:, -1].tolist())
        return "".join(map(str.join, map(str, slots), templates)) % tuple(values[wanted].tolist())

    def read(self, rows: np.ndarray) -> np.ndarray:
        """The states in the module's rows, but for their rock."""
        layout = self.layout
        states = np.zeros((len(rows), layout.width))
        states[:, layout.dissolved] = rows[:, layout.dissolved]
        states[:, layout.solid.start + self.columns] = rows[:, layout.solid.start :][:, : len(self.columns)]
        states /= self.water
        np.maximum(states[:, FIRST_ELEMENT:], 0.0, out=states[:, FIRST_ELEMENT:])
        states[:, layout.ph : layout.rock] = rows[:, -2:]
        return states

    @cached_property
    def _weights(self) -> np.ndarray:
        return self.assemblage.weights() * self.water

    @cached_property
    def _templates(self) -> tuple[list[str], list[str]]:
        """The input for one slot, without and with its reactants, cut where the slot's number goes."""
        elements = "".join(f"{name} %.17g\n" for name in self.layout.solutes[FIRST_ELEMENT:])
        solution = "SOLUTION_MODIFY {slot}\n-pH %.14g\n-pe %.14g\n-total_h %.17g\n-total_o %.17g\n-cb %.17g\n"
        solution += f"-totals {elements}" * bool(elements)
        return solution.split("{slot}"), (solution + self.assemblage.template()).split("{slot}")


class Slots:
    """The slots of one rock. Each keeps its last solution as the first guess for the next."""

    def __init__(self, module: Module, rock: Rock, numbers: range) -> None:
        self.module = module
        self.rock = rock
        self.numbers = numbers
        self._held = np.empty((0, len(rock.layout.reactants)))
        flagged = np.array([reactant.basis_dependent for reactant in rock.reactants], bool)
        self._basis_dependent = rock.layout.solid.start + rock.columns[flagged]

    def solve(self, states: np.ndarray, first: int, dt: float, tight: bool) -> tuple[np.ndarray, np.ndarray]:
        """React states in the slots from `first` on. Gives them and their iterations, up to a failure."""
        if unused := self.numbers[len(self._held) : first + len(states)]:
            self.module.fill(self.rock.number, unused)
            self._held = np.vstack([self._held, np.full((len(unused), self._held.shape[1]), np.nan)])
        if not len(self._basis_dependent):
            return self._solve(states, first, dt, tight, afresh=0)
        if len(states) == 1:  # A lone cell goes on in its own basis, as in plain PHREEQC.
            is_same = self._in_place(states, first)[0] and self.module.last_slot == self.numbers[first]
            return self._solve(states, first, dt, tight, afresh=int(not is_same))
        if (states[:, self._basis_dependent] < _TRACE_MOL).all():
            reacted, iterations = self._solve(states, first, dt, tight, afresh=0)
            if (reacted[:, self._basis_dependent] < _TRACE_MOL).all():
                return reacted, iterations
        return self._solve(states, first, dt, tight, afresh=len(states))

    def _in_place(self, states: np.ndarray, first: int) -> np.ndarray:
        """Whether each state's slot already holds its reactants."""
        return (self._held[first : first + len(states)] == states[:, self.rock.layout.solid]).all(axis=1)

    def _solve(
        self, states: np.ndarray, first: int, dt: float, tight: bool, afresh: int
    ) -> tuple[np.ndarray, np.ndarray]:
        rock, solid, end = self.rock, self.rock.layout.solid, first + len(states)
        slots, held = self.numbers[first:end], self._held[first:end]
        changes = rock.written(states, slots, self._in_place(states, first))
        held[:] = np.nan
        rows = self.module.run(slots, changes, dt, [*rock.report, "ITERATIONS"], tight, afresh)
        reacted = rock.read(rows)
        reacted[:, rock.layout.rock] = states[0, rock.layout.rock]
        _keep_electrons(states[: len(rows)], reacted, rock.layout)
        held[: len(rows)] = reacted[:, solid]
        if failed := slots[len(rows) :][:1]:
            self.module.fill(rock.number, failed)  # A failure leaves useless first guesses.
        return reacted, rows[:, -3]


def _keep_electrons(before: np.ndarray, after: np.ndarray, layout: Layout) -> None:
    """Take total H from the balance of electrons, wherever PHREEQC's own total meets it within tolerance.

    PHREEQC sums H over its species, and so drops what is left of the residual. Step after step, that would
    add up to nanomoles of H2.
    """
    gained = components(layout.inventory(after - before), layout)[:, REDOX]
    after[:, layout.solutes.index("H")] -= np.where(abs(gained) < _ELECTRON_SLACK, gained, 0.0)
