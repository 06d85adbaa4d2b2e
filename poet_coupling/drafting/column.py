"""The column that a TRANSPORT or ADVECTION block describes, with PHREEQC's defaults and abbreviations."""

import math
import re
from dataclasses import dataclass, field, replace

from poet_coupling.chemistry.numerals import NUMBER, respelled
from poet_coupling.chemistry.script import Block, Statement
from poet_coupling.drafting.stages import cell_ranges

MOST_CELLS = 100_000
_LITTLE_MIXING = 0.5 - 1e-9  # A Peclet number over 2.

# An abbreviation means the first option that has a spelling which starts with it.
_SPELLINGS = {
    "cells": "cells",
    "shifts": "shifts",
    "ignored": "print_cells print_frequency print output output_frequency warning warnings same_model",
    "punch_frequency": "selected_output selected_output_frequency",
    "boundary_conditions": "bcond bc boundary_conditions",
    "time_step": "timest time_step",
    "diffusion_coefficient": "diffc diffusion_coefficient",
    "heat": "tempr temp_retardation_factor temperature_retardation_factor thermal_diffusion",
    "lengths": "length lengths",
    "dispersivities": "disp dispersivity dispersivities",
    "punch_cells": "punch punch_cells selected_cells",
    "flow_direction": "direction flow flow_direction",
    "dump": "dump dump_frequency",
    "porosities": "porosity porosities",
    "fix_current": "current fix_current",
}
_OPTIONS = {spelling: option for option, spellings in _SPELLINGS.items() for spelling in spellings.split()}
_OPTIONS |= {name: name for name in ("punch_frequency", "stagnant", "correct_disp", "initial_time")}
_OPTIONS |= {name: name for name in ("dump_restart", "multi_d", "interlayer_d", "implicit")}

_UNSUPPORTED = {
    "stagnant": "stagnant zones",
    "multi_d": "multicomponent diffusion",
    "interlayer_d": "diffusion through interlayers",
    "fix_current": "electromigration",
    "initial_time": "a start at another time than 0",
    "dump_restart": "a start at a later shift",
}
_SECONDS = {"s": 1.0, "m": 60.0, "h": 3600.0, "d": 86400.0, "y": 365.25 * 86400}
_ENDS = {"co": "constant", "1": "constant", "cl": "closed", "2": "closed", "f": "flux", "3": "flux"}
_DIRECTIONS = {"f": 1, "b": -1, "d": 0, "n": 0}


@dataclass(frozen=True)
class Column:
    """Two columns are equal if a calculation in one can be continued in the other."""

    lengths: tuple[float, ...] = (1.0,)
    dispersivities: tuple[float, ...] = (0.0,)
    diffusion: float = 0.3e-9
    time_step: float = 0.0
    direction: int = 1
    ends: tuple[str, ...] = ("flux", "flux")
    is_corrected: bool = False
    set_by: dict[str, Statement] = field(default_factory=dict, compare=False)
    """The line of each option that is in force."""
    shifts: int = field(default=1, compare=False)
    punch_frequency: int = field(default=1, compare=False)
    punch_cells: tuple[range, ...] = field(default=(), compare=False)

    @property
    def cells(self) -> int:
        return len(self.lengths)

    @property
    def is_flushed(self) -> bool:
        """Whether this is one cell, whose water each shift replaces and nothing else changes."""
        return self.cells == 1 and bool(self.direction) and not ("constant" in self.ends and self._mixed)

    @property
    def substeps(self) -> int:
        """PHREEQC reacts whenever a cell has traded two thirds of its water. So do these.

        A shift with little dispersion stays one step, which moves the water by exactly one cell.
        """
        if self.is_flushed or (self.direction and self._mixed < _LITTLE_MIXING):
            return 1
        faces = 3 if "constant" in self.ends else 2  # A constant end is half a cell away, and counts twice.
        return max(1, math.ceil(1.5 * faces * self._mixed - 1e-9))

    @property
    def _mixed(self) -> float:
        """The share of a cell's water that one shift trades with a neighbour."""
        width = sum(self.lengths) / self.cells
        spread = abs(self.direction) * max(self.dispersivities) + self.diffusion * self.time_step / width
        return self.correction * spread / width

    @property
    def correction(self) -> float:
        """The factor by which -correct_disp raises dispersion and diffusion."""
        open_ends = sum(end != "constant" for end in self.ends)
        return 1 + open_ends / self.cells if self.is_corrected and self.direction else 1.0

    def refuse_unsupported(self) -> None:
        for option, statement in self.set_by.items():
            if option in _UNSUPPORTED:
                raise statement.error(
                    f"naapoet does not support {_UNSUPPORTED[option]}, so a case would be another model than "
                    "this one. Run it in PHREEQC, or take the option out"
                )
        if not math.isclose(min(self.lengths), max(self.lengths), rel_tol=1e-9):
            raise self.set_by["lengths"].error(
                "naapoet does not support cells of unequal lengths. Run it in PHREEQC, or make them equal"
            )


def read_column(block: Block, previous: Column | None) -> Column:
    """`previous` is that of the last block with this keyword. TRANSPORT keeps all of it."""
    if block.keyword == "ADVECTION":
        column, cells = Column(diffusion=0.0, time_step=previous.time_step if previous else 0.0), 0
    else:
        column, cells = previous or Column(), previous.cells if previous else 0
    options = _options(respelled(block, set()))
    for option, (statement, words) in options.items():
        try:
            if option == "cells":
                cells = _count(words[0])
            else:
                column = _with_option(column, option, words)
        except (ValueError, IndexError, KeyError, OverflowError):
            raise statement.error(
                f"this is no value of -{option}. Write it as PHREEQC's manual does"
            ) from None
        set_by = {name: line for name, line in column.set_by.items() if name != option}
        column = replace(column, set_by=set_by if _is_off(words) else set_by | {option: statement})
    listed = [len(getattr(column, name)) for name in ("lengths", "dispersivities") if name in options]
    cells = max([cells, *listed])
    if not 1 <= cells <= MOST_CELLS:
        raise block.opening.error(f"-cells is {cells}. Give from 1 to {MOST_CELLS:,}")
    lengths, dispersivities = (
        (values + values[-1:] * cells)[:cells] for values in (column.lengths, column.dispersivities)
    )
    return replace(column, lengths=lengths, dispersivities=dispersivities)


def _options(block: Block) -> dict[str, tuple[Statement, list[str]]]:
    """The line and words of each option, which may go on over several lines. Its dash may be left out."""
    options: dict[str, tuple[Statement, list[str]]] = {}
    words: list[str] = []
    for statement in block.statements:
        name, *rest = statement.text.lower().split()
        if re.match(r"-?[a-z]", name):
            spelling = name.removeprefix("-")
            if not (option := _OPTIONS.get(spelling) or _OPTIONS.get(statement.option([*_OPTIONS]))):
                raise statement.error(f"this is no option of {block.keyword}. Correct it")
            words = []
            options[option] = statement, words
        else:
            words.append(name)
        words += rest
    return options


def _is_off(words: list[str]) -> bool:
    return bool(words) and (words[0][0] == "f" or (bool(NUMBER.fullmatch(words[0])) and float(words[0]) == 0))


def _with_option(column: Column, option: str, words: list[str]) -> Column:
    match option:
        case "shifts":
            direction = {"-1": -1, "0": 0, "1": 1}[words[1]] if words[1:] else column.direction
            return replace(column, shifts=_count(words[0]), direction=direction)
        case "time_step":
            unit = words[1][0] if words[1:] and words[1][0].isalpha() else "s"
            return replace(column, time_step=_real(words[0]) * _SECONDS[unit])
        case "diffusion_coefficient":
            return replace(column, diffusion=_real(words[0]))
        case "lengths":
            if not min(lengths := _repeated(words)):
                raise ValueError
            return replace(column, lengths=lengths)
        case "dispersivities":
            return replace(column, dispersivities=_repeated(words))
        case "flow_direction":
            return replace(column, direction=_DIRECTIONS[words[0][0]])
        case "boundary_conditions":
            ends = [_ENDS.get(word[:2]) or _ENDS[word[0]] for word in [*words, "flux", "flux"][:2]]
            return replace(column, ends=tuple(ends))
        case "punch_frequency":
            return replace(column, punch_frequency=max(1, _count(words[0])))
        case "punch_cells":
            return replace(column, punch_cells=tuple(cell_ranges(words)))
        case "correct_disp":
            return replace(column, is_corrected=not "".join(words).startswith("f"))
    return column


def _real(word: str) -> float:
    if not NUMBER.fullmatch(word) or float(word) < 0:
        raise ValueError
    return float(word)


def _count(word: str) -> int:
    return int(word.removesuffix(".0").removesuffix("."), 10) if _real(word) else 0


def _repeated(words: list[str]) -> tuple[float, ...]:
    """A list in which 3*0.5 stands for three times 0.5."""
    values: list[float] = []
    for word in words:
        times, _, value = word.rpartition("*")
        values += [_real(value)] * min(_count(times or "1"), MOST_CELLS + 1 - len(values))
    if not values:
        raise ValueError
    return tuple(values)
