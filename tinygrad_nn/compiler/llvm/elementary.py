"""exp, log, sin and their relatives on vectors, from Taylor series, for either width of float."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from .builder import Operand, Value

# ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
_LN2_HIGH = 0.693359375
_LN2_LOW = -2.121944400546905827679e-4
_HALF_PI = Fraction("3.14159265358979323846264338327950288419716939937510582097494") / 2


def _fused(a: Value, b: Operand, c: Operand) -> Value:
    return a.intrinsic("fmuladd", b, c)


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    if x.lanes == 1 and len(coefficients) > 3:  # a scalar waits for each step, so halve the chain
        even, odd = (_polynomial(x * x, coefficients[k::2]) for k in (0, 1))
        return _fused(odd, x, even)
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = _fused(total, x, coefficient)
    return total


def _at_most(x: Value, limit: float) -> Value:
    return (x > limit).choose(limit, x)  # NaN stays NaN


def _at_least(x: Value, limit: float) -> Value:
    return (x < limit).choose(limit, x)


def _power_of_two(exponent: Value) -> Value:
    info = np.finfo(f"f{exponent.dtype.itemsize}")
    return ((exponent + (info.maxexp - 1)) << info.nmant).reinterpreted("f")


def _rounded(x: Value, factor: float) -> tuple[Value, Value]:
    """The whole number nearest to x · factor, as a float and as an integer."""
    # Adding this number pushes the fraction out, and leaves the rounded value in the low bits.
    shifter = x.like(1.5 * 2.0 ** np.finfo(x.dtype).nmant)
    shifted = _fused(x, factor, shifter)
    return shifted - shifter, shifted.reinterpreted("i") - shifter.reinterpreted("i")


def _split_exp(x: Value) -> tuple[Value, Value]:
    """n and q such that exp(x) = 2ⁿ (1 + q)."""
    n, exponent = _rounded(x, 1 / math.log(2))
    r = _fused(n, -_LN2_LOW, _fused(n, -_LN2_HIGH, x))
    degree = 7 if x.dtype.itemsize == 4 else 13  # enough for |r| ≤ ln 2 / 2
    tail = _polynomial(r, [1 / math.factorial(k) for k in range(2, degree + 1)])
    return exponent, _fused(tail, r * r, r)


def _scaled(x: Value, n: Value) -> Value:
    """x · 2ⁿ in two steps, so that it can overflow or become subnormal."""
    if x.lanes * x.dtype.itemsize == 64 == x.code.machine.vector_bytes:  # type: ignore[attr-defined]
        name = f"llvm.x86.avx512.mask.scalef.p{'s' if x.lanes == 16 else 'd'}.512"  # does it in one
        types = [x.type] * 3 + [f"i{x.lanes}", "i32"]
        arguments = [str(x), str(n.cast(x.dtype)), str(x), f"i{x.lanes} -1", "i32 4"]
        return x.code.pure(x.code.call_text(x.type, name, arguments, types), x.dtype, x.lanes)
    half = n >> 1
    return x * _power_of_two(half) * _power_of_two(n - half)


def _beyond_range(x: Value) -> float:
    """A number whose exp overflows, and whose negative's exp is 0."""
    info = np.finfo(x.dtype)
    return (info.maxexp + info.nmant + 2) * math.log(2)


def exp(x: Value) -> Value:
    limit = _beyond_range(x)
    is_lost = x < -limit  # as under a mask. A product that underflows is slow, so there is none.
    n, q = _split_exp(is_lost.choose(0, _at_most(x, limit)))
    return is_lost.choose(0, _scaled(q + 1, n))


def _moderate_expm1(x: Value) -> Value:
    n, q = _split_exp(x)
    scale = _power_of_two(n)
    return _fused(scale, q, scale - 1)


def expm1(x: Value) -> Value:
    moderate = _moderate_expm1(_at_least(_at_most(x, 50), -50))
    return (x > 50).choose(exp(x), moderate.intrinsic("copysign", x))


def tanh(x: Value) -> Value:
    t = _moderate_expm1(_at_most(x.intrinsic("fabs"), 25) * 2)
    return (t / (t + 2)).intrinsic("copysign", x)


def _split_log(x: Value) -> tuple[Value, Value]:
    """n and f such that x = 2ⁿ (1 + f), with 1 + f between √½ and √2."""
    info = np.finfo(x.dtype)
    is_subnormal = x < float(info.tiny)
    bits = is_subnormal.choose(x * 2.0**info.nmant, x).reinterpreted("i")
    n = (bits - x.like(math.sqrt(0.5)).reinterpreted("i")) >> info.nmant
    f = (bits - (n << info.nmant)).reinterpreted("f") - 1
    return is_subnormal.choose(n - info.nmant, n).cast(np.dtype("i4")).cast(x.dtype), f


def log(x: Value) -> Value:
    n, f = _split_log(x)
    # With s = f / (2 + f), ln(1 + f) = 2 atanh s = f - s (f - 2s²/3 - 2s⁴/5 - ...).
    s = f / (f + 2)
    terms = 4 if x.dtype.itemsize == 4 else 10
    series = _polynomial(s * s, [2 / (2 * k + 3) for k in range(terms)])
    fraction = _fused(s, _fused(series, s * s, -f), f)
    result = _fused(n, _LN2_HIGH, _fused(n, _LN2_LOW, fraction))
    special = x.equals(0).choose(-math.inf, (x < 0).choose(math.nan, x))
    return ((x > 0) & (x < math.inf)).choose(result, special)


def log1p(x: Value) -> Value:
    rounded = x + 1
    lost = (x - (rounded - 1)) / rounded  # what rounding 1 + x took from the logarithm
    result = log(rounded) + ((rounded > 0) & (rounded < math.inf)).choose(lost, 0)
    return x.equals(0).choose(x, result)


def from_libm(name: str, *operands: Value) -> Value:
    """A function of the C library, called for one lane at a time."""
    x = operands[0]
    code, function = x.code, name + "f" * (x.dtype.itemsize == 4)
    if x.lanes == 1:
        return x.call(function, *operands[1:])

    def one_lane(lane: Value, results: Sequence[Value]) -> Sequence[Value]:
        first, *rest = (code.pure(f"extractelement {v}, {lane}", x.dtype, 1) for v in operands)
        text = f"insertelement {results[0]}, {first.call(function, *rest)}, {lane}"
        return [code.pure(text, x.dtype, x.lanes)]

    return code.loop(x.lanes, 1, one_lane, [x])[0]


def power(x: Value, y: Value) -> Value:
    """For float32, 2 ** (y log₂ |x|) in float64, whose spare digits make exact powers exact."""
    if x.dtype.itemsize == 8 or x.lanes == 1:
        return from_libm("pow", x, y)
    base, half, ln2 = x.intrinsic("fabs"), y.intrinsic("fabs") * 0.5, math.log(2)
    n, f = _split_log(base)
    n = base.equals(0).choose(-math.inf, (base < math.inf).choose(n, base))
    n, f, exponent = (value.cast(np.dtype("f8")) for value in (n, f, y))
    s = f / (f + 2)
    exponent *= _fused(s, _polynomial(s * s, [2 / (2 * k + 1) / ln2 for k in range(6)]), n)
    exponent = _at_least(_at_most(exponent, 200), -200)
    whole, twos = _rounded(exponent, 1)
    rest = _polynomial(exponent - whole, [ln2**k / math.factorial(k) for k in range(9)])
    size = (rest * _power_of_two(twos)).cast(x.dtype)
    is_odd = (half - half.intrinsic("floor")).equals(0.5)
    is_unreal = (x < 0) & (x > -math.inf) & y.differs(y.intrinsic("floor"))
    is_one = y.equals(0) | x.equals(1) | (base.equals(1) & half.equals(math.inf))
    signed = is_odd.choose(size.intrinsic("copysign", x), size)
    return is_one.choose(1, is_unreal.choose(math.nan, signed))


def sine(quarter_turns: int, x: Value) -> Value:
    """sin(x + quarter_turns · π / 2), which for one quarter turn is cos(x)."""
    bits = (np.finfo(x.dtype).nmant + 1) // 2
    n, turns = _rounded(x, 2 / math.pi)
    # π / 2 is taken off in parts so short that each product with n is exact.
    r, rest = x, _HALF_PI
    for part in range(1, 6):
        leading = Fraction(round(rest * 2 ** (part * bits - 1)), 2 ** (part * bits - 1))
        r, rest = _fused(n, -float(leading if part < 5 else rest), r), rest - leading
    square, terms = r * r, range(1, 5 if x.dtype.itemsize == 4 else 9)
    odd = _polynomial(square, [(-1) ** k / math.factorial(2 * k + 1) for k in terms])
    even = _polynomial(square, [(-1) ** (k + 1) / math.factorial(2 * k + 2) for k in (0, *terms)])
    turns += quarter_turns
    size = (turns & 1).equals(0).choose(_fused(odd, square * r, r), _fused(even, square, 1))
    result = (turns & 2).equals(0).choose(size, -size)
    result = result if quarter_turns else x.equals(0).choose(x, result)
    is_huge = x.intrinsic("fabs") > 2.0**bits
    return x.code.replaced_if(
        is_huge.across(operator.or_),
        result,
        lambda: is_huge.choose(from_libm("cos" if quarter_turns else "sin", x), result),
    )
