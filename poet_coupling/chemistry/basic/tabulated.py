"""The functions that take their constants from a table in the database, as PHREEQC computes them."""

import math
import re
from collections.abc import Callable

from poet_coupling.chemistry.basic.definitions import Definitions
from poet_coupling.chemistry.basic.errors import ProgramError, Untranslatable
from poet_coupling.chemistry.basic.functions import LN10
from poet_coupling.chemistry.basic.graph import Node
from poet_coupling.chemistry.basic.operators import power
from poet_coupling.chemistry.basic.quantities import Quantities

GAS_CONSTANT = 8.314e-3
"""In kJ/mol/K, with the digits that these functions use."""
MICROMOLE = 1e-6


def _factor(base: Node, order: float) -> Node:
    """Unlike BASIC's own power, this one has 0^0 = 1, and an infinite negative power of 0."""
    if order > 0:
        return power(base, order)
    return base.select(power(base, order), math.inf) if order else base.graph.one


def _activity(water: Quantities, species: str, order: float) -> Node:
    return power(water.of("act", species), order)


def palandri_kharaka(definitions: Definitions, water: Quantities, mineral: str) -> Node:
    """The sum over acid, neutral and third mechanisms of 10^(log k - E (1/T - 1/298.15) / 2.303 R) a^n."""
    warming = (1 / water.kelvin - 1 / 298.15) / (2.303 * GAS_CONSTANT)

    def constant(log_k: float, energy: float) -> Node:
        return (LN10 * (log_k - energy * warming)).exp() if log_k > -30 else water.graph.zero

    def by_protons(log_k: float, energy: float, order: float) -> Node:
        return constant(log_k, energy) * _activity(water, "H+", order)

    row = definitions.numbers("RATE_PARAMETERS_PK", mineral)
    match len(row), row[8:][-1:]:
        case 8, _:
            return by_protons(*row[:3]) + constant(*row[3:5]) + by_protons(*row[5:])
        case 9, [33]:
            carbonate = constant(*row[5:7]) * _factor(water.of("sr", "CO2(g)"), row[7] * (row[5] > -30))
            return by_protons(*row[:3]) + constant(*row[3:5]) + carbonate
        case 11, [35]:
            acid = by_protons(*row[:3]) * _activity(water, "Fe+3", row[3])
            return acid + constant(*row[4:6]) * _activity(water, "O2", row[6]) + by_protons(*row[7:10])
    raise ProgramError(f"RATE_PARAMETERS_PK has the wrong count of numbers for {mineral}")


def sverdrup(definitions: Definitions, water: Quantities, mineral: str) -> Node:
    """The sum of five mechanisms. Three are slowed by (1 + a / C)^x for Al, base cations and silica."""
    row = definitions.numbers("RATE_PARAMETERS_SVD", mineral)
    if len(row) != 31:
        raise ProgramError(f"RATE_PARAMETERS_SVD needs 31 numbers for {mineral}")
    warming = 1 / water.kelvin - 1 / 281
    groups = (("Al+3",), ("Na+", "K+", "Mg+2", "Ca+2"), ("H4SiO4", "SiO2"))
    inhibitors = [sum((water.of("act", name) for name in group), water.graph.zero) for group in groups]

    def saturation(amount: Node, limit: float, order: float) -> Node:
        if order and limit <= 0:
            raise Untranslatable(f"RATE_PARAMETERS_SVD has a limit that is not positive for {mineral}")
        return 1 + amount / (limit * MICROMOLE)

    def constant(pk: float, energy: float, *orders_and_limits: float) -> Node:
        exponent = -LN10 * (pk - 3 + energy * warming)
        for amount, order, limit in zip(inhibitors, *[iter(orders_and_limits)] * 2, strict=False):
            if order:
                exponent -= order * saturation(amount, limit, order).log()
        return exponent.exp()

    organic = water.total("Organicmatter")
    ligand = _factor(organic / saturation(organic, row[22], row[21]), row[21])
    return (
        constant(row[5], row[0], *row[7:11]) * _activity(water, "H+", row[6])
        + constant(row[11], row[1], *row[12:18])
        + constant(row[18], row[2]) * _factor(water.of("sr", "CO2(g)"), row[19])
        + constant(row[20] + 3, 0) * ligand  # PHREEQC corrects this one for neither temperature nor units
        + constant(row[23], row[4], *row[25:31]) * _activity(water, "OH-", row[24])
    )


def hermanska(definitions: Definitions, water: Quantities, mineral: str) -> Node:
    """The sum over acid, neutral and basic mechanisms of A exp(-E / RT) a(H+)^n."""
    row = definitions.numbers("RATE_PARAMETERS_HERMANSKA", mineral)
    if len(row) != 11:
        raise ProgramError(f"RATE_PARAMETERS_HERMANSKA needs 11 numbers for {mineral}")

    def mechanism(is_given: float, factor: float, energy: float, order: float = 0) -> Node:
        arrhenius = (-energy / (GAS_CONSTANT * water.kelvin)).exp()
        return factor * arrhenius * _activity(water, "H+", order) if is_given else water.graph.zero

    return mechanism(True, *row[1:4]) + mechanism(*row[4:7]) + mechanism(*row[7:])


def mean_gamma(definitions: Definitions, water: Quantities, salt: str) -> Node:
    """The geometric mean of the ions' activity coefficients, weighted by their counts."""
    row = definitions.row("MEAN_GAMMAS", salt)
    ions, counts = row[::2], [float(word) for word in row[1::2] if re.fullmatch(r"[1-9]\d*\.?\d*", word)]
    if not 0 < len(ions) == len(counts):
        raise Untranslatable(f"MEAN_GAMMAS must give each ion of {salt} with its count")
    pairs = zip(ions, counts, strict=True)
    factors = (power(water.of("gamma", ion), count / sum(counts)) for ion, count in pairs)
    return math.prod(factors, start=water.graph.one)


TABULATED: dict[str, Callable[[Definitions, Quantities, str], Node]] = {
    "rate_pk": palandri_kharaka,
    "rate_svd": sverdrup,
    "rate_hermanska": hermanska,
    "meang": mean_gamma,
}
