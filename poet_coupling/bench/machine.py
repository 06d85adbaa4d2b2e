"""The machine and the software that a benchmark ran on."""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

import psutil

_PACKAGES = ("naapoet", "phreeqc", "numba", "torch")


def describe_machine() -> dict[str, str]:
    cpuinfo = Path("/proc/cpuinfo")
    described = cpuinfo.read_text("utf-8") if cpuinfo.exists() else ""
    named = re.search(r"^model name\s*: (.*)", described, re.MULTILINE)
    versions = [f"Python {platform.python_version()}", *(f"{name} {version(name)}" for name in _PACKAGES)]
    return {
        "processor": f"{named[1] if named else platform.machine()}, {os.cpu_count()} logical cores",
        "memory": f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
        "system": platform.platform(),
        "software": ", ".join(versions),
    }
