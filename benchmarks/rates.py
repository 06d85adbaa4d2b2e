"""How many kinetic rates translate to a tape, and how closely the tapes agree with PHREEQC on random states.

python benchmarks/rates.py [--states N] [FILE or FOLDER ...]

With no file it takes every rate, and every mineral in the RATE_PARAMETERS tables, of the standard databases.
A file may be a database or an input; an input's definitions are added to phreeqc.dat, unless a database lies
beside it. Parameters, amounts, temperature, water and integrator are drawn afresh for each state.
"""

import argparse
import random
from collections import Counter
from pathlib import Path

import numpy as np
from rate_oracle import STANDARD, Oracle

from poet_coupling.chemistry.basic import Definitions, KineticReactant, Untranslatable
from poet_coupling.chemistry.keywords import DEFINITION_KEYWORDS
from poet_coupling.chemistry.script import blocks, programs, read_statements, text_of
from poet_coupling.errors import InputError

TOLERANCE = 1e-9
TABLES = ("PK", "SVD", "HERMANSKA")


def definitions_in(*files):
    """The text of the blocks that define chemistry."""
    found = [block for file in files for block in blocks(read_statements(file))]
    chosen = (block for block in found if block.keyword in DEFINITION_KEYWORDS)
    return text_of(statement for block in chosen for statement in (block.opening, *block.statements))


def table_rates(script):
    """A rate for each row of each table."""
    return "RATES\n" + "".join(
        f'{table}_{row[0]}\n1 SAVE RATE_{table}("{row[0]}") * TIME\n-end\n'
        for table in TABLES
        for block in script
        if block.keyword == f"RATE_PARAMETERS_{table}"
        for row in block.lines
    )


def kinetics_blocks(script, rates):
    """The names in each KINETICS block, and alone each rate that is in none."""
    listed = [
        tuple(row[0].lower() for row in block.lines if row[0].lower() in rates)
        for block in script
        if block.keyword == "KINETICS"
    ]
    alone = [(name,) for name in programs(script, "RATES") if not any(name in names for names in listed)]
    return [names for names in dict.fromkeys(listed) if names] + alone


def random_comparison(oracle, names, draw):
    reactants, moles = [], []
    for name in names:
        parameters = [draw.choice([0.0, 1.0, 2.0, *[draw.uniform(0.1, 2)] * 2]) for _ in range(8)]
        reactants.append(KineticReactant(name, parameters, 10 ** draw.uniform(-4, 1)))
        moles.append(reactants[-1].initial_moles * draw.uniform(0, 1.5) * (draw.random() < 0.9))
    celsius = draw.uniform(5, 80)
    temperature = draw.choice([None, celsius + 273.15])
    water = oracle.random_water(draw, celsius)
    return oracle.compare(reactants, moles, water, cvode=draw.random() < 0.3, temperature=temperature)


def survey(label, oracle, groups, states):
    counts, largest, lengths, draw = Counter(), 0.0, [], random.Random(0)
    for names in groups:
        comparisons, refusals = [], []
        for _ in range(states):
            try:
                comparisons.append(random_comparison(oracle, names, draw))
            except Untranslatable as refusal:
                refusals.append(refusal)
            except InputError:
                counts["waters that PHREEQC cannot solve"] += 1
        difference = max((comparison.difference for comparison in comparisons), default=0)
        if refusals:
            print(f"  {', '.join(names)}: refused {len(refusals)} times of {states}: {refusals[0]}")
        elif not any(np.any(comparison.expected) for comparison in comparisons):
            print(f"  {', '.join(names)}: reacted in no state; draw more")
        if difference > TOLERANCE:
            print(f"  {', '.join(names)}: WRONG by {difference:.1e}")
        counts["rates"] += len(names)
        counts["translated"] += len(names) * (not refusals)
        counts["wrong"] += len(names) * bool(difference > TOLERANCE)
        counts["states"] += len(comparisons)
        counts["of rate 0"] += sum(not comparison.result.rates.any() for comparison in comparisons)
        counts["void in both"] += sum(bool(comparison.result.void[0]) for comparison in comparisons)
        largest = max(largest, difference)
        lengths += [len(comparison.tape.instructions) for comparison in comparisons]
    if lengths:
        print(
            f"{label}: {summary(counts)}; largest difference {largest:.0e}; "
            f"median tape {np.median(lengths):.0f} instructions"
        )
    return counts


def summary(counts):
    return ", ".join(f"{count} {what}" for what, count in counts.items())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, default=[STANDARD])
    parser.add_argument("--states", type=int, default=10)
    options = parser.parse_args()
    found = (sorted(path.rglob("*")) if path.is_dir() else [path] for path in options.paths)
    rates, rows = Counter(), Counter()
    for file in (file for files in found for file in files if file.suffix in (".dat", ".pqi")):
        try:
            script = blocks(read_statements(file))
            if not programs(script, "RATES"):
                continue
            base = [] if file.suffix == ".dat" else [*file.parent.glob("*.dat"), STANDARD / "phreeqc.dat"]
            oracle = Oracle(definitions_in(*base[:1], file) + table_rates(script))
        except InputError as error:
            print(f"{file}: left out: {str(error).splitlines()[0]}")
            continue
        groups = kinetics_blocks(script, Definitions(oracle.blocks).rates)
        rates.update(survey(file, oracle, groups, options.states))
        minerals = [(name,) for name in programs(blocks(table_rates(script)), "RATES")]
        rows.update(survey(f"{file}, tables", oracle, minerals, options.states))
    print(f"In all: {summary(rates)}\nIn tables: {summary(rows) or 'none'}")
    return rates["wrong"] + rows["wrong"] > 0


if __name__ == "__main__":
    raise SystemExit(main())
