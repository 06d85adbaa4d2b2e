"""A zone's rates as a tape, and what the solver has to supply to it."""

import numpy as np

from poet_coupling.chemistry import basic
from poet_coupling.chemistry.thermodynamics.basis import Basis
from poet_coupling.chemistry.thermodynamics.coverage import NotCovered
from poet_coupling.chemistry.thermodynamics.definitions import Definitions
from poet_coupling.chemistry.thermodynamics.survey import Survey
from surrogates.speciation.tables import Kinetics, Medium
from surrogates.speciation.tape import Quantity

_OF_SPECIES = (Quantity.LOG_ACTIVITY, Quantity.MOLALITY, Quantity.LOG_MOLALITY, Quantity.LOG_GAMMA)


class ZoneRates:
    """Also answers the translator's questions about the zone."""

    def __init__(self, survey: Survey, definitions: Definitions, basis: Basis, kelvin: float | None) -> None:
        self._survey, self._definitions, self._basis = survey, definitions, basis
        zone = survey.zone
        self._at_equilibrium = [part.name for part in zone.of("EQUILIBRIUM_PHASES")]
        reactants = [
            basic.KineticReactant(
                part.name,
                [float(v) for row in part.values.get("d_params", []) for v in row],
                part.number("m0"),
            )
            for part in zone.of("KINETICS")
        ]
        cvode = any(options.number("use_cvode") for options in zone.of("KINETICS", ""))
        try:
            self.tape = basic.translate(reactants, basic.Definitions(definitions.script), self, cvode, kelvin)
        except basic.Untranslatable as error:
            raise NotCovered(str(error)) from error
        saturations = (name for quantity, name in self.tape.inputs if quantity == Quantity.SATURATION_INDEX)
        self.phases = [
            *self._at_equilibrium,
            *(name for name in saturations if name not in self._at_equilibrium),
        ]
        """Those at equilibrium, and then the others that the rates ask about."""

    def supplies(self, quantity: Quantity) -> bool:
        return quantity not in (Quantity.SOLUTION_VOLUME, Quantity.TOTAL_TIME, Quantity.CELL_NUMBER)

    def find(self, quantity: Quantity, name: str) -> str | None:
        survey = self._survey
        if quantity in _OF_SPECIES:
            medium = None if name in survey.absent else survey.media.get(name)
            is_plain = medium in (None, Medium.SOLUTION) or quantity == Quantity.LOG_ACTIVITY
            if not (is_plain or (quantity == Quantity.MOLALITY and medium != Medium.NONE)):
                raise basic.Untranslatable(f"the compiled solver does not give this quantity of {name}")
            return None if medium is None else name
        if quantity == Quantity.TOTAL:
            if (
                name in ("H", "O")
                or name.lower() == "alkalinity"
                or name in self._basis.components.names[self._basis.components.solutes < 0]
            ):
                raise basic.Untranslatable(f"the compiled solver does not give the total of {name}")
            known = [
                state for state, master in self._definitions.masters.items() if master.species in survey.media
            ]
            name = name.replace("(+", "(")
        else:
            known = (
                self._at_equilibrium
                if quantity == Quantity.PHASE_MOLES
                else [*self._at_equilibrium, *survey.phases]
            )
        return next((own for own in known if own.lower() == name.lower()), None)

    def evaluate(self, expression: str) -> float | str:
        return self._survey.values([expression], self._survey.kelvin)[0]

    def table(self, columns: np.ndarray, functions: np.ndarray) -> Kinetics:
        return Kinetics(columns, self.tape, self._subjects(), self._weights(), functions)

    def _subjects(self) -> np.ndarray:
        def subject(quantity: Quantity, name: str) -> int:
            if quantity in _OF_SPECIES:
                return list(self._survey.media).index(name)
            if quantity in (Quantity.SATURATION_INDEX, Quantity.PHASE_MOLES):
                return self.phases.index(name)
            return int(name) if quantity == Quantity.KINETIC_MOLES else -1

        return np.array([subject(*named) for named in self.tape.inputs], int)

    def _weights(self) -> np.ndarray:
        names = list(self._survey.media)
        table = np.zeros((len(self.tape.inputs), len(names)))
        dissolved = [s for s, name in enumerate(names) if self._survey.media.get(name) == Medium.SOLUTION]
        for row, (quantity, name) in zip(table, self.tape.inputs, strict=True):
            if quantity in (Quantity.TOTAL, Quantity.ALKALINITY):
                row[dissolved] = [self._weight(name, names[s]) for s in dissolved]
        return table

    def functions(self, kelvin: float) -> np.ndarray:
        """The inputs that depend on the temperature alone, and 0 for the others."""
        asked = [
            name if quantity == Quantity.FUNCTION_OF_TEMPERATURE else "0"
            for quantity, name in self.tape.inputs
        ]
        return np.array(
            self._survey.values(asked, kelvin) if set(asked) - {"0"} else np.zeros(len(asked)), float
        )

    def _weight(self, total: str, species: str) -> float:
        """What a species counts for in an element or a redox state, or else in the alkalinity."""
        masters, element = self._definitions.masters, total.partition("(")[0]
        if total and total == element:
            return self._basis.counted_formula(species).get(element, 0.0)
        # A species that is the master of an element and of one of its redox states counts as the latter.
        by_species = {
            master.species: master for _, master in sorted(masters.items(), key=lambda item: "(" in item[0])
        }
        parts = self._basis.expanded({species: 1.0}, by_species)
        if not total:
            return sum(count * by_species[name].alkalinity for name, count in parts.items())
        stated, master = self._definitions.option(species, "mole_balance"), masters[total].species
        if stated and f"{element}(" in stated.words[1]:
            return self._basis.counted_formula(species)[element] * (
                total in stated.words[1].replace("(+", "(")
            )
        return parts.get(master, 0.0) * self._survey.formulas[master][element]
