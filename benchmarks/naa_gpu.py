"""Many small concurrent calls on the cuda back end, against eager torch serving them one by one.

Both stand behind the same server and meet the same clients. A second table leaves the network out.
"""

import multiprocessing
from collections.abc import Sequence
from itertools import pairwise
from time import perf_counter
from typing import Any

import numpy as np

from naa_offload import query_status
from naa_offload.inference.backends import BACKENDS
from naa_offload.inference.interface import open_inference
from naa_offload.inference.jobs import Job
from naa_offload.network import Ensemble, evaluate
from naa_offload.server.server import Server

PROCESSES, CONNECTIONS, CELLS, SECONDS = 8, 8, 256, 3.0
WIDTHS, MEMBERS = (10, 20, 20, 4), 4


class Eager:
    """The plain way: copy in, one batched product a layer, copy out."""

    device, precision = "GPU", "float32"

    def __init__(self, instance: int) -> None:
        import torch

        self.torch = torch

    def load(self, ensemble: Ensemble) -> Any:
        layers = zip(ensemble.weights, ensemble.biases, strict=True)
        return [(self.torch.tensor(w).cuda(), self.torch.tensor(b[..., None]).cuda()) for w, b in layers]

    def evaluate(self, jobs: Sequence[Job]) -> None:
        for layers, inputs, outputs in jobs:
            values = self.torch.from_numpy(inputs).cuda().expand(MEMBERS, -1, -1)
            for k, (weights, biases) in enumerate(layers):
                values = self.torch.baddbmm(biases, weights, values.tanh() if k else values)
            self.torch.from_numpy(outputs).copy_(values)


BACKENDS["eager"] = Eager


def draw(seed: int, cells: int) -> tuple[Ensemble, np.ndarray]:
    random = np.random.default_rng(seed)
    weights = tuple(random.normal(size=(MEMBERS, b, a)) / a**0.5 for a, b in pairwise(WIDTHS))
    biases = tuple(random.normal(size=(MEMBERS, b)) for b in WIDTHS[1:])
    return Ensemble(weights, biases), random.normal(size=(WIDTHS[0], cells)).astype(np.float32)


def serve(backend: str, max_batch: int, urls: Any) -> None:
    server = Server("tcp://127.0.0.1:0", backend, max_batch=max_batch)
    urls.put(server.url)
    server.serve()


def client(url: str, number: int, barrier: Any, rates: Any) -> None:
    """Keep one call in flight on each connection, each with weights of its own."""
    cases = [draw(number * CONNECTIONS + k, CELLS) for k in range(CONNECTIONS)]
    links = [open_inference([url], 0, print) for _ in cases]
    pending = [link.submit(*case) for link, case in zip(links, cases, strict=True)]
    for answer, case in zip(pending, cases, strict=True):
        np.testing.assert_allclose(answer.result(), evaluate(*case), atol=1e-5)
    barrier.wait(120)
    start = perf_counter()
    while perf_counter() - start < SECONDS:
        for link, case in zip(links, cases, strict=True):
            link.submit(*case)  # it first takes the last result
    rates.put(sum(link.offloaded_cells / CELLS - 1 for link in links) / (perf_counter() - start))


def served(backend: str, max_batch: int) -> float:
    spawn = multiprocessing.get_context("spawn")
    answers, barrier = spawn.Queue(), spawn.Barrier(PROCESSES)
    server = spawn.Process(target=serve, args=(backend, max_batch, answers), daemon=True)
    server.start()
    url = answers.get(timeout=180)
    for number in range(PROCESSES):
        spawn.Process(target=client, args=(url, number, barrier, answers), daemon=True).start()
    rate = sum(answers.get(timeout=120) for _ in range(PROCESSES))
    status = query_status(url)
    server.kill()
    print(f"{backend}, batches up to {max_batch}: {rate:,.0f} calls/s, mean batch {status['mean_batch']:.1f}")
    return rate


def unserved(backend: Any, calls: int, cells: int) -> float:
    cases = [draw(seed, cells) for seed in range(calls)]
    jobs = [Job(backend.load(e), x, np.zeros(e.output_shape(x), np.float32)) for e, x in cases]
    seconds = []
    for _ in range(30):
        start = perf_counter()
        backend.evaluate(jobs)
        seconds.append(perf_counter() - start)
    return calls * cells / float(np.median(seconds))


if __name__ == "__main__":
    eager, _, fused = served("eager", 1), served("cuda", 1), served("cuda", 256)
    print(
        f"{PROCESSES * CONNECTIONS} clients, {CELLS} cells a call: {fused / eager:.1f} times as fast as eager"
    )
    backends = {name: BACKENDS[name](0) for name in ("eager", "cuda")}
    print(backends["cuda"].device, "with no network, in million cells a second")
    for calls, cells in (1, CELLS), (64, CELLS), (1, 4096), (1, 1 << 20):
        rates = (f"{name} {unserved(backend, calls, cells) / 1e6:.1f}" for name, backend in backends.items())
        print(f"  {calls} x {cells} cells:", ", ".join(rates))
