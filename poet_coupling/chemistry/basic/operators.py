"""The operators of PHREEQC's BASIC, on numbers and strings."""

import math
import operator
from collections.abc import Callable
from functools import reduce

from poet_coupling.chemistry.basic.errors import NotConstant, ProgramError, Untranslatable
from poet_coupling.chemistry.basic.graph import Graph, Node
from surrogates.speciation.tape import Operation

LONGEST_TEXT = 4096
LARGEST_INTEGER = 2**62

Value = Node | str

_BITWISE = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


def number(value: Value) -> Node:
    if isinstance(value, str):
        raise ProgramError("a string stands where a number is needed")
    return value


def text(value: Value) -> str:
    if not isinstance(value, str):
        raise ProgramError("a number stands where a string is needed")
    return value


def fixed(value: Value, role: str) -> float:
    """The value of what has to be the same in every cell."""
    constant = number(value).constant
    if constant is None:
        raise NotConstant(f"{role} depends on the cell's state")
    return constant


def rounded(value: Value) -> Node:
    return (number(value) + 0.5).floor()


def integer(value: Value, role: str) -> int:
    return _truncated(fixed(rounded(value), role))


def binary(graph: Graph, symbol: str, left: Value, right: Value) -> Value:
    """Division by zero gives 0, and whatever is compared with NaN is neither equal nor unequal to it."""
    if isinstance(left, str):
        return _on_strings(graph, symbol, left, text(right))
    right = number(right)
    match symbol:
        case "=":
            return left.equals(right)
        case "<>":
            return ~left.equals(right) if left.finite and right.finite else (left < right) | (left > right)
        case "^":
            return power(left, right)
        case "mod":
            return _remainder(left, right)
        case "and" | "or" | "xor":
            return _bitwise(symbol, left, right)
    return (_ARITHMETIC | _ORDERS)[symbol](left, right)


def sign(value: Node) -> Node:
    return (value > 0) - (value < 0)


def power(base: Node, exponent: Node | float) -> Node:
    """exp(y ln |x|), with the sign of x if y is odd. Any power of 0 is 0. See also `power_fails`."""
    exponent = exponent if isinstance(exponent, Node) else base.graph.constant(exponent)
    if base.operation == Operation.SELECT:
        absent, floor, present = base.operands
        if floor.constant is not None and present.operation == Operation.EXP:
            return absent.select(power(floor, exponent), power(present, exponent))
    known = exponent.constant
    if base.operation == Operation.EXP:
        return (exponent * base.log()).exp()
    if base.values is None and known is not None:
        if known in (1, 2, 3, 4):
            return reduce(operator.mul, [base] * int(known))
        if known == 0.5:
            return base.map(Operation.SQRT)
    size = (exponent * abs(base).log()).exp()
    if known is None or not known > 0:
        size = base.select(size, 0)
    odd = (exponent - 2 * (exponent * 0.5).floor()).equals(1)
    return ((base < 0) & odd).select(-size, size)


def power_fails(base: Node, exponent: Node) -> Node:
    """Where PHREEQC stops: at a fractional power of a negative number."""
    return ~(base >= 0) & ~exponent.floor().equals(exponent)


def _remainder(dividend: Node, divisor: Node) -> Node:
    """PHREEQC adds 1e-14 to the dividend's magnitude."""
    size, period = abs(dividend) + 1e-14, abs(divisor)
    if size.finite and size.constant and period.constant:
        rest = size.graph.constant(math.fmod(size.constant, period.constant))
    else:
        rest = period.select(size - period * (size / period).floor(), math.nan)
    return dividend.select(sign(dividend) * rest, 0)


def _bitwise(symbol: str, left: Node, right: Node) -> Node:
    """Operands are cut to integers, so 2 AND 1 is 0."""
    if left.is_boolean and right.is_boolean:
        return abs(left - right) if symbol == "xor" else _BITWISE[symbol](left, right)
    graph, combine = left.graph, _BITWISE[symbol]
    return _by_cases(left, lambda a: _by_cases(right, lambda b: graph.constant(combine(a, b))))


def _by_cases(node: Node, result: Callable[[int], Node]) -> Node:
    if node.values is None:
        raise Untranslatable("AND, OR and XOR are translated only for comparisons and constants")
    first, *others = sorted(node.values)
    chosen = result(_truncated(first))
    for value in others:
        chosen = node.equals(value).select(result(_truncated(value)), chosen)
    return chosen


def _truncated(value: float) -> int:
    if not abs(value) < LARGEST_INTEGER:
        raise Untranslatable(f"{value} stands where an integer is needed")
    return int(value)


def _on_strings(graph: Graph, symbol: str, left: str, right: str) -> Value:
    if symbol == "+":
        if len(left) + len(right) > LONGEST_TEXT:
            raise Untranslatable(f"a string has over {LONGEST_TEXT:,} characters")
        return left + right
    compare = {**_ORDERS, "=": operator.eq, "<>": operator.ne}.get(symbol)
    if compare is None:
        raise ProgramError(f"{symbol.upper()} cannot take strings")
    return graph.constant(compare(left, right))
