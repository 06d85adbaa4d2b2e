"""The exponential and the logarithm of all lanes at once, to about 1e-14. Subnormal numbers count as 0."""

import math
from typing import Any

from surrogates.speciation.programs.lanes import (
    add,
    compiled,
    divide,
    exponent_as_low_bits,
    if_less,
    low_bits_as_exponent,
    multiply,
    multiply_add,
    spread,
)

_LOG_2 = math.log(2)
_LOG_2_HIGH = round(_LOG_2 * 2**32) / 2**32  # Its product with an exponent is exact.
_LOG_2_LOW = (_LOG_2 - _LOG_2_HIGH) + 2.3190468138462996e-17  # The last is what a float64 of log 2 lacks.
_BIASED_ZERO = 2.0**52 + 1023  # Added to a number, it leaves that number's biased exponent in the low bits.
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(11, -1, -1))
_ARTANH_SERIES = tuple(2 / power for power in range(17, 0, -2))
_SMALLEST, _LARGEST = 2.0**-1022, 2.0**1022


@compiled(forceinline=True, no_cpython_wrapper=True)
def exp(x: Any) -> Any:
    """2^k exp(r), with k a whole number and |r| at most log(2) / 2."""
    x = if_less(x, -709.1, -709.1, if_less(709.9, x, 709.9, x))
    biased = multiply_add(x, 1 / _LOG_2, _BIASED_ZERO)
    k = add(biased, -_BIASED_ZERO)
    r = multiply_add(k, -_LOG_2_LOW, multiply_add(k, -_LOG_2_HIGH, x))
    return multiply(_polynomial(r, _EXP_SERIES), low_bits_as_exponent(biased))


@compiled(forceinline=True, no_cpython_wrapper=True)
def log(x: Any) -> Any:
    """k log(2) + 2 artanh((m - 1) / (m + 1)), where x = 2^k m and m is within a factor sqrt(2) of 1."""
    k = add(exponent_as_low_bits(multiply(x, math.sqrt(2))), -_BIASED_ZERO)
    m = multiply(x, low_bits_as_exponent(multiply_add(k, -1.0, _BIASED_ZERO)))
    s = divide(add(m, -1.0), add(m, 1.0))
    ordinary = multiply_add(k, _LOG_2, multiply(s, _polynomial(multiply(s, s), _ARTANH_SERIES)))
    return if_less(
        x, _SMALLEST, if_less(x, 0.0, math.nan, -math.inf), if_less(_LARGEST, x, math.inf, ordinary)
    )


@compiled(forceinline=True, no_cpython_wrapper=True)
def _polynomial(x: Any, coefficients: tuple[float, ...]) -> Any:
    value = spread(coefficients[0])
    for place in range(1, len(coefficients)):
        value = multiply_add(value, x, coefficients[place])
    return value
