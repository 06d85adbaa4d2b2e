"""What a checkpoint holds of a simulation."""

import io
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from poet_coupling.errors import InputError
from poet_coupling.results import write_checkpoint
from poet_coupling.results.checkpoint import Checkpoint, Shared
from poet_coupling.simulation.accelerated import AcceleratedChemistry
from poet_coupling.simulation.simulation import Simulation
from poet_coupling.simulation.twin import Twin
from surrogates.model_file import ModelFileError, read_model, write_model


def save(simulation: Simulation, folder: Path, fingerprint: dict[str, str]) -> None:
    layout, world, accelerated = simulation.layout, simulation.world, simulation.accelerated
    names = [*layout.fields, "rock"]
    columns = dict(zip(names, simulation.columns, strict=True)) | {"exact steps": simulation.exact_steps}
    shared: dict[str, Shared] = {
        "cell steps": simulation.cell_steps,
        "repeats": np.array([simulation.repeats]),
        "tolerance": np.array([accelerated.budget.tolerance if accelerated else 0.0]),
        "largest inventory": simulation.largest_inventory,
        "net inflow": world.sum(simulation.transport.net_inflow),
    }
    if accelerated:
        write_model(accelerated.learner.model, model := io.BytesIO())
        schedule = accelerated.learner.schedule
        shared |= {
            "model": model.getvalue(),
            "budget": accelerated.budget.state,
            "differences": accelerated.watch.differences,
            "checks": accelerated.learner.gate.recent,
            "narrowing": np.array([accelerated.cache.narrowing]),
            "schedule": json.dumps(
                {name: getattr(schedule, name) for name in ("saved", "patience", "stalls")}
            ),
        }
        if accelerated.twin:
            amounts = zip(names[: layout.amounts], accelerated.twin.columns, strict=False)
            columns |= {f"twin {name}": column for name, column in amounts}
    write_checkpoint(
        folder, simulation.case, world, simulation.step, columns.values(), list(columns), shared, fingerprint
    )


def restore(simulation: Simulation, checkpoint: Checkpoint, folder: Path, with_model: bool) -> bool:
    """Go on from a checkpoint, and `with_model` from what was learned. False if that no longer fits.

    Fields are matched by name, and one that the checkpoint lacks starts at 0. Each cell's rock is the case's.
    """
    layout, accelerated, world = simulation.layout, simulation.accelerated, simulation.world
    columns = dict(zip(checkpoint.column_names, checkpoint.columns, strict=True))
    arrays = {name: value for name, value in checkpoint.shared.items() if isinstance(value, np.ndarray)}
    stored = checkpoint.column_names[: checkpoint.column_names.index("rock")]
    for name in stored:
        if name not in layout.fields and world.max(columns[name].any()):
            raise InputError(
                f"{folder}: its cells hold {name}, which is no field of this chemistry any more. "
                "Start anew with --overwrite or another -o."
            )
    same_rocks = not world.max((simulation.columns[layout.rock] != columns["rock"]).any())
    simulation.step = checkpoint.step
    for row, name in zip(simulation.columns, layout.fields, strict=False):
        row[:] = columns.get(name, 0.0)
    simulation.exact_steps[:] = columns["exact steps"]
    simulation.cell_steps[:] = arrays["cell steps"]
    simulation.largest_inventory = _by_name(arrays["largest inventory"], stored, layout.solutes)
    simulation.repeats = int(arrays["repeats"][0])
    simulation.transport.net_inflow = _by_name(arrays["net inflow"], stored, layout.solutes) * (
        world.rank == 0
    )
    if not accelerated:
        return True
    if "model" in checkpoint.shared:
        _restore_errors(accelerated, simulation.columns, columns, arrays, stored)
    if "model" not in checkpoint.shared or tuple(stored) != layout.fields:
        accelerated.watch.close_step(simulation.columns, np.zeros(len(layout.reactants)), None, saved=False)
    else:
        accelerated.budget.state = arrays["budget"]
    if not (with_model and "model" in checkpoint.shared):
        return True
    return same_rocks and _restore_learning(accelerated, checkpoint, folder)


def _restore_errors(
    accelerated: AcceleratedChemistry,
    cells: np.ndarray,
    columns: dict[str, np.ndarray],
    arrays: dict[str, np.ndarray],
    stored: Sequence[str],
) -> None:
    layout = accelerated.layout
    accelerated.watch.differences = _by_name(arrays["differences"], stored, layout.fields[: layout.pe])
    accelerated.cache.narrowing = float(arrays["narrowing"][0])
    if f"twin {stored[0]}" in columns:
        accelerated.twin = Twin(layout, cells.copy())
        for row, name in zip(accelerated.twin.columns, layout.fields, strict=False):
            row[:] = columns.get(f"twin {name}", row)


def _restore_learning(accelerated: AcceleratedChemistry, checkpoint: Checkpoint, folder: Path) -> bool:
    stored, learner = checkpoint.shared["model"], accelerated.learner
    assert isinstance(stored, bytes)
    try:
        learned = read_model(io.BytesIO(stored)).fitted_to(learner.model)
    except ModelFileError as error:
        raise InputError(f"{folder}: the model in its checkpoint {error}.") from error
    if learned.layout.fields != accelerated.layout.fields:
        return False
    if learned.predictor or not learner.model.predictor:
        learned.fingerprint = learner.model.fingerprint  # the case is the same, but for how it is solved
        learner.model = learned
    learner.gate.recent = np.asarray(checkpoint.shared["checks"])
    vars(learner.schedule).update(json.loads(str(checkpoint.shared["schedule"])))
    accelerated.cache.notice(learner.model.samples)
    return True


def _by_name(values: np.ndarray, stored: Sequence[str], names: Sequence[str]) -> np.ndarray:
    """Values of the first of the stored fields, put in the order of `names`."""
    known = dict(zip(stored, values, strict=False))
    return np.array([known.get(name, 0.0) for name in names])
