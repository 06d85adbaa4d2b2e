import signal
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from naa_offload import CallError, NaaError, create, query_status
from naa_offload.inference.interface import open_inference
from naa_offload.network import Ensemble, evaluate
from naa_offload.protocol.inference import NEW_WEIGHTS, decode_weights, encode_weights

FORMAT_1 = bytes.fromhex(
    "4e414157 0100 0100 0100  0200 0100" + "0000" * 7 + "00000000  0000803f 00000040 000040c0"
)


def check(inference, ensemble, inputs):
    outputs = inference.submit(ensemble, inputs).result()
    np.testing.assert_array_equal(outputs, evaluate(ensemble, inputs), strict=True)
    return outputs


@pytest.mark.links
@pytest.mark.compiles
def test_changing_ensembles_and_batches(naa, draw):
    before, sizes = query_status(naa)["cells"], [3, 0, 1, 20_000, 7]
    with closing(open_inference([naa], 0, pytest.fail)) as inference:
        for seed, widths in enumerate([(10, 20, 20, 4), (10, 20, 20, 4), (3, 70, 70, 1)]):
            ensemble, inputs = draw(seed, max(sizes), widths)
            kept = [check(inference, ensemble, inputs[:, :cells]) for cells in sizes]
            assert np.array_equal(kept[0], kept[3][..., :3])
    assert inference.offloaded_cells == query_status(naa)["cells"] - before == 3 * sum(sizes)


def test_weights_travel_only_when_they_change(naa, draw, monkeypatch):
    sent = []
    monkeypatch.setattr(
        "naa_offload.inference.remote.encode_weights", lambda e: sent.append(e) or encode_weights(e)
    )
    (first, inputs), (second, _) = draw(0, 9), draw(1, 9)
    with closing(open_inference([naa], 0, pytest.fail)) as inference:
        for ensemble in first, first, second, second, first:
            check(inference, ensemble, inputs)
    assert sent == [first, second, first]


@pytest.mark.parametrize(("urls", "offloaded"), [([], 0), (["local"], 1_000_000)])
def test_a_million_cells(draw, monkeypatch, urls, offloaded):
    monkeypatch.delenv("NAA_SPEC", raising=False)
    with closing(open_inference(urls, 0, pytest.fail)) as inference:
        check(inference, *draw(0, 1_000_000, (4, 4, 2), 2))
    assert inference.offloaded_cells == offloaded


def test_jobs_see_nothing_of_each_other(naa, draw):
    jobs = [(open_inference([naa], 0, pytest.fail), *draw(seed, 50)) for seed in range(3)]
    for _ in range(2):
        pending = [inference.submit(ensemble, inputs) for inference, ensemble, inputs in jobs]
        for answer, (_, ensemble, inputs) in zip(pending, jobs, strict=True):
            assert np.array_equal(answer.result(), evaluate(ensemble, inputs))
    for inference, *_ in jobs:
        inference.close()
    regions = np.zeros((3, 1 << 16), np.uint8)
    with create(16, list(regions[:2]), list(regions), url=naa) as newcomer:
        for user in 1, NEW_WEIGHTS:
            newcomer.invoke(user, {0: 0, 1: 0})
            with pytest.raises(CallError, match="invalid arguments"):
                newcomer.wait()
        newcomer.invoke(lengths={0: 0, 1: 0}, code=3)
        newcomer.wait()
    assert not regions.any()


def test_ranks_spread_and_move_to_the_survivor(naa, serve, draw):
    other, messages = serve(), []
    ranks = [open_inference([naa, other.url], rank, messages.append) for rank in range(2)]
    for cells, inference in enumerate(ranks, 5):
        check(inference, *draw(0, cells))
    assert query_status(other.url)["cells"] == 6
    other.process.kill()
    for inference in ranks:
        check(inference, *draw(1, 10))
        inference.close()
    assert [inference.offloaded_cells for inference in ranks] == [15, 16]
    assert len(messages) == 1
    assert f"continues on {naa}" in messages[0]


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP])
def test_a_lost_naa_is_reported_once_and_used_again(serve, draw, eventually, monkeypatch, blow):
    url, server = serve()
    ensemble, inputs = draw(0, 200_000)  # more than the sockets can hold
    with closing(open_inference([url], 0, pytest.fail)) as warming:
        check(warming, ensemble, inputs[:, :1])
    monkeypatch.setenv("NAA_DEADLINE", "0.3")
    monkeypatch.setattr("naa_offload.inference.remote._SECONDS_PER_CELL", 0)
    messages = []
    with closing(open_inference([url], 0, messages.append)) as inference:

        def offloads():
            before = inference.offloaded_cells
            check(inference, ensemble, inputs)
            return inference.offloaded_cells > before

        eventually(offloads)
        server.send_signal(blow)
        assert [offloads(), offloads()] == [False, False]
        if blow == signal.SIGKILL:
            serve(listen=url)
        else:
            server.send_signal(signal.SIGCONT)
        eventually(offloads)
    assert len(messages) == 1
    assert url in messages[0]


@pytest.mark.parametrize(("fault", "complaint"), [("error", "kernel failed"), ("nan", "not finite")])
def test_errors_and_nans_never_reach_the_caller(serve, draw, fault, complaint):
    messages = []
    with closing(open_inference([serve(fault=fault).url], 0, messages.append)) as inference:
        for seed in range(3):
            check(inference, *draw(seed, 40))
    assert inference.offloaded_cells == 0
    assert len(messages) == 1
    assert complaint in messages[0]


def test_a_nan_that_went_in_is_not_the_naas_fault(naa, draw):
    ensemble, inputs = draw(0, 9)
    inputs[2, 3] = np.nan
    with closing(open_inference([naa], 0, pytest.fail)) as inference:
        assert np.isnan(check(inference, ensemble, inputs)[..., 3]).all()


def test_a_distrusted_naa_is_dropped(naa, serve, draw):
    liar, messages = serve(fault="plausible").url, []
    with closing(open_inference([liar, naa], 0, messages.append)) as inference:
        assert (inference.submit(*draw(0, 4)).result() == 0.25).all()
        inference.distrust()
        check(inference, *draw(0, 4))
    assert inference.offloaded_cells == 8
    assert messages == [f"NAA {liar} returned wrong numbers, and is not used again in this run."]


def test_bad_settings_are_named_at_the_start(naa, serve, monkeypatch):
    dead = serve()
    dead.process.kill()
    dead.process.wait()
    for url in dead.url, "localhost:1":
        with pytest.raises(NaaError, match=url):
            open_inference([naa, url], 0, pytest.fail)
    monkeypatch.setenv("NAA_DEADLINE", "1,5")
    with pytest.raises(NaaError, match="NAA_DEADLINE is '1,5'"):
        open_inference([naa], 0, pytest.fail)


def test_weights_in_format_1():
    ensemble = Ensemble((np.array([[[1, 2]]]),), (np.array([[-3]]),))
    assert encode_weights(ensemble).tobytes() == FORMAT_1
    assert decode_weights(np.frombuffer(FORMAT_1, np.uint8)).parameters.tolist() == [[1, 2, -3]]


def test_damaged_weights_are_refused_or_run(naa, draw):
    ensemble, inputs = draw(0, 8, (3, 5, 2), 2)
    sound = encode_weights(ensemble)
    weights, outputs = sound.copy(), np.zeros((2, 2, 8), np.float32)

    @settings(max_examples=300)
    @given(
        st.integers(0, 40), st.binary(min_size=1, max_size=4), st.sampled_from([0, 1, 8, 9, NEW_WEIGHTS - 1])
    )
    def damage(start, noise, cells):
        weights[:] = sound
        weights[start : start + len(noise)] = list(noise)
        handle.invoke(NEW_WEIGHTS | cells)
        try:
            status = handle.wait().immediate
        except CallError as error:
            status = error.status
        assert status in (0, 0x11)

    with create(16, [weights, inputs], [outputs], url=naa) as handle:
        damage()
        weights[:] = sound
        handle.invoke(NEW_WEIGHTS | 8)
        handle.wait()
    assert np.array_equal(outputs, evaluate(ensemble, inputs))
