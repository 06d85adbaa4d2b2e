"""Lines that PHREEQC would misread without a word, or crash on, and where its own errors lie."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence

from poet_coupling.chemistry.script import Block, Statement
from poet_coupling.errors import InputError

LONGEST_WORD = 200
LONGEST_LINE = 4000
MOST_CELLS = 1_000_000
HIGHEST_NUMBER = 899_999_998

_AMOUNT_AT = {"SOLUTION": 1, "EXCHANGE": 1, "SURFACE": 1, "KINETICS": 1, "EQUILIBRIUM_PHASES": 2}
_MAY_BE_NEGATIVE = re.compile(r"-.*|ph|pe|temp\w*|alk\w*|potential", re.IGNORECASE)
_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?"


def refuse_long_lines(script: Iterable[Statement]) -> None:
    """PHREEQC copies words into buffers of a fixed size."""
    for text, words, place, _ in script:
        if len(text) > LONGEST_LINE or max(map(len, words), default=0) > LONGEST_WORD:
            raise InputError(
                f"{place} is too long for PHREEQC. Keep a line to {LONGEST_LINE:,} "
                f"characters, and a word to {LONGEST_WORD}."
            )


def screen(script: Iterable[Block]) -> None:
    """Refuse the first faulty number among the solutions and reactants of an input."""
    for block in script:
        for fault in _heading_faults(block.keyword, block.opening.words):
            raise block.opening.error(fault)
        for statement in block.statements:
            for fault in _value_faults(block.keyword, statement.words):
                raise statement.error(fault)


def located(errors: str, script: Sequence[Statement]) -> str:
    """PHREEQC's first errors, with the place of the line that they quote or name."""
    lines = {" ".join(s.words): s.place for s in reversed(script) if s.words}
    firsts = {words.partition(" ")[0]: line for words, line in lines.items()}
    told = []
    for error in dict.fromkeys(" ".join(error.split()) for error in errors.splitlines() if error.strip()):
        error = error.removeprefix("ERROR: ")
        place = lines.get(error) or firsts.get(error.partition(", ")[2].rstrip("."))
        told.append(f"  {f'{place}: ' if place else ''}{error[:200]}")
    return "\n".join(told[:6])


def _heading_faults(keyword: str, words: list[str]) -> Iterator[str]:
    if keyword in ("TITLE", "COMMENT", "DATABASE"):
        return
    for word in words[1:4] if keyword in ("COPY", "SAVE") else words[1:2]:
        if numbers := re.fullmatch(r"(\d+)(?:-(\d+))?", word):
            first, last = int(numbers[1]), int(numbers[2] or numbers[1])
            if last > HIGHEST_NUMBER or last - first >= MOST_CELLS:
                yield f"use numbers up to {HIGHEST_NUMBER:,}, and at most {MOST_CELLS:,} in a range"


def _value_faults(keyword: str, words: list[str]) -> Iterator[str]:
    if keyword not in _AMOUNT_AT:
        return
    for word in (word.lower() for word in words[1:]):
        if re.fullmatch(r"[-+]?\d+,\d+(e[-+]?\d+)?", word):
            yield f"PHREEQC would read {word} as {word.partition(',')[0]}. Write a decimal point"
        if word.lstrip("+-") in ("nan", "inf") or (re.fullmatch(_NUMBER, word) and math.isinf(float(word))):
            yield "a value is not finite. Give a number"
        if word.startswith(("\N{MICRO SIGN}", "\N{GREEK SMALL LETTER MU}", "\N{REPLACEMENT CHARACTER}")):
            yield "PHREEQC knows only ASCII here. Write u for micro, as in umol/kgw"
    name, amount = words[0].lower(), "".join(words[_AMOUNT_AT[keyword] :][:1]).lower()
    is_amount = (
        name.lstrip("-") in ("m", "m0") if keyword == "KINETICS" else not _MAY_BE_NEGATIVE.fullmatch(name)
    )
    if is_amount and re.fullmatch(_NUMBER, amount) and float(amount) < 0:
        yield "an amount is negative. Give 0 or more"
