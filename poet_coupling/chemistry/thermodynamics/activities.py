"""Which form each species' activity coefficient has, told from its values at several ionic strengths."""

import numpy as np

from poet_coupling.chemistry.thermodynamics.basis import Basis
from poet_coupling.chemistry.thermodynamics.coverage import NotCovered
from poet_coupling.chemistry.thermodynamics.definitions import Definitions
from poet_coupling.chemistry.thermodynamics.survey import KELVIN, WATER, Readings, Survey
from surrogates.speciation.tables import Activities, ActivityModel, Medium

_COEFFICIENTS = ("slope", "size", "linear", "saturating", "volume_slope", "volume_size", "volume_power")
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
        self._volumes = np.array([self._volume_parameters(name) for name in names]).T
        self.volume_exponents = self._volumes[-1]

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
        return dict(zip(_COEFFICIENTS, [*table, *self._volume_terms(readings)], strict=True))

    def table(self, constants: dict[str, np.ndarray]) -> Activities:
        """`constants` holds the coefficients by temperature."""
        return Activities(
            model=np.array(self.model),
            **{name: constants[name] for name in _COEFFICIENTS},
            volume_exponents=self.volume_exponents,
            is_water_like=self.is_water_like,
            borrowed=self.borrowed,
            rivals=self.rivals,
        )

    def pressure_shifts(self, readings: Readings) -> np.ndarray:
        """Waters by species."""
        slope, size, power = self._volume_terms(readings)
        strength = readings.properties["MU"][:, np.newaxis]
        return slope / (strength**-0.5 + size) + power * strength**self.volume_exponents

    def _rivals(self, ion: str) -> list[tuple[int, int, float]]:
        """The other redox states that PHREEQC may take as its basis in an ion's place.

        It reads the charge in an exchange species' activity coefficient from the reaction in its present
        basis. It leaves an element's first master species for the most active one, once that is far ahead.
        """
        masters, names = self._definitions.masters, self._names
        element = next((state.partition("(")[0] for state, own in masters.items() if own.species == ion), "H")
        if element in ("H", "O", "E"):
            return []
        first = masters[element].species
        states = {own.species for state, own in masters.items() if state.startswith(f"{element}(")} & set(
            names
        )
        return [
            (names.index(ion), names.index(rival), _FAR_AHEAD * ((ion == first) - (rival == first)))
            for rival in sorted(states - {ion})
        ]

    def _fit(self, s: int, readings: Readings) -> tuple[float, float, float, float]:
        strength, observed = readings.properties["MU"], readings.log_gammas[:, s]
        # The density of water, and so A and B, differ by a trifle with the vapour pressure of each water.
        drift = readings.properties["DH_A"] / readings.properties["DH_A"][0]
        extended = self._sizes[s] * readings.properties["DH_B"]
        for size, davies in ((extended, 0.0), (np.ones(len(strength)), _DAVIES)):
            forms = np.column_stack([drift * (davies * strength - 1 / (strength**-0.5 + size)), strength])
            (slope, linear), is_exact = _least_squares(forms, observed)
            if is_exact:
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

    def _volume_parameters(self, name: str) -> list[float]:
        """Whether it has any; the Debye-Hückel size; factors of 1, 1/T', T', t and t^2; the power of I."""
        listed, millero = (self._definitions.parameters(name, option) for option in ("vm", "millero"))
        if any(listed[:1]):
            size, *factors, power = (listed + [*[0.0] * 9, 1.0][len(listed) :])[5:10]
            return [1.0, size * (size >= 1e-5), *factors, 0.0, 0.0, power]
        d, e, f = [*millero, *[0.0] * 6][3:6]
        return [float(any(millero[:1])), 0.0, d, 0.0, 0.0, e, f, 1.0]

    def _volume_terms(self, readings: Readings) -> np.ndarray:
        water = {name: values[0] for name, values in readings.properties.items()}
        has_volume, size, *factors, _ = self._volumes
        celsius = readings.kelvin - KELVIN
        shifted = celsius + 45.15  # Above the singular temperature of supercooled water.
        work = max(water["PRESSURE"] - 1, 0.0) * _PER_ATMOSPHERE / readings.kelvin
        if (
            self._definitions.llnl_temperatures() or not work
        ):  # PHREEQC has no volumes beside the B-dot equation.
            return np.zeros((3, len(size)))
        scale = work * has_volume * (self._charges != 0)
        power = np.dot([1, 1 / shifted, shifted, celsius, celsius**2], factors)
        return np.array([scale * self._charges**2 / 2 * water["DH_Av"], size * water["DH_B"], scale * power])


def _least_squares(forms: np.ndarray, observed: np.ndarray) -> tuple[np.ndarray, bool]:
    weights = np.linalg.lstsq(forms, observed)[0]
    return weights.round(_DECIMALS), abs(forms @ weights - observed).max() < _MISFIT
