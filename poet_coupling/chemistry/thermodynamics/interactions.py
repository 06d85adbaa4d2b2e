"""The parameters of the PITZER and SIT blocks, as terms of the excess Gibbs energy."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from poet_coupling.chemistry.script import Statement
from poet_coupling.chemistry.thermodynamics.coverage import NotCovered
from poet_coupling.chemistry.thermodynamics.definitions import Definitions, numbers
from poet_coupling.chemistry.thermodynamics.survey import Readings, Survey
from surrogates.speciation.tables import ActivityModel, Interaction, Interactions, Medium

CHLORIDE = "Cl-"

_REFERENCE = 298.15
_OPTIONS = {  # In the order that settles abbreviations.
    "PITZER": [
        "b0",
        "b1",
        "b2",
        "c0",
        "theta",
        "lamda",
        "zeta",
        "psi",
        "macinnes",
        "macinnis",
        "mac",
        "redox",
        "pe",
        "alphas",
        "mu",
        "eta",
        "etheta",
        "use_etheta",
        "lambda",
        "aphi",
    ],
    "SIT": ["epsilon", "epsilon1", "epsilon2"],
}
_SYNONYMS = {
    "lamda": "lambda",
    "macinnis": "macinnes",
    "mac": "macinnes",
    "pe": "redox",
    "use_etheta": "etheta",
}
_TERNARY = ("zeta", "psi", "mu", "eta")


class _Parameter(NamedTuple):
    kind: str
    species: tuple[str, ...]
    coefficients: np.ndarray
    statement: Statement


class Parameters:
    """Those among the species of a survey."""

    def __init__(self, survey: Survey, definitions: Definitions) -> None:
        model = definitions.activity_model
        self._listed: dict[tuple[str, frozenset[str]], _Parameter] = {}
        self._switches = {"macinnes": True, "redox": False, "etheta": True}
        for block in definitions.blocks(model.name):
            self._read(block.statements, _OPTIONS[model.name])
        self.balances_electrons = model != ActivityModel.PITZER or self._switches["redox"]
        salt = [self._listed.get((kind, frozenset(("K+", CHLORIDE)))) for kind in ("b0", "b1", "c0")]
        self._salt = np.array([own.coefficients if own else np.zeros(6) for own in salt])
        self.uses_chloride = self._switches["macinnes"] and any(salt)
        self._names = list(survey.media)
        self._charges = {
            name: survey.charge(name)
            for name, medium in survey.media.items()
            if medium == Medium.SOLUTION or (name == CHLORIDE and self.uses_chloride)
        }
        terms = [
            self._term(parameter)
            for parameter in self._listed.values()
            if parameter.kind != "alphas"
            and set(parameter.species) <= self._charges.keys()
            and parameter.coefficients.any()
        ]
        if model == ActivityModel.PITZER and self._switches["etheta"]:
            terms += [
                (Interaction.UNSYMMETRIC, (a, b), np.eye(6)[0], 0.0)
                for (a, za), (b, zb) in itertools.combinations(self._charges.items(), 2)
                if za * zb > 0 and za != zb
            ]
        self.kinds = np.array([term[0] for term in terms], int)
        self.species = np.array([[*map(self._names.index, term[1]), -1][:3] for term in terms], int).reshape(
            -1, 3
        )
        self._coefficients = np.array([term[2] for term in terms]).reshape(-1, 6)
        self.alphas = np.array([term[3] for term in terms], float)

    def table(self, constants: dict[str, np.ndarray]) -> Interactions:
        """`constants` holds what `at` gives, by temperature."""
        return Interactions(
            kinds=self.kinds,
            species=self.species,
            alphas=self.alphas,
            chloride=np.array(self._names.index(CHLORIDE) if self.uses_chloride else -1),
            **{name: constants[name] for name in ("values", "osmotic_slope", "sizes", "potassium_chloride")},
        )

    def at(self, readings: Readings) -> dict[str, np.ndarray]:
        """What `Interactions` holds by temperature."""
        t, t0, pressure = readings.kelvin, _REFERENCE, readings.properties["PRESSURE"][0]
        functions = [1, 1 / t - 1 / t0, math.log(t / t0), t - t0, t * t - t0 * t0, 1 / t**2 - 1 / t0**2]
        corrections = np.zeros(3)
        if pressure > 1:  # Appelo's (2015) correction of b.
            corrections[0] = (7e-5 + 1.93e-9 * (t - 250) ** 2) * pressure
            corrections[1] = 9.65e-10 * (t - 263) ** 2.773 * pressure**0.623 if t > 263 else corrections[0]
        return {
            "values": self._coefficients @ functions,
            "osmotic_slope": readings.properties["APHI"][0],
            "sizes": 1.2 - corrections.clip(max=0.2),
            "potassium_chloride": self._salt @ functions,
        }

    def _read(self, statements: list[Statement], options: list[str]) -> None:
        kind = ""
        for statement in statements:
            if option := statement.option(options):
                kind = _SYNONYMS.get(option, option)
                if kind in self._switches:
                    self._switches[kind] = not "".join(statement.words[1:2]).lower().startswith("f")
            elif kind != "aphi":
                count = 3 if kind in _TERNARY else 2
                species, listed = tuple(statement.words[:count]), numbers(" ".join(statement.words[count:]))
                coefficients = np.array([*listed[: 5 if kind.startswith("epsilon") else 6], *[0.0] * 6][:6])
                self._listed[kind, frozenset(species)] = _Parameter(kind, species, coefficients, statement)

    def _term(self, parameter: _Parameter) -> tuple[Interaction, tuple[str, ...], np.ndarray, float]:
        kind, species, coefficients, statement = parameter
        charges = [abs(self._charges[name]) for name in species]
        orderings = len(set(itertools.permutations(species)))
        if kind in ("b1", "b2"):
            usual = (2.0, 12.0) if 1 in charges else (1.4, 12.0) if charges == [2, 2] else (2.0, 50.0)
            given = self._listed.get(("alphas", frozenset(species)))
            alphas = given.coefficients if given and given.species == species else usual
            if alpha := float(alphas[int(kind == "b2")]):
                return Interaction.SCREENED, species, 2 * coefficients, alpha
        elif kind == "c0":
            return Interaction.CHARGED, species, coefficients / (2 * math.sqrt(math.prod(charges))), 0.0
        elif kind in _TERNARY:
            return Interaction.TERNARY, species, coefficients * (orderings if kind == "mu" else 1), 0.0
        elif kind in ("b0", "theta", "lambda"):
            return Interaction.BINARY, species, coefficients * (orderings if kind == "lambda" else 2), 0.0
        elif kind == "epsilon" and any(charges):
            return Interaction.BINARY, species, coefficients * math.log(10), 0.0
        raise NotCovered(
            f"{statement.place}: this -{kind} of {' and '.join(species)} follows from no Gibbs energy"
        )
