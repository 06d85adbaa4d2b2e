"""The charge of a surface, from its reduced potential y = F psi / RT.

    diffuse layer (Gouy-Chapman):  sigma = sqrt(8000 eps eps0 R T I) sinh(y / 2)
    constant capacitance:          sigma = C psi

A Donnan layer is a fixed mass of water that holds the opposite of the Gouy-Chapman charge. Its molalities are
those of the free water times exp(-z y_layer).
"""

from surrogates.speciation.activity import IonicStrength
from surrogates.speciation.programs.expressions import Value, exp, less, sqrt, where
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


def layer_share(
    surfaces: Surfaces, k: int, charge: float, potential: Value, layer_potential: Value, log_water: Value
) -> Value:
    """The moles of a species in a Donnan layer, for each mole in the free water."""
    share = surfaces.layer_water[k] * exp(-log_water - charge * layer_potential)
    if surfaces.models[k] == Electrostatics.DONNAN_OF_COUNTER_IONS:
        return where(less(0.0, charge * potential), 0.0, share)
    return share
