"""How much more memory this process may take, by each thing that limits it."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil

from poet_coupling.errors import InputError

LEAST_ADDRESS_SPACE = 0.8e9
MEMBERSHIP, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")

# By the controller that a line of MEMBERSHIP names: the limit, the use, and the cache that counts as used.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", ("active_file", "inactive_file")),
    "memory": (
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
}


def free_on_node() -> float:
    """For all of the job's ranks on this node. Containers and Slurm set their limits through cgroups."""
    return min([psutil.virtual_memory().available, *_free_in_cgroups()])


def free_in_process() -> float:
    """Under `ulimit -v` and `ulimit -d`, on systems that enforce them."""
    if not hasattr(psutil, "RLIMIT_AS"):
        return float("inf")
    process = psutil.Process()
    used = process.memory_info()
    limits = (
        (process.rlimit(psutil.RLIMIT_AS)[0], used.vms),
        (process.rlimit(psutil.RLIMIT_DATA)[0], used.data),
    )
    return min(
        (limit - taken for limit, taken in limits if limit != psutil.RLIM_INFINITY), default=float("inf")
    )


def refuse_small_address_space() -> None:
    """Call it before loading the numerical libraries: short of addresses, they abort or never return."""
    limit = psutil.Process().rlimit(psutil.RLIMIT_AS)[0] if hasattr(psutil, "RLIMIT_AS") else 0
    if 0 < limit < LEAST_ADDRESS_SPACE:
        raise InputError(
            f"ulimit -v allows {limit / 1e9:.2f} GB of memory, and the libraries alone need "
            f"{LEAST_ADDRESS_SPACE / 1e9:g} GB. Raise it."
        )


def _free_in_cgroups() -> Iterator[int]:
    for line in _text(MEMBERSHIP).splitlines():
        _, controller, member = line.split(":", 2)
        if controller not in _CGROUP_FILES:
            continue
        limit_file, use_file, caches = _CGROUP_FILES[controller]
        group = PurePosixPath(member.lstrip("/"))
        for folder in (CGROUPS / controller / level for level in (group, *group.parents)):
            limit, used = _text(folder / limit_file), _text(folder / use_file)
            if limit.isdecimal() and used.isdecimal():
                figures = dict(map(str.split, _text(folder / "memory.stat").splitlines()))
                yield int(limit) - int(used) + sum(int(figures.get(name, 0)) for name in caches)


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8").strip()
    except OSError:
        return ""
