"""Quick forms of the costs, and of the checks that they make."""

import numpy as np
from numpy import ndarray

from .. import ops
from ..op import Array
from .large import by_kernel, share_by_kernel
from .registry import PLAIN_RULES, quick_forward, quick_rule, unless_extreme
from .tools import SMALL, is_plainly_within


@quick_forward(ops.squared_error)
def _squared_error(a: Array, y: Array, scale: float) -> Array:
    if type(a) is ndarray and a.size <= SMALL and a.itemsize > 2:
        error = (a - y).ravel()
        return error.dot(error) * scale  # one quick call in place of two
    return by_kernel(ops.squared_error, a, y, scale)


@quick_rule(ops.squared_error)
def _squared_error_rule(g: Array, out: Array, a: Array, y: Array, scale: float) -> Array:
    if type(a) is ndarray and a.size <= SMALL:
        return (a - y) * (g * (2 * scale))
    return share_by_kernel(ops.squared_error, g, out, a, y, scale)


@quick_rule(ops.cross_entropy)
def _cross_entropy_rule(g: Array, out: Array, logits: Array, labels: Array) -> Array:
    if type(logits) is not ndarray:
        return PLAIN_RULES[ops.cross_entropy][0](g, out, logits, labels)
    a = ops.softmax.forward(logits, (1,))
    a[np.arange(len(labels)), labels] -= 1
    a *= g[:, None]
    return a


@unless_extreme(ops.logistic_loss)
def _logistic_loss(z: Array, y: Array) -> Array:
    return np.log1p(np.exp(-abs(z))) + z * ((z > 0) - y)


def _is_plainly_inside(a: Array) -> bool:
    """True only for plain probabilities of which none is near enough 0 or 1 to need care."""
    return a.dtype.itemsize >= 4 and is_plainly_within(a, 1e-30, 1 - 2**-53)


@quick_forward(ops.log_loss)
def _log_loss(a: Array, y: Array) -> Array:
    if _is_plainly_inside(a):
        return (y - 1) * np.log1p(-a) - y * np.log(a)
    return ops.log_loss.definition(a, y)


@quick_rule(ops.log_loss)
def _log_loss_rule(g: Array, out: Array, a: Array, y: Array) -> Array:
    if _is_plainly_inside(a):
        return g * ((a - y) / (a * (1 - a)))
    return PLAIN_RULES[ops.log_loss][0](g, out, a, y)


@quick_forward(ops.require_within)
def _require_within(values: Array, least: float, most: float, error: type, message: str) -> Array:
    if is_plainly_within(values, least, most):
        return np.True_
    return ops.require_within.definition(values, least, most, error, message)


@quick_forward(ops.require_unsaturated)
def _require_unsaturated(a: Array, y: Array) -> Array:
    return np.True_ if _is_plainly_inside(a) else ops.require_unsaturated.definition(a, y)
