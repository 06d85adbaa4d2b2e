"""The chemical system of a case: its fields, its starting states and its rocks."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from poet_coupling.chemistry import waters
from poet_coupling.chemistry.fingerprint import fingerprint
from poet_coupling.chemistry.initial_amounts import initial_amounts
from poet_coupling.chemistry.module import Module
from poet_coupling.chemistry.probes import Formula, Probe
from poet_coupling.chemistry.rates import constants_read
from poet_coupling.chemistry.reactants import Assemblage, Reactant, assemblage
from poet_coupling.chemistry.rock import Zone
from poet_coupling.chemistry.round_trip import check_round_trip
from poet_coupling.chemistry.script import Statement
from poet_coupling.chemistry.session import Session
from poet_coupling.chemistry.slots import Rock, Slots
from poet_coupling.errors import InputError
from surrogates.state.layout import CHARGE, FIRST_ELEMENT, Layout

__all__ = ["ChemicalSystem", "Rock"]

_FIELDS_IN_SLOTS = 100_000  # PHREEQC takes some 300 bytes for each, so all slots take 30 MB.
_FEWEST_SLOTS = 16
_RESERVED = ("pH", "pe", "rock", "time", "step", "x", "y", "z", ".")  # By states, results and HDF5.


class ChemicalSystem:
    """Runs the user's PHREEQC input and describes what it leaves in the numbers that a case uses.

    `mixing` says whether any water moves into a cell. Only if none does may the temperatures differ.
    `part` is run in the input's place.
    """

    def __init__(
        self,
        database: Path,
        script: Path,
        zones: Sequence[int],
        solutions: Sequence[int],
        mixing: bool = True,
        part: Sequence[Statement] | None = None,
    ) -> None:
        self.session = session = Session(database, script, part)
        self.input_warnings = session.warnings
        _refuse_element_named_charge(session)
        numbers = sorted({*zones, *solutions})
        cells = {number: waters.numbered_cell(session, number, number in zones) for number in numbers}
        if mixing:
            waters.refuse_other_conditions(session, cells, zones)
            waters.refuse_pe_as_a_setting(session, cells)
        self.zones = {number: cells[number] for number in zones}
        reads = constants_read(session, list(self.zones.values()))
        self.module = module = Module(session, numbers)
        self.solutions = {n: module.solution(n) / waters.kilograms(cells[n]) for n in numbers}
        probe = Probe(session, module.solutes[FIRST_ELEMENT:], cells[min(zones)].solution.number("temp"))
        held = {number: assemblage(zone, probe) for number, zone in self.zones.items()}
        reactants, columns = _name_fields(held, module.solutes)
        kinds = {number: _kind(zone, held[number], columns[number]) for number, zone in self.zones.items()}
        order = sorted(set(kinds.values()))
        firsts = [min(number for number in zones if kinds[number] == kind) for kind in order]
        species = probe.dissolved_species(numbers)
        self.species_count = len(species) + len(reactants)
        self.layout = _layout(module.solutes, reactants, [columns[n] for n in firsts], species)
        self.rocks = [Rock(n, columns[n], held[n], waters.kilograms(cells[n]), self.layout) for n in firsts]
        each = max(_FIELDS_IN_SLOTS // self.layout.width // len(firsts), _FEWEST_SLOTS)
        self.slots = [
            Slots(module, rock, range(i * each, (i + 1) * each)) for i, rock in enumerate(self.rocks)
        ]
        self.fingerprint = fingerprint(probe, [kind[0] for kind in order], reads)
        self.initial_states = {}
        for number in zones:
            _refuse_missing_sites(session, number, held[number], module.solutes)
            module.amend(number, held[number].preparation)
        for number, zone in self.zones.items():
            rock, state = order.index(kinds[number]), np.zeros(self.layout.width)
            amounts = initial_amounts(session, module, number, held[number])
            state[self.layout.dissolved] = self.solutions[number]
            state[CHARGE] += held[number].spare_charge / waters.kilograms(zone)
            state[self.layout.solid][columns[number]] = amounts / waters.kilograms(zone)
            state[self.layout.ph :] = zone.solution.number("pH"), zone.solution.number("pe"), rock
            check_round_trip(session, module, zone, self.rocks[rock], state)
            self.initial_states[number] = state
        module.warnings.clear()


def _refuse_element_named_charge(session: Session) -> None:
    for block in (*session.database_blocks, *session.script_blocks):
        for statement in block.statements if block.keyword.endswith("MASTER_SPECIES") else ():
            if statement.words[0] == "Charge":
                raise statement.error(
                    "Charge is the name of the field that holds the charge imbalance. Give the element "
                    "another name"
                )


def _refuse_missing_sites(session: Session, number: int, held: Assemblage, solutes: Sequence[str]) -> None:
    known = {*solutes, *(name for reactant in held.reactants if reactant.sorbed for name in reactant.formula)}
    for reactant in held.reactants:
        for site in sorted(reactant.formula.keys() - known):
            raise InputError(
                f"{session.where(reactant.keyword, number, reactant.name)}: {reactant.name} makes or takes "
                f"{site}, of which zone {number} has none. Give the zone an EXCHANGE or SURFACE with some."
            )


def _kind(zone: Zone, held: Assemblage, columns: np.ndarray) -> tuple[str, str, tuple[int, ...]]:
    """Equal for zones that share a rock. Stored states name a rock by its place in the order of these."""
    signature = zone.signature() + "".join(f" {moles:.9g}" for moles in held.sites)
    water = waters.kilograms(zone)
    return signature + f" in {water:.9g} kg" * (water != 1), held.template(), tuple(columns)


def _layout(
    solutes: tuple[str, ...],
    reactants: dict[str, Reactant],
    columns: list[np.ndarray],
    species: dict[str, Formula],
) -> Layout:
    formulas = [reactant.formula for reactant in reactants.values()]
    present = np.zeros((len(columns), len(reactants)), bool)
    for row, own in zip(present, columns, strict=True):
        row[own] = True
    return Layout(
        solutes=solutes,
        reactants=tuple(reactants),
        stoichiometry=_counts(formulas, solutes),
        sites=_counts(formulas, sorted({name for formula in formulas for name in formula} - set(solutes))),
        sorbed=np.array([reactant.sorbed for reactant in reactants.values()], bool),
        present=present,
        carriers=_counts([_carrier(name, species) for name in solutes[FIRST_ELEMENT:]], ("H", "O", "charge")),
    )


def _name_fields(
    held: dict[int, Assemblage], solutes: Sequence[str]
) -> tuple[dict[str, Reactant], dict[int, np.ndarray]]:
    """Give each reactant a field. One whose name is taken by something else gets its keyword appended."""
    fields: dict[str, Reactant] = {}
    names: dict[int, list[str]] = {}
    for number, zone in held.items():
        names[number] = []
        for reactant in zone.reactants:
            taken = {*solutes, *_RESERVED, *names[number]}
            names[number].append(_free_name(reactant, number, taken, fields))
    order = sorted(fields)
    columns = {number: np.array([order.index(name) for name in own], int) for number, own in names.items()}
    return {name: fields[name] for name in order}, columns


def _free_name(reactant: Reactant, number: int, taken: set[str], fields: dict[str, Reactant]) -> str:
    name = reactant.name.replace("/", "_")
    if not reactant.sorbed:  # PHREEQC ignores letter case in phases and rates, but not in species.
        name = next((known for known in fields if known.lower() == name.lower()), name)
    longer = f"{name}_{reactant.keyword.lower()}"
    numbered = (f"{longer}_{number}_{count}" for count in itertools.count(2))
    return next(
        free
        for free in itertools.chain([name, longer, f"{longer}_{number}"], numbered)
        if free not in taken and fields.setdefault(free, reactant).formula == reactant.formula
    )


def _counts(formulas: Sequence[Formula], names: Sequence[str]) -> np.ndarray:
    rows = [[formula.get(name, 0.0) for name in names] for formula in formulas]
    return np.array(rows, float).reshape(len(formulas), len(names))


def _carrier(element: str, species: dict[str, Formula]) -> Formula:
    """The most plentiful species of an element that holds no other, per mole of the element."""
    for formula in species.values():
        if formula.keys() - {"H", "O", "charge"} == {element}:
            return {name: count / formula[element] for name, count in formula.items()}
    return {}
