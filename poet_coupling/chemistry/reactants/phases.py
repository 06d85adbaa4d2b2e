"""EQUILIBRIUM_PHASES: a field for each phase."""

from poet_coupling.chemistry.probes import Probe
from poet_coupling.chemistry.reactants.assemblage import Assemblage, Reactant, Setting
from poet_coupling.chemistry.rock import Zone

_KEYWORD = "EQUILIBRIUM_PHASES"


def add(found: Assemblage, zone: Zone, probe: Probe) -> None:
    for name, part in ((part.name, part) for part in zone.of(_KEYWORD)):
        formula, amount = probe.formula(part.word("add_formula") or name), part.number("moles")
        place = found.add(Reactant(name, _KEYWORD, formula, f'EQUI("{name}")', amount))
        found.write(_KEYWORD, Setting(f"-component {name}\n-moles", {place: 1.0}, amount))


def moles(zone: Zone) -> dict[str, float]:
    return {part.name: part.number("moles") for part in zone.of(_KEYWORD)}
