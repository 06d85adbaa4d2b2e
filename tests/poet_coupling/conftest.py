"""Plain PHREEQC, with none of our code, as the answer to compare with."""

import numpy as np
import phreeqc
import pytest

_FIRST_CELL = 1000


class PlainPhreeqc:
    """Cells that keep their reactants from call to call, and are handed the totals of their water."""

    def __init__(self, script, zones, fields, solutes):
        self._elements, self._count = fields[3:solutes], len(zones)
        punches = [
            *('TOTMOLE("H")', 'TOTMOLE("O")', "CHARGE_BALANCE"),
            *(f'TOTMOLE("{name}")' for name in self._elements),
            *(self._amount(script, name) for name in fields[solutes:-2]),
            *('-LA("H+")', '-LA("e-")'),
        ]
        self._phreeqc = phreeqc.Phreeqc()
        self._phreeqc.LoadBuiltInDatabase("phreeqc.dat")
        self._run(script)
        self._run("".join(f"COPY cell {zone} {_FIRST_CELL + cell}\n" for cell, zone in enumerate(zones)))
        self._run(
            "SELECTED_OUTPUT\n-reset false\n-high_precision true\nUSER_PUNCH\n"
            f"-headings {' '.join(fields)}\n10 PUNCH {', '.join(punches)}\n"
        )

    def __call__(self, waters, dt):
        """Cells by fields, after `dt` seconds."""
        lines = []
        for cell, (h, o, charge, *totals) in enumerate(waters.tolist(), _FIRST_CELL):
            lines += [f"SOLUTION_MODIFY {cell}\n-total_h {h!r}\n-total_o {o!r}\n-cb {charge!r}\n-totals"]
            lines += [f"{name} {total!r}" for name, total in zip(self._elements, totals, strict=True)]
        lines += [f"RUN_CELLS\n-cells {_FIRST_CELL}-{_FIRST_CELL + self._count - 1}\n-time_step {dt}\n"]
        self._run("\n".join(lines))
        return np.array(list(self._phreeqc.GetSelectedOutput().values()), float).T

    def _run(self, text):
        assert not self._phreeqc.RunString(text + "END\n"), self._phreeqc.GetErrorString()

    @staticmethod
    def _amount(script, name):
        if name.endswith(("X", "X2")):
            return f'MOL("{name}") * TOT("water")'
        return f'KIN("{name}")' if "KINETICS" in script else f'EQUI("{name}")'


@pytest.fixture(scope="session")
def plain_phreeqc():
    return PlainPhreeqc


@pytest.fixture(scope="session")
def own_ph_and_pe():
    """own_ph_and_pe(waters, names) speciates rows of dissolved totals, with no reactants beside them."""

    def speciate(waters, names):
        cells = PlainPhreeqc("SOLUTION 1\nEND\n", [1] * len(waters), (*names, "pH", "pe"), len(names))
        return cells(waters, 0)[:, -2:]

    return speciate


@pytest.fixture(scope="session")
def worst_error():
    """worst_error(ours, reference, fields) is the manual's error, for arrays with the fields last."""

    def measure(ours, reference, fields):
        amounts = [place for place, name in enumerate(fields) if name not in ("Charge", "pH", "pe")]
        ours, reference = (np.reshape(states, (-1, len(fields)))[:, amounts] for states in (ours, reference))
        scales = np.maximum(np.ptp(reference, axis=0), 1e-3 * abs(reference).max(axis=0)).clip(1e-12)
        return (abs(ours - reference).max(axis=0) / scales).max()

    return measure
