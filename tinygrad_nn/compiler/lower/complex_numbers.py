"""Complex arithmetic, as real arithmetic on the two parts.

Each result is put together again, but the next op takes its parts as they were. So if nothing else
needs the whole, that statement is dead, and a formula is one loop on real numbers.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from ...autograd import ops
from ...autograd.ops import Shape
from ...transforms.trace import Step
from ..views import View
from . import indexing, layout
from .context import BOOL, Lowering, Rule, UnsupportedError

_Pair: TypeAlias = tuple[View, View]
_Map: TypeAlias = Callable[..., View]  # a function's name, and then views or numbers
_BOOLEAN = ("equal", "not_equal", "greater_equal", "isnan", "isinf", "isfinite")


def _mapper(context: Lowering, step: Step, real: np.dtype[Any]) -> _Map:
    def apply(function: str, *operands: Any) -> View:
        views = [x if isinstance(x, View) else context.cast(x, real) for x in operands]
        dtype = BOOL if function in _BOOLEAN else views[-1].dtype
        whole = (view.broadcast(step.out.shape) for view in views)
        return context.map(function, dtype, *whole, order=context.orders.of(step.out))

    return apply


def _by_parts(formula: Callable[..., Any], skipped: int = 0) -> Rule:
    """A rule, from a formula that takes a pair for each argument, but the first `skipped`."""

    def rule(context: Lowering, step: Step, *arguments: Any) -> View:
        conditions, numbers = (
            [context.cast(x, BOOL) for x in arguments[:skipped]],
            arguments[skipped:],
        )
        dtype = np.result_type(*(x.dtype if isinstance(x, View) else x for x in numbers))
        pairs = [context.parts(x, dtype) for x in numbers]
        apply = _mapper(context, step, pairs[0][0].dtype)
        found = formula(apply, *conditions, *pairs)
        return found if isinstance(found, View) else context.joined(*found)

    return rule


def _each(function: str) -> Callable[..., _Pair]:
    def on_each_part(f: _Map, *pairs: _Pair) -> _Pair:
        reals, imags = zip(*pairs, strict=True)
        return f(function, *reals), f(function, *imags)

    return on_each_part


def _either(test: str, joiner: str) -> Callable[..., View]:
    return lambda f, *pairs: f(joiner, *_each(test)(f, *pairs))


def _where(f: _Map, condition: View, z: _Pair, w: _Pair) -> _Pair:
    return _each("where")(f, (condition, condition), z, w)


def _multiply(f: _Map, z: _Pair, w: _Pair) -> _Pair:
    return f("subtract", *_each("multiply")(f, z, w)), f("add", *_each("multiply")(f, z, w[::-1]))


def _divide(f: _Map, z: _Pair, w: _Pair) -> _Pair:
    """Smith's way, which NumPy takes too: the divisor is first scaled by its larger part."""
    sizes = _each("abs")(f, w)
    is_flat = f("greater_equal", *sizes)
    larger, smaller = _where(f, is_flat, w, w[::-1])
    ratio = f("divide", smaller, larger)
    scale = f("divide", 1, f("add", larger, f("multiply", smaller, ratio)))
    across, up = f("where", is_flat, 1, ratio), f("where", is_flat, ratio, 1)
    quotient = _each("multiply")(f, _multiply(f, z, (across, f("negative", up))), (scale, scale))
    is_zero = _either("equal", "bitwise_and")(f, w, (0, 0))
    return _where(f, is_zero, _each("multiply")(f, z, (math.inf, math.inf)), quotient)


def _exp(f: _Map, z: _Pair) -> _Pair:
    """The size is applied by halves, since it may overflow where neither part does."""
    (x, y), root = z, f("exp", f("multiply", z[0], 0.5))
    half = _each("multiply")(f, (f("cos", y), f("sin", y)), (root, root))
    real, imag = _each("multiply")(f, half, (root, root))
    has_no_angle = f("bitwise_and", f("isinf", x), f("invert", f("isfinite", y)))
    imag = f("where", f("equal", y, 0), y, imag)
    return _where(f, has_no_angle, (root, f("multiply", root, 0)), (real, imag))


def _power(context: Lowering, step: Step, base: Any, exponent: Any) -> View:
    if isinstance(exponent, View) or exponent != 2:
        raise UnsupportedError
    return RULES[ops.multiply](context, step, base, base)  # type: ignore[no-any-return]


def _from_parts(context: Lowering, step: Step, x: Any, y: Any) -> View:
    real = np.finfo(step.out.dtype).dtype
    return context.joined(context.cast(x, real), context.cast(y, real))


def _astype(context: Lowering, step: Step, a: View, _: Any) -> View:
    return context.cast(a, step.out.dtype)


def _sum(context: Lowering, step: Step, a: View, axes: Shape, keepdims: bool) -> View:
    totals = (context.reduce("add", x, axes) for x in context.parts(a, step.out.dtype))
    kept = [k for k in range(len(a.shape)) if keepdims or k not in axes]
    return context.joined(*(total.axes(kept) for total in totals))


RULES: dict[ops.Op, Rule] = {
    **layout.RULES,
    **{op: indexing.RULES[op] for op in (ops.getitem, ops.setitem)},
    ops.add: _by_parts(_each("add")),
    ops.subtract: _by_parts(_each("subtract")),
    ops.negative: _by_parts(_each("negative")),
    ops.multiply: _by_parts(_multiply),
    ops.divide: _by_parts(_divide),
    ops.power: _power,
    ops.exp: _by_parts(_exp),
    ops.real: _by_parts(lambda f, z: z[0]),
    ops.imag: _by_parts(lambda f, z: z[1]),
    ops.conj: _by_parts(lambda f, z: (z[0], f("negative", z[1]))),
    ops.modulus: _by_parts(lambda f, z: f("hypot", *z)),
    ops.equal: _by_parts(_either("equal", "bitwise_and")),
    ops.not_equal: _by_parts(_either("not_equal", "bitwise_or")),
    ops.OPS["isnan"]: _by_parts(_either("isnan", "bitwise_or")),
    ops.OPS["isinf"]: _by_parts(_either("isinf", "bitwise_or")),
    ops.OPS["isfinite"]: _by_parts(_either("isfinite", "bitwise_and")),
    ops.where: _by_parts(_where, skipped=1),
    ops.from_parts: _from_parts,
    ops.astype: _astype,
    ops.sum: _sum,
}
