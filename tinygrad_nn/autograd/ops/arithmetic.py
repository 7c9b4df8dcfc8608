"""Arithmetic, comparisons and choices, element by element."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..op import Array, Op, elementwise
from .complex_numbers import COMPLEX, real_part, refuse_complex

add = elementwise("add", operator.add, lambda g, out, a, b: g, lambda g, out, a, b: g)
subtract = elementwise("subtract", operator.sub, lambda g, out, a, b: g, lambda g, out, a, b: -g)
multiply = elementwise(
    "multiply", operator.mul, lambda g, out, a, b: g * b, lambda g, out, a, b: g * a
)
divide = elementwise(
    "divide", operator.truediv, lambda g, out, a, b: g / b, lambda g, out, a, b: -g * out / b
)
negative = elementwise("negative", operator.neg, lambda g, out, a: -g)
absolute = elementwise("abs", operator.abs, lambda g, out, a: g * np.sign(a))


def flat(g: Array, out: Array, *inputs: Array) -> Array:
    """The rule of a staircase: its slope is 0 wherever it has one."""
    return np.zeros(g.shape, g.dtype)[()]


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


def _ordering(name: str, function: Callable[..., Array], *rules: Any) -> Op:
    """Declare an op that compares. NumPy would put complex numbers in dictionary order."""

    def forward(a: Array, b: Array) -> Array:
        if getattr(a, "dtype", None) in COMPLEX or getattr(b, "dtype", None) in COMPLEX:
            refuse_complex(name)
        return function(a, b)

    return elementwise(name, forward, *rules)


def _share(g: Array, wins: Array, ties: Array) -> Array:
    """All of the gradient for a winner, and half for each side of a tie."""
    return where(ties, g * 0.5, where(wins, g, 0))


maximum = _ordering(
    "maximum",
    np.maximum,
    lambda g, out, a, b: _share(g, a > b, a == b),
    lambda g, out, a, b: _share(g, b > a, a == b),
)
minimum = _ordering(
    "minimum",
    np.minimum,
    lambda g, out, a, b: _share(g, a < b, a == b),
    lambda g, out, a, b: _share(g, b < a, a == b),
)

where: Op = elementwise(
    "where",
    lambda condition, a, b: np.asarray(np.where(condition, a, b))[()],
    None,
    lambda g, out, condition, a, b: where(condition, g, 0),
    lambda g, out, condition, a, b: where(condition, 0, g),
    selects=True,
)


def _cast(a: Array, dtype: np.dtype[Any]) -> Array:
    if getattr(a, "dtype", None) in COMPLEX and dtype.kind not in "cb":
        refuse_complex(f"a conversion to {dtype}")
    return a.astype(dtype, copy=False) if isinstance(a, np.ndarray) else dtype.type(a)


def as_derivative(g: Array, dtype: np.dtype[Any]) -> Array:
    """`g` for a value of this dtype. A real value moves only along the real axis."""
    return astype(g if dtype in COMPLEX else real_part(g), dtype)


astype: Op = elementwise("astype", _cast, lambda g, out, a, dtype: as_derivative(g, a.dtype))
# A copy. Values never change, so only one that is laid out unusually needs new memory.
identity = elementwise(
    "identity", lambda a: a if a.flags.c_contiguous else a.copy(), lambda g, out, a: g
)
detach = elementwise("detach", lambda a: a, None)

equal = elementwise("equal", operator.eq, None, None)
not_equal = elementwise("not_equal", operator.ne, None, None)
less = _ordering("less", operator.lt, None, None)
less_equal = _ordering("less_equal", operator.le, None, None)
greater = _ordering("greater", operator.gt, None, None)
greater_equal = _ordering("greater_equal", operator.ge, None, None)
bitwise_and = elementwise("bitwise_and", operator.and_, None, None)
bitwise_or = elementwise("bitwise_or", operator.or_, None, None)
bitwise_xor = elementwise("bitwise_xor", operator.xor, None, None)
invert = elementwise("invert", operator.invert, None)
isnan = elementwise("isnan", np.isnan, None)
isinf = elementwise("isinf", np.isinf, None)
isfinite = elementwise("isfinite", np.isfinite, None)
