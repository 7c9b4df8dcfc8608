"""The functions that neurons apply, in forms that do not overflow."""

import numpy as np

from ..op import Array, elementwise
from .arithmetic import astype, flat, where
from .precision import within

_SETTLED = 1000.0  # beyond this, a gate is exactly 0 or 1


@np.errstate(over="ignore")  # exp(1000) is inf, and 1 / inf is the right answer
def _sigmoid(z: Array) -> Array:
    return 1 / (1 + np.exp(-z))


sigmoid = elementwise("sigmoid", _sigmoid, lambda g, out, z: g * out * (1 - out))
relu = elementwise("relu", lambda z: np.maximum(z, 0), lambda g, out, z: where(z > 0, g, 0))
step = elementwise("step", lambda z: astype(z >= 0, z.dtype), flat, composite=True)


def _leaky_relu(z: Array, slope: float) -> Array:
    if slope == 0:  # -inf * 0 is NaN
        return relu(z)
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


def _elu_rule(g: Array, out: Array, z: Array, alpha: float) -> Array:
    slope = np.exp(np.minimum(z, 0))  # which is 1 on the right
    if alpha == 1:
        return g * slope
    # At 0 the slopes are alpha and 1, and the gradient is the smaller.
    return g * where(z > 0 if alpha < 1 else z >= 0, 1, slope * alpha)


elu = elementwise(
    "elu", lambda z, alpha: relu(z) + np.expm1(np.minimum(z, 0)) * alpha, _elu_rule, composite=True
)

# z · p, for a gate p such as σ(z). Where that has settled, z is held, so that no inf meets a 0.
gate = elementwise(
    "gate",
    lambda z, p: np.maximum(z, -_SETTLED) * p,
    lambda g, out, z, p: g * p,
    lambda g, out, z, p: g * within(z, _SETTLED),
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
