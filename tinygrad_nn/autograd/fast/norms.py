"""Quick forms of softmax and of standardising, which leave extreme inputs to the plain ones."""

import numpy as np
from numpy import ndarray

from .. import ops
from ..op import Array, Shape
from .registry import PLAIN_RULES, quick_forward, quick_rule, unless_extreme
from .tools import QUIET, is_plainly_within

_OFFSET = 8  # a mean of so many standard deviations can be rounded with little harm


@unless_extreme(ops.softmax)
def _softmax(a: Array, axes: Shape) -> Array:
    weights = np.exp(a - ops.max.forward(a, axes, True))
    return weights / ops.sum.forward(weights, axes, True)


@unless_extreme(ops.log_softmax)
def _log_softmax(a: Array, axes: Shape) -> Array:
    shifted = a - ops.max.forward(a, axes, True)
    return shifted - np.log(ops.sum.forward(np.exp(shifted), axes, True))


def _ordinary_moments(a: Array, axes: Shape, eps: float) -> ops.Moments | None:
    """The textbook's formulas, if no mean is large and no square overflows or vanishes."""
    if type(a) is not ndarray or a.itemsize < 4:
        return None
    centre = ops.mean.forward(a, axes, True)
    deviations = a - centre
    variance = ops.mean.forward(deviations * deviations, axes, True)
    margin = variance - centre * centre / _OFFSET**2
    if is_plainly_within(margin, 1e-30 - eps, 1e30):
        return ops.Moments(centre, deviations, variance, a.dtype.type(1))
    return None


def moments(a: Array, axes: Shape, eps: float) -> tuple[Array, Array, Array]:
    """The mean, the variance and the unit that `ops.moments` gives, or the same in another unit."""
    found = QUIET.copy().run(_ordinary_moments, a, axes, eps) or ops.moments(a, axes, eps)
    return found.mean, found.variance, found.unit


@quick_forward(ops.standardize)
def _standardize(x: Array, axes: Shape, eps: float) -> Array:
    if found := QUIET.copy().run(_ordinary_moments, x, axes, eps):
        return found.deviations * (found.variance + eps) ** -0.5
    return ops.standardize.definition(x, axes, eps)


@quick_rule(ops.standardize)
def _standardize_rule(g: Array, out: Array, x: Array, axes: Shape, eps: float) -> Array:
    if found := QUIET.copy().run(_ordinary_moments, x, axes, eps):
        return ops.kept_by_standardizing(g, out, axes) * (found.variance + eps) ** -0.5
    return PLAIN_RULES[ops.standardize][0](g, out, x, axes, eps)
