"""Activity coefficients from interactions between particular solutes: Pitzer's model, and SIT.

Both write the excess Gibbs energy of a kg of water, over RT, as a polynomial in the molalities m:

    G = f(I) + sum m_i m_j (binary + screened g(alpha sqrt(I)) + unsymmetric(I) + charged Z)
             + sum m_i m_j m_k ternary

with Z = sum |z| m and g(x) = 2 (1 - (1 + x) exp(-x)) / x^2. Then ln gamma_i = dG/dm_i, and

    ln a_water = -(sum m + sum m ln gamma - G) / 55.50837
"""

from collections import defaultdict
from functools import cache

import numpy as np
from numpy.polynomial import chebyshev

from surrogates.speciation.activity import IonicStrength, compressed
from surrogates.speciation.programs.expressions import Value, all_of, clip, dot, exp, held, log, total
from surrogates.speciation.tables import ActivityModel, Interaction, Tables
from surrogates.speciation.temperature import Temperature

_MOLES_OF_WATER = 55.50837
_SIT_SIZE = 1.5
_LOG_X_RANGE = (-8.0, 3.5)  # Of 6 A_phi sqrt(I), from pure water to beyond any brine.
_DEGREE = 36


def interacting(tables: Tables, dissolved: list[int]) -> list[int]:
    """The species whose activity coefficients depend on other molalities."""
    if tables.activities.model == ActivityModel.PITZER:
        return dissolved
    return [s for s in dissolved if s in tables.interactions.species]


def interactions(
    tables: Tables,
    temperature: Temperature,
    strength: IonicStrength,
    molalities: dict[int, Value],
    log_aw: Value,
) -> tuple[dict[int, Value], Value]:
    """ln gamma of each species, and ln a of water. SIT's Debye-Hückel term is in `activity.py`."""
    table, charges = tables.interactions, tables.species.charges
    growth = compressed(temperature, tables.activities.compression, log_aw)
    slope = held(temperature.at(table.osmotic_slope) * growth)
    terms = _Terms(tables, temperature, strength, slope, defaultdict(float, molalities))
    if tables.activities.model == ActivityModel.SIT:
        t = held(1 + _SIT_SIZE * strength.root)
        gammas = {s: terms.own(s) for s in molalities}
        excess = -6 * slope / _SIT_SIZE**3 * (t - 2 * log(t) - 1 / t)
    else:
        long_range = [_long_range(slope, temperature.at(size), strength) for size in table.sizes.T]

        def gamma(s: int) -> Value:
            z = abs(charges[s])
            by_strength = held(long_range[int(z) - 1 if z in (1, 2) else 2] + terms.by_strength / 2)
            return terms.own(s) + z * z * by_strength + z * terms.by_charge

        shift: Value = 0.0
        if table.chloride >= 0:
            parameters = map(temperature.at, table.potassium_chloride.T)
            shift = held(gamma(int(table.chloride)) - long_range[0] - _mean_of_salt(strength, *parameters))
        gammas = {s: gamma(s) + charges[s] * shift for s in molalities}
        excess = -2 * slope * strength.value * strength.debye_hueckel(temperature.at(table.sizes[:, 2]))
    return gammas, -(total(molalities.values()) + excess + terms.osmotic) / _MOLES_OF_WATER


class _Terms:
    """The polynomial's derivatives by a molality alone, by I and by Z, and its part in the osmotic sum."""

    def __init__(
        self,
        tables: Tables,
        temperature: Temperature,
        strength: IonicStrength,
        slope: Value,
        m: dict[int, Value],
    ) -> None:
        table, charges = tables.interactions, tables.species.charges
        self._z = held(dot(abs(charges[list(m)]), m.values()))
        # Terms with the same function of I or Z are summed before that function multiplies them.
        self._partners: dict[int, dict[tuple, list[Value]]] = defaultdict(lambda: defaultdict(list))
        sums: dict[tuple, list[Value]] = defaultdict(list)
        for term, (kind, alpha) in enumerate(zip(table.kinds.tolist(), table.alphas.tolist(), strict=True)):
            species = [s for s in table.species[term].tolist() if s >= 0]
            value, key = temperature.at(table.values[:, term]), (kind, alpha)
            if kind == Interaction.UNSYMMETRIC:
                key = (kind, *sorted(abs(charges[species]).tolist()))
            sums[key].append(all_of(*(m[s] for s in species)) * value)
            for place, s in enumerate(species):
                self._partners[s][key].append(
                    all_of(*(m[o] for o in species[:place] + species[place + 1 :])) * value
                )
        self._functions = {key: self._function(key, slope, strength) for key in sums}
        energies = {key: held(total(parts)) for key, parts in sums.items()}
        rise = held(total(energy * self._functions[key][1] for key, energy in energies.items()))
        self.by_strength = rise * exp(-strength.logarithm)
        self.by_charge = energies.get((Interaction.CHARGED, 0.0), 0.0)
        self.osmotic = rise + total(
            (2 if key[0] in (Interaction.CHARGED, Interaction.TERNARY) else 1)
            * energy
            * self._functions[key][0]
            for key, energy in energies.items()
        )

    def own(self, s: int) -> Value:
        return total(self._functions[key][0] * total(parts) for key, parts in self._partners[s].items())

    def _function(self, key: tuple, slope: Value, strength: IonicStrength) -> tuple[Value, Value]:
        """What multiplies the molalities, and its derivative by ln I."""
        if key[0] == Interaction.SCREENED:
            x = key[1] * strength.root
            g = 2 / key[1] ** 2 * (1 - (1 + x) * exp(-x)) * exp(-strength.logarithm)
            return g, exp(-x) - g
        if key[0] == Interaction.UNSYMMETRIC:
            return _unsymmetric(key[1], key[2], slope, strength)
        return self._z if key[0] == Interaction.CHARGED else 1.0, 0.0


def _long_range(slope: Value, size: Value, strength: IonicStrength) -> Value:
    return -slope * (strength.debye_hueckel(size) + 2 / size * log(1 + size * strength.root))


def _mean_of_salt(strength: IonicStrength, beta0: Value, beta1: Value, c: Value) -> Value:
    """The short-range part of ln gamma of a 1:1 salt alone at this ionic strength."""
    x = 2 * strength.root
    screened = (1 - (1 + x - 2 * strength.value) * exp(-x)) / 2
    return 2 * beta0 * strength.value + beta1 * screened + 1.5 * c * strength.value * strength.value


def _unsymmetric(z1: float, z2: float, slope: Value, strength: IonicStrength) -> tuple[Value, Value]:
    """2 E_theta = z1 z2 (J(z1 z2 x) - J(z1^2 x) / 2 - J(z2^2 x) / 2) / (2 I), where x = 6 A_phi sqrt(I)."""
    low, high = _LOG_X_RANGE
    t = clip((2 * log(6 * slope) + strength.logarithm - low - high) / (high - low), -1.0, 1.0)
    basis: list[Value] = [1.0, held(t)]
    while len(basis) <= _DEGREE:  # Halving the degree keeps the chain of dependent products short.
        half, odd = divmod(len(basis), 2)
        basis.append(held(2 * basis[half] * basis[half + odd] - basis[odd]))
    series = _mixing_series(z1, z2)
    scale = z1 * z2 * 3 * slope * exp(-0.5 * strength.logarithm)
    value = dot(series, basis)
    return scale * value, scale * (dot(chebyshev.chebder(series), basis[:-1]) / (high - low) - value / 2)


@cache
def _mixing_series(z1: float, z2: float) -> np.ndarray:
    """The Chebyshev series in ln x of the sum of J's, over x."""

    def mixing(t: np.ndarray) -> np.ndarray:
        x = np.exp(np.interp(t, (-1, 1), _LOG_X_RANGE))
        return (_pitzer_j(z1 * z2 * x) - _pitzer_j(z1 * z1 * x) / 2 - _pitzer_j(z2 * z2 * x) / 2) / x

    return chebyshev.chebinterpolate(mixing, _DEGREE)


def _pitzer_j(x: np.ndarray) -> np.ndarray:
    """J = x / 4 - 1 + integral of (1 - exp(-x exp(-y) / y)) y^2 dy / x, by the trapezoidal rule in ln y."""
    step = 0.02
    y = np.exp(np.arange(-25, 4.5, step))
    return x / 4 - 1 - step * np.expm1(-np.outer(x, np.exp(-y) / y)) @ y**3 / x
