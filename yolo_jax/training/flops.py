"""The arithmetic that a step's model needs, whichever kernels carry it out."""

import math
from typing import Any

from jax.extend.core import Jaxpr, jaxprs_in_params


def model_flops(jaxpr: Jaxpr) -> float:
    """Twice the multiplications in its matrix products and direct convolutions."""
    return sum(map(_equation_flops, jaxpr.eqns))


def _equation_flops(equation: Any) -> float:
    name, params = equation.primitive.name, equation.params
    if name == "dot_general":
        (summed, _), _ = params["dimension_numbers"]
        terms = math.prod(equation.invars[0].aval.shape[axis] for axis in summed)
        return 2.0 * terms * equation.outvars[0].aval.size
    if name == "conv_general_dilated":
        kernel = equation.invars[1].aval
        terms = kernel.size / kernel.shape[params["dimension_numbers"].rhs_spec[0]]
        # The gradient of a strided convolution spreads its input out with zeros, which are free.
        return float(2 * terms * equation.outvars[0].aval.size / math.prod(params["lhs_dilation"]))
    if name == "cond":  # the choice by platform, whose last branch is the accelerators'
        return model_flops(params["branches"][-1].jaxpr)
    repeats = params["length"] if name == "scan" else 1
    return float(repeats * sum(map(model_flops, jaxprs_in_params(params))))
