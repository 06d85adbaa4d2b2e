"""News, above all of NAAs, which any rank may hear first and the user should hear once."""

import re
import sys

from poet_coupling.parallel import World


class Notices:
    def __init__(self, world: World) -> None:
        self.world = world
        self._waiting: list[str] = []
        self._told: set[str] = set()

    def add(self, message: str) -> None:
        self._waiting.append(message)

    def say(self) -> None:
        """Collective. Print the first message about each NAA."""
        if not self.world.any(bool(self._waiting)):
            return
        messages = "\n".join(self.world.texts("\n".join(self._waiting))).splitlines()
        self._waiting.clear()
        for message in filter(None, messages):
            subject = next(iter(re.findall(r"\w+://\S*\d", message)), message)
            if subject not in self._told and self.world.rank == 0:
                print(message, file=sys.stderr, flush=True)
            self._told.add(subject)
