"""From the rates of a KINETICS block to a tape."""

import math
from collections.abc import Sequence

from poet_coupling.chemistry.basic.assembly import assemble
from poet_coupling.chemistry.basic.branches import Branch
from poet_coupling.chemistry.basic.definitions import Chemistry, Definitions, KineticReactant
from poet_coupling.chemistry.basic.errors import ProgramError, Untranslatable
from poet_coupling.chemistry.basic.execution import run
from poet_coupling.chemistry.basic.expressions import HAS_SAVED, SAVED, Evaluator
from poet_coupling.chemistry.basic.graph import Graph, Node, needed
from poet_coupling.chemistry.basic.quantities import Quantities
from poet_coupling.chemistry.basic.substep import per_second
from surrogates.speciation.tape import Tape


def translate(
    reactants: Sequence[KineticReactant],
    definitions: Definitions,
    chemistry: Chemistry,
    cvode: bool = False,
    temperature: float | None = None,
) -> Tape:
    """The rates of a KINETICS block, in its order. Raises `Untranslatable`, with the reason and the line.

    `cvode` is the block's -cvode, under which TIME is 1. If every cell has the same `temperature`, in K,
    giving it makes the tape shorter.
    """
    graph = Graph()
    quantities = Quantities(graph, chemistry, [reactant.name for reactant in reactants], temperature)
    time = graph.one if cvode else graph.input("TIME", never_negative=True)
    evaluator = Evaluator(definitions, quantities, reactants, time, graph.zero, run)
    memory = Branch(graph)
    saved = [_saved_moles(evaluator, position, memory) for position in range(len(reactants))]
    _refuse_unknowns([*saved, evaluator.flag])
    rates, flag = (saved, evaluator.flag) if cvode else per_second(saved, evaluator.flag, time)
    flag |= ~(abs(sum(rates, graph.zero)) < math.inf)
    if flag.constant == 1:
        raise Untranslatable("these rates give no finite number in any cell", graph.place)
    return assemble(rates, flag)


def _saved_moles(evaluator: Evaluator, position: int, memory: Branch) -> Node:
    """A rate sees what those before it have PUT."""
    name, graph = evaluator.reactants[position].name, memory.graph
    program = evaluator.definitions.rates.get(name.lower())
    if program is None:
        raise Untranslatable(f"RATES lacks {name}")
    evaluator.current, graph.place = position, program.place
    memory.numbers[SAVED] = memory.numbers[HAS_SAVED] = graph.zero
    try:
        run(evaluator, program, memory)
        evaluator.stop_if(~memory.number(HAS_SAVED), memory, "it has no SAVE")
    except ProgramError as error:
        raise Untranslatable(f"PHREEQC would stop in {name}: {error}", program.place) from None
    return memory.number(SAVED)


def _refuse_unknowns(results: Sequence[Node]) -> None:
    for node in needed(results):
        if isinstance(node.meaning, Untranslatable):
            raise node.meaning
