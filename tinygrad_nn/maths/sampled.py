"""Functions known by their samples or coefficients: slopes, areas, interpolation, polynomials."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..autograd import ops
from ..autograd.data import beside
from ..autograd.tensor import Tensor, TensorLike, apply, as_tensor, operand
from .arguments import Axes, as_float, as_inexact, as_real, some_axes
from .elementwise import where
from .joining import concatenate, diff, pad
from .picking import argsort
from .shapes import atleast_1d, moveaxis


def _slopes(f: Tensor, spacing: Any, edge_order: int) -> Tensor:
    """Along the last axis: the slope of the parabola through each point and its neighbours."""
    count, spacing = f.shape[-1], as_float(spacing)
    if count <= edge_order:
        raise ValueError(f"gradient needs {edge_order + 1} points along an axis, but has {count}")
    if spacing.shape not in ((), (count,)):
        raise ValueError(f"a spacing is a number or {count} coordinates, not shape {spacing.shape}")
    h = (diff(spacing) if spacing.ndim else spacing.broadcast_to(count - 1)).astype(f.dtype)
    chords, spans = diff(f) / h, h[:-1] + h[1:]
    if spacing.ndim:
        inner = (chords[..., :-1] * h[1:] + chords[..., 1:] * h[:-1]) / spans
    else:  # the point itself drops out, even if it is NaN
        inner = (f[..., 2:] - f[..., :-2]) / spans
    first, last = chords[..., :1], chords[..., -1:]
    if edge_order == 2:
        bends = diff(chords) / spans
        first, last = first - bends[..., :1] * h[0], last + bends[..., -1:] * h[-1]
    return concatenate([first, inner, last], -1)


def gradient(f: TensorLike, *varargs: TensorLike, axis: Axes = None, edge_order: int = 1) -> Any:
    """Finite differences along each axis, given spacings or coordinates. See also `tn.grad`."""
    f = as_inexact(f)
    axes = some_axes(axis, f.ndim)
    spacings = varargs or (1.0,)
    if len(spacings) == 1 and not as_tensor(spacings[0]).ndim:
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError(f"gradient got {len(spacings)} spacings for {len(axes)} axes")
    if edge_order not in (1, 2):
        raise ValueError(f"edge_order is 1 or 2, not {edge_order}")
    slopes = tuple(
        moveaxis(_slopes(moveaxis(f, k, -1), spacing, edge_order), -1, k)
        for k, spacing in zip(axes, spacings, strict=True)
    )
    return slopes[0] if len(slopes) == 1 else slopes


def trapezoid(
    y: TensorLike, x: TensorLike | None = None, dx: TensorLike = 1.0, axis: int = -1
) -> Tensor:
    """The area under samples at the points `x`, or `dx` apart, by the trapezoid rule."""
    y = as_inexact(y)
    widths = operand(dx) if x is None else diff(x, 1, 0 if as_tensor(x).ndim == 1 else axis)
    if np.ndim(widths) > 1 or (x is None and np.ndim(widths)):
        widths = moveaxis(widths.reshape((1,) * (y.ndim - widths.ndim) + widths.shape), axis, -1)
    y = moveaxis(y, axis, -1)
    return (widths * (y[..., 1:] + y[..., :-1]) / 2).sum(-1)


def searchsorted(
    a: TensorLike, v: TensorLike, side: str = "left", sorter: TensorLike | None = None
) -> Tensor:
    """The indices at which to insert `v` so that the vector `a` stays sorted."""
    a, v = as_real(a, "searchsorted"), as_real(v, "searchsorted")
    if a.ndim != 1 or side not in ("left", "right"):
        raise ValueError(
            f"searchsorted takes a vector and side 'left' or 'right', not {a.shape} and {side!r}"
        )
    return apply(ops.searchsorted, a if sorter is None else a[sorter], v, side)


def interp(
    x: TensorLike,
    xp: TensorLike,
    fp: TensorLike,
    left: TensorLike | None = None,
    right: TensorLike | None = None,
    period: float | None = None,
) -> Tensor:
    """Straight lines through the points (xp, fp), at `x`. Unlike NumPy's, it keeps float32."""
    x, xp, fp = operand(x), as_tensor(xp), as_tensor(fp)
    if ops.is_complex(fp):

        def of(part: ops.Op) -> Tensor:
            low, high = (e if e is None else part(as_tensor(e, complex)) for e in (left, right))
            return interp(x, xp, part(fp), low, high, period)

        return apply(ops.from_parts, of(ops.real), of(ops.imag))
    dtype = np.result_type(getattr(x, "dtype", x), xp.dtype, fp.dtype, 1.0)
    x, xp, fp = (as_tensor(each, dtype) for each in (x, xp, fp))
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError(f"xp and fp must be vectors of one length, not {xp.shape} and {fp.shape}")
    if period is not None:
        if period == 0:
            raise ValueError("the period cannot be 0")
        x, xp, left, right = x % abs(period), xp % abs(period), None, None
        order = argsort(xp)
        xp, fp = xp[order], pad(fp[order], 1, "wrap")
        xp = concatenate([xp[-1:] - abs(period), xp, xp[:1] + abs(period)])
    start = (searchsorted(xp, x, "right") - 1).clip(0, max(len(xp) - 2, 0))
    end = (start + 1).clip(None, len(xp) - 1)
    width = xp[end] - xp[start]
    inside = where((x < xp[0]) | (x > xp[-1]), xp[start], x)
    share = where(width == 0, 1, (inside - xp[start]) / where(width == 0, 1, width))
    out = _between(fp[start], fp[end], share)
    out = where(x < xp[0], fp[0] if left is None else as_tensor(left, dtype), out)
    return where(x > xp[-1], fp[-1] if right is None else as_tensor(right, dtype), out)


@np.errstate(invalid="ignore")
def _between(low: Tensor, high: Tensor, share: Tensor) -> Tensor:
    """Exact at both ends, even if the other end is infinite or NaN."""
    low = where((share == 1) & ~low.isfinite(), 0, low)
    high = where((share == 0) & ~high.isfinite(), 0, high)
    rise = high - low
    line = where(share < 0.5, low + share * rise, high - (1 - share) * rise)
    return where(rise.isfinite(), line, (1 - share) * low + share * high)


def polyval(p: TensorLike, x: TensorLike) -> Tensor:
    """A polynomial at `x`, given its coefficients from the highest power down."""
    p = as_tensor(p)
    x = operand(beside(p, x))
    if p.dtype.kind not in "fc" and type(x) is int:  # or small integers would wrap round
        x = as_tensor(x)
    out = as_tensor(np.zeros(np.shape(x), np.result_type(getattr(x, "dtype", x), p.dtype)))
    for coefficient in p:
        out = out * x + coefficient
    return out


def convolve(a: TensorLike, v: TensorLike, mode: str = "full") -> Tensor:
    """The convolution of two vectors. The modes are full, same and valid."""
    short, long = sorted((atleast_1d(a), atleast_1d(v)), key=len)
    if short.ndim != 1 or long.ndim != 1 or not short.size:
        raise ValueError(f"convolve takes vectors with elements, not {short.shape}, {long.shape}")
    reach = len(short) - 1
    margins = {"full": (reach, reach), "same": ((reach + 1) // 2, reach // 2), "valid": (0, 0)}
    if mode not in margins:
        raise ValueError(f"convolve has modes full, same and valid, not {mode!r}")
    return apply(ops.slide, long, short[::-1], margins[mode])
