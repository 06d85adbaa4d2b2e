"""The state of a program on one way through it, and how such states join where their ways meet."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import NamedTuple

from poet_coupling.chemistry.basic.graph import Graph, Node

Address = tuple[str, tuple[int, ...]]
"""A variable's name and subscripts. Names in capitals are shared among programs."""


class Frame(NamedTuple):
    """An open FOR, WHILE or GOSUB. `home` is where a FOR's body, a WHILE, or what follows a GOSUB starts."""

    keyword: str
    home: int
    counter: str = ""
    limits: tuple[Node, ...] = ()
    """A FOR's last value and step."""


@dataclass
class Branch:
    """Cells get here if all `conditions` hold. What was never assigned is 0, or the empty string."""

    graph: Graph
    conditions: tuple[Node, ...] = ()
    position: int = 0
    frames: tuple[Frame, ...] = ()
    data_position: int = 0
    numbers: dict[Address, Node] = field(default_factory=dict)
    strings: dict[Address, str] = field(default_factory=dict)
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)

    @property
    def progress(self) -> tuple[int, ...]:
        """Sorts branches by how far they have come. A subroutine lies just before the statement after it."""
        calls = (frame.home - 1 for frame in self.frames if frame.keyword == "gosub")
        return (*calls, self.position)

    @property
    def reached(self) -> Node:
        return _all(self.graph, self.conditions)

    def number(self, address: Address) -> Node:
        return self.numbers.get(address, self.graph.zero)

    def where(self, condition: Node) -> "Branch | None":
        """A copy for the cells that meet the condition, or None if there can be none."""
        if condition.constant == 0 or ~condition in self.conditions:
            return None
        is_new = condition.constant is None and condition not in self.conditions
        self.graph.spend(1 + (len(self.numbers) + len(self.strings) + len(self.shapes)) // 100)
        return replace(
            self,
            conditions=self.conditions + (condition,) * is_new,
            numbers=dict(self.numbers),
            strings=dict(self.strings),
            shapes=dict(self.shapes),
        )

    def shared(self) -> "Branch":
        """The start of another program, which sees only what SAVE and PUT have stored."""
        numbers = {address: value for address, value in self.numbers.items() if address[0].isupper()}
        strings = {address: value for address, value in self.strings.items() if address[0].isupper()}
        self.graph.spend(1 + (len(self.numbers) + len(self.strings)) // 10)
        return Branch(self.graph, self.conditions, numbers=numbers, strings=strings)


def joined(branches: Sequence[Branch]) -> list[Branch]:
    """Branches at one position become one, unless they differ in more than numbers."""
    if len(branches) == 1:
        return list(branches)
    groups: dict[Hashable, list[Branch]] = {}
    for branch in branches:
        branch.graph.spend(1 + len(branch.strings) + len(branch.shapes))
        contents = frozenset(branch.strings.items()), frozenset(branch.shapes.items())
        groups.setdefault((branch.frames, branch.data_position, contents), []).append(branch)
    return [_joined_group(group) for group in groups.values()]


def _joined_group(group: list[Branch]) -> Branch:
    """Those that parted last join first, so that a condition meets its opposite and both drop out."""
    group.sort(key=lambda branch: [condition.index for condition in branch.conditions])
    while len(group) > 1:
        group[0].graph.spend(len(group))
        first = max(range(len(group) - 1), key=lambda i: _common_length(group[i], group[i + 1]))
        group[first : first + 2] = [_joined_pair(group[first], group[first + 1])]
    return group[0]


def _joined_pair(one: Branch, other: Branch) -> Branch:
    graph, common = one.graph, _common_length(one, other)
    own, others = one.conditions[common:], other.conditions[common:]
    is_one, is_other = _all(graph, own), _all(graph, others)
    are_opposite = bool(own and others) and ~own[0] is others[0]
    selector = own[0] if are_opposite else is_one
    either = graph.one if are_opposite and len(own) == len(others) == 1 else is_one | is_other
    graph.spend(len(one.numbers) // 10)
    numbers = one.numbers | other.numbers
    for address in numbers:
        if one.number(address) is not other.number(address):
            numbers[address] = selector.select(one.number(address), other.number(address))
    conditions = one.conditions[:common] + (either,) * (either.constant is None)
    return replace(one, conditions=conditions, numbers=numbers)


def _common_length(one: Branch, other: Branch) -> int:
    pairs = list(zip(one.conditions, other.conditions, strict=False))
    return next((i for i, (a, b) in enumerate(pairs) if a is not b), len(pairs))


def _all(graph: Graph, conditions: Sequence[Node]) -> Node:
    return reduce(Node.__and__, conditions, graph.one)
