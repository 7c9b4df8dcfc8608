"""Ops that move elements. Most are only a new view."""

from __future__ import annotations

from typing import Any

from ...autograd import ops
from ...transforms.trace import Step
from ..views import View, temporary
from .context import Lowering, Rule


def _reshape(context: Lowering, step: Step, a: View, _: Any) -> View | None:
    return a.reshaped(step.out.shape) or context.copy(a).reshaped(step.out.shape)


def _join(context: Lowering, step: Step, axis: int, parts: list[View]) -> View:
    out = temporary(step.out.shape, step.out.dtype, context.orders.of(step.out))
    start = 0
    for part in parts:
        end = start + part.shape[axis]
        context.copy(part, out.sliced(axis, slice(start, end)))
        start = end
    return out


def _concatenate(context: Lowering, step: Step, axis: int, _: Any, *parts: View) -> View:
    return _join(context, step, axis, [context.cast(x, step.out.dtype) for x in parts if x.size])


def _stack(context: Lowering, step: Step, *parts: Any) -> View:
    axes = [None, *range(len(step.out.shape) - 1)]
    return _join(context, step, 0, [context.cast(x, step.out.dtype).axes(axes) for x in parts])


RULES: dict[ops.Op, Rule] = {
    ops.reshape: _reshape,
    ops.transpose: lambda context, step, a, axes: a.axes(axes),
    ops.broadcast_to: lambda context, step, a, shape: a.broadcast(step.out.shape),
    ops.concatenate: _concatenate,
    ops.stack: _stack,
}
