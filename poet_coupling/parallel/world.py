"""Collective operations on NumPy arrays. Only raw buffers travel, so nothing is ever unpickled."""

from collections.abc import Sequence
from typing import Any

import numpy as np


class World:
    """The ranks of one job. With no communicator it is a lone process, which needs no MPI library.

    Every rank must make the same calls in the same order.
    """

    def __init__(self, communicator: Any = None) -> None:
        self.communicator = communicator
        self.rank: int = 0 if communicator is None else communicator.rank
        self.size: int = 1 if communicator is None else communicator.size

    def share(self, count: int, rank: int | None = None) -> range:
        """The consecutive part of `count` items that a rank owns. It may be empty."""
        rank = self.rank if rank is None else rank
        return range(count * rank // self.size, count * (rank + 1) // self.size)

    def stack(self, array: np.ndarray) -> np.ndarray:
        """Every rank's array of one shape, along a new first axis."""
        mine = np.array(array, order="C")
        if self.size == 1:
            return mine[np.newaxis]
        stacked = np.empty((self.size, *mine.shape), mine.dtype)
        self.communicator.Allgather(_raw(mine), _raw(stacked))
        return stacked

    def sum(self, array: np.ndarray) -> np.ndarray:
        """The sum over ranks, added in rank order so that it is the same in every run."""
        if self.size == 1 and (mine := _own(array)).itemsize == 8:  # A sum widens smaller integers.
            return mine
        return self.stack(array).sum(axis=0)

    def max(self, array: np.ndarray) -> np.ndarray:
        """The largest value over ranks, entry by entry."""
        return _own(array) if self.size == 1 else self.stack(array).max(axis=0)

    def any(self, holds: bool) -> bool:
        """Whether it holds on any rank."""
        return holds if self.size == 1 else bool(self.stack(np.array(holds)).any())

    def concatenate(self, rows: np.ndarray) -> np.ndarray:
        """Every rank's rows, in rank order. Ranks may hold different numbers of rows."""
        if self.size == 1:
            return rows
        counts = self.stack(np.array(len(rows)))
        joined = np.empty((counts.sum(), *rows.shape[1:]), rows.dtype)
        self.communicator.Allgatherv(_raw(rows), (_raw(joined), counts * _row_bytes(rows)))
        return joined

    def all_to_all(self, parts: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Send `parts[r]` to rank r, and return the rows that each rank sent here."""
        if self.size == 1:
            return list(parts)
        sent = np.concatenate(parts)
        counts = np.array([len(part) for part in parts])
        coming = np.empty_like(counts)
        self.communicator.Alltoall(counts, coming)
        received = np.empty((coming.sum(), *sent.shape[1:]), sent.dtype)
        width = _row_bytes(sent)
        self.communicator.Alltoallv((_raw(sent), counts * width), (_raw(received), coming * width))
        return np.split(received, np.cumsum(coming)[:-1])

    def texts(self, text: str) -> list[str]:
        """Every rank's text, in rank order."""
        encoded = np.frombuffer(text.encode(errors="backslashreplace"), np.uint8)
        ends = np.cumsum(self.stack(np.array(len(encoded))))
        return [part.tobytes().decode() for part in np.split(self.concatenate(encoded), ends[:-1])]

    def send(self, array: np.ndarray, rank: int) -> None:
        """Send an array to a rank that calls `receive`."""
        self.communicator.Send(_raw(array), rank)

    def receive(self, shape: tuple[int, ...], rank: int) -> np.ndarray:
        """Receive a float64 array of a known shape."""
        array = np.empty(shape)
        self.communicator.Recv(_raw(array), rank)
        return array


def _own(array: np.ndarray) -> np.ndarray:
    """A copy, and a scalar where a reduction over ranks would give one."""
    return np.array(array, order="C")[()]


def _raw(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def _row_bytes(rows: np.ndarray) -> int:
    return rows.itemsize * int(np.prod(rows.shape[1:]))
