"""Which user is at the other end of a connection on loopback."""

import ipaddress
import os
import socket
import struct
from pathlib import Path

_TABLES = Path("/proc/net/tcp"), Path("/proc/net/tcp6")


def is_same_user(connection: socket.socket) -> bool:
    """Whether Linux lists the peer's socket as this process's user's. If it does not list it, it is not."""
    try:
        ends = _spellings(*connection.getpeername()[:2]), _spellings(*connection.getsockname()[:2])
        for table in _TABLES:
            with table.open() as lines:
                for _, own, other, _, _, _, _, user, _, inode, *_ in map(str.split, lines):
                    if own in ends[0] and other in ends[1] and inode != "0":  # A closed one reads as root's.
                        return int(user) == os.geteuid()
    except OSError:
        pass
    return False


def _spellings(host: str, port: int) -> list[str]:
    """As the tables write them, in words of the machine's byte order. An IPv6 socket may speak IPv4."""
    address = ipaddress.ip_address(host)
    forms = [address] if address.version == 6 else [address, ipaddress.ip_address(f"::ffff:{host}")]
    words = (struct.iter_unpack("=I", form.packed) for form in forms)
    return ["".join(f"{word:08X}" for (word,) in each) + f":{port:04X}" for each in words]
