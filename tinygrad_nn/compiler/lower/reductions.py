"""Ops along axes."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ...autograd import ops
from ...autograd.ops import Shape
from ...transforms.trace import Step
from ..ir import Routine
from ..views import View, constant, temporary
from .context import BOOL, INDEX, Lowering, Rule, UnsupportedError

_MOST_PAIRS = 8192  # for more, NumPy's sorting and searching win back the cost of calling it


def _without(view: View, axes: Shape, keepdims: bool) -> View:
    return view if keepdims else view.axes([k for k in range(len(view.shape)) if k not in axes])


def _fold(
    function: str, context: Lowering, step: Step, a: View, axes: Shape, keepdims: bool
) -> View:
    return _without(context.reduce(function, context.cast(a, step.out.dtype), axes), axes, keepdims)


def _position(
    function: str, context: Lowering, step: Step, a: View, axis: int | None, keepdims: bool
) -> View:
    """The least index at which the extreme, or a NaN, is found."""
    if not a.shape:
        raise UnsupportedError
    axes = tuple(range(len(a.shape))) if axis is None else (axis % len(a.shape),)
    shape = [size if k in axes else 1 for k, size in enumerate(a.shape)]
    indices = np.arange(np.prod(shape), dtype=INDEX).reshape(shape)
    is_best = context.map("equal", BOOL, a, context.reduce(function, a, axes))
    if a.dtype.kind == "f":
        is_best = context.map("bitwise_or", BOOL, is_best, context.map("isnan", BOOL, a))
    last = context.cast(indices.size - 1, INDEX)
    found = context.map("where", INDEX, is_best, constant(indices), last)
    return _without(context.reduce("minimum", found, axes), axes, keepdims)


def _running(function: str, context: Lowering, step: Step, a: View, axis: int | Shape) -> View:
    along = (axis if isinstance(axis, int) else axis[0]) % len(a.shape)
    a, out = context.cast(a, step.out.dtype), temporary(a.shape, step.out.dtype, a.storage_order())
    order = [*a.long_axes(k for k in a.storage_order() if k != along), along]
    context.statements.append(Routine(function, out.axes(order), (a.axes(order),)))
    return out


def _is_before(context: Lowering, a: View, b: View) -> View:
    """Whether sorting puts `a` before `b`. NaN goes last."""
    is_less = context.map("less", BOOL, a, b)
    if a.dtype.kind != "f":
        return is_less
    only_b = context.map("greater", BOOL, *(context.map("isnan", BOOL, x) for x in (b, a)))
    return context.map("bitwise_or", BOOL, is_less, only_b)


def _count(context: Lowering, values: View) -> View:
    last = len(values.shape) - 1
    return context.reduce("add", context.cast(values, INDEX), [last]).axes(range(last))


def _searchsorted(context: Lowering, step: Step, a: View, v: Any, side: str) -> View:
    if not isinstance(v, View) or a.size * v.size > _MOST_PAIRS:
        raise UnsupportedError
    a, v = (context.cast(x, np.result_type(a.dtype, v.dtype)) for x in (a, v))
    v = v.axes([*range(len(v.shape)), None])
    if side == "left":
        return _count(context, _is_before(context, a, v))
    return _count(context, context.map("invert", BOOL, _is_before(context, v, a)))


def _argsort(context: Lowering, step: Step, a: View, axis: int | None) -> View:
    """A short row is quickest sorted by comparing every pair."""
    if axis is None or not a.shape:
        raise UnsupportedError
    size, axis = a.shape[axis], axis % len(a.shape)
    if a.size * size > _MOST_PAIRS:
        raise UnsupportedError
    others = [k for k in range(len(a.shape)) if k != axis]
    own, other = a.axes([*others, axis, None]), a.axes([*others, None, axis])
    is_earlier = constant(np.tri(size, k=-1, dtype=bool))
    is_not_later = context.map("invert", BOOL, _is_before(context, own, other))
    is_ahead = context.map("where", BOOL, is_earlier, is_not_later, _is_before(context, other, own))
    ranks = _count(context, is_ahead).axes([*range(len(others)), None, len(others)])
    places = np.arange(size, dtype=INDEX)
    is_here = context.map("equal", BOOL, ranks, constant(places[:, None]))
    found = _count(
        context, context.map("where", INDEX, is_here, constant(places), context.cast(0, INDEX))
    )
    return found.axes([*range(axis), len(others), *range(axis, len(others))])


RULES: dict[ops.Op, Rule] = {
    ops.sum: partial(_fold, "add"),
    ops.max: partial(_fold, "maximum"),
    ops.min: partial(_fold, "minimum"),
    ops.prod: lambda context, step, a, axes: context.reduce("multiply", a, axes),
    ops.cumsum: partial(_running, "add"),
    ops.cumprod: partial(_running, "multiply"),
    ops.searchsorted: _searchsorted,
    ops.argsort: _argsort,
    ops.argmax: partial(_position, "maximum"),
    ops.argmin: partial(_position, "minimum"),
}
