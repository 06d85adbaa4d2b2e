"""The machine and the software that a benchmark ran on."""

import os
import platform
import re
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import psutil

_PACKAGES = ("naapoet", "phreeqc", "numba", "torch")


def describe_machine() -> dict[str, str]:
    versions = [f"Python {platform.python_version()}", *(f"{name} {version(name)}" for name in _PACKAGES)]
    return {
        "processor": f"{_processor()}, {os.cpu_count()} logical cores",
        "memory": f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
        "system": platform.platform(),
        "software": ", ".join(versions),
    }


def _processor() -> str:
    """Only Linux gives the model's name."""
    with suppress(OSError):
        if named := re.search(r"(?m)^model name\s*: (.*)", Path("/proc/cpuinfo").read_text("utf-8")):
            return named[1]
    return platform.processor() or platform.machine()
