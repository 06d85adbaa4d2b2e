"""Holds a tape against PHREEQC's own BASIC.

PHREEQC runs each rate's unchanged text as a CALC_VALUE from within a rate that saves nothing. So it has the
M, M0, PARM and TIME of a real KINETICS block, and the tape's inputs are read from the very same water.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import phreeqc

from poet_coupling.chemistry.basic import Definitions, translate
from poet_coupling.chemistry.script import blocks
from poet_coupling.errors import InputError
from surrogates.speciation.tape import Quantity, evaluate

STANDARD = Path(phreeqc.__file__).parent / "databases"
SUBSTEP = 2.0**-60
ELEMENTS = "Na K Ca Mg Sr Ba Li Al Si Fe Mn Zn Cu Pb Cd Co Ni C S N P F Cl B U Th La Ce Nta Tce Rn"
READINGS = {
    Quantity.LOG_ACTIVITY: 'LA("{}")',
    Quantity.MOLALITY: 'MOL("{}")',
    Quantity.LOG_MOLALITY: 'LM("{}")',
    Quantity.LOG_GAMMA: 'LG("{}")',
    Quantity.SATURATION_INDEX: 'SI("{}")',
    Quantity.TOTAL: 'TOT("{}")',
    Quantity.WATER: 'TOT("water")',
    Quantity.IONIC_STRENGTH: "MU",
    Quantity.ALKALINITY: "ALK",
    Quantity.CHARGE: "CHARGE_BALANCE",
    Quantity.KINETIC_MOLES: "{}",
    Quantity.PHASE_MOLES: 'EQUI("{}")',
    Quantity.SOLUTION_VOLUME: "SOLN_VOL",
    Quantity.TOTAL_TIME: "TOTAL_TIME",
    Quantity.TEMPERATURE: "TK",
    Quantity.FUNCTION_OF_TEMPERATURE: "{}",
    Quantity.CELL_NUMBER: "CELL_NO",
}
SPECIES = (Quantity.LOG_ACTIVITY, Quantity.MOLALITY, Quantity.LOG_MOLALITY, Quantity.LOG_GAMMA)


@dataclass
class Comparison:
    """`expected` is None where PHREEQC stopped in a rate."""

    tape: object
    inputs: np.ndarray
    expected: np.ndarray | None

    @property
    def result(self):
        return evaluate(self.tape, self.inputs[:, None])

    @property
    def difference(self):
        """The largest relative difference. It is infinite if only one side gives numbers."""
        has_none = self.expected is None or not np.isfinite(self.expected).all()
        if has_none or self.result.void[0]:
            return 0.0 if has_none == self.result.void[0] else np.inf
        return np.max(abs(self.result.rates[:, 0] - self.expected) / (abs(self.expected) + 1e-250))


class Oracle:
    """A PHREEQC with a database. To the translator it is a zone that can have all that the database has."""

    def __init__(self, database):
        self.blocks = blocks(database)
        self._phreeqc = phreeqc.Phreeqc()
        if self._phreeqc.LoadDatabaseString(database):
            raise InputError(self._phreeqc.GetErrorString())
        masters = (block for block in self.blocks if block.keyword == "SOLUTION_MASTER_SPECIES")
        known = {words[0] for block in masters for words in block.lines}
        self._elements = [element for element in ELEMENTS.split() if element in known]
        self.evaluate = cache(self._evaluate)

    def supplies(self, quantity):
        return True

    def find(self, quantity, name):
        if quantity in SPECIES and self.evaluate(f'LK_SPECIES("{name}")') == -999.99:
            return None
        if quantity == Quantity.SATURATION_INDEX and self.evaluate(f'SI("{name}")') == -99:
            return None
        return name

    def _evaluate(self, expression):
        return self.punch([expression], "SOLUTION 0")[0]

    def punch(self, expressions, setting):
        lines = "".join(f"{i} PUNCH {expression}\n" for i, expression in enumerate(expressions, 1))
        headings = " ".join(f"c{i}" for i in range(len(expressions)))
        output = f"SELECTED_OUTPUT\n-reset false\nUSER_PUNCH\n-headings {headings}\n-start\n{lines}-end\n"
        if self._phreeqc.RunString(f"{output}{setting}\nEND\n"):
            raise InputError(self._phreeqc.GetErrorString())
        return [column[-1] for column in self._phreeqc.GetSelectedOutput().values()]

    def random_water(self, random, celsius):
        """From acid to alkaline, oxic to reduced, 1e-9 to 1e-2 molal. It lacks a tenth of the elements."""
        ph = random.uniform(2, 11)
        present = [element for element in self._elements if random.random() < 0.9]
        return (
            f"SOLUTION 1\ntemp {celsius}\npH {ph}\npe {random.uniform(3, 17) - ph}\nunits mol/kgw\n"
            f"-water {random.uniform(0.2, 3)}\n"
        ) + "".join(f"{element} {10 ** random.uniform(-9, -2)}\n" for element in present)

    def compare(self, reactants, moles, water, script="", **options):
        """Translate a KINETICS block, with more definitions in `script`, and run it in a water."""
        definitions = Definitions([*self.blocks, *blocks(script)])
        tape = translate(reactants, definitions, self, **options)
        readings = [
            READINGS[quantity].format(moles[int(name)] if quantity == Quantity.KINETIC_MOLES else name)
            for quantity, name in tape.inputs
        ]
        reader = [f"{i + 10} PUT({reading}, -902, {i})" for i, reading in enumerate(readings)]
        rates = ["RATES", "reader", *reader, "9000 PUT(0, -900)", "9001 SAVE 0", "-end"]
        block = ["KINETICS 1", f"-steps {SUBSTEP!r}", f"-cvode {options.get('cvode', False)}"]
        block += ["reader", "-formula H2O 0"]
        values = ["CALCULATE_VALUES"]
        for (name, parameters, initial), m in zip(reactants, moles, strict=True):
            program = definitions.rates[name.lower()]
            values += [f"rate_{name}", *(statement.text for statement in program.statements), "-end"]
            rates += [name, f'1 PUT(CALC_VALUE("rate_{name}") / TIME, -903, GET(-900))']
            rates += ["2 PUT(GET(-900) + 1, -900)", "3 SAVE 0", "-end"]
            block += [name, "-formula H2O 0", f"-m {m!r}", f"-m0 {initial!r}"]
            block += [f"-parms {' '.join(map(repr, parameters))}"] * bool(parameters)
        asked = [f"GET(-902, {i})" for i in range(len(readings))]
        asked += [f"GET(-903, {i})" for i in range(len(reactants))]
        setting = "\n".join([script, *rates, *block, water])
        try:
            row, stopped = self.punch(asked, "\n".join([setting, *values])), False
        except InputError as error:
            if not any(sign in str(error) for sign in ("Fatal Basic", "not SAVEed")):
                raise
            nothing = "".join(f"rate_{name}\n1 SAVE 0\n-end\n" for name, _, _ in reactants)
            row, stopped = self.punch(asked, f"{setting}\nCALCULATE_VALUES\n{nothing}"), True
        inputs, expected = np.split(np.array(row, float), [len(readings)])
        return Comparison(tape, inputs, None if stopped else expected)
