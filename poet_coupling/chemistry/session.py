"""The user's input, run to its end, and the questions that can then be put to PHREEQC."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import phreeqc

from poet_coupling.chemistry.keywords import KEYWORDS
from poet_coupling.chemistry.screening import located, refuse_long_lines, screen
from poet_coupling.chemistry.script import Block, Statement, blocks, read_statements, text_of
from poet_coupling.errors import InputError

SCRATCH = 900_000_000
"""Cell numbers from here on are naapoet's own."""

_OWN_TRANSPORT = "The input has its own transport, so the case starts where that ends. See `naapoet init`."


class Session:
    """A PHREEQC instance that holds whatever the input left behind. `part` is run in the input's place."""

    def __init__(self, database: Path, script: Path, part: str | None = None) -> None:
        self.database = database
        self.path = script
        tables, whole = read_statements(database), read_statements(script)
        refuse_long_lines([*tables, *whole])
        screen(blocks(whole))
        self.database_text = text_of(tables)
        self.script_text = text_of(whole) if part is None else part
        self.database_blocks = blocks(tables)
        self.script_blocks = blocks(whole if part is None else part)
        self._phreeqc = phreeqc.Phreeqc()
        with contextlib.chdir(database.parent):
            if self._phreeqc.LoadDatabaseString(self.database_text):
                raise InputError(
                    f"{database}: PHREEQC cannot load this database. Correct it, or name another.\n"
                    + self.errors(tables)
                )
        with contextlib.chdir(script.parent):
            if self._phreeqc.RunString(self.script_text):
                raise InputError(
                    f"{script}: PHREEQC refuses this input with the database {database.name}. "
                    f"Correct it, or name another database.\n{self.errors(whole)}"
                )
        lines = self._phreeqc.GetWarningString().splitlines()
        self.warnings = [line.removeprefix("WARNING:").strip() for line in lines if "WARNING:" in line]
        if {"TRANSPORT", "ADVECTION"} & {block.keyword for block in self.script_blocks}:
            self.warnings.append(_OWN_TRANSPORT)
        self._phreeqc.SetDumpStringOn(True)

    def where(self, keyword: str, number: int, name: str = "") -> str:
        """The file and line that last define, save or copy a part of a cell, to start a message with.

        With a `name`, such as a phase or "temp", it is the line in that block that starts with it.
        """
        for block in reversed(self.script_blocks):
            kind = block.keyword.removesuffix("_RAW").removesuffix("_MIX")
            if kind in ("SAVE", "COPY") and block.heading:
                kind = KEYWORDS.get(block.heading[0].upper(), keyword)
            if kind == keyword and number in block.numbers:
                named = (
                    s for s in block.statements if s.words[0].lower().lstrip("-").startswith(name.lower())
                )
                return str(next(named, block).place if name else block.place)
        return str(self.path)

    def cells(self) -> dict[int, dict[str, Block]]:
        """What `cell` gives, for every number in use."""
        self.run("DUMP\n-all\n-append false")
        found: dict[int, dict[str, Block]] = {}
        for block in blocks(self._phreeqc.GetDumpString()):
            if block.keyword.endswith("_RAW") and block.heading[0].isdigit():
                found.setdefault(int(block.heading[0]), {})[block.keyword.removesuffix("_RAW")] = block
        return dict(sorted(found.items()))

    def cell(self, number: int) -> dict[str, Block]:
        """Everything that bears a number, in PHREEQC's raw form, by keyword."""
        self.run(f"DUMP\n-cells {number}\n-append false")
        dumped = blocks(self._phreeqc.GetDumpString())
        return {block.keyword[:-4]: block for block in dumped if block.keyword.endswith("_RAW")}

    def punch(self, program: str, setting: str) -> list[Any]:
        self.run(
            f"PRINT\n-selected_output true\nSELECTED_OUTPUT {SCRATCH}\n-reset false\n"
            f"USER_PUNCH {SCRATCH}\n-start\n{program}\n-end\n{setting}"
        )
        self._phreeqc.SetCurrentSelectedOutputUserNumber(SCRATCH)
        row = [column[-1] for column in self._phreeqc.GetSelectedOutput().values()]
        return [value for value in row if value is not None]

    def fails(self, text: str) -> bool:
        """Run more input, and say whether PHREEQC found errors."""
        return bool(self._phreeqc.RunString(text + "\nEND\n"))

    def run(self, text: str) -> None:
        if self.fails(text):
            raise InputError(f"{self.path}: PHREEQC cannot use what this input defines.\n{self.errors()}")

    def errors(self, script: Sequence[Statement] = ()) -> str:
        return located(self._phreeqc.GetErrorString(), script)
