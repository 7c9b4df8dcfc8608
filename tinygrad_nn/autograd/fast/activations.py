"""Quick forms of the sigmoid, ReLU, gates and tanh."""

import numpy as np
from numpy import exp, maximum, ndarray

from .. import ops
from ..op import Array, Op, elementwise
from ..tensor import Tensor, apply
from .choices import only_where
from .large import by_kernel, share_by_kernel
from .registry import PLAIN_RULES, quick_forward, quick_rule, rule_is_one_op, unless_extreme
from .tools import LARGE, ONE, QUIET, ZERO, Constants, filled, is_plainly_finite

_MINUS_TWO = Constants(-2)


@quick_forward(ops.sigmoid)
def _sigmoid(z: Array) -> Array:
    if type(z) is not ndarray:
        return 1 / (1 + QUIET.copy().run(exp, -z))
    if z.size >= LARGE or not z.ndim:
        return by_kernel(ops.sigmoid, z)
    one = ONE[z.dtype]
    return one / (one + QUIET.copy().run(exp, -z))


@quick_rule(ops.sigmoid)
def _sigmoid_rule(g: Array, out: Array, z: Array) -> Array:
    if type(out) is ndarray and out.size < LARGE:
        return g * out * (ONE[out.dtype] - out)
    return share_by_kernel(ops.sigmoid, g, out, z)


@quick_forward(ops.relu)
def _relu(z: Array) -> Array:
    """Against a lone 0, np.maximum takes one element at a time."""
    if type(z) is ndarray and z.size < LARGE and z.dtype.kind == "f":
        return maximum(z, filled(0, z.shape, z.dtype))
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
    lambda h, _, g, out: _bend(h, g, out),
    composite=True,
)
tanh_bend: Op = elementwise(
    "tanh_bend",
    lambda a, b, out: a * b * out * -2,
    lambda g, _, a, b, out: _bend(g, b, out),
    lambda g, _, a, b, out: _bend(g, a, out),
    lambda g, _, a, b, out: _bend(g, a, b),
    composite=True,
)
rule_is_one_op(ops.tanh, 0, through_tanh, 0, 1)
rule_is_one_op(through_tanh, 0, through_tanh, 0, 3)
rule_is_one_op(through_tanh, 1, tanh_bend, 0, 2, 3)


@quick_rule(ops.tanh)
def _tanh_rule(g: Array, out: Array, a: Array) -> Array:
    if type(g) is type(out) is ndarray:
        return _through_tanh(g, out)
    return apply(through_tanh, g, out) if type(g) is type(out) is Tensor else through_tanh(g, out)


@quick_forward(through_tanh)
def _through_tanh(g: Array, out: Array) -> Array:
    if out.size < LARGE:
        return (ONE[out.dtype] - out * out) * g
    return by_kernel(through_tanh, g, out)


@quick_rule(through_tanh)
def _through_tanh_by_g(h: Array, _: Array, g: Array, out: Array) -> Array:
    return _tanh_rule(h, out, None)


@quick_forward(tanh_bend)
def _tanh_bend(a: Array, b: Array, out: Array) -> Array:
    if out.size >= LARGE:
        return by_kernel(tanh_bend, a, b, out)
    product = a * b * out
    product *= _MINUS_TWO[out.dtype]
    return product


def _bend(a: Array, b: Array, c: Array) -> Array:
    return (_tanh_bend if type(a) is type(b) is type(c) is ndarray else tanh_bend)(a, b, c)
