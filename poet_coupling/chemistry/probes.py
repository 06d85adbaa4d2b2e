"""Questions about formulas and species, put to a session's PHREEQC."""

from collections.abc import Sequence

from poet_coupling.chemistry.session import SCRATCH, Session
from poet_coupling.errors import InputError

Formula = dict[str, float]

_PUNCH_ELEMENTS = "PUNCH n : FOR j = 1 TO n : PUNCH e$(j), c(j) : NEXT j"
_OXYGEN = "O2 1e-5\n"  # Pure water with traces has no pe to converge to.


class Probe:
    """Asks at the temperature of a zone, since a database need not reach 25 °C."""

    def __init__(self, session: Session, elements: Sequence[str], temperature: float) -> None:
        self.session = session
        self.elements = elements
        """Those of the whole input, other than H and O."""
        self._water = f"SOLUTION {SCRATCH}\n-temp {temperature!r}\n"
        self._formulas: dict[str, Formula] = {}
        self._sorbed: dict[tuple[str, tuple[str, ...]], dict[str, Formula]] = {}

    def value(self, expression: str) -> float:
        return float(self.session.punch(f"10 PUNCH {expression}", self._water)[0])

    def formula(self, name: str) -> Formula:
        """The elements of a phase or a chemical formula. Raises InputError if it is neither."""
        if name not in self._formulas:
            self._formulas[name] = self._phase(name) or self._chemical_formula(name)
        return self._formulas[name]

    def dissolved_species(self, solutions: Sequence[int]) -> dict[str, Formula]:
        """The elements and `charge` of each species in a mixture of the solutions, most plentiful first."""
        shares = "".join(f"{number} {1 / len(solutions)}\n" for number in solutions)
        try:
            return self._species("aq", f"MIX {SCRATCH}\n{shares}")
        except InputError:  # No cell need ever hold this mixture, and pure water has the same species.
            return self._species("aq", self._water, _OXYGEN)

    def sorbed_species(self, keyword: str, sites: tuple[str, ...]) -> dict[str, Formula]:
        """The elements, sites and `charge` of each species that an EXCHANGE or SURFACE can hold."""
        if (keyword, sites) not in self._sorbed:
            kind, model = ("ex", "") if keyword == "EXCHANGE" else ("surf", "-no_edl\n")
            traces = "".join(f"{site} 1e-17\n" for site in sites)
            setting = f"{self._water}{keyword} {SCRATCH}\n{traces}{model}"
            self._sorbed[keyword, sites] = self._species(kind, setting, _OXYGEN)
        return self._sorbed[keyword, sites]

    def _species(self, kind: str, setting: str, buffer: str = "") -> dict[str, Formula]:
        """A reaction, unlike an initial solution, takes in every redox state of each element present."""
        traces = "".join(f"{name} 1e-14\n" for name in self.elements) + buffer
        setting = f"KNOBS\n-diagonal_scale true\n{setting}REACTION {SCRATCH}\nH2O 0\n{traces}1\n"
        program = (
            f'10 t = SYS("{kind}", ns, s$, k$, a)\n20 FOR i = 1 TO ns\n'
            f"30 PUNCH s$(i) : f$ = SPECIES_FORMULA$(s$(i), n, e$, c)\n40 {_PUNCH_ELEMENTS}\n50 NEXT i"
        )
        row, found = iter(self.session.punch(program, setting)), {}
        for name in row:
            found[name] = _formula([next(row) for _ in range(2 * int(next(row)))])
        return found

    def _phase(self, name: str) -> Formula:
        program = f'10 n = 0 : f$ = PHASE_FORMULA$("{name}", n, e$, c)\n20 {_PUNCH_ELEMENTS}'
        return _formula(self.session.punch(program, self._water)[1:])

    def _chemical_formula(self, text: str) -> Formula:
        setting = (
            f"RATES\nnaapoet_probe\n-start\n10 SAVE 0\n-end\n{self._water}"
            f"KINETICS {SCRATCH}\nnaapoet_probe\n-formula {text} 1\n-m 0\n"
        )
        program = f'10 f$ = KINETICS_FORMULA$("naapoet_probe", n, e$, c)\n20 {_PUNCH_ELEMENTS}'
        formula = _formula(self.session.punch(program, setting)[1:])
        self.session.run(setting)  # PHREEQC notices an unknown element only in the run after it has met it.
        return formula


def _formula(row: list) -> Formula:
    return {name: float(count) for name, count in zip(row[::2], row[1::2], strict=True) if count}
