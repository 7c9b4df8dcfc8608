"""Ops that move elements without changing them. Each rule moves the gradient back."""

import functools
from typing import Any

import numpy as np

from ..op import Array, Op, Shape, declare


@functools.lru_cache(256)
def inverse_order(axes: Shape) -> Shape:
    """The transposition that undoes this one."""
    return tuple(sorted(range(len(axes)), key=axes.__getitem__))


reshape: Op = declare(
    "reshape",
    lambda a, shape: a.reshape(shape),
    lambda g, out, a, shape: reshape(g, a.shape),
    copies_or_sums=True,
)
transpose: Op = declare(
    "transpose",
    lambda a, axes: a.transpose(axes),
    lambda g, out, a, axes: transpose(g, inverse_order(axes)),
    copies_or_sums=True,
)


def _concatenate_rule(g: Array, position: int, inputs: tuple[Any, ...]) -> Array:
    axis, starts = inputs[:2]
    return g[(slice(None),) * axis + (slice(starts[position - 2], starts[position - 1]),)]


concatenate = declare(
    "concatenate",
    lambda axis, starts, *parts: np.concatenate(parts, axis),
    _concatenate_rule,
    variadic=True,
    copies_or_sums=True,
)


def _roll(a: Array, shift: int, axis: int) -> Array:
    before, cut = (slice(None),) * axis, -shift % (a.shape[axis] or 1)
    return np.concatenate([a[*before, cut:], a[*before, :cut]], axis)


roll: Op = declare(
    "roll",
    _roll,
    lambda g, out, a, shift, axis: roll(g, -shift, axis),
    copies_or_sums=True,
    composite=True,
)


def _stack(*parts: Array) -> Array:
    shapes = {part.shape for part in parts}
    if len(shapes) > 1:
        raise ValueError(f"the data is ragged: cannot stack shapes {sorted(shapes)}")
    return np.array(parts)


stack = declare(
    "stack", _stack, lambda g, position, parts: g[position], variadic=True, copies_or_sums=True
)
