"""A model as one HDF5 file, which holds only numbers and text."""

import dataclasses
import json
import math
from itertools import pairwise
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np

from naa_offload.integers import IntegerNetworks, RoundedEnsemble
from naa_offload.network import Ensemble
from naa_offload.protocol.inference import MAX_LAYERS, MAX_MEMBERS
from surrogates.boxes import MULTIPLIERS
from surrogates.budget import Allowance
from surrogates.network.features import LINEAR, MATCH, Features
from surrogates.network.model import Model
from surrogates.network.predictor import Predictor
from surrogates.state.layout import FIRST_ELEMENT, Layout
from surrogates.state.samples import Samples

MODEL_FORMAT = 1
LARGEST_BYTES = 500_000_000
"""Of all datasets together, as eight-byte numbers."""
LONGEST_TEXT = 1_000_000

_LAYOUT_ARRAYS = {"stoichiometry": float, "sites": float, "sorbed": bool, "present": bool, "carriers": float}
_FEATURE_ARRAYS = {"component": int, "transform": int, "knee": float, "centre": float, "gain": float}
_ALLOWANCE_ARRAYS = ("tolerances", "solute", "extent", "largest_extent")
_UNBOUNDED = ("outputs/bounds", "allowance/solute")


class ModelFileError(ValueError):
    """A file is not a model that this version can read. The message follows the file's name."""


def write_model(model: Model, target: Path | IO[bytes]) -> None:
    with h5py.File(target, "w") as file:
        file.attrs["format"] = "naapoet model"
        file.attrs["format_version"] = MODEL_FORMAT
        file.attrs["time_step_s"] = model.time_step
        file.attrs["chemistry"] = json.dumps(model.fingerprint)
        file.attrs["solutes"] = json.dumps(model.layout.solutes)
        file.attrs["reactants"] = json.dumps(model.layout.reactants)
        for name in _LAYOUT_ARRAYS:
            file[f"layout/{name}"] = getattr(model.layout, name)
        file["samples"] = model.samples.rows
        file["stock_matters"] = model.stock_matters
        if predictor := model.predictor:
            for name, value in dataclasses.asdict(predictor.features).items():
                file[f"features/{name}"] = value
            file["networks/widths"] = predictor.ensemble.widths
            file["networks/parameters"] = predictor.ensemble.parameters
            for name in ("centre", "scale", "bounds"):
                file[f"outputs/{name}"] = getattr(predictor, name)
            if isinstance(ensemble := predictor.ensemble, RoundedEnsemble):
                file["integers/image"] = ensemble.networks.image
                file["integers/steps"] = np.r_[ensemble.input_step, ensemble.output_steps]
        if model.allowance and model.tolerance:
            file["allowance/tolerance"] = model.tolerance
            for name in (*_ALLOWANCE_ARRAYS, "ph"):
                file[f"allowance/{name}"] = getattr(model.allowance, name)


def read_model(source: Path | IO[bytes]) -> Model:
    """Every shape and index is checked, because the compiled kernels check none."""
    try:
        with h5py.File(source) as file:
            if str(file.attrs.get("format")) != "naapoet model":
                raise ModelFileError("is no naapoet model. Make one with `naapoet train`")
            if (version := _positive(file, "format_version")) > MODEL_FORMAT:
                raise ModelFileError(f"has the newer format {version:g}. Upgrade naapoet to read it")
            _check_storage(file)
            return _read(file)
    except ModelFileError:
        raise
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:  # All that h5py and json raise.
        cause = str(error).partition("\n")[0][:200]
        raise ModelFileError(f"is cut off, damaged or no model ({cause}). Copy or train it anew") from error


def _check_storage(file: h5py.File) -> None:
    """A header of a few bytes can declare any size, or name other files to read. No data is read here."""
    sizes = []

    def check(name: str, link: object) -> str | None:
        if not isinstance(link, h5py.HardLink):
            return f"{name} is a link"
        if isinstance(entry := file[name], h5py.Dataset):
            if entry.external or entry.is_virtual or entry.dtype.kind not in "biuf" or entry.shape is None:
                return f"{name} is no array of numbers in this file"
            sizes.append(8 * max(math.prod(max(n, 1) for n in entry.shape), math.prod(entry.chunks or ())))
        return None

    if fault := file.visititems_links(check):
        raise ValueError(fault)
    if sum(sizes) > LARGEST_BYTES:
        raise ValueError(f"its arrays take {sum(sizes):,} bytes, and the limit is {LARGEST_BYTES:,}")


def _positive(file: h5py.File, name: str) -> float:
    value = file.attrs[name]
    if not (isinstance(value, np.integer | np.floating) and 0 < value < math.inf):
        raise ValueError(f"{name} is no positive number")
    return float(value)


def _texts(file: h5py.File, name: str, kind: type[list] | type[dict]) -> Any:
    """An attribute that holds a list or a table of texts, as JSON."""
    text = file.attrs[name]
    value = json.loads(text) if len(text) <= LONGEST_TEXT else None
    entries = value.values() if isinstance(value, dict) else value
    if not (isinstance(value, kind) and all(isinstance(entry, str) for entry in entries or ())):
        raise ValueError(f"{name} is no {kind.__name__} of texts")
    return value


def _read(file: h5py.File) -> Model:
    solutes, reactants = (tuple(_texts(file, name, list)) for name in ("solutes", "reactants"))
    if len(solutes) < FIRST_ELEMENT:
        raise ValueError("it lacks H, O or Charge")
    count = len(reactants)
    shapes = [(count, len(solutes)), (count, -1), (count,), (-1, count), (len(solutes) - FIRST_ELEMENT, 3)]
    arrays = zip(_LAYOUT_ARRAYS.items(), shapes, strict=True)
    layout = Layout(
        solutes, reactants, *(_array(file, f"layout/{n}", kind, shape) for (n, kind), shape in arrays)
    )
    samples = Samples(layout, _array(file, "samples", float, (-1, 2 * layout.width + 1)))
    if not np.isin(samples.before[:, layout.rock], range(len(layout.present))).all():
        raise ValueError("a sample names a rock that does not exist")
    fingerprint = _texts(file, "chemistry", dict)
    stock_matters = _array(file, "stock_matters", bool, (count,))
    predictor = _read_predictor(file, layout) if "networks" in file else None
    model = Model(layout, _positive(file, "time_step_s"), fingerprint, samples, stock_matters, predictor)
    if "allowance" in file:
        model.allowance, model.tolerance = _read_allowance(file, layout)
    return model


def _read_allowance(file: h5py.File, layout: Layout) -> tuple[Allowance, float]:
    tolerances, solute, extent, largest = arrays = [
        _array(
            file, f"allowance/{name}", float, (len(layout.solutes if name == "solute" else layout.reactants),)
        )
        for name in _ALLOWANCE_ARRAYS
    ]
    ph, tolerance = (_array(file, f"allowance/{name}", float, ()).item() for name in ("ph", "tolerance"))
    if not (np.hstack([*arrays, ph, tolerance]) > 0).all():
        raise ValueError("an allowance is not positive")
    return Allowance(layout, tolerances, solute, extent, largest, ph), tolerance


def _read_predictor(file: h5py.File, layout: Layout) -> Predictor:
    count, outputs = len(_array(file, "features/component", int, (-1,))), len(layout.reactants) + 2
    component, transform, knee, centre, gain = (
        _array(file, f"features/{name}", kind, (count,)) for name, kind in _FEATURE_ARRAYS.items()
    )
    features = Features(
        component, transform, knee, centre, gain, _array(file, "features/used", int, ()).item()
    )
    widths = _array(file, "networks/widths", int, (-1,)).tolist()
    if len(widths) > MAX_LAYERS + 1:
        raise ValueError(f"the networks have more than {MAX_LAYERS} layers")
    per_member = sum(n_out * (n_in + 1) for n_in, n_out in pairwise(widths))
    parameters = _array(file, "networks/parameters", np.float32, (-1, per_member))
    ensemble = Ensemble.from_parameters(widths, parameters)
    if not (
        np.isin(component, range(layout.width)).all()
        and np.isin(transform, range(LINEAR, MATCH + 1)).all()
        and (knee[transform != MATCH] > 0).all()
        and ensemble.widths[0] == features.used <= count <= len(MULTIPLIERS)
        and ensemble.members <= MAX_MEMBERS
        and ensemble.widths[-1] == outputs
    ):
        raise ValueError("the networks do not fit the features")
    if "integers" in file:
        networks = IntegerNetworks.from_image(_array(file, "integers/image", np.uint8, (-1,)))
        steps = _array(file, "integers/steps", float, (1 + outputs,))
        ensemble = RoundedEnsemble(ensemble.weights, ensemble.biases, networks, float(steps[0]), steps[1:])
    centre, scale = (_array(file, f"outputs/{name}", float, (outputs,)) for name in ("centre", "scale"))
    bounds = _array(file, "outputs/bounds", float, (2, *layout.present.shape))
    return Predictor(layout, features, ensemble, centre, scale, bounds)


def _array(file: h5py.File, name: str, kind: type, shape: tuple[int, ...]) -> np.ndarray:
    """A dataset of the given shape, in which -1 stands for any length."""
    if not isinstance(dataset := file[name], h5py.Dataset):
        raise ValueError(f"{name} is no array")
    fits = len(dataset.shape) == len(shape) and all(
        n in (-1, m) for n, m in zip(shape, dataset.shape, strict=True)
    )
    if not fits:
        raise ValueError(f"{name} is shaped {dataset.shape}")
    stored = dataset[()]
    with np.errstate(all="ignore"):
        array: np.ndarray = np.ascontiguousarray(stored, kind)
    if np.isnan(array).any() or (name not in _UNBOUNDED and np.isinf(array).any()):
        raise ValueError(f"{name} is not finite")
    if array.dtype.kind != "f" and (array != stored).any():
        raise ValueError(f"{name} holds numbers that are no {array.dtype}")
    return array
