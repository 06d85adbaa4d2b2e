"""Activity coefficients that depend on the ionic strength I and the activity of water alone.

    ln gamma = -slope sqrt(I) / (1 + size sqrt(I)) + linear I + saturating I / (1 + I)

holds the Davies, extended Debye-Hückel and B-dot equations, and Drummond's for dissolved gases. Above 1 atm,
a species' molar volume also changes with I, which moves its reactions' constants by

    shift = volume_slope sqrt(I) / (1 + volume_size sqrt(I)) + volume_power I^exponent

Water is compressed by the pressure less that of its own vapour, so a hot brine's is denser than pure water.
The slopes and sizes, and the volume of water, therefore change in proportion to 1 - a_water.
"""

from collections.abc import Sequence

import numpy as np

from surrogates.speciation.programs.expressions import Value, any_of, exp, held, less, total
from surrogates.speciation.tables import Tables
from surrogates.speciation.temperature import Temperature

_NEGLIGIBLE = 1e-12  # mol


class IonicStrength:
    def __init__(self, logarithm: Value) -> None:
        self.logarithm = logarithm
        self.value = exp(logarithm)
        self.root = exp(0.5 * logarithm)

    def debye_hueckel(self, size: Value) -> Value:
        """sqrt(I) / (1 + size sqrt(I))"""
        return 1 / held(exp(-0.5 * self.logarithm) + size)


def compressed(temperature: Temperature, compression: np.ndarray, log_aw: Value) -> Value:
    """The factor on a slope."""
    return held(1 + temperature.at(compression) * (1 - exp(log_aw)))


def log_gammas(
    tables: Tables, temperature: Temperature, strength: IonicStrength, log_aw: Value
) -> list[Value]:
    table, at = tables.activities, temperature.at
    saturating, growth = 1 - 1 / (1 + strength.value), compressed(temperature, table.compression, log_aw)
    log_water_share = log_aw + np.log(tables.water_mass)

    def log_gamma(s: int) -> Value:
        on_size, on_linear = (growth, 1.0) if table.has_ion_size[s] else (1.0, growth)
        return total(
            [
                -at(table.slope[:, s]) * (growth * strength.debye_hueckel(at(table.size[:, s]) * on_size)),
                at(table.linear[:, s]) * (strength.value * on_linear),
                at(table.saturating[:, s]) * saturating,
                float(table.is_water_like[s]) * log_water_share,
            ]
        )

    return [log_gamma(s) for s in range(len(table.has_ion_size))]


def hold(tables: Tables, moles: dict[int, Value], log_activities: list[Value]) -> Value:
    """The condition that the coefficients are right for every exchange species that counts."""
    return 1 - any_of(
        *(
            less(_NEGLIGIBLE, moles[int(s)])
            * less(limit, log_activities[int(rival)] - log_activities[int(ion)])
            for s, ion, rival, limit in tables.activities.rivals.tolist()
        )
    )


def pressure_shifts(
    tables: Tables, temperature: Temperature, strength: IonicStrength, log_aw: Value
) -> list[Value]:
    table = tables.activities
    growths = [compressed(temperature, own, log_aw) for own in (table.volume_compression, table.compression)]
    coefficients = table.volume_slope, table.volume_size, table.volume_power
    return _volume_terms(tables, temperature, strength, coefficients, *growths)


def water_shift(tables: Tables, temperature: Temperature, log_aw: Value) -> Value:
    return temperature.at(tables.activities.water_compression) * (1 - exp(log_aw))


def molar_volumes(tables: Tables, temperature: Temperature, strength: IonicStrength) -> list[Value]:
    """In L/mol, for a rate that needs the volume of the solution."""
    dilute, *coefficients = tables.kinetics.volumes.swapaxes(0, 1)
    excesses = _volume_terms(tables, temperature, strength, coefficients)
    return [temperature.at(own) + excess for own, excess in zip(dilute.T, excesses, strict=True)]


def _volume_terms(
    tables: Tables,
    temperature: Temperature,
    strength: IonicStrength,
    coefficients: Sequence[np.ndarray],
    on_slope: Value = 1.0,
    on_size: Value = 1.0,
) -> list[Value]:
    (slope, size, power), at = coefficients, temperature.at
    return [
        at(slope[:, s]) * (on_slope * strength.debye_hueckel(at(size[:, s]) * on_size))
        + at(power[:, s]) * exp(exponent * strength.logarithm)
        for s, exponent in enumerate(tables.activities.volume_exponents.tolist())
    ]
