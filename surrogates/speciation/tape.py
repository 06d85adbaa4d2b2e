"""Kinetic rates as data: a list of instructions with no branch, which also gives the rates' derivatives."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

ABSENT = -99.99
"""The log activity, log molality or saturation index of what holds an element that the cell lacks."""


class Operation(IntEnum):
    """What an instruction makes of its operands a, b and c.

    Infinities and NaN follow IEEE 754, and tapes rely on it: log 0 is -inf, the log of a negative number is
    NaN, exp(-inf) is 0, and a comparison with NaN is false. Comparisons give 1 or 0.
    """

    CONSTANT = 0  # constants[a]
    INPUT = 1  # inputs[a]
    ADD = 2
    SUBTRACT = 3
    MULTIPLY = 4
    DIVIDE = 5  # a / b, but 0 where b is 0
    EXP = 6
    LOG = 7  # natural
    SQRT = 8
    ABS = 9
    FLOOR = 10
    LESS = 11
    LESS_EQUAL = 12
    EQUAL = 13
    SELECT = 14  # c where a is 0, else b
    SIN = 15
    ARCTAN = 16


class Quantity(IntEnum):
    """What a tape asks of the solver. Logarithms are decimal. Amounts are never negative."""

    LOG_ACTIVITY = 0  # of a species, or ABSENT
    MOLALITY = 1  # of a species, mol/kgw; 1e-99 if absent
    LOG_MOLALITY = 2  # of a species, or ABSENT
    LOG_GAMMA = 3  # of a species; 0 if absent
    SATURATION_INDEX = 4  # of a phase, or ABSENT
    TOTAL = 5  # of a dissolved element or redox state, mol/kgw
    WATER = 6  # kg
    IONIC_STRENGTH = 7  # mol/kgw
    ALKALINITY = 8  # eq/kgw
    CHARGE = 9  # the solution's imbalance, eq
    KINETIC_MOLES = 10  # named by the reactant's position among the rates: "0", "1", ...
    PHASE_MOLES = 11  # of an equilibrium phase
    SOLUTION_VOLUME = 12  # litres
    TOTAL_TIME = 13  # s
    TEMPERATURE = 14  # K
    LOG_K_SPECIES = 15
    LOG_K_PHASE = 16
    LOG_K_NAMED = 17
    CELL_NUMBER = 18

    @property
    def varies(self) -> bool:
        """Whether it changes while a cell reacts. Only such inputs have derivatives."""
        return self < Quantity.TEMPERATURE


@dataclass(frozen=True, eq=False)
class Tape:
    """The rates of one zone's kinetic reactants, in mol/s, positive where the reactant dissolves.

    A register is used again once its value is no longer needed, and a target may be one of its own
    instruction's operands. The registers of rates, flag and partial derivatives keep their values to the end.
    """

    instructions: NDArray[np.int32]
    """Rows of (operation, target register, a, b, c). Operands that the operation lacks are 0."""
    constants: NDArray[np.float64]
    input_quantities: NDArray[np.int32]
    input_names: NDArray[np.str_]
    """The species, phase or element of each input; empty where its quantity needs none."""
    registers: int
    rates: NDArray[np.int32]
    """The register of each rate."""
    flag: int
    """The register that is 1 where the rates are void, else 0: a program stopped, or a rate is not finite."""
    prefix: int
    """How many instructions give the rates and the flag. The rest give the derivatives."""
    partials: NDArray[np.int32]
    """Rows of (rate, input, register): the rate's derivative by that input. Those not listed are 0."""

    @property
    def inputs(self) -> list[tuple[Quantity, str]]:
        pairs = zip(self.input_quantities, self.input_names, strict=True)
        return [(Quantity(quantity), str(name)) for quantity, name in pairs]


class Evaluation(NamedTuple):
    rates: NDArray[np.float64]
    """Rates by cells."""
    void: NDArray[np.bool_]
    derivatives: NDArray[np.float64]
    """Rates by inputs by cells."""


_ARITHMETIC: dict[int, Callable[[NDArray, NDArray, NDArray], NDArray]] = {
    Operation.ADD: lambda a, b, c: a + b,
    Operation.SUBTRACT: lambda a, b, c: a - b,
    Operation.MULTIPLY: lambda a, b, c: a * b,
    Operation.DIVIDE: lambda a, b, c: np.where(b == 0, 0.0, a / b),
    Operation.EXP: lambda a, b, c: np.exp(a),
    Operation.LOG: lambda a, b, c: np.log(a),
    Operation.SQRT: lambda a, b, c: np.sqrt(a),
    Operation.ABS: lambda a, b, c: np.abs(a),
    Operation.FLOOR: lambda a, b, c: np.floor(a),
    Operation.LESS: lambda a, b, c: a < b,
    Operation.LESS_EQUAL: lambda a, b, c: a <= b,
    Operation.EQUAL: lambda a, b, c: a == b,
    Operation.SELECT: lambda a, b, c: np.where(a == 0, c, b),
    Operation.SIN: lambda a, b, c: np.sin(a),
    Operation.ARCTAN: lambda a, b, c: np.arctan(a),
}


def evaluate(tape: Tape, inputs: NDArray[np.float64]) -> Evaluation:
    """Run a tape on an array of inputs by cells. This is the definition that faster interpreters follow."""
    cells = inputs.shape[1]
    registers = np.zeros((tape.registers, cells))
    with np.errstate(all="ignore"):
        for operation, target, a, b, c in tape.instructions.tolist():
            if operation == Operation.CONSTANT:
                registers[target] = tape.constants[a]
            elif operation == Operation.INPUT:
                registers[target] = inputs[a]
            else:
                registers[target] = _ARITHMETIC[operation](registers[a], registers[b], registers[c])
    derivatives = np.zeros((len(tape.rates), len(inputs), cells))
    rate, source, register = tape.partials.T
    derivatives[rate, source] = registers[register]
    return Evaluation(registers[tape.rates], registers[tape.flag] != 0, derivatives)
