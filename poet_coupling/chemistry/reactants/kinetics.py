"""KINETICS: a field for each rate that it lists."""

from poet_coupling.chemistry.probes import Formula, Probe
from poet_coupling.chemistry.reactants.assemblage import Assemblage, Reactant, Setting
from poet_coupling.chemistry.rock import Component, Zone
from poet_coupling.chemistry.script import programs, text_of
from poet_coupling.errors import InputError

_KEYWORD = "KINETICS"
_CVODE_STRETCH = 5000


def add(found: Assemblage, zone: Zone, probe: Probe) -> None:
    parts = zone.of(_KEYWORD)
    names = _distinct_names(parts)
    for name, part in zip(names, parts, strict=True):
        amount = part.number("m")
        place = found.add(
            Reactant(part.name, _KEYWORD, _formula(part, zone, probe), f'KIN("{name}")', amount)
        )
        found.write(_KEYWORD, Setting(f"-component {name}\n-m", {place: 1.0}, amount))
    if names != [part.name for part in parts]:
        found.preparation += _renamed(zone, names, probe)
    # A time step is one reaction step, whatever -steps says.
    found.preparation += "KINETICS_MODIFY {slot}\n-equal_increments 1\n-count 1\n"
    found.preparation += _fewer_restarts(zone.of(_KEYWORD, "")[0]) + "END\n"


def moles(zone: Zone) -> dict[str, float]:
    return {f"reactant {place}": part.number("m") for place, part in enumerate(zone.of(_KEYWORD), 1)}


def _formula(part: Component, zone: Zone, probe: Probe) -> Formula:
    session, total = probe.session, Formula()
    for name, share in part.table("namecoef").items():
        try:
            formula = probe.formula(name)
        except InputError as error:
            raise InputError(
                f"{session.where(_KEYWORD, zone.number, part.name)}: KINETICS: {name!r} is no phase or "
                f"formula of {session.database.name}. Give the rate a -formula, or name another database.\n"
                + session.errors()
            ) from error
        total |= {element: total.get(element, 0.0) + share * count for element, count in formula.items()}
    return {element: count for element, count in total.items() if count}


def _distinct_names(parts: list[Component]) -> list[str]:
    """KIN and KINETICS_MODIFY find only the first entry of a name, in any letter case."""
    lower = [part.name.lower() for part in parts]
    return [
        f"{part.name}_naapoet_{place}" if lower[place] in lower[:place] else part.name
        for place, part in enumerate(parts)
    ]


def _renamed(zone: Zone, names: list[str], probe: Probe) -> str:
    """Input that defines the rates under their new names, and the zone's KINETICS with those."""
    rates = programs([*probe.session.database_blocks, *probe.session.script_blocks], "RATES")
    text = "RATES\n"
    for name, part in zip(names, zone.of(_KEYWORD), strict=True):
        if name != part.name:
            text += f"{name}\n-start\n{text_of(rates[part.name.lower()].statements)}-end\n"
    text += "KINETICS_RAW {slot}\n"
    unused = iter(names)
    for words in zone.cell[_KEYWORD].lines:
        text += " ".join(["-component", next(unused)] if words[0] == "-component" else words) + "\n"
    return text + "END\n"


def _fewer_restarts(options: Component) -> str:
    """Give CVODE the same number of steps in all, in longer stretches.

    PHREEQC restarts CVODE after each stretch, and sometimes loses its place in time when it does.
    The result is then off by up to a few percent of the step's reaction, depending on the first guess.
    """
    if not options.number("use_cvode"):
        return ""
    steps, restarts = int(options.number("cvode_steps")), int(options.number("bad_step_max"))
    longer = max(steps, _CVODE_STRETCH)
    return f"-cvode_steps {longer}\n-bad_step_max {max(2, restarts * steps // longer)}\n"
