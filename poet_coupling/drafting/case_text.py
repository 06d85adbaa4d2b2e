"""The commented TOML of a drafted case."""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path

from poet_coupling.chemistry.rock import components
from poet_coupling.chemistry.script import Block
from poet_coupling.drafting.plan import Plan

_MOST_OBSERVATIONS = 5
_MOST_LISTED = 12


def case_text(
    path: Path, plan: Plan, values: dict[str, str | float], cells: dict[int, dict[str, Block]]
) -> str:
    """`values` holds the database, the input, the zones and the dispersivity."""
    column = plan.column
    length, shift = sum(column.lengths), column.time_step or 1.0
    lines = [
        f'# Drafted from {_toml(path.name)}. Plain numbers are in SI units; units such as "5 cm" work too.'
    ]
    if plan.source:
        lines.append(f"# The column is that of {plan.source}.")
    else:
        lines.append(
            "# The input has no column. The grid, flow and times below are placeholders: set your own."
        )
        lines += ["#", "# The input leaves these numbers:", *itertools.islice(_contents(cells), _MOST_LISTED)]
    if plan.notes:
        lines += ["#", "# Notes:", *(f"#   {note}" for note in plan.notes)]
    lines += [
        "\n[grid]",
        f"cells = [{column.cells}]  # along x; add y and z for more dimensions",
        f"size = [{length:.12g}]  # m",
        f"zones = {_toml(values['zones'])}  # the PHREEQC number whose solution and reactants fill each cell",
        "\n[chemistry]",
        f"database = {_toml(values['database'])}",
        f"input = {_toml(values['input'])}",
    ]
    if column.direction and not column.is_flushed:
        velocity = column.direction * length / column.cells / shift
        lines += ["\n[flow]", f"velocity = [{velocity!r}]  # m/s, in the pores"]
    lines += [
        "\n[transport]",
        f"diffusion = {column.correction * column.diffusion * bool(column.time_step)!r}  # m^2/s",
    ]
    corrected = f"; both times {column.correction:.6g}, for -correct_disp" * (column.correction != 1)
    lines += [f"dispersivity = {_toml(values['dispersivity'])}  # m{corrected}", *_sources(plan, shift)]
    for cell in _observed(plan):
        lines += ["\n[[observation]]  # written out at every step", f'name = "cell {cell}"']
        lines.append(f"at = [{(cell - 0.5) * length / column.cells:.12g}]")
    split = f"; {column.substeps} steps make one shift" * (column.substeps > 1)
    lines += [
        "\n[time]",
        f"step = {shift / column.substeps!r}  # s{split}",
        f"steps = {sum(plan.shifts) * column.substeps}",
        f"save_every = {column.punch_frequency * column.substeps}",
    ]
    return "\n".join(lines) + "\n"


def _sources(plan: Plan, shift: float) -> Iterator[str]:
    if plan.column.is_flushed:
        yield "\n[[fixed_cell]]  # each step replaces the cell's water, which then reacts\nat = [0]"
        yield from _solutions(plan.end_solutions[plan.column.direction < 0], plan.shifts, shift)
        return
    for side, end, solutions in zip(("x-", "x+"), plan.column.ends, plan.end_solutions, strict=True):
        if not solutions and not plan.column.direction:
            continue
        kind = "constant" if end == "constant" else "inflow" if solutions else "outflow"
        yield f'\n[[boundary]]\nside = "{side}"\nkind = "{kind}"'
        yield from _solutions(solutions, plan.shifts, shift)


def _solutions(solutions: list[int], shifts: list[int], shift: float) -> Iterator[str]:
    if solutions:
        yield f"solution = {solutions[0]}"
    if len(solutions) > 1:
        later = zip(itertools.accumulate(shifts), solutions[1:], strict=False)
        periods = {done * shift: solution for done, solution in later}
        yield "periods = ["
        yield from (f"    {{ start = {start!r}, solution = {number} }}," for start, number in periods.items())
        yield "]"


def _observed(plan: Plan) -> list[int]:
    """The cells that PHREEQC punches if they are few, or else the outlet."""
    column = plan.column
    inside = (range(max(r.start, 1), min(r.stop, column.cells + 1)) for r in column.punch_cells)
    punched = sorted({cell for cells in inside for cell in cells})
    if 0 < len(punched) <= _MOST_OBSERVATIONS:
        return punched
    return [column.cells if column.direction > 0 else 1] if column.direction else []


def _contents(cells: dict[int, dict[str, Block]]) -> Iterator[str]:
    for number, cell in cells.items():
        held = {keyword: [part.name for part in components(block)[1:]] for keyword, block in cell.items()}
        parts = [f"{keyword} ({', '.join(names)})" if names else keyword for keyword, names in held.items()]
        yield f"#   {number}: {', '.join(parts)}"


def _toml(value: str | float) -> str:
    """JSON's strings and numbers are TOML's too."""
    return json.dumps(value, ensure_ascii=False)
