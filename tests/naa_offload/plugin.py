"""Kernels that the tests load into a server."""

import time
from pathlib import Path

from naa_offload import ArrayKernel, Kernel


class Gate(Kernel):
    """Holds the instance until the file named in region 0 exists."""

    def run(self, calls):
        for call in calls:
            path = Path(call.regions[0].tobytes().decode())
            path.with_suffix(".entered").touch()
            while not path.exists():
                time.sleep(0.01)


class Report(Kernel):
    """Copies the user bytes to region 0 by way of scratch memory, or ends with them as its status."""

    def run(self, calls):
        for call in calls:
            if call.user < 0x80:
                call.status = call.user
            else:
                call.scratch[0].view("<u4")[0] += call.user
                call.regions[0][:4] = call.scratch[0][:4]


class Fail(Kernel):
    """Ends with all three user bytes as its status."""

    def run(self, calls):
        for call in calls:
            call.status = call.user


def mix(source, target):
    """An update whose result depends on the order of calls."""
    if (source < 0).any():
        raise ArithmeticError("negative")
    target[:] = (3 * target + source.reshape(len(source), -1).sum(axis=1)[:, None]) % 1009


KERNELS = {40: Gate(), 41: Report(), 42: ArrayKernel(mix), 43: Fail()}
