"""Copying along axes and adding up along axes. Each is the other's gradient rule."""

import functools
import math

import numpy as np

from ..op import Array, Op, Shape, declare
from .arithmetic import as_derivative


def unbroadcast(g: Array, like: Array) -> Array:
    """Give a gradient the shape and dtype of its input.

    Broadcasting copies an input along new axes, and along those of length 1. The gradients of
    the copies add up.
    """
    if g.ndim > like.ndim:
        g = sum(g, tuple(range(g.ndim - like.ndim)), False)
    if g.shape != like.shape:
        g = sum(g, tuple([axis for axis, size in enumerate(like.shape) if size == 1]), True)
    return g if g.dtype == like.dtype else as_derivative(g, like.dtype)


def keep_axes(reduced: Array, a: Array, axes: Shape) -> Array:
    """Put back the reduced axes, with length 1, so that a result broadcasts against its input."""
    if reduced.ndim in (0, a.ndim):
        return reduced
    return reduced.reshape([1 if axis in axes else size for axis, size in enumerate(a.shape)])


def spread(reduced: Array, a: Array, axes: Shape) -> Array:
    """For each element of `a`, the element of `reduced` that it went into."""
    return broadcast_to(keep_axes(reduced, a, axes), a.shape)


@functools.lru_cache(256)
def count(shape: Shape, axes: Shape) -> int:
    """How many elements go into each result."""
    return math.prod(shape[axis] for axis in axes)


def _sum(a: Array, axes: Shape, keepdims: bool) -> Array:
    if a.dtype.char not in "efF":
        return a.sum(axes, keepdims=keepdims)
    # NumPy adds rows one by one, so a long sum in a narrow float stalls: at 2048 for float16 ones.
    return a.sum(axes, np.result_type(a, np.float64), keepdims=keepdims).astype(a.dtype)


sum: Op = declare(
    "sum",
    _sum,
    lambda g, out, a, axes, keepdims: spread(g, a, axes),
    along_axes=True,
    copies_or_sums=True,
)
broadcast_to = declare(
    "broadcast_to", np.broadcast_to, lambda g, out, a, shape: unbroadcast(g, a), copies_or_sums=True
)
