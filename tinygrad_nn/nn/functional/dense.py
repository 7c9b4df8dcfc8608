"""Weighted sums, table look-ups and dropout."""

from __future__ import annotations

import numpy as np

from ... import maths
from ...autograd import ops
from ...autograd.fast.products import linear_if_ready
from ...autograd.safety.hints import explained
from ...autograd.tensor import Tensor, TensorLike, apply, as_tensor
from ...maths.arguments import as_float
from ..checks import as_indices, check_width, number, shaped, whole


def linear(x: TensorLike, weight: TensorLike, bias: TensorLike | None = None) -> Tensor:
    """z = Wa + b for each sample a along the last axis of `x`. `weight` is (nout, nin)."""
    if (z := linear_if_ready(x, weight, bias)) is not None:
        return z
    weight = as_float(weight)
    shape, dtype = weight.shape, weight.dtype
    if len(shape) != 2:
        raise ValueError(f"the weight must have shape (nout, nin), but has shape {shape}")
    x = as_tensor(x, dtype)
    if x.shape[-1:] != shape[1:]:
        check_width(x := maths.atleast_1d(x), shape[1], "linear")
    shift = ops.NO_BIAS if bias is None else shaped("the bias", bias, shape[:1], dtype)
    return apply(ops.linear, x, weight, shift)


def embedding(x: TensorLike, weight: TensorLike, padding_idx: int | None = None) -> Tensor:
    """The row of `weight` for each id in `x`. Row `padding_idx` gets no gradient."""
    weight = as_tensor(weight)
    if weight.ndim != 2:
        raise ValueError(f"the weight must have shape (ids, width), but has shape {weight.shape}")
    ids, count = as_indices(as_tensor(x), "ids"), len(weight)
    message = f"an embedding of {count} rows takes ids from 0 to {count - 1}, but one is {{}}"
    ops.require_within(ids, 0, count - 1, IndexError, message)
    ids = as_tensor(ids)
    rows = weight[ids]
    if padding_idx is None:
        return rows
    if not -count <= padding_idx < count:
        raise IndexError(f"padding_idx is {padding_idx}, but the embedding has {count} rows")
    return maths.where((ids == padding_idx % count)[..., None], rows.detach(), rows)


def one_hot(labels: TensorLike, num_classes: int = -1) -> Tensor:
    """Integer rows that are 1 at each label and 0 elsewhere; by default, as short as can be."""
    labels = as_tensor(labels)
    indices = as_indices(labels, "labels")
    if num_classes == -1:
        labels._reveal("one_hot without num_classes")
        num_classes = max(int(indices.max()), 0) + 1
    class_labels(indices, whole("num_classes", num_classes))
    return maths.equal(as_tensor(indices)[..., None], np.arange(num_classes)).astype(np.int64)


def class_labels(labels: ops.Array, classes: int, cure: str = "") -> ops.Array:
    """`labels`, if each names one of the classes."""
    message = f"with {classes} classes, labels run from 0 to {classes - 1}, but one is {{}}{cure}"
    ops.require_within(labels, 0, classes - 1, ValueError, message)
    return labels


@explained
def dropout(x: TensorLike, p: float = 0.5, training: bool = True) -> Tensor:
    """Zero each element with probability `p`, and scale the rest to keep the mean."""
    x, p = as_float(x), number("the dropout probability", p, most=1)
    if not training or p == 0:
        return x.copy()  # as in training, a write to the result does not reach x
    kept = maths.rand(x.shape, dtype=np.float32) >= p
    return x * (kept.astype(x.dtype) * (0.0 if p == 1 else 1 / (1 - p)))
