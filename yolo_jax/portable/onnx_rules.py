"""The JAX primitives that a detector uses, each in ONNX's operators."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from onnx import TensorProto, helper

from yolo_jax.portable.onnx_graph import Graph, Rule, Value, describe

_SAME = {
    **{name: name.capitalize() for name in ("add", "sub", "mul", "div", "max", "min", "neg")},
    **{name: name.capitalize() for name in ("exp", "and", "or")},
    "logistic": "Sigmoid",
    "eq": "Equal",
    "gt": "Greater",
    "ge": "GreaterOrEqual",
    "lt": "Less",
    **dict.fromkeys(("stop_gradient", "copy"), "Identity"),
}
_TO_CHANNELS_FIRST, _TO_CHANNELS_LAST = (0, 3, 1, 2), (0, 2, 3, 1)


def _integers(values: Any) -> np.ndarray:
    return np.array(values, np.int64)


def _same(graph: Graph, equation: Any, *operands: Value) -> Value:
    return graph.add(_SAME[equation.primitive.name], *operands)


def _reshape(graph: Graph, equation: Any, x: Value) -> Value:
    return graph.add("Reshape", x, _integers(equation.outvars[0].aval.shape))


def _broadcast(graph: Graph, equation: Any, x: Value) -> Value:
    shape, dimensions = equation.params["shape"], equation.params["broadcast_dimensions"]
    sizes = dict(zip(dimensions, equation.invars[0].aval.shape, strict=True))
    x = graph.add("Reshape", x, _integers([sizes.get(axis, 1) for axis in range(len(shape))]))
    return graph.add("Expand", x, _integers(shape))


def _slice(graph: Graph, equation: Any, x: Value) -> Value:
    starts, ends = equation.params["start_indices"], equation.params["limit_indices"]
    steps = equation.params["strides"] or [1] * len(starts)
    return graph.add("Slice", x, *map(_integers, (starts, ends, range(len(starts)), steps)))


def _split(graph: Graph, equation: Any, x: Value) -> list[Value]:
    sizes, axis = equation.params["sizes"], equation.params["axis"]
    return graph.add_several(len(sizes), "Split", x, _integers(sizes), axis=axis)


def _pad(graph: Graph, equation: Any, x: Value, fill: Value) -> Value:
    before, after, between = zip(*equation.params["padding_config"], strict=True)
    assert not any(between)
    return graph.add("Pad", x, _integers(before + after), fill)


def _reduce(graph: Graph, equation: Any, x: Value) -> Value:
    operator = equation.primitive.name.title().replace("_", "")
    return graph.add(operator, x, _integers(equation.params["axes"]), keepdims=0)


def _argmax(graph: Graph, equation: Any, x: Value) -> Value:
    index = graph.add("ArgMax", x, axis=equation.params["axes"][0], keepdims=0)
    return graph.add("Cast", index, to=TensorProto.INT32)


def _top_k(graph: Graph, equation: Any, x: Value) -> list[Value]:
    values, order = graph.add_several(2, "TopK", x, _integers([equation.params["k"]]))
    return [values, graph.add("Cast", order, to=TensorProto.INT32)]


def _dot(graph: Graph, equation: Any, *operands: Value) -> Value:
    """As a batch of matrix products."""
    (left_sum, right_sum), (left_batch, right_batch) = equation.params["dimension_numbers"]
    left, right = (var.aval.shape for var in equation.invars)
    rows = [axis for axis in range(len(left)) if axis not in left_batch + left_sum]
    columns = [axis for axis in range(len(right)) if axis not in right_batch + right_sum]

    def matrices(x: Value, shape: tuple[int, ...], *groups: Any) -> Value:
        x = graph.add("Transpose", x, perm=[axis for group in groups for axis in group])
        sizes = [math.prod(shape[axis] for axis in group) for group in groups]
        return graph.add("Reshape", x, _integers(sizes if groups[0] else sizes[1:]))

    first = matrices(operands[0], left, left_batch, rows, left_sum)
    second = matrices(operands[1], right, right_batch, right_sum, columns)
    return _reshape(graph, equation, graph.add("MatMul", first, second))


def _windowed(
    graph: Graph, operator: str, x: Value, padding: Any, *more: Any, **named: Any
) -> Value:
    before, after = zip(*padding, strict=True)
    x = graph.add("Transpose", x, perm=_TO_CHANNELS_FIRST)
    x = graph.add(operator, x, *more, pads=before + after, **named)
    return graph.add("Transpose", x, perm=_TO_CHANNELS_LAST)


def _convolve(graph: Graph, equation: Any, x: Value, kernel: np.ndarray) -> Value:
    padding, strides = equation.params["padding"], equation.params["window_strides"]
    return _windowed(graph, "Conv", x, padding, kernel.transpose(3, 2, 0, 1), strides=strides)


def _max_pool(graph: Graph, equation: Any, x: Value) -> Value:
    names = "padding", "window_dimensions", "window_strides"
    padding, window, strides = (equation.params[name][1:3] for name in names)
    return _windowed(graph, "MaxPool", x, padding, kernel_shape=window, strides=strides)


def _places(var: Any, first: int = 0) -> Any:
    """An array of its shape that numbers its elements."""
    return first + jnp.arange(var.aval.size).reshape(var.aval.shape)


def _pick(graph: Graph, places: Value, *arrays: Value) -> Value:
    flat = (graph.add("Reshape", array, _integers([-1])) for array in arrays)
    return graph.add("Gather", graph.add("Concat", *flat, axis=0), places)


def _gather(graph: Graph, equation: Any, x: Value, indices: Value) -> Value:
    """JAX says which elements an index of 0 would pick, and the real ones shift those."""
    source, starts = equation.invars
    numbers, shape = equation.params["dimension_numbers"], np.array(source.aval.shape)
    (axis,) = numbers.start_index_map
    zeros = np.zeros(starts.aval.shape, np.int32)
    base = np.asarray(equation.primitive.bind(_places(source), zeros, **equation.params))
    last = shape[axis] - equation.params["slice_sizes"][axis]
    indices = graph.add("Clip", indices, np.array(0, np.int32), np.array(last, np.int32))
    sizes = [1 if i in numbers.offset_dims else size for i, size in enumerate(base.shape)]
    indices = graph.add("Reshape", indices, _integers(sizes))
    shift = graph.add("Mul", indices, np.array(shape[axis + 1 :].prod(), np.int32))
    return _pick(graph, graph.add("Add", base, shift), x)


def _scatter(graph: Graph, equation: Any, x: Value, indices: np.ndarray, new: Value) -> Value:
    """At fixed indices, so JAX can say where each element of the result comes from."""
    old, _, updates = equation.invars
    numbered = _places(old), indices, _places(updates, first=old.aval.size)
    return _pick(graph, np.asarray(equation.primitive.bind(*numbered, **equation.params)), x, new)


def _while(graph: Graph, equation: Any, *operands: Value) -> list[Value]:
    params, body = equation.params, graph.inner()
    split, first = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
    of_condition, of_body, state = operands[:split], operands[split:first], operands[first:]
    types = [np.int64(0), np.bool_(True), *(var.aval for var in equation.outvars)]
    names = [body.new_name("state") for _ in types]  # ONNX passes the round and the condition too
    after = body.call(params["body_jaxpr"], *of_body, *names[2:])
    results = [*body.call(params["cond_jaxpr"], *of_condition, *after), *after]
    outputs = {body.new_name("next"): result for result in results}
    loop = body.finish(list(map(describe, names, types, strict=True)), outputs, types[1:])
    (go,) = graph.call(params["cond_jaxpr"], *of_condition, *state)
    return graph.add_several(len(state), "Loop", "", go, *state, body=loop)


RULES: dict[str, Rule] = {
    **dict.fromkeys(_SAME, _same),
    **dict.fromkeys(("reshape", "squeeze"), _reshape),
    **dict.fromkeys(("reduce_sum", "reduce_max", "reduce_min"), _reduce),
    "square": lambda g, e, x: g.add("Mul", x, x),
    "rsqrt": lambda g, e, x: g.add("Reciprocal", g.add("Sqrt", x)),
    "erfc": lambda g, e, x: g.add("Sub", np.array(1, np.float32), g.add("Erf", x)),
    "rem": lambda g, e, x, y: g.add("Mod", x, y, fmod=1),
    "select_n": lambda g, e, which, no, yes: g.add("Where", which, yes, no),
    "convert_element_type": lambda g, e, x: g.add(
        "Cast", x, to=helper.np_dtype_to_tensor_dtype(e.params["new_dtype"])
    ),
    "transpose": lambda g, e, x: g.add("Transpose", x, perm=e.params["permutation"]),
    "concatenate": lambda g, e, *parts: g.add("Concat", *parts, axis=e.params["dimension"]),
    "tile": lambda g, e, x: g.add("Tile", x, _integers(e.params["reps"])),
    "broadcast_in_dim": _broadcast,
    "slice": _slice,
    "split": _split,
    "pad": _pad,
    "argmax": _argmax,
    "top_k": _top_k,
    "dot_general": _dot,
    "conv_general_dilated": _convolve,
    "reduce_window_max": _max_pool,
    "gather": _gather,
    "scatter": _scatter,
    "while": _while,
}
