"""How much of a Newton step to take.

The step changes the log of a species' moles n by d. The linear system counted on n (1 + d), but the species
will have n exp(d). So the step is shortened, by one factor alpha for all unknowns, until each species keeps

    alpha d <= max(1 + ln(1 + d), ln(B / n))

That is, none grows far beyond both its forecast and B, the imbalance that it could cure. B is the largest
forecast change among the species that the step takes far, but never more than there is of the species'
elements.
"""

from surrogates.speciation.inventory import FLOOR
from surrogates.speciation.programs.elimination import Vector
from surrogates.speciation.programs.expressions import Value, held, less, log, maximum, minimum, where
from surrogates.speciation.residual import Block, Equilibrium

LONGEST_STEPS = {
    Block.GAMMA: 1.0,
    Block.MATTER: 100.0,
    Block.POTENTIAL: 3.0,
    Block.PROTON: 5.0,
    Block.REDOX: 15.0,
    Block.STRENGTH: 1.0,
    Block.WATER_MASS: 0.3,
    Block.WATER_ACTIVITY: 0.2,
}
_HARMLESS = 1e-11  # Moles to which any species may grow.


def damping(
    equilibrium: Equilibrium, steps: Vector, changes: dict[int, Value], redox_imbalance: Value
) -> Value:
    """alpha. `changes` holds d by species."""
    inventory, balances = equilibrium.inventory, equilibrium.tables.species.balances
    changes = {s: held(d) for s, d in changes.items()}
    forecasts = (where(less(1.0, d), equilibrium.moles[s] * d, 0.0) for s, d in changes.items())
    imbalance = log(maximum(_HARMLESS, abs(redox_imbalance), *forecasts))
    supplies = {c: log(maximum(available, FLOOR)) for c, available in inventory.available.items()}
    excesses: list[Value] = [
        abs(steps[j]) / LONGEST_STEPS[unknown.block] for j, unknown in enumerate(equilibrium.unknowns)
    ]
    for s, d in changes.items():
        curable = minimum(imbalance, *(supply for c, supply in supplies.items() if balances[s, c]))
        excesses.append(d / maximum(1 + log(1 + maximum(d, 0.0)), curable - equilibrium.log_moles[s]))
    return 1 / maximum(1.0, *excesses)
