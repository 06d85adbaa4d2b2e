"""Exchange species whose activity coefficient depends on what PHREEQC solved before.

PHREEQC takes the cation's charge from the species' equation as rewritten in the current basis, and an element
with several redox states keeps the basis of the last cell. NH4X differs by 15% between NH4+ and N2.
"""

from poet_coupling.chemistry.probes import Formula
from poet_coupling.chemistry.session import Session

_OPTIONS = ("gamma", "davies", "llnl_gamma")


def basis_dependent(session: Session, species: dict[str, Formula]) -> set[str]:
    redox, with_gamma, product = set(), set(), ""
    script = [*session.database_blocks, *session.script_blocks]
    for block in script:
        if block.keyword == "SOLUTION_MASTER_SPECIES":
            redox |= {words[0].partition("(")[0] for words in block.lines if "(" in words[0]}
        for statement in block.statements if block.keyword == "EXCHANGE_SPECIES" else ():
            if "=" in statement.text:
                product = "".join(statement.text.partition("=")[2].split()[:1]).lstrip("0123456789.")
            elif statement.option(_OPTIONS):
                with_gamma.add(product)
    if any(block.keyword in ("PITZER", "SIT") for block in script):
        with_gamma = set(species)
    return {name for name in with_gamma & species.keys() if species[name].keys() & redox - {"H", "O"}}
