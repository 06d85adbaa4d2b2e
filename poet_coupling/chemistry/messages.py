"""PHREEQC's errors and warnings, whole, and traced to the user's own lines."""

import re
from collections.abc import Iterator, Sequence

from poet_coupling.chemistry.keywords import KEYWORDS
from poet_coupling.chemistry.numerals import NUMBER
from poet_coupling.chemistry.screening import entries
from poet_coupling.chemistry.script import Block, Place, Statement, spread_columns

_MOST_ERRORS = 6
_LEFT_OUT = "so PHREEQC would leave it out. Correct the name, take it out, or name another database"
_IN_SOLUTIONS = {
    r"(?:Could not find element in database, |Master species not in database for )(?P<name>\S+?)[.,]? ": (
        "the database has no element or redox state {name}, " + _LEFT_OUT
    ),
    r"Only aqueous concentrations are allowed in solution data, ignoring (?P<name>\S+)\.": (
        "{name} is no dissolved element, " + _LEFT_OUT
    ),
    r"Ignoring failed attempt to interpret (?P<name>\S+) as": "the database has no isotope {name}, "
    + _LEFT_OUT,
    r"(?:Analytical data missing for redox couple,|Could not rewrite redox .*? for) (?P<name>\S+)": (
        "a solution lacks one state of the couple {name}, so PHREEQC would use pe. Give both, or use pe"
    ),
    r"Not possible to use phase name or saturation index in definition of default (?P<name>p[He])": (
        "PHREEQC would ignore what follows the {name}. Put it under the heading of a {name} column"
    ),
}
_IN_SURFACES = {
    r"No electrostatic term calculations do not allow": (
        "with -no_edl PHREEQC would leave out the diffuse layer. Keep one of the two"
    ),
    r"Borkovec and Westall diffuse layer calculation is not allowed": (
        "with -cd_music PHREEQC would not use -diffuse_layer. Write -donnan"
    ),
}


def whole_warnings(text: str) -> list[str]:
    """Each on one line, though PHREEQC spreads some over several."""
    return [" ".join(words) for warning in text.split("WARNING:") if (words := warning.split())]


def located(errors: str, script: Sequence[Block]) -> str:
    """PHREEQC's first errors, each with the place of the line that it quotes or names."""
    statements = [statement for block in script for statement in (block.opening, *block.statements)]
    places = {" ".join(s.words).lower(): s.place for s in reversed(statements)}
    places = {words.partition(" ")[0]: place for words, place in places.items()} | places
    places = {f"{s.words[0][1:]} {' '.join(s.words[1:])}".lower(): s.place for s in statements[::-1]} | places
    told = []
    for error in dict.fromkeys(" ".join(error.split()) for error in errors.splitlines() if error.strip()):
        error = error.removeprefix("ERROR: ")
        place = places.get(error.lower()) or places.get(re.split(", | for ", error.lower())[-1].rstrip("."))
        place = place or next(_places_meant(error, script), None)
        told.append(f"  {f'{place}: ' if place else ''}{error[:200]}")
    return "\n".join(told[:_MOST_ERRORS])


def _places_meant(error: str, script: Sequence[Block]) -> Iterator[Place]:
    """The lines that fit an error which names one word of a line, or none."""
    unread = re.match(r"Concentration data error for (\S+)", error)
    unknown = re.match(r"(?:Expected a mineral name,|.* database(?:,| for)|Element) (\S+?)[.,]?( |$)", error)
    for block in script:
        for statement, keyword, (name, *values) in entries(block):
            if unread:
                fits = name.lower() == unread[1] and not NUMBER.match([*values, "0"][0])
            elif unknown:
                fits = bool(re.search(rf"(?<![a-z.]){re.escape(unknown[1])}(?![a-z])", statement.text))
            else:
                fits = (
                    keyword == "EQUILIBRIUM_PHASES"
                    and error.startswith("Unexpected data at end of equilibrium-phase")
                    and bool(re.match(rf"\S+ {NUMBER.pattern} [^dDpP]", " ".join(values)))
                )
            if fits:
                yield statement.place


def refuse_substitutes(warning: str, script: Sequence[Block]) -> None:
    """Refuse where PHREEQC only warns, and goes on with other waters or rocks than those written."""
    for pattern, fault in _IN_SOLUTIONS.items():
        if found := re.match(pattern, warning):
            for statement in _lines_that_matter(found["name"], script):
                raise statement.error(fault.format(name=found["name"]))
    if found := re.match(r"Could not find (\S+) (\d+).*ignoring modify data", warning):
        for block in script:
            if block.keyword == KEYWORDS.get(found[1].upper()) and int(found[2]) in block.numbers:
                raise block.opening.error(
                    "there is none of this number yet, so PHREEQC would skip the block. Define it first"
                )
    for pattern, fault in _IN_SURFACES.items():
        for block in script if re.match(pattern, warning) else ():
            layers = [s for s in block.statements if s.option(("diffuse_layer", "donnan", "diff"))]
            others = [s for s in block.statements if s.option(("no_edl", "no_electrostatic", "cd_music"))]
            if block.keyword == "SURFACE" and layers and others:
                raise layers[0].error(fault)


def _lines_that_matter(name: str, script: Sequence[Block]) -> Iterator[Statement]:
    """The lines of solutions that use a name. An element of which there is none may well be left out."""

    def spelling(word: str) -> list[str]:
        return sorted(word.replace("(+", "(").removeprefix("-").lower().split("/"))

    def names(word: str) -> bool:
        return spelling(word) == spelling(name)

    def is_zero(values: list[str]) -> bool:
        return (
            bool(values and NUMBER.fullmatch(values[0])) and float(values[0]) == 0 and "charge" not in values
        )

    for block in script:
        if block.keyword == "SOLUTION":
            for statement in block.statements:
                if any(map(names, statement.words)) and not is_zero(statement.words[1:]):
                    yield statement
        elif block.keyword == "SOLUTION_SPREAD":
            for statement, columns in spread_columns(block):
                cells = zip(columns or (), statement.text.split("\t"), strict=False)
                below = [cell.split() for column, cell in cells if names("".join(column.split()))]
                in_line = columns != [] and any(map(names, statement.words))
                amounts = [values for values in below if values and NUMBER.fullmatch(values[0])]
                if in_line or not all(map(is_zero, amounts)):
                    yield statement
