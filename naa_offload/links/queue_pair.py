"""Moving data over a reliable RDMA connection, straight between NumPy arrays."""

import select
import socket
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from time import monotonic
from typing import Any

import numpy as np

from naa_offload.errors import DisconnectedError, NaaError
from naa_offload.links import verbs
from naa_offload.links.link import Write, milliseconds_until
from naa_offload.protocol.mrsp import MAX_MESSAGE_BYTES, MAX_REGIONS, Buffer

_RECEIVES = 3  # the set-up message, and two immediates: a receive is always posted before it is needed
_SENDS = 2 * MAX_REGIONS
_SEND_SECONDS = 5
_ECN = 0x02  # in the type of service: switches may mark packets where they would drop them


class QueuePairLink:
    """The part of `Link` that is the same for an RDMA client and server.

    The connection manager's own queue pair cannot write with an immediate, so this one is made and
    moved through its states by hand.
    """

    def __init__(self, peer: str) -> None:
        self.peer = peer
        self.descriptors: list[int] = []
        self._verbs = verbs.load()
        self._resources = ExitStack()
        self._id: Any = None
        self._id_descriptor = -1
        self._poll = select.poll()
        self._inbox, self._outbox = np.zeros((2, MAX_MESSAGE_BYTES), np.uint8)
        self._regions: list[np.ndarray] = []
        self._local: list[Buffer] = []
        self._remote: Sequence[Buffer] = []
        self._arrived: deque[Any] = deque()
        self._unfinished = 0

    def expose(self, regions: Sequence[np.ndarray], writable: Sequence[bool]) -> list[Buffer]:
        self._regions = list(regions)  # a registration does not keep its memory alive
        buffers = []
        with verbs.explained():
            for index, region in enumerate(regions):
                # A failure is reported by an empty write to region 0, whatever that region is for.
                remote = writable[index] or (index == 0 and region.flags.writeable)
                memory = self._register(
                    region, verbs.ACCESS_LOCAL_WRITE | verbs.ACCESS_REMOTE_WRITE if remote else 0
                )
                self._local.append(Buffer(region.ctypes.data, memory.lkey, region.size))
                buffers.append(Buffer(region.ctypes.data, memory.rkey, region.size))
        return buffers

    def send(self, message: bytes) -> None:
        self._outbox[: len(message)] = np.frombuffer(message, np.uint8)
        with verbs.explained(), suppress(DisconnectedError):  # the peer may have left a refusal to be read
            self._post(verbs.WR_SEND, Buffer(self._outbox.ctypes.data, self._outbox_key, 0), len(message))
            self._progress(monotonic() + _SEND_SECONDS, arrival=False)

    def receive(self, deadline: float) -> bytes:
        completion = self._next(deadline, verbs.WC_RECV)
        if completion is None:
            raise NaaError("no answer came in time during set-up")
        return self._inbox[: completion.byte_len].tobytes()

    def pair(self, buffers: Sequence[Buffer]) -> None:
        self._remote = buffers

    def write(self, writes: Sequence[Write], immediate: int) -> None:
        with verbs.explained():
            for count, (index, length) in enumerate(writes, 1):
                opcode = verbs.WR_RDMA_WRITE_WITH_IMM if count == len(writes) else verbs.WR_RDMA_WRITE
                self._post(opcode, self._local[index], length, self._remote[index], immediate)

    def wait(self, deadline: float | None) -> tuple[int, int] | None:
        completion = self._next(deadline, verbs.WC_RECV_RDMA_WITH_IMM)
        return None if completion is None else (socket.ntohl(completion.imm_data), completion.byte_len)

    def close(self) -> None:
        """Destroying the connection's id also tells the peer, or answers its request to disconnect."""
        with verbs.descriptors_lock, suppress(NaaError), verbs.explained():
            self._resources.close()
        self._regions = []

    def _adopt(self, identifier: Any, descriptor: int) -> None:
        self._id, self._id_descriptor = self._own(identifier), descriptor
        self._watch(descriptor)

    def _watch(self, descriptor: int) -> None:
        self.descriptors.append(descriptor)
        self._poll.register(descriptor, select.POLLIN)

    def _own(self, resource: Any) -> Any:
        self._resources.callback(resource.close)
        return resource

    def _make_queue_pair(self) -> Any:
        """Leave it in INIT with its receives posted, and return the connection's parameters."""
        pyverbs, context = self._verbs, self._id.context
        self._domain = self._own(pyverbs.pd.PD(context))  # its own, so that no key of another client fits
        inbox_key = self._register(self._inbox, verbs.ACCESS_LOCAL_WRITE).lkey
        self._outbox_key = self._register(self._outbox, 0).lkey
        channel, self._channel_descriptor = verbs.with_descriptor(
            lambda: pyverbs.cq.CompChannel(context), "infinibandevent"
        )
        self._channel = self._own(channel)
        self._watch(self._channel_descriptor)
        self._completions = self._own(pyverbs.cq.CQ(context, _SENDS + _RECEIVES, None, channel))
        self._completions.req_notify()
        sizes = pyverbs.qp.QPCap(max_send_wr=_SENDS, max_recv_wr=_RECEIVES, max_send_sge=1, max_recv_sge=1)
        queues = pyverbs.qp.QPInitAttr(
            qp_type=verbs.QPT_RC, scq=self._completions, rcq=self._completions, cap=sizes, sq_sig_all=0
        )
        self._pair = self._own(pyverbs.qp.QP(self._domain, queues))
        self._enter(verbs.QPS_INIT)
        inbox = self._own(pyverbs.wr.SGE(self._inbox.ctypes.data, self._inbox.size, inbox_key))
        self._receive = self._own(pyverbs.wr.RecvWR(num_sge=1, sg=[inbox]))
        for _ in range(_RECEIVES):
            self._pair.post_recv(self._receive)
        return pyverbs.cmid.ConnParam(qp_num=self._pair.qp_num, retry=7, rnr_retry=6)

    def _enter(self, *states: int) -> None:
        for state in states:
            attributes, mask = self._id.init_qp_attr(state)
            if state == verbs.QPS_RTR:  # pyverbs cannot give the connection manager a type of service
                path = attributes.ah_attr
                path.traffic_class |= _ECN
                attributes.ah_attr = path
            self._pair.modify(attributes, mask)

    def _register(self, array: np.ndarray, access: int) -> Any:
        return self._own(self._verbs.mr.MR(self._domain, array.size, access, address=array.ctypes.data))

    def _post(
        self, opcode: int, source: Buffer, length: int, target: Buffer | None = None, immediate: int = 0
    ) -> None:
        last = opcode != verbs.WR_RDMA_WRITE
        flags = verbs.SEND_SIGNALED | verbs.SEND_SOLICITED if last else 0
        # Both objects leak unless they are closed, and abort the process if they are closed twice.
        with (
            self._verbs.wr.SGE(source.address, length, source.key) as part,
            self._verbs.wr.SendWR(0, opcode, 1, socket.htonl(immediate), [part], flags) as request,
        ):
            if target:
                request.set_wr_rdma(target.key, target.address)
            self._pair.post_send(request)
        self._unfinished += last

    def _next(self, deadline: float | None, opcode: int) -> Any:
        with verbs.explained():
            try:
                if not self._progress(deadline, arrival=True):
                    return None
            except DisconnectedError:
                if not self._arrived:
                    raise
            else:
                self._pair.post_recv(self._receive)
        completion = self._arrived.popleft()
        if completion.opcode != opcode:
            raise NaaError("the peer sent a message out of turn")
        return completion

    def _progress(self, deadline: float | None, arrival: bool) -> bool:
        """Wait until our own sends have completed and, if asked, something has arrived, in either order."""
        while self._unfinished or (arrival and not self._arrived):
            ready = dict(self._poll.poll(milliseconds_until(deadline)))
            if not ready:
                return False
            if self._channel_descriptor in ready:
                self._channel.get_cq_event(self._completions)
                self._completions.ack_events(1)
                self._completions.req_notify()  # before draining, or a wake-up could be lost
            self._drain()
            if self._id_descriptor in ready:  # once connected, every event of the manager is an end
                raise DisconnectedError
        return True

    def _drain(self) -> None:
        for completion in self._completions.poll(_SENDS + _RECEIVES)[1]:
            if completion.status:
                raise NaaError(
                    f"an RDMA operation failed: {self._verbs.cq.cqe_status_to_str(completion.status)}"
                )
            if completion.opcode & verbs.WC_RECV:
                self._arrived.append(completion)
            else:
                self._unfinished -= 1
