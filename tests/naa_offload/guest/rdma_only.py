"""What only RDMA can show. Pytest collects this file in the guest alone, where it is named."""

import os
from contextlib import closing

import numpy as np
import pytest

from naa_offload import NaaError, create
from naa_offload.inference.interface import open_inference
from naa_offload.links import Address, listen

pytestmark = pytest.mark.links


def test_naa_spec_and_local_ip(naa, monkeypatch, draw):
    _, host, port = Address.parse(naa)
    monkeypatch.setenv("NAA_SPEC", f"{host}:{port}:1:1,{host}:{port}:16:2")
    monkeypatch.setenv("NAA_LOCAL_IP", host)
    data = np.zeros(3, np.uint8)
    for _ in range(2):  # finalizing frees the entry
        with create(1, [data], [data]) as handle:
            handle.invoke()
            handle.wait()
    assert set(data) == {2}

    inference = open_inference([], 0, pytest.fail)
    inference.submit(*draw(0, 5)).result()
    inference.close()
    assert inference.offloaded_cells == 5

    monkeypatch.setenv("NAA_SPEC", f"{host}:{port}:17:2,{host}:{port}:1:1")
    with closing(open_inference([], 0, pytest.fail)) as inference:
        assert inference.bits == 16

    monkeypatch.setenv("NAA_LOCAL_IP", "192.0.2.2")
    with pytest.raises(NaaError, match=r"from NAA_LOCAL_IP=192\.0\.2\.2"):
        create(1, [data])


def test_the_connection_has_the_ack_timeout_and_ecn_of_the_reference(naa):
    address_vector, timeout = 1 << 7, 1 << 9
    with create(3, [np.zeros(1)], url=naa) as handle:
        attributes, _ = handle._link._pair.query(address_vector | timeout)
        assert (attributes.timeout, attributes.ah_attr.traffic_class) == (12, 0x02)


def test_a_low_locked_memory_limit_gets_a_remedy(naa):
    data = np.zeros(16 << 20, np.uint8)
    create(3, [data], url=naa).finalize()
    os.seteuid(65534)  # root is exempt from the guest's limit of 8 MiB
    try:
        with pytest.raises(NaaError, match="ulimit -l"):
            create(3, [data], url=naa)
    finally:
        os.seteuid(0)


def test_an_address_with_no_device_gets_a_remedy():
    with pytest.raises(NaaError, match="rdma link"):
        listen(Address("rdma", "192.0.2.2", 0))
