"""`naapoet doctor`."""

import platform


def doctor() -> None:
    """Show which of MPI, RDMA, a GPU, energy meters and FPGA tools work here, and how to get the others."""
    from importlib.metadata import version

    from poet_coupling.reports.machine import PROBES

    packages = ", ".join(f"{name} {version(name)}" for name in ("naapoet", "phreeqc", "torch"))
    print(f"{packages}, Python {platform.python_version()}")
    print("A run on one core needs none of the following.")
    for name, probe in PROBES.items():
        works, detail = probe()
        print(f"{name:<11} {'ok' if works else 'missing':<8} {detail.rstrip('.')}.", flush=True)
