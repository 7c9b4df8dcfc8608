"""Ops that move elements without changing them. Each rule moves the gradient back."""

import functools
import math
from typing import Any

import numpy as np

from .arithmetic import astype
from .op import Array, Op, Shape, declare

_SMALL = 4096  # below this size, filling an array is quicker than building a strided view
# NumPy adds up rows one by one, so a long sum in a narrow float stalls: at 2048 for float16 ones.
_MOST_TERMS: dict[type, int] = {np.float16: 1, np.float32: 2**16}


@functools.lru_cache(256)
def _inverse(axes: Shape) -> Shape:
    return tuple(sorted(range(len(axes)), key=axes.__getitem__))


reshape = declare(
    "reshape",
    lambda a, shape: a.reshape(shape),
    lambda g, out, a, shape: g.reshape(a.shape),
    moves=True,
)
transpose: Op = declare(
    "transpose",
    lambda a, axes: a.transpose(axes),
    lambda g, out, a, axes: transpose(g, _inverse(axes)),
    moves=True,
)


_ones = functools.lru_cache(32)(np.ones)


def unbroadcast(g: Array, like: Array) -> Array:
    """Give a gradient the shape and dtype of its input.

    Broadcasting copies an input along some axes. The gradients of the copies add up.
    """
    shape = like.shape
    is_bias = len(shape) == 1 and type(g) is np.ndarray and g.shape[1:] == shape
    if is_bias and len(g) <= _SMALL and g.dtype.char in "fd":
        g = _ones(len(g), g.dtype).dot(g)  # several times as quick as the sum
    elif g.shape != shape:
        if g.size > _MOST_TERMS.get(g.dtype.type, math.inf) * like.size:
            g = astype(g, np.dtype(np.float64))
        added = g.ndim - len(shape)
        copied = [*range(added), *[added + axis for axis, size in enumerate(shape) if size == 1]]
        g = g.sum(tuple(copied), keepdims=not added)
        if g.shape != shape:
            g = g.reshape(shape)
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


def _roll(a: Array, shift: int, axis: int) -> Array:
    before, cut = (slice(None),) * axis, -shift % (a.shape[axis] or 1)
    return np.concatenate([a[*before, cut:], a[*before, :cut]], axis)


roll: Op = declare(
    "roll", _roll, lambda g, out, a, shift, axis: roll(g, -shift, axis), moves=True, composite=True
)
stack = declare(
    "stack",
    lambda *parts: np.array(parts),
    lambda g, position, parts: g[position],
    variadic=True,
    moves=True,
)
