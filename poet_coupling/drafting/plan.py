"""Which calculations of an input one case can hold, and the chemistry that it then needs."""

from dataclasses import dataclass, field
from pathlib import Path

from poet_coupling.chemistry.script import Statement, statements
from poet_coupling.drafting.column import Column, read_column
from poet_coupling.drafting.stages import Passage, Stage, joined, named, stages
from poet_coupling.errors import InputError

PLACEHOLDER = Column(
    lengths=(0.02,) * 50, dispersivities=(0.005,) * 50, time_step=1800.0, shifts=100, punch_frequency=10
)
"""The column for an input that has none."""


@dataclass
class Plan:
    """`source` names the calculations that are carried over, and is empty if the input has none."""

    column: Column
    chemistry: list[Statement]
    source: str = ""
    equilibrates: bool = False
    """TRANSPORT lets each cell's water equilibrate before the first shift. ADVECTION does not."""
    shifts: list[int] = field(default_factory=list)
    """Of each calculation."""
    end_solutions: tuple[list[int], list[int]] = field(default_factory=lambda: ([], []))
    """Before the first cell and after the last: the solution's number during each calculation."""
    notes: list[str] = field(default_factory=list)


def make_plan(path: Path, script: list[Passage], first: int) -> Plan:
    """Carry calculation number `first`, and those after it that only change the water at the ends."""
    found = stages(script)
    if not 1 <= first <= max(len(found), 1):
        raise InputError(
            f"{path}: --block is {first}, but the input has {len(found)} TRANSPORT or ADVECTION blocks. "
            "Count them from 1, or leave --block out."
        )
    if not found:
        return Plan(PLACEHOLDER, joined(script), shifts=[PLACEHOLDER.shifts])
    columns = _columns(found)
    column, last = columns[first - 1], first
    while last < len(found) and not (obstacle := _obstacle(found[last], columns[last], column)):
        last += 1
    for carried in columns[first - 1 : last]:
        carried.refuse_unsupported()
    plan = Plan(
        column, [s for stage in found[: first - 1] for s in joined(stage.preparation) + stage.calculation]
    )
    plan.equilibrates = found[first - 1].block.keyword == "TRANSPORT"
    plan.source = ", ".join(stage.name for stage in found[first - 1 : last])
    plan.notes += [f"{stage.name}: PHREEQC runs it before the case starts." for stage in found[: first - 1]]
    if last < len(found):
        plan.notes.append(
            f"{found[last].name}, and all after it: {obstacle}. --block {last + 1} starts a case there."
        )
    plan.shifts = [carried.shifts for carried in columns[first - 1 : last]]
    highest = max([column.cells + 1, *(numbers.stop for passage in script for numbers in passage.numbers())])
    _join(plan, found[first - 1 : last], spare=10 ** len(str(highest)))
    return plan


def _columns(found: list[Stage]) -> list[Column]:
    columns: list[Column] = []
    last: dict[str, Column] = {}
    for block in (stage.block for stage in found):
        last[block.keyword] = read_column(block, last.get(block.keyword))
        columns.append(last[block.keyword])
    return columns


def _obstacle(stage: Stage, column: Column, running: Column) -> str:
    for passage in stage.preparation:
        if not passage.leaves_alone(running.cells):
            return f"{named(passage.statements[0])} touches the column before it"
    return "" if column == running else "its column, flow or time step differs"


def _join(plan: Plan, carried: list[Stage], spare: int) -> None:
    """A later stage may replace the solutions at the ends, so each stage's are kept under spare numbers."""
    for stage in carried:
        plan.chemistry += joined(stage.preparation)
        numbers = [0, plan.column.cells + 1]
        if len(carried) > 1:
            plan.chemistry += statements(
                f"# The solutions at the two ends, for {stage.name}\n"
                f"COPY cell 0 {spare}\nCOPY cell {numbers[1]} {spare + 1}\nEND\n"
            )
            numbers, spare = [spare, spare + 1], spare + 2
        for solutions, number in zip(plan.end_solutions, numbers, strict=True):
            solutions.append(number)
