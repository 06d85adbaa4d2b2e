"""Carrying the protocol over TCP or RDMA. The links need Linux, so each is imported when it is used."""

import select
import sys

from naa_offload.errors import NaaError
from naa_offload.links.address import Address
from naa_offload.links.link import Link, Listener, ServerLink

__all__ = [
    "Address",
    "Link",
    "Listener",
    "ServerLink",
    "connect",
    "is_supported",
    "listen",
    "require_support",
]


def is_supported() -> bool:
    """Whether this system has the calls that the links and the software NAA wait with."""
    return sys.platform == "linux" and hasattr(select, "epoll")


def require_support() -> None:
    if not is_supported():
        raise NaaError("serving or calling an NAA needs Linux. Without one, inference runs in process")


def connect(address: Address, deadline: float, token: str | None = None) -> Link:
    """A link to a server, not yet open. A token takes the place of NAA_TOKEN."""
    require_support()
    if address.scheme == "tcp":
        from naa_offload.links.tcp import TcpLink

        return TcpLink.to(address, deadline, token)
    from naa_offload.links.rdma import RdmaClientLink

    return RdmaClientLink(address)


def listen(address: Address, token: str | None = None) -> Listener:
    """Start listening. Port 0 stands for any free port. A token takes the place of NAA_TOKEN."""
    if address.scheme == "tcp":
        from naa_offload.links.tcp import TcpListener

        return TcpListener(address, token)
    from naa_offload.links.rdma import RdmaListener

    return RdmaListener(address)
