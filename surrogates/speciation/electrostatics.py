"""The charge of a surface, from its reduced potential y = F psi / RT.

    diffuse layer (Gouy-Chapman):  sigma = sqrt(8000 eps eps0 R T I) sinh(y / 2)
    constant capacitance:          sigma = C psi

A Donnan layer is water that holds the opposite of the Gouy-Chapman charge. Its molalities are
those of the free water times exp(-z y_layer). A layer of so many Debye lengths lines a cylindrical pore of
radius r = 2 V / area, and leaves the share (1 - thickness / r)^2 of its water free.
"""

from surrogates.speciation.activity import IonicStrength
from surrogates.speciation.programs.expressions import Value, exp, less, minimum, sqrt, where
from surrogates.speciation.tables import Electrostatics, Surfaces
from surrogates.speciation.temperature import Temperature

# The values with which the databases' constants were fitted, which are not the latest.
_FARADAY = 96493.5
_GAS_CONSTANT = 8.3147
_VACUUM_PERMITTIVITY = 8.854e-12


def surface_charge(
    surfaces: Surfaces, k: int, potential: Value, temperature: Temperature, strength: IonicStrength
) -> Value:
    """In equivalents."""
    energy, area = _GAS_CONSTANT * temperature.kelvin, surfaces.areas[k] / _FARADAY
    if surfaces.models[k] == Electrostatics.CONSTANT_CAPACITANCE:
        return area * surfaces.capacitances[k] * energy / _FARADAY * potential
    scale = sqrt(8000 * _VACUUM_PERMITTIVITY * temperature.at(surfaces.permittivity) * energy)
    return area * scale * strength.root * (exp(potential / 2) - exp(-potential / 2)) / 2


def layer_waters(
    surfaces: Surfaces, temperature: Temperature, strength: IonicStrength, water: Value
) -> list[Value]:
    """The kg in each surface's Donnan layer, beside this much free water."""
    if not surfaces.debye_lengths:
        return (1000 * surfaces.thickness * surfaces.areas).tolist()
    energy, area = _GAS_CONSTANT * temperature.kelvin, surfaces.areas.sum()
    debye = sqrt(_VACUUM_PERMITTIVITY * temperature.at(surfaces.permittivity) * energy / 2000) / _FARADAY
    thickness, core = float(surfaces.debye_lengths) * debye / strength.root, 0.002 / area * water
    radius = thickness + core / 2 + sqrt(core * (thickness + core / 4))
    limit = float(surfaces.largest_share / (1 - surfaces.largest_share))
    layers = minimum(500 * area * radius - water, limit * water)
    return [own / area * layers for own in surfaces.areas]


def enrichment(model: int, charge: float, potential: Value, layer_potential: Value) -> Value:
    """A species' molality in a Donnan layer, over that in the free water."""
    factor = exp(-charge * layer_potential)
    if model == Electrostatics.DONNAN_OF_COUNTER_IONS:
        return where(less(0.0, charge * potential), 0.0, factor)
    return factor
