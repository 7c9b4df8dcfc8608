"""The code for a fused loop."""

from __future__ import annotations

import math

import numpy as np

from ..ir import PUTS, Assign, Loop, views_of
from ..views import View
from .builder import DType, Value
from .functions import FUNCTIONS
from .kernel import Carried, Index, Kernel, Lanes, Position, at_most

LONG_SUM = 256  # more float32 terms than this in one lane are added up in float64
_AHEAD = 256  # elements
_LONG_FORMULAS = {"exp", "expm1", "log", "log1p", "logaddexp", "sin", "cos", "tanh", "sigmoid"}
_MOST_CHAINS = 8  # of those side by side; more only take longer to compile


def emit_loop(code: Kernel, loop: Loop) -> None:
    """The axes that are kept go outside, and those that are reduced inside."""
    shape, last = loop.shape, len(loop.shape) - 1
    reductions = [assign for assign in loop.assigns if assign.reduces]
    reduced = [k for k in range(last + 1) if reductions and not reductions[0].target.strides[k]]
    vector = Lanes(last, _lane_count(code, loop, reduced))
    terms = math.prod(at_most(shape[k]) for k in reduced) // (
        vector.width if last in reduced else 1
    )
    invariants = _invariants(code, loop, vector)

    def elements(position: Position, lanes: Lanes, totals: Carried) -> Carried:
        values = dict(invariants)
        results = [_assign(code, assign, position, lanes, values) for assign in loop.assigns]
        shares = [r for r, assign in zip(results, loop.assigns, strict=True) if assign.reduces]
        folded = []
        for assign, total, share in zip(reductions, totals, shares, strict=True):
            # An extreme tests its first operand for NaN, which need not wait for the total.
            value = FUNCTIONS[assign.function].emit(share.cast(total.dtype), total)
            folded.append(
                lanes.mask.choose(value, total) if lanes.mask and last in reduced else value
            )
        return folded

    def along_last(position: Position, totals: Carried) -> Carried:
        return code.over_vectors(
            vector,
            shape[last],
            lambda i, lanes, t: elements({**position, last: i}, lanes, t),
            totals,
        )

    def one_result(position: Position, lanes: Lanes) -> Carried:
        totals: Carried = [_start(code, assign, vector.width, terms) for assign in reductions]
        inner = along_last if last in reduced else lambda at, t: elements(at, lanes, t)
        totals = code.over_axes(shape, [k for k in reduced if k != last], position, inner, totals)
        for (function, target, *_), total in zip(reductions, totals, strict=True):
            total = total.across(FUNCTIONS[function].emit) if last in reduced else total
            code.store(target, code.address(target, position), lanes, total.cast(target.dtype))
        return ()

    def results(position: Position, _: Carried) -> Carried:
        if last in reduced:
            return one_result(position, Lanes(last, 1))
        return code.over_vectors(
            vector, shape[last], lambda i, lanes, _: one_result({**position, last: i}, lanes)
        )

    code.over_axes(shape, [k for k in range(last) if k not in reduced], {}, results)


def _lane_count(code: Kernel, loop: Loop, reduced: list[int]) -> int:
    first, length = loop.assigns[0], loop.shape[-1]
    if first.function in PUTS and not first.target.strides[-1]:
        return 1  # two lanes might write to one place
    products = (a for a in loop.assigns if a.reduces and a.function == "multiply")
    if len(loop.shape) - 1 in reduced and any(a.target.dtype.kind == "f" for a in products):
        return 1  # in another order than NumPy's, part of a product may overflow
    dtypes = [view.dtype for view in views_of(loop)]
    widest = max([dtype for dtype in dtypes if dtype.kind == "f"] or dtypes, key=_size)
    count = code.machine.lanes(widest, at_most(length))
    # A short reduction waits for its own total, so several vectors go side by side.
    is_long = not isinstance(length, Value) and length >= 16 * count
    if reduced and len(loop.assigns) < 4 and is_long:
        return count * 4
    # So does a long formula, for its own steps. With AVX-512 the processor overlaps enough of them.
    chains = sum(assign.function in _LONG_FORMULAS for assign in loop.assigns)
    for factor in (4, 2) if chains and code.machine.vector_bytes < 64 else ():
        # A wider tail is slow to compile and to run, so there is at most the one of a flat array.
        fits = len(loop.shape) == 1 if isinstance(length, Value) else length % (count * factor) == 0
        if fits and chains * factor <= _MOST_CHAINS:
            return count * factor
    return count


def _size(dtype: DType) -> int:
    return dtype.itemsize


def _invariants(code: Kernel, loop: Loop, lanes: Lanes) -> dict[View, Value]:
    """Scalars, which are loaded before the loop."""
    written = {assign.target for assign in loop.assigns}
    read = [view for a in loop.assigns for view in a.operands[a.function == "take" :]]
    scalars = [
        view for view in dict.fromkeys(read) if not any(view.strides) and view not in written
    ]
    return {view: code.load(view, code.address(view, {}), lanes) for view in scalars}


def _start(code: Kernel, assign: Assign, count: int, terms: int) -> Value:
    """The value that leaves any other unchanged in a reduction."""
    dtype = assign.target.dtype
    if assign.function in ("add", "bitwise_or"):
        is_long = dtype.kind == "f" and terms > LONG_SUM and not code.has_short_sums
        return code.constant(0, np.dtype(np.float64) if is_long else dtype, count)
    if assign.function == "multiply":
        return code.constant(1, dtype, count)
    least, most = (-math.inf, math.inf) if dtype.kind == "f" else (0, 1)
    if dtype.kind in "iu":
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    return code.constant(least if assign.function == "maximum" else most, dtype, count)


def _assign(
    code: Kernel, assign: Assign, position: Position, lanes: Lanes, values: dict[View, Value]
) -> Value:
    """Carry out an assignment on one vector. For a reduction, just give its operand."""

    def read(view: View) -> Value:
        if view not in values:
            values[view] = code.load(view, code.address(view, position), lanes)
        return values[view]

    def offset(view: View) -> Index:
        if lanes.width == 1:
            return read(view)
        return code.load(view, code.address(view, position), Lanes(lanes.axis, 1))

    function, target, operands, reduces = assign
    if reduces:
        return read(operands[0])
    if function in PUTS:
        address = code.address(target, position, offset(operands[1]))
        value = read(operands[0])
        value = value if function == "put" else code.load(target, address, lanes) + value
        code.store(target, address, lanes, value)
        return value
    if function == "take":
        base, offsets = operands
        if lanes.width > 1 and offsets.strides[lanes.axis]:
            value = code.load(base, code.address(base, position), lanes, read(offsets))
        else:
            value = code.load(base, code.address(base, position, offset(offsets)), lanes)
    elif function == "astype":
        value = read(operands[0]).cast(target.dtype)
    else:
        value = FUNCTIONS[function].emit(*map(read, operands))
    values[target] = value
    if not target.buffer.in_registers:
        code.store(target, code.address(target, position), lanes, value)
        is_long = math.prod(map(at_most, target.shape)) >= 8 * _AHEAD
        if is_long and target.strides[-1] == 1:  # another core may hold the line
            code.prefetch(code.address(target, position, _AHEAD), is_for_writing=True)
    return value
