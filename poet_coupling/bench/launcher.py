"""Starting each run as a job of its own, so that it pays for its start-up and imports."""

import ctypes
import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from poet_coupling.errors import InputError, RunError
from poet_coupling.parallel import World

NAAPOET = (sys.executable, "-P", "-c", "from poet_coupling.cli import main; main()")
# What mpirun tells a rank about its job. A new mpirun would take it for its own.
_RANK_VARIABLES = (
    *("PMI_", "PMIX_", "PRTE_", "HYDI_", "MPI_LOCAL", "MV2_COMM_WORLD_", "OMPI_COMM_WORLD_"),
    *("OMPI_UNIVERSE_SIZE", "OMPI_APP_CTX_", "OMPI_MCA_ess", "OMPI_MCA_orte_", "OMPI_MCA_pmix"),
)
_PR_SET_PDEATHSIG = 1


class StoppedError(RunError):
    """The user or the batch system ended the benchmark."""


class Launcher:
    """Runs naapoet behind `words`, such as `mpirun -n 8`. With no words, it runs alone."""

    def __init__(self, words: Sequence[str] = ()) -> None:
        self.words = list(words)
        self._environment = {k: v for k, v in os.environ.items() if not k.startswith(_RANK_VARIABLES)}
        self._environment["PYTHONIOENCODING"] = "utf-8"
        self.ranks = self._count_ranks() if words else 1

    def run(self, arguments: Sequence[str], log: Path, with_naa_spec: bool = False) -> None:
        """Run to the end, with all output in `log`. A failure raises with the run's own last words."""
        environment = self._environment | ({} if with_naa_spec else {"NAA_SPEC": ""})
        command = [*self.words, *NAAPOET, *arguments]
        with log.open("wb") as file, _child(command, environment, stdout=file, stderr=file) as job:
            status = job.wait()
        if status:
            lines = log.read_text("utf-8", errors="replace").strip().splitlines() or [
                f"Exit status {status}."
            ]
            cause = next((line for line in lines if line.startswith("naapoet: ")), lines[-1])
            failure = InputError if status == 2 else RunError
            raise failure(f"{cause.removeprefix('naapoet: ')} (see {log})")

    @contextmanager
    def serving(self, arguments: Sequence[str]) -> Iterator[str]:
        """The URL of a software NAA on loopback, which ends with the block."""
        command = [*NAAPOET, "serve", "--listen", "tcp://127.0.0.1:0", *arguments]
        with _child(command, self._environment, stdout=subprocess.PIPE, encoding="utf-8") as server:
            assert server.stdout
            if not (url := server.stdout.readline().strip()):
                raise RunError(f"`naapoet serve {shlex.join(arguments)}` did not start.")
            yield url

    def _count_ranks(self) -> int:
        remedy = "Give the words that you would put before `naapoet run`, such as 'mpirun -n 8'."
        try:
            answer = subprocess.run(
                [*self.words, sys.executable, "-c", "print('<rank>')"],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                env=self._environment,
                encoding="utf-8",
                errors="replace",
            )
        except OSError as error:
            raise InputError(f"--launcher: {self.words[0]}: {error.strerror}. {remedy}") from error
        if answer.returncode or "<rank>" not in answer.stdout:
            said = answer.stderr.strip().partition("\n")[0]
            raise InputError(f"--launcher: `{shlex.join(self.words)}` started no rank ({said}). {remedy}")
        return answer.stdout.count("<rank>")


def launcher_for(world: World, text: str | None) -> Launcher | None:
    """The launcher that `text` names, or one like that of this job. Ranks but the first get none, and leave.

    MPI cannot be started twice in a process, and idle ranks would spin. So the job itself runs nothing.
    """
    try:
        words = shlex.split(text or "")
    except ValueError as error:
        raise InputError(f"--launcher: {error}. Quote it as you would for a shell.") from error
    if world.size > 1:
        hosts = set(world.texts(socket.gethostname()))
        cores = {core for mine in world.texts(json.dumps(_cores())) for core in json.loads(mine)}
        if not words and (len(hosts) > 1 or "SLURM_STEP_ID" in os.environ):
            raise InputError(
                "Across nodes or under srun, start `naapoet bench` once, and let it start the ranks: "
                "give --launcher srun, or --launcher 'mpirun -n 64'."
            )
        sys.modules["mpi4py.MPI"].Finalize()
        if world.rank > 0:
            return None
        if cores:
            psutil.Process().cpu_affinity(sorted(cores))
        beside_python = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
        words = words or [shutil.which("mpirun", path=beside_python) or "mpirun", "-n", str(world.size)]
    return Launcher(words)


def _cores() -> list[int]:
    process = psutil.Process()
    return process.cpu_affinity() if hasattr(process, "cpu_affinity") else []


@contextmanager
def _child(command: list[str], environment: dict[str, str], **options: Any) -> Iterator[subprocess.Popen]:
    """A process that is ended when the block is left early or, on Linux, when this process is killed."""
    if sys.platform == "linux":
        options["preexec_fn"] = partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, int(signal.SIGTERM))
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, env=environment, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def stoppable() -> Iterator[None]:
    """Turn SIGTERM and Ctrl-C into StoppedError, so that the run under way can write its checkpoint."""

    def stop(number: int, _frame: object) -> None:
        raise StoppedError(f"Stopped by {signal.Signals(number).name}. The same command goes on from here.")

    replaced = {number: signal.signal(number, stop) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        yield
    finally:
        for number, handler in replaced.items():
            signal.signal(number, handler)
