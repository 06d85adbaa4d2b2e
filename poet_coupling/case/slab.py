"""The layers of the grid that one rank works on: its own, and a halo of its neighbours'."""

from collections.abc import Sequence

import numpy as np

from poet_coupling.case.grid import Grid
from poet_coupling.parallel import World


class Slab:
    """A rank's layers with up to `depth` more on each side, which may come from several ranks.

    `cells` holds the numbers of them all, and `inner` is where the owned ones lie among them. Arrays
    have the cells along their last axis. A rank that owns nothing has no halo either.
    """

    def __init__(self, grid: Grid, world: World, depth: int) -> None:
        self.grid, self.world, self.depth = grid, world, depth
        self.layer = grid.strides[-1]
        self.owned, self.cells = self._ranges(world.rank)
        self.inner = _overlap(self.owned, self.cells)
        self.shape = (len(self.cells) // self.layer, *grid.shape[1:])
        self._partners = []
        for rank in range(world.size):
            owned, cells = self._ranges(rank)
            sent, received = _overlap(cells, self.owned), _overlap(owned, self.cells)
            if rank != world.rank and sent.stop > sent.start:
                self._partners.append((rank, sent, received.stop - received.start))

    def _ranges(self, rank: int) -> tuple[range, range]:
        layers = self.world.share(self.grid.cells[-1], rank)
        start, stop = layers.start * self.layer, layers.stop * self.layer
        halo = self.depth * self.layer if layers else 0
        return range(start, stop), range(max(start - halo, 0), min(stop + halo, self.grid.count))

    def halos(self, owned: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The neighbours' values below and above this rank's."""
        if not self._partners:
            return (np.empty((*owned.shape[:-1], 0), owned.dtype),) * 2
        below, above, requests = [owned[..., :0]], [owned[..., :0]], []
        for rank, sent, count in self._partners:
            mine, theirs = owned[..., sent].copy(), np.empty((*owned.shape[:-1], count), owned.dtype)
            (below if rank < self.world.rank else above).append(theirs)
            requests += [
                self.world.communicator.Irecv(theirs, rank),
                self.world.communicator.Isend(mine, rank),
            ]
        for request in requests:
            request.Wait()
        return np.concatenate(below, axis=-1), np.concatenate(above, axis=-1)

    def extended(self, owned: np.ndarray) -> np.ndarray:
        """A copy of the owned cells' values, continued over the halo."""
        below, above = self.halos(owned)
        return np.concatenate([below, owned, above], axis=-1)

    def has_neighbour(self, offset: Sequence[int]) -> np.ndarray:
        """For each cell, whether the slab also holds the cell that lies (dx[, dy[, dz]]) further on."""
        inside = np.zeros(self.shape, bool)
        steps = zip(offset[::-1], self.shape, strict=True)
        inside[tuple(slice(max(-step, 0), max(count - step, 0)) for step, count in steps)] = True
        return inside.ravel()

    def has_next(self, axis: int) -> np.ndarray:
        """For each cell, whether the slab also holds the next one along an axis."""
        return self.has_neighbour([int(other == axis) for other in range(len(self.shape))])

    def conductances(self, coefficient: np.ndarray, axis: int) -> np.ndarray:
        """k / dx^2 on the face between each cell and the next, with k the harmonic mean; else 0."""
        mean = harmonic_mean(coefficient, np.roll(coefficient, -self.grid.strides[axis]))
        return mean * self.has_next(axis) / self.grid.spacing[axis] ** 2


def harmonic_mean(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """2ab / (a + b), which is 0 where either is."""
    total = first + second
    return 2 * first * np.divide(second, total, out=np.zeros_like(total), where=total > 0)


def _overlap(cells: range, within: range) -> slice:
    """Where the cells that both ranges hold lie in the second."""
    start = max(cells.start, within.start)
    return slice(start - within.start, max(start, min(cells.stop, within.stop)) - within.start)
