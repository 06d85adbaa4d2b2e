"""Cutting a PHREEQC input at its TRANSPORT and ADVECTION calculations."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from poet_coupling.chemistry.script import Block, Place, Statement, text_of

_CALCULATIONS = ("ADVECTION", "TRANSPORT")  # In the order in which PHREEQC does them before an END.
_DONE_AFTERWARDS = re.compile(r"COPY|DELETE|DUMP|RUN_CELLS|\w+_MIX")
_HARMLESS = re.compile(r"|END|TITLE|COMMENT|PRINT|DUMP|KNOBS|SELECTED_OUT(PUT)?|USER_\w+")
_NUMBERED = re.compile(
    r"(SOLUTION|EXCHANGE|SURFACE|KINETICS|EQUILIBRIUM_PHASES?|GAS_PHASE|SOLID_SOLUTIONS?|REACTION\w*)"
    r"(_RAW|_MODIFY)?|USE|SAVE|COPY"
)


@dataclass
class Passage:
    """A block as the user wrote it, comments included."""

    block: Block
    line: int
    text: str = ""

    def numbers(self) -> list[range]:
        """The cells that a numbered block defines, saves, uses or copies."""
        keyword, heading = self.block.keyword, self.block.heading
        if not _NUMBERED.fullmatch(keyword):
            return []
        if keyword in ("USE", "SAVE", "COPY"):
            return cell_ranges(heading[1:3] if keyword == "COPY" else heading[1:2])
        return cell_ranges(heading[:1]) or [range(1, 2)]

    def leaves_alone(self, cells: int) -> bool:
        """Whether it is sure neither to read nor to change cells 1 to `cells`, or their chemistry."""
        if _NUMBERED.fullmatch(self.block.keyword):
            return all(numbers.stop <= 1 or numbers.start > cells for numbers in self.numbers())
        return bool(_HARMLESS.fullmatch(self.block.keyword))


@dataclass
class Stage:
    """One calculation, and all that PHREEQC does between the one before and this one."""

    preparation: list[Passage]
    calculation: Passage

    @property
    def name(self) -> str:
        return f"{self.calculation.block.keyword} on line {self.calculation.line}"

    @property
    def text(self) -> str:
        return "".join(passage.text for passage in self.preparation)


def _opening(keyword: str) -> Statement:
    return Statement(keyword, keyword.split(), Place(None, 0))


def cell_ranges(words: list[str]) -> list[range]:
    """Those of the words that are numbers such as 7, or ranges such as 1-40."""
    found = [re.fullmatch(r"(\d{1,10})(?:-(\d{1,10}))?", word) for word in words]
    return [range(int(match[1]), int(match[2] or match[1]) + 1) for match in found if match]


def passages(script: list[Statement]) -> list[Passage]:
    """The first has no keyword, and holds whatever comes before one."""
    found = [Passage(Block(_opening("")), 1)]
    for statement in script:
        if statement.keyword:
            found.append(Passage(Block(statement), statement.place.line))
        elif statement.words:
            found[-1].block.statements.append(statement)
        found[-1].text += text_of([statement])
    return found


def stages(script: list[Passage]) -> list[Stage]:
    """What follows the last calculation is left out."""
    found: list[Stage] = []
    waiting: list[Passage] = []
    end = Passage(Block(_opening("END")), 0, "END\n")
    for simulation in _simulations(script):
        others = [passage for passage in simulation if passage.block.keyword not in _CALCULATIONS]
        if len(others) == len(simulation):
            waiting += [*simulation, end]
            continue
        waiting += [*(p for p in others if not _DONE_AFTERWARDS.fullmatch(p.block.keyword)), end]
        for keyword in _CALCULATIONS:
            if parts := [passage for passage in simulation if passage.block.keyword == keyword]:
                options = [line for part in parts for line in part.block.statements]
                text = "".join(part.text for part in (*parts, end))
                found.append(Stage(waiting, Passage(Block(_opening(keyword), options), parts[0].line, text)))
                waiting = []
        if afterwards := [p for p in others if _DONE_AFTERWARDS.fullmatch(p.block.keyword)]:
            waiting = [*afterwards, end]
    return found


def _simulations(script: list[Passage]) -> Iterator[list[Passage]]:
    """The passages between one END and the next. Comments below an END belong to what follows."""
    simulation: list[Passage] = []
    for passage in script:
        if passage.block.keyword == "END":
            yield simulation
            simulation = [Passage(Block(_opening("")), passage.line, passage.text.partition("\n")[2])]
        else:
            simulation.append(passage)
    yield simulation
