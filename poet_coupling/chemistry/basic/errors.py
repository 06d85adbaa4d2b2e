"""What can go wrong with a program."""

from poet_coupling.chemistry.script import Place


class Untranslatable(Exception):
    """No tape can stand for these rates, so PHREEQC has to run them."""

    def __init__(self, reason: str, place: Place | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.place = place

    def __str__(self) -> str:
        return f"{self.place}: {self.reason}" if self.place else self.reason


class NotConstant(Untranslatable):
    """A value that differs among cells stands where a tape needs a fixed one."""


class ProgramError(Exception):
    """PHREEQC stops with an error here. That is harmless for as long as no cell takes this branch."""
