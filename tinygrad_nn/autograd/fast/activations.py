"""Quick forms of the sigmoid, ReLU, gates and tanh."""

import numpy as np

from .. import ops
from ..op import Array, Op, elementwise
from .choices import only_where
from .registry import PLAIN_RULES, quick_forward, quick_rule, unless_extreme
from .tools import QUIET, SMALL, filled, is_plainly_finite


@quick_forward(ops.sigmoid)
def _sigmoid(z: Array) -> Array:
    out = QUIET.copy().run(np.exp, -z)
    if not out.ndim:
        return 1 / (1 + out)
    out += filled(1, (), out.dtype)
    return np.reciprocal(out, out)


@quick_rule(ops.sigmoid)
def _sigmoid_rule(g: Array, out: Array, z: Array) -> Array:
    return g * out * ((filled(1, (), out.dtype) if type(out) is np.ndarray else 1) - out)


@quick_forward(ops.relu)
def _relu(z: Array) -> Array:
    """Against a lone 0, np.maximum takes one element at a time."""
    if z.dtype.kind != "f" or z.size > 2 * SMALL:
        return ops.relu.definition(z)
    return np.maximum(z, filled(0, z.shape, z.dtype))


@quick_rule(ops.relu)
def _relu_rule(g: Array, out: Array, z: Array) -> Array:
    return only_where(z > 0, g)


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
quick_rule(ops.tanh)(lambda g, out, a: through_tanh(g, out))


@quick_forward(through_tanh)
def _through_tanh(g: Array, out: Array) -> Array:
    return (filled(1, (), out.dtype) - out * out) * g


@quick_forward(tanh_bend)
def _tanh_bend(a: Array, b: Array, out: Array) -> Array:
    product = a * b * out
    product *= filled(-2, (), out.dtype)
    return product
