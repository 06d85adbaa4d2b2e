"""What a site can tell naapoet about its power, in the TOML file that NAAPOET_ENERGY names."""

import os
import tomllib
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Literal

from naa_offload.errors import NaaError

VARIABLE = "NAAPOET_ENERGY"


class _Table:
    __pydantic_config__ = {"extra": "forbid", "allow_inf_nan": False}  # noqa: RUF012


@dataclass(frozen=True)
class PowerModel(_Table):
    """Stands in where no meter can be read: E = core_idle_w * wall time + core_active_w * CPU time a process.

    The defaults are round figures, not measurements: 10 W for a busy server core with its share of memory.
    """

    core_active_w: float = 7.0
    core_idle_w: float = 3.0
    gpu_w: float = 250.0
    gpu_idle_w: float = 60.0
    fpga_w: float = 75.0


@dataclass(frozen=True)
class PowerLog(_Table):
    """An external meter's CSV. It covers the whole `job`, or a further `device` such as an FPGA."""

    name: str
    file: Path
    covers: Literal["job", "device"]


@dataclass(frozen=True)
class EnergySettings(_Table):
    """`idle_w` holds measured idle power by kind (cpu, dram, gpu, node) or by a power log's name."""

    model: PowerModel = PowerModel()
    idle_w: dict[str, float] = field(default_factory=dict)
    power_log: tuple[PowerLog, ...] = ()
    powercap: Path = Path("/sys/class/powercap")


def load_settings() -> EnergySettings:
    """The settings that NAAPOET_ENERGY names, or the defaults. A faulty file raises NaaError."""
    if not os.environ.get(VARIABLE):
        return EnergySettings()
    from pydantic import TypeAdapter, ValidationError

    path = Path(os.environ[VARIABLE])
    try:
        settings = TypeAdapter(EnergySettings).validate_python(tomllib.loads(path.read_text("utf-8-sig")))
    except ValidationError as error:
        first = error.errors()[0]
        cause = "is no known key" if first["type"] == "unexpected_keyword_argument" else first["msg"]
        raise _fault(path, f"{'.'.join(map(str, first['loc']))}: {cause}") from error
    except (OSError, ValueError) as error:
        raise _fault(path, str(error)) from error
    for table, entries in (("model", asdict(settings.model)), ("idle_w", settings.idle_w)):
        for key, watts in entries.items():
            if watts < 0:
                raise _fault(path, f"{table}.{key}: is negative")
    folder = path.absolute().parent
    logs = tuple(replace(log, file=folder / log.file) for log in settings.power_log)
    return replace(settings, power_log=logs, powercap=folder / settings.powercap)


def _fault(path: Path, cause: str) -> NaaError:
    return NaaError(f"{path}: {cause}. Correct the file, or unset {VARIABLE}")
