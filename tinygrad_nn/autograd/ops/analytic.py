"""Roots, exponentials, logarithms and trigonometry."""

import math

import numpy as np

from ..op import Array, elementwise
from .arithmetic import astype, where
from .complex_numbers import from_parts, imag, is_complex, real
from .precision import finite


def on_cone(top: Array, out: Array, squares: Array) -> Array:
    """top / out, but 0, the subgradient of least norm, at the tip of the cone out = √squares."""
    tip = out == 0
    # The second term is always 0, but has no slope at the tip. Without it, the second derivative
    # of norm(x) ** 2 would come out there as 0, where NaN is honest.
    return top / where(tip, math.inf, out) + where(tip, np.sqrt(squares), 0)


sqrt = elementwise("sqrt", np.sqrt, lambda g, out, a: g / (2 * out))
# The square root of a sum of squares, as in a norm or a standard deviation.
root = elementwise("root", np.sqrt, lambda g, out, a: on_cone(g / 2, out, a))


def _hypot_rule(g: Array, out: Array, a: Array, b: Array) -> Array:
    # Only the direction counts, so a point that is too far for a float is brought nearer.
    a, b = (where(np.isinf(out), finite(astype(x, out.dtype)) * 0.5, x) for x in (a, b))
    return g * on_cone(a, np.hypot(a, b), a * a + b * b)


hypot = elementwise("hypot", np.hypot, _hypot_rule, lambda g, out, a, b: _hypot_rule(g, out, b, a))


def _modulus_rule(g: Array, out: Array, z: Array) -> Array:
    x, y = real(z), imag(z)
    return from_parts(_hypot_rule(g, out, x, y), -_hypot_rule(g, out, y, x))


modulus = elementwise("modulus", np.abs, _modulus_rule)  # of a complex number

exp = elementwise("exp", np.exp, lambda g, out, a: g * out)
expm1 = elementwise("expm1", np.expm1, lambda g, out, a: g * np.exp(a))
log = elementwise("log", np.log, lambda g, out, a: g / a)
log1p = elementwise("log1p", np.log1p, lambda g, out, a: g / (1 + a))
log2 = elementwise("log2", np.log2, lambda g, out, a: g / (a * math.log(2)))
log10 = elementwise("log10", np.log10, lambda g, out, a: g / (a * math.log(10)))

sin = elementwise("sin", np.sin, lambda g, out, a: g * np.cos(a))
cos = elementwise("cos", np.cos, lambda g, out, a: -g * np.sin(a))
tan = elementwise("tan", np.tan, lambda g, out, a: g * (1 + out * out))
arcsin = elementwise("arcsin", np.arcsin, lambda g, out, a: g / np.sqrt((1 - a) * (1 + a)))
arccos = elementwise("arccos", np.arccos, lambda g, out, a: -g / np.sqrt((1 - a) * (1 + a)))
arctan = elementwise("arctan", np.arctan, lambda g, out, a: g / (1 + a * a))


def _over_squared_radius(top: Array, y: Array, x: Array) -> Array:
    radius = np.hypot(y, x)  # x * x + y * y would overflow or vanish first
    return where(np.isinf(radius), 0, top) / radius / radius


arctan2 = elementwise(
    "arctan2",
    np.arctan2,
    lambda g, out, y, x: g * _over_squared_radius(x, y, x),
    lambda g, out, y, x: -g * _over_squared_radius(y, y, x),
)

sinh = elementwise("sinh", np.sinh, lambda g, out, a: g * np.cosh(a))
cosh = elementwise("cosh", np.cosh, lambda g, out, a: g * np.sinh(a))
tanh = elementwise("tanh", np.tanh, lambda g, out, a: g * (1 - out * out))
arcsinh = elementwise(
    "arcsinh", np.arcsinh, lambda g, out, a: g / (np.cosh(out) if is_complex(a) else np.hypot(a, 1))
)
arccosh = elementwise(
    "arccosh", np.arccosh, lambda g, out, a: g / (np.sqrt(a - 1) * np.sqrt(a + 1))
)
arctanh = elementwise("arctanh", np.arctanh, lambda g, out, a: g / ((1 - a) * (1 + a)))
