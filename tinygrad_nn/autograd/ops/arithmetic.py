"""Arithmetic, comparisons and choices, element by element."""

import operator
from typing import Any

import numpy as np
from numpy import ndarray

from .op import Array, Op, declare, elementwise
from .shortcuts import SMALL


def flat(g: Array, out: Array, *inputs: Array) -> Array:
    """The rule of a staircase: its slope is 0 wherever it has one."""
    return np.zeros(g.shape, g.dtype)[()]


add = elementwise("add", operator.add, lambda g, out, a, b: g, lambda g, out, a, b: g)
subtract = elementwise("subtract", operator.sub, lambda g, out, a, b: g, lambda g, out, a, b: -g)
multiply = elementwise(
    "multiply", operator.mul, lambda g, out, a, b: g * b, lambda g, out, a, b: g * a
)
divide = elementwise(
    "divide", operator.truediv, lambda g, out, a, b: g / b, lambda g, out, a, b: -g * out / b
)
negative = elementwise("negative", operator.neg, lambda g, out, a: -g)
identity = elementwise("identity", lambda a: a, lambda g, out, a: g)
absolute = elementwise("abs", operator.abs, lambda g, out, a: g * np.sign(a))


def _power_by_base(g: Array, out: Array, a: Array, b: Array) -> Array:
    if type(b) in (int, float):
        return flat(g, out) if b == 0 else g * b * (a if b == 2 else a ** (b - 1))
    b = astype(b, out.dtype)  # an unsigned 0 - 1 would wrap round
    # x ** 0 is constant, but the formula gives 0 * inf at x = 0.
    return g * b * a ** where((a == 0) & (b == 0), 1, b - 1)


def _power_by_exponent(g: Array, out: Array, a: Array, b: Array) -> Array:
    # 0 ** y is constant for y > 0, but the formula gives 0 * log(0).
    a = astype(a, out.dtype)
    return g * out * np.log(where(a == 0, 1, a))


power = elementwise("power", operator.pow, _power_by_base, _power_by_exponent)
mod = elementwise("mod", operator.mod, lambda g, out, a, b: g, lambda g, out, a, b: -g * (a // b))
floor_divide = elementwise("floor_divide", operator.floordiv, flat, flat)
sign = elementwise("sign", np.sign, flat)
floor = elementwise("floor", np.floor, flat)
ceil = elementwise("ceil", np.ceil, flat)
trunc = elementwise("trunc", np.trunc, flat)
rint = elementwise("rint", np.rint, flat)


def _share(g: Array, wins: Array, ties: Array) -> Array:
    """All of the gradient for a winner, and half for each side of a tie."""
    if type(ties) is ndarray and not np.count_nonzero(ties):
        return only_where(wins, g)
    return where(ties, g * 0.5, only_where(wins, g))


maximum = elementwise(
    "maximum",
    np.maximum,
    lambda g, out, a, b: _share(g, a > b, a == b),
    lambda g, out, a, b: _share(g, b > a, a == b),
)
minimum = elementwise(
    "minimum",
    np.minimum,
    lambda g, out, a, b: _share(g, a < b, a == b),
    lambda g, out, a, b: _share(g, b < a, a == b),
)

_BITS = {np.dtype(f"f{size}"): np.dtype(f"i{size}") for size in (4, 8)}
_MANY = 512  # elements, from which one pass over the bits beats np.where


def _choose(condition: Array, a: Array, b: Array) -> Array:
    """np.where branches on each element, which is slow if there are many and no pattern.

    Multiplying the bits by the condition chooses with no branch, and without the NaN of inf * 0.
    """
    if type(condition) is ndarray and condition.size > SMALL:
        dtype = np.result_type(a, b)
        if bits := _BITS.get(dtype):
            first: Array = np.asarray(a, dtype).view(bits)
            second: Array = np.asarray(b, dtype).view(bits)
            return ((first ^ second) * condition ^ second).view(dtype)
    chosen: Array = np.where(condition, a, b)
    return chosen if chosen.ndim else chosen[()]


def only_where(condition: Array, g: Array) -> Array:
    """where(condition, g, 0), which many rules need."""
    is_plain = type(condition) is type(g) is ndarray
    if is_plain and g.size > _MANY and (bits := _BITS.get(g.dtype)):
        return (g.view(bits) * condition).view(g.dtype)
    return where(condition, g, 0)


where: Op = elementwise(
    "where",
    _choose,
    None,
    lambda g, out, condition, a, b: only_where(condition, g),
    lambda g, out, condition, a, b: where(condition, 0, g),
    selects=True,
)


def _cast(a: Array, dtype: np.dtype[Any]) -> Array:
    return a.astype(dtype, copy=False) if isinstance(a, np.ndarray) else dtype.type(a)


astype: Op = elementwise("astype", _cast, lambda g, out, a, dtype: astype(g, a.dtype))
detach = elementwise("detach", lambda a: a, None)

equal = elementwise("equal", operator.eq, None, None)
not_equal = elementwise("not_equal", operator.ne, None, None)
less = elementwise("less", operator.lt, None, None)
less_equal = elementwise("less_equal", operator.le, None, None)
greater = elementwise("greater", operator.gt, None, None)
greater_equal = elementwise("greater_equal", operator.ge, None, None)
bitwise_and = elementwise("bitwise_and", operator.and_, None, None)
bitwise_or = elementwise("bitwise_or", operator.or_, None, None)
bitwise_xor = elementwise("bitwise_xor", operator.xor, None, None)
invert = elementwise("invert", operator.invert, None)
isnan = elementwise("isnan", np.isnan, None)
isinf = elementwise("isinf", np.isinf, None)
isfinite = elementwise("isfinite", np.isfinite, None)


def _require(ok: Array, values: Array, error: type[Exception], message: str) -> Array:
    if np.count_nonzero(ok) != ok.size:
        raise error(message.format(np.broadcast_to(values, ok.shape)[~ok].flat[0]))
    return np.True_


# Raises error(message.format(the first value that is not ok)). As an op, a check on values
# is also made by compiled code, where a Python `if` would run only once.
require = declare("require", _require, None, None, effect=True)
