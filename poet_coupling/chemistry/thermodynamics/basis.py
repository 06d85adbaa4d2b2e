"""The components of a zone, and its reactions and formulas in terms of them."""

import re
from collections.abc import Callable, Container, Sequence

import numpy as np

from poet_coupling.chemistry.probes import Formula
from poet_coupling.chemistry.thermodynamics.coverage import NotCovered
from poet_coupling.chemistry.thermodynamics.definitions import Definitions
from poet_coupling.chemistry.thermodynamics.survey import ELECTRON, WATER, Survey
from surrogates.speciation.tables import Components, Medium, Role

_DECIMALS = 11  # Stoichiometric coefficients have fewer, so rounding to these removes that of the arithmetic.


class Basis:
    """The master species of the elements and sites, the proton, a proton with an electron, and water."""

    def __init__(
        self,
        survey: Survey,
        definitions: Definitions,
        solutes: Sequence[str],
        sites: Sequence[str],
        formula_of: Callable[[str], Formula],
        may_balance_electrons: bool,
    ) -> None:
        self._survey, self._definitions, self._formula_of = survey, definitions, formula_of
        self.solutes, self._parts = solutes, [*solutes, *sites]
        self.proton = definitions.masters["H"].species
        primary = [name for name, equation in survey.equations.items() if equation == {name: 1.0}]
        masters = {
            part: next((name for name in primary if part in survey.formulas[name]), "")
            for part in self._parts
            if part not in ("H", "O", "Charge")
        }
        if sorted(primary) != sorted([*masters.values(), self.proton, WATER, ELECTRON]):
            odd = sorted(
                {*primary, *(part for part, name in masters.items() if not name)}
                - {*masters.values(), self.proton, WATER, ELECTRON}
            )
            raise NotCovered(f"{definitions.place(odd[0])}: {odd[0]} has no master species of its own")
        self.masters = [*masters.values(), self.proton, ELECTRON, WATER]
        couples = [
            name
            for name in survey.media
            if name != ELECTRON and ELECTRON in self.expanded({name: 1.0}, primary)
        ]
        self.balances_electrons = bool(couples) and may_balance_electrons
        for name in couples:
            if not may_balance_electrons and survey.formulas[name].keys() - {"H", "O"}:
                raise NotCovered(
                    f"{definitions.place(name)}: {name} needs pe, which PITZER without -redox leaves fixed"
                )
        roles = [Role.ELEMENT if part in solutes else Role.SITE for part in masters]
        roles += [Role.PROTON, Role.REDOX, Role.WATER]
        self._kept = np.flatnonzero([role != Role.REDOX or bool(couples) for role in roles])
        self._from_masters = np.eye(len(roles))
        self._from_masters[-2, -3] = -1  # An electron is the redox component less a proton.
        contents = np.array([self._counts(survey.formulas[name]) for name in self.masters])
        contents[-2] = self._counts({"charge": -1.0})
        self._from_parts = np.linalg.solve(contents, self._from_masters)
        self.charges = np.array([*map(survey.charge, masters.values()), 1.0, 0.0, 0.0])[self._kept]
        """By component."""
        names = [*masters, "H+", "H+ + e-", WATER]
        self.components = Components(
            names=np.array(names)[self._kept],
            roles=np.array(roles)[self._kept],
            solutes=np.array(
                [
                    solutes.index(name) if role == Role.ELEMENT else -1
                    for name, role in zip(names, roles, strict=True)
                ]
            )[self._kept],
            holds_pe=np.array(bool(couples) and not may_balance_electrons),
        )

    def expanded(self, equation: dict[str, float], stops: Container[str]) -> dict[str, float]:
        """An equation with each species replaced by its own, until only the `stops` are left."""
        sums: dict[str, float] = {}
        for name, count in equation.items():
            parts = {name: 1.0} if name in stops else self.expanded(self._survey.equations[name], stops)
            for part, share in parts.items():
                sums[part] = sums.get(part, 0.0) + count * share
        return {name: count for name, count in sums.items() if round(count, _DECIMALS)}

    def reactions(self, equations: Sequence[dict[str, float]]) -> np.ndarray:
        """The exponents of the components in each equation's product of activities."""
        expanded = [self.expanded(equation, self.masters) for equation in equations]
        counts = np.array([[parts.get(name, 0.0) for name in self.masters] for parts in expanded])
        return (counts.reshape(-1, len(self.masters)) @ self._from_masters)[:, self._kept].round(_DECIMALS)

    def log_activities(self, by_species: np.ndarray) -> np.ndarray:
        """Those of the components, from those of the survey's species along the last axis."""
        names = list(self._survey.media)
        masters = by_species[..., [names.index(name) for name in self.masters]]
        return (masters @ np.linalg.inv(self._from_masters).T)[..., self._kept]

    def balances(self, formulas: Sequence[Formula]) -> np.ndarray:
        """The moles of the components in each formula."""
        counts = np.array([self._counts(formula) for formula in formulas]).reshape(-1, len(self._parts))
        return (counts @ self._from_parts)[:, self._kept].round(_DECIMALS)

    def in_solutes(self, formulas: Sequence[Formula]) -> np.ndarray:
        return np.array([self._counts(formula)[: len(self.solutes)] for formula in formulas])

    def moves_electrons(self, formula: Formula) -> bool:
        return bool((self._counts(formula) @ self._from_parts)[-2].round(_DECIMALS))

    def counted_formula(self, species: str) -> Formula:
        """What a species counts for in the mole balances.

        Unless its definition states that, it counts the elements of its reaction, and the H and O of its
        name.
        """
        formula, stated = self._survey.formulas[species], self._definitions.option(species, "mole_balance")
        if self._survey.media[species] == Medium.NONE:
            return {}
        if not stated:
            parts = self.expanded({species: 1.0}, self.masters).items()
            counts = sum(count * self._counts(self._survey.formulas[name]) for name, count in parts)
            own = {name: formula.get(name, 0.0) for name in ("H", "O")} | {
                "Charge": formula.get("charge", 0.0)
            }
            return dict(zip(self._parts, np.round(counts, _DECIMALS).tolist(), strict=True)) | own
        return self._formula_of(re.sub(r"\([-+]?\d+\)", "", stated.words[1])) | {
            "charge": formula.get("charge", 0.0)
        }

    def _counts(self, formula: Formula) -> np.ndarray:
        return np.array(
            [formula.get(part, 0.0) + (part == "Charge") * formula.get("charge", 0.0) for part in self._parts]
        )
