"""Ops on vectors that would be slow or inexact if they were composed from others."""

import numpy as np

from ..op import Array, Op, Shape, declare
from .arithmetic import where

searchsorted = declare("searchsorted", lambda a, v, side: np.searchsorted(a, v, side), None, None)


def _slide(signal: Array, kernel: Array, margins: Shape) -> Array:
    kernel, (before, after) = kernel.conj(), margins  # NumPy conjugates it again
    if not (before or after):
        return np.correlate(signal, kernel)
    return np.correlate(signal, kernel, "full")[len(kernel) - 1 - before : len(signal) + after]


def _slide_by_signal(g: Array, out: Array, signal: Array, kernel: Array, margins: Shape) -> Array:
    return slide(g, kernel[::-1], tuple(len(kernel) - 1 - margin for margin in margins))


def _slide_by_kernel(g: Array, out: Array, signal: Array, kernel: Array, margins: Shape) -> Array:
    before, after = (np.zeros(margin, g.dtype) for margin in margins)
    return slide(np.concatenate([before, signal, after]), g, (0, 0))


# The dot product of the kernel with each stretch of the signal, without laying those out. The
# kernel may hang over each end by a margin. Zeros there would not do, since 0 * inf is NaN.
slide: Op = declare("slide", _slide, _slide_by_signal, _slide_by_kernel)


def _unless_zero(g: Array, factors: Array) -> Array:
    """g * factors. A product that is not used may well have overflowed, or be NaN."""
    return g * where((g == 0) & ~np.isfinite(factors), 0, factors)


def _recurrence(first: Array, factors: Array) -> Array:
    """t[i] = first[i] + factors[i] * t[i + 1] along axis 0, by doubling the reach of each step."""
    reach = 1
    while reach < len(first):
        first = np.concatenate(
            [first[:-reach] + _unless_zero(first[reach:], factors), first[-reach:]]
        )
        factors, reach = factors[:-reach] * factors[reach:], 2 * reach
    return first


def _cumprod_rule(g: Array, out: Array, a: Array, axes: Shape) -> Array:
    """The product before each element, times what follows it. It divides nothing, so 0 is safe."""
    g, out, a = (x.swapaxes(0, axes[0]) for x in (g, out, a))
    after = _recurrence(g, a[1:])
    return np.concatenate([after[:1], _unless_zero(after[1:], out[:-1])]).swapaxes(0, axes[0])


cumprod = declare(
    "cumprod", lambda a, axes: a.cumprod(axes[0], a.dtype), _cumprod_rule, along_axes=True
)
