"""What the protocol promises, on whichever link the servers listen."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import psutil
import pytest

from naa_offload import CallError, NaaError, create, query_status

pytestmark = pytest.mark.links

ADD_ONE, ADD_TWO, NOTHING, GATE, REPORT, FAIL = 1, 2, 3, 40, 41, 43


def filled(size, value=0):
    return np.full(size, value, np.uint8)


def call(handle, *arguments, **options):
    handle.invoke(*arguments, **options)
    return handle.wait()


def test_each_kind_of_region(naa):
    once, source, both, result = filled(16, 10), filled(5000, 20), filled(3, 30), filled(256, 40)
    source.flags.writeable = False
    with create(ADD_ONE, [once, source, both], [once, both, result], single_send=[once], url=naa) as handle:
        assert call(handle).bytes_received == 256
        assert [set(array) for array in (once, source, both, result)] == [{11}, {20}, {31}, {1}]
        once[:] = both[:] = 100
        call(handle, code=ADD_TWO)
        assert [set(array) for array in (once, source, both, result)] == [{13}, {20}, {102}, {3}]


def test_a_shortened_input_leaves_the_rest(naa):
    data = filled(8, 5)
    with create(NOTHING, [data], [data], url=naa) as handle:
        call(handle)
        data[:] = 9
        call(handle, lengths={0: 3})
    assert data.tolist() == [9, 9, 9, 5, 5, 5, 5, 5]


def test_calls_with_nothing_to_send_or_return(naa):
    data = filled(4)
    with create(ADD_ONE, [data], single_send=[data], url=naa) as handle:
        assert [call(handle).bytes_received for _ in range(2)] == [0, 0]
    with create(ADD_ONE, [], [data], url=naa) as handle:
        call(handle)
    assert set(data) == {1}


def test_thirty_two_regions(naa):
    regions = [filled(k + 1, k) for k in range(32)]
    with create(ADD_ONE, regions, regions, url=naa) as handle:
        for _ in range(5):
            call(handle)
    assert [set(region) for region in regions] == [{k + 5} for k in range(32)]


def test_regions_larger_than_any_buffer_on_the_way(naa):
    data = np.random.default_rng(0).integers(0, 256, (3, 2_000_001), np.uint8)
    expected = data + 2
    with create(ADD_TWO, [data], [data], url=naa, timeout=60) as handle:
        call(handle)
    assert np.array_equal(data, expected)


def test_user_bytes_scratch_and_statuses(naa):
    total = np.zeros(1, "<u4")
    with create(REPORT, [], [total], scratch=[4], url=naa) as handle:
        call(handle, 0xABCDEF)
        for arguments, status in ({"user": 0x55}, 0x55), ({"code": 99}, 0x10), ({"code": 16}, 0x11):
            with pytest.raises(CallError, match=naa) as caught:
                call(handle, **arguments)
            assert caught.value.status == status
        call(handle, 0x100)
    assert total[0] == 0xABCDEF + 0x100


def test_every_bit_of_a_reply_counts(naa):
    with create(FAIL, [filled(1)], url=naa) as handle:
        for bit in range(8, 32):
            with pytest.raises(CallError, match=f"{1 << bit:#010x}") as caught:
                call(handle, 1 << bit - 8)
            assert (caught.value.immediate, caught.value.status) == (1 << bit, 1 << bit - 8)


def test_a_call_is_asynchronous(naa, tmp_path, eventually):
    gate = tmp_path / "gate"
    with create(GATE, [np.frombuffer(bytearray(bytes(gate)), np.uint8)], url=naa) as handle:
        with pytest.raises(RuntimeError, match="no call is in flight"):
            handle.wait()
        handle.invoke()
        assert not handle.test()
        with pytest.raises(RuntimeError, match="a call is in flight"):
            handle.invoke()
        gate.touch()
        eventually(handle.test)
        assert handle.wait() == handle.wait() == (0, 0)
    with pytest.raises(NaaError, match="finalized"):
        handle.invoke()


def test_calls_back_to_back(naa):
    data = filled(1024)
    with create(ADD_ONE, [data], [data], url=naa) as handle:
        for _ in range(2000):
            call(handle)
    assert set(data) == {2000 % 256}


def test_sixty_four_clients_get_their_own_answers(naa):
    regions = [filled(100 + k, k) for k in range(64)]
    with ExitStack() as stack, ThreadPoolExecutor(8) as pool:
        opened = pool.map(lambda data: create(ADD_ONE, [data], [data], url=naa, timeout=60), regions)
        handles = [stack.enter_context(handle) for handle in opened]
        for _ in range(3):
            for handle in handles:
                handle.invoke()
            for handle in handles:
                handle.wait()
    assert [set(region) for region in regions] == [{k + 3} for k in range(64)]


def test_limits_then_a_hang_then_death(serve, eventually):
    """One server for all three, since each takes long to start under emulation."""
    url, server = serve("--max-clients", 4, "--max-region-mib", 1, "--max-memory-mib", 2)

    def descriptors():
        return psutil.Process().num_fds(), psutil.Process(server.pid).num_fds()

    def refused(reason, *sizes):
        with pytest.raises(NaaError, match=f"{url}.*{reason}"):
            create(NOTHING, [filled(size) for size in sizes], url=url)

    def wait_for_clients(count):
        def settled():
            length = call(watcher).bytes_received
            return json.loads(text[:length].tobytes())["clients"] == count

        eventually(settled)

    text = filled(4096)
    watcher = create(127, [], [text], url=url)
    wait_for_clients(0)
    before = descriptors()
    refused("out of memory", 2**20 + 1)
    wait_for_clients(0)
    with create(NOTHING, [filled(2**20)], url=url), create(NOTHING, [filled(1)], url=url):
        refused("out of memory", 2**19, 2**19)
        wait_for_clients(2)
        with create(NOTHING, [filled(1)], url=url):
            refused("server is full", 1)
    wait_for_clients(0)
    eventually(lambda: all(np.less_equal(descriptors(), before)))
    assert query_status(url)["memory_bytes"] == len(text) + 2**15  # the status calls' own regions
    watcher.finalize()

    with create(NOTHING, [filled(1)], url=url) as first, create(NOTHING, [filled(1)], url=url) as second:
        server.send_signal(signal.SIGSTOP)
        os.waitpid(server.pid, os.WUNTRACED)
        first.invoke()
        with pytest.raises(NaaError, match=r"no answer came within 0\.1 s"):
            first.wait(0.1)
        with pytest.raises(NaaError, match="no answer came in time"):
            create(NOTHING, [filled(1)], url=url, timeout=0.3)
        second.invoke()
        server.kill()
        with pytest.raises(NaaError, match=r"closed by the other side|operation failed"):
            second.wait(600)
    server.wait()
    refused("Check that an NAA listens there", 1)


@pytest.mark.parametrize(
    ("inputs", "outputs", "complaint"),
    [
        ([np.zeros((4, 4))[:, 0]], [], "C-contiguous"),
        ([np.zeros(2, object)], [], "of numbers"),
        ([], [np.frombuffer(b"text", np.uint8)], "writeable"),
        ([np.zeros(0)], [], "holds 1 to"),
        ([filled(1) for _ in range(33)], [], "1 to 32 regions"),
        ([], [], "1 to 32 regions"),
    ],
)
def test_unfit_arrays_are_refused(naa, inputs, outputs, complaint):
    with pytest.raises(ValueError, match=complaint):
        create(NOTHING, inputs, outputs, url=naa)
