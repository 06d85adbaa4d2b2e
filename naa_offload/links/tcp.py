"""The link over TCP. Each RDMA operation becomes a frame, read straight into its region."""

import hmac
import ipaddress
import logging
import os
import secrets
import select
import socket
import struct
import threading
from collections.abc import Sequence
from contextlib import closing, suppress
from time import monotonic

import numpy as np

from naa_offload.errors import DisconnectedError, NaaError
from naa_offload.links.address import Address
from naa_offload.links.link import Write, milliseconds_until
from naa_offload.links.owner import is_same_user
from naa_offload.protocol.mrsp import MAX_MESSAGE_BYTES, MAX_REGIONS, Buffer

GREETING = b"NAATCP\x00\x01"
FRAME = struct.Struct(">BxxxIII")  # operation, the target's key, length, immediate
SEND, WRITE, WRITE_WITH_IMMEDIATE = 1, 2, 3
WELCOME, FULL, WRONG_TOKEN, OTHER_USER = b"\x00", b"\x01", b"\x02", b"\x03"

log = logging.getLogger(__name__)

_CHALLENGE_BYTES = 16
_DONTWAIT, _WAITALL = int(socket.MSG_DONTWAIT), int(socket.MSG_WAITALL)
_Parts = list[bytes | memoryview]


def _key(token: str | None) -> bytes:
    return os.fsencode(token or os.environ.get("NAA_TOKEN", "").strip())


def _proof(key: bytes, challenge: bytes) -> bytes:
    """Shows that a client knows the token, without sending it."""
    return hmac.digest(key, GREETING + challenge, "sha256")


def _broken(error: OSError) -> NaaError:
    return (
        DisconnectedError() if isinstance(error, ConnectionError) else NaaError(error.strerror or str(error))
    )


class TcpLink:
    """See `Link`."""

    def __init__(self, connection: socket.socket, peer: str, key: bytes, serving: bool) -> None:
        connection.settimeout(None)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)  # frees what a vanished host held
        self.peer = peer
        self.descriptors = [connection.fileno()]
        self._socket = connection
        self._key = key
        self._serving = serving
        self._poll = select.poll()
        self._poll.register(connection, select.POLLIN)
        self._regions: list[memoryview] = []
        self._targets: dict[int, memoryview] = {}
        self._keys: list[int] = []
        self._sender: threading.Thread | None = None
        self._header = memoryview(bytearray(FRAME.size))
        self._frame: tuple[int, ...] | None = None  # the header whose payload is being read
        self._missing = self._header
        self._writes = 0

    @classmethod
    def to(cls, address: Address, deadline: float, token: str | None) -> "TcpLink":
        """Connect to a server."""
        try:
            place = address.resolve()[1], address.port
            connection = socket.create_connection(place, max(deadline - monotonic(), 1e-3))
            return cls(connection, str(address), _key(token), serving=False)
        except OSError as error:
            raise NaaError(
                f"cannot connect ({error.strerror or error}). Check that an NAA listens there"
            ) from error

    def open(self, deadline: float) -> None:
        if self._serving:
            self._admit(deadline)
        else:
            self._apply(deadline)

    def _admit(self, deadline: float) -> None:
        challenge = secrets.token_bytes(_CHALLENGE_BYTES)
        self._send([GREETING, WELCOME, challenge])
        if self._read(len(GREETING), deadline) != GREETING:
            raise NaaError("this is no NAA client")
        proof = _proof(self._key, challenge)
        if not hmac.compare_digest(self._read(len(proof), deadline), proof) and self._key:
            self._send([WRONG_TOKEN])
            raise NaaError("the client's token is wrong")
        self._send([WELCOME])

    def _apply(self, deadline: float) -> None:
        if self._read(len(GREETING), deadline) != GREETING:
            raise NaaError("what listens there is no NAA, or speaks another version of the TCP link")
        answer = self._read(1, deadline)
        if answer == OTHER_USER:
            raise NaaError(
                "it admits only the user who started it. To share an NAA, set NAA_TOKEN to one secret "
                "for `naapoet serve` and for every client"
            )
        if answer != WELCOME:
            raise NaaError("the server is full. Raise its --max-clients")
        self._send([GREETING, _proof(self._key, self._read(_CHALLENGE_BYTES, deadline))])
        if self._read(1, deadline) != WELCOME:
            raise NaaError("the token was refused. Set NAA_TOKEN to the server's value")

    def refuse(self, reason: bytes = FULL) -> None:
        """Greet a client with the news that it is not admitted."""
        self._send([GREETING, reason])

    def expose(self, regions: Sequence[np.ndarray], writable: Sequence[bool]) -> list[Buffer]:
        self._regions = [region.data for region in regions]
        self._targets = {key: view if writable[key] else view[:0] for key, view in enumerate(self._regions)}
        return [Buffer(0, key, len(view)) for key, view in enumerate(self._regions)]

    def send(self, message: bytes) -> None:
        self._send([FRAME.pack(SEND, 0, len(message), 0), message])

    def receive(self, deadline: float) -> bytes:
        operation, _, length, _ = FRAME.unpack(self._read(FRAME.size, deadline))
        if operation != SEND or length > MAX_MESSAGE_BYTES:
            raise NaaError(f"a frame of type {operation} and {length} bytes is no set-up message")
        return self._read(length, deadline)

    def pair(self, buffers: Sequence[Buffer]) -> None:
        self._keys = [buffer.key for buffer in buffers]

    def write(self, writes: Sequence[Write], immediate: int) -> None:
        parts: _Parts = []
        for index, length in writes[:-1]:
            parts += FRAME.pack(WRITE, self._keys[index], length, 0), self._regions[index][:length]
        index, length = writes[-1]
        parts += (
            FRAME.pack(WRITE_WITH_IMMEDIATE, self._keys[index], length, immediate),
            self._regions[index][:length],
        )
        self._send_in_background(parts)

    def wait(self, deadline: float | None) -> tuple[int, int] | None:
        while True:
            self._missing = self._fill(self._missing, deadline, expected=self._serving or bool(self._frame))
            if self._missing:
                return None
            if self._frame is None:
                self._start_frame()
                continue
            operation, _, length, immediate = self._frame
            self._frame, self._missing = None, self._header
            if operation == WRITE_WITH_IMMEDIATE:
                self._writes = 0
                return immediate, length

    def _start_frame(self) -> None:
        operation, key, length, _ = self._frame = FRAME.unpack(self._header)
        target = self._targets.get(key)
        if operation not in (WRITE, WRITE_WITH_IMMEDIATE) or target is None or length > len(target):
            raise NaaError(f"a frame of type {operation} may not write {length} bytes to region {key}")
        self._writes += 1
        if self._writes > MAX_REGIONS + 1:
            raise NaaError("the peer keeps writing without an immediate")
        self._missing = target[:length]

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        if self._sender:
            self._sender.join()
        self._socket.close()
        self._regions, self._targets, self._missing = [], {}, self._header

    def _read(self, length: int, deadline: float) -> bytes:
        message = bytearray(length)
        if self._fill(memoryview(message), deadline, expected=False):
            raise NaaError("no answer came in time during set-up")
        return bytes(message)

    def _fill(self, view: memoryview, deadline: float | None, expected: bool) -> memoryview:
        """Read into a view, and return what is missing at the deadline. Expected bytes need no poll."""
        while view:
            must_poll = deadline is not None and not expected
            if must_poll and not self._poll.poll(milliseconds_until(deadline)):
                break
            expected = False
            try:
                count = self._socket.recv_into(view, 0, _WAITALL if deadline is None else _DONTWAIT)
            except BlockingIOError:
                continue
            except OSError as error:
                raise _broken(error) from error
            if not count:
                raise DisconnectedError
            view = view[count:]
        return view

    def _send(self, parts: _Parts, flags: int = 0) -> _Parts:
        """Send the parts, or with MSG_DONTWAIT as much as fits, and return the rest."""
        try:
            while (sent := self._socket.sendmsg(parts, (), flags)) < sum(map(len, parts)):
                while sent >= len(parts[0]):
                    sent -= len(parts.pop(0))
                parts[0] = parts[0][sent:]
        except BlockingIOError:
            return parts
        except OSError as error:
            raise _broken(error) from error
        return []

    def _send_in_background(self, parts: _Parts) -> None:
        """What the socket cannot take at once goes in one blocking call of a thread, which needs no GIL."""
        if self._sender:
            self._sender.join(2)
            if self._sender.is_alive():
                raise NaaError("the peer went on without reading what it was sent")
            self._sender = None
        if rest := self._send(parts, _DONTWAIT):
            self._sender = threading.Thread(target=self._send_rest, args=(rest,), daemon=True)
            self._sender.start()

    def _send_rest(self, parts: _Parts) -> None:
        with suppress(NaaError):  # `wait` meets the same broken connection
            self._send(parts)


class TcpListener:
    """See `Listener`. Only NAA_TOKEN opens it to other users and to other machines."""

    def __init__(self, address: Address, token: str | None) -> None:
        family, host = address.resolve()
        self._key = _key(token)
        self._is_shared = bool(self._key) and token is None
        if not ipaddress.ip_address(host).is_loopback and not self._is_shared:
            raise NaaError(
                "other machines could connect. Set NAA_TOKEN to one secret here and for every client, "
                "or listen on 127.0.0.1"
            )
        try:
            self._socket = socket.create_server((host, address.port), family=family, backlog=1024)
        except OSError as error:
            raise NaaError(f"{os.strerror(error.errno or 0)}. Choose another address or port") from error
        self.address = address._replace(port=self._socket.getsockname()[1])

    def accept(self) -> TcpLink:
        """Other users are turned away here, so that they take no client's place."""
        while True:
            try:
                connection, peer = self._socket.accept()
                link = TcpLink(connection, str(Address("tcp", *peer[:2])), self._key, serving=True)
            except OSError as error:
                raise _broken(error) from error
            if self._is_shared or is_same_user(connection):
                return link
            log.warning("%s: refused, because it is no open connection of this user", link.peer)
            with closing(link), suppress(NaaError):
                link.refuse(OTHER_USER)
