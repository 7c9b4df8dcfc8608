"""Quick forms of sums, and of the other ops along axes."""

import functools
import math
from typing import Any

import numpy as np
from numpy import ndarray

from .. import ops
from ..op import Array, Shape
from ..ops import SHORT
from .large import in_one_pass
from .registry import PLAIN_RULES, quick_forward, quick_rule
from .tools import (
    ON_ONE_CORE,
    QUIET,
    SMALL,
    filled,
    is_plainly_finite,
    is_plainly_moderate,
    is_plainly_within,
)

_add_up: Any = np.add.reduce
_ROUND = 8


def sum_of_rows(a: Array) -> Array:
    """The rows of a float matrix added up. A product with ones is the quickest sum."""
    if len(a) > SHORT and a.itemsize == 4:  # in rounds of a few terms, as accurate as pairs
        rest = []
        while len(a) > _ROUND:
            count, left = divmod(len(a), _ROUND)
            rest.append(a[:left].sum(0))
            a = sum_of_rows(a[left:].reshape(_ROUND, -1)).reshape(count, a.shape[1])
        return sum(rest[::-1], a.sum(0))
    is_quick = a.size > 1 and len(a) <= SMALL and a.size <= ON_ONE_CORE
    return filled(1, len(a), a.dtype).dot(a) if is_quick else a.sum(0)


@functools.lru_cache(256)
def _plan(shape: Shape, axes: Shape, dtype: np.dtype[Any], keepdims: bool) -> Any:
    """The counts of terms before and after the axes that are kept, if those are neighbours."""
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    first, end = (kept[0], kept[-1] + 1) if kept else (0, 0)
    if end - first != len(kept) or not all(shape) or dtype.char not in "fd":
        return None
    result = [1 if k in axes else n for k, n in enumerate(shape) if keepdims or k in kept]
    return math.prod(shape[:first]), math.prod(shape[end:]), tuple(result)


@quick_forward(ops.sum)
def _sum(a: Array, axes: Shape, keepdims: bool) -> Array:
    if type(a) is ndarray and a.flags.c_contiguous and a.itemsize > 2:
        # A kernel keeps a running total in float64, which only for float32 is as good as pairs.
        is_vast = a.size > ON_ONE_CORE and a.dtype.char == "f" and axes
        if is_vast and (total := in_one_pass(ops.sum, (a,), (axes, keepdims))) is not None:
            return total
        if len(axes) == a.ndim:
            return _add_up(a, axes, None, None, keepdims)  # which NumPy adds pairwise
        if plan := _plan(a.shape, axes, a.dtype, keepdims):
            before, after, shape = plan
            if after > 1:
                a = a.reshape(-1, after)
                is_short = after <= SHORT and a.size <= ON_ONE_CORE
                a = a.dot(filled(1, after, a.dtype)) if is_short else np.add.reduce(a, 1)
            return (sum_of_rows(a.reshape(before, -1)) if before > 1 else a).reshape(shape)
        if axes == (a.ndim - 2,) and a.dtype.kind == "f" and 1 < a.shape[-2] <= SHORT:
            total = filled(1, (1, a.shape[-2]), a.dtype) @ a  # for each matrix of a stack
            return total if keepdims else total[..., 0, :]
    if a.dtype.char != "e" and (a.dtype.char not in "fF" or ops.count(a.shape, axes) <= SHORT):
        return _add_up(a, axes, None, None, keepdims)
    order = sorted(range(a.ndim), key=a.strides.__getitem__, reverse=True)
    if not a.flags.c_contiguous and (stored := a.transpose(order)).flags.c_contiguous:
        total = _sum(stored, tuple(map(order.index, axes)), True).transpose(np.argsort(order))
        return total if keepdims else total.squeeze(axes)[()]
    return ops.sum.definition(a, axes, keepdims)


@quick_forward(ops.mean)
def _mean(a: Array, axes: Shape, keepdims: bool) -> Array:
    return _sum(a, axes, keepdims) / ops.count(a.shape, axes)


@quick_rule(ops.prod)
def _prod_rule(g: Array, out: Array, a: Array, axes: Shape) -> Array:
    if type(out) is ndarray and out.dtype.char in "fd":
        limits = np.finfo(out.dtype)
        if is_plainly_within(abs(out), limits.tiny / limits.eps, limits.max):
            return g * (out / a)
    return PLAIN_RULES[ops.prod][0](g, out, a, axes)


@quick_rule(ops.cumprod)
def _cumprod_rule(g: Array, out: Array, a: Array, axes: Shape) -> Array:
    if is_plainly_moderate(out) and is_plainly_finite(g):
        return ops.cumsum.rules[0](g * out, out, a, axes[0]) / a
    return PLAIN_RULES[ops.cumprod][0](g, out, a, axes)


@quick_forward(ops.length)
def _length(a: Array, axes: Shape) -> Array:
    squares = QUIET.copy().run(lambda: _sum(a * a, axes, True))
    return np.sqrt(squares) if is_plainly_moderate(squares) else ops.length.definition(a, axes)


@quick_rule(ops.length)
def _length_rule(g: Array, out: Array, a: Array, axes: Shape) -> Array:
    if is_plainly_moderate(out):
        return g * (a / out)
    return PLAIN_RULES[ops.length][0](g, out, a, axes)


@quick_rule(ops.logsumexp)
def _logsumexp_rule(g: Array, out: Array, a: Array, axes: Shape) -> Array:
    if is_plainly_finite(out):
        return g * ops.softmax.forward(a, axes)
    return PLAIN_RULES[ops.logsumexp][0](g, out, a, axes)
