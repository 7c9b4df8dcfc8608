"""Matrix products for eager code, by a few kernels that take any lengths and strides.

A product's axes are (batch, batch, column, row, term). The order of each sum depends on the whole
product's shape alone, so neither the tile nor the number of threads changes a bit.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from operator import mul
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from ...autograd.fast.products import LONG
from ...autograd.ops import Array, Shape
from ..errors import JitError
from ..ir import Assign, Loop, Native, Product, Tile
from ..llvm.codegen import MachineCode, machine_code, template_of
from ..machine import Machine, host
from ..passes.memory import aligned_array
from ..runtime.native import READ, STRIDED, runtime
from ..runtime.program import canonical, header, record_of, shared
from ..views import Buffer, View
from .calls import threads

_COLUMN, _ROW, _TERM = 2, 3, 4
_LEFT, _RIGHT, _OUT, _BIAS = range(4)  # the call's arrays
# Vectors run along the columns of a panel that is copied or turned over, or else along the terms.
_COPIED, _TURNED, _DOTS = range(3)
_MOST_SHAPES = 2048
_LEAST_PIECE = 2**18  # multiplications
_HEIGHTS, _MOST_VECTORS = (1, 2, 4, 6, 8), 4  # of a tile. Each takes a kernel, so they are few
_MANY_ROWS = 128  # which repay each thread for a panel of its own
_MOST_LANES = 16
_FLOATS = np.dtype(np.float32), np.dtype(np.float64)
_panels: dict[int, Array] = {}


def run(a: Array, b: Array, bias: Array, out: Array) -> Array:
    """`a @ b`, plus any `bias` for each row, or None if there is no kernel for it.

    `out`, if given, is where to put it. Its rows are dense, and it overlaps no operand.
    """
    if type(a) is not ndarray or type(b) is not ndarray:
        return None
    strides = a.strides, b.strides, None if out is None else out.strides
    call = _call_for(a.shape, b.shape, strides, a.dtype, bias is not None)
    if call is None:
        return None
    execute, shape, needs_copy = call
    out = np.empty(shape, a.dtype) if out is None else out
    arrays = [a, b.copy() if needs_copy else b, out, bias]
    # The runtime refuses any array that has another dtype or shape, or is not aligned.
    return None if execute(arrays) and execute(list(map(_as_canonical, arrays))) else out


def _as_canonical(x: Any) -> Any:
    """An unpickled array has a dtype of its own, and must still give the same bits."""
    return x.view(canonical(x.dtype)) if type(x) is ndarray and x.dtype in _FLOATS else x


@functools.lru_cache(_MOST_SHAPES)
def _call_for(
    a: Shape, b: Shape, given: tuple[Any, ...], dtype: np.dtype[Any], has_bias: bool
) -> tuple[Callable[[list[Any]], int], Shape, bool] | None:
    machine, rank = host(), max(len(a), len(b))
    # With narrower vectors, as on Apple's processors, BLAS may have matrix units that we lack.
    if machine.vector_bytes < 32 or dtype not in _FLOATS or rank > 4 or 0 in a + b:
        return None
    *a_batch, rows, depth = (1, 1, *a)[-4:]
    *b_batch, terms, columns = (1, 1, *b)[-4:]
    do_batches_fit = all(1 in (m, n) or m == n for m, n in zip(a_batch, b_batch, strict=True))
    if not (do_batches_fit and terms == depth <= LONG):
        return None
    shape = (*map(max, a_batch, b_batch), columns, rows, depth)
    result = (*shape[4 - rank : _COLUMN], rows, columns)
    left, right, out = (_steps(*x, dtype) for x in zip((a, b, result), given, strict=True))
    form, lanes = _COPIED, machine.lanes(dtype)
    if right[2] == 1 and depth >= lanes:
        is_thin = min(rows, columns) <= lanes and depth >= 8 * lanes
        form = _DOTS if is_thin and left[3] == 1 else _TURNED
    if form != _DOTS and 1 in (rows, columns):  # BLAS streams the matrix better
        return None
    if needs_copy := form == _COPIED and right[3] != 1:
        right = _steps(b, None, dtype)
    left, right = (*left[:2], 0, *left[2:]), (*right[:2], right[3], 0, right[2])
    plan = _Plan(shape, (left, right, (*out[:2], 1, out[2], 0)), form, dtype, machine)
    arrays = [(x, dtype, STRIDED) for x in (a, b, result)] + [((columns,), dtype, READ)] * has_bias
    try:
        pieces = [
            plan.products(block, thread) + (plan.addition(block) if has_bias else [])
            for thread, block in enumerate(plan.blocks())
        ]
        records = shared(pieces) if len(pieces) > 1 else pieces[0]
        table = np.array([*header(arrays, len(arrays)), *records, 0, 0], np.int64)
        return runtime().bound_to(table), result, needs_copy
    except JitError:
        return None


def _steps(shape: Shape, strides: Shape | None, dtype: np.dtype[Any]) -> Shape:
    """The strides in elements, as of a stack with two batch axes. With none, it is dense."""
    if strides is None:
        steps = [math.prod(shape[k + 1 :]) for k in range(len(shape))]
    else:
        steps = [stride // dtype.itemsize for stride in strides]
    return (0, 0, *(step * (n > 1) for n, step in zip(shape, steps, strict=True)))[-4:]


class _Plan(NamedTuple):
    """One product, and the records that carry it out."""

    shape: Shape
    strides: tuple[Shape, Shape, Shape]  # left, right, out
    form: int
    dtype: np.dtype[Any]
    machine: Machine

    def blocks(self) -> Iterator[list[range]]:
        """Each thread's part. Rows come before columns, since that is how the other kernels cut."""
        shape, count = self.shape, max(min(threads(), math.prod(self.shape) // _LEAST_PIECE), 1)
        cuts = [(axis, 1) for axis in (0, 1) if shape[axis] % count == 0 or shape[axis] > 4 * count]
        is_tall = shape[_ROW] >= min(shape[_COLUMN], _MANY_ROWS * count)
        axis, unit = [*cuts, (_ROW, _HEIGHTS[-1]) if is_tall else (_COLUMN, _MOST_LANES)][0]
        units = max(shape[axis] // unit, 1)
        edges = {units * k // count * unit for k in range(count)}
        for start, end in itertools.pairwise([*sorted(edges), shape[axis]]):
            yield [range(start, end) if k == axis else range(n) for k, n in enumerate(shape)]

    def products(self, block: list[range], thread: int) -> list[int]:
        """The widest tile that fits, and for any columns left a narrow one that overlaps it."""
        columns, widths = block[_COLUMN], _widths(self.form == _DOTS, self.dtype, self.machine)
        width = max(n for n in widths if n <= len(columns))
        rest = len(columns) % width
        strips = [(columns[: len(columns) - rest], width)]
        strips += [(columns[-n:], n) for n in widths if 0 < rest <= n][:1]
        return [word for strip in strips for word in self._product(block, *strip, thread)]

    def _product(self, block: list[range], columns: range, width: int, thread: int) -> list[int]:
        (left, right, out), has_panel = self.strides, self.form != _DOTS
        block = [*block[:_COLUMN], columns, *block[_ROW:]]
        height = min(len(block[_ROW]), _HEIGHTS[-1])
        return record_of(
            _multiplier(self.form, height, width, self.dtype, self.machine),
            *self._place(_LEFT, block, left),
            *self._place(_RIGHT, block, right),
            *[_panel(thread)] * has_panel,
            *self._place(_OUT, block, out),
            *map(len, block),
            *(*left[:_COLUMN], left[_ROW], *[left[_TERM]] * has_panel),
            *(*right[:_COLUMN], right[_TERM if self.form == _COPIED else _COLUMN]),
            *[width] * has_panel,
            *(*out[:_COLUMN], out[_ROW]),
        )

    def addition(self, block: list[range]) -> list[int]:
        out = self.strides[_OUT]
        return record_of(
            _adder(self.dtype, self.machine),
            *self._place(_OUT, block, out),
            *self._place(_BIAS, block, (0, 0, 1, 0, 0)),
            *(len(block[axis]) for axis in (0, 1, _ROW, _COLUMN)),
            *(*out[:_COLUMN], out[_ROW]),
        )

    def _place(self, array: int, block: list[range], strides: Shape) -> tuple[int, int]:
        return array + 1, sum(map(mul, [x.start for x in block], strides)) * self.dtype.itemsize


@functools.cache
def _widths(is_dot: bool, dtype: np.dtype[Any], machine: Machine) -> list[int]:
    """The columns that a tile may have."""
    lanes, most = 1 if is_dot else machine.lanes(dtype), _MOST_VECTORS * machine.registers // 32
    return [n for n in (2, 4, 8) if n < lanes] + [lanes * (k + 1) for k in range(most)]


def _panel(thread: int) -> int:
    """The address of room for the columns that a thread is at work on. Products take turns."""
    if thread not in _panels:
        _panels.setdefault(thread, aligned_array((LONG, _MOST_VECTORS * _MOST_LANES), _FLOATS[0]))
    return _panels[thread].ctypes.data  # type: ignore[no-any-return]


def _stand_in(array: int | None, dtype: np.dtype[Any], *strides: int) -> View:
    """Its lengths come with each call. So do its strides above 1, in the order of those numbers."""
    return View(Buffer(dtype, 0, call_array=array), (2,) * len(strides), strides)


def _compiled(statement: Native, machine: Machine) -> MachineCode:
    template, _ = template_of(statement, takes_any_size=True)
    return machine_code([template], machine)[template]


@functools.cache
def _multiplier(
    form: int, rows: int, width: int, dtype: np.dtype[Any], machine: Machine
) -> MachineCode:
    is_dot = form == _DOTS
    lanes = machine.lanes(dtype, None if is_dot else width)
    vectors = width if is_dot else width // lanes
    height = max(n for n in _HEIGHTS if n <= rows and (n + 1) * vectors < machine.registers)
    operands = (
        _stand_in(_LEFT, dtype, 2, 3, 0, 4, 1 if is_dot else 5),
        _stand_in(_RIGHT, dtype, 6, 7, *((1, 0, 8) if form == _COPIED else (8, 0, 1))),
        *[_stand_in(None, dtype, 0, 0, 1, 0, 9)] * (not is_dot),
    )
    out, tile = _stand_in(_OUT, dtype, 10, 11, 1, 12, 0), Tile(height, vectors, lanes, is_dot, 2)
    return _compiled(Product(out, operands, tile=tile), machine)


@functools.cache
def _adder(dtype: np.dtype[Any], machine: Machine) -> MachineCode:
    out, bias = _stand_in(_OUT, dtype, 2, 3, 4, 1), _stand_in(_BIAS, dtype, 0, 0, 0, 1)
    return _compiled(Loop((Assign("add", out, (out, bias)),)), machine)
