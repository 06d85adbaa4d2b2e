"""Symbolic derivatives of a graph.

Between selections the chain rule runs backwards, which costs about the same for any number of inputs. A
selection picks between the derivatives of its branches, so a NaN in the one that is not taken stays there.
A derivative that would be infinite, like that of M^(2/3) at 0, comes out as 0, since x / 0 is 0.
"""

import math
from collections.abc import Collection, Sequence

from poet_coupling.chemistry.basic.graph import COMPARISONS, Node, needed
from surrogates.speciation.tape import Operation

Gradient = dict[Node, Node]


def gradients(results: Sequence[Node], inputs: Collection[Node]) -> list[Gradient]:
    """For each result, its derivatives by those of the inputs that it depends on."""
    varying = set(inputs)
    nodes = needed(results, _smooth_operands)
    for node in nodes:
        if varying.intersection(_smooth_operands(node)):
            varying.add(node)
    known: dict[Node, Gradient] = {node: {node: node.graph.one} for node in inputs}
    branches = {
        branch for node in nodes if node.operation == Operation.SELECT for branch in node.operands[1:]
    }
    for node in (node for node in nodes if node in varying):
        if node.operation == Operation.SELECT:
            condition, zero = node.operands[0], node.graph.zero
            taken, other = (known.get(branch, {}) for branch in node.operands[1:])
            known[node] = {x: condition.select(taken.get(x, zero), other.get(x, zero)) for x in taken | other}
        elif node in branches:
            known[node] = _gradient(node, varying, known)
    return [
        {x: slope for x, slope in _gradient(result, varying, known).items() if slope.constant != 0}
        for result in results
    ]


def _smooth_operands(node: Node) -> Sequence[Node]:
    if node.operation in (Operation.FLOOR, *COMPARISONS):
        return ()
    return node.operands[node.operation == Operation.SELECT :]


def _gradient(result: Node, varying: set[Node], known: dict[Node, Gradient]) -> Gradient:
    """Work back from the result to the nodes whose gradients are known."""
    if result not in varying:
        return {}
    zero = result.graph.zero
    weights = {result: result.graph.one}
    gradient: Gradient = {}
    for node in reversed(needed([result], lambda n: () if n in known else varying.intersection(n.operands))):
        weight = weights[node]
        if node in known:
            for source, slope in known[node].items():
                gradient[source] = gradient.get(source, zero) + weight * slope
            continue
        for position, operand in enumerate(node.operands):
            if operand in varying:
                weights[operand] = weights.get(operand, zero) + _weighted_slope(node, position, weight)
    return gradient


def _weighted_slope(node: Node, position: int, weight: Node) -> Node:
    """The weight times the node's derivative by one of its operands."""
    a, b = node.operands[0], node.operands[-1]
    match node.operation:
        case Operation.ADD | Operation.SUBTRACT:
            return -weight if position and node.operation == Operation.SUBTRACT else weight
        case Operation.MULTIPLY:
            return weight * (a if position else b)
        case Operation.DIVIDE if position:
            return -(weight / b) * node
        case Operation.DIVIDE:
            return weight / b if b.constant is None else weight * (1 / b)
        case Operation.EXP:
            return weight * node
        case Operation.LOG:
            return weight / a
        case Operation.SQRT:
            return 0.5 * weight / node
        case Operation.ABS:
            return (a < 0).select(-weight, weight)
        case Operation.SIN:
            return weight * (a + math.pi / 2).map(Operation.SIN)
        case Operation.ARCTAN:
            return weight / (1 + a * a)
    raise AssertionError(f"{node.operation.name} has no derivative")
