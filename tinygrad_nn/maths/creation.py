"""Functions that make new tensors. Each also takes `requires_grad` and `name`."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..autograd import ops
from ..autograd.data import HiddenValueError, copy_in
from ..autograd.tensor import Tensor, TensorLike, apply, as_tensor, operand
from .arguments import as_float, as_shape
from .elementwise import log, subtract, where
from .picking import argsort, take_along_axis, topk


def _new(made: Tensor, options: dict[str, Any]) -> Tensor:
    return Tensor(made, **options) if options else made


def full(
    shape: int | Sequence[int],
    fill_value: TensorLike,
    dtype: DTypeLike | None = None,
    **options: Any,
) -> Tensor:
    """A tensor filled with one value."""
    filled = apply(ops.broadcast_to, as_tensor(fill_value, dtype), as_shape(shape))
    return _new(filled.copy(), options)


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
    span = subtract(operand(stop) * 1.0, operand(start) * 1.0)  # integers could wrap round
    along = np.linspace(0, 1, num, endpoint, dtype=span.dtype).reshape(-1, *[1] * span.ndim)
    points = where(along == 1, stop, span * along + start)  # rounding must not move the end
    return Tensor(points, dtype=dtype, **options)


def _draw(op: ops.Op, shape: tuple[Any, ...], dtype: DTypeLike, options: dict[str, Any]) -> Tensor:
    lengths = as_shape(shape[0] if len(shape) == 1 else shape)
    return _new(apply(op, lengths, np.dtype(dtype)), options)


def rand(*shape: Any, dtype: DTypeLike = float, **options: Any) -> Tensor:
    """Random numbers, uniform on [0, 1). `tn.seed` makes them repeatable."""
    return _draw(ops.uniform, shape, dtype, options)


def randn(*shape: Any, dtype: DTypeLike = float, **options: Any) -> Tensor:
    """Random numbers from N(0, 1). `tn.seed` makes them repeatable."""
    return _draw(ops.normal, shape, dtype, options)


def _draw_like(
    op: ops.Op, x: TensorLike, dtype: DTypeLike | None, options: dict[str, Any]
) -> Tensor:
    x = as_float(x)
    return _draw(op, (x.shape,), x.dtype if dtype is None else dtype, options)


def rand_like(x: TensorLike, dtype: DTypeLike | None = None, **options: Any) -> Tensor:
    """`rand`, in the shape and dtype of `x`."""
    return _draw_like(ops.uniform, x, dtype, options)


def randn_like(x: TensorLike, dtype: DTypeLike | None = None, **options: Any) -> Tensor:
    """`randn`, in the shape and dtype of `x`."""
    return _draw_like(ops.normal, x, dtype, options)


def _below(count: int, shape: Any) -> Tensor:
    """Whole numbers from 0 to count - 1, for a count of up to 2⁶³."""
    drawn = (rand(shape) * float(count)).astype(np.uint64)
    if count <= 2**32:
        return drawn
    # A float has too few bits to reach them all evenly, so a second draw fills the gaps.
    return (drawn + _below(2**32, shape)) % np.uint64(count)


def randint(
    low: int = 0,
    high: int | Sequence[int] | None = None,
    size: int | Sequence[int] | None = None,
    dtype: DTypeLike = int,
    **options: Any,
) -> Tensor:
    """Whole numbers from `low` to `high` - 1, or from 0 if only one bound is given.

    `size` is the shape. As a tuple it may follow a lone bound: `randint(10, (2, 3))`.
    """
    if size is None and isinstance(high, tuple | list):
        high, size = None, high
    bounds: Any = (0, low) if high is None else (low, high)
    low, high = map(operator.index, bounds)
    if not 0 < high - low <= 2**63 or low < -(2**63) or high > 2**63:
        raise ValueError(
            f"randint needs 1 to 2**63 int64 values to draw from, not range{low, high}"
        )
    ends = np.array([low, high - 1])
    with np.errstate(over="ignore"):
        if ends.astype(dtype).tolist() != ends.tolist():
            raise ValueError(f"{np.dtype(dtype)} cannot hold all of range{low, high}")
    drawn = _below(high - low, () if size is None else size).astype(np.int64) + low
    return _new(as_tensor(drawn, dtype), options)


def permutation(x: int | TensorLike, **options: Any) -> Tensor:
    """The rows of `x` in a random order; or for a number n, the integers from 0 to n - 1."""
    if not isinstance(x, int | np.integer) and (rows := as_tensor(x)).ndim:
        return _new(rows[permutation(len(rows))], options)
    return _new(argsort(rand((x,))), options)


def bernoulli(p: TensorLike, size: int | Sequence[int] | None = None) -> Tensor:
    """1 with probability `p`, and otherwise 0, in the dtype of `p`. No gradient flows."""
    p = as_float(p).detach()
    ops.require_within(p, 0, 1, ValueError, "a probability is from 0 to 1, but one is {}")
    p = p if size is None else p.broadcast_to(size)
    return (rand(p.shape) < p).astype(p.dtype)


def categorical(
    probs: TensorLike | None = None,
    num_samples: int | None = None,
    *,
    logits: TensorLike | None = None,
    replace: bool = True,
) -> Tensor:
    """A random index along the last axis, by `probs` or by `logits`. No gradient flows.

    `probs` need not add up to 1. `num_samples` draws that many from each row, on a last axis.
    """
    if (probs is None) == (logits is None):
        raise TypeError("categorical takes either probs or logits=")
    given = as_tensor(probs if logits is None else logits).detach().astype(float)
    count = 1 if num_samples is None else operator.index(num_samples)
    if not given.ndim or not given.shape[-1] or count < 0:
        raise ValueError(f"cannot draw {count} from the last axis of shape {given.shape}")
    if logits is None:
        message = "probs must be finite and at least 0, but one is {}; pass scores as logits="
        ops.require_within(given, 0, np.finfo(float).max, ValueError, message)
    else:
        message = "logits must be finite or -inf, but one is {}"
        ops.require(given < np.inf, given, ValueError, message)
    needed, possible = 1 if replace else count, (given > (0 if logits is None else -np.inf)).sum(-1)
    message = f"each row needs {needed} or more possible outcomes, but one has {{}}"
    ops.require(possible >= needed, possible, ValueError, message)
    top = given.max(-1, keepdims=True)
    if replace:
        drawn = _by_running_total(given / top if logits is None else (given - top).exp(), count)
    else:  # the largest logits, once each has had Gumbel noise added
        scores = (
            where(given > 0, log(given.maximum(5e-324)), -np.inf) if logits is None else given - top
        )
        drawn = topk(scores - log(-log(rand(given.shape).maximum(1e-300))), count).indices
    return drawn[..., 0].copy() if num_samples is None else drawn


def _by_running_total(weights: Tensor, count: int) -> Tensor:
    """Where uniform draws fall among the running totals, by a binary search in every row."""
    totals, last = weights.cumsum(-1), weights.shape[-1] - 1
    totals = totals / totals[..., -1:]  # exactly 1 at the end, which no draw reaches
    u = rand(*weights.shape[:-1], count)
    passed = zeros(u.shape, int)
    for bit in reversed(range(last.bit_length())):
        probe = (passed + (2**bit - 1)).minimum(last)
        passed = where(take_along_axis(totals, probe) <= u, probe + 1, passed)
    return passed
