"""How each kind of reactant is read from PHREEQC and written back to it."""

from collections.abc import Callable
from dataclasses import dataclass, field

from poet_coupling.chemistry import probes
from poet_coupling.chemistry.module import Module
from poet_coupling.chemistry.probes import Formula
from poet_coupling.chemistry.rock import Component, Zone
from poet_coupling.chemistry.session import Session


@dataclass
class Reactant:
    """One amount of a cell that does not move."""

    name: str
    keyword: str
    formula: Formula
    """Elements, sorption sites and `Charge` in a mole of it."""
    expression: str
    """BASIC that gives its moles."""
    initial: float | None = None
    """None for sorbed species, which PHREEQC stores only as totals."""


@dataclass
class Setting:
    """One number of a MODIFY block: a constant plus a weighted sum of reactants, by their positions."""

    text: str
    weights: dict[int, float] = field(default_factory=dict)
    constant: float = 0.0
    initial: float = 0.0


@dataclass
class Assemblage:
    """The reactants of a zone, and the settings that put given amounts of them in a slot, by keyword."""

    reactants: list[Reactant] = field(default_factory=list)
    settings: dict[str, list[Setting]] = field(default_factory=dict)

    def add(self, reactant: Reactant) -> int:
        self.reactants.append(reactant)
        return len(self.reactants) - 1

    def write(self, keyword: str, setting: Setting) -> None:
        self.settings.setdefault(keyword, []).append(setting)


def assemblage(zone: Zone, session: Session, module: Module) -> Assemblage:
    """All the reactants of a zone."""
    found = Assemblage()
    for part in zone.of("KINETICS"):
        formula = probes.reactant_formula(session, part.values["namecoef"])
        _add_mineral(found, part, formula, "KIN", "m")
    for part in zone.of("EQUILIBRIUM_PHASES"):
        formula = probes.reactant_formula(session, [[part.word("add_formula") or part.name, "1"]])
        _add_mineral(found, part, formula, "EQUI", "moles")
    _add_sorbed(found, zone, "EXCHANGE", module.rm.GetExchangeSpecies, session, module.solutes)
    _add_sorbed(found, zone, "SURFACE", module.rm.GetSurfaceSpecies, session, module.solutes)
    return found


def _add_mineral(found: Assemblage, part: Component, formula: Formula, function: str, option: str) -> None:
    amount = part.number(option)
    place = found.add(Reactant(part.name, part.keyword, formula, f'{function}("{part.name}")', amount))
    found.write(part.keyword, Setting(f"-component {part.name}\n-{option}", {place: 1.0}, initial=amount))


def _add_sorbed(
    found: Assemblage,
    zone: Zone,
    keyword: str,
    list_species: Callable[[], tuple[str, ...]],
    session: Session,
    solutes: tuple[str, ...],
) -> None:
    """Add the species on each type of site. A solve needs only their totals, and finds the species anew."""
    parts = zone.of(keyword)
    if not parts:
        return
    options = zone.of(keyword, "")[0]
    has_layer = options.word("dl_type") not in ("", "0")
    formulas = {name: probes.species_formula(session, name) for name in dict.fromkeys(list_species())}
    held = [part.table("totals") for part in parts]
    sites = {name for totals in held for name in totals if name not in solutes}
    places: dict[str, list[int]] = {site: [] for site in sites}
    for name, formula in formulas.items():
        charge = formula.pop("charge", 0.0)
        own_sites = sorted(formula.keys() - set(solutes))
        is_placeholder = keyword == "EXCHANGE" and len(formula) == 1  # X- only stands for the site.
        if own_sites and sites.issuperset(own_sites) and not is_placeholder:
            # A diffuse layer cancels the charge of its surface, so together they take none from the water.
            formula["Charge"] = 0.0 if has_layer else charge
            places[own_sites[0]].append(
                found.add(Reactant(name, keyword, formula, f'MOL("{name}")*TOT("water")'))
            )
    on_surface: dict[str, list[int]] = {}
    for part, totals in zip(parts, held, strict=True):
        # Several components may share a site type; the first then takes all its species.
        mine = [place for site in sorted(totals.keys() & sites) for place in places.pop(site, [])]
        on_surface.setdefault(part.word("charge_name"), []).extend(mine)
        _write_totals(found, part, "totals", mine, solutes)
        found.write(keyword, Setting("-charge_balance", _weights(found, mine, "Charge")))
    for part in zone.of(keyword, "charge_component"):
        if has_layer:
            _write_totals(found, part, "diffuse_layer_totals", _add_layer(found, part, solutes), solutes)
        text = f"-charge_component {part.name}\n-charge_balance"
        found.write(keyword, Setting(text, _weights(found, on_surface[part.name], "Charge")))


def _add_layer(found: Assemblage, surface: Component, solutes: tuple[str, ...]) -> list[int]:
    """The water of a diffuse layer, and the elements of the solutes in that water."""
    water = f'EDL("water","{surface.name}")*1000/GFW("H2O")'
    layer = [Reactant(f"{surface.name}_layer_H2O", "SURFACE", {"H": 2.0, "O": 1.0}, water)]
    layer += [
        Reactant(f"{surface.name}_layer_{name}", "SURFACE", {name: 1.0}, f'EDL("{name}","{surface.name}")')
        for name in solutes
        if name != "Charge"
    ]
    return [found.add(reactant) for reactant in layer]


def _write_totals(
    found: Assemblage, part: Component, option: str, places: list[int], solutes: tuple[str, ...]
) -> None:
    heading = f"-{part.option} {part.name}\n-{option}\n"
    held = part.table(option)
    for element in solutes:
        weights = _weights(found, places, element)
        if element != "Charge" and (weights or element in held):
            found.write(part.keyword, Setting(heading + element, weights, initial=held.get(element, 0.0)))
            heading = ""
    for site in sorted(held.keys() - set(solutes)):
        found.write(part.keyword, Setting(heading + site, constant=held[site], initial=held[site]))
        heading = ""


def _weights(found: Assemblage, places: list[int], element: str) -> dict[int, float]:
    counts = {place: found.reactants[place].formula.get(element, 0.0) for place in places}
    return {place: count for place, count in counts.items() if count}
