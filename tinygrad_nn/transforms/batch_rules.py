"""How each op is carried out for a whole batch, whose axis is always the first."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import maths
from ..autograd import ops
from ..autograd.fast.products import linear_layers
from ..autograd.op import Array, Op, Shape
from ..autograd.several import results_of
from ..autograd.tensor import Tensor, apply, as_tensor
from ..maths.arguments import one_axis


class Batch(NamedTuple):
    """An op's arguments. Those that are `mapped` have the batch's axis before their own."""

    op: Op
    size: int
    args: list[Any]
    mapped: list[bool]

    def shape(self, k: int) -> Shape:
        """That of one element's argument."""
        return getattr(self.args[k], "shape", ())[self.mapped[k] :]

    def whole(self, k: int) -> Tensor:
        """An argument with the batch's axis, even if every element has the same."""
        x = as_tensor(self.args[k])
        return x if self.mapped[k] else apply(ops.broadcast_to, x, (self.size, *x.shape))

    def padded(self, k: int, ndim: int) -> Any:
        """An argument in a shape that broadcasts as one element's would, among `ndim` axes."""
        shape = self.shape(k)
        if not self.mapped[k] or len(shape) == ndim:
            return self.args[k]
        return _reshape(self.args[k], self.size, *[1] * (ndim - len(shape)), *shape)


Rule = Callable[[Batch], Any]
DRAWS = (ops.uniform, ops.normal)  # each element gets its own result, even for the same arguments


@functools.lru_cache(256)
def _stand_in(shape: Shape) -> Array:
    """An array that takes no memory, on which NumPy can work out an element's shape, or refuse."""
    return np.broadcast_to(0, shape)


def _reshape(x: Tensor, *shape: int) -> Tensor:
    return x if x.shape == shape else apply(ops.reshape, x, shape)


def _broadcasting(batch: Batch) -> Tensor:
    """For an op that broadcasts its inputs' leading axes."""
    op, _, args, mapped = batch
    ndim = least = -1  # the most axes of any element, and the fewest of a mapped one
    for x, is_mapped, _ in zip(args, mapped, op.rules):  # noqa: B905 (settings have no rule)
        if isinstance(x, Tensor):
            rank = x._value.ndim - is_mapped
            ndim = rank if rank > ndim else ndim
            least = rank if is_mapped and not 0 <= least < rank else least
    if least < ndim:
        args = [batch.padded(k, ndim) if k < len(op.rules) else x for k, x in enumerate(args)]
    return apply(op, *args)


def _elementwise(batch: Batch) -> Tensor:
    try:
        return _broadcasting(batch)
    except ValueError:  # NumPy's message should name the shapes that the user's function has
        np.broadcast_shapes(*map(batch.shape, range(len(batch.op.rules))))
        raise


def _on_matrices(batch: Batch) -> Tensor:
    if len(shape := batch.shape(0)) < 2:  # the batch of vectors would pass for one matrix
        raise np.linalg.LinAlgError(f"{batch.op.name} needs two axes or more, not shape {shape}")
    return _broadcasting(batch)


def _later(axes: Shape, *others: Any) -> Sequence[Any]:
    return tuple([axis + 1 for axis in axes]), *others


def _after_batch(order: Shape) -> Sequence[Any]:
    return [(0, *_later(order)[0])]


def _along_one_axis(batch: Batch) -> Tensor:
    a, axis, *settings = batch.args
    shape = batch.shape(0)
    if axis is not None and shape:
        return apply(batch.op, a, one_axis(axis, len(shape)) + 1, *settings)
    out = apply(batch.op, _reshape(a, batch.size, math.prod(shape)), 1, *settings)
    return _reshape(out, batch.size, *[1] * len(shape)) if settings == [True] else out


def _reshape_rule(batch: Batch) -> Tensor:
    shape = _stand_in(batch.shape(0)).reshape(batch.args[1]).shape  # -1 gets its length
    return apply(ops.reshape, batch.args[0], (batch.size, *shape))


def _broadcast_to(batch: Batch) -> Tensor:
    shape = np.broadcast_to(_stand_in(batch.shape(0)), batch.args[1]).shape
    return apply(ops.broadcast_to, batch.padded(0, len(shape)), (batch.size, *shape))


def _concatenate(batch: Batch) -> Tensor:
    axis, starts, *_ = batch.args
    return apply(batch.op, axis + 1, starts, *map(batch.whole, range(2, len(batch.args))))


def _stack(batch: Batch) -> Tensor:
    return maths.swapaxes(apply(ops.stack, *map(batch.whole, range(len(batch.args)))), 0, 1)


def _matmul(batch: Batch) -> Tensor:
    (a, b), left, right, size = batch.args, batch.shape(0), batch.shape(1), batch.size
    if not (left and right and left[-1] == right[-min(len(right), 2)]):
        ops.matmul.definition(_stand_in(left), _stand_in(right))  # raises
    if len(right) <= 2 and not batch.mapped[1]:
        return apply(ops.matmul, a, b)  # the batch is just more rows
    if len(right) == 1 and len(left) <= 2 and not batch.mapped[0]:
        return apply(ops.matmul, b, a.T)
    if len(left) > 1 and len(right) > 1:
        return _broadcasting(batch)
    rows, columns = left if len(left) > 1 else (1, *left), right if len(right) > 1 else (*right, 1)
    a, b = (
        _reshape(x, *[size] * m, *s)
        for x, m, s in zip((a, b), batch.mapped, (rows, columns), strict=True)
    )
    out = _broadcasting(batch._replace(args=[a, b]))
    return _reshape(out, *out.shape[:-2], *left[-2:-1], *right[-1:] * (len(right) > 1))


def _linear(batch: Batch) -> Tensor:
    (x, weight, bias), shape = batch.args, batch.shape(0)
    if not batch.mapped[1]:  # the batch is just more rows
        out = apply(ops.linear, batch.whole(0), weight, ops.NO_BIAS if batch.mapped[2] else bias)
        return out + batch.padded(2, len(shape)) if batch.mapped[2] else out
    if len(shape) != 2:
        x = _reshape(x, *[batch.size] * batch.mapped[0], math.prod(shape[:-1]), shape[-1])
    out = apply(linear_layers, x, weight, batch.padded(2, 2))
    return _reshape(out, batch.size, *shape[:-1], out.shape[-1])


def _folded(batch: Batch, *positions: int) -> Tensor:
    """For an op that takes a batch already: the two batches' axes become one."""
    args, count = list(batch.args), batch.shape(positions[0])[0]
    for k in positions:
        args[k] = _reshape(batch.whole(k), batch.size * count, *batch.shape(k)[1:])
    out = apply(batch.op, *args)
    return _reshape(out, batch.size, count, *out.shape[1:])


def _convolution(batch: Batch) -> Tensor:
    """With one kernel, the batch is more images. Otherwise the taps are laid out as columns."""
    op, (*_, window), size = batch.op, batch.args, batch.size
    if op is not ops.convolve_to_weight and not batch.mapped[1]:
        return _folded(batch, 0)
    taps, pixels = window.taps(), math.prod(window.output)

    def by_channel(k: int, images: bool = False) -> Tensor:
        """(batch, samples, channels, ...) as (batch, channels, samples × pixels)."""
        x = maths.swapaxes(batch.whole(k), 1, 2)
        x = maths.stack([x[..., *tap] for tap in taps], 2) if images else x
        return _reshape(
            x, size, x.shape[1] * (len(taps) if images else 1), batch.shape(k)[0] * pixels
        )

    if op is ops.convolve_to_weight:
        out = by_channel(0) @ by_channel(1, True).mT
        return _reshape(out, size, batch.shape(0)[1], batch.shape(1)[1], *window.kernel)
    (samples, *_), (filters, channels, *_) = batch.shape(0), batch.shape(1)
    kernels = _reshape(batch.args[1], size, filters, channels * len(taps))
    if op is ops.convolve:
        out = _reshape(kernels @ by_channel(0, True), size, filters, samples, *window.output)
        return maths.swapaxes(out, 1, 2)
    columns = _reshape(
        kernels.mT @ by_channel(0), size, channels, len(taps), samples, *window.output
    )
    pieces = [(columns[:, :, k], (..., *tap)) for k, tap in enumerate(taps)]
    return maths.swapaxes(ops.scattered((size, channels, samples, *window.image), pieces), 1, 2)


def _index(batch: Batch, of: Shape, first: int, end: int | None = None) -> tuple[Any, Shape, Shape]:
    """An index for the whole batch, the shape that one element picks, and the order of axes.

    `whole[index].transpose(order)` has the batch first, and then the axes of one element's result.
    """
    positions = range(len(batch.args))[first:end]
    parts, stand_ins = [batch.args[k] for k in positions], []
    for k, part in zip(positions, parts, strict=True):
        if batch.mapped[k] and part.dtype == bool:
            raise ValueError(
                "vmap cannot batch indexing by a mask, since each element would get its own "
                "shape. Use tn.where(mask, x, 0), or multiply by the mask"
            )
        is_integers = isinstance(part, Tensor) and part.dtype != bool
        stand_ins.append(np.zeros(batch.shape(k), np.intp) if is_integers else part)
    stand_ins = [np.asarray(x) if isinstance(x, Tensor) else x for x in stand_ins]
    shape = _stand_in(of)[tuple(stand_ins)].shape
    arrays = [x for x in stand_ins if isinstance(x, np.ndarray)]
    if not arrays:
        return (slice(None), *parts), shape, tuple(range(len(shape) + 1))
    # With the batch as one more index array, NumPy puts all the arrays' axes first.
    rank = max(1 if x.dtype == bool else x.ndim for x in arrays)
    rows = np.arange(batch.size).reshape(-1, *[1] * rank)
    index = (as_tensor(rows), *(batch.padded(k, rank) for k in positions))
    picks = [k for k, x in enumerate(stand_ins) if isinstance(x, np.ndarray | int)]
    before = 0  # for one element they stay where they are, unless a slice comes between them
    if picks[-1] - picks[0] < len(picks):
        named = [x for x in stand_ins if x is not None and x is not ...]
        spare = len(of) - sum(x.ndim if getattr(x, "dtype", None) == np.bool_ else 1 for x in named)
        before = sum(spare if x is ... else 1 for x in parts[: picks[0]])
    order = (0, *range(rank + 1, rank + 1 + before), *range(1, rank + 1))
    return index, shape, (*order, *range(len(order), len(shape) + 1))


def _turned(x: Tensor, order: Shape) -> Tensor:
    return x if list(order) == sorted(order) else apply(ops.transpose, x, order)


def _values(batch: Batch, k: int, shape: Shape, order: Shape) -> Tensor:
    """Values to be written, laid out as the batch's index picks its elements."""
    if len(batch.shape(k)) > len(shape):  # an axis too many would pass for the batch's
        raise ValueError(f"cannot write values of shape {batch.shape(k)} into shape {shape}")
    values = as_tensor(batch.padded(k, len(shape)))
    whole = (batch.size, *shape)
    values = values if values.shape == whole else apply(ops.broadcast_to, values, whole)
    return _turned(values, ops.inverse_order(order))


def _getitem(batch: Batch) -> Tensor:
    index, _, order = _index(batch, batch.shape(0), 1)
    if batch.mapped[0] or not ops.is_fancy(index):
        return _turned(apply(ops.getitem, batch.args[0], *index), order)
    # One table serves every element, and its gradient should take no more room than it does.
    table = _reshape(batch.args[0], 1, *batch.shape(0))
    return _turned(apply(ops.getitem, table, index[0] * 0, *index[1:]), order)


def _setitem(batch: Batch) -> Tensor:
    mask = batch.args[2] if len(batch.args) == 3 else None
    if isinstance(mask, Tensor) and mask.dtype == bool and not batch.shape(1):
        _stand_in(batch.shape(0))[np.zeros(batch.shape(2), bool)]  # raises unless the mask fits
        a, spare = batch.whole(0), len(batch.shape(0)) - len(batch.shape(2))
        values = as_tensor(batch.padded(1, a.ndim - 1), a.dtype)
        return apply(ops.where, _reshape(mask, *mask.shape, *[1] * spare), values, a)
    index, shape, order = _index(batch, batch.shape(0), 2)
    return apply(ops.setitem, batch.whole(0), _values(batch, 1, shape, order), *index)


def _scatter(batch: Batch) -> Tensor:
    of, ends, *_ = batch.args
    pieces = []
    for start, end in ends.items():
        index, shape, order = _index(batch, of, start + 3, end + 2)
        pieces.append((_values(batch, start + 2, shape, order), index))
    return ops.scattered((batch.size, *of), pieces)  # type: ignore[no-any-return]


def _require(batch: Batch) -> Tensor:
    _broadcasting(
        batch._replace(args=[batch.whole(0), *batch.args[1:]], mapped=[True, *batch.mapped[1:]])
    )
    return as_tensor(np.ones(batch.size, bool))


def _searchsorted(batch: Batch) -> Any:
    """With an array for each element, a bisection that all take in step."""
    a, _, side = batch.args
    if not batch.mapped[0]:
        return apply(batch.op, *batch.args)
    v, length = batch.whole(1), a.shape[1]
    rows = np.arange(batch.size).reshape(-1, *[1] * (v.ndim - 1))
    found = maths.zeros(v.shape, np.intp)
    for power in reversed(range(length.bit_length())):
        further = maths.minimum(found + 2**power, length)
        low, high = (a[rows, further - 1], v)[:: 1 if side == "left" else -1]
        is_less = (low < high) | (maths.isnan(high) & ~maths.isnan(low))
        found = maths.where(is_less == (side == "left"), further, found)
    return found


def _slide(batch: Batch) -> Any:
    (length,), (taps,), (before, after) = batch.shape(0), batch.shape(1), batch.args[2]
    places = np.arange(-before, length + after - taps + 1)[:, None] + np.arange(taps)
    signal, kernel = map(as_tensor, batch.args[:2])
    inside = places.clip(0, length - 1)
    if not (before or after):
        return (signal[..., inside] @ kernel[..., None])[..., 0].copy()
    factors = signal[..., inside], kernel[..., None, :]
    left, right = (ops.where(places == inside, x, x.dtype.type(0)) for x in factors)
    return (left[..., None, :] @ right[..., None])[..., 0, 0].copy()


def _one_by_one(batch: Batch) -> Any:
    """A user's op is known only by its function, which may not take a batch."""
    if not batch.size:
        raise ValueError(
            f"vmap cannot tell the shape that {batch.op.name} gives for an empty batch"
        )
    pairs = list(zip(batch.args, batch.mapped, strict=True))
    outs = [apply(batch.op, *(x[k] if m else x for x, m in pairs)) for k in range(batch.size)]
    if type(outs[0]._value) is not ops.Results:
        return maths.stack(outs)
    return [maths.stack(parts) for parts in zip(*map(results_of, outs), strict=True)]


def _with_settings(change: Callable[..., Sequence[Any]]) -> Rule:
    return lambda batch: apply(batch.op, batch.args[0], *change(*batch.args[1:]))


# The commonest ops whose axes only move past the batch's, each with the change to its settings.
MOVED_AXES: dict[Op, Callable[..., Sequence[Any]]] = {
    ops.sum: _later,
    ops.mean: _later,
    ops.transpose: _after_batch,
}
_along_axes = _with_settings(_later)
RULES: dict[Op, Rule] = {
    **dict.fromkeys(DRAWS, lambda b: apply(b.op, (b.size, *b.args[0]), b.args[1])),
    **dict.fromkeys((ops.argmax, ops.argmin, ops.argsort, ops.cumsum), _along_one_axis),
    **dict.fromkeys((ops.max_pool, ops.sum_pool), _broadcasting),
    **dict.fromkeys((ops.convolve, ops.convolve_to_input, ops.convolve_to_weight), _convolution),
    **{op: _with_settings(change) for op, change in MOVED_AXES.items()},
    ops.roll: _with_settings(lambda shift, axis: [shift, axis + 1]),
    ops.cross_entropy: lambda batch: _folded(batch, 0, 1),
    ops.reshape: _reshape_rule,
    ops.broadcast_to: _broadcast_to,
    ops.concatenate: _concatenate,
    ops.stack: _stack,
    ops.matmul: _matmul,
    ops.linear: _linear,
    linear_layers: _broadcasting,
    ops.getitem: _getitem,
    ops.setitem: _setitem,
    ops.scatter: _scatter,
    ops.require: _require,
    ops.searchsorted: _searchsorted,
    ops.slide: _slide,
}


def rule_for(op: Op) -> Rule | None:
    """None for a composite op with no rule of its own, whose parts then serve."""
    if op in RULES:
        return RULES[op]
    if op.elementwise:
        return _elementwise
    if op.on_matrices:
        return _on_matrices
    if op.along_axes:
        return _along_axes
    return None if op.composite else _one_by_one
