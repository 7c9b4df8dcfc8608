"""The normal distribution function Φ, which GELU needs and NumPy lacks.

The tail is Φ(-z√2) = exp(-z²) · erfcx(z) / 2. With r = 1 / (L + z), Weideman's expansion gives
erfcx(z) = r / √π + 2r² · p(2Lr - 1), where the coefficients of the polynomial p are the Fourier
coefficients of (L² + t²) · exp(-t²) along t = L · tan(θ / 2).
"""

import functools
import math
from typing import Any

import numpy as np

from ..op import Array, elementwise
from .arithmetic import where
from .precision import within

_L = 4.0
_TERMS = 64
_FAR = 40.0  # beyond this, the density is 0 in float64; squaring a larger number might overflow


@functools.cache
def _coefficients(dtype: np.dtype[Any]) -> list[Array]:
    """Those of p, highest power first, and no more of them than `dtype` can resolve."""
    count = 4 * _TERMS
    t = _L * np.tan(np.pi * np.fft.fftfreq(count))
    series = np.fft.rfft((_L**2 + t**2) * np.exp(-(t**2))).real[1 : _TERMS + 1] / count
    # On [-1, 1], a Chebyshev series reaches the same accuracy with half the terms.
    chebyshev = np.polynomial.chebyshev
    short = chebyshev.chebtrim(chebyshev.poly2cheb(series), float(np.finfo(dtype).eps))
    return list(chebyshev.cheb2poly(short)[::-1].astype(dtype))


# A step of Horner's rule, which compiles to one instruction.
multiply_add = elementwise(
    "multiply_add",
    lambda a, b, c: a * b + c,
    lambda g, out, a, b, c: g * b,
    lambda g, out, a, b, c: g * a,
    lambda g, out, a, b, c: g,
)


def _bell(x: Array) -> Array:
    near = within(x, _FAR)
    return np.exp(near * near * -0.5)


def _normal_cdf(x: Array) -> Array:
    distance = np.minimum(abs(x), _FAR)
    r = 1 / (distance * math.sqrt(0.5) + _L)
    u = r * (2 * _L) - 1
    p, *rest = _coefficients(x.dtype)
    for coefficient in rest:
        p = multiply_add(u, p, coefficient)
    tail = _bell(x) * (r * multiply_add(r, p, 0.5 / math.sqrt(math.pi)))
    return where(x < 0, tail, 1 - tail)


def _rule(g: Array, out: Array, x: Array) -> Array:
    return g * _bell(x) * (1 / math.sqrt(2 * math.pi))


normal_cdf = elementwise("normal_cdf", _normal_cdf, _rule, composite=True)
