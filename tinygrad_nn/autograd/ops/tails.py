"""The logarithms of incomplete gamma and beta functions that are too small for a float.

So far out in a tail, their continued fractions (DLMF 8.9 and 8.17) need only a few terms.
"""

from collections.abc import Callable

import numpy as np

from ..op import Array, elementwise
from .arithmetic import where
from .special import (
    betainc,
    betaincc,
    betaln,
    gammainc,
    gammaincc,
    gammaln,
    log_ndtr,
    log_t_density,
    no_derivative,
    stdtr,
)

UNDERFLOW = 1e-100  # below this, the powers of a probability do, and so spoil its derivatives
_TERMS = 24
_BY_SHAPE = no_derivative("a shape of a distribution function")


def _fraction(term: Callable[[int], tuple[Array, Array]]) -> Array:
    """a₁ / (b₁ + a₂ / (b₂ + ...)), where term(k) is (aₖ, bₖ)."""
    rest = 0.0
    for top, bottom in map(term, range(_TERMS, 0, -1)):
        rest = top / (bottom + rest)
    return rest


def _logarithm(p: Array, far: Array) -> Array:
    return where(p < UNDERFLOW, far, np.log(p))


def _log_gamma_density(a: Array, x: Array) -> Array:
    return (a - 1) * np.log(x) - x - gammaln(a)


@np.errstate(all="ignore")
def _log_gamma_tail(a: Array, x: Array, upper: bool) -> Array:
    if upper:
        bottom = x + 1 - a + _fraction(lambda k: (k * (a - k), x + 2 * k + 1 - a))
    else:
        bottom = a + _fraction(lambda k: (x * (-(a + k // 2) if k % 2 else k // 2), a + k))
    far = _log_gamma_density(a, x) + np.log(x) - np.log(bottom)
    return _logarithm((gammaincc if upper else gammainc)(a, x), far)


def _log_beta_density(a: Array, b: Array, x: Array) -> Array:
    return (a - 1) * np.log(x) + (b - 1) * np.log1p(-x) - betaln(a, b)


def _log_beta_fraction(a: Array, b: Array, x: Array) -> Array:
    """What to take from log(x (1 - x) density), for the tail below x."""

    def term(k: int) -> tuple[Array, Array]:
        m = k // 2
        top = -(a + m) * (a + b + m) if k % 2 else m * (b - m)
        return top * x / ((a + k - 1) * (a + k)), 1

    return np.log(a) + np.log1p(_fraction(term))


@np.errstate(all="ignore")
def _log_beta_tail(a: Array, b: Array, x: Array, upper: bool) -> Array:
    fraction = _log_beta_fraction(b, a, 1 - x) if upper else _log_beta_fraction(a, b, x)
    far = _log_beta_density(a, b, x) + np.log(x) + np.log1p(-x) - fraction
    return _logarithm((betaincc if upper else betainc)(a, b, x), far)


@np.errstate(all="ignore")
def _log_t_tail(df: Array, t: Array) -> Array:
    fraction = _log_beta_fraction(df / 2, 0.5, 1 / (1 + t * t / df))
    out = log_t_density(df, t) + np.log(-t / 2) - fraction
    # The fraction cancels more as df grows, and the normal tail with a first correction takes over.
    correction = np.where(df == np.inf, 0, t * t / df * (t * t + 2) / 4)
    return _logarithm(stdtr(df, t), np.where(df >= 1e7 * t * t, log_ndtr(t) + correction, out))


log_gamma_tail = elementwise(
    "log_gamma_tail",
    _log_gamma_tail,
    _BY_SHAPE,
    lambda g, out, a, x, upper: (-g if upper else g) * np.exp(_log_gamma_density(a, x) - out),
)
log_beta_tail = elementwise(
    "log_beta_tail",
    _log_beta_tail,
    _BY_SHAPE,
    _BY_SHAPE,
    lambda g, out, a, b, x, upper: (-g if upper else g) * np.exp(_log_beta_density(a, b, x) - out),
)
log_t_tail = elementwise(
    "log_t_tail",
    _log_t_tail,
    _BY_SHAPE,
    lambda g, out, df, t: g * np.exp(log_t_density(df, t) - out),
)
