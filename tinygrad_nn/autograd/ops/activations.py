"""The functions that neurons apply, in forms that do not overflow."""

import numpy as np

from .arithmetic import astype, flat, only_where, where
from .op import Array, elementwise
from .shortcuts import QUIET, SMALL, filled


def _sigmoid(z: Array) -> Array:
    """1 / (1 + exp(-z)). exp(1000) is inf, and 1 / inf is the right answer."""
    out = QUIET.copy().run(np.exp, -z)
    if not out.ndim:
        return 1 / (1 + out)
    out += filled(1, (), out.dtype)
    return np.reciprocal(out, out)


def _relu(z: Array) -> Array:
    if z.dtype.kind != "f":
        return np.maximum(z, 0)
    # Against a lone 0, np.maximum takes one element at a time.
    if z.size <= SMALL:
        return np.maximum(z, filled(0, z.shape, z.dtype))
    zeros = np.zeros_like(z)
    return np.maximum(z, zeros, out=zeros)


sigmoid = elementwise("sigmoid", _sigmoid, lambda g, out, z: g * out * (1 - out))
relu = elementwise("relu", _relu, lambda g, out, z: only_where(z > 0, g))
step = elementwise("step", lambda z: astype(z >= 0, z.dtype), flat, composite=True)


def _leaky_relu(z: Array, slope: float) -> Array:
    return np.maximum(z, z * slope) if 0 < slope <= 1 else where(z > 0, z, z * slope)


def _leaky_relu_rule(g: Array, out: Array, z: Array, slope: float) -> Array:
    at_kink = min(max(slope, 0.0), 1.0)  # of the slopes between `slope` and 1, the nearest to 0
    leak = g * slope
    return where(z > 0, g, leak if at_kink == slope else where(z == 0, g * at_kink, leak))


leaky_relu = elementwise("leaky_relu", _leaky_relu, _leaky_relu_rule, composite=True)
softplus = elementwise(
    "softplus",
    lambda z: relu(z) + np.log1p(np.exp(-abs(z))),
    lambda g, out, z: g * sigmoid(z),
    composite=True,
)


def _gap(a: Array, b: Array) -> Array:
    """a - b, but 0 for two equal infinities, which then share the gradient."""
    return where((a == b) & np.isinf(a), 0, a - b)


logaddexp = elementwise(
    "logaddexp",
    np.logaddexp,
    lambda g, out, a, b: g * sigmoid(_gap(a, b)),
    lambda g, out, a, b: g * sigmoid(_gap(b, a)),
)
