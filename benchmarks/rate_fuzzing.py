"""Random BASIC programs: valid ones must agree with PHREEQC, and damaged ones must translate or be refused.

python benchmarks/rate_fuzzing.py [--programs N] [--seed N]
"""

import argparse
import itertools
import random
import re
import time
from collections import Counter

from rate_oracle import STANDARD, Oracle

from poet_coupling.chemistry.basic import Definitions, KineticReactant, Untranslatable, translate
from poet_coupling.chemistry.basic.vocabulary import RESERVED
from poet_coupling.chemistry.script import blocks, read_script

TOLERANCE = 1e-7
"""Random programs subtract nearly equal numbers, which magnifies rounding."""
REACTANT = KineticReactant("Random", [0.7, 2.0, -1.0], 1.5)
VARIABLES = ("a", "b", "c", "d")
STATE = ("M", "M0", "TC / 40", "PARM(1)", "PARM(3)", 'LA("H+") / 5', 'SI("Calcite") / 9', 'TOT("water")')
STATE += ('ACT("H+")^0.1', 'SR("Gypsum")^0.05', 'LM("Ca+2") / 7', 'GAMMA("Ca+2")', 'KIN("random")')
FUNCTIONS = ("ABS", "SGN", "FLOOR", "CEIL", "SQR", "-", "NOT")
JUNK = (*sorted(RESERVED), *"()[],:\"'+-*/^=<>?$.é\0", "\n", "\n10 ", "1e999", "1e18", "0", "10", "a$", '""')


class ProgramWriter:
    """Writes a program that ends, with every kind of branch and loop. It may meet errors."""

    def __init__(self, draw):
        self.draw = draw
        self.lines = []
        self.labels = itertools.count()

    def program(self):
        self.lines = ["DIM v(3)", "PUT(M, 1)", "DATA 1.5, M + 2, 0.25", "a = M * 1.1 : b = TC / 37"]
        for _ in range(self.draw.randint(1, 3)):
            self.statement(2)
        self.lines += ["SAVE (a + 1.7 * b + 0.3 * c + d / 3 + v(1) + GET(1) + LEN(s$)) * TIME", "END"]
        self.lines += [f"@sub@{self.simple()}", f"IF {self.test(1)} THEN RETURN", self.simple(), "RETURN"]
        text = "\n".join(f"{10 * i} {line}" for i, line in enumerate(self.lines, 1))
        numbers = {label: number for number, label in re.findall(r"(?m)^(\d+) @(\w+)@", text)}
        return re.sub(r"&(\w+)", lambda found: numbers[found[1]], re.sub(r"@\w+@", "", text))

    def number(self, depth):
        draw = self.draw
        if depth == 0 or draw.random() < 0.2:
            return draw.choice([*VARIABLES * 3, *STATE, "0", "1", "2", "0.37", "v(1)", "GET(1)", "i1"])
        x, y = self.number(depth - 1), self.number(depth - 1)
        return draw.choice(
            [
                *(f"{x} {operator} {y}" for operator in "+-*/"),
                *(f"({x}) {operator} ({y})" for operator in "+-*/"),
                f"{draw.choice(FUNCTIONS)}({x} + 0.123)",
                f"{draw.choice(['SQRT', 'LOG', 'LOG10'])}({draw.choice(['ABS', 'ABS', ''])}({x}) + 0.1)",
                f"EXP(-SQR({x}) / (1 + SQR({x})))",
                f"({x}) ^ {draw.choice(['2', '3', '-1', '-2', '5', '0', 'i1', '(M > 1)'])} * 0.91",
                f"ABS({x}) ^ {draw.choice(['0.5', '-0.3', f'EXP(-ABS({y}))'])} * 0.93",
                f"(M - 0.1) ^ 0.67 + EXP(-ABS({x})) MOD 0.317",
                f"({self.test(depth - 1)})",
            ]
        )

    def test(self, depth):
        draw = self.draw
        if depth and draw.random() < 0.4:
            x, y = self.test(depth - 1), self.test(depth - 1)
            return draw.choice([f"{x} AND {y}", f"{x} OR {y}", f"({x}) XOR ({y})", f"NOT ({x}) AND {y}"])
        x, y = self.number(depth), self.number(depth)
        return draw.choice(
            [f"{x} {draw.choice(['<', '>', '<=', '>='])} {y} + 0.0137"] * 5 + ["M = 0", "d <> 0"]
        )

    def simple(self):
        draw, value = self.draw, self.number(2)
        return draw.choice(
            [f"{variable} = {value}" for variable in VARIABLES * 2]
            + [f"v({draw.choice(['1', '2', 'M * 2'])}) = {value}", "c = v(ABS(a))", f"PUT({value}, 1)"]
            + [f"PRINT {value}, STR$(a)", 's$ = s$ + "x"', "RESTORE : READ c, d", f"SAVE ({value}) * TIME"]
        )

    def statement(self, depth):
        draw, add = self.draw, self.lines.append
        label, counter = f"l{next(self.labels)}", f"i{depth}"

        def body():
            for _ in range(draw.randint(1, 2)):
                self.statement(depth - 1)

        match draw.randrange(10 if depth else 4):
            case 0:
                add(f"{self.simple()} : {self.simple()}")
            case 1:
                add(f"IF {self.test(1)} THEN {self.simple()}" + draw.choice(["", f" ELSE {self.simple()}"]))
            case 2:
                add(f"IF {self.test(1)} THEN IF {self.test(0)} THEN {self.simple()} ELSE {self.simple()}")
            case 3:
                add(draw.choice(["", f"IF {self.test(1)} THEN "]) + f"GOSUB &sub : {self.simple()}")
            case 4 | 5:
                add(f"IF {self.test(1)} THEN {draw.choice(['', 'GOTO '])}&{label}")
                body()
            case 6 | 7:
                limits = ["1 TO 3", "2 TO 1", "3 TO 1 STEP -2", "0 TO (M > 1) + (TC > 30)"]
                add(f"FOR {counter} = {draw.choice(limits)}")
                body()
                add(draw.choice(["REM", f"IF {self.test(0)} THEN &{label}"]))
                add(draw.choice(["NEXT", f"NEXT {counter}"]) if depth == 1 else f"NEXT {counter}")
            case 8:
                add(f"w = {self.number(1)} : {counter} = 0 : WHILE {counter} < 3 AND {counter} < w + 0.0137")
                body()
                add(f"{counter} = {counter} + 1 : WEND")
            case 9:
                add(f"ON M * 2 GOTO &{label}, &{label}x")
                body()
                add(f"@{label}x@{self.simple()}")
        add(f"@{label}@REM")


def damaged(program, draw):
    """With some of its tokens dropped, doubled or replaced."""
    pieces = re.findall(r"[\w$.]+|\W", program)
    for _ in range(draw.choice([1, 1, 2, 5])):
        at, junk = draw.randrange(len(pieces)), f" {draw.choice(JUNK)} "
        pieces[at] = draw.choice(["", junk, junk + pieces[at], draw.choice(pieces), pieces[at] * 2])
    return "".join(pieces)


def disagreements(oracle, seeds, counts):
    """The valid programs whose tapes are wrong."""
    for seed in seeds:
        draw = random.Random(seed)
        program = ProgramWriter(draw).program()
        water = f"SOLUTION 1\ntemp {draw.uniform(5, 60)}\npH {draw.uniform(4, 9)}\n-water 1.3\nC 2\n"
        water += draw.choice(["Ca 1.2\nS 0.7\n", "Ca 4\n", "Na 1\n"])
        moles = [draw.uniform(0, 2) * (draw.random() < 0.9)]
        try:
            found = oracle.compare(
                [REACTANT], moles, water, f"RATES\nRandom\n{program}\n", cvode=seed % 2 == 0
            )
        except Untranslatable as refusal:
            counts[f"refused: {refusal.reason}"] += 1
            continue
        counts["void in both" if found.result.void[0] else "compared"] += 1
        if found.difference > TOLERANCE:
            yield f"seed {seed}: off by {found.difference:.1e}\n{program}"


def translate_damaged(oracle, seed):
    """Whether it was translated. Any error but a refusal is let through."""
    draw = random.Random(seed)
    script = f"RATES\nRandom\n{damaged(ProgramWriter(draw).program(), draw)}"
    try:
        translate([REACTANT], Definitions(blocks(script)), oracle, cvode=seed % 2 == 0)
    except Untranslatable:
        return False
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    oracle, counts = Oracle(read_script(STANDARD / "phreeqc.dat")), Counter()
    seeds = range(options.seed, options.seed + options.programs)
    wrong = list(disagreements(oracle, seeds, counts))
    print(*wrong, f"Valid programs: {len(wrong)} wrong; {dict(counts)}", sep="\n\n")
    translated, slowest = 0, 0.0
    for seed in seeds:
        start = time.process_time()
        translated += translate_damaged(oracle, seed)
        slowest = max(slowest, time.process_time() - start)
    print(
        f"Damaged programs: {translated} of {len(seeds)} translated, others refused; slowest {slowest:.1f} s"
    )
    return bool(wrong)


if __name__ == "__main__":
    raise SystemExit(main())
