"""Joining the job that mpirun or srun started, and ending it when a rank fails."""

import os
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from poet_coupling.errors import InputError, RunError
from poet_coupling.parallel.world import World

_SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")
_RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "MV2_COMM_WORLD_RANK", "PMIX_RANK", "SLURM_PROCID")
_UNMAPPED = "failed to map segment"  # the loader's words for a library that does not fit, as torch may not
PATIENCE_S = 10.0  # for the other ranks to meet the same error


def is_spokesman() -> bool:
    """Whether this process prints what all ranks have to say. The launcher tells, even if MPI is unusable."""
    return _first_set(_RANK_VARIABLES, 0) == 0


@contextmanager
def ending_together() -> Iterator[None]:
    """Let an error leave the block only if it does so on every rank."""
    try:
        try:
            yield
        except (MemoryError, ImportError, OSError) as error:
            if not (isinstance(error, MemoryError) or _UNMAPPED in str(error)):
                raise
            raise RunError(
                f"Out of memory{f' ({error})' * bool(str(error))}. Use fewer cells, or give the job more "
                "memory or more nodes; --resume goes on from the last checkpoint."
            ) from error
    except (Exception, KeyboardInterrupt) as error:
        abort_unless_shared(error)
        raise


def abort_unless_shared(error: BaseException) -> None:
    """Return if every rank has come here with an InputError or RunError.

    Otherwise print the error and end all ranks, which would wait for this one for ever.
    """
    has_joined = _failure_channel.cache_info().currsize
    if not has_joined or (ranks := _failure_channel()).size == 1:
        return
    is_explained = isinstance(error, InputError | RunError)
    if not (is_explained and _all_ranks_fail()):
        told = f"naapoet: rank {ranks.rank}: {error}" if is_explained else traceback.format_exc()
        print(told, file=sys.stderr, flush=True)
        status = 2 if isinstance(error, InputError) else 1
        sys.modules["mpi4py.MPI"].COMM_WORLD.Abort(status)
        os._exit(status)  # MPICH returns, and leaves the rest to its launcher


def join_job() -> World:
    """The ranks that the launcher started. A process started alone does not load MPI."""
    launched = _first_set(_SIZE_VARIABLES, 1)
    if launched == 1 and "PMIX_RANK" not in os.environ:
        return World()
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"{launched} ranks were started, but no MPI library loads ({str(error).splitlines()[0]}). "
            "Load your cluster's MPI module, or run `pip install mpich` and use the mpirun that it brings."
        ) from error
    if MPI.COMM_WORLD.size < launched:
        raise InputError(
            f"The launcher started {launched} ranks, but MPI sees {MPI.COMM_WORLD.size}: the launcher does "
            f"not belong to the MPI library in use ({MPI.get_vendor()[0]}), so each copy would run alone. "
            "Use that library's mpirun, or the matching --mpi option of srun."
        )
    _failure_channel()
    return World(MPI.COMM_WORLD)


@cache
def _failure_channel() -> Any:
    """A communicator that only failing ranks use, so that theirs meets no other collective call."""
    return sys.modules["mpi4py.MPI"].COMM_WORLD.Dup()


def _all_ranks_fail() -> bool:
    arrival, deadline = _failure_channel().Ibarrier(), time.monotonic() + PATIENCE_S
    while not arrival.Test():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.001)
    return True


def _first_set(variables: tuple[str, ...], default: int) -> int:
    return next((int(os.environ[name]) for name in variables if name in os.environ), default)
