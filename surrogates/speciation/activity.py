"""Activity coefficients that depend on the ionic strength I and the activity of water alone.

    ln gamma = -slope sqrt(I) / (1 + size sqrt(I)) + linear I + saturating I / (1 + I)

holds the Davies, extended Debye-Hückel and B-dot equations, and Drummond's for dissolved gases. Above 1 atm,
a species' molar volume also changes with I, which moves its reactions' constants by

    shift = volume_slope sqrt(I) / (1 + volume_size sqrt(I)) + volume_power I^exponent
"""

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


def log_gammas(
    tables: Tables, temperature: Temperature, strength: IonicStrength, log_aw: Value
) -> list[Value]:
    table, at = tables.activities, temperature.at
    saturating = 1 - 1 / (1 + strength.value)
    log_water_share = log_aw + np.log(tables.water_mass)
    return [
        total(
            [
                -at(table.slope[:, s]) * strength.debye_hueckel(at(table.size[:, s])),
                at(table.linear[:, s]) * strength.value,
                at(table.saturating[:, s]) * saturating,
                is_water_like * log_water_share,
            ]
        )
        for s, is_water_like in enumerate(table.is_water_like.tolist())
    ]


def hold(tables: Tables, moles: dict[int, Value], log_activities: list[Value]) -> Value:
    """The condition that the coefficients are right for every exchange species that counts."""
    return 1 - any_of(
        *(
            less(_NEGLIGIBLE, moles[int(s)])
            * less(limit, log_activities[int(rival)] - log_activities[int(ion)])
            for s, ion, rival, limit in tables.activities.rivals.tolist()
        )
    )


def pressure_shifts(tables: Tables, temperature: Temperature, strength: IonicStrength) -> list[Value]:
    table = tables.activities
    coefficients = table.volume_slope, table.volume_size, table.volume_power
    return _volume_terms(tables, temperature, strength, *coefficients)


def molar_volumes(tables: Tables, temperature: Temperature, strength: IonicStrength) -> list[Value]:
    """In L/mol, for a rate that needs the volume of the solution."""
    dilute, *coefficients = tables.kinetics.volumes.swapaxes(0, 1)
    excesses = _volume_terms(tables, temperature, strength, *coefficients)
    return [temperature.at(own) + excess for own, excess in zip(dilute.T, excesses, strict=True)]


def _volume_terms(
    tables: Tables, temperature: Temperature, strength: IonicStrength, *coefficients: np.ndarray
) -> list[Value]:
    (slope, size, power), at = coefficients, temperature.at
    return [
        at(slope[:, s]) * strength.debye_hueckel(at(size[:, s]))
        + at(power[:, s]) * exp(exponent * strength.logarithm)
        for s, exponent in enumerate(tables.activities.volume_exponents.tolist())
    ]
