"""The memory region set-up protocol: one request and one reply that pair the buffers of the two sides."""

import struct
from collections.abc import Sequence
from enum import IntEnum, IntFlag
from typing import NamedTuple

from naa_offload.errors import NaaError

MAX_REGIONS = 32
MAX_REGION_BYTES = 2**31
PAGE = 4096

_HEADER = struct.Struct(">BBxx")
_REQUESTED = struct.Struct(">QQII")
_ADVERTISED = struct.Struct(">QII")
_ERROR, _REQUEST, _REPLY = range(3)
_ADDRESS_BITS = 56

MAX_MESSAGE_BYTES = _HEADER.size + 255 * _REQUESTED.size


class Flags(IntFlag):
    """What a region is for."""

    INTERNAL = 0x01
    SINGLE_SEND = 0x02
    INPUT = 0x04
    OUTPUT = 0x08


class Refusal(IntEnum):
    """Why a server refuses a set-up."""

    OUT_OF_MEMORY = 1
    ADDRESS_OUT_OF_RANGE = 2
    TOO_MANY_REGIONS = 3


class Buffer(NamedTuple):
    """Memory that the peer may be told to write to."""

    address: int
    key: int
    size: int


class Region(NamedTuple):
    """One entry of a request: a client's buffer, and where it wants the twin in the accelerator's memory."""

    flags: Flags
    place: int
    buffer: Buffer


def whole_pages(size: int) -> int:
    """The bytes that a region takes of the accelerator's memory."""
    return -(-size // PAGE) * PAGE


def lay_out(
    parameters: Sequence[tuple[Flags, Buffer]], scratch: Sequence[int] = (), base: int = 0
) -> list[Region]:
    """Place the regions on whole pages. Scratch regions come first in memory but last in the message."""
    regions = []
    for flags, buffer in [*((Flags.INTERNAL, Buffer(0, 0, size)) for size in scratch), *parameters]:
        regions.append(Region(flags, base, buffer))
        base += whole_pages(buffer.size)
    return regions[len(scratch) :] + regions[: len(scratch)]


def encode_request(regions: Sequence[Region]) -> bytes:
    """The client's message."""
    if any(not 0 <= region.place < 1 << _ADDRESS_BITS for region in regions):
        raise ValueError(f"accelerator addresses must lie below 2^{_ADDRESS_BITS}")
    entries = (_REQUESTED.pack(flags << _ADDRESS_BITS | place, *buffer) for flags, place, buffer in regions)
    return _HEADER.pack(_REQUEST, len(regions)) + b"".join(entries)


def decode_request(message: bytes) -> list[Region]:
    """The inverse of `encode_request`."""
    regions = []
    for first, *buffer in _entries(message, _REQUEST, _REQUESTED):
        flags, place = divmod(first, 1 << _ADDRESS_BITS)
        if flags > 0x0F or (flags & Flags.INTERNAL and flags != Flags.INTERNAL):
            raise NaaError(f"a region has the invalid flags {flags:#04x}")
        regions.append(Region(Flags(flags), place, Buffer(*buffer)))
    return regions


def encode_reply(buffers: Sequence[Buffer]) -> bytes:
    """The server's message: its buffer for each region that is not internal."""
    return _HEADER.pack(_REPLY, len(buffers)) + b"".join(_ADVERTISED.pack(*buffer) for buffer in buffers)


def decode_reply(message: bytes) -> list[Buffer]:
    """The inverse of `encode_reply`. A refusal raises NaaError."""
    return [Buffer(*entry) for entry in _entries(message, _REPLY, _ADVERTISED)]


def encode_refusal(reason: Refusal) -> bytes:
    """The message that ends a set-up."""
    return _HEADER.pack(_ERROR, reason)


def _entries(message: bytes, expected: int, entry: struct.Struct) -> list[tuple[int, ...]]:
    if len(message) < _HEADER.size:
        raise NaaError(f"a set-up message of {len(message)} bytes is too short")
    kind, count = _HEADER.unpack_from(message)
    if kind == _ERROR:
        reasons = {reason.value: reason.name.lower().replace("_", " ") for reason in Refusal}
        raise NaaError(f"the set-up was refused: {reasons.get(count, f'error {count}')}")
    if kind != expected:
        raise NaaError(f"a set-up message has type {kind}, not {expected}")
    if len(message) != _HEADER.size + count * entry.size:
        raise NaaError(f"a set-up message of {len(message)} bytes cannot hold {count} regions")
    return list(entry.iter_unpack(message[_HEADER.size :]))
