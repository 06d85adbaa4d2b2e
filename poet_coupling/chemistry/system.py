"""The chemical system of a case: its fields, its starting states and its rocks."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from poet_coupling.chemistry import probes
from poet_coupling.chemistry.module import Module
from poet_coupling.chemistry.probes import Formula
from poet_coupling.chemistry.reactants import Assemblage, Reactant, assemblage
from poet_coupling.chemistry.rock import Zone, components
from poet_coupling.chemistry.script import Block, blocks, digest
from poet_coupling.chemistry.session import Session
from poet_coupling.errors import InputError
from surrogates.layout import FIRST_ELEMENT, Layout

_DEFINITIONS = ("SPECIES", "PHASES", "RATES", "PITZER", "SIT", "EXPRESSIONS", "VALUES", "PARAMETERS")


@dataclass
class Rock:
    """Zones that react alike. `number` is the first of them."""

    number: int
    columns: np.ndarray
    """The place of each of its reactants among those of the layout."""
    reactants: list[Reactant]
    expressions: list[str]
    template: str
    """The MODIFY blocks for one slot, with a `%r` for each setting and `{slot}` for the slot's number."""
    weights: np.ndarray
    constants: np.ndarray


class ChemicalSystem:
    """Runs the user's PHREEQC input and describes what it leaves in the numbers that a case uses."""

    def __init__(self, database: Path, script: Path, zones: Sequence[int], solutions: Sequence[int]) -> None:
        self.session = session = Session(database, script)
        numbers = sorted({*zones, *solutions})
        cells = {number: _cell_with_water(session, number, number in zones) for number in numbers}
        definitions = blocks(session.database_text) + blocks(session.script_text)
        self.zones = described = {number: Zone(number, cells[number], str(script)) for number in zones}
        for zone in described.values():
            zone.check_rates(definitions)
        self.input_warnings = session.warnings
        self.module = Module(session, numbers)
        for number, zone in described.items():
            for options in zone.of("KINETICS", ""):
                if options.number("use_cvode"):
                    limits = int(options.number("cvode_steps")), int(options.number("bad_step_max"))
                    self.module.avoid_restarts(number, *limits)
        self.solutions = {number: self.module.solution(number) for number in numbers}
        held = {number: assemblage(zone, session, self.module) for number, zone in described.items()}
        reactants, columns = _name_fields(held, self.module.solutes)
        signatures = {number: zone.signature() + _sites(held[number]) for number, zone in described.items()}
        kinds = sorted(set(signatures.values()))
        firsts = [min(number for number in zones if signatures[number] == kind) for kind in kinds]
        self.rocks = [_rock(number, held[number], columns[number]) for number in firsts]
        species = probes.dissolved_species(session, numbers, self.module.solutes[FIRST_ELEMENT:])
        self.species_count = len(species) + len(reactants)
        sorbed = {r.name for zone in held.values() for r in zone.reactants if r.initial is None}
        self.layout = self._layout(
            reactants, sorbed, [probes.species_formula(session, name) for name in species]
        )
        self.fingerprint = {
            "database, species, phases or rates": _digest_definitions(definitions),
            "reactants, their parameters or the temperature": digest([kinds]),
        }
        self.initial_states = {}
        for number, zone in described.items():
            state = np.zeros(self.layout.width)
            state[self.layout.dissolved] = self.solutions[number]
            state[self.layout.solid][columns[number]] = self._initial_amounts(number, held[number])
            state[self.layout.ph :] = zone.solution.number("pH"), zone.solution.number("pe"), 0
            state[self.layout.rock] = kinds.index(signatures[number])
            self.initial_states[number] = state
        for number in (number for number in firsts if described[number].of("KINETICS")):
            probes.try_rates(session, number)

    def _layout(self, reactants: dict[str, Formula], sorbed: set[str], species: list[Formula]) -> Layout:
        solutes = self.module.solutes
        sites = sorted({name for formula in reactants.values() for name in formula} - set(solutes))
        present = np.zeros((len(self.rocks), len(reactants)), bool)
        for row, rock in zip(present, self.rocks, strict=True):
            row[rock.columns] = True
        return Layout(
            solutes=solutes,
            reactants=tuple(reactants),
            stoichiometry=_counts(list(reactants.values()), solutes),
            sites=_counts(list(reactants.values()), sites),
            sorbed=np.array([name in sorbed for name in reactants], bool),
            present=present,
            carriers=_counts(
                [_carrier(name, species) for name in solutes[FIRST_ELEMENT:]], ("H", "O", "charge")
            ),
        )

    def _initial_amounts(self, number: int, held: Assemblage) -> np.ndarray:
        """Minerals as given. Sorbed species as in equilibrium with the water, fitted to the given totals."""
        amounts = np.array([reactant.initial for reactant in held.reactants], float)
        sorbed = np.isnan(amounts)
        if not sorbed.any():
            return amounts
        report = [reactant.expression for reactant in held.reactants if reactant.initial is None]
        self.module.fill(number, report, without=("kinetics", "equilibrium_phases"))
        solved = self.module.run(self.solutions[number][np.newaxis], "", 0.0)
        if solved is None:
            raise InputError(f"PHREEQC cannot equilibrate zone {number}: {self.module.last_error}")
        amounts[sorbed] = np.maximum(solved[1][0], 0.0)
        return _fit_totals(amounts, sorbed, held)


def _cell_with_water(session: Session, number: int, is_zone: bool) -> dict[str, Block]:
    cell = session.cell(number)
    if "SOLUTION" not in cell:
        key = "grid.zones" if is_zone else "a boundary, well or fixed cell"
        raise InputError(
            f"{session.path}: there is no SOLUTION {number}, which {key} of the case names. "
            "Define it there, or name a solution that exists."
        )
    water = components(cell["SOLUTION"])[0].number("mass_water")
    if not 0.9 <= water <= 1.1:
        raise InputError(
            f"{session.path}: SOLUTION {number} holds {water:.3g} kg of water, but a cell holds 1 kg. "
            "Set -water 1, and give the reactants per kg of pore water."
        )
    return cell


def _name_fields(
    held: dict[int, Assemblage], solutes: Sequence[str]
) -> tuple[dict[str, Formula], dict[int, np.ndarray]]:
    """Give each reactant a field. One whose name is taken by something else gets its keyword appended."""
    formulas: dict[str, Formula] = {}
    names: dict[int, list[str]] = {}
    for number, zone in held.items():
        names[number] = []
        for reactant in zone.reactants:
            taken = {*solutes, "pH", "pe", "time", "step", "x", "y", "z", *names[number]}
            names[number].append(_free_name(reactant, number, taken, formulas))
    order = sorted(formulas)
    columns = {number: np.array([order.index(name) for name in own], int) for number, own in names.items()}
    return {name: formulas[name] for name in order}, columns


def _free_name(reactant: Reactant, number: int, taken: set[str], formulas: dict[str, Formula]) -> str:
    name = reactant.name.replace("/", "_")
    if reactant.initial is not None:  # PHREEQC ignores letter case in phases and rates, but not in species.
        name = next((known for known in formulas if known.lower() == name.lower()), name)
    for suffix in ("", f"_{reactant.keyword.lower()}", f"_{reactant.keyword.lower()}_{number}"):
        if (
            name + suffix not in taken
            and formulas.setdefault(name + suffix, reactant.formula) == reactant.formula
        ):
            return name + suffix
    raise InputError(f"Zone {number} holds {reactant.name} twice. Give one of them another name.")


def _sites(held: Assemblage) -> str:
    """A rock's template fixes its numbers of sites, so zones that differ in them cannot share one."""
    return "".join(f" {s.constant:.9g}" for group in held.settings.values() for s in group if s.constant)


def _rock(number: int, held: Assemblage, columns: np.ndarray) -> Rock:
    template = ""
    for keyword, group in held.settings.items():
        template += f"{keyword}_MODIFY {{slot}}\n"
        template += "".join(setting.text.replace("%", "%%") + " %r\n" for setting in group)
    expressions = [reactant.expression for reactant in held.reactants]
    return Rock(number, columns, held.reactants, expressions, template, *_settings_matrix(held))


def _settings_matrix(held: Assemblage) -> tuple[np.ndarray, np.ndarray]:
    settings = [setting for group in held.settings.values() for setting in group]
    weights = np.zeros((len(held.reactants), len(settings)))
    for column, setting in zip(weights.T, settings, strict=True):
        column[list(setting.weights)] = list(setting.weights.values())
    return weights, np.array([setting.constant for setting in settings])


def _fit_totals(amounts: np.ndarray, sorbed: np.ndarray, held: Assemblage) -> np.ndarray:
    """Undo the exchange with the water, for a sorbent that the input did not equilibrate with it."""
    given: Formula = {}
    for keyword in {"EXCHANGE", "SURFACE"} & held.settings.keys():
        for setting in held.settings[keyword]:
            if not (name := setting.text.split()[-1]).startswith("-"):
                given[name] = given.get(name, 0.0) + setting.initial
    formulas = [reactant.formula for reactant in held.reactants if reactant.initial is None]
    counts, totals = _counts(formulas, list(given)), np.array(list(given.values()))
    if np.allclose(amounts[sorbed] @ counts, totals, rtol=1e-6, atol=1e-9):
        return amounts
    from scipy.optimize import nnls

    nearness = 1e-6 * np.eye(len(counts))
    amounts[sorbed] = nnls(np.vstack([counts.T, nearness]), np.r_[totals, nearness @ amounts[sorbed]])[0]
    return amounts


def _counts(formulas: Sequence[Formula], names: Sequence[str]) -> np.ndarray:
    rows = [[formula.get(name, 0.0) for name in names] for formula in formulas]
    return np.array(rows, float).reshape(len(formulas), len(names))


def _carrier(element: str, species: list[Formula]) -> Formula:
    """The most plentiful species of an element that holds no other, per mole of the element."""
    for formula in species:
        if formula.keys() - {"H", "O", "charge"} == {element}:
            return {name: count / formula[element] for name, count in formula.items()}
    return {}


def _digest_definitions(script: list[Block]) -> str:
    defining = [
        b for b in script if b.keyword.endswith(_DEFINITIONS) and not b.keyword.startswith(("EQ", "PURE"))
    ]
    return digest(words for block in defining for words in [[block.keyword], *block.lines])
