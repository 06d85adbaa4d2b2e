"""Who may use an NAA on loopback."""

import os
import socket
import threading
from contextlib import closing
from time import monotonic

import pytest

from naa_offload import NaaError, local_naa, query_status
from naa_offload.inference.interface import open_inference
from naa_offload.links import Address, connect, listen
from naa_offload.links.owner import is_same_user


def test_a_local_naa_admits_only_those_who_have_its_url(monkeypatch):
    monkeypatch.setenv("NAA_TOKEN", "that of another server")
    with local_naa() as url:
        assert query_status(url)["cells"] == 0
        address = str(Address.parse(url))
        for guess in (address, address.replace("://", "://0123@")):
            with pytest.raises(NaaError, match="token was refused"):
                query_status(guess)


def test_no_message_or_account_shows_a_local_token(draw):
    messages = []
    with local_naa() as url:
        inference = open_inference([url], 0, messages.append)
    with closing(inference):
        inference.submit(*draw(0, 3)).result()
    with pytest.raises(NaaError) as malformed:
        Address.parse(url + "/x")
    token = url.removeprefix("tcp://").partition("@")[0]
    assert len(token) == 32
    assert len(messages) == 1
    assert token not in f"{messages} {inference.statuses} {malformed.value}"


@pytest.mark.parametrize("token", ["", "shared"])
def test_other_users_need_a_shared_token(monkeypatch, token):
    monkeypatch.setenv("NAA_TOKEN", token)
    listener = listen(Address.parse("tcp://127.0.0.1:0"))

    def admit_one():
        with closing(listener._socket), closing(listener.accept()) as link:
            link.open(monotonic() + 30)

    def apply():
        with closing(connect(listener.address, monotonic() + 30)) as link:
            link.open(monotonic() + 30)

    (server := threading.Thread(target=admit_one, daemon=True)).start()
    other_user = os.geteuid() + 1
    monkeypatch.setattr(os, "geteuid", lambda: other_user)
    if not token:
        with pytest.raises(NaaError, match=r"only the user who started it.*NAA_TOKEN"):
            apply()
        other_user -= 1
    apply()
    server.join()


def test_a_peer_that_has_closed_is_nobodys():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with socket.create_connection(listener.getsockname()):
            connection = listener.accept()[0]
            assert is_same_user(connection)
        with connection:
            assert not is_same_user(connection)
