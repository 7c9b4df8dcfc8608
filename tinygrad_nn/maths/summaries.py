"""Medians, weighted averages and covariances."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..autograd import ops
from ..autograd.tensor import Tensor, TensorLike, as_tensor
from .arguments import Axes, as_float, as_inexact, some_axes
from .elementwise import where
from .joining import concatenate
from .picking import sort
from .shapes import atleast_2d, moveaxis, squeeze


def median(x: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The middle element, or the mean of the middle two."""
    x = as_float(x)
    axes = some_axes(axis, x.ndim)
    count = ops.count(x.shape, axes)
    if not count:
        return x.mean(axes, keepdims=keepdims)
    rows = moveaxis(x, axes, range(-len(axes), 0))
    rows = sort(rows.reshape(*rows.shape[: x.ndim - len(axes)], count))
    middle = rows[..., (count - 1) // 2 : count // 2 + 1].mean(-1)
    out = where(rows[..., -1].isnan(), rows[..., -1], middle)  # a NaN sorts last
    return out.expand_dims(axes) if keepdims else out


def average(
    x: TensorLike,
    axis: Axes = None,
    weights: TensorLike | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    """The mean, with `weights` shaped like `x` or like its `axis`. `returned` adds their sum."""
    x = as_tensor(x)
    axes = some_axes(axis, x.ndim)
    if weights is None:
        out = x.mean(axes, keepdims=keepdims)
        total = as_tensor(ops.count(x.shape, axes), out.dtype)
    else:
        w = as_tensor(weights)
        dtype = np.result_type(x.dtype, w.dtype, *([] if x.dtype.kind in "fc" else [float]))
        if w.shape != x.shape:
            if axis is None or w.shape != tuple(x.shape[k] for k in axes):
                raise ValueError(
                    f"weights of shape {w.shape} fit neither shape {x.shape} nor its axis {axis}"
                )
            w = moveaxis(w.reshape(w.shape + (1,) * (x.ndim - w.ndim)), range(w.ndim), axes)
        w = w.astype(dtype)
        total = w.sum(axes, keepdims=keepdims)
        ops.require(total != 0, total, ZeroDivisionError, "the weights add up to {}")
        out = (x * w).sum(axes, keepdims=keepdims) / total
    return (out, total.broadcast_to(out.shape).copy()) if returned else out


def cov(
    m: TensorLike,
    y: TensorLike | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: TensorLike | None = None,
    aweights: TensorLike | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """The covariance matrix of variables in rows, or in columns without `rowvar`.

    Unlike NumPy's, it keeps float32.
    """
    parts = [as_inexact(as_tensor(part, dtype)) for part in (m, y) if part is not None]
    if any(part.ndim > 2 for part in parts):
        raise ValueError(f"cov takes vectors or matrices, not {[part.shape for part in parts]}")
    x = concatenate([atleast_2d(part if rowvar else part.T) for part in parts])
    counts, trust = (_weights(w, x) for w in (fweights, aweights))
    if fweights is not None:
        ops.require(counts == counts.floor(), counts, TypeError, "fweights are counts, not {}")
    w = counts * trust
    deviations = x - average(x, 1, w, keepdims=True)
    lost = int(not bias) if ddof is None else ddof
    divisor = (w.sum() - lost * (w * trust).sum() / w.sum()).clip(0)
    return squeeze(deviations * w @ ops.adjoint(deviations) / divisor)


def _weights(weights: TensorLike | None, x: Tensor) -> Tensor:
    dtype = np.finfo(x.dtype).dtype
    if weights is None:
        return as_tensor(np.ones(x.shape[1], dtype))
    w = as_tensor(weights, dtype)
    if w.shape != x.shape[1:]:
        raise ValueError(f"cov needs a weight for each of {x.shape[1]} samples, not {w.shape}")
    ops.require_within(w, 0, math.inf, ValueError, "a weight cannot be {}")
    return w
