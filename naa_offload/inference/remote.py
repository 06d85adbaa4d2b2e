"""The client's end of an inference call."""

import numpy as np

from naa_offload.client.handle import Handle, create
from naa_offload.errors import NaaError
from naa_offload.integers import RoundedEnsemble
from naa_offload.links import Address
from naa_offload.network import Ensemble
from naa_offload.protocol.functions import Function
from naa_offload.protocol.inference import INPUTS, NEW_WEIGHTS, OUTPUTS, WEIGHTS, encode_weights, floats

LARGEST_REGION = 8 << 20
_SMALLEST_REGION = 1 << 16
_SECONDS_PER_CELL = 1e-5


class RemoteEnsemble:
    """One connection for inference, with three regions from `base_address` on in the accelerator's memory.

    Regions are fixed at set-up, so it reconnects to enlarge them. Cells that do not fit the largest take
    further calls.
    """

    def __init__(self, url: str, base_address: int, deadline: float, slowness: int = 1) -> None:
        self.address = Address.parse(url)
        self.deadline = deadline
        self._url = url
        self._base_address = base_address
        self._slowness = slowness
        self._handle: Handle | None = None
        self._function = Function.INFERENCE
        self._regions = [np.zeros(0, np.uint8)] * 3
        self._sent: Ensemble | None = None
        self._cells = 0
        self._unsent = np.empty((0, 0), np.float32)

    def start(self, ensemble: Ensemble, inputs: np.ndarray) -> None:
        """Send the inputs, and the weights if the accelerator lacks them."""
        most = min(LARGEST_REGION // max(_cell_bytes(ensemble)), NEW_WEIGHTS - 1)
        self._cells = cells = min(ensemble.output_shape(inputs)[-1], most)
        function, payload = Function.INFERENCE, inputs[:, :cells].astype(np.float32, copy=False)
        self._unsent = inputs[:, cells:]
        if isinstance(ensemble, RoundedEnsemble):
            function, payload = Function.ROLE, ensemble.encode(payload)
        try:
            weights = None if ensemble is self._sent else _weights(ensemble)
            sizes = [0 if weights is None else len(weights), *(cells * n for n in _cell_bytes(ensemble))]
            if sizes[WEIGHTS] > LARGEST_REGION:
                raise ValueError(f"the networks have more than {LARGEST_REGION >> 20} MiB of weights")
            handle = self._connect(function, sizes)
        except ValueError as error:
            raise NaaError(f"NAA {self.address}: {error}") from error
        np.ndarray(payload.shape, payload.dtype, self._regions[INPUTS])[:] = payload
        if ensemble is self._sent:
            handle.invoke(cells, {WEIGHTS: 0, INPUTS: payload.nbytes})
            return
        weights = _weights(ensemble) if weights is None else weights
        self._regions[WEIGHTS][: len(weights)] = weights
        handle.invoke(cells | NEW_WEIGHTS, {WEIGHTS: len(weights), INPUTS: payload.nbytes})
        self._sent = ensemble

    def finish(self) -> np.ndarray:
        """Wait for the outputs."""
        assert self._sent
        ensemble = self._sent
        parts = [self._receive(ensemble)]
        while self._unsent.size:
            self.start(ensemble, self._unsent)
            parts.append(self._receive(ensemble))
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)

    def close(self) -> None:
        """Disconnect. The next call connects again."""
        if self._handle:
            self._handle.finalize()
        self._handle = self._sent = None

    def _receive(self, ensemble: Ensemble) -> np.ndarray:
        assert self._handle
        cells, region = self._cells, self._regions[OUTPUTS]
        reply = self._handle.wait(self._slowness * (self.deadline + _SECONDS_PER_CELL * cells))
        if reply.bytes_received < (size := cells * _cell_bytes(ensemble)[1]):
            raise NaaError(f"NAA {self.address}: it returned {reply.bytes_received} bytes, not {size}")
        if isinstance(ensemble, RoundedEnsemble):
            shape = ensemble.networks.shape
            return ensemble.decode(shape.records(shape.outputs, cells, region))
        return floats(region, ensemble.members, ensemble.widths[-1], cells).copy()

    def _connect(self, function: Function, needed: list[int]) -> Handle:
        sizes = [len(region) for region in self._regions]
        is_small = any(need > size for need, size in zip(needed, sizes, strict=True))
        if self._handle is None or is_small or function != self._function:
            self.close()
            rounded = [1 << (max(need, _SMALLEST_REGION) - 1).bit_length() for need in needed]
            regions = [np.zeros(size, np.uint8) for size in map(max, rounded, sizes)]
            inputs, outputs = regions[:OUTPUTS], regions[OUTPUTS:]
            self._handle = create(
                function,
                inputs,
                outputs,
                url=self._url,
                base_address=self._base_address,
                timeout=self.deadline,
            )
            self._function, self._regions = function, regions
        return self._handle


def _weights(ensemble: Ensemble) -> np.ndarray:
    return ensemble.networks.image if isinstance(ensemble, RoundedEnsemble) else encode_weights(ensemble)


def _cell_bytes(ensemble: Ensemble) -> tuple[int, int]:
    """Those of one cell's inputs, and of its outputs."""
    inputs, outputs = ensemble.widths[0], ensemble.members * ensemble.widths[-1]
    if isinstance(ensemble, RoundedEnsemble):
        return ensemble.networks.shape.record_bytes(inputs), ensemble.networks.shape.record_bytes(outputs)
    return 4 * inputs, 4 * outputs
