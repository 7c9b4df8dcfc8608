"""Matrix products and convolutions, as sums of products of strided views."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...autograd import ops
from ...autograd.ops import Shape
from ...autograd.ops.windows import Window
from ...transforms.trace import Step
from ..ir import Product
from ..passes.tiling import best_tile, skipping_tile
from ..views import View, constant, temporary
from .context import Lowering, Rule, UnsupportedError, fastest_axis

_CYCLES_TO_MOVE = 0.45  # for each element of a transposition
# To transpose more than these waits on an outer cache, or on another core's.
_NEAR_BYTES, _CACHED_BYTES = 2**15, 2**18
_MOST_UNTILED = 2**16  # products; for more, NumPy wins back the cost of calling it
_LEAST_GAIN = 20_000  # cycles, for which skipping zeros is worth its longer code
_RISK = 2  # how many times as long it may take if there are none
_LEAST_SIFTED = 2**21  # multiplications
_BATCH_LAST = (1, 2, 3, 0)
_LONG, _BLOCK = 1024, 512  # terms in one lane: a longer float32 sum is taken in blocks


def _floats(context: Lowering, step: Step, *operands: View) -> list[View]:
    if step.out.dtype.kind != "f":
        raise UnsupportedError
    return [context.cast(operand, step.out.dtype) for operand in operands]


def _emit(context: Lowering, *views: View, **settings: Any) -> None:
    shape = np.broadcast_shapes(*(view.shape for view in views))
    target, *operands = (view.broadcast(shape) for view in views)
    context.statements.append(Product(target, tuple(operands), **settings))


def _sum_products(
    context: Lowering, target: View, *operands: View, lanes: int = 1, most: int = _LONG,
    **settings: Any,
) -> None:  # fmt: skip
    """Emit a product whose sums, spread over so many lanes, keep their accuracy at any length."""
    shape = np.broadcast_shapes(*(view.shape for view in operands))
    summed = [axis for axis, size in enumerate(shape) if target.shape[axis] < size]
    terms = math.prod(shape[axis] for axis in summed) // lanes
    # The blocks' totals may take no more room than an operand does.
    is_thin = terms // _BLOCK * target.size <= max(view.size for view in operands)
    if terms <= most or target.dtype.itemsize > 4 or not is_thin:
        _emit(context, target, *operands, **settings)
        return
    axis = summed[0]
    size = max(shape[axis] * _BLOCK // terms, 1)
    count, rest = divmod(shape[axis], size)
    order = (0, *(k + 1 for k in target.storage_order()))
    totals = temporary((count + (rest > 0), *target.shape), target.dtype, order)
    blocks = [_in_blocks(view, axis, count, size) for view in operands]
    whole = totals.sliced(0, slice(count))
    _sum_products(context, whole, *blocks, lanes=lanes, most=_BLOCK, **settings)
    if rest:
        ends = [view.sliced(axis, slice(-rest, None)) for view in operands]
        _emit(context, totals.sliced(0, slice(count, None)), *ends, **settings)
    context.assign("add", target, totals, reduces=True)


def _in_blocks(view: View, axis: int, count: int, size: int) -> View:
    """The start of an axis, cut into blocks that lie along a new first axis."""
    _, shape, strides, _ = view.sliced(axis, slice(size))
    return view._replace(shape=(count, *shape), strides=(size * strides[axis], *strides))


def _matmul(context: Lowering, step: Step, *operands: View) -> View | None:
    is_float = step.out.dtype.kind == "f"
    if not is_float and step.out.size * operands[0].shape[-1] > _MOST_UNTILED:
        raise UnsupportedError
    a, b = (context.cast(operand, step.out.dtype) for operand in operands)
    a = a.axes([None, 0]) if len(a.shape) == 1 else a
    b = b.axes([0, None]) if len(b.shape) == 1 else b
    # Both get the axes (*batch, m, n, k).
    rank = max(len(a.shape), len(b.shape)) + 1
    m, n, k = rank - 3, rank - 2, rank - 1
    a = a.axes([*[None] * (k - len(a.shape)), *range(len(a.shape) - 1), None, len(a.shape) - 1])
    *batch, inner, last = range(len(b.shape))
    b = b.axes([*[None] * (k - len(b.shape)), *batch, None, last, inner])
    shape = np.broadcast_shapes(a.shape, b.shape)
    order = context.orders.of(step.out) if len(step.out.shape) == k else None
    if is_float and a.strides[m] and b.strides[n] and min(shape[m:]) > 1:
        out = _tiled(context, a, b, order, [context.densities.get(x, 1) for x in step.arguments])
    else:  # each element is used once, so a fused loop is as quick as any tile
        order = (*order, k) if order and shape[k] == 1 else None
        out = context.reduce("add", context.map("multiply", a.dtype, a, b, order=order), [k])
    return out.reshaped(step.out.shape)


def _moves(view: View) -> int:
    """The work of transposing an operand, in elements of a small one."""
    size = view.unbroadcast().size * view.dtype.itemsize
    return view.size * (1 if size <= _NEAR_BYTES else 2 if size <= _CACHED_BYTES else 4)


def _cheapest(
    context: Lowering, a: View, b: View, wanted: int | None, densities: list[float]
) -> tuple[int, float]:
    """Which of m, n and k the vectors run along, and the density if the product skips zeros."""
    shape, machine = np.broadcast_shapes(a.shape, b.shape), context.machine
    m, n, k = range(len(shape))[-3:]

    def sizes(axis: int) -> Shape:
        return shape[n if axis == m else m], shape[m if axis == m else n]

    def total(axis: int, cycles: float, moved: float, slowness: int = 1) -> float:
        moved += math.prod(shape[:k]) * (axis != k and wanted not in (None, axis))
        return cycles * math.prod(shape[:m]) + moved * _CYCLES_TO_MOVE * slowness

    def dense(axis: int) -> float:
        cycles, _ = best_tile(*sizes(axis), 1, shape[k], axis == k, a.dtype, machine)
        strided = [view for view in (a, b) if not context.is_contiguous_along(view, axis)]
        return total(axis, cycles, sum(_moves(x) * context.share_of_turn(x) for x in strided))

    def skipping(axis: int, left: View, right: View, density: float) -> float:
        cycles, _ = skipping_tile(*sizes(axis), shape[k], density, a.dtype, machine)
        moved = sum(x.size for x, along in ((left, k), (right, axis)) if x.strides[along] != 1)
        # Skipping pays only on arrays too large for the nearest cache, which are slower to move.
        return total(axis, cycles, moved, 2)

    costs = {(axis, 1.0): dense(axis) for axis in (n, m, k)}
    most = _RISK * min(costs.values())
    for role, density in zip(((n, a, b), (m, b, a)), densities, strict=True):
        # A guess may be wrong. With shorter vectors, each sum would wait for its loads.
        if density < 1 and machine.vector_bytes > 16 and skipping(*role, 1) < most:
            costs[role[0], density] = skipping(*role, density) + _LEAST_GAIN
    return min(costs, key=costs.__getitem__)


def _tiled(
    context: Lowering, a: View, b: View, order: Shape | None, densities: list[float]
) -> View:
    """A product in the cheapest form, counting the transpositions."""
    shape, machine = np.broadcast_shapes(a.shape, b.shape), context.machine
    *batch, m, n, k = range(len(shape))
    wanted = fastest_axis(temporary(shape[:k], a.dtype, order)) if order else None
    axis, density = _cheapest(context, a, b, wanted, densities)
    sifts = density == 1 and axis != k and densities[axis == n] < 1 and machine.vector_bytes > 16
    sifts = sifts and _is_worth_sifting(shape[m + n - axis], shape[axis], shape[k])
    if axis == m and (density < 1 or sifts):
        a, b = b, a
    if density == 1:
        a, b = (context.contiguous_along(view, axis, always=True) for view in (a, b))
    is_transposed = axis == m or (axis == k and wanted == m)
    out = temporary((*shape[:k], 1), a.dtype, (*batch, k, *((n, m) if is_transposed else (m, n))))
    lanes = machine.lanes(a.dtype) if axis == k else 1
    _sum_products(context, out, a, b, lanes=lanes, density=density, sifts=sifts)
    return context.contiguous_along(out, wanted) if density < 1 else out


def _is_worth_sifting(rows: int, columns: int, depth: int) -> bool:
    """Many rows must share the search, and in a vast batch every unit is on for some sample."""
    return rows >= 128 and 16 <= columns <= 256 and rows * columns * depth >= _LEAST_SIFTED


def _slide(context: Lowering, step: Step, signal: View, kernel: View, margins: Shape) -> View:
    signal, kernel = _floats(context, step, signal, kernel)
    shape, zero = (step.out.size, kernel.size), context.cast(0, signal.dtype)
    if math.prod(shape) > _MOST_UNTILED:
        raise UnsupportedError

    def stretches(vector: View) -> View:
        steps = tuple(vector.strides[0] * (size > 1) for size in shape)
        return vector._replace(shape=shape, strides=steps)

    if any(margins):
        is_inside = constant(np.pad(np.ones(signal.size, bool), margins))
        padded = context.copy(zero, temporary(is_inside.shape, signal.dtype))
        context.copy(signal, padded.sliced(0, slice(margins[0], margins[0] + signal.size)))
        kernel = context.map("where", zero.dtype, stretches(is_inside), kernel, zero)
        signal = padded
    terms = context.map("multiply", signal.dtype, stretches(signal), kernel)
    return context.reduce("add", terms, [1]).axes([0])


# A convolution's axes are (filter, channel, kernel row, kernel column, row, column, sample).
# With the samples innermost, a row of pixels is one long vector, however small the image is.


def _batch_last(context: Lowering, images: View) -> View:
    stored = temporary(images.shape, images.dtype, _BATCH_LAST)
    if images.strides == stored.strides:
        return images
    return context.once(("batch last", images), lambda: context.copy(images, stored))


def _under_kernel(images: View, window: Window) -> View:
    sample, channel, *pixel = images.strides
    taps = [step * gap for step, gap in zip(pixel, window.dilation, strict=True)]
    moves = [step * stride for step, stride in zip(pixel, window.stride, strict=True)]
    shape = (1, images.shape[1], *window.kernel, *window.output, images.shape[0])
    return View(images.buffer, shape, (0, channel, *taps, *moves, sample), images.offset)


def _as_filters(weight: View) -> View:
    return weight.axes([0, 1, 2, 3, None, None, None])


def _as_outputs(images: View) -> View:
    return images.axes([1, None, None, None, 2, 3, 0])


def _convolve(context: Lowering, step: Step, x: View, weight: View, window: Window) -> View:
    x, weight = _floats(context, step, x, weight)
    out = temporary(step.out.shape, x.dtype, _BATCH_LAST)
    pixels = _under_kernel(_batch_last(context, x), window)
    _sum_products(context, _as_outputs(out), _as_filters(weight), pixels)
    return out


def _to_input(context: Lowering, step: Step, g: View, weight: View, window: Window) -> View:
    dtype = ops.for_totals(step.out.dtype, math.prod(window.kernel))  # each tap adds to a pixel
    g, weight = (context.cast(view, dtype) for view in _floats(context, step, g, weight))
    out = context.copy(context.cast(0, g.dtype), temporary(step.out.shape, g.dtype, _BATCH_LAST))
    g = _as_outputs(_batch_last(context, g))
    _emit(context, _under_kernel(out, window), _as_filters(weight), g, accumulates=True)
    return context.cast(out, step.out.dtype)


def _to_weight(context: Lowering, step: Step, g: View, x: View, window: Window) -> View:
    g, x = (_batch_last(context, images) for images in _floats(context, step, g, x))
    out = temporary(step.out.shape, g.dtype)
    views = _as_filters(out), _as_outputs(g), _under_kernel(x, window)
    _sum_products(context, *views, lanes=context.machine.lanes(g.dtype, g.shape[0]))
    return out


RULES: dict[ops.Op, Rule] = {
    ops.matmul: _matmul,
    ops.slide: _slide,
    ops.convolve: _convolve,
    ops.convolve_to_input: _to_input,
    ops.convolve_to_weight: _to_weight,
}
