import subprocess
import sys

import psutil
import pytest

from naa_offload import NaaError, local_naa, query_status


def server_of(parent):
    (child,) = (c for c in parent.children() if "naa_offload.server" in c.cmdline())
    return child


def test_it_serves_without_the_launcher_and_stops_after_an_error(monkeypatch):
    monkeypatch.setenv("PMI_FD", "9")
    monkeypatch.setenv("OMPI_COMM_WORLD_RANK", "0")
    with pytest.raises(ZeroDivisionError), local_naa() as url:  # noqa: PT012
        server = server_of(psutil.Process())
        assert query_status(url)["cells"] == 0
        assert not {"PMI_FD", "OMPI_COMM_WORLD_RANK"} & set(server.environ())
        raise ZeroDivisionError
    assert not server.is_running()
    with pytest.raises(NaaError, match=url.partition("@")[2]):
        query_status(url)


def test_it_sleeps_while_idle_and_dies_with_its_parent(eventually):
    code = "import naa_offload\nwith naa_offload.local_naa() as url: print(url, flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as parent:
        parent.stdout.readline()
        server = server_of(psutil.Process(parent.pid))
        eventually(lambda: server.cpu_percent(0.3) == 0 and server.status() == psutil.STATUS_SLEEPING)
        parent.kill()
    eventually(lambda: not server.is_running() or server.status() == psutil.STATUS_ZOMBIE)
