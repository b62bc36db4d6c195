"""Turning a torch module into an OpenVINO model."""

import logging
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
import openvino
import torch

if TYPE_CHECKING:
    from ml_backend.models.network import Graph


def to_openvino(graph: "Graph") -> Any:
    width, height = graph.example_wh
    shape = [1, 3, -1, -1] if graph.size else [1, 3, height, width]
    example = torch.zeros(1, 3, height, width)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        traced = torch.jit.trace(graph.module.eval(), example, check_trace=False)
        model = openvino.convert_model(traced, example_input=example, input=shape)
        return _quantised(model, graph) if graph.calibration else model


def _quantised(model: Any, graph: "Graph") -> Any:
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)
    import nncf
    import rich

    logging.getLogger("nncf").setLevel(logging.ERROR)
    pixels = nncf.Dataset(graph.calibration, lambda picture: picture.transpose(2, 0, 1)[None] / np.float32(255))
    with rich.get_console().capture():  # NNCF draws progress bars on standard output.
        return nncf.quantize(model, pixels, preset=nncf.QuantizationPreset.MIXED, subset_size=len(graph.calibration))
