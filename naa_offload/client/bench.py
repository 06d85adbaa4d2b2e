"""Timing calls by size, beside a bare socket echo on loopback."""

import socket
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import median
from time import perf_counter
from typing import NamedTuple

import numpy as np

from naa_offload.client.handle import create
from naa_offload.protocol.functions import Function

SIZES = (64, 1 << 10, 1 << 14, 1 << 17, 1 << 20, 1 << 24)

_ROUNDS = 5
_ECHO = """
import socket, sys
peer, message = socket.socket(fileno=0), bytearray(int(sys.argv[1]))
while peer.recv_into(message, 0, socket.MSG_WAITALL):
    peer.sendall(message)
"""


class Timing(NamedTuple):
    """Medians for one size. A call sends that many bytes and gets as many back."""

    bytes: int
    setup_s: float
    call_s: float
    echo_s: float

    @property
    def gigabits_per_s(self) -> float:
        """Both directions together."""
        return 16e-9 * self.bytes / self.call_s


def time_calls(url: str, size: int, seconds: float) -> Timing:
    """Time calls of the empty kernel and echoes in turn, so that both meet the same load."""
    message = np.ones(size, np.uint8)
    setups, calls, echoes = [], [], []
    with _echo(size) as peer:

        def echo() -> None:
            peer.sendall(message.data)
            peer.recv_into(message.data, 0, socket.MSG_WAITALL)

        def call() -> None:
            handle.invoke()
            handle.wait()

        for _ in range(_ROUNDS):
            start = perf_counter()
            with create(Function.NOTHING, [message], [message], url=url, timeout=60) as handle:
                setups.append(perf_counter() - start)
                calls += _repeat(call, seconds / (2 * _ROUNDS))
            echoes += _repeat(echo, seconds / (2 * _ROUNDS))
    return Timing(size, median(setups), median(calls), median(echoes))


def _repeat(action: Callable[[], None], seconds: float) -> list[float]:
    action()
    marks = [perf_counter()]
    while len(marks) < 2 or marks[-1] - marks[0] < seconds:
        action()
        marks.append(perf_counter())
    return np.diff(marks).tolist()


@contextmanager
def _echo(size: int) -> Iterator[socket.socket]:
    """A connection to a process that returns each message once it has all of it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        near = socket.create_connection(listener.getsockname())
        far = listener.accept()[0]
    for end in near, far:
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with far:
        process = subprocess.Popen([sys.executable, "-I", "-c", _ECHO, str(size)], stdin=far.fileno())
    with process, near:
        yield near
