"""The special functions that densities use, on vectors of float64.

float32 is widened and the result rounded, as in eager code.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable

import numpy as np

from ...autograd.ops import BERNOULLI, STIRLING_FROM, gaussian
from .builder import Value
from .elementary import _at_most, _polynomial, exp, log, log1p, sine

_DOUBLE = np.dtype(np.float64)
_ROOT_PI = math.sqrt(math.pi)
_Function = Callable[[Value], Value]


def _if_any(condition: Value, rare: Callable[[], Value], usual: Value) -> Value:
    """`rare()` in the lanes where `condition` holds. Its code is skipped if there are none."""
    is_needed = condition.across(operator.or_)
    return usual.code.replaced_if(is_needed, usual, lambda: condition.choose(rare(), usual))


def _angle(x: Value) -> Value:
    """πx less the nearest multiple of π, which is taken off exactly."""
    return (x - x.intrinsic("rint")) * math.pi


def _zeta_less_one(s: int) -> float:
    """The sum of n⁻ˢ from n = 2, with its tail by the Euler-Maclaurin formula."""
    n = 20
    corrections = (
        b * math.prod(range(s, s + 2 * k - 1)) / math.factorial(2 * k) * n ** (1 - s - 2 * k)
        for k, b in enumerate(BERNOULLI, 1)
    )
    return math.fsum(
        [*(k**-s for k in range(2, n)), n ** (1 - s) / (s - 1), n**-s / 2, *corrections]
    )


# log Γ(2 + t) / t, for |t| ≤ ½.
_NEAR_TWO = [1 - np.euler_gamma, *((-1) ** k * _zeta_less_one(k) / k for k in range(2, 28))]


def _gammaln(x: Value) -> Value:
    # Γ(y + 1) = y Γ(y) takes a small y to 2 + t, which keeps the digits at the zeros 1 and 2.
    y = x.intrinsic("fabs")
    whole = y.intrinsic("rint")
    t = y - whole
    product = whole.equals(0).choose(y * (y + 1), whole.equals(1).choose(y, 1))
    for k in range(2, STIRLING_FROM):
        product = product * (whole > k).choose(t + k, 1)
    is_large = y > STIRLING_FROM
    logarithm = log(is_large.choose(y, product))
    small = t * _polynomial(t, _NEAR_TWO) + (whole < 2).choose(-logarithm, logarithm)
    series = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(BERNOULLI, 1)]
    rest = _polynomial(1 / (y * y), series) / y + (math.log(2 * math.pi) - 1) / 2
    out = is_large.choose((y - 0.5) * (logarithm - 1) + rest, small)

    def reflected() -> Value:  # Γ(x) Γ(-x) = -π / (x sin πx)
        found = math.log(math.pi) - log(y) - log(sine(0, _angle(x)).intrinsic("fabs")) - out
        return y.equals(math.inf).choose(x, found)

    return _if_any(x < 0, reflected, out)


def _shifted(x: Value, power: int) -> tuple[Value, Value]:
    """With y = x, or 1 - x if x < 0: y moved up to Stirling's range, and Σ y⁻ᵖ on the way."""
    y, total = (x < 0).choose(1 - x, x), x.like(0)
    for k in reversed(range(STIRLING_FROM)):
        step = y + k if k else y  # -0.0 keeps its sign
        total = total + 1 / (step if power == 1 else step * step)
    return y + STIRLING_FROM, total


def _digamma(x: Value) -> Value:
    y, passed = _shifted(x, 1)
    step = 1 / (y * y)
    series = _polynomial(step, [b / (2 * k) for k, b in enumerate(BERNOULLI, 1)])
    out = log(y) - (0.5 / y + step * series) - passed

    def reflected() -> Value:  # ψ(1 - x) - ψ(x) = π cot πx
        angle = _angle(x)
        return angle.equals(0).choose(math.nan, out - math.pi * sine(1, angle) / sine(0, angle))

    return _if_any(x < 0, reflected, out)


def _trigamma(x: Value) -> Value:
    y, passed = _shifted(x, 2)
    r = 1 / y
    out = r * (1 + r * (0.5 + r * _polynomial(r * r, BERNOULLI))) + passed

    def reflected() -> Value:  # ψ'(1 - x) + ψ'(x) = (π / sin πx)²
        ratio = math.pi / sine(0, _angle(x))
        return x.equals(-math.inf).choose(math.inf, ratio * ratio - out)

    return _if_any(x < 0, reflected, out)


def _exp_of_square(x: Value, factor: float) -> Value:
    """exp(factor · x²). Rounding x² would cost three digits, so it is taken in two parts."""
    y = _at_most(x.intrinsic("fabs"), 40)
    high = y.cast(np.dtype(np.float32)).cast(_DOUBLE)  # whose square is exact
    low = (y - high) * (y + high) * factor
    return exp(high * high * factor) * _polynomial(low, [1, 1, 1 / 2, 1 / 6, 1 / 24])


def _erfcx_of_size(x: Value) -> Value:
    """erfcx(|x|), by the expansion that `normal_cdf` uses."""
    width = gaussian._L
    r = 1 / (x.intrinsic("fabs") + width)
    p = _polynomial(r * (2 * width) - 1, gaussian._coefficients(_DOUBLE)[::-1])
    return r * (2 * r * p + 1 / _ROOT_PI)


def _erfcx(x: Value) -> Value:
    out = _erfcx_of_size(x)
    return _if_any(x < 0, lambda: 2 * _exp_of_square(x, 1) - out, out)


def _erfc(x: Value) -> Value:
    tail = _exp_of_square(x, -1) * _erfcx_of_size(x)
    return x.equals(0).choose(1, (x < 0).choose(2 - tail, tail))


def _erf(x: Value) -> Value:
    series = [2 / _ROOT_PI * (-1) ** k / (math.factorial(k) * (2 * k + 1)) for k in range(18)]
    size = x.intrinsic("fabs")
    far = (1 - _erfc(size)).intrinsic("copysign", x)
    return (size < 1).choose(x * _polynomial(x * x, series), far)


def _log_ndtr(x: Value) -> Value:
    half = _erfcx_of_size(x * math.sqrt(0.5)) / 2
    return (x < 0).choose(log(half) - 0.5 * x * x, log1p(-half * _exp_of_square(x, -0.5)))


def _logit(p: Value) -> Value:
    # Near ½ the odds are near 1, and it is their excess that has the digits.
    return (p > 0.25).choose(log1p((2 * p - 1) / (1 - p)), log(p / (1 - p)))


def _widened(function: _Function, x: Value) -> Value:
    return function(x.cast(_DOUBLE)).cast(x.dtype)


SPECIAL = {
    function.__name__[1:]: functools.partial(_widened, function)
    for function in (_gammaln, _digamma, _trigamma, _erf, _erfc, _erfcx, _log_ndtr, _logit)
}
