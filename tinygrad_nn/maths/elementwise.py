"""Functions that treat each element on its own."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Never

import numpy as np
from numpy.typing import DTypeLike

from ..autograd import ops
from ..autograd.data import beside, tensor_dtype
from ..autograd.ops import Op
from ..autograd.safety.hints import refuse
from ..autograd.tensor import Tensor, TensorLike, apply, as_tensor, operand
from .arguments import as_float, as_inexact, as_real, named


def _unary(op: Op, doc: str) -> Callable[[TensorLike], Tensor]:
    def function(x: TensorLike) -> Tensor:
        return apply(op, x if isinstance(x, Tensor) else as_tensor(x))

    return named(function, op.name, doc)


def _of_reals(op: Op, doc: str) -> Callable[[TensorLike], Tensor]:
    def function(x: TensorLike, **unknown: Never) -> Tensor:
        if unknown:
            refuse(op.name, unknown)
        is_ready = isinstance(x, Tensor) and x._value.dtype not in ops.COMPLEX
        return apply(op, x if is_ready else as_real(x, op.name))

    return named(function, op.name, doc)


def _binary(op: Op, doc: str) -> Callable[[TensorLike, TensorLike], Tensor]:
    def function(a: TensorLike, b: TensorLike) -> Tensor:
        # A Python number takes the other operand's dtype, so it is converted only beside another.
        if type(a) is complex or type(b) is complex:
            a, b = beside(b, a), beside(a, b)
        b = operand(b)
        return apply(op, operand(a) if isinstance(b, Tensor) else as_tensor(a), b)

    return named(function, op.name, doc)


negative = _unary(ops.negative, "-x.")
sqrt = _unary(ops.sqrt, "The square root.")
exp = _unary(ops.exp, "e to the power x.")
expm1 = _unary(ops.expm1, "exp(x) - 1, accurate near 0.")
log = _unary(ops.log, "The natural logarithm.")
log1p = _unary(ops.log1p, "log(1 + x), accurate near 0.")
log2 = _unary(ops.log2, "The logarithm to base 2.")
log10 = _unary(ops.log10, "The logarithm to base 10.")
sin = _unary(ops.sin, "The sine.")
cos = _unary(ops.cos, "The cosine.")
tan = _unary(ops.tan, "The tangent.")
arcsin = _unary(ops.arcsin, "The inverse sine.")
arccos = _unary(ops.arccos, "The inverse cosine.")
arctan = _unary(ops.arctan, "The inverse tangent.")
sinh = _unary(ops.sinh, "The hyperbolic sine.")
cosh = _unary(ops.cosh, "The hyperbolic cosine.")
tanh = _unary(ops.tanh, "The hyperbolic tangent.")
arcsinh = _unary(ops.arcsinh, "The inverse hyperbolic sine.")
arccosh = _unary(ops.arccosh, "The inverse hyperbolic cosine.")
arctanh = _unary(ops.arctanh, "The inverse hyperbolic tangent.")
floor = _of_reals(ops.floor, "Round down.")
ceil = _of_reals(ops.ceil, "Round up.")
trunc = _of_reals(ops.trunc, "Round towards 0.")
rint = _unary(ops.rint, "Round to the nearest integer, halves to even.")
isnan = _unary(ops.isnan, "Where x is NaN.")
isinf = _unary(ops.isinf, "Where x is infinite.")
isfinite = _unary(ops.isfinite, "Where x is neither NaN nor infinite.")
invert = _unary(ops.invert, "~x.")
relu = _of_reals(ops.relu, "max(0, x), with gradient 0 at 0.")
step = _of_reals(ops.step, "1 where x >= 0, else 0. Its gradient is 0.")

add = _binary(ops.add, "a + b.")
subtract = _binary(ops.subtract, "a - b.")
multiply = _binary(ops.multiply, "a * b.")
divide = _binary(ops.divide, "a / b.")
power = _binary(ops.power, "a ** b.")
mod = _binary(ops.mod, "a % b, with the sign of b.")
floor_divide = _binary(ops.floor_divide, "a // b.")
maximum = _binary(ops.maximum, "The larger of a and b. A tie shares the gradient.")
minimum = _binary(ops.minimum, "The smaller of a and b. A tie shares the gradient.")
hypot = _binary(ops.hypot, "sqrt(a² + b²), without overflow.")
arctan2 = _binary(ops.arctan2, "The angle of the point (b, a).")
logaddexp = _binary(ops.logaddexp, "log(exp(a) + exp(b)), without overflow.")
equal = _binary(ops.equal, "a == b.")
not_equal = _binary(ops.not_equal, "a != b.")
less = _binary(ops.less, "a < b.")
less_equal = _binary(ops.less_equal, "a <= b.")
greater = _binary(ops.greater, "a > b.")
greater_equal = _binary(ops.greater_equal, "a >= b.")
bitwise_and = _binary(ops.bitwise_and, "a & b.")
bitwise_or = _binary(ops.bitwise_or, "a | b.")
bitwise_xor = _binary(ops.bitwise_xor, "a ^ b.")


def absolute(x: TensorLike) -> Tensor:
    """|x|, with gradient 0 at 0."""
    x = x if isinstance(x, Tensor) else as_tensor(x)
    return apply(ops.modulus if x._value.dtype in ops.COMPLEX else ops.absolute, x)


abs: Callable[[TensorLike], Tensor] = absolute


def sign(x: TensorLike) -> Tensor:
    """x / |x|, or 0 at 0."""
    x = as_tensor(x)
    if not ops.is_complex(x):
        return apply(ops.sign, x)
    return where(x == 0, 0, x / absolute(where(x == 0, 1, x)))


def astype(x: TensorLike, dtype: DTypeLike) -> Tensor:
    """Convert to another dtype. Integers and booleans have no gradient."""
    target, tensor = tensor_dtype(dtype), as_tensor(x)
    return apply(ops.astype, tensor if target.kind in "fc" else tensor.detach(), target)


def copy(x: TensorLike) -> Tensor:
    """A tensor that can be written to without changing `x`. The gradient flows back to `x`."""
    return apply(ops.identity, as_tensor(x))


positive = copy


def square(x: TensorLike) -> Tensor:
    """x ** 2."""
    return apply(ops.power, as_tensor(x), 2)


def reciprocal(x: TensorLike) -> Tensor:
    """1 / x."""
    return apply(ops.divide, 1, as_tensor(x))


def round(x: TensorLike, decimals: int = 0) -> Tensor:
    """Round to a number of decimals, halves to even."""
    x = as_tensor(x)
    if decimals < 0:
        return (rint(x / 10.0**-decimals) * 10.0**-decimals).astype(x.dtype)
    if x.dtype.kind not in "fc":
        return copy(x)
    return rint(x * 10.0**decimals) / 10.0**decimals if decimals else rint(x)


def where(condition: TensorLike, a: TensorLike, b: TensorLike) -> Tensor:
    """`a` where the condition holds, else `b`. A NaN in the other stays out of the gradient."""
    if type(a) is complex or type(b) is complex:
        a, b = beside(b, a), beside(a, b)
    return apply(ops.where, as_tensor(condition, bool), operand(a), operand(b))


def clip(x: TensorLike, min: TensorLike | None = None, max: TensorLike | None = None) -> Tensor:
    """Limit `x` to a range. At a bound, the gradient with respect to `x` is 0."""
    out = as_tensor(x)
    if min is not None:
        out = where(_or_nan(out <= min, min), min, out)
    if max is not None:
        out = where(_or_nan(out >= max, max), max, out)
    return copy(out) if out is x else out


def _or_nan(is_beyond: Tensor, bound: Any) -> Tensor:
    """As in NumPy, a bound of NaN wins."""
    is_plain = type(bound) in (int, float) and bound == bound
    return is_beyond if is_plain else is_beyond | isnan(bound)


def _truth(x: Any) -> Tensor:
    return as_tensor(x, bool)


def logical_and(a: TensorLike, b: TensorLike) -> Tensor:
    """Where both are non-zero."""
    return _truth(a) & _truth(b)


def logical_or(a: TensorLike, b: TensorLike) -> Tensor:
    """Where either is non-zero."""
    return _truth(a) | _truth(b)


def logical_xor(a: TensorLike, b: TensorLike) -> Tensor:
    """Where exactly one is non-zero."""
    return _truth(a) ^ _truth(b)


def logical_not(x: TensorLike) -> Tensor:
    """Where x is zero."""
    return ~_truth(x)


def sigmoid(x: TensorLike) -> Tensor:
    """1 / (1 + exp(-x))."""
    if isinstance(x, Tensor) and x._value.dtype.kind == "f":
        return apply(ops.sigmoid, x)
    x = as_inexact(x)
    if not ops.is_complex(x):
        return apply(ops.sigmoid, x)
    is_left = apply(ops.real, x) < 0  # a complex exp that overflows gives NaN
    small = exp(where(is_left, x, -x))
    return where(is_left, small, 1) / (1 + small)


def leaky_relu(x: TensorLike, negative_slope: float = 0.01, **unknown: Never) -> Tensor:
    """x where it is positive, else `negative_slope * x`."""
    if unknown:
        refuse("leaky_relu", unknown)
    return apply(ops.leaky_relu, as_float(x), float(negative_slope))


def softplus(x: TensorLike) -> Tensor:
    """log(1 + exp(x)), without overflow."""
    return apply(ops.softplus, as_float(x))


def log_sigmoid(x: TensorLike) -> Tensor:
    """log(sigmoid(x)), without overflow."""
    return -softplus(-as_float(x))


def exp2(x: TensorLike) -> Tensor:
    """2 to the power x."""
    return apply(ops.power, 2.0, as_inexact(x))


def logaddexp2(a: TensorLike, b: TensorLike) -> Tensor:
    """log2(2**a + 2**b), without overflow."""
    return logaddexp(operand(a) * math.log(2), operand(b) * math.log(2)) / math.log(2)


def degrees(x: TensorLike) -> Tensor:
    """An angle in radians, in degrees."""
    return as_float(x) * (180 / math.pi)


def radians(x: TensorLike) -> Tensor:
    """An angle in degrees, in radians."""
    return as_float(x) * (math.pi / 180)


def sinc(x: TensorLike) -> Tensor:
    """sin(πx) / (πx), which is 1 at 0."""
    angle = as_inexact(x) * math.pi
    # Near 0 the quotient's derivatives cancel to noise, so the Taylor series stands in.
    is_near = absolute(angle) < 1
    squared, far = square(where(is_near, angle, 0)), where(is_near, 1, angle)
    series: Any = 1
    for k in range(20, 0, -2):
        series = 1 - squared * series / (k * (k + 1))
    return where(is_near, series, sin(far) / far)


def fmax(a: TensorLike, b: TensorLike) -> Tensor:
    """The larger of a and b, or the one that is not NaN."""
    return where(isnan(b), a, where(isnan(a), b, maximum(a, b)))


def fmin(a: TensorLike, b: TensorLike) -> Tensor:
    """The smaller of a and b, or the one that is not NaN."""
    return where(isnan(b), a, where(isnan(a), b, minimum(a, b)))


def nan_to_num(
    x: TensorLike,
    copy: bool = True,
    nan: TensorLike = 0.0,
    posinf: TensorLike | None = None,
    neginf: TensorLike | None = None,
) -> Tensor:
    """Replace NaN by 0 and infinities by the largest floats, or by the values given."""
    out = x = as_tensor(x)
    if ops.is_complex(x):
        parts = (nan_to_num(apply(op, x), True, nan, posinf, neginf) for op in (ops.real, ops.imag))
        out = apply(ops.from_parts, *parts)
    elif x.dtype.kind == "f":
        most = float(np.finfo(x.dtype).max)
        out = where(isnan(x), as_tensor(nan, x.dtype), x)
        out = where(x == math.inf, as_tensor(most if posinf is None else posinf, x.dtype), out)
        out = where(x == -math.inf, as_tensor(-most if neginf is None else neginf, x.dtype), out)
    if copy or not x.ndim:
        return out.copy()
    x[...] = out
    return x
