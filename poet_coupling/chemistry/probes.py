"""Questions about formulas, species and rates, put to a session's PHREEQC."""

from collections.abc import Iterable, Sequence

from poet_coupling.chemistry.session import SCRATCH, Session
from poet_coupling.errors import InputError

Formula = dict[str, float]


def try_rates(session: Session, number: int) -> None:
    """PHREEQC finds the faults of a rate's program only when it runs it, so react a copy for a moment."""
    copy = SCRATCH + 1
    trial = f"DELETE\n-cells {copy}\nEND\nCOPY cell {number} {copy}\nEND\n"
    if session.fails(f"{trial}RUN_CELLS\n-cells {copy}\n-time_step 1e-6\nEND\n"):
        raise InputError(
            f"{session.path}: KINETICS {number} cannot be run. Correct it, or its RATES.\n{session.errors()}"
        )


def reactant_formula(session: Session, recipe: Iterable[Sequence[str]]) -> Formula:
    """The elements in a recipe, which lists phases or formulas with their coefficients."""
    words = " ".join(word for part in recipe for word in part)
    setting = (
        f"RATES\nnaapoet_probe\n-start\n10 SAVE 0\n-end\nSOLUTION {SCRATCH}\n"
        f"KINETICS {SCRATCH}\nnaapoet_probe\n-formula {words}\n-m 0\n"
    )
    try:
        formula = _formula(session, 'KINETICS_FORMULA$("naapoet_probe", n, e$, c)', setting)
        session.run(setting)  # PHREEQC notices an unknown element only in the run after it has met it.
    except InputError as error:
        raise InputError(
            f"{session.path}: KINETICS: {words!r} is no phase or formula of {session.database.name}. "
            f"Give the rate a -formula, or name another database.\n{session.errors()}"
        ) from error
    return formula


def species_formula(session: Session, species: str) -> Formula:
    """The elements, sites and `charge` of a dissolved or sorbed species."""
    return _formula(session, f'SPECIES_FORMULA$("{species}", n, e$, c)', f"SOLUTION {SCRATCH}\n")


def dissolved_species(session: Session, solutions: Sequence[int], elements: Sequence[str]) -> list[str]:
    """The species in a mixture of the solutions with a trace of each element, most plentiful first."""
    shares = "".join(f"{number} {1 / len(solutions)}\n" for number in solutions)
    traces = "".join(f"{element} 1\n" for element in elements)
    setting = f"MIX {SCRATCH}\n{shares}" + (f"REACTION {SCRATCH}\n{traces}1e-14\n" if elements else "")
    program = '10 t = SYS("aq", n, s$, k$, c)\n20 FOR i = 1 TO n\n30 PUNCH s$(i)\n40 NEXT i'
    return session.punch(program, setting)


def _formula(session: Session, call: str, setting: str) -> Formula:
    row = session.punch(f"10 f$ = {call}\n20 FOR i = 1 TO n\n30 PUNCH e$(i), c(i)\n40 NEXT i", setting)
    return {name: float(count) for name, count in zip(row[::2], row[1::2], strict=True) if count}
