"""Reading and writing by index. Slices are views; index arrays become checked offsets."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...autograd import ops
from ...transforms.trace import Step
from ..ir import Assign
from ..views import View, constant, temporary
from .context import BOOL, INDEX, Lowering, Rule, UnsupportedError
from .elementwise import check


class _Place(NamedTuple):
    """The elements that an index picks: those of `base`, each moved by its offset."""

    base: View
    offsets: View | None


def _parts(index: Sequence[Any], ndim: int) -> list[Any]:
    """The index with a part for every axis. A `...` stays, since it separates index arrays."""
    parts: list[Any] = []
    for part in index:
        if isinstance(part, View) and part.dtype == BOOL:
            mask = part.buffer.constant
            if mask is None or not part.shape:
                raise UnsupportedError
            parts += map(constant, np.nonzero(part.on(mask)))
        elif isinstance(part, bool | np.bool_):
            raise UnsupportedError
        else:
            parts.append(part)
    missing = [slice(None)] * (ndim - sum(part is not None and part is not ... for part in parts))
    at = next((k for k, part in enumerate(parts) if part is ...), len(parts))
    return parts[:at] + missing + parts[at:]


def _offsets(context: Lowering, indices: View, size: int, stride: int) -> View:
    """How far each index moves along an axis. `x[rows]` and `y[rows]` share their check."""
    places = context.once(("places", indices, size), lambda: _checked(context, indices, size))
    if stride == 1:
        return places
    return context.map("multiply", INDEX, places, context.cast(stride, INDEX))


def _checked(context: Lowering, indices: View, size: int) -> View:
    """The indices counted from the start. One that is out of range fails, and becomes 0."""

    def number(value: int) -> View:
        return context.cast(value, INDEX)

    indices, is_known = context.cast(indices, INDEX), indices.buffer.constant is not None
    wrapped = context.map("add", INDEX, indices, number(size))
    is_negative = context.map("less", BOOL, indices, number(0))
    indices = context.map("where", INDEX, is_negative, wrapped, indices)
    if not is_known:
        below = context.map("less", BOOL, indices, number(0))
        above = context.map("greater_equal", BOOL, indices, number(size))
        is_bad = context.map("bitwise_or", BOOL, below, above)
        check(context, is_bad)
        indices = context.map("where", INDEX, is_bad, number(0), indices)
    return indices


def _place(context: Lowering, view: View, index: Sequence[Any]) -> _Place:
    parts = _parts(index, len(view.shape))
    kept: list[int | None] = []
    picks, offsets, first, axes = list[int](), None, 0, itertools.count()
    for position, part in enumerate(parts):
        if part is None:
            kept.append(None)
        elif isinstance(part, slice):
            kept.append(axis := next(axes))
            view = view.sliced(axis, part)
        elif part is not ...:
            axis, first = next(axes), first if picks else len(kept)
            picks.append(position)
            if isinstance(part, View):
                moves = _offsets(context, part, view.shape[axis], view.strides[axis])
                offsets = moves if offsets is None else context.map("add", INDEX, offsets, moves)
            else:
                view = view.sliced(axis, slice(part, part + 1 or None))
    if offsets is None:
        return _Place(view.axes(kept), None)
    # NumPy puts the index arrays' axes where they were, or first if a slice comes between them.
    first = first if picks[-1] - picks[0] < len(picks) else 0
    rank = len(offsets.shape)
    base = view.axes([*kept[:first], *[None] * rank, *kept[first:]])
    offsets = offsets.axes([*[None] * first, *range(rank), *[None] * (len(kept) - first)])
    shape = np.broadcast_shapes(base.shape, offsets.shape)
    return _Place(base.broadcast(shape), offsets.broadcast(shape))


def _getitem(context: Lowering, step: Step, a: View, *index: Any) -> View:
    base, offsets = _place(context, a, index)
    if offsets is None:
        return base
    out = temporary(base.shape, base.dtype)
    context.assign("take", out, base, offsets)
    return out


def _write(context: Lowering, function: str, place: _Place, values: View) -> None:
    base, offsets = place
    if not base.size:
        return
    if offsets is None:
        if function == "put":
            context.copy(values, base)
        else:
            context.assign("add", base, base, values)
        return
    # In C order, so that the last of two writes to an element wins.
    order = base.long_axes(range(len(base.shape)))
    operands = (values.broadcast(base.shape).axes(order), offsets.axes(order))
    context.statements.append(Assign(function, base.axes(order), operands))


def _values(context: Lowering, values: Any, place: _Place) -> View:
    view = context.cast(values, place.base.dtype)
    spare = max(len(view.shape) - len(place.base.shape), 0)
    return view.axes(range(spare, len(view.shape)))


def _setitem(context: Lowering, step: Step, a: View, values: Any, *index: Any) -> View:
    out = temporary(a.shape, a.dtype)
    mask = index[0] if len(index) == 1 else None
    is_scalar = not isinstance(values, View) or not values.shape
    if isinstance(mask, View) and mask.dtype == BOOL and is_scalar:
        mask = mask.axes([*range(len(mask.shape)), *[None] * (len(a.shape) - len(mask.shape))])
        return context.map("where", a.dtype, mask, context.cast(values, a.dtype), a)
    place = _place(context, out, index)
    context.copy(a, out)
    _write(context, "put", place, _values(context, values, place))
    return out


def prepare_put(
    context: Lowering, step: Step, a: View, values: Any, *index: Any
) -> Callable[[], None]:
    """Check an item assignment now. The result writes it into `a` itself, and so copies nothing."""
    place = _place(context, a, index)
    view = _values(context, values, place)
    view = view if view.buffer.call_array is None else context.copy(view)
    return lambda: _write(context, "put", place, view)


def _scatter(context: Lowering, step: Step, _: Any, ends: dict[int, int], *parts: Any) -> View:
    order = context.orders.of(step.out)
    if order is None and len(parts[0].shape) == len(step.out.shape):
        order = parts[0].storage_order()
    indices = [parts[start + 1 : end] for start, end in ends.items()]
    dtype = ops.for_totals(step.out.dtype, sum(map(ops.most_hits, indices)))
    out = temporary(step.out.shape, dtype, order)
    places = [_place(context, out, index) for index in indices]
    is_tiling = _tile(out, places)
    if not is_tiling:
        context.copy(context.cast(0, out.dtype), out)
    for start, place in zip(ends, places, strict=True):
        _write(
            context, "put" if is_tiling else "put_add", place, _values(context, parts[start], place)
        )
    return context.cast(out, step.out.dtype)


def add_pieces(context: Lowering, total: View, ends: dict[int, int], *parts: Any) -> None:
    """Add to `total` what `scatter` would add to zeros."""
    places = [_place(context, total, parts[start + 1 : end]) for start, end in ends.items()]
    for start, place in zip(ends, places, strict=True):
        _write(context, "put_add", place, _values(context, parts[start], place))


def _tile(out: View, places: Sequence[_Place]) -> bool:
    """Whether the places cover a dense array exactly once, as the windows of a pooling do."""
    if any(offsets for _, offsets in places) or sum(p.base.size for p in places) != out.size:
        return False
    covered = np.zeros(out.size, bool)
    for base, _ in places:
        np.ndarray(base.shape, bool, covered, base.offset, base.strides)[...] = True
    return bool(covered.all())


RULES: dict[ops.Op, Rule] = {ops.getitem: _getitem, ops.setitem: _setitem, ops.scatter: _scatter}
