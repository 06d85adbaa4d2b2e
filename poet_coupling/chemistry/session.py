"""The user's input, run to its end, and the questions that can then be put to PHREEQC."""

import contextlib
from pathlib import Path
from typing import Any

import phreeqc

from poet_coupling.chemistry.screening import located
from poet_coupling.chemistry.script import Block, blocks, read_script, statements
from poet_coupling.errors import InputError

SCRATCH = 900_000_000
"""Cell numbers from here on are naapoet's own."""

_OWN_TRANSPORT = "The input has its own transport, so the case starts where that ends. See `naapoet init`."


class Session:
    """A PHREEQC instance that holds whatever the input left behind. `part` is run in the input's place."""

    def __init__(self, database: Path, script: Path, part: str | None = None) -> None:
        self.database = database
        self.path = script
        self.database_text = read_script(database)
        whole = read_script(script, screened=True)
        self.script_text = whole if part is None else part
        self._phreeqc = phreeqc.Phreeqc()
        with contextlib.chdir(database.parent):
            if self._phreeqc.LoadDatabaseString(self.database_text):
                raise InputError(
                    f"{database}: PHREEQC cannot load this database. Correct it, or name another.\n"
                    + self.errors(self.database_text)
                )
        with contextlib.chdir(script.parent):
            if self._phreeqc.RunString(self.script_text):
                raise InputError(
                    f"{script}: PHREEQC refuses this input with the database {database.name}. "
                    f"Correct it, or name another database.\n{self.errors(whole)}"
                )
        lines = self._phreeqc.GetWarningString().splitlines()
        self.warnings = [line.removeprefix("WARNING:").strip() for line in lines if "WARNING:" in line]
        if {"TRANSPORT", "ADVECTION"} & {block.keyword for block in blocks(self.script_text)}:
            self.warnings.append(_OWN_TRANSPORT)
        self._phreeqc.SetDumpStringOn(True)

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

    def errors(self, text: str = "") -> str:
        return located(self._phreeqc.GetErrorString(), statements(text))
