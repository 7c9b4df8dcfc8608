"""The code for work that goes step by step: eliminating in small matrices, and running totals."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...autograd.ops import for_totals
from ..ir import Routine
from ..views import View
from .builder import BOOL, INT32, INT64, Value
from .functions import FUNCTIONS
from .kernel import Carried, Index, Kernel, Lanes, Position, at_most

_MOST_UNROLLED = 12  # elements of a matrix
_DOUBLE, _SCALAR = np.dtype(np.float64), Lanes(0, 1)


class _Matrix:
    """One matrix of a stack, read in float64 as LAPACK is given it."""

    def __init__(self, code: Kernel, view: View, position: Position) -> None:
        self.code, self.view, self.position = code, view, position
        self.rows, self.columns = view.shape[-2:]

    def _address(self, at: tuple[Index, Index]) -> str:
        last = len(self.view.shape) - 1
        return self.code.address(self.view, {**self.position, last - 1: at[0], last: at[1]})

    def __getitem__(self, at: tuple[Index, Index]) -> Value:
        return self.code.load(self.view, self._address(at), _SCALAR).cast(_DOUBLE)

    def __setitem__(self, at: tuple[Index, Index], value: Value) -> None:
        self.code.store(self.view, self._address(at), _SCALAR, value)

    def fold(
        self, start: Index, stop: Index, body: Callable[..., Carried], *carried: Value
    ) -> Carried:
        """`for k in range(start, stop): carried = body(k, *carried)`."""
        if self.rows * self.columns > _MOST_UNROLLED:
            return self.code.between(start, stop, lambda k, c: body(k, *c), carried)
        for k in range(start, stop):  # type: ignore[arg-type]
            carried = tuple(body(k, *carried))
        return carried

    def each(self, start: Index, stop: Index, body: Callable[[Index], Any]) -> None:
        self.fold(start, stop, lambda k: body(k) or ())

    def fill(self, source: _Matrix, start: int) -> None:
        def row(i: Index) -> None:
            self.each(0, source.columns, lambda j: self.__setitem__((i, j + start), source[i, j]))

        self.each(0, self.rows, row)

    def subtract(self, row: Index, factor: Value, other: Index, start: Index) -> None:
        """Take a multiple of another row from a row, from a column on."""

        def element(j: Index) -> None:
            self[row, j] = (-factor).intrinsic("fmuladd", self[other, j], self[row, j])

        self.each(start, self.columns, element)


def _eliminate(w: _Matrix) -> None:
    """Make the square part upper triangular, with the largest pivots, keeping its determinant."""

    def column(k: Index) -> None:
        def better(i: Index, best: Value, row: Value) -> Carried:
            size = w[i, k].intrinsic("fabs")
            return (size > best).choose(size, best), (size > best).choose(i, row)

        here = w.code.constant(0, INT64) + k
        _, row = w.fold(k + 1, w.rows, better, w[k, k].intrinsic("fabs"), here)

        def swap(j: Index) -> None:
            upper, lower = w[k, j], w[row, j]
            w[row, j] = -upper  # a swap alone would change the determinant's sign
            w[k, j] = lower

        w.each(k, w.columns, swap)
        pivot = w[k, k]
        pivot = pivot.equals(0).choose(1, pivot)  # all below it is 0 too
        w.each(k + 1, w.rows, lambda i: w.subtract(i, w[i, k] / pivot, k, k + 1))

    w.each(0, w.rows - 1, column)


def _substitute(w: _Matrix, failed: Value) -> Value:
    """Turn the columns after an upper triangular matrix into the solution."""

    def row(step: Index, failed: Value) -> Carried:
        k = w.rows - 1 - step
        pivot = w[k, k]
        w.each(w.rows, w.columns, lambda j: w.__setitem__((k, j), w[k, j] / pivot))
        w.each(0, k, lambda i: w.subtract(i, w[i, k], k, w.rows))
        return [failed | pivot.equals(0)]

    return w.fold(0, w.rows, row, failed)[0]


def _solve(is_triangular: bool, failed: Value, w: _Matrix, a: _Matrix, *b: _Matrix) -> Value:
    w.fill(a, 0)
    for columns in b:
        w.fill(columns, a.columns)
    if not is_triangular:
        _eliminate(w)
    return _substitute(w, failed) if b else failed


def _cholesky(failed: Value, low: _Matrix, a: _Matrix) -> Value:
    def rest(i: Index, j: Index) -> Value:
        return low.fold(0, j, lambda k, left: [left - low[i, k] * low[j, k]], a[i, j])[0]

    def row(i: Index, failed: Value) -> Carried:
        low.each(0, i, lambda j: low.__setitem__((i, j), rest(i, j) / low[j, j]))
        square = rest(i, i)
        low[i, i] = square.intrinsic("sqrt")
        low.each(i + 1, low.columns, lambda j: low.__setitem__((i, j), square.like(0)))
        return [failed | ~(square > 0)]

    return low.fold(0, low.rows, row, failed)[0]


def _row_scales(least: int, failed: Value, out: _Matrix, a: _Matrix) -> Value:
    """As the op. Beside the scales, `out` holds the largest power in each row and column."""
    nothing = out.code.constant(-math.inf, _DOUBLE)

    def power(i: Index, j: Index) -> Value:
        size = a[i, j].intrinsic("fabs")
        found = ((size.reinterpreted("i") >> 52) - 1023).cast(_DOUBLE)
        return ((size > 0) & (size < math.inf)).choose(found, nothing)

    def largest(term: Callable[[Index], Value]) -> Value:
        larger = lambda k, most: [(term(k) > most).choose(term(k), most)]  # noqa: E731
        (most,) = out.fold(0, out.rows, larger, nothing)
        return (most > nothing).choose(most, 0)

    def before(k: Index) -> None:
        out[k, 1], out[k, 2] = largest(lambda j: power(k, j)), largest(lambda i: power(i, k))

    def after(k: Index, gain: Value) -> Carried:
        out[k, 0] = row = largest(lambda j: power(k, j) - out[j, 2])
        return [gain + out[k, 2] - largest(lambda i: power(i, k) - out[i, 1]) + row - out[k, 1]]

    def scale(k: Index) -> None:
        chosen = (gain > 0).choose(out[k, 1], out[k, 0])
        whole = (chosen < least).choose(least, chosen).cast(INT64) / 4 * 4
        out[k, 0] = ((whole + 1023) << 52).reinterpreted("f")

    out.each(0, out.rows, before)
    (gain,) = out.fold(0, out.rows, after, nothing.like(0))
    out.each(0, out.rows, scale)
    return failed


_ON_MATRICES: dict[str, Callable[..., Value]] = {
    "eliminate": functools.partial(_solve, False),
    "substitute": functools.partial(_solve, True),
    "cholesky": _cholesky,
    **{f"scale {x.dtype}": functools.partial(_row_scales, x.minexp) for x in map(np.finfo, "fd")},
}


def _running(code: Kernel, function: str, target: View, source: View) -> None:
    """Totals run along the last axis, and vectors along the one before."""
    *outer, across, along = range(len(target.shape))
    length = at_most(target.shape[along])
    dtype = for_totals(target.dtype, length) if function == "add" else target.dtype
    is_dense = target.strides[across] == 1 == source.strides[across]
    vector = Lanes(
        across, code.machine.lanes(dtype, at_most(target.shape[across])) if is_dense else 1
    )

    def totals(position: Position, lanes: Lanes) -> Carried:
        def step(at: Position, before: Carried) -> Carried:
            term = code.load(source, code.address(source, at), lanes).cast(dtype)
            total = FUNCTIONS[function].emit(before[0], term)
            code.store(target, code.address(target, at), lanes, total.cast(target.dtype))
            return [total]

        start = code.constant(-0.0 if function == "add" else 1, dtype, lanes.width)
        code.over_axes(target.shape, [along], position, step, [start])
        return ()

    def vectors(position: Position, _: Carried) -> Carried:
        size = target.shape[across]
        return code.over_vectors(vector, size, lambda i, v, _: totals({**position, across: i}, v))

    code.over_axes(target.shape, outer, {}, vectors)


def emit_routine(code: Kernel, routine: Routine) -> None:
    name, target, operands = routine
    if name not in _ON_MATRICES:
        return _running(code, name, target, *operands)

    def one(position: Position, failed: Carried) -> Carried:
        matrices = (_Matrix(code, view, position) for view in (target, *operands))
        return [_ON_MATRICES[name](*failed, *matrices)]

    batch = range(len(target.shape) - 2)
    (failed,) = code.over_axes(target.shape, batch, {}, one, [code.constant(0, BOOL)])
    code.status = failed.cast(INT32)
    return None
