"""Compare hls4ml's C simulation of exported QONNX files with the integer reference, on each model's samples.

python benchmarks/fpga_hls4ml.py ROLE_DIR...
"""

import argparse
import json
import tempfile
from pathlib import Path

import hls4ml
import numpy as np
from qonnx.core.modelwrapper import ModelWrapper

from naa_offload.network import evaluate
from surrogates.network.model_file import read_model


def simulated(role: Path, inputs: np.ndarray) -> np.ndarray:
    """Inputs and outputs have one row a cell."""
    graph = ModelWrapper(str(role / "model.onnx"))
    config = hls4ml.utils.config_from_onnx_model(graph, "name", "Vitis")
    config["LayerName"] |= json.loads((role / "hls4ml.json").read_text())
    with tempfile.TemporaryDirectory() as folder:
        project = hls4ml.converters.convert_from_onnx_model(graph, folder, backend="Vitis", hls_config=config)
        project.compile()
        return project.predict(np.ascontiguousarray(inputs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("roles", type=Path, nargs="+")
    for role in parser.parse_args().roles:
        model = read_model(role / "model.h5")
        ensemble, inputs = model.predictor.ensemble, model.predictor.inputs(model.samples.columns)
        expected = evaluate(ensemble, inputs).transpose(2, 0, 1)
        steps = abs(simulated(role, inputs.T).reshape(expected.shape) - expected) / ensemble.output_steps
        row = {"role": str(role), "cells": len(steps), "flagged": int(np.isnan(steps[:, 0, 0]).sum())}
        print(json.dumps(row | {"largest_difference_steps": float(np.nanmax(steps))}), flush=True)


if __name__ == "__main__":
    main()
