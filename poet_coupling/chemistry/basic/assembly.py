"""Writes a graph out as a tape: only what the results need, in few registers."""

import heapq
from collections.abc import Iterable, Sequence
from typing import cast

import numpy as np

from poet_coupling.chemistry.basic.derivatives import Gradient
from poet_coupling.chemistry.basic.graph import Node
from surrogates.speciation.tape import Operation, Quantity, Tape


def meaning(node: Node) -> tuple[Quantity, str]:
    return cast(tuple[Quantity, str], node.meaning)


def assemble(rates: Sequence[Node], flag: Node, gradients: Sequence[Gradient]) -> Tape:
    slopes = [slope for gradient in gradients for slope in gradient.values()]
    order: dict[Node, None] = {}
    _schedule([*rates, flag], order)
    prefix = len(order)
    _schedule(slopes, order)
    constants = {node: i for i, node in enumerate(n for n in order if n.operation == Operation.CONSTANT)}
    inputs = {node: i for i, node in enumerate(n for n in order if n.operation == Operation.INPUT)}
    sources = constants | inputs
    registers = _allocate(list(order), {*rates, flag, *slopes})
    instructions = np.zeros((len(order), 5), np.int32)
    for row, node in zip(instructions, order, strict=True):
        operands = [registers[operand] for operand in node.operands] or [sources[node]]
        row[: 2 + len(operands)] = node.operation, registers[node], *operands
    partials = [
        (rate, inputs[source], registers[slope])
        for rate, gradient in enumerate(gradients)
        for source, slope in gradient.items()
    ]
    return Tape(
        instructions=instructions,
        constants=np.array([node.constant for node in constants], np.float64),
        input_quantities=np.array([meaning(node)[0] for node in inputs], np.int32),
        input_names=np.array([meaning(node)[1] for node in inputs], np.str_),
        registers=max(registers.values()) + 1,
        rates=np.array([registers[rate] for rate in rates], np.int32),
        flag=registers[flag],
        prefix=prefix,
        partials=np.array(sorted(partials), np.int32).reshape(-1, 3),
    )


def _schedule(results: Iterable[Node], order: dict[Node, None]) -> None:
    """Depth first, with constants and inputs last, so that a value is made just before it is used."""
    waiting = list(results)[::-1]
    while waiting:
        missing = [operand for operand in waiting[-1].operands if operand not in order]
        if missing:
            waiting += sorted(missing, key=lambda node: bool(node.operands))
        else:
            order[waiting.pop()] = None


def _allocate(order: Sequence[Node], results: set[Node]) -> dict[Node, int]:
    """Give each node the lowest register that is free."""
    last_users = {operand: node for node in order for operand in node.operands}
    free = list(range(len(order)))
    registers: dict[Node, int] = {}
    for node in order:
        for operand in set(node.operands) - results:
            if last_users[operand] is node:
                heapq.heappush(free, registers[operand])
        registers[node] = heapq.heappop(free)
    return registers
