"""Which form each species' activity coefficient has, told from its values at several ionic strengths."""

import numpy as np

from poet_coupling.chemistry.thermodynamics.basis import Basis
from poet_coupling.chemistry.thermodynamics.coverage import NotCovered
from poet_coupling.chemistry.thermodynamics.definitions import Definitions
from poet_coupling.chemistry.thermodynamics.survey import WATER, Readings, Survey
from poet_coupling.chemistry.thermodynamics.volumes import MolarVolumes
from surrogates.speciation.tables import Activities, ActivityModel, Medium

_COEFFICIENTS = ("slope", "size", "linear", "saturating", "volume_slope", "volume_size", "volume_power")
_COMPRESSIONS = ("compression", "volume_compression", "water_compression")
_NEGLIGIBLE = 1e-6  # A compression, short of the densest brines. Leaving it out spares arithmetic.
_GRAMS_OF_WATER = 18.016  # In a mole, as PHREEQC has it for volumes in every database.
_MISFIT = 1e-10
_DECIMALS = 10  # Species of one class then have equal coefficients, and share their arithmetic.
_FORMS = ("gamma", "davies", "llnl_gamma")
_FAR_AHEAD = 10 * np.log(10)
_DAVIES = 0.3
_SIT_SIZE = 1.5
_PER_ATMOSPHERE = 101325e-6 / 8.3147  # K mol/cm3: the work of 1 atm on a molar volume, over R.


class ActivityFit:
    def __init__(self, survey: Survey, definitions: Definitions, basis: Basis, water_mass: float) -> None:
        self._survey, self._definitions, self._water_mass = survey, definitions, water_mass
        self._names = names = list(survey.media)
        self._charges = np.array([survey.charge(name) for name in names])
        self.model = definitions.activity_model
        self._sizes = np.array(survey.values([f'DH_A0("{name}")' for name in names], survey.kelvin))
        self.is_water_like = np.zeros(len(names), bool)
        self._has_ion_size = np.full(len(names), self.model == ActivityModel.ION_ASSOCIATION)
        exchanged = [name for name, medium in survey.media.items() if medium == Medium.EXCHANGER]
        for name in exchanged:
            if any(definitions.parameters(name, "gamma")[2:]):
                raise NotCovered(
                    f"{definitions.place(name)}: {name} has an activity that depends on its fraction"
                )
        borrows = self.model != ActivityModel.ION_ASSOCIATION and any(
            options.word("exchange_gammas") == "1" for options in survey.zone.of("EXCHANGE", "")
        )
        masters = {*basis.masters, *(master.species for master in definitions.masters.values())}
        rows = [
            (names.index(name), names.index(part), count)
            for name in exchanged * borrows
            for part, count in basis.expanded(survey.equations[name], masters).items()
            if survey.media[part] == Medium.SOLUTION
        ]
        self.borrowed = np.array(rows, float).reshape(-1, 3)
        has_gamma = [
            name for name in exchanged if borrows or any(definitions.option(name, form) for form in _FORMS)
        ]
        rivals = [
            (names.index(name), *rivalry)
            for name in has_gamma
            for ion in basis.expanded(survey.equations[name], masters)
            for rivalry in self._rivals(ion)
        ]
        self.rivals = np.array(rivals, float).reshape(-1, 4)
        self._volumes = MolarVolumes(survey, definitions)

    def coefficients(self, readings: Readings) -> dict[str, np.ndarray]:
        """By species, as `Activities` names them."""
        table = np.zeros((4, len(self._names)))
        media = np.array(list(self._survey.media.values()))
        if self.model == ActivityModel.SIT:
            table[0] = 3 * readings.properties["APHI"][0] * self._charges**2 * (media == Medium.SOLUTION)
            table[1] = _SIT_SIZE
        elif self.model == ActivityModel.ION_ASSOCIATION:
            for s in np.flatnonzero(np.isin(media, (Medium.SOLUTION, Medium.EXCHANGER))).tolist():
                table[:, s] = self._fit(s, readings)
            for s, ion, rival, limit in self.rivals.tolist():
                if (
                    readings.log_activities[:, int(rival)] - readings.log_activities[:, int(ion)] > limit
                ).any():
                    name = self._names[int(s)]
                    raise NotCovered(
                        f"{self._definitions.place(name)}: the activity coefficient of {name} depends on pe"
                    )
        (slope, size, power), work = self._volumes.coefficients(readings), _work(readings)
        rows = [*table, work * slope, bool(work) * size, work * power]
        return dict(zip(_COEFFICIENTS, rows, strict=True)) | self._compressions(readings)

    def table(self, constants: dict[str, np.ndarray]) -> Activities:
        """`constants` holds the coefficients by temperature."""
        negligible = 0.0 if self.model == ActivityModel.PITZER else _NEGLIGIBLE
        return Activities(
            model=np.array(self.model),
            **{name: constants[name] for name in _COEFFICIENTS},
            **{name: constants[name] * (abs(constants[name]).max() > negligible) for name in _COMPRESSIONS},
            has_ion_size=self._has_ion_size,
            volume_exponents=self._volumes.exponents,
            is_water_like=self.is_water_like,
            borrowed=self.borrowed,
            rivals=self.rivals,
        )

    def pressure_shifts(self, readings: Readings) -> np.ndarray:
        """Waters by species."""
        excesses = self._volumes.excesses(readings)
        excesses[:, self._names.index(WATER)] = self._water_excesses(readings)
        return _work(readings) * excesses

    def _water_excesses(self, readings: Readings) -> np.ndarray:
        """The molar volume of water in each water, less that in the first."""
        if self._definitions.llnl_temperatures():
            return np.zeros(len(readings.log_activities))
        volumes = _GRAMS_OF_WATER / readings.properties["RHO_0"]
        return volumes - volumes[0]

    def _compressions(self, readings: Readings) -> dict[str, np.ndarray]:
        activities = np.exp(readings.log_activities[:, self._names.index(WATER)])
        slopes = {
            ActivityModel.ION_ASSOCIATION: readings.properties["DH_A"],
            ActivityModel.PITZER: readings.properties["APHI"],
            ActivityModel.SIT: np.ones(len(activities)),  # PHREEQC sets it once for each temperature.
        }[self.model]
        volume_slopes = readings.properties["DH_Av"]
        changing = (
            slopes / (slopes[0] or 1),
            volume_slopes / (volume_slopes[0] or 1),
            _work(readings) * self._water_excesses(readings),
        )
        return {
            name: (values[-1] - values[0]) / (activities[0] - activities[-1])
            for name, values in zip(_COMPRESSIONS, changing, strict=True)
        }

    def _rivals(self, ion: str) -> list[tuple[int, int, float]]:
        """The other redox states that PHREEQC may take as its basis in an ion's place.

        It reads the charge in an exchange species' activity coefficient from the reaction in its present
        basis. It leaves an element's first master species for the most active one, once that is far ahead,
        and keeps that until another is as far ahead. So an ion that is not the first is sure to be the basis
        only if it is far ahead of all others.
        """
        masters, names = self._definitions.masters, self._names
        element = next((state.partition("(")[0] for state, own in masters.items() if own.species == ion), "H")
        if element in ("H", "O", "E"):
            return []
        first = masters[element].species
        states = {own.species for state, own in masters.items() if state.startswith(f"{element}(")} & set(
            names
        )
        limit = _FAR_AHEAD if ion == first else -_FAR_AHEAD
        return [(names.index(ion), names.index(rival), limit) for rival in sorted(states - {ion})]

    def _fit(self, s: int, readings: Readings) -> tuple[float, float, float, float]:
        strength, observed = readings.properties["MU"], readings.log_gammas[:, s]
        # The density of water, and so A and B, differ by a trifle with the vapour pressure of each water.
        drift = readings.properties["DH_A"] / readings.properties["DH_A"][0]
        extended = self._sizes[s] * readings.properties["DH_B"]
        for size, davies in ((extended, 0.0), (np.ones(len(strength)), _DAVIES)):
            forms = np.column_stack([drift * (davies * strength - 1 / (strength**-0.5 + size)), strength])
            (slope, linear), is_exact = _least_squares(forms, observed)
            if is_exact:
                self._has_ion_size[s] = not davies
                return slope, size[0] if slope else 0.0, linear + davies * slope, 0.0
        (linear, saturating), is_exact = _least_squares(
            np.column_stack([strength, strength / (1 + strength)]), observed
        )
        if is_exact:
            return 0.0, 0.0, linear, saturating
        share = readings.log_activities[:, self._names.index(WATER)] + np.log(self._water_mass)
        if abs(observed - share).max() > _MISFIT:
            name = self._names[s]
            raise NotCovered(
                f"{self._definitions.place(name)}: the activity coefficient of {name} has an unknown form"
            )
        self.is_water_like[s] = True
        return 0.0, 0.0, 0.0, 0.0


def _work(readings: Readings) -> float:
    """What the pressure above 1 atm makes of a molar volume in ln K."""
    return max(readings.properties["PRESSURE"][0] - 1, 0.0) * _PER_ATMOSPHERE / readings.kelvin


def _least_squares(forms: np.ndarray, observed: np.ndarray) -> tuple[np.ndarray, bool]:
    weights = np.linalg.lstsq(forms, observed)[0]
    return weights.round(_DECIMALS), abs(forms @ weights - observed).max() < _MISFIT
