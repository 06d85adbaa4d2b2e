import itertools

import pint
import pytest

from poet_coupling.case import quantities
from poet_coupling.case.quantities import convert


def test_everyday_units_are_pints(monkeypatch):
    registry = pint.UnitRegistry()
    monkeypatch.setattr(quantities, "_pint_factor", None)
    units = [(time, "s") for time in quantities._SECONDS] + [(length, "m") for length in quantities._METRES]
    for length, power, time in itertools.product(quantities._METRES, ("", "^2", "^3"), quantities._SECONDS):
        units.append((f"{length}{power}/{time}", f"m{power}/s"))
    for given, unit in units:
        expected = registry.Quantity(1.0, given).m_as(unit)
        assert convert(f"1 {given}", unit) == pytest.approx(expected, rel=1e-15, abs=0), given


def test_a_factor_keeps_the_bits_that_stored_fingerprints_hold():
    assert convert("1 m/day", "m/s") == 1.1574074074074073e-05


@pytest.mark.parametrize(
    ("text", "unit"), [("1 m", "s"), ("1 day", "m"), ("1 m2/day", "m/s"), ("1 m/day", "m"), ("1 cm", "")]
)
def test_an_everyday_unit_of_another_kind_is_refused(text, unit):
    with pytest.raises(ValueError, match="cannot be converted"):
        convert(text, unit)
