"""Inference that outlives its accelerators: it moves to another, or into this process, and comes back."""

import math
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import Any

import numpy as np

from naa_offload.client.local import local_naa
from naa_offload.client.status import probe
from naa_offload.errors import NaaError
from naa_offload.inference.discovery import offer_of, specified_naas
from naa_offload.inference.pending import Pending
from naa_offload.inference.remote import LARGEST_REGION, RemoteEnsemble
from naa_offload.links.address import Address, token_in
from naa_offload.network import Ensemble, evaluate

RANK_BYTES = 3 * LARGEST_REGION + (1 << 20)
"""Each rank's own part of an NAA's memory: the regions of inference, and room to ask for the status."""
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 120.0


@dataclass
class _Accelerator:
    """An NAA and its health. While it is down, a thread tries to connect at growing intervals."""

    remote: RemoteEnsemble
    reach: Callable[[], None]
    up: bool = True
    trusted: bool = True
    reported: bool = False
    pause: float = _FIRST_PAUSE
    next_probe: float = 0.0

    def usable(self) -> bool:
        if self.trusted and not self.up and monotonic() >= self.next_probe:
            self.next_probe = math.inf
            threading.Thread(target=self._probe, daemon=True).start()
        return self.up and self.trusted

    def rest(self) -> None:
        self.up, pause, self.pause = False, self.pause, min(2 * self.pause, _LONGEST_PAUSE)
        self.next_probe = monotonic() + pause

    def _probe(self) -> None:
        try:
            self.reach()
        except NaaError:
            self.rest()
        else:
            self.up = True


class FailoverInference:
    """See `Inference`. Rank r prefers NAA r modulo their number, then those after it."""

    def __init__(self, urls: Sequence[str], rank: int, notify: Callable[[str], None]) -> None:
        self.offloaded_cells = 0
        self._notify = notify
        self._pending: Pending | None = None
        self._last: _Accelerator | None = None
        functions = {} if urls else specified_naas()
        urls = list(urls or functions)
        for url in set(urls) - {"local"}:
            Address.parse(url)
        base, deadline = rank * RANK_BYTES, _deadline()
        with ExitStack() as stack:
            urls = [stack.enter_context(local_naa()) if url == "local" else url for url in urls]
            offers = {url: offer_of(url, functions.get(url), base, max(deadline, 10)) for url in urls}
            self._local_servers = stack.pop_all()
        self.bits = max((offer.bits for offer in offers.values() if offer.bits), default=None)
        self.statuses: dict[str, dict[str, Any]] = {
            str(Address.parse(url)): offer.status for url, offer in offers.items() if not token_in(url)
        }
        accelerators = [
            _Accelerator(
                RemoteEnsemble(url, base, deadline, offers[url].slowness), partial(probe, url, deadline, base)
            )
            for url in urls
        ]
        first = rank % len(urls)
        self._accelerators = accelerators[first:] + accelerators[:first]

    def submit(self, ensemble: Ensemble, inputs: np.ndarray) -> Pending:
        if self._pending:
            self._pending.result()
        cells = ensemble.output_shape(inputs)[-1]
        accelerator = self._start(ensemble, inputs) if cells else None
        self._pending = Pending(lambda: self._finish(accelerator, ensemble, inputs))
        return self._pending

    def distrust(self) -> None:
        if self._last and self._last.trusted:
            self._last.trusted = False
            self._notify(
                f"NAA {self._last.remote.address} returned wrong numbers, and is not used again in this run."
            )

    def close(self) -> None:
        for accelerator in self._accelerators:
            accelerator.trusted = False
            accelerator.remote.close()
        self._local_servers.close()

    def _start(self, ensemble: Ensemble, inputs: np.ndarray) -> _Accelerator | None:
        for accelerator in self._accelerators:
            if accelerator.usable():
                try:
                    accelerator.remote.start(ensemble, inputs)
                except NaaError as error:
                    self._leave(accelerator, error)
                else:
                    return accelerator
        return None

    def _finish(self, accelerator: _Accelerator | None, ensemble: Ensemble, inputs: np.ndarray) -> np.ndarray:
        for _ in self._accelerators:
            if accelerator is None:
                break
            if accelerator.trusted:
                try:
                    outputs = _checked(accelerator.remote, ensemble, inputs)
                except NaaError as error:
                    self._leave(accelerator, error)
                else:
                    self._last, accelerator.pause = accelerator, _FIRST_PAUSE
                    self.offloaded_cells += inputs.shape[1]
                    return outputs
            accelerator = self._start(ensemble, inputs)
        if accelerator:
            accelerator.remote.close()
        return evaluate(ensemble, inputs)

    def _leave(self, accelerator: _Accelerator, error: NaaError) -> None:
        accelerator.remote.close()
        accelerator.rest()
        if not accelerator.reported:
            accelerator.reported = True
            others = [other.remote.address for other in self._accelerators if other.up and other.trusted]
            place = f"on {others[0]}" if others else "in process"
            self._notify(f"{error}. Inference continues {place} until that NAA is back.")


def _checked(remote: RemoteEnsemble, ensemble: Ensemble, inputs: np.ndarray) -> np.ndarray:
    """The NAA's outputs. Those that are not finite are its fault, unless they are so in process too."""
    outputs = remote.finish()
    finite = np.isfinite(outputs)
    if not finite.all():
        cells = ~finite.all(axis=(0, 1)) & np.isfinite(inputs).all(axis=0)
        if np.isfinite(evaluate(ensemble, inputs[:, cells])).all(axis=(0, 1)).any():
            raise NaaError(f"NAA {remote.address}: it returned numbers that are not finite")
    return outputs


def _deadline() -> float:
    text = os.environ.get("NAA_DEADLINE", "").strip() or "10"
    try:
        if 0 < float(text) <= 86400:
            return float(text)
    except ValueError:
        pass
    raise NaaError(f"NAA_DEADLINE is {text!r}. Give a positive number of seconds, up to a day")
