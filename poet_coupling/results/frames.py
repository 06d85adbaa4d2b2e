"""An HDF5 file that grows by one saved step, a frame, at a time, and is whole whenever its writer dies.

The HDF5 library rewrites its indexes in place when a dataset grows, so a kill or a full disk can cost
the entire file. Here the library writes the file once, with room for every planned frame, and closes it.
Saving a frame then copies numbers into that room and raises each dataset's length, a single integer.

A reader learns those lengths one after another, while they may be rising, and pads a dataset that it finds
shorter than its axis with zeros. So the axes are listed first in the file, and grow last.
"""

import struct
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import h5py
import numpy as np

from poet_coupling.results.storage import check_room

CHUNK_VALUES = 1 << 17

# HDF5 File Format Specification, sections IV.A.1.a, IV.A.2.b and IV.A.2.q; `libver="earliest"` selects them.
HEADER = struct.Struct("<B7xI4x")  # version, bytes of messages
MESSAGE = struct.Struct("<HH4x")  # type, bytes of body
CONTINUATION = struct.Struct("<QQ")  # address and bytes of further messages
DATASPACE_TYPE, CONTINUATION_TYPE = 0x01, 0x10
DATASPACE_FLAG_BYTES = 8
LENGTH = struct.Struct("<Q")


class FrameFile:
    """Float64 datasets shaped (frame, *shape), beside `axes`: the values that label each planned frame.

    `describe` adds whatever else the file holds. At first no frame is visible.
    """

    def __init__(
        self,
        path: Path,
        names: Iterable[str],
        shape: tuple[int, ...],
        axes: Mapping[str, np.ndarray],
        describe: Callable[[h5py.File], None],
    ) -> None:
        self.names = list(names)
        self._cells = int(np.prod(shape))
        planned = len(next(iter(axes.values())))
        chunks = -(-planned // max(1, CHUNK_VALUES // self._cells))
        self._chunk_frames = -(-planned // chunks)
        frame_bytes = 8 * len(self.names) * self._cells
        check_room(path, chunks * self._chunk_frames * frame_bytes)
        with h5py.File(path, "w", libver="earliest", locking=False, track_order=True) as file:
            labels = [file.create_dataset(name, data=axis, chunks=True) for name, axis in axes.items()]
            datasets = [self._reserve(file, name, (planned, *shape)) for name in self.names]
            self._chunk_starts = dict(zip(self.names, map(_chunk_starts, datasets), strict=True))
            describe(file)
            headers = [h5py.h5o.get_info(dataset.id).addr for dataset in (*datasets, *reversed(labels))]
        self.open(path)
        self._lengths = [self._find_length(header, planned) for header in headers]
        self.show(0)

    def open(self, path: Path) -> None:
        """Go on with the file under its new name. Windows renames no file that is open."""
        self._file = path.open("rb+", buffering=0)

    def write(self, name: str, frame: int, first_cell: int, values: np.ndarray) -> None:
        """Store consecutive cells of one frame."""
        chunk, within = divmod(frame, self._chunk_frames)
        self._file.seek(self._chunk_starts[name][chunk] + 8 * (within * self._cells + first_cell))
        left = np.ascontiguousarray(values, "<f8").reshape(-1).view(np.uint8).data
        while left:
            left = left[self._file.write(left) :]

    def show(self, frames: int) -> None:
        """Let readers see the first `frames` frames."""
        for at in self._lengths:
            self._file.seek(at)
            self._file.write(LENGTH.pack(frames))

    def close(self) -> None:
        self._file.close()

    def _reserve(self, file: h5py.File, name: str, shape: tuple[int, ...]) -> h5py.Dataset:
        properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        properties.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
        chunk = (self._chunk_frames, *shape[1:])
        return file.create_dataset(name, shape, "<f8", chunks=chunk, fill_time="never", dcpl=properties)

    def _find_length(self, header: int, expected: int) -> int:
        """Where the dataset with this object header stores its first dimension."""

        def read(record: struct.Struct, at: int) -> tuple[int, ...]:
            self._file.seek(at)
            return record.unpack(self._file.read(record.size))

        version, size = read(HEADER, header)
        blocks: list[tuple[int, ...]] = [(header + HEADER.size, size)] if version == 1 else []
        while blocks:
            at, size = blocks.pop()
            end = at + size
            while at < end:
                kind, size = read(MESSAGE, at)
                at += MESSAGE.size
                if kind == DATASPACE_TYPE and read(LENGTH, at + DATASPACE_FLAG_BYTES) == (expected,):
                    return at + DATASPACE_FLAG_BYTES
                if kind == CONTINUATION_TYPE:
                    blocks.append(read(CONTINUATION, at))
                at += size
        raise NotImplementedError(f"HDF5 {h5py.version.hdf5_version} wrote an unknown object header")


def _chunk_starts(dataset: h5py.Dataset) -> list[int]:
    chunks: list[h5py.h5d.StoreInfo] = []
    dataset.id.chunk_iter(chunks.append)
    return [chunk.byte_offset for chunk in sorted(chunks, key=lambda chunk: chunk.chunk_offset)]
