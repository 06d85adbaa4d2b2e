"""Making RDMA connections through the connection manager, rdma_cm."""

import errno
import os
import random
import select
from typing import Any

from naa_offload.errors import NaaError
from naa_offload.links import verbs
from naa_offload.links.address import Address
from naa_offload.links.link import milliseconds_until
from naa_offload.links.queue_pair import QueuePairLink

ACK_TIMEOUT = 12  # 4.096 us times 2 to this power, or 17 ms, before a packet is sent again
_EPHEMERAL_PORTS = range(32768, 61000)


def _await_event(descriptor: int, deadline: float | None) -> None:
    poll = select.poll()
    poll.register(descriptor, select.POLLIN)
    if not poll.poll(milliseconds_until(deadline)):
        raise NaaError("no answer came in time during set-up")


class RdmaClientLink(QueuePairLink):
    """See `Link`. NAA_LOCAL_IP chooses the source address."""

    def __init__(self, address: Address) -> None:
        super().__init__(str(address))
        self._address = address

    def open(self, deadline: float) -> None:
        cmid = self._verbs.cmid
        local = os.environ.get("NAA_LOCAL_IP", "").strip()
        unreachable = f"no RDMA device reaches that host{f' from NAA_LOCAL_IP={local}' if local else ''}"
        unreachable += ". Check `rdma link`, and use an address on an RDMA interface"
        source = self._address._replace(host=local).resolve()[1] if local else None
        host, port = self._address.resolve()[1], str(self._address.port)
        with verbs.explained():
            events, descriptor = verbs.with_descriptor(cmid.CMEventChannel, "rdma_cm")
            self._events = self._own(events)
            self._adopt(cmid.CMID(creator=events), descriptor)
            try:
                self._id.resolve_addr(
                    cmid.AddrInfo(src=source, dst=host, dst_service=port, port_space=verbs.PS_TCP)
                )
            except self._verbs.pyverbs_error.PyverbsError as error:
                raise NaaError(unreachable) from error
            self._expect(verbs.ADDR_RESOLVED, deadline, unreachable)
            self._id.set_option(verbs.OPTION_ID, verbs.OPTION_ID_ACK_TIMEOUT, ACK_TIMEOUT, 1)
            self._id.resolve_route()
            self._expect(verbs.ROUTE_RESOLVED, deadline, unreachable)
            self._id.connect(self._make_queue_pair())
            self._expect(verbs.CONNECT_RESPONSE, deadline, "cannot connect. Check that an NAA listens there")
            self._enter(verbs.QPS_INIT, verbs.QPS_RTR, verbs.QPS_RTS)
            self._id.establish()

    def _expect(self, expected: int, deadline: float, otherwise: str) -> None:
        _await_event(self._id_descriptor, deadline)
        event = self._verbs.cmid.CMEvent(self._events)
        kind = event.event_type  # gone once the event is acknowledged
        full = kind == verbs.REJECTED and event.private_data.startswith(b"Server overl")
        event.ack_cm_event()
        if kind != expected:
            raise NaaError("the server is full. Raise its --max-clients" if full else otherwise)


class RdmaServerLink(QueuePairLink):
    """See `Link`."""

    def __init__(self, identifier: Any, descriptor: int) -> None:
        super().__init__("an RDMA client")
        self._adopt(identifier, descriptor)

    def open(self, deadline: float) -> None:
        with verbs.explained():
            parameters = self._make_queue_pair()
            self._enter(verbs.QPS_RTR, verbs.QPS_RTS)
            # A synchronous id would wait for the client with the GIL held, stopping all others. With a
            # non-blocking descriptor it gives up at once instead. Only get_request can then take the
            # event, and it calls every successful event but a connection request invalid.
            if self._fails_with(errno.EAGAIN, self._id.accept, parameters):
                _await_event(self._id_descriptor, deadline)
                self._fails_with(errno.EINVAL, self._id.get_request)

    def refuse(self) -> None:
        """Reject the client, in the reference server's words."""
        with verbs.explained():
            self._id.reject(b"Server overlad\0")

    def _fails_with(self, code: int, action: Any, *arguments: Any) -> bool:
        try:
            action(*arguments)
        except self._verbs.pyverbs_error.PyverbsRDMAError as error:
            if error.error_code != code:
                raise
            return True
        return False


class RdmaListener:
    """See `Listener`. It is synchronous, the only kind whose accepted ids pyverbs keeps apart."""

    def __init__(self, address: Address) -> None:
        pyverbs, host = verbs.load(), address.resolve()[1]
        # pyverbs cannot tell which port the kernel chose, so a free one is found by trial.
        ports = [address.port] if address.port else random.sample(_EPHEMERAL_PORTS, 20)
        with verbs.explained():
            for port in ports:
                try:
                    self._id, self._descriptor = verbs.with_descriptor(lambda: _bind(host, port), "rdma_cm")  # noqa: B023
                    self._id.listen(1024)
                    break
                except pyverbs.pyverbs_error.PyverbsRDMAError as error:
                    if error.error_code != errno.EADDRINUSE or port == ports[-1]:
                        raise
        self.address = address._replace(port=port)

    def accept(self) -> RdmaServerLink:
        _await_event(self._descriptor, None)
        with verbs.explained():
            return RdmaServerLink(*verbs.with_descriptor(self._id.get_request, "rdma_cm"))


def _bind(host: str, port: int) -> Any:
    cmid = verbs.load().cmid
    place = cmid.AddrInfo(src=host, src_service=str(port), port_space=verbs.PS_TCP, flags=verbs.RAI_PASSIVE)
    return cmid.CMID(creator=place)
