import hls4ml
import numpy as np
import onnx
import pytest
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.core.onnx_exec import execute_onnx

from naa_offload.integers import PRECISIONS, round_ensemble
from naa_offload.network import evaluate
from naa_offload.role.qonnx_graph import hls4ml_settings, qonnx_graph


def rounded_and_inputs(draw, bits):
    ensemble, inputs = draw(0, 3000, widths=(5, 8, 6, 3), members=2)
    return round_ensemble(ensemble, bits, 2 * inputs), 2 * inputs


@pytest.mark.needs("g++")
@pytest.mark.parametrize("bits", PRECISIONS)
def test_the_c_simulation_of_hls4ml_gives_the_bits_of_the_reference(draw, bits, tmp_path):
    rounded, inputs = rounded_and_inputs(draw, bits)
    onnx.save(graph := qonnx_graph(rounded), tmp_path / "model.onnx")
    onnx.checker.check_model(graph)
    model = ModelWrapper(str(tmp_path / "model.onnx"))
    config = hls4ml.utils.config_from_onnx_model(model, "name", "Vitis", default_precision="fixed<40,8>")
    config["LayerName"] |= hls4ml_settings(graph, bits)
    project = hls4ml.converters.convert_from_onnx_model(
        model, str(tmp_path), backend="Vitis", hls_config=config
    )
    project.compile()
    outputs = project.predict(np.ascontiguousarray(inputs.T))
    np.testing.assert_array_equal(outputs.T, evaluate(rounded, inputs).reshape(6, -1))


def test_qonnx_runs_the_graph_in_float32_to_within_a_step(draw):
    rounded, inputs = rounded_and_inputs(draw, 16)
    model = ModelWrapper(qonnx_graph(rounded))
    outputs = execute_onnx(model, {"global_in": inputs.T[:1]})["global_out"].reshape(2, 3)
    assert (abs(outputs - evaluate(rounded, inputs)[..., 0]) <= rounded.output_steps).all()
