"""Turning a jaxpr into an ONNX graph, so that no network has to be written a second time.

jax2onnx does this for any program, but cannot be installed beside a current Orbax.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from jax.extend.core import ClosedJaxpr, JaxprEqn
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

Value = str | np.ndarray  # a tensor's name in the graph, or a constant
# From the graph, an equation and its operands to its result, or a list of several.
Rule = Callable[..., Value | list[Value]]


class Graph:
    def __init__(self, rules: Mapping[str, Rule], outer: "Graph | None" = None) -> None:
        self._rules = rules
        self._numbers: itertools.count[int] = outer._numbers if outer else itertools.count()
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def inner(self) -> Graph:
        """For the body of a loop, which sees this graph's names."""
        return Graph(self._rules, self)

    def new_name(self, kind: str) -> str:
        return f"{kind}_{next(self._numbers)}"

    def add(self, operator: str, *inputs: Value, **attributes: Any) -> str:
        return self.add_several(1, operator, *inputs, **attributes)[0]

    def add_several(
        self, count: int, operator: str, *inputs: Value, **attributes: Any
    ) -> list[Any]:
        names = [self.new_name(operator) for _ in range(count)]
        known = list(map(self._name, inputs))
        self._nodes.append(helper.make_node(operator, known, names, **attributes))
        return names

    def _name(self, value: Value) -> str:
        if isinstance(value, str):
            return value
        self._constants.append(numpy_helper.from_array(value, self.new_name("constant")))
        return self._constants[-1].name

    def call(self, closed: ClosedJaxpr, *arguments: Value) -> list[Value]:
        """Adds a jaxpr's equations, and returns its results."""
        jaxpr, constants = closed.jaxpr, map(np.asarray, closed.consts)
        values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *arguments], strict=True))

        def read(var: Any) -> Value:
            return np.asarray(var.val, var.aval.dtype) if hasattr(var, "val") else values[var]

        for equation in jaxpr.eqns:
            results = self._apply(equation, list(map(read, equation.invars)))
            results = results if isinstance(results, list) else [results]
            values.update(zip(equation.outvars, results, strict=True))
        return list(map(read, jaxpr.outvars))

    def _apply(self, equation: JaxprEqn, operands: list[Value]) -> Value | list[Value]:
        primitive, params = equation.primitive, equation.params
        if primitive.name in ("jit", "custom_jvp_call"):
            return self.call(params.get("jaxpr") or params["call_jaxpr"], *operands)
        if params.get("branches_platforms"):  # `platform_dependent`, whose default comes last
            return self.call(params["branches"][-1], *operands[1:])
        if any(isinstance(operand, str) for operand in operands):
            return self._rules[primitive.name](self, equation, *operands)
        known = primitive.bind(*operands, **params)  # it does not depend on the images
        return list(map(np.asarray, known if primitive.multiple_results else [known]))

    def finish(
        self, inputs: Sequence[ValueInfoProto], outputs: Mapping[str, Value], types: Sequence[Any]
    ) -> GraphProto:
        for name, value in outputs.items():
            self._nodes.append(helper.make_node("Identity", [self._name(value)], [name]))
        described = list(map(describe, outputs, types, strict=True))
        name = self.new_name("graph")
        return helper.make_graph(self._nodes, name, inputs, described, self._constants)


def describe(name: str, array: Any) -> ValueInfoProto:
    """From anything that has a dtype and a shape."""
    kind = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, kind, array.shape)
