"""The energy of a job step's nodes, from Slurm's accounting."""

import os
import subprocess
import threading
import time

from naa_offload.energy.meter import UnreadableError, is_possible

SHORTEST_RUN_S = 300.0  # ten of Slurm's usual 30 s sampling intervals
TIMEOUT_S = 10.0
MOST_NODE_WATTS = 20_000.0


class SlurmMeter:
    """Asks `sstat` at the start and at the end only, since every call loads Slurm's controller."""

    def __init__(self) -> None:
        self._step = os.environ.get("SLURM_STEP_ID", "batch")
        self._started = time.monotonic()
        self._first: float | UnreadableError = UnreadableError("Slurm: this is no Slurm job.")
        self._asking = threading.Thread(target=self._ask_first, daemon=True)
        self._asking.start()

    def joules(self, nodes: int) -> float:
        """The energy, since this meter was made, of a run on so many nodes."""
        if "SLURM_JOB_ID" in os.environ and time.monotonic() - self._started < SHORTEST_RUN_S:
            raise UnreadableError(f"Slurm: it samples too seldom for a run of under {SHORTEST_RUN_S:.0f} s.")
        self._asking.join()
        if isinstance(self._first, UnreadableError):
            raise self._first
        if nodes > 1 and self._step == "batch":
            raise UnreadableError("Slurm: the batch step covers one node only. Start the run with srun.")
        used = self._ask() - self._first
        if not is_possible(used, time.monotonic() - self._started, nodes * MOST_NODE_WATTS):
            raise UnreadableError(f"Slurm: its counter moved by {used:.4g} J. It was reset, or is faulty.")
        if not used:
            raise UnreadableError(
                "Slurm: it records no energy here (see AcctGatherEnergyType in slurm.conf)."
            )
        return used

    def _ask_first(self) -> None:
        try:
            if "SLURM_JOB_ID" in os.environ:
                self._first = self._ask()
        except UnreadableError as error:
            self._first = error

    def _ask(self) -> float:
        step = f"{os.environ['SLURM_JOB_ID']}.{self._step}"
        command = ["sstat", "--noheader", "--parsable2", "--format=ConsumedEnergyRaw", f"--jobs={step}"]
        try:
            answer = subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
                encoding="utf-8",
                timeout=TIMEOUT_S,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise UnreadableError(f"Slurm: {error}.") from error
        figure = answer.stdout.strip()
        if not figure.isdecimal() or int(figure) >= 2**63:  # "no value" is just below 2**64
            raise UnreadableError(f"Slurm: sstat gave no energy for step {step}. {answer.stderr}".strip())
        return float(figure)
