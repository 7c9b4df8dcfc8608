"""Small matrices. A singular one fails a check, and then the eager code says what that means."""

from __future__ import annotations

import numpy as np

from ...autograd import ops
from ...transforms.trace import Step
from ..ir import Routine
from ..views import View, constant, temporary
from .context import BOOL, Lowering, Rule, UnsupportedError
from .elementwise import check

_MOST_ROWS, _MOST_WORK = 32, 40_000  # for more, LAPACK wins back the cost of calling it
_DOUBLE = np.dtype(np.float64)


def _routine(context: Lowering, name: str, *operands: View, width: int | None = None) -> View:
    """Run a routine on matrices that are put side by side."""
    rows, columns = operands[0].shape[-2], sum(view.shape[-1] for view in operands)
    is_float = all(view.dtype.kind == "f" and len(view.shape) > 1 for view in operands)
    if rows > _MOST_ROWS or rows * rows * columns > _MOST_WORK or not is_float:
        raise UnsupportedError
    batch = np.broadcast_shapes(*(view.shape[:-2] for view in operands))
    out = temporary((*batch, rows, width or columns), _DOUBLE)
    stacks = tuple(view.broadcast(batch + view.shape[-2:]) for view in operands)
    context.statements.append(Routine(name, out, stacks))
    return out


def _solved(context: Lowering, name: str, a: View, b: View) -> View:
    return _routine(context, name, a, b).sliced(-1, slice(a.shape[-1], None))


def _solve(context: Lowering, step: Step, a: View, b: View | None = None) -> View:
    b = constant(np.eye(a.shape[-1])) if b is None else b
    return context.cast(_solved(context, "eliminate", a, b), step.out.dtype)


def _flipped(view: View, *axes: int) -> View:
    for axis in axes:
        view = view.sliced(axis, slice(None, None, -1))
    return view


def _solve_triangular(context: Lowering, step: Step, a: View, b: View, lower: bool) -> View:
    rows, both = ((-2,), (-2, -1)) if lower else ((), ())  # backwards, lower is upper
    x = _solved(context, "substitute", _flipped(a, *both), _flipped(b, *rows))
    return context.cast(_flipped(x, *rows), step.out.dtype)


def _over_pivots(context: Lowering, function: str, values: View) -> View:
    last = len(values.shape) - 1
    return context.reduce(function, values, [last]).axes(range(last))


def _pivots(eliminated: View) -> View:
    buffer, shape, (*batch, row, column), offset = eliminated
    return View(buffer, shape[:-1], (*batch, (row + column) * (shape[-2] > 1)), offset)


def _row_scales(context: Lowering, step: Step, a: View) -> View:
    return context.cast(_scales(context, a), step.out.dtype)


def _scales(context: Lowering, a: View) -> View:
    return _routine(context, f"scale {a.dtype}", a, width=3).sliced(-1, slice(1))


def _sign_and_logarithm(context: Lowering, pivots: View) -> tuple[View, View]:
    logarithms = context.map("log", _DOUBLE, context.map("abs", _DOUBLE, pivots))
    sign = _over_pivots(context, "multiply", context.map("sign", _DOUBLE, pivots))
    sign = context.map("add", _DOUBLE, sign, context.cast(0, _DOUBLE))  # never -0
    return sign, _over_pivots(context, "add", logarithms)


def _slogdet(context: Lowering, step: Step, a: View) -> list[View]:
    parts = _sign_and_logarithm(context, _pivots(_routine(context, "eliminate", a)))
    return [context.cast(part, a.dtype) for part in parts]


def _scaled_determinant(context: Lowering, a: View, wants_inverse: bool) -> tuple[View, View]:
    """The determinant, and the inverse if it is wanted, from rows that are brought to one size."""
    scales, rows = _scales(context, a), a.shape[-1]
    matrices = (a, constant(np.eye(rows)))[: 1 + wants_inverse]
    scaled = (context.map("divide", _DOUBLE, context.cast(x, _DOUBLE), scales) for x in matrices)
    eliminated = _routine(context, "eliminate", *scaled)
    sign, logarithm = _sign_and_logarithm(context, _pivots(eliminated))
    logarithms = context.map("log", _DOUBLE, scales.axes(range(len(a.shape) - 1)))
    logarithm = context.map("add", _DOUBLE, logarithm, _over_pivots(context, "add", logarithms))
    size = context.map("multiply", _DOUBLE, sign, context.map("exp", _DOUBLE, logarithm))
    return size, eliminated.sliced(-1, slice(rows, None))


def _det(context: Lowering, step: Step, a: View) -> View:
    return context.cast(_scaled_determinant(context, a, False)[0], step.out.dtype)


def _cofactors(context: Lowering, step: Step, a: View) -> View:
    size, inverse = _scaled_determinant(context, a, True)
    *batch, row, column = range(len(a.shape))
    size, inverse = size.axes([*batch, None, None]), inverse.axes([*batch, column, row])
    out = context.map("multiply", _DOUBLE, size, inverse)
    least = context.cast(np.finfo(_DOUBLE).tiny, _DOUBLE)
    check(context, context.map("less", BOOL, context.map("abs", _DOUBLE, size), least))
    check(context, context.map("invert", BOOL, context.map("isfinite", BOOL, out)))
    return context.cast(out, step.out.dtype)


def _cholesky(context: Lowering, step: Step, a: View) -> View:
    return context.cast(_routine(context, "cholesky", a), step.out.dtype)


RULES: dict[ops.Op, Rule] = {
    ops.solve: _solve,
    ops.inv: _solve,
    ops.solve_triangular: _solve_triangular,
    ops.slogdet: _slogdet,
    ops.row_scales: _row_scales,
    ops.det: _det,
    ops.cofactors: _cofactors,
    ops.cholesky: _cholesky,
}
