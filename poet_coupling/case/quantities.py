"""Numbers in a case file: plain ones are SI, and strings such as "10 days" carry their unit."""

import functools
import math
import re
from typing import Any

from pydantic import BeforeValidator

_QUANTITY = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(.*?)\s*", re.DOTALL)
# Names joined by products and quotients, each with at most a one-digit power. No arithmetic gets through.
_FACTOR = r"(?:[^\W\d²³¹]|%)+(?:(?:\^|\*\*)?-?\d|⁻?[¹²³])?"
_UNIT = re.compile(rf"(?:/\s*)?{_FACTOR}(?:(?:\s*[*/·]\s*|\s+){_FACTOR}){{0,5}}")

_LENGTH_PER_TIME = re.compile(
    r"(?P<length>[a-zµ]+)(?:(?:\^|\*\*)?(?P<power>[23]))?(?: ?/ ?(?P<time>[a-z]+))?"
)
_METRES = {"km": 1e3, "m": 1.0, "cm": 1e-2, "mm": 1e-3, "um": 1e-6, "µm": 1e-6}
_SECONDS: dict[str, tuple[float, ...]] = (
    dict.fromkeys(("s", "sec", "second", "seconds"), ())
    | dict.fromkeys(("min", "minute", "minutes"), (60,))
    | dict.fromkeys(("h", "hr", "hour", "hours"), (3600,))
    | dict.fromkeys(("d", "day", "days"), (24, 3600))
    | dict.fromkeys(("week", "weeks"), (7, 24, 3600))
    | dict.fromkeys(("a", "yr", "year", "years"), (365.25, 24, 3600))
)


def in_unit(unit: str) -> BeforeValidator:
    """Marks a number of the case file as being in `unit`, unless it is a string that names another."""
    return BeforeValidator(functools.partial(convert, unit=unit), json_schema_input_type=float | str)


def convert(value: Any, unit: str) -> Any:
    """A string's quantity as a number in `unit`. Other values pass unchanged."""
    if not isinstance(value, str):
        return value
    example = f'"2.5 {unit}"' if unit else "0.25"
    if re.search(r"\d,\d", value):
        raise ValueError(f"the comma in {value!r} is ambiguous. Write a decimal point, as in {example}")
    parts = _QUANTITY.fullmatch(value)
    if not parts or (parts[2] and not _UNIT.fullmatch(parts[2])):
        raise ValueError(f"{value!r} is not a number followed by a unit. Write it like {example}")
    return float(parts[1]) * (_factor(parts[2], unit) if parts[2] else 1.0)


def _factor(given: str, unit: str) -> float:
    """Setting pint up takes 0.3 s, as long as a small run, so everyday units are looked up first."""
    return _everyday_factor(given, unit) or _pint_factor(given, unit)


def _everyday_factor(given: str, unit: str) -> float | None:
    """For a time, or a power of a length that may be per time. It rounds as pint does."""
    if unit == "s":
        return math.prod(_SECONDS[given], start=1.0) if given in _SECONDS else None
    parts = _LENGTH_PER_TIME.fullmatch(given)
    if not parts or parts["length"] not in _METRES or (parts["time"] or "s") not in _SECONDS:
        return None
    power = int(parts["power"] or 1)
    if unit != "m" + f"^{power}" * (power > 1) + "/s" * bool(parts["time"]):
        return None
    return math.prod(
        (part**-1 for part in _SECONDS[parts["time"] or "s"]), start=_METRES[parts["length"]] ** power
    )


def _pint_factor(given: str, unit: str) -> float:
    import pint

    powers = re.sub(r"(?<=[^\W\d])(-?\d)", r"^\1", given)  # m2 and s-1, as hydrologists write them
    try:
        return float(_registry().Quantity(1.0, re.sub("^/", "1/", powers)).m_as(unit))
    except pint.DimensionalityError:
        wanted = unit or "a pure number"
        raise ValueError(f"{given!r} cannot be converted to {wanted}. Use a unit of that kind") from None
    except (pint.PintError, ValueError, KeyError, AssertionError):
        raise ValueError(f"{given!r} is not a known unit. Use one such as {unit or '%'}") from None


@functools.cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()
