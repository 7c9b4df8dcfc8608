"""Functions that join, split, pad and repeat."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, Never

import numpy as np

from ..autograd import ops
from ..autograd.safety.hints import refuse
from ..autograd.tensor import Tensor, TensorLike, apply, as_tensor
from ..autograd.writes.views import view
from .arguments import Axes, along, as_shape, one_axis
from .shapes import atleast_1d, atleast_2d, moveaxis


def _tensors(parts: Iterable[TensorLike], function: str) -> list[Tensor]:
    tensors = [as_tensor(part) for part in parts]
    if not tensors:
        raise ValueError(f"{function} needs at least one tensor")
    return tensors


def concatenate(parts: Iterable[TensorLike], axis: int | None = 0, **unknown: Never) -> Tensor:
    """Join tensors along an axis that they have."""
    if unknown:
        refuse("concatenate", unknown)
    tensors = _tensors(parts, "concatenate")
    if axis is None:
        tensors = [tensor.ravel() for tensor in tensors]
    if any(tensor.ndim != tensors[0].ndim or not tensor.ndim for tensor in tensors):
        shapes = sorted({tensor.shape for tensor in tensors})
        raise ValueError(f"cannot concatenate shapes {shapes}; for scalars, use stack")
    axis = one_axis(axis or 0, tensors[0].ndim)
    starts = (0, *itertools.accumulate(tensor.shape[axis] for tensor in tensors))
    return apply(ops.concatenate, axis, starts, *tensors)


def stack(parts: Iterable[TensorLike], axis: int = 0, **unknown: Never) -> Tensor:
    """Join tensors of one shape along a new axis."""
    if unknown:
        refuse("stack", unknown)
    stacked = apply(ops.stack, *_tensors(parts, "stack"))
    return stacked if axis == 0 else moveaxis(stacked, 0, axis).copy()


def hstack(parts: Iterable[TensorLike]) -> Tensor:
    """Join side by side."""
    tensors = [atleast_1d(part) for part in _tensors(parts, "hstack")]
    return concatenate(tensors, 0 if tensors[0].ndim == 1 else 1)


def vstack(parts: Iterable[TensorLike]) -> Tensor:
    """Join one above another."""
    return concatenate([atleast_2d(part) for part in parts])


def column_stack(parts: Iterable[TensorLike]) -> Tensor:
    """Join vectors, as columns, and matrices side by side."""
    tensors = _tensors(parts, "column_stack")
    return concatenate([t if t.ndim > 1 else t.reshape(-1, 1) for t in tensors], 1)


def split(x: TensorLike, indices_or_sections: int | Sequence[int], axis: int = 0) -> list[Tensor]:
    """Cut into a number of equal parts, or at the given indices."""
    x = as_tensor(x)
    axis = one_axis(axis, x.ndim)
    length = x.shape[axis]
    cuts = as_shape(indices_or_sections)
    if type(indices_or_sections) is int or np.ndim(indices_or_sections) == 0:
        (count,) = cuts
        if count < 1 or length % count:
            raise ValueError(f"an axis of length {length} does not split into {count} equal parts")
        cuts = tuple(length // count * k for k in range(1, count))
    spans = itertools.starmap(slice, itertools.pairwise((0, *cuts, length)))
    return [view(ops.getitem, x, *along(axis, span)) for span in spans]


def pad(
    x: TensorLike, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0
) -> Tensor:
    """Extend each axis. The modes are constant, edge, reflect, symmetric and wrap."""
    out = as_tensor(x)
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        raise ValueError(f"pad has modes constant, edge, reflect, symmetric and wrap, not {mode!r}")
    widths = np.asarray(pad_width)
    widths = widths if widths.shape == (out.ndim, 2) else np.broadcast_to(widths, (out.ndim, 2))
    pairs = widths.tolist()
    if widths.dtype.kind not in "iu" or min(map(min, pairs), default=0) < 0:
        raise ValueError(f"pad_width must hold whole numbers of at least 0, not {pad_width!r}")
    if mode == "constant" and type(constant_values) is int and not constant_values and pairs:
        spans = [slice(before, before + n) for (before, _), n in zip(pairs, out.shape, strict=True)]
        shape = tuple([n + sum(pair) for pair, n in zip(pairs, out.shape, strict=True)])
        return as_tensor(ops.scattered(shape, [(out, tuple(spans))]))  # with one copy
    fills = as_tensor(constant_values, out.dtype).broadcast_to((out.ndim, 2))
    for axis, width in enumerate(pairs):
        if not any(width):
            continue
        if mode == "constant":
            before, after = (
                fills[axis, side].broadcast_to((*out.shape[:axis], n, *out.shape[axis + 1 :]))
                for side, n in enumerate(width)
            )
            out = concatenate([before, out, after], axis)
        else:
            out = out[along(axis, np.pad(np.arange(out.shape[axis]), width, mode))]  # type: ignore[call-overload]
    return out.copy()


def tile(x: TensorLike, reps: int | Sequence[int]) -> Tensor:
    """Repeat the whole tensor a number of times along each axis."""
    x, counts = as_tensor(x), as_shape(reps)
    shape = (1,) * (len(counts) - x.ndim) + x.shape
    pairs = list(zip((1,) * (x.ndim - len(counts)) + counts, shape, strict=True))
    spaced = x.reshape([n for length in shape for n in (1, length)])
    copies = spaced.broadcast_to([n for pair in pairs for n in pair])
    return apply(ops.reshape, copies.copy(), tuple(count * length for count, length in pairs))


def repeat(x: TensorLike, repeats: int | Sequence[int], axis: int | None = None) -> Tensor:
    """Repeat each element along an axis, or in the flattened tensor."""
    x = as_tensor(x).ravel() if axis is None else atleast_1d(x)
    axis = one_axis(axis or 0, x.ndim)
    if np.ndim(repeats):
        return x[along(axis, np.repeat(np.arange(x.shape[axis]), repeats))]
    (count,) = as_shape(repeats)
    before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    copies = x.expand_dims(axis + 1).broadcast_to((*before, length, count, *after))
    return apply(ops.reshape, copies.copy(), (*before, length * count, *after))


def roll(x: TensorLike, shift: int | Sequence[int], axis: Axes = None) -> Tensor:
    """Shift the elements along some axes, wrapping round at the end."""
    out = as_tensor(x)
    if axis is None:
        return roll(out.ravel(), shift, 0).reshape(out.shape)
    is_single = type(shift) is type(axis) is int  # the usual case, without NumPy's overhead
    for steps, k in [(shift, axis)] if is_single else np.broadcast(shift, axis):
        out = apply(ops.roll, out, int(steps), one_axis(k, out.ndim))
    return out.copy() if out is x else out


def diff(x: TensorLike, n: int = 1, axis: int = -1) -> Tensor:
    """The differences between neighbours along an axis, taken `n` times."""
    out = as_tensor(x)
    if n < 0:
        raise ValueError(f"the order of a difference cannot be negative, but n is {n}")
    axis = one_axis(axis, out.ndim)
    for _ in range(n):
        later, earlier = out[along(axis, slice(1, None))], out[along(axis, slice(-1))]
        out = later != earlier if out.dtype == bool else later - earlier
    return out
