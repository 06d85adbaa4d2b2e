"""The server's end of inference in integers: a role's own function, and the `fixed` back end."""

import importlib
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from naa_offload.inference.jobs import Backend, Job
from naa_offload.integers import IntegerNetworks, RoundedEnsemble, round_ensemble
from naa_offload.kernels.kernel import Call, Kernel
from naa_offload.network import Ensemble
from naa_offload.protocol.inference import INPUTS, NEW_WEIGHTS, OUTPUTS, WEIGHTS

Answer = Callable[[np.ndarray], np.ndarray]
"""Gives the output records for input records."""

_BITS = 16
_ASSUMED_REACH = 4.0


class FixedBackend:
    """The integer reference on one core. Its `precision` asks clients to round their networks themselves.

    Networks that come in floating point all the same are calibrated on inputs spread over +-4.
    """

    device = "CPU"
    precision = f"int{_BITS}"

    def __init__(self) -> None:
        importlib.import_module("naa_offload.integers.forward")  # before any client's deadline runs

    def answering(self, networks: IntegerNetworks) -> Answer:
        return networks.answer

    def load(self, ensemble: Ensemble) -> tuple[RoundedEnsemble, Answer]:
        sample = np.random.default_rng(0).uniform(-_ASSUMED_REACH, _ASSUMED_REACH, (ensemble.widths[0], 1024))
        rounded = round_ensemble(ensemble, _BITS, sample)
        return rounded, self.answering(rounded.networks)

    def evaluate(self, jobs: Sequence[Job]) -> None:
        for (rounded, answer), inputs, outputs in jobs:
            outputs[:] = rounded.decode(answer(rounded.encode(inputs)))


class RoleKernel(Kernel):
    """Takes regions that are a role's three streams. Floating-point back ends use the integer reference."""

    name = "role"

    def __init__(self, backends: Sequence[Backend]) -> None:
        self.backends = backends

    def prepare(self, call: Call) -> Hashable:
        if len(call.regions) != 3:
            raise ValueError("a role takes three regions: weights, inputs and outputs")
        if call.user & NEW_WEIGHTS:
            call.state.clear()
            networks, backend = (
                IntegerNetworks.from_image(call.regions[WEIGHTS]),
                self.backends[call.instance],
            )
            answer = backend.answering(networks) if isinstance(backend, FixedBackend) else networks.answer
            call.state.update(answer=answer, shape=networks.shape)
        if not call.state:
            raise ValueError("no weights have been sent")
        shape, call.cells = call.state["shape"], call.user % NEW_WEIGHTS
        inputs = shape.records(shape.inputs, call.cells, call.regions[INPUTS])
        outputs = shape.records(shape.outputs, call.cells, call.regions[OUTPUTS])
        call.arguments, call.lengths[OUTPUTS] = Job(call.state["answer"], inputs, outputs), outputs.nbytes
        return None

    def run(self, calls: Sequence[Call]) -> None:
        for call in calls:
            answer, inputs, outputs = call.arguments
            outputs[:] = answer(inputs)
