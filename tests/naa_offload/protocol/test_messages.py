"""The golden vectors are the output of the reference library's own encoders."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from naa_offload import NaaError
from naa_offload.protocol import immediates, mrsp
from naa_offload.protocol.mrsp import Buffer, Flags

ONE_REGION = bytes.fromhex("01 01 0000  0c 00000000000000 00007f1122330000 a1b2c3d4 00000400")
FOUR_REGIONS = bytes.fromhex(
    "01 04 0000"
    "06 01020304052000 00007f1122330000 00001001 00000010"
    "04 01020304053000 00007f1122340000 00001002 00001388"
    "08 01020304055000 00007f1122350000 00001003 00000100"
    "01 01020304050000 0000000000000000 00000000 00002000"
)
REPLY = bytes.fromhex(
    "02 03 0000"
    "0000550000100000 00002001 00000010"
    "0000550000110000 00002002 00001388"
    "0000550000120000 00002003 00000100"
)
BUFFERS = st.builds(Buffer, st.integers(0, 2**64 - 1), st.integers(0, 2**32 - 1), st.integers(1, 2**31))


def test_golden_requests():
    regions = mrsp.lay_out([(Flags.INPUT | Flags.OUTPUT, Buffer(0x7F1122330000, 0xA1B2C3D4, 1024))])
    assert mrsp.encode_request(regions) == ONE_REGION
    parameters = [
        (Flags.INPUT | Flags.SINGLE_SEND, Buffer(0x7F1122330000, 0x1001, 16)),
        (Flags.INPUT, Buffer(0x7F1122340000, 0x1002, 5000)),
        (Flags.OUTPUT, Buffer(0x7F1122350000, 0x1003, 256)),
    ]
    regions = mrsp.lay_out(parameters, scratch=[8192], base=0x01020304050000)
    assert mrsp.encode_request(regions) == FOUR_REGIONS
    assert mrsp.decode_request(FOUR_REGIONS) == regions


def test_golden_reply():
    buffers = [
        Buffer(0x550000100000 + k * 0x10000, 0x2001 + k, size) for k, size in enumerate([16, 5000, 256])
    ]
    assert mrsp.encode_reply(buffers) == REPLY
    assert mrsp.decode_reply(REPLY) == buffers


def test_golden_refusals():
    assert mrsp.encode_refusal(mrsp.Refusal.OUT_OF_MEMORY) == bytes.fromhex("00 01 0000")
    assert mrsp.encode_refusal(mrsp.Refusal.TOO_MANY_REGIONS) == bytes.fromhex("00 03 0000")
    with pytest.raises(NaaError, match="too many regions"):
        mrsp.decode_reply(bytes.fromhex("00 03 beef"))


def test_golden_immediates():
    assert immediates.encode_call(1) == 0x00000081
    assert immediates.encode_call(5, int.from_bytes(b"\xaa\xbb\xcc", "little")) == 0xCCBBAA85
    assert immediates.decode_call(0xCCBBAA85) == (5, 0xCCBBAA)
    with pytest.raises(NaaError, match="client reported a failure"):
        immediates.decode_call(0)


def test_a_status_is_understood_in_any_byte():
    assert immediates.encode_status(0x10) == 0x1000
    statuses = {0: 0, 0x10: 16, 0x1000: 16, 0x1081: 16, 0x10000: 0x100, 0xFF00_1200: 0xFF0012}
    assert {reply: immediates.decode_status(reply) for reply in statuses} == statuses


@pytest.mark.parametrize(("code", "user"), [(0, 0), (128, 0), (1, 1 << 24), (1, -1)])
def test_numbers_are_never_cut_to_fit(code, user):
    with pytest.raises(ValueError, match=r"function codes|user bytes"):
        immediates.encode_call(code, user)


def test_an_address_is_never_cut_to_fit():
    with pytest.raises(ValueError, match="below 2"):
        mrsp.encode_request(mrsp.lay_out([(Flags.INPUT, Buffer(0, 0, 1))] * 2, base=2**56 - 4096))


@given(st.lists(st.tuples(st.sampled_from([0, 4, 6, 8, 12, 14]).map(Flags), BUFFERS), max_size=32))
def test_requests_survive_the_wire(parameters):
    regions = mrsp.lay_out(parameters, scratch=[1])
    assert mrsp.decode_request(mrsp.encode_request(regions)) == regions


@settings(max_examples=300)
@given(
    st.sampled_from([FOUR_REGIONS, REPLY]), st.integers(0, 100), st.integers(0, 30), st.binary(max_size=30)
)
def test_damaged_messages_are_refused_or_read_exactly(message, start, dropped, inserted):
    message = message[:start] + inserted + message[start + dropped :]
    for decode, encode in (mrsp.decode_request, mrsp.encode_request), (mrsp.decode_reply, mrsp.encode_reply):
        with suppress(NaaError):
            assert encode(decode(message)) == message[:2] + b"\0\0" + message[4:]
