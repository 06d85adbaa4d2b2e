"""From a PHREEQC input to the files of a case."""

import json
import os
import re
import textwrap
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from poet_coupling.case.faults import Fault
from poet_coupling.case.files import find_database
from poet_coupling.chemistry.rock import SUPPORTED, components
from poet_coupling.chemistry.script import Block, digest, read_statements, statements
from poet_coupling.chemistry.session import Session
from poet_coupling.drafting.case_text import case_text
from poet_coupling.drafting.plan import Plan, make_plan
from poet_coupling.drafting.stages import Passage, passages
from poet_coupling.errors import InputError

Cells = dict[int, dict[str, Block]]


@dataclass(frozen=True)
class Draft:
    """The text of each file to write, the case file first, and what the case does not carry over."""

    files: dict[Path, str]
    source: str
    notes: list[str]


def draft_case(path: Path, target: Path, database_name: Path | None = None, block: int = 1) -> Draft:
    """Draft the case file `target`. Nothing is written."""
    script = passages(read_statements(path))
    plan = make_plan(path, script, block)
    database = _database(path, script, database_name)
    cells = Session(database, path, list(statements(plan.chemistry))).cells()
    zones = _column_zones(path, plan, cells) if plan.source else _placeholder_zones(path, plan, cells)
    ends = [*plan.end_solutions[0], *plan.end_solutions[1]]
    additions = _deletions(plan, cells, [*zones, *ends] if plan.equilibrates else zones)
    additions += _equilibration(cells, [*zones, *ends]) if plan.equilibrates else ""
    if not plan.column.time_step:
        plan.notes.append("No -time_step is given, so a shift is taken to last 1 s.")
    temperatures = {components(cells[number]["SOLUTION"])[0].number("temp") for number in (*zones, *ends)}
    if len(temperatures) > 1:
        plan.notes.append("Heat does not move: each cell keeps the temperature that it starts with.")

    files: dict[Path, str] = {}
    chemistry = path
    if plan.source or additions:
        chemistry = target.with_name(f"{target.stem}_chemistry.pqi")
        heading = (
            f"# The chemistry of {json.dumps(path.name, ensure_ascii=False)}, up to where the case starts.\n"
        )
        files[chemistry] = heading + plan.chemistry + additions
    is_standard = database.parent.name == "databases" and database == _standard(database, target.parent)
    values: dict[str, str | float] = {
        "database": database.name if is_standard else _relative(database, target),
        "input": _relative(chemistry, target),
    }
    for key, per_cell in (("zones", zones), ("dispersivity", plan.column.dispersivities)):
        values[key] = per_cell[0]
        if len(set(per_cell)) > 1:
            array = target.with_name(f"{target.stem}_{key}.csv")
            files[array], values[key] = "".join(f"{value!r}\n" for value in per_cell), array.name
    return Draft({target: case_text(path, plan, values, cells)} | files, plan.source, plan.notes)


def _database(path: Path, script: list[Passage], name: Path | None) -> Path:
    """The one asked for, or else the input's own DATABASE, whose folder may be on another computer."""
    where, folder = "--database", Path()
    if name is None:
        named = next((passage for passage in script if passage.block.keyword == "DATABASE"), None)
        written = PureWindowsPath(" ".join(named.block.heading).strip('"') if named else "phreeqc.dat")
        where, folder = f"{path}: DATABASE", path.parent
        name = Path(written.as_posix() if os.access(folder / written.as_posix(), os.F_OK) else written.name)
    try:
        return find_database(name, folder)
    except Fault:
        raise InputError(
            f"{where}: there is no database {str(name)!r}. "
            "Give --database its path, or the name of a standard one such as phreeqc.dat."
        ) from None


def _standard(database: Path, folder: Path) -> Path | None:
    """What the bare name of a database would mean in a case in this folder."""
    try:
        return find_database(Path(database.name), folder)
    except Fault:
        return None


def _relative(path: Path, target: Path) -> str:
    return Path(os.path.relpath(path.resolve(), target.parent.resolve())).as_posix()


def _column_zones(path: Path, plan: Plan, cells: Cells) -> list[int]:
    """For each cell the first that holds the same. Also settles which ends have a solution."""
    column, firsts, zones = plan.column, dict[str, int](), []
    for number in range(1, column.cells + 1):
        if "SOLUTION" not in cells.get(number, ()):
            raise InputError(
                f"{path}: {plan.source} has {column.cells} cells, but there is no SOLUTION {number}. "
                f"Define SOLUTION 1-{column.cells} before it."
            )
        held = (block for keyword, block in cells[number].items() if keyword != "MIX")
        zones.append(firsts.setdefault(digest(w for b in held for w in [[b.keyword], *b.lines]), number))
    for end, (solutions, number) in enumerate(zip(plan.end_solutions, (0, column.cells + 1), strict=True)):
        enters = column.direction == (1, -1)[end]
        if not enters and column.ends[end] != "constant":
            solutions.clear()
        for place, solution in enumerate(solutions):
            if "SOLUTION" in cells.get(solution, ()):
                continue
            if enters:
                raise InputError(
                    f"{path}: {plan.source} lets SOLUTION {number} flow in, but there is none. Define it."
                )
            solutions[place] = zones[-end]
        reactants = [name for name in cells.get(number, ()) if name in SUPPORTED]
        if solutions and reactants and not plan.equilibrates:
            plan.notes.append(
                f"{', '.join(reactants)} {number}: solution {number} enters as it was defined or last saved."
            )
    return zones


def _placeholder_zones(path: Path, plan: Plan, cells: Cells) -> list[int]:
    """The first solution with reactants fills the column, and the first without any flushes it."""
    solutions = [number for number, cell in cells.items() if "SOLUTION" in cell]
    if not solutions:
        raise InputError(f"{path}: it defines no SOLUTION. Give a PHREEQC input that has at least one.")
    reacts = {number: bool(cells[number].keys() & {*SUPPORTED}) for number in cells}
    zone = min(solutions, key=lambda number: (not reacts[number], number == 0, number))
    plan.end_solutions[0].append(min(solutions, key=lambda number: (number == zone, reacts[number], number)))
    for number in sorted(cells.keys() - {*solutions})[:10]:
        plan.notes.append(f"{', '.join(cells[number])} {number}: a zone also needs a SOLUTION {number}.")
    return [zone]


def _equilibration(cells: Cells, used: list[int]) -> str:
    """Input that brings each water to equilibrium with its reactants."""
    numbers = [number for number in sorted({*used}) if cells[number].keys() - {"SOLUTION", "KINETICS"}]
    if not numbers:
        return ""
    listed = textwrap.fill(" ".join(map(str, numbers)), subsequent_indent=" " * 11)
    return (
        f"RUN_CELLS  # as TRANSPORT does before its first shift\n    -cells {listed}\n    -time_step 0\nEND\n"
    )


def _deletions(plan: Plan, cells: Cells, zones: list[int]) -> str:
    """Input that takes out of the zones what they cannot hold."""
    text = ""
    for keyword in sorted({name for number in zones for name in cells[number]} - {"SOLUTION", *SUPPORTED}):
        numbers = sorted({number for number in zones if keyword in cells[number]})
        plan.notes.append(f"{keyword} {numbers[0]}: a cell cannot hold one, so it is deleted.")
        text += f"-{re.sub('^REACTION_', '', keyword).lower()} {' '.join(map(str, numbers))}\n"
    return text and f"END\nDELETE\n{text}END\n"
