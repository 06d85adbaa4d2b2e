"""Cuts a program into tokens, and puts its lines in the order of their numbers."""

import re
from typing import Literal, NamedTuple

from poet_coupling.chemistry.basic.errors import ProgramError, Untranslatable
from poet_coupling.chemistry.script import Place, Program

MOST_CHARACTERS = 200_000
SIGNIFICANT_LETTERS = 20

_TOKEN = re.compile(
    r"""(?P<number>0[xX][0-9a-fA-F]{1,15}|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"""
    r"""|(?P<word>[A-Za-z][A-Za-z0-9_$]*)|(?P<text>"[^"]*"|'[^']*')|(?P<sign><=|>=|<>|[^ \t\r])"""
)
_SYNONYMS = {"[": "(", "]": ")", "?": "print"}


class Token(NamedTuple):
    """Words are in lower case, and count as symbols. So does the end of a line."""

    kind: Literal["number", "text", "symbol"]
    spelling: str

    @property
    def symbol(self) -> str:
        return self.spelling if self.kind == "symbol" else ""

    @property
    def number(self) -> float:
        return float.fromhex(self.spelling) if "x" in self.spelling else float(self.spelling)


END_OF_LINE = Token("symbol", "\n")


class Listing(NamedTuple):
    """All the tokens of a program, the place of each, and the position at which each line starts."""

    tokens: list[Token]
    places: list[Place]
    starts: dict[int, int]


def tokenize(line: str) -> list[Token]:
    tokens = []
    for found in _TOKEN.finditer(line):
        spelling = found[0].lower()
        if found["text"]:
            tokens.append(Token("text", found[0][1:-1].replace("\t", " ")))
        elif found["number"]:
            tokens.append(Token("number", spelling))
        elif spelling in ("'", '"'):
            raise ProgramError("a quotation mark is missing")
        else:
            tokens.append(Token("symbol", _SYNONYMS.get(spelling, spelling[:SIGNIFICANT_LETTERS])))
            if spelling == "rem":
                break
    if tokens.count(Token("symbol", "(")) != tokens.count(Token("symbol", ")")):
        raise ProgramError("a parenthesis is missing")
    return [*tokens, END_OF_LINE]


def listing(program: Program) -> Listing:
    """A line replaces an earlier one of the same number, and a bare number deletes it."""
    if sum(len(statement.text) for statement in program.statements) > MOST_CHARACTERS:
        raise Untranslatable(f"{program.name} has over {MOST_CHARACTERS:,} characters", program.place)
    lines: dict[int, tuple[list[Token], Place]] = {}
    for statement in program.statements:
        text = statement.text.strip()
        code = text.lstrip("0123456789")
        digits = text[: len(text) - len(code)].lstrip("0")
        try:
            tokens = tokenize(code)
        except ProgramError as error:
            raise Untranslatable(str(error), statement.place) from None
        if 0 < len(digits) <= 18:
            lines[int(digits)] = tokens, statement.place
        elif digits or tokens[0].symbol not in ("rem", "\n"):
            raise Untranslatable("the line has no valid number", statement.place)
    found = Listing([], [], {})
    for number, (tokens, place) in sorted(lines.items()):
        if tokens != [END_OF_LINE]:
            found.starts[number] = len(found.tokens)
            found.tokens.extend(tokens)
            found.places.extend([place] * len(tokens))
    return found
