"""Elementwise ops: bring the operands to the dtype in which NumPy computes, and map."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ...autograd import ops
from ...transforms.trace import Step
from ..ir import Check
from ..llvm.functions import FUNCTIONS, IN_LIBM
from ..views import View, constant
from .context import BOOL, Lowering, Rule, UnsupportedError

_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
_TESTS = ("isnan", "isinf", "isfinite")
_MOST_LIBM_CALLS = 512  # past this, NumPy's vector code wins back the cost of calling it


def _map(context: Lowering, step: Step, function: str, *operands: View) -> View:
    order = context.orders.of(step.out)
    return context.map(function, step.out.dtype, *operands, order=order).broadcast(step.out.shape)


def _apply(context: Lowering, step: Step, *arguments: Any) -> View:
    name, dtype = step.op.name, step.out.dtype
    if name in _COMPARISONS + _TESTS:
        kinds = [x.dtype if isinstance(x, View) else x for x in arguments]
        dtype = np.result_type(*kinds)
        if dtype.kind == "f" and not any(np.result_type(kind).kind == "f" for kind in kinds):
            raise UnsupportedError  # int64 against uint64, which no one dtype holds
    if dtype.kind not in FUNCTIONS[name].kinds:
        raise UnsupportedError
    is_in_libm = name in IN_LIBM or (name == "power" and dtype.itemsize == 8)
    if is_in_libm and step.out.size > _MOST_LIBM_CALLS:
        raise UnsupportedError
    return _map(context, step, name, *(context.cast(x, dtype) for x in arguments))


def _astype(context: Lowering, step: Step, a: View, _: Any) -> View:
    return _map(context, step, "astype", a)


def _literal(argument: Any) -> Any:
    return argument.literal if isinstance(argument, View) else argument


def _as_result(context: Lowering, step: Step, argument: Any) -> View:
    return context.cast(argument, step.out.dtype).broadcast(step.out.shape)


def _multiply(context: Lowering, step: Step, a: Any, b: Any) -> View:
    if _literal(a) == 1 or _literal(b) == 1:
        return _as_result(context, step, b if _literal(a) == 1 else a)
    return _apply(context, step, a, b)


def _bounded(function: str, context: Lowering, step: Step, a: Any, b: Any) -> View:
    bound = _literal(b)
    if step.out.dtype.kind != "f" or bound is None or bound != bound or bound == 0:  # as -0 is 0
        return _apply(context, step, a, b)
    return _map(context, step, function, *(context.cast(x, step.out.dtype) for x in (a, b)))


def _where(context: Lowering, step: Step, condition: Any, a: Any, b: Any) -> View:
    if _literal(condition) is not None:
        return _as_result(context, step, a if _literal(condition) else b)
    choices = [context.cast(choice, step.out.dtype) for choice in (a, b)]
    return _map(context, step, "where", context.cast(condition, BOOL), *choices)


def _power(context: Lowering, step: Step, base: Any, exponent: Any) -> View:
    dtype, power = step.out.dtype, _literal(exponent)
    whole_powers = range(-4 * (dtype.kind == "f"), 9)
    if dtype.kind == "b" or not (power in whole_powers or power in (0.5, -0.5)):
        return _apply(context, step, base, exponent)
    base, one = _as_result(context, step, base), constant(np.ones((), dtype))
    if power % 1:
        if (
            power < 0 or not step.out.shape
        ):  # NumPy uses pow, which takes -0 for 0, and -inf for inf
            least, order = constant(np.array(-np.inf, dtype)), context.orders.of(step.out)
            is_least = context.map("equal", BOOL, base, least, order=order)
            base = _map(context, step, "where", is_least, _map(context, step, "abs", base), base)
            base = _map(context, step, "add", base, constant(np.zeros((), dtype)))
        result = _map(context, step, "sqrt", base)
        return result if power > 0 else _map(context, step, "divide", one, result)
    if power < 0:  # first, so that nothing overflows on the way to a small result
        base = _map(context, step, "divide", one, base)
    result = base if power else one.broadcast(base.shape)
    for bit in f"{abs(int(power)):b}"[1:]:
        result = _map(context, step, "multiply", result, result)
        result = _map(context, step, "multiply", result, base) if bit == "1" else result
    return result


def check(context: Lowering, is_bad: View) -> None:
    """Stop the program if any element is true."""
    any_bad = context.reduce("bitwise_or", is_bad, range(len(is_bad.shape)))
    context.statements.append(Check((any_bad.axes([None]),)))


def _require(context: Lowering, step: Step, ok: View, *_: Any) -> View:
    check(context, context.map("invert", BOOL, context.cast(ok, BOOL)))
    return constant(np.ones((), bool))


RULES: dict[ops.Op, Rule] = {
    **{op: _apply for name, op in ops.OPS.items() if name in FUNCTIONS},
    ops.astype: _astype,
    ops.multiply: _multiply,
    ops.maximum: partial(_bounded, "at_least"),
    ops.minimum: partial(_bounded, "at_most"),
    ops.where: _where,
    ops.power: _power,
    ops.require: _require,
}
