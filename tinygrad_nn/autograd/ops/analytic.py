"""Roots, exponentials, logarithms and trigonometry."""

import math

import numpy as np

from .arithmetic import where
from .op import Array, Op, elementwise
from .shortcuts import filled


def on_cone(top: Array, out: Array, squares: Array) -> Array:
    """top / out, but 0, the subgradient of least norm, at the tip of the cone out = √squares."""
    tip = out == 0
    # The second term is always 0, but has no slope at the tip. Without it, the second derivative
    # of norm(x) ** 2 would come out there as 0, where NaN is honest.
    return top / where(tip, math.inf, out) + where(tip, np.sqrt(squares), 0)


sqrt = elementwise("sqrt", np.sqrt, lambda g, out, a: g / (2 * out))
# The square root of a sum of squares, as in a norm or a standard deviation.
root = elementwise("root", np.sqrt, lambda g, out, a: on_cone(g / 2, out, a))
hypot = elementwise(
    "hypot",
    np.hypot,
    lambda g, out, a, b: g * on_cone(a, out, a * a + b * b),
    lambda g, out, a, b: g * on_cone(b, out, a * a + b * b),
)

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
    return top / radius / radius


arctan2 = elementwise(
    "arctan2",
    np.arctan2,
    lambda g, out, y, x: g * _over_squared_radius(x, y, x),
    lambda g, out, y, x: -g * _over_squared_radius(y, y, x),
)

sinh = elementwise("sinh", np.sinh, lambda g, out, a: g * np.cosh(a))
cosh = elementwise("cosh", np.cosh, lambda g, out, a: g * np.sinh(a))
tanh = elementwise("tanh", np.tanh, lambda g, out, a: through_tanh(g, out))


def _through_tanh(g: Array, out: Array) -> Array:
    share = filled(1, (), out.dtype) - out * out
    share *= g
    return share


def _tanh_bend(a: Array, b: Array, out: Array) -> Array:
    product = a * b
    product *= out
    product *= filled(-2, (), out.dtype)
    return product


# tanh's rule g · (1 - out²) is one op and not three, and so is that op's own rule, since
# physics-informed nets differentiate tanh three times. Their inputs have one shape and dtype.
through_tanh: Op = elementwise(
    "through_tanh",
    _through_tanh,
    lambda h, _, g, out: through_tanh(h, out),
    lambda h, _, g, out: tanh_bend(h, g, out),
    composite=True,
    exact=(0, 1),
)
tanh_bend: Op = elementwise(
    "tanh_bend",
    _tanh_bend,
    lambda g, _, a, b, out: tanh_bend(g, b, out),
    lambda g, _, a, b, out: tanh_bend(g, a, out),
    lambda g, _, a, b, out: tanh_bend(g, a, b),
    composite=True,
    exact=(0, 1, 2),
)
arcsinh = elementwise("arcsinh", np.arcsinh, lambda g, out, a: g / np.hypot(a, 1))
arccosh = elementwise(
    "arccosh", np.arccosh, lambda g, out, a: g / (np.sqrt(a - 1) * np.sqrt(a + 1))
)
arctanh = elementwise("arctanh", np.arctanh, lambda g, out, a: g / ((1 - a) * (1 + a)))
