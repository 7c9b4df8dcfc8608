"""The code for each elementwise op, by its name in the op table."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from . import elementary
from .builder import Value
from .special import SPECIAL


class Function(NamedTuple):
    kinds: str  # the kinds of dtype that it takes, in NumPy's letters
    emit: Callable[..., Value]


def _is_nan(a: Value) -> Value:
    return a.differs(a)


def _maximum(a: Value, b: Value) -> Value:
    larger = (a > b).choose(a, b)  # which is b if either is NaN
    return _is_nan(a).choose(a, larger) if a.is_float else larger


def _minimum(a: Value, b: Value) -> Value:
    smaller = (a < b).choose(a, b)
    return _is_nan(a).choose(a, smaller) if a.is_float else smaller


def _absolute(a: Value) -> Value:
    return a.intrinsic("fabs") if a.is_float else (a < 0).choose(-a, a)


def _sign(a: Value) -> Value:
    return (a > 0).choose(1, (a < 0).choose(-1, a.equals(0).choose(0, a)))


def _divmod(a: Value, b: Value) -> tuple[Value, Value]:
    """Python's division. As in NumPy, an integer divisor of 0 gives 0, and nothing traps."""
    if a.is_float:
        return _float_divmod(a, b)
    is_zero, is_minus_one = b.equals(0), b.equals(-1) & (b < 0)
    divisor = (is_zero | is_minus_one).choose(1, b)
    quotient, rest = a / divisor, a % divisor
    is_rounded_up = rest.differs(0) & ((rest ^ divisor) < 0)
    quotient = is_rounded_up.choose(quotient - 1, is_minus_one.choose(-a, quotient))
    return is_zero.choose(0, quotient), is_rounded_up.choose(rest + divisor, rest)


def _float_divmod(a: Value, b: Value) -> tuple[Value, Value]:
    rest = elementary.from_libm("fmod", a, b)
    is_wrong_side = rest.differs(0) & ((b < 0) ^ (rest < 0))
    nearly = (a - rest) / b - is_wrong_side.cast(a.dtype)  # a whole number, but for rounding
    whole = nearly.intrinsic("floor")
    whole = (nearly - whole > 0.5).choose(whole + 1, whole)
    quotient = nearly.equals(0).choose(a.like(0).intrinsic("copysign", a / b), whole)
    rest = rest.equals(0).choose(
        rest.intrinsic("copysign", b), is_wrong_side.choose(rest + b, rest)
    )
    return b.equals(0).choose(a / b, quotient), rest


def _logaddexp(a: Value, b: Value) -> Value:
    gap = a.equals(b).choose(0, _absolute(a - b))  # two infinities have no difference
    return _maximum(a, b) + elementary.log1p(elementary.exp(-gap))


def _hypot(a: Value, b: Value) -> Value:
    """Both are scaled by a power of 2 if a square might overflow or vanish."""
    a, b, limits = _absolute(a), _absolute(b), np.finfo(a.dtype)
    larger, smaller = (a > b).choose(a, b), (a > b).choose(b, a)
    edge, shift = 2.0 ** int(limits.maxexp * 0.4), 2.0 ** int(limits.maxexp * 0.7)
    scale = (larger > edge).choose(1 / shift, (larger < 1 / edge).choose(shift, a.like(1)))
    x, y = larger * scale, smaller * scale
    length = x.intrinsic("fmuladd", x, y * y).intrinsic("sqrt") / scale
    return (a.equals(math.inf) | b.equals(math.inf)).choose(math.inf, length)


def _part(z: Value, which: int) -> Value:
    """A complex number is held as an integer of its size, so that it moves like any other."""
    both = z.as_pairs()
    return both.shuffle(both, range(which, both.lanes, 2))


def _from_parts(x: Value, y: Value) -> Value:
    count = x.lanes
    x, y = (x, y) if count > 1 else (x.splat(2), y.splat(2))
    both = x.shuffle(y, [k + shift for k in range(count) for shift in (0, x.lanes)])
    return both.as_complex()


def _intrinsic(name: str) -> Function:
    return Function("f", lambda a: a.intrinsic(name))


# These are called in the C library, one element at a time.
IN_LIBM = {
    "log2": "log2", "log10": "log10",
    "tan": "tan", "arcsin": "asin", "arccos": "acos", "arctan": "atan", "arctan2": "atan2",
    "sinh": "sinh", "cosh": "cosh", "arcsinh": "asinh", "arccosh": "acosh", "arctanh": "atanh",
}  # fmt: skip

FUNCTIONS = {
    "copy": Function("fiub", lambda a: a),
    "where": Function("fiub", Value.choose),
    "add": Function("fiub", operator.add),
    "subtract": Function("fiu", operator.sub),
    "multiply": Function("fiub", operator.mul),
    "divide": Function("f", operator.truediv),
    "floor_divide": Function("fiu", lambda a, b: _divmod(a, b)[0]),
    "mod": Function("fiu", lambda a, b: _divmod(a, b)[1]),
    "negative": Function("fiu", operator.neg),
    "abs": Function("fiu", _absolute),
    "sign": Function("fiu", _sign),
    "maximum": Function("fiub", _maximum),
    "minimum": Function("fiub", _minimum),
    # The same, in one instruction, if b is not NaN.
    "at_least": Function("f", lambda a, b: (b > a).choose(b, a)),
    "at_most": Function("f", lambda a, b: (b < a).choose(b, a)),
    "multiply_add": Function("f", lambda a, b, c: a.intrinsic("fmuladd", b, c)),
    "floor": _intrinsic("floor"),
    "ceil": _intrinsic("ceil"),
    "trunc": _intrinsic("trunc"),
    "rint": _intrinsic("rint"),
    "sqrt": _intrinsic("sqrt"),
    "root": _intrinsic("sqrt"),
    "equal": Function("fiub", Value.equals),
    "not_equal": Function("fiub", Value.differs),
    "less": Function("fiub", operator.lt),
    "less_equal": Function("fiub", operator.le),
    "greater": Function("fiub", operator.gt),
    "greater_equal": Function("fiub", operator.ge),
    "bitwise_and": Function("iub", operator.and_),
    "bitwise_or": Function("iub", operator.or_),
    "bitwise_xor": Function("iub", operator.xor),
    "invert": Function("iub", operator.invert),
    "isnan": Function("fiub", _is_nan),
    "isinf": Function("f", lambda a: _absolute(a).equals(math.inf)),
    "isfinite": Function("f", lambda a: _absolute(a) < math.inf),
    "exp": Function("f", elementary.exp),
    "expm1": Function("f", elementary.expm1),
    "log": Function("f", elementary.log),
    "log1p": Function("f", elementary.log1p),
    "logaddexp": Function("f", _logaddexp),
    "power": Function("f", elementary.power),
    "sin": Function("f", functools.partial(elementary.sine, 0)),
    "cos": Function("f", functools.partial(elementary.sine, 1)),
    "tanh": Function("f", elementary.tanh),
    "sigmoid": Function("f", lambda z: 1 / (elementary.exp(-z) + 1)),
    "relu": Function("fiu", lambda z: (z <= 0).choose(0, z)),
    **{op: Function("f", emit) for op, emit in SPECIAL.items()},
    **{
        op: Function("f", functools.partial(elementary.from_libm, name))
        for op, name in IN_LIBM.items()
    },
    "hypot": Function("f", _hypot),
    "real": Function("c", functools.partial(_part, which=0)),
    "imag": Function("c", functools.partial(_part, which=1)),
    "from_parts": Function("", _from_parts),
}
