"""faulty_solver.py STEP SHARE run ...: from that step on, the compiled solver does only a share of what it
should in the cells that hold Salt. Mass still balances, so only an audit can tell."""

import sys

from poet_coupling.cli import main
from poet_coupling.reaction.engine import Engine
from poet_coupling.reaction.sources.compiled import Compiled

first_step, share = int(sys.argv.pop(1)), float(sys.argv.pop(1))
react, solve = Engine.react, Compiled.solve


def spoiling(engine, columns, dt, step, *rest):
    layout = engine.layout

    def wrongly(self, rows, dt):
        results, salty = solve(self, rows, dt), rows[:, layout.fields.index("Salt")] > 0
        before, after = rows[salty, : layout.amounts], results[salty, : layout.amounts]
        results[salty, : layout.amounts] = before + share * (after - before)
        return results

    Compiled.solve = wrongly if step >= first_step else solve
    return react(engine, columns, dt, step, *rest)


Engine.react = spoiling
main()
