"""Cutting a PHREEQC input at its TRANSPORT and ADVECTION calculations."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from poet_coupling.chemistry.keywords import CELL_KEYWORDS
from poet_coupling.chemistry.script import Block, Statement, statements

_CALCULATIONS = ("ADVECTION", "TRANSPORT")  # In the order in which PHREEQC does them before an END.
_DONE_AFTERWARDS = re.compile(r"COPY|DELETE|DUMP|RUN_CELLS|\w+_MIX")
_HARMLESS = re.compile(r"|END|TITLE|PRINT|DUMP|KNOBS|SELECTED_OUTPUT|USER_\w+")
_NUMBERED = {keyword + form for keyword in CELL_KEYWORDS for form in ("", "_RAW", "_MODIFY")}
_END = list(statements("END"))


@dataclass
class Passage:
    """A block as the user wrote it, comments included. What follows an END has no keyword."""

    statements: list[Statement]

    @property
    def keyword(self) -> str:
        return self.statements[0].keyword

    def numbers(self) -> list[range]:
        """The cells that a numbered block defines, saves, uses or copies."""
        if self.keyword in ("USE", "SAVE", "COPY"):
            return cell_ranges(self.statements[0].words[2 : 4 if self.keyword == "COPY" else 3])
        return [Block(self.statements[0]).numbers] if self.keyword in _NUMBERED else []

    def leaves_alone(self, cells: int) -> bool:
        """Whether it is sure neither to read nor to change cells 1 to `cells`, or their chemistry."""
        if self.keyword in (*_NUMBERED, "USE", "SAVE", "COPY"):
            return all(numbers.stop <= 1 or numbers.start > cells for numbers in self.numbers())
        return bool(_HARMLESS.fullmatch(self.keyword))


@dataclass
class Stage:
    """One calculation, and all that PHREEQC does between the one before and this one."""

    preparation: list[Passage]
    calculation: list[Statement]

    @property
    def block(self) -> Block:
        return Block(self.calculation[0], [s for s in self.calculation if s.words and not s.keyword])

    @property
    def name(self) -> str:
        return named(self.calculation[0])


def named(opening: Statement) -> str:
    file, line = opening.place
    return f"{opening.keyword} on line {line}" + (f" of {file.name}" if file else "")


def cell_ranges(words: list[str]) -> list[range]:
    """Those of the words that are numbers such as 7, or ranges such as 1-40."""
    found = [re.fullmatch(r"(\d{1,10})(?:-(\d{1,10}))?", word) for word in words]
    return [range(int(match[1]), int(match[2] or match[1]) + 1) for match in found if match]


def joined(parts: Iterable[Passage]) -> list[Statement]:
    return [statement for passage in parts for statement in passage.statements]


def passages(script: Iterable[Statement]) -> list[Passage]:
    found: list[Passage] = []
    for statement in script:
        if statement.keyword or not found or found[-1].keyword == "END":
            found.append(Passage([]))
        found[-1].statements.append(statement)
    return found


def stages(script: list[Passage]) -> list[Stage]:
    """What follows the last calculation is left out."""
    found: list[Stage] = []
    waiting: list[Passage] = []
    end = Passage(_END)
    for simulation in _simulations(script):
        others = [passage for passage in simulation if passage.keyword not in _CALCULATIONS]
        if len(others) == len(simulation):
            waiting += [*simulation, end]
            continue
        waiting += [*(p for p in others if not _DONE_AFTERWARDS.fullmatch(p.keyword)), end]
        for keyword in _CALCULATIONS:
            if parts := [passage for passage in simulation if passage.keyword == keyword]:
                found.append(Stage(waiting, joined([*parts, end])))
                waiting = []
        if afterwards := [p for p in others if _DONE_AFTERWARDS.fullmatch(p.keyword)]:
            waiting = [*afterwards, end]
    return found


def _simulations(script: list[Passage]) -> Iterator[list[Passage]]:
    """The passages between one END and the next."""
    simulation: list[Passage] = []
    for passage in script:
        if passage.keyword == "END":
            yield simulation
            simulation = []
        else:
            simulation.append(passage)
    yield simulation
