"""Exact derivatives of expressions, by the chain rule in forward mode."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from surrogates.speciation.programs.expressions import (
    Expression,
    Kind,
    Node,
    Value,
    dot,
    held,
    is_zero,
    less,
    of_node,
    reachable,
    where,
)

Gradient = dict[int, Value]
"""A derivative for each numbered direction. Those left out are 0."""


def gradients(values: Sequence[Value], seeds: Mapping[Node, Gradient]) -> list[Gradient]:
    """The gradient of each value, given those of some nodes. Other variables count as constants."""
    known = dict(seeds)
    forms = [value.terms if isinstance(value, Expression) else {} for value in values]
    for node in reachable((node for terms in forms for node in terms), seeds):
        parts = [known.get(operand, {}) for operand in node.operands]
        if any(parts):
            known[node] = {way: held(part) for way, part in _chain(node, parts).items()}
    return [_combine(terms.values(), [known.get(node, {}) for node in terms]) for terms in forms]


def _chain(node: Node, parts: list[Gradient]) -> Gradient:
    if node.kind == Kind.SUM:
        return _combine(node.weights, parts)
    result, (a, *others) = of_node(node), map(of_node, node.operands)
    match node.kind:
        case Kind.PRODUCT:
            return _combine((others[0], a), parts)
        case Kind.EXP:
            return _combine([result], parts)
        case Kind.LOG:
            return _combine([1 / a], parts)
        case Kind.SQRT:
            return _combine([0.5 / result], parts)
        case Kind.QUOTIENT if not parts[1] and not isinstance(others[0], Expression):
            return _combine([result * result * (-1 / others[0])], parts[:1]) if others[0] else {}
        case Kind.QUOTIENT:
            return _combine([1 / a], [_combine((-result, 1.0), parts)])
        case Kind.ABS:
            return _combine([where(less(a, 0.0), -1.0, 1.0)], parts)
        case Kind.MAXIMUM:
            return _choose(less(a, others[0]), parts[1], parts[0])
        case Kind.IF_NEGATIVE:
            return _choose(less(a, 0.0), parts[1], parts[2])
        case Kind.IF_ZERO:
            return _choose(a, parts[2], parts[1])
    return {}


def _combine(weights: Iterable[Value], parts: list[Gradient]) -> Gradient:
    pairs: dict[int, list[tuple[Value, Value]]] = defaultdict(list)
    for weight, part in zip(weights, parts, strict=True):
        for way, slope in part.items():
            pairs[way].append((weight, slope))
    sums = {way: dot(*zip(*terms, strict=True)) for way, terms in pairs.items()}
    return {way: value for way, value in sums.items() if not is_zero(value)}


def _choose(condition: Value, then: Gradient, otherwise: Gradient) -> Gradient:
    return {way: where(condition, then.get(way, 0.0), otherwise.get(way, 0.0)) for way in then | otherwise}
