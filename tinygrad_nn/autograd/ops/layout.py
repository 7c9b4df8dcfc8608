"""Ops that move elements without changing them. Each rule moves the gradient back."""

import math
from typing import Any

import numpy as np

from .arithmetic import astype
from .op import Array, Shape, declare

_SMALL = 4096  # below this size, filling an array is quicker than building a strided view
# NumPy adds up rows one by one, so a long sum in a narrow float stalls: at 2048 for float16 ones.
_MOST_TERMS: dict[type, int] = {np.float16: 1, np.float32: 2**16}

reshape = declare(
    "reshape",
    lambda a, shape: a.reshape(shape),
    lambda g, out, a, shape: g.reshape(a.shape),
    moves=True,
)
transpose = declare(
    "transpose",
    lambda a, axes: a.transpose(axes),
    lambda g, out, a, axes: g.transpose(sorted(range(len(axes)), key=axes.__getitem__)),
    moves=True,
)


def unbroadcast(g: Array, like: Array) -> Array:
    """Give a gradient the shape and dtype of its input.

    Broadcasting copies an input along some axes. The gradients of the copies add up.
    """
    shape = like.shape
    if g.shape != shape:
        if g.size > _MOST_TERMS.get(g.dtype.type, math.inf) * like.size:
            g = astype(g, np.dtype(np.float64))
        added = g.ndim - len(shape)
        if added:
            g = g.sum(0 if added == 1 else tuple(range(added)))
        if g.shape != shape:
            g = g.sum(tuple(axis for axis, size in enumerate(shape) if size == 1), keepdims=True)
    return g if g.dtype == like.dtype else astype(g, like.dtype)


def _broadcast_to(a: Array, shape: Shape) -> Array:
    size = 1
    for length in shape:
        size *= length
    if size > _SMALL or a.ndim > len(shape):
        return np.broadcast_to(a, shape)
    out = np.empty(shape, a.dtype)
    out[...] = a
    return out


broadcast_to = declare(
    "broadcast_to", _broadcast_to, lambda g, out, a, shape: unbroadcast(g, a), moves=True
)


def _concatenate_rule(g: Array, position: int, inputs: tuple[Any, ...]) -> Array:
    axis, starts = inputs[:2]
    return g[(slice(None),) * axis + (slice(starts[position - 2], starts[position - 1]),)]


concatenate = declare(
    "concatenate",
    lambda axis, starts, *parts: np.concatenate(parts, axis),
    _concatenate_rule,
    variadic=True,
    moves=True,
)
stack = declare(
    "stack",
    lambda *parts: np.array(parts),
    lambda g, position, parts: g[position],
    variadic=True,
    moves=True,
)
