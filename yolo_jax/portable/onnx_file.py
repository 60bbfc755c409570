"""ONNX: its own resizing, and then the program."""

import json
from pathlib import Path

import jax
import numpy as np
import onnx
from onnx import TensorProto, helper

from yolo_jax.files import replacing
from yolo_jax.portable.onnx_graph import Graph
from yolo_jax.portable.onnx_rules import RULES
from yolo_jax.portable.program import OUTPUTS, Program

_OPSET = 18


def write_onnx(path: Path, program: Program) -> None:
    config, graph = program.model.architecture, Graph(RULES)
    shape = (program.batch_size, config.image_size, config.image_size, 3)
    squares = graph.add(
        "Resize",
        graph.add("Cast", "images", to=TensorProto.FLOAT),
        "",
        "",
        np.array(shape),
        mode="linear",
        coordinate_transformation_mode="align_corners" if config.is_darknets else "half_pixel",
    )
    squares = squares if config.is_darknets else graph.add("Round", squares)
    size = graph.add("Gather", graph.add("Shape", "images"), np.array([2, 1]))
    size = graph.add("Cast", size, to=TensorProto.FLOAT)

    traced = jax.make_jaxpr(program.detect)(np.zeros(shape, np.float32), np.zeros(2, np.float32))
    results = dict(zip(OUTPUTS, graph.call(traced, squares, size), strict=True))
    images = helper.make_tensor_value_info(
        "images", TensorProto.UINT8, (program.batch_size, "height", "width", 3)
    )
    model = helper.make_model_gen_version(
        graph.finish([images], results, traced.out_avals),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        producer_name="yolo_jax",
    )
    classes = json.dumps(program.model.classes, ensure_ascii=False)
    helper.set_model_props(model, {"classes": classes})
    with replacing(path) as scratch:
        onnx.save(model, scratch, "protobuf")
