"""Reads statements and expressions from tokens.

PHREEQC reads a statement only when it runs it, and finds the end of a branch or loop by counting tokens. So
there is no tree of a whole program: a statement is read at a position, which is the index of a token.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from poet_coupling.chemistry.basic import vocabulary
from poet_coupling.chemistry.basic.errors import ProgramError, Untranslatable
from poet_coupling.chemistry.basic.lexer import END_OF_LINE, Token

DEEPEST_NESTING = 100

_PRECEDENCE = {
    **dict.fromkeys(("or", "xor"), 1),
    "and": 2,
    **dict.fromkeys(("=", "<>", "<", "<=", ">", ">="), 3),
    **dict.fromkeys(("+", "-"), 4),
    **dict.fromkeys(("*", "/", "mod"), 5),
    "^": 6,
}
_Item = TypeVar("_Item")


class Variable(NamedTuple):
    name: str
    subscripts: Sequence["Expression"] = ()


class Call(NamedTuple):
    function: str
    arguments: Sequence["Expression"] = ()


class Chain(NamedTuple):
    """Operators with their right operands, applied from left to right."""

    first: "Expression"
    rest: Sequence[tuple[str, "Expression"]]


Expression = float | str | Variable | Call | Chain


class Command(NamedTuple):
    """A statement: its keyword, the variables that it names, its expressions, and the position after it."""

    keyword: str
    variables: Sequence[Variable]
    values: Sequence[Expression]
    end: int


class Parser:
    """Reads on from a position."""

    def __init__(self, tokens: Sequence[Token], position: int = 0) -> None:
        self._tokens = tokens
        self.position = position
        self._depth = 0

    @property
    def token(self) -> Token:
        return self._tokens[self.position]

    @property
    def at_end(self) -> bool:
        """Whether a statement may end here."""
        return self.token.symbol in ("\n", ":", "else")

    def accept(self, symbol: str) -> bool:
        found = self.token.symbol == symbol
        self.position += found
        return found

    def skip_statement(self) -> int:
        while not self.at_end:
            self.position += 1
        return self.position

    def command(self) -> Command:
        keyword = self.token.symbol
        if keyword in vocabulary.UNTRANSLATED_COMMANDS:
            raise Untranslatable(f"{keyword.upper()} is not translated")
        if not (keyword in vocabulary.RESERVED and self.accept(keyword)):
            keyword = "let"
        variables: list[Variable] = []
        values: list[Expression] = []
        match keyword:
            case "let" | "for":
                variables = [self._variable()]
                values = [self._after("=")]
                if keyword == "for":
                    values += [self._after("to"), self.expression() if self.accept("step") else 1.0]
            case "if":
                values = [self.expression()]
                self._require("then")
                return Command(keyword, variables, values, self.position)
            case "goto" | "gosub":
                values = [self.expression()]
                self.skip_statement()
            case "on":
                values = [self.expression()]
                keyword = "on_gosub" if self.token.symbol == "gosub" else "on_goto"
                self._require(keyword.removeprefix("on_"))
                values += self._list(self.expression)
            case "while" | "wend" | "restore":
                values = [] if self.at_end else [self.expression()]
            case "next":
                variables = [] if self.at_end else [self._variable()]
            case "dim" | "erase" | "read":
                variables = self._list(self._variable)
            case "put" | "put$":
                values = self._arguments(self.expression)
            case "save" | "print" | "punch":
                while not self.at_end:
                    values += [] if self.accept(",") else [self.expression()]
            case "else":
                self.position = self._tokens.index(END_OF_LINE, self.position)
            case "rem" | "data" | "return" | "end" | "stop":
                self.skip_statement()
            case _:
                raise ProgramError(f"{keyword.upper()} cannot start a statement")
        if not self.at_end:
            raise ProgramError(f"{self.token.spelling!r} is left over at the end of a statement")
        return Command(keyword, variables, values, self.position)

    def expression(self, lowest: int = 1) -> Expression:
        self._descend()
        first, rest = self._operand(), []
        while (level := _PRECEDENCE.get(operator := self.token.symbol, 0)) >= lowest:
            self.position += 1
            rest.append((operator, self.expression(level if operator == "^" else level + 1)))
        self._depth -= 1
        return Chain(first, rest) if rest else first

    def _operand(self) -> Expression:
        self._descend()
        token = self.token
        word = token.symbol
        operand: Expression
        if token.kind != "symbol":
            self.position += 1
            operand = token.number if token.kind == "number" else token.spelling
        elif self.accept("("):
            operand = self.expression()
            self._require(")")
        elif word in vocabulary.WITHOUT_ARGUMENT and self.accept(word):
            operand = Call(word)
        elif word in vocabulary.WITH_OPERAND and self.accept(word):
            operand = Call(word, [self._operand()])
        elif word in vocabulary.WITH_OPERAND_LIST and self.accept(word):
            operand = Call(word, self._arguments(self._operand))
        elif word in vocabulary.WITH_EXPRESSION_LIST and self.accept(word):
            operand = Call(word, self._arguments(self.expression))
        else:
            operand = self._variable()
        self._depth -= 1
        return operand

    def _variable(self) -> Variable:
        name = self.token.symbol
        if not "a" <= name[:1] <= "z" or name in vocabulary.RESERVED:
            raise ProgramError(f"a value or variable is missing before {self.token.spelling!r}")
        self.position += 1
        return Variable(name, self._arguments(self.expression) if self.token.symbol == "(" else ())

    def _arguments(self, item: Callable[[], Expression]) -> list[Expression]:
        self._require("(")
        arguments = self._list(item)
        self._require(")")
        return arguments

    def _list(self, item: Callable[[], _Item]) -> list[_Item]:
        items = [item()]
        while self.accept(",") and not self.at_end:
            items.append(item())
        return items

    def _after(self, symbol: str) -> Expression:
        self._require(symbol)
        return self.expression()

    def _require(self, symbol: str) -> None:
        if not self.accept(symbol):
            raise ProgramError(f"{symbol.upper()} is missing")

    def _descend(self) -> None:
        self._depth += 1
        if self._depth > DEEPEST_NESTING:
            raise Untranslatable("the expression is nested too deeply")


def after_else(tokens: Sequence[Token], position: int) -> int:
    """Where an IF goes on when its condition is false: after its own ELSE, or at the end of the line."""
    depth = 0
    while depth >= 0 and tokens[position] != END_OF_LINE:
        depth += {"if": 1, "else": -1}.get(tokens[position].symbol, 0)
        position += 1
    return position


def after_loop(tokens: Sequence[Token], start: int, opening: str, closing: str, counter: str = "") -> int:
    """Where a loop that is never entered ends. Loops over the same counter are matched among themselves."""
    depths = {True: 0, False: 0}
    for position in range(start, len(tokens)):
        if change := {opening: 1, closing: -1}.get(tokens[position].symbol):
            depths[bool(counter) and tokens[position + 1].symbol == counter] += change
            if min(depths.values()) < 0:
                return Parser(tokens, position).skip_statement()
    raise ProgramError(f"{opening.upper()} has no {closing.upper()}")
