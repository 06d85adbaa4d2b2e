"""Exporting a model. All that can refuse the input comes before the first file is written."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from naa_offload import NaaError
from naa_offload.integers import PRECISIONS, IntegerNetworks, RoundedEnsemble, Shape
from naa_offload.role.card import Card, load_card
from naa_offload.role.package import VERILOG, package
from naa_offload.role.performance import Plan, choose, trade_off
from naa_offload.role.precision import Offer
from naa_offload.role.simulation import SIMULATORS, Simulation
from naa_offload.role.synthesis import synthesise
from naa_offload.role.tools import require
from naa_offload.role.vectors import verify
from poet_coupling.errors import InputError, RunError
from poet_coupling.fpga import report
from poet_coupling.results.folder import MODEL
from poet_coupling.results.lock import claimed
from poet_coupling.results.storage import replacing
from surrogates.budget import Allowance, ph_tolerance
from surrogates.network.model import Model
from surrogates.network.model_file import ModelFileError, read_model, write_model
from surrogates.network.predictor import Predictor
from training.quantising import fine_tuned, refused_share

_MOST_REFUSED = 0.5  # Beyond this share in floating point, no precision can be refused much more.


@dataclass(frozen=True)
class Request:
    """The options of `naapoet export`."""

    bits: int
    card: str
    lanes: int | None
    instances: int | None
    tolerance: float
    cores: int
    vectors: int
    """How many cells to simulate, if any."""
    synthesise: bool
    overwrite: bool


def export(model_file: Path, folder: Path, request: Request) -> Iterator[str]:
    """Write the folder and check it as asked, yielding the report paragraph by paragraph."""
    _check(folder, request)
    model, exact = _trained(model_file)
    try:
        require(*SIMULATORS * bool(request.vectors), *["yosys"] * request.synthesise)
        card = load_card(request.card)
        plans = trade_off(_shape(exact, request.bits), card, request.lanes, request.instances)
        plan = choose(plans)
    except (NaaError, ValueError) as error:
        raise InputError(f"{model_file} cannot be exported: {error}.") from error
    yield report.designs(plans)

    with claimed(folder):
        predictor, advice = _rounded(model, exact, card, request)
        yield advice

        assert isinstance(predictor.ensemble, RoundedEnsemble)
        sample, names = predictor.inputs(model.samples.columns), [*model.layout.reactants, "pH", "pe"]
        write_model(replace(model, predictor=predictor), stored := io.BytesIO())
        files = package(predictor.ensemble, plan, sample, names) | {MODEL: stored.getvalue()}
        _check(folder, request)  # Fine-tuning has taken a while.
        _write(folder, files)
    yield f"Role: {folder}"
    try:
        yield from _checks(plan, files[VERILOG].decode(), predictor.ensemble.networks, request)
    except NaaError as error:
        raise RunError(f"{folder / VERILOG}: {error}.") from error


def _check(folder: Path, request: Request) -> None:
    if request.bits not in PRECISIONS:
        raise InputError(f"--bits: {request.bits} is no precision of the role. Choose 16, 12 or 8.")
    if not 0 < request.tolerance < 1:
        raise InputError(f"--tolerance: {request.tolerance:g} is not between 0 and 1. For 1%, give 0.01.")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file. Give -o the name of a folder.")
    if not request.overwrite and any(folder.glob("[!.]*")):
        raise InputError(
            f"{folder}: is not empty. Give --overwrite to replace the role in it, or another -o."
        )


def _trained(path: Path) -> tuple[Model, Predictor]:
    """The model, and its predictor in floating point even if the file holds integers too."""
    if not path.is_file():
        raise InputError(f"{path}: there is no such file. Make a model with `naapoet train`.")
    try:
        model = read_model(path)
    except ModelFileError as error:
        raise InputError(f"{path}: {error}.") from error
    if model.predictor is None or not len(model.samples):
        raise InputError(f"{path}: holds no trained networks. Make a model with `naapoet train`.")
    if isinstance(ensemble := model.predictor.ensemble, RoundedEnsemble):
        ensemble = ensemble.unrounded()
    return model, replace(model.predictor, ensemble=ensemble)


def _shape(predictor: Predictor, bits: int) -> Shape:
    return Shape(bits, predictor.ensemble.members, predictor.ensemble.widths)


def _rounded(model: Model, exact: Predictor, card: Card, request: Request) -> tuple[Predictor, str]:
    """The predictor at the requested precision, and the advice on precisions."""
    samples = model.samples
    if not (model.allowance and model.tolerance):
        return exact.rounded(request.bits, samples.columns), report.NO_ALLOWANCE
    allowance = _rescaled(model.allowance, model.tolerance, request.tolerance)
    predictor = fine_tuned(exact, request.bits, samples, allowance)
    if (refused := refused_share(exact, samples, allowance)) > _MOST_REFUSED:
        return predictor, report.too_coarse(refused, request.tolerance)
    offers, fallback_seconds = [], float(samples.seconds.mean()) / request.cores
    for bits in PRECISIONS:
        if (plan := trade_off(_shape(exact, bits), card)[0]).fits:
            tuned = predictor if bits == request.bits else fine_tuned(exact, bits, samples, allowance)
            extra = max(refused_share(tuned, samples, allowance) - refused, 0.0)
            offers.append(Offer(bits, plan.cells_per_s, extra, fallback_seconds))
    return predictor, report.precisions(offers, request.bits, request.tolerance, len(samples), request.cores)


def _rescaled(allowance: Allowance, old_tolerance: float, tolerance: float) -> Allowance:
    ratio = tolerance / old_tolerance
    return replace(
        allowance,
        tolerances=ratio * allowance.tolerances,
        solute=ratio * allowance.solute,
        extent=ratio * allowance.extent,
        largest_extent=ratio * allowance.largest_extent,
        ph=allowance.ph * ph_tolerance(tolerance) / ph_tolerance(old_tolerance),
    )


def _write(folder: Path, files: dict[str, bytes]) -> None:
    try:
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with replacing(folder / name) as scratch:
                scratch.write_bytes(content)
    except OSError as error:
        raise RunError(f"{folder}: cannot be written: {error.strerror}. Give another -o.") from error


def _checks(plan: Plan, verilog: str, networks: IntegerNetworks, request: Request) -> Iterator[str]:
    if request.vectors:
        verdict = verify(Simulation(plan.design, verilog), networks, request.vectors)
        if verdict.wrong:
            raise NaaError(f"it differs from the integer reference in {verdict.wrong:,} cells. Do not use it")
        yield report.simulation(verdict, plan.design)
    if request.synthesise:
        yield report.synthesis(synthesise(verilog), plan.resources)
