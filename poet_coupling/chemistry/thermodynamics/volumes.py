"""The molar volumes of dissolved species, in cm3/mol, as they change with the ionic strength I:

V = V(I = 0) + slope sqrt(I) / (1 + size sqrt(I)) + power I^exponent
"""

import numpy as np

from poet_coupling.chemistry.thermodynamics.definitions import Definitions
from poet_coupling.chemistry.thermodynamics.survey import KELVIN, Readings, Survey
from surrogates.speciation.tables import Medium

_SINGULAR = 228.0  # K: the singular temperature of supercooled water.
_LEAST_SIZE = 1e-5


class MolarVolumes:
    def __init__(self, survey: Survey, definitions: Definitions) -> None:
        self._survey = survey
        rows = np.array([_parameters(definitions, name) for name in survey.media])
        has_volume, self._sizes, *factors, self.exponents = rows.T
        self._factors = np.array(factors)
        self._charges = np.array([survey.charge(name) for name in survey.media])
        # PHREEQC has no volumes beside the B-dot equation.
        self._varies = has_volume * (self._charges != 0) * (not definitions.llnl_temperatures())

    def coefficients(self, readings: Readings, water: int = 0) -> np.ndarray:
        """The slopes, sizes and powers, by species, in one of the waters."""
        celsius, shifted = readings.kelvin - KELVIN, readings.kelvin - _SINGULAR
        slope = self._charges**2 / 2 * readings.properties["DH_Av"][water]
        power = np.dot([1, 1 / shifted, shifted, celsius, celsius**2], self._factors)
        return self._varies * np.array([slope, self._sizes * readings.properties["DH_B"][water], power])

    def excesses(self, readings: Readings) -> np.ndarray:
        """V - V(I = 0), waters by species."""
        strength = readings.properties["MU"][:, np.newaxis]
        slope, size, power = np.stack([self.coefficients(readings, i) for i in range(len(strength))], axis=1)
        return slope / (strength**-0.5 + size) + power * strength**self.exponents

    def in_litres(self, kelvin: float) -> np.ndarray:
        """V(I = 0), slope, size and power, by species, with the volumes in L/mol."""
        survey = self._survey
        asked = [f'VM("{name}")' if own == Medium.SOLUTION else "0" for name, own in survey.media.items()]
        readings = survey.readings([], kelvin)
        slope, size, power = self.coefficients(readings)
        dilute = np.array(survey.values(asked, kelvin), float) - self.excesses(readings)[0]
        return np.array([dilute / 1000, slope / 1000, size, power / 1000])


def _parameters(definitions: Definitions, name: str) -> list[float]:
    """Whether it has a volume; its size; the factors of 1, 1/T', T', t and t^2 in its power; its exponent."""
    listed, millero = (definitions.parameters(name, option) for option in ("vm", "millero"))
    if any(listed[:1]):
        defaults = [*[0.0] * 9, 1.0]
        size, *factors, exponent = (listed + defaults[len(listed) :])[5:10]
        return [1.0, size * (size >= _LEAST_SIZE), *factors, 0.0, 0.0, exponent]
    d, e, f = [*millero, *[0.0] * 6][3:6]
    return [float(any(millero[:1])), 0.0, d, 0.0, 0.0, e, f, 1.0]
