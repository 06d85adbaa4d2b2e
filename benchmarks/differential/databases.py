"""What the standard databases define, as far as a random problem needs to know."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import phreeqc

from poet_coupling.chemistry.script import blocks, read_statements

FOLDER = Path(phreeqc.__file__).parent / "databases"
DATABASES = tuple(phreeqc.Phreeqc.ListBuiltInDatabases())

_SUPPLEMENTS = {"Concrete_PHR.dat": "phreeqc.dat", "Concrete_PZ.dat": "pitzer.dat"}
_COLD = ("frezchem.dat", "ColdChem.dat")
_ELEMENT = re.compile(r"\[[^]]+\]|[A-Z][a-z_]*")

# For databases that have no sites of their own.
_EXCHANGER = """EXCHANGE_MASTER_SPECIES
X X-
EXCHANGE_SPECIES
X- = X-; log_k 0
Na+ + X- = NaX; log_k 0
K+ + X- = KX; log_k 0.7
Ca+2 + 2X- = CaX2; log_k 0.8
"""
_SURFACE = """SURFACE_MASTER_SPECIES
Oxi_w Oxi_wOH
SURFACE_SPECIES
Oxi_wOH = Oxi_wOH; log_k 0
Oxi_wOH + {proton} = Oxi_wOH2+{water}; log_k 7
Oxi_wOH{water} = Oxi_wO- + {proton}; log_k -9
Oxi_wOH + Ca+2{water} = Oxi_wOCa+ + {proton}; log_k -6
"""


@dataclass
class Database:
    path: Path
    preamble: str
    """Input that comes first: a supplement, and sites where the database has none."""
    elements: list[str]
    sites: dict[str, list[str]]
    """The types of site, under EXCHANGE and SURFACE."""
    sorbed: dict[str, tuple[str, list[str]]]
    """For each sorbed species, its keyword, and its elements and sites."""
    hottest: float

    def loaded(self) -> phreeqc.Phreeqc:
        instance = phreeqc.Phreeqc()
        if instance.LoadDatabase(str(self.path)):
            raise RuntimeError(instance.GetErrorString())
        return instance


@cache
def database(name: str) -> Database:
    path = FOLDER / _SUPPLEMENTS.get(name, name)
    preamble = f"INCLUDE$ {FOLDER / name}\nEND\n" if name in _SUPPLEMENTS else ""
    script = blocks(read_statements(path))
    keywords = {block.keyword for block in script if block.lines}
    proton, water = ("H3O+", " + H2O") if name == "iso.dat" else ("H+", "")
    sites = _EXCHANGER * ("EXCHANGE_SPECIES" not in keywords)
    sites += _SURFACE.format(proton=proton, water=water) * ("SURFACE_SPECIES" not in keywords)
    script += blocks(sites)

    def lines(keyword: str) -> list[list[str]]:
        return [words for block in script if block.keyword == keyword for words in block.lines]

    isotopes = {words[1] for words in lines("ISOTOPES") if words[0].startswith("-iso")}
    masters = {words[0] for words in lines("SOLUTION_MASTER_SPECIES") if "(" not in words[0]}
    types = {
        kind: sorted({w[0] for w in lines(f"{kind}_MASTER_SPECIES")}) for kind in ("EXCHANGE", "SURFACE")
    }
    sorbed = {}
    for keyword in types:
        for left, _, right in (" ".join(words).partition("=") for words in lines(f"{keyword}_SPECIES")):
            if right and not (keyword == "EXCHANGE" and left.strip() == right.strip()):
                species = right.split()[0]
                sorbed[species] = keyword, _ELEMENT.findall(species)
    elements = sorted(masters - isotopes - {"H", "O", "E", "Alkalinity"})
    return Database(path, preamble + sites, elements, types, sorbed, 25.0 if name in _COLD else 85.0)
