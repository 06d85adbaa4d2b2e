import numba
import pytest

from poet_coupling.parallel import World
from poet_coupling.reports import Accounts
from poet_coupling.reports.compiling import NOTICE


def kernel(module, callee=None):
    function = (lambda x: callee(x) + 1) if callee else (lambda x: x + 1)
    function.__module__ = module
    return numba.njit(function)


def test_compiling_is_told_once_and_booked_as_start_up(capsys):
    outer = kernel("surrogates.state.extents", kernel("surrogates.state.extents"))
    with Accounts(World()) as accounts:
        with accounts.phase("inference"):
            assert (outer(1), outer(1.5)) == (3, 3.5)
        summary = accounts.summary()
    assert capsys.readouterr().err == NOTICE + "\n"
    assert summary["compile_s"] > 0
    assert summary["phases_s"]["other"] >= 0.99 * summary["compile_s"] > summary["phases_s"]["inference"]


def test_a_users_kernels_are_left_alone(capsys):
    with Accounts(World()) as accounts:
        assert kernel(__name__)(1) == 2
        assert accounts.summary()["compile_s"] == pytest.approx(0)
    assert capsys.readouterr().err == ""
