"""Quick forms of the sigmoid, ReLU, gates and tanh."""

import numpy as np
from numpy import ndarray

from .. import ops
from ..op import Array, Op, elementwise
from .choices import only_where
from .large import by_kernel, share_by_kernel
from .registry import PLAIN_RULES, quick_forward, quick_rule, unless_extreme
from .tools import LARGE, ONE, QUIET, ZERO, Constants, filled, is_plainly_finite

_MINUS_TWO = Constants(-2)


@quick_forward(ops.sigmoid)
def _sigmoid(z: Array) -> Array:
    if type(z) is not ndarray:
        return 1 / (1 + QUIET.copy().run(np.exp, -z))
    if z.size >= LARGE or not z.ndim:
        return by_kernel(ops.sigmoid, z)
    out = -z
    QUIET.copy().run(np.exp, out, out)
    out += ONE[out.dtype]
    return np.reciprocal(out, out)


@quick_rule(ops.sigmoid)
def _sigmoid_rule(g: Array, out: Array, z: Array) -> Array:
    if type(out) is ndarray and out.size < LARGE:
        return g * out * (ONE[out.dtype] - out)
    return share_by_kernel(ops.sigmoid, g, out, z)


@quick_forward(ops.relu)
def _relu(z: Array) -> Array:
    """Against a lone 0, np.maximum takes one element at a time."""
    if type(z) is ndarray and z.size < LARGE and z.dtype.kind == "f":
        return np.maximum(z, filled(0, z.shape, z.dtype))
    if isinstance(z, np.floating):
        return type(z)(0) if z <= 0 else z
    return by_kernel(ops.relu, z)


@quick_rule(ops.relu)
def _relu_rule(g: Array, out: Array, z: Array) -> Array:
    if type(z) is ndarray and z.size < LARGE:
        return only_where(z > ZERO[z.dtype], g)
    if isinstance(z, np.floating):
        return g if z > 0 else g.dtype.type(0)
    return share_by_kernel(ops.relu, g, out, z)


unless_extreme(ops.gate)(np.multiply)


@quick_rule(ops.gate, 1)
def _gate_rule(g: Array, out: Array, z: Array, p: Array) -> Array:
    return g * z if is_plainly_finite(z) else PLAIN_RULES[ops.gate][1](g, out, z, p)


# tanh's rule is one op and not three, and so is that op's own rule, since physics-informed nets
# differentiate tanh three times.
through_tanh: Op = elementwise(
    "through_tanh",
    lambda g, out: (1 - out * out) * g,
    lambda h, _, g, out: through_tanh(h, out),
    lambda h, _, g, out: tanh_bend(h, g, out),
    composite=True,
)
tanh_bend: Op = elementwise(
    "tanh_bend",
    lambda a, b, out: a * b * out * -2,
    lambda g, _, a, b, out: tanh_bend(g, b, out),
    lambda g, _, a, b, out: tanh_bend(g, a, out),
    lambda g, _, a, b, out: tanh_bend(g, a, b),
    composite=True,
)


@quick_rule(ops.tanh)
def _tanh_rule(g: Array, out: Array, a: Array) -> Array:
    return _through_tanh(g, out) if type(g) is type(out) is ndarray else through_tanh(g, out)


def _is_like(a: Array, b: Array) -> bool:
    """Whether a product of the two fits in either."""
    return type(a) is ndarray and a.shape == b.shape and a.dtype is b.dtype


@quick_forward(through_tanh)
def _through_tanh(g: Array, out: Array) -> Array:
    if out.size >= LARGE:
        return by_kernel(through_tanh, g, out)
    slope = out * out
    if type(slope) is not ndarray or not _is_like(g, slope):
        return (1 - slope) * g
    return np.multiply(np.subtract(ONE[out.dtype], slope, slope), g, slope)


@quick_forward(tanh_bend)
def _tanh_bend(a: Array, b: Array, out: Array) -> Array:
    if out.size >= LARGE:
        return by_kernel(tanh_bend, a, b, out)
    product = a * b
    product = np.multiply(product, out, product) if _is_like(product, out) else product * out
    product *= _MINUS_TWO[out.dtype]
    return product
