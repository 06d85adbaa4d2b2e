"""Rates that depend on more than the state of a cell: on time, on place, or on what they remember.

Cells are solved in any order, on any rank, and a checkpoint holds only their states. So whatever a rate
reads with GET must be a constant of the input, or have been PUT in the same evaluation of the zone's rates.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from poet_coupling.chemistry.rock import Zone
from poet_coupling.chemistry.script import Program, Statement, block_programs, programs
from poet_coupling.chemistry.session import SCRATCH, Session
from poet_coupling.errors import InputError

_TOKEN = re.compile(r""""[^"]*"|'[^']*'|[\d.]+(?:e[-+]?\d+)?|\w+\$?|\S""", re.IGNORECASE)
_UNSTEADY = {
    *("total_time", "sim_time", "sim_no", "step_no", "cell_no", "transport_cell_no", "dist", "description"),
    *("get_por", "cell_volume", "cell_pore_volume", "cell_porosity", "cell_saturation"),
    *("velocity_x", "velocity_y", "velocity_z"),
}
_WRITES = ("put", "put$")
_READS = ("get", "get$", "exists")
_ARITHMETIC = {
    *("put", "put$", "let", "if", "then", "else", "for", "to", "step", "next", "goto", "end", "and", "or"),
    *("not", "mod", "exp", "log", "log10", "sqrt", "sqr", "abs", "dim", "data", "read", "exists", "gfw"),
}

Key = tuple[str, ...]
"""The subscripts of a PUT or GET, as text."""


class Read(NamedTuple):
    """A GET that may come before any PUT of its key in the same evaluation."""

    key: Key
    rate: str
    statement: Statement


def constants_read(session: Session, zones: Sequence[Zone]) -> list[Read]:
    """What the zones' rates take from the input's memory. Refuses those that need more than that."""
    script = [*session.database_blocks, *session.script_blocks]
    rates, trace = programs(script, "RATES"), _Trace(programs(script, "CALCULATE_VALUES"))
    for names, zone in {tuple(part.name for part in zone.of("KINETICS")): zone for zone in zones}.items():
        written: frozenset[Key] = frozenset()
        for name in names:
            if name.lower() not in rates:
                raise InputError(
                    f"{session.where('KINETICS', zone.number, name)}: KINETICS {zone.number} uses the rate "
                    f"{name}, which neither the input nor the database defines. Add it under RATES, or "
                    "correct its name."
                )
            written = trace.follow(rates[name.lower()], written, (name,))
    outputs = [p for keyword in ("USER_PRINT", "USER_PUNCH") for p in programs(script, keyword).values()]
    changing = [program for program in outputs if not _is_constant(program)]
    graphs = [program for b in script if b.keyword == "USER_GRAPH" for program in block_programs(b)]
    for read in trace.reads:
        if any(_may_equal(read.key, key) for key in trace.writes):
            raise read.statement.error(
                f"the rate {read.rate} may read what was PUT in an earlier call, which naapoet does not "
                "support. PUT the value in every call before it is read, or keep it as the moles of "
                "another reactant"
            )
        for program in _putting(read, graphs, trace.functions):
            raise read.statement.error(
                f"the rate {read.rate} reads what USER_GRAPH PUTs at {program.place}, but naapoet draws no "
                "graphs. PUT the value in the rate, or in USER_PRINT"
            )
        for program in _putting(read, changing, trace.functions):
            raise read.statement.error(
                f"the rate {read.rate} reads what the program at {program.place} would PUT anew after "
                "every reaction, which naapoet does not support. Compute the value in the rate or, "
                "to keep it as the input leaves it, end the input with an empty block of that keyword"
            )
        for program in _putting(read, outputs, trace.functions):
            if is_literal(read.key) and not _exists(session, read.key, zones[0]):
                raise read.statement.error(
                    f"the rate {read.rate} reads what the program at {program.place} PUTs, but the input "
                    "never runs that. Put it before a SOLUTION that is printed, or PUT the value in the rate"
                )
    return trace.reads


def _exists(session: Session, key: Key, zone: Zone) -> bool:
    """Whether the input has PUT a value. Asking must not run the user's own USER_PUNCH."""
    numbers = {block.numbers.start for block in session.script_blocks if block.keyword == "SELECTED_OUTPUT"}
    setting = "".join(f"SELECTED_OUTPUT {number}\n-active false\n" for number in numbers)
    setting += f"SOLUTION {SCRATCH}\n-temp {zone.solution.word('temp')}"
    return bool(session.punch(f"10 PUNCH EXISTS({', '.join(key)})", setting)[0])


def programs_that_put(session: Session, read: Read) -> list[Program]:
    """The programs outside RATES that may have PUT a value."""
    script = [*session.database_blocks, *session.script_blocks]
    found = (program for block in script if block.keyword != "RATES" for program in block_programs(block))
    return _putting(read, found, {})


def is_literal(key: Key) -> bool:
    return all(subscript.isdigit() for subscript in key)


def tokens(statement: Statement) -> list[str]:
    """Those of a line of BASIC, up to any REM. All but strings are in lower case."""
    found = [word if word[0] in "\"'" else word.lower() for word in _TOKEN.findall(statement.text)]
    return found[: found.index("rem")] if "rem" in found else found


class _Trace:
    """Follows programs along every branch, with the keys that are sure to have been PUT."""

    def __init__(self, functions: dict[str, Program]) -> None:
        self.functions = functions
        self.reads: list[Read] = []
        self.writes: set[Key] = set()

    def follow(self, program: Program, written: frozenset[Key], callers: tuple[str, ...]) -> frozenset[Key]:
        """Returns the keys that are sure at its end. `callers` are the rate and the functions being run."""
        numbered = {_line_number(statement): statement for statement in program.statements}
        lines = sorted(numbered)
        following = dict(zip(lines, [*lines[1:], None], strict=False))
        loops = [line for line in lines if "while" in tokens(numbered[line])]
        ends = [following[line] for line in lines if "wend" in tokens(numbered[line])]
        entries: dict[int | None, frozenset[Key]] = {next(iter(lines), None): written}
        waiting = lines[:1]
        while waiting:
            line = waiting.pop()
            skipped = [(end, entries[line]) for end in ends if line in loops and (end is None or end > line)]
            for target, sure in [
                *self._exits(numbered[line], entries[line], following[line], callers),
                *skipped,
            ]:
                if target not in entries or not entries[target] <= sure:
                    entries[target] = entries.get(target, sure) & sure
                    waiting += [target] if target in numbered else []
        return entries.get(None, written)

    def _exits(
        self, statement: Statement, sure: frozenset[Key], following: int | None, callers: tuple[str, ...]
    ) -> Iterator[tuple[int | None, frozenset[Key]]]:
        """Each line that may run after this one, or None for the end, with what is sure by then."""
        words = tokens(statement)[1:]
        conditions: list[frozenset[Key]] = []
        closing: dict[int, Key] = {}
        has_left = False
        for place, word in enumerate(words):
            if word in _UNSTEADY:
                raise statement.error(
                    f"the rate {callers[0]} uses {word.upper()}, which naapoet does not support. A rate may "
                    "depend on the cell's composition, but not on its place or the elapsed time"
                )
            if word in ("change_por", "change_surf"):
                raise statement.error(
                    f"the rate {callers[0]} uses {word.upper()}, but in naapoet reactions change neither "
                    "porosity nor what moves. Take it out"
                )
            if word in _WRITES:
                key, end = _key(words, place)
                closing[end] = key
                self.writes.add(key)
            elif place in closing:
                sure |= {closing[place]}
            elif word in _READS and (key := _key(words, place)[0]) not in sure:
                self.reads.append(Read(key, callers[0], statement))
            elif word == "calc_value":
                names = [name for name in _called(words, place, self.functions) if name not in callers[1:]]
                ends = [self.follow(self.functions[name], sure, (*callers, name)) for name in names]
                sure = frozenset.intersection(*ends) if ends else sure
            elif word == "then":
                conditions.append(sure)
            elif word == "else" and conditions:
                yield from [] if has_left else [(following, sure)]
                sure, has_left = conditions.pop(), False
            elif word in ("end", "stop", "return"):
                yield from [] if word == "return" else [(None, sure)]
                has_left = True
            if word in ("goto", "gosub", "then", "else"):
                listed = takewhile(lambda word: word.isdigit() or word == ",", words[place + 1 :])
                targets = [int(word) for word in listed if word != ","]
                yield from ((target, sure) for target in targets)
                has_left |= bool(targets) and word != "gosub" and "on" not in words
        yield from ((following, keys) for keys in conditions + [sure] * (not has_left))


def _line_number(statement: Statement) -> int:
    digits = re.match(r"\s*(\d+)", statement.text)
    return int(digits[1]) if digits else 0


def _called(words: list[str], place: int, functions: dict[str, Program]) -> list[str]:
    """The functions that the CALC_VALUE at a place may run: any of them, if it is given a variable."""
    argument = "".join(words[place + 2 : place + 3])
    return [name for name in functions if argument.endswith("$") or name == argument.strip("\"'").lower()]


def _key(words: list[str], place: int) -> tuple[Key, int]:
    """The key of the PUT or GET at a place, and the place of its closing bracket."""
    arguments, depth, end = [""], 0, place
    for end in range(place + 2, len(words)):
        depth += (words[end] == "(") - (words[end] == ")")
        if depth < 0:
            break
        if words[end] == "," and not depth:
            arguments.append("")
        else:
            arguments[-1] += words[end]
    return tuple(arguments[words[place] in _WRITES :]), end


def _putting(read: Read, among: Iterable[Program], functions: dict[str, Program]) -> list[Program]:
    return [p for p in among if any(_may_equal(read.key, key) for key in _keys_put(p, functions))]


def _keys_put(program: Program, functions: dict[str, Program]) -> Iterator[Key]:
    for words in map(tokens, program.statements):
        for place, word in enumerate(words):
            if word in _WRITES:
                yield _key(words, place)[0]
            for name in _called(words, place, functions) if word == "calc_value" else ():
                yield from _keys_put(functions[name], {n: f for n, f in functions.items() if n != name})


def _may_equal(one: Key, other: Key) -> bool:
    pairs = zip(one, other, strict=False)
    return len(one) == len(other) and all(int(a) == int(b) for a, b in pairs if is_literal((a, b)))


def _is_constant(program: Program) -> bool:
    """Whether it computes from numbers alone, apart from what it prints."""
    lines = [words[1:] for words in map(tokens, program.statements)]
    lines = [words for words in lines if words[:1] not in (["print"], ["punch"]) or ":" in words]
    assigned = {
        name
        for words in lines
        for before, name, after in zip([":", *words], words, [*words[1:], ""], strict=False)
        if before in ("read", "dim") or (after == "=" and before in (":", "let", "for", "then", "else"))
    }
    return {word for words in lines for word in words if word[0].isalpha()} <= assigned | _ARITHMETIC
