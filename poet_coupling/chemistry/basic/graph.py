"""Arithmetic on symbols. Constants fold, and equal expressions are one node.

A rewrite may change a result by rounding or where it would overflow, and in no other way.
"""

import itertools
import math
import operator
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass

from poet_coupling.chemistry.basic.errors import Untranslatable
from poet_coupling.chemistry.script import Place
from surrogates.speciation.tape import Operation

MOST_WORK = 200_000
"""In operations on nodes, tokens read and values copied. A rate of a standard database takes under 2,000."""
MOST_LISTED_VALUES = 4

_FOLDS: dict[Operation, Callable[..., float]] = {
    Operation.ADD: operator.add,
    Operation.SUBTRACT: operator.sub,
    Operation.MULTIPLY: operator.mul,
    Operation.DIVIDE: lambda a, b: a / b if b else 0.0,
    Operation.EXP: math.exp,
    Operation.LOG: lambda a: math.log(a) if a else -math.inf,
    Operation.SQRT: math.sqrt,
    Operation.ABS: abs,
    Operation.FLOOR: lambda a: math.floor(a) if math.isfinite(a) else a,
    Operation.LESS: operator.lt,
    Operation.LESS_EQUAL: operator.le,
    Operation.EQUAL: operator.eq,
    Operation.SELECT: lambda a, b, c: b if a else c,
}
COMPARISONS = (Operation.LESS, Operation.LESS_EQUAL, Operation.EQUAL)
_COMMUTATIVE = (Operation.ADD, Operation.MULTIPLY, Operation.EQUAL)


@dataclass(eq=False, repr=False, slots=True)
class Node:
    """A value, and what is known of it for every cell. Operands have a lower `index` than their users."""

    graph: "Graph"
    index: int
    place: Place | None
    operation: Operation
    operands: tuple["Node", ...] = ()
    constant: float | None = None
    meaning: Hashable = None
    """What an input stands for."""
    values: frozenset[float] | None = None
    """All that it can be, if they are few."""
    never_negative: bool = False
    finite: bool = False
    """Overflow aside."""

    @property
    def is_boolean(self) -> bool:
        return self.values is not None and self.values <= {0, 1}

    def __add__(self, other: "Operand") -> "Node":
        return self.graph.apply(Operation.ADD, self, other)

    def __sub__(self, other: "Operand") -> "Node":
        return self.graph.apply(Operation.SUBTRACT, self, other)

    def __rsub__(self, other: float) -> "Node":
        return self.graph.apply(Operation.SUBTRACT, other, self)

    def __mul__(self, other: "Operand") -> "Node":
        return self.graph.apply(Operation.MULTIPLY, self, other)

    def __truediv__(self, other: "Operand") -> "Node":
        return self.graph.apply(Operation.DIVIDE, self, other)

    def __rtruediv__(self, other: float) -> "Node":
        return self.graph.apply(Operation.DIVIDE, other, self)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> "Node":
        return self * -1

    def __abs__(self) -> "Node":
        return self.map(Operation.ABS)

    def __lt__(self, other: "Operand") -> "Node":
        return self.graph.apply(Operation.LESS, self, other)

    def __le__(self, other: "Operand") -> "Node":
        return self.graph.apply(Operation.LESS_EQUAL, self, other)

    def __gt__(self, other: "Operand") -> "Node":
        return self.graph.apply(Operation.LESS, other, self)

    def __ge__(self, other: "Operand") -> "Node":
        return self.graph.apply(Operation.LESS_EQUAL, other, self)

    def equals(self, other: "Operand") -> "Node":
        return self.graph.apply(Operation.EQUAL, self, other)

    def __invert__(self) -> "Node":
        """Logical, as are & and |, which take only 0 and 1."""
        return self.equals(0)

    def __and__(self, other: "Node") -> "Node":
        return self if self is other else self * other

    def __or__(self, other: "Node") -> "Node":
        return other.select(other, self) if other.constant is not None else self.select(self, other)

    def select(self, if_true: "Operand", if_false: "Operand") -> "Node":
        return self.graph.apply(Operation.SELECT, self, if_true, if_false)

    def map(self, operation: Operation) -> "Node":
        return self.graph.apply(operation, self)

    def exp(self) -> "Node":
        return self.map(Operation.EXP)

    def log(self) -> "Node":
        return self.map(Operation.LOG)

    def floor(self) -> "Node":
        return self.map(Operation.FLOOR)


Operand = Node | float


class Graph:
    """Makes nodes, and counts the work of a translation. New nodes bear `place`."""

    def __init__(self) -> None:
        self.place: Place | None = None
        self._nodes: dict[Hashable, Node] = {}
        self._work = 0
        self.zero, self.one = self.constant(0), self.constant(1)

    def spend(self, work: int) -> None:
        self._work += work
        if self._work > MOST_WORK:
            raise Untranslatable("the program is too long once its loops are written out", self.place)

    def constant(self, value: float) -> Node:
        value += 0.0  # makes a float of an int, and 0 of -0
        finite = math.isfinite(value)
        node = self._node(value.hex(), Operation.CONSTANT)
        node.constant, node.never_negative, node.finite = value, value >= 0, finite
        node.values = frozenset([value]) if finite else None
        return node

    def input(self, meaning: Hashable, never_negative: bool = False) -> Node:
        node = self._node((Operation.INPUT, meaning), Operation.INPUT)
        node.meaning, node.never_negative, node.finite = meaning, never_negative, True
        return node

    def unknown(self, reason: str) -> Node:
        """A value that no tape can give. It stops the translation only if a rate comes to depend on it."""
        return self.input(Untranslatable(reason, self.place))

    def apply(self, operation: Operation, *arguments: Operand) -> Node:
        self.spend(1)
        operands = [each if isinstance(each, Node) else self.constant(each) for each in arguments]
        constants = [operand.constant for operand in operands if operand.constant is not None]
        if len(constants) == len(operands):
            return self.constant(_fold(operation, constants))
        if operation in _COMMUTATIVE:
            operands.sort(key=lambda operand: (operand.constant is None, operand.index))
        if simpler := _simplified(operation, operands):
            return simpler
        values = _values(operation, operands)
        if values and len(values) == 1:
            return self.constant(*values)
        node = self._node((operation, *operands), operation)
        node.operands, node.values = tuple(operands), values
        node.never_negative, node.finite = _never_negative(operation, operands), _finite(operation, operands)
        return node

    def _node(self, key: Hashable, operation: Operation) -> Node:
        if key not in self._nodes:
            self._nodes[key] = Node(self, len(self._nodes), self.place, operation)
        return self._nodes[key]


def needed(roots: Iterable[Node]) -> list[Node]:
    """The roots and all that they are made of, operands first."""
    found, waiting = set(), list(roots)
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            waiting.extend(node.operands)
    return sorted(found, key=lambda node: node.index)


def _fold(operation: Operation, values: Iterable[float]) -> float:
    try:
        return float(_FOLDS[operation](*values))
    except OverflowError:
        return math.inf
    except ValueError:
        return math.nan


def _simplified(operation: Operation, operands: list[Node]) -> Node | None:
    """An operation that commutes has its constant first."""
    a, b = operands[0], operands[-1]
    graph = a.graph
    match operation:
        case Operation.ADD if a.constant == 0:
            return b
        case Operation.SUBTRACT if b.constant == 0:
            return a
        case Operation.SUBTRACT if a is b and a.finite:
            return graph.zero
        case Operation.MULTIPLY if a.constant == 1:
            return b
        case Operation.MULTIPLY | Operation.DIVIDE if a.constant == 0 and b.finite:
            return a
        case Operation.MULTIPLY if a.constant and b.operation == operation and b.operands[0].constant:
            product = a * b.operands[0]
            return product * b.operands[1] if product.finite and product.constant else None
        case Operation.DIVIDE if b.constant in (0, 1):
            return a if b.constant else b
        case Operation.LOG if a.operation == Operation.EXP:
            return a.operands[0]
        case Operation.ABS if a.never_negative:
            return a
        case Operation.LESS if a is b or (a.never_negative and b.constant == 0):
            return graph.zero
        case Operation.LESS_EQUAL if a.constant == 0 and b.never_negative and b.finite:
            return graph.one
        case Operation.LESS_EQUAL | Operation.EQUAL if a is b and a.finite:
            return graph.one
        case Operation.EQUAL if a.constant == 0 and (negated := _negated(b)) and negated.is_boolean:
            return negated
        case Operation.SELECT:
            return _simplified_selection(*operands)
    return None


def _simplified_selection(condition: Node, if_true: Node, if_false: Node) -> Node | None:
    if condition.constant is not None or if_true is if_false:
        return if_false if condition.constant == 0 else if_true
    if negated := _negated(condition):
        return negated.select(if_false, if_true)
    if if_true.operation == Operation.SELECT and if_true.operands[0] is condition:
        return condition.select(if_true.operands[1], if_false)
    if if_false.operation == Operation.SELECT and if_false.operands[0] is condition:
        return condition.select(if_true, if_false.operands[2])
    if if_false.constant == 0 and (if_true is condition or (if_true.constant == 1 and condition.is_boolean)):
        return condition
    if if_true is condition and _negated(if_false) is condition and condition.is_boolean:
        return condition.graph.one
    return None


def _negated(node: Node) -> Node | None:
    """x, if the node is x = 0."""
    return node.operands[1] if node.operation == Operation.EQUAL and node.operands[0].constant == 0 else None


def _values(operation: Operation, operands: list[Node]) -> frozenset[float] | None:
    listed = [operand.values for operand in operands if operand.values]
    if len(listed) == len(operands):
        values = frozenset(_fold(operation, choice) for choice in itertools.product(*listed))
    elif operation in COMPARISONS:
        values = frozenset([0.0, 1.0])
    elif operation == Operation.SELECT and operands[1].values and operands[2].values:
        values = operands[1].values | operands[2].values
    else:
        return None
    return values if len(values) <= MOST_LISTED_VALUES and all(map(math.isfinite, values)) else None


def _never_negative(operation: Operation, operands: list[Node]) -> bool:
    if operation in (Operation.EXP, Operation.SQRT, Operation.ABS, *COMPARISONS):
        return True
    if operation in (Operation.SUBTRACT, Operation.LOG):
        return False
    return all(operand.never_negative for operand in operands[operation == Operation.SELECT :])


def _finite(operation: Operation, operands: list[Node]) -> bool:
    if operation in COMPARISONS:
        return True
    if operation == Operation.EXP and operands[0].operation == Operation.MULTIPLY:
        order, logarithm = operands[0].operands
        if order.constant and order.never_negative and order.finite and logarithm.operation == Operation.LOG:
            return logarithm.operands[0].finite and logarithm.operands[0].never_negative
    if operation == Operation.LOG or (operation == Operation.SQRT and not operands[0].never_negative):
        return False
    return all(operand.finite for operand in operands[operation == Operation.SELECT :])
