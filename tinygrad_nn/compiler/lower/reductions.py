"""Ops along axes."""

from __future__ import annotations

from functools import partial

import numpy as np

from ...autograd import ops
from ...autograd.ops import Shape
from ...transforms.trace import Step
from ..views import View, constant
from .context import BOOL, INDEX, Lowering, Rule, UnsupportedError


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


RULES: dict[ops.Op, Rule] = {
    ops.sum: partial(_fold, "add"),
    ops.max: partial(_fold, "maximum"),
    ops.min: partial(_fold, "minimum"),
    ops.prod: lambda context, step, a, axes: context.reduce("multiply", a, axes),
    ops.argmax: partial(_position, "maximum"),
    ops.argmin: partial(_position, "minimum"),
}
