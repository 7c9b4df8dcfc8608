"""Quick forms of the ops that choose elements, and of their rules."""

import functools
from typing import Any

import numpy as np
from numpy import ndarray

from .. import ops
from ..op import Array, Shape
from .large import in_one_pass
from .registry import quick_forward
from .tools import LARGE, SMALL, is_plainly_finite

_BITS = {np.dtype(f"f{size}"): np.dtype(f"i{size}") for size in (4, 8)}
_MANY = 512  # elements, from which one pass over the bits beats np.where
_FEW_ROWS = 128  # of a table; up to here, a product with zeros and ones is the quickest scatter
_ALL = slice(None)


@quick_forward(ops.where)
def _where(condition: Array, a: Array, b: Array) -> Array:
    """np.where branches on each element, which is slow if there are many and no pattern.

    Multiplying the bits by the condition chooses with no branch, and without the NaN of inf * 0.
    """
    is_many = type(condition) is type(a) is ndarray and condition.size > _MANY
    if is_many and type(b) is int and not b and (bits := _BITS.get(a.dtype)):
        return (a.view(bits) * condition).view(a.dtype)
    chosen: Array = np.where(condition, a, b)
    return chosen if chosen.ndim else chosen[()]


def only_where(condition: Array, g: Array) -> Array:
    """where(condition, g, 0)."""
    if type(g) is ndarray and (bits := _BITS.get(g.dtype)):
        return (g.view(bits) * condition.astype(bits)).view(g.dtype)
    return ops.where(condition, g, 0)


@quick_forward(ops.argsort)
def _argsort(a: Array, axis: int | None) -> Array:
    """NumPy's stable sort has no vector code. With its place in its low bits, no key has a tie."""
    if a.size <= SMALL or a.size >> 32 or a.dtype != np.float32 or axis is None:
        return ops.argsort.definition(a, axis)
    rows = np.moveaxis(a, axis, -1)
    sizes = np.minimum(rows.view(np.int32) & 0x7FFFFFFF, 0x7F800001)  # every NaN is one
    keys = np.multiply(sizes, 1 - 2 * (rows < 0).view(np.int8), dtype=np.int64, order="C")
    keys <<= 32
    keys |= np.arange(rows.shape[-1])
    keys.sort()
    keys &= 0xFFFFFFFF
    return np.moveaxis(keys.astype(np.intp, copy=False), -1, axis)


def _is_no_worse(a: Array, bar: Array, largest: bool) -> Array:
    return ~(a < bar if largest else a > bar)


@quick_forward(ops.arg_top)
def _arg_top(a: Array, k: int, axis: int, largest: bool) -> Array:
    """Only elements as good as the k-th best of some groups' bests can count, so few are sorted."""
    length = a.shape[axis]
    if a.size <= SMALL or not 0 < 8 * k <= length or a.dtype.kind == "c":
        return ops.arg_top.definition(a, k, axis, largest)
    moved = a.swapaxes(axis, -1)
    rows = bests = moved.reshape(-1, length)
    better = np.maximum if largest else np.minimum
    while (half := bests.shape[1] // 2) >= 4 * k:
        bests = better(bests[:, :half], bests[:, half : 2 * half])
    operands = rows, np.sort(bests)[:, -k if largest else k - 1, None]
    is_in = in_one_pass(_is_no_worse, operands, (largest,)) if a.size >= 4 * LARGE else None
    is_in = _is_no_worse(*operands, largest) if is_in is None else is_in
    row, column = np.divmod(np.flatnonzero(is_in), length)
    counts = np.bincount(row)
    # A row with fewer candidates is filled up with an element that is none.
    kept = is_in.argmin(1)[:, None].repeat(counts.max(), 1)
    kept[np.arange(kept.shape[1]) < counts[:, None]] = column
    each = np.arange(len(rows))[:, None]
    order = ops.arg_top.definition(rows[each, kept], k, 1, largest)
    return kept[each, order].reshape(*moved.shape[:-1], k).swapaxes(axis, -1).copy()


@functools.lru_cache(256)
def _strides(own: Shape, shape: Shape, itemsize: int) -> Shape:
    return np.broadcast_to(np.empty(own, f"V{itemsize}"), shape).strides


@quick_forward(ops.broadcast_to)
def _broadcast_to(a: Array, shape: Shape) -> Array:
    """The same view, without the iterator that NumPy builds to find it."""
    if not (0 < a.size <= SMALL and a.flags.c_contiguous):
        return np.broadcast_to(a, shape)
    return ndarray(shape, a.dtype, np.asarray(a), 0, _strides(a.shape, shape, a.itemsize))


def _is_integers(part: Any) -> bool:
    return type(part) is ndarray and part.dtype.kind == "i"


def _most_hits(index: tuple[Any, ...]) -> int:
    """A closer bound for many rows of an embedding, which seldom repeat often."""
    hits = ops.most_hits(index)
    if hits >= ops.SHORT and len(index) == 1 and _is_integers(index[0]) and index[0].min() >= 0:
        return int(np.bincount(index[0].ravel()).max())
    return hits


def _add_rows(out: Array, rows: Array, values: Array, is_empty: bool) -> None:
    """As for an embedding. One use of each row is assigned, which is far quicker than adding."""
    width = out.shape[1]
    values = values.reshape(len(rows), width)
    is_narrow = len(out) <= min(_FEW_ROWS, 4 * width) and values.dtype.char in "fd"
    if is_narrow and values.size > SMALL and is_plainly_finite(values):
        picks = np.zeros((len(out), len(rows)), values.dtype)
        picks[rows, np.arange(len(rows))] = 1
        out += ops.matmul.forward(picks, values)
        return
    if is_empty and values.size > SMALL:
        uses, chosen = np.arange(len(rows)), np.empty(len(out), np.intp)
        chosen[rows] = uses
        is_left = chosen[rows] != uses
        if not is_left.any():
            out[rows] = values
            return
        out[rows[~is_left]] = values[~is_left]
        rows, values = rows[is_left], values[is_left]
    np.add.at(out.ravel(), ((rows * width)[:, None] + np.arange(width)).ravel(), values.ravel())


def _end_to_end(shape: Shape, pieces: list[tuple[Any, Array]]) -> Array:
    """The values joined, if their indices cut one axis into parts as `split` does, or else None."""
    axis, starts = len(pieces[0][0]) - 1, {}
    for index, values in pieces:
        if len(index) != axis + 1 or index[:-1] != (_ALL,) * axis or type(index[-1]) is not slice:
            return None
        start, _, step = index[-1].indices(shape[axis])
        if step != 1 or start in starts or type(values) is not ndarray:
            return None
        starts[start] = values
    in_order, end = [], 0
    while end in starts:
        in_order.append(starts.pop(end))
        end += in_order[-1].shape[axis]
    return None if starts or end != shape[axis] else np.concatenate(in_order, axis)


@quick_forward(ops.scatter)
def _scatter(shape: Shape, ends: dict[int, int], *parts: Any) -> Array:
    """np.add.at is quick only in one dimension, and is needed only if an index may repeat."""
    first = parts[0]
    dtype = first.dtype
    indices = {start: parts[start + 1 : end] for start, end in ends.items()}
    fancy = {start: index for start, index in indices.items() if ops.is_fancy(index)}
    if len(ends) > 1 and not fancy and first.size > _MANY and indices[0]:
        joined = _end_to_end(shape, [(index, parts[start]) for start, index in indices.items()])
        if joined is not None:
            return joined
    if dtype.char in "efF":
        dtype = ops.for_totals(dtype, len(ends) + sum(map(_most_hits, fancy.values())))
    is_alike = type(first) is ndarray and first.ndim == len(shape) == 4  # images, batch innermost
    if is_alike and len(ends) > 1 and not fancy:
        out = np.zeros_like(first, dtype, shape=shape)
    else:
        out = np.zeros(shape, dtype)
    for start, index in indices.items():
        # np.add.at is slow on mixed dtypes.
        values = parts[start] if dtype is first.dtype else parts[start].astype(dtype)
        if start not in fancy:
            if start:
                out[index] += values
            else:
                out[index] = values  # there is nothing to add to yet
        elif len(index) == 1 and index[0].dtype != bool and out.ndim > 1 and out.size:
            rows = index[0].astype(np.intp).ravel()
            _add_rows(out.reshape(len(out), -1), rows, values, is_empty=not start)
        elif len(index) == out.ndim > 1 and all(map(_is_integers, index)) and out.size:
            cells = np.ravel_multi_index(index, shape, "wrap")  # they were checked on the way out
            np.add.at(out.reshape(-1), cells.reshape(-1), values.reshape(-1))
        else:
            np.add.at(out, index, values)
    return out[()] if dtype is first.dtype else out.astype(first.dtype)[()]
