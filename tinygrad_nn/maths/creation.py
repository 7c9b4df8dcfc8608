"""Functions that make new tensors. Each also takes `requires_grad` and `name`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..autograd import ops
from ..autograd.data import HiddenValueError, copy_in
from ..autograd.tensor import Tensor, TensorLike, apply, as_tensor
from .arguments import as_shape
from .elementwise import subtract


def full(
    shape: int | Sequence[int],
    fill_value: TensorLike,
    dtype: DTypeLike | None = None,
    **options: Any,
) -> Tensor:
    """A tensor filled with one value."""
    filled = apply(ops.broadcast_to, as_tensor(fill_value, dtype), as_shape(shape))
    return Tensor(filled, **options)


def zeros(shape: int | Sequence[int], dtype: DTypeLike | None = None, **options: Any) -> Tensor:
    """A tensor of zeros."""
    return full(shape, 0.0, dtype, **options)


def ones(shape: int | Sequence[int], dtype: DTypeLike | None = None, **options: Any) -> Tensor:
    """A tensor of ones."""
    return full(shape, 1.0, dtype, **options)


def full_like(
    x: TensorLike, fill_value: TensorLike, dtype: DTypeLike | None = None, **options: Any
) -> Tensor:
    """One value, in the shape and dtype of `x`."""
    x = as_tensor(x)
    return full(x.shape, fill_value, x.dtype if dtype is None else dtype, **options)


def zeros_like(x: TensorLike, dtype: DTypeLike | None = None, **options: Any) -> Tensor:
    """Zeros, in the shape and dtype of `x`."""
    return full_like(x, 0, dtype, **options)


def ones_like(x: TensorLike, dtype: DTypeLike | None = None, **options: Any) -> Tensor:
    """Ones, in the shape and dtype of `x`."""
    return full_like(x, 1, dtype, **options)


def eye(
    n: int, m: int | None = None, k: int = 0, dtype: DTypeLike = float, **options: Any
) -> Tensor:
    """A matrix with ones on diagonal `k`."""
    return Tensor(np.eye(n, m, k, dtype), **options)


def arange(*bounds: float, dtype: DTypeLike | None = None, **options: Any) -> Tensor:
    """Evenly spaced values: (stop), (start, stop) or (start, stop, step)."""
    return Tensor(np.arange(*bounds, dtype=dtype), **options)


def linspace(
    start: TensorLike,
    stop: TensorLike,
    num: int = 50,
    endpoint: bool = True,
    *,
    dtype: DTypeLike | None = None,
    **options: Any,
) -> Tensor:
    """`num` evenly spaced values from `start` to `stop`."""
    try:
        ends = [copy_in(end) for end in (start, stop) if not isinstance(end, Tensor)]
    except HiddenValueError:  # a list of tensors
        return linspace(as_tensor(start), as_tensor(stop), num, endpoint, dtype=dtype, **options)
    if len(ends) == 2:
        return Tensor(np.linspace(ends[0], ends[1], num, endpoint, dtype=dtype), **options)
    span = subtract(stop, start) * 1.0
    along = np.linspace(0, 1, num, endpoint, dtype=span.dtype).reshape(-1, *[1] * span.ndim)
    return Tensor(span * along + start, dtype=dtype, **options)


def _draw(op: ops.Op, shape: tuple[Any, ...], dtype: DTypeLike, options: dict[str, Any]) -> Tensor:
    lengths = as_shape(shape[0] if len(shape) == 1 else shape)
    return Tensor(apply(op, lengths, np.dtype(dtype)), **options)


def rand(*shape: Any, dtype: DTypeLike = float, **options: Any) -> Tensor:
    """Random numbers, uniform on [0, 1). `tn.seed` makes them repeatable."""
    return _draw(ops.uniform, shape, dtype, options)


def randn(*shape: Any, dtype: DTypeLike = float, **options: Any) -> Tensor:
    """Random numbers from N(0, 1). `tn.seed` makes them repeatable."""
    return _draw(ops.normal, shape, dtype, options)
