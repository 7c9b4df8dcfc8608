"""Special functions. The values are SciPy's, and each slope is written in the others."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...extras import require as _import_extra
from ..op import Array, Op, Rule, elementwise
from .arithmetic import astype, flat, identity, where

_DOUBLE = np.dtype(np.float64)
_ROOT_2, _ROOT_PI = math.sqrt(2), math.sqrt(math.pi)
# The Bernoulli numbers B₂, B₄, ...: enough for Stirling's series from STIRLING_FROM on.
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
STIRLING_FROM = 10


def _in_double(function: Callable[..., Array]) -> Callable[..., Array]:
    """`function` worked in float64, since its terms may cancel, and then rounded."""

    @np.errstate(all="ignore")
    def rounded(*inputs: Array) -> Array:
        dtype = np.result_type(*(getattr(x, "dtype", x) for x in inputs), 1.0)
        return astype(function(*(astype(x, _DOUBLE) for x in inputs)), dtype)

    return rounded


@functools.cache
def _scipy() -> Any:
    return _import_extra("scipy.special", "scipy", "tn.special")


def _from_scipy(name: str, *rules: Rule) -> Op:
    return elementwise(name, _in_double(lambda *xs: getattr(_scipy(), name)(*xs)), *rules)


def _slope(function: Callable[..., Array]) -> Rule:
    """The rule for a slope that is a function of the inputs alone."""
    slope = _in_double(function)
    return lambda g, out, *inputs: g * slope(*inputs)


def no_derivative(what: str) -> Rule:
    """The rule of a parameter that has no derivative. A gradient of 0 would be a wrong one."""

    def refuse(*_: Array) -> Array:
        raise NotImplementedError(
            f"there is no derivative by {what}. Pass it as a constant, or .detach() it"
        )

    return refuse


as_count = elementwise("as_count", identity, no_derivative("a count"), composite=True)

# x log y, which is 0 at x = 0. There it does not vary with y, even at y = 0.


def _times(logarithm: Callable[[Array], Array]) -> Callable[[Array, Array], Array]:
    @np.errstate(all="ignore")
    def product(x: Array, y: Array) -> Array:
        return where((x == 0) & (y == y), 0, x * logarithm(y))

    return product


def _ratio(x: Array, y: Array) -> Array:
    return x / where((x == 0) & (y == 0), 1, y)


xlogy = elementwise(
    "xlogy",
    _times(np.log),
    lambda g, out, x, y: g * np.log(y),
    lambda g, out, x, y: g * _ratio(x, y),
    composite=True,
)
xlog1py = elementwise(
    "xlog1py",
    _times(np.log1p),
    lambda g, out, x, y: g * np.log1p(y),
    lambda g, out, x, y: g * _ratio(x, 1 + y),
    composite=True,
)
logit = _from_scipy("logit", lambda g, out, p: g / (p * (1 - p)))

# The gamma function and its relatives

gamma = _from_scipy("gamma", lambda g, out, x: g * out * digamma(x))
gammasgn = _from_scipy("gammasgn", flat)
gammaln = _from_scipy("gammaln", lambda g, out, x: g * digamma(x))
digamma: Op = _from_scipy("digamma", lambda g, out, x: g * trigamma(x))
trigamma: Op = elementwise(
    "trigamma", _in_double(lambda x: _scipy().zeta(2, x)), lambda g, out, x: g * polygamma(2, x)
)
polygamma: Op = _from_scipy(
    "polygamma", no_derivative("polygamma's n"), lambda g, out, n, x: g * polygamma(n + 1, x)
)


def _beyond_stirling(x: Array) -> Array:
    """log Γ(x) less (x - ½) log x - x + ½ log 2π, for a large x."""
    total, step = 0.0, 1 / (x * x)
    for k, number in reversed(list(enumerate(BERNOULLI, 1))):
        total = total * step + number / (2 * k * (2 * k - 1))
    return total / x


def _is_pole(x: Array) -> Array:
    return (x <= 0) & (x == np.floor(x)) & (x > -math.inf)


def _betaln(a: Array, b: Array) -> Array:
    small, large = np.minimum(a, b), np.maximum(a, b)
    # Where Γ(small) and Γ(a + b) both have a pole, |B(small, large)| = B(1 - a - b, large).
    small = where(_is_pole(small) & _is_pole(a + b) & (large > 0), 1 - a - b, small)
    both = small + large
    # log Γ(large) - log Γ(both), with the leading terms cancelled on paper. SciPy subtracts
    # them, and so loses six digits at a million.
    far = (large - 0.5) * np.log1p(-small / both) + small * (1 - np.log(both))
    far = where(large == math.inf, -large, far + _beyond_stirling(large) - _beyond_stirling(both))
    is_far = (large >= STIRLING_FROM) & (small > 0)
    out = gammaln(small) + where(is_far, far, gammaln(large) - gammaln(both))
    return where((_is_pole(small) | _is_pole(large)) & (both == both), math.inf, out)


def _digamma_gap(a: Array, b: Array) -> Array:
    """ψ(a) - ψ(a + b). For a large `a` the leading terms are cancelled on paper here too."""
    is_far = (a >= 1000) & (b > 0)
    x, y = where(is_far, a, 1), where(is_far, b, 1)
    r, s = 1 / x, 1 / (x + y)
    rest = 1 / 2 + (r + s) * (1 / 12 - (r * r + s * s) / 120)
    return where(is_far, -np.log1p(y * r) - y * r * s * rest, digamma(a) - digamma(a + b))


_betaln_by_a = _slope(_digamma_gap)
betaln = elementwise(
    "betaln",
    _in_double(_betaln),
    _betaln_by_a,
    lambda g, out, a, b: _betaln_by_a(g, out, b, a),
    composite=True,
)


def _beta_slope(a: Array, b: Array) -> Array:
    # At a pole of Γ(a + b), B is 0 and the slope of its logarithm infinite. So there the slope
    # comes from 1 / Γ(s) = Γ(1 - s) sin(πs) / π.
    is_zero = _is_pole(a + b)
    x, y = where(is_zero, a, -0.5), where(is_zero, b, 0.5)
    s, a, b = x + y, where(is_zero, 1, a), where(is_zero, 1, b)
    wave = (digamma(x) - digamma(1 - s)) * np.sin(math.pi * s) / math.pi + np.cos(math.pi * s)
    at_zero = gamma(x) * gamma(y) * gamma(1 - s) * wave
    return where(is_zero, at_zero, beta(a, b) * _digamma_gap(a, b))


beta: Op = _from_scipy("beta", _slope(_beta_slope), _slope(lambda a, b: _beta_slope(b, a)))

# Distribution functions, whose slopes are densities


def _power_and_rest(x: Array, exponent: Array) -> tuple[Array, Array]:
    """x ** exponent as a factor and a logarithm. The factor has the slopes at x = 0."""
    return where(x == 0, x, 1) ** exponent, exponent * np.log(where(x == 0, 1, x))


def _gamma_density(a: Array, x: Array) -> Array:
    factor, logarithm = _power_and_rest(where(x == math.inf, 1, x), a - 1)
    return factor * np.exp(logarithm - x - gammaln(a))


def _beta_density(a: Array, b: Array, x: Array) -> Array:
    (left, log_left), (right, log_right) = _power_and_rest(x, a - 1), _power_and_rest(1 - x, b - 1)
    return left * right * np.exp(log_left + log_right - betaln(a, b))


def log_t_density(df: Array, t: Array) -> Array:
    """The logarithm of Student's density, which for an infinite `df` is the normal one."""
    is_normal = df == math.inf
    df, z = where(is_normal, 1, df), where(is_normal, t, 0)
    u = t / np.sqrt(df)
    is_huge = abs(u) > 1e9  # its square may overflow, and the 1 in 1 + u² is lost anyway
    near, far = where(is_huge, 0, u), where(is_huge, abs(u), 1)
    falling = (df + 1) * (0.5 * np.log1p(near * near) + np.log(far))
    student = -betaln(df / 2, 0.5) - 0.5 * np.log(df) - falling
    return where(is_normal, -0.5 * z * z - math.log(_ROOT_2 * _ROOT_PI), student)


_BY_GAMMA_SHAPE = no_derivative("the shape `a` of an incomplete gamma function")
_BY_BETA_SHAPE = no_derivative("the shapes `a` and `b` of an incomplete beta function")
gammainc = _from_scipy("gammainc", _BY_GAMMA_SHAPE, _slope(_gamma_density))
gammaincc = _from_scipy("gammaincc", _BY_GAMMA_SHAPE, _slope(lambda *xs: -_gamma_density(*xs)))
betainc = _from_scipy("betainc", _BY_BETA_SHAPE, _BY_BETA_SHAPE, _slope(_beta_density))
betaincc = _from_scipy(
    "betaincc", _BY_BETA_SHAPE, _BY_BETA_SHAPE, _slope(lambda *xs: -_beta_density(*xs))
)
stdtr = _from_scipy(
    "stdtr",
    no_derivative("the `df` of Student's distribution function"),
    _slope(lambda df, t: np.exp(log_t_density(df, t))),
)

# The error function and its relatives

_FAR = 6  # beyond this, the slopes below would be differences of nearly equal terms


def _fraction(z: Array) -> Array:
    """2 / (z + 3 / (z + ...)), the f of Laplace's normal_hazard(z) = z + 1 / (z + f)."""
    f = 0
    for k in range(20, 1, -1):
        f = k / (z + f)
    return f


def _hazard_slope(z: Array) -> Array:
    far, near = np.clip(z, _FAR - 1, 1e300), np.clip(z, -40, _FAR + 1)  # it is 0 below -40
    f, hazard = _fraction(far), normal_hazard(near)
    excess = 1 / (far + f)
    return where(z > _FAR, 1 + excess * (excess - f), hazard * (hazard - near))


def _erfcx_slope(x: Array) -> Array:
    z = x * _ROOT_2
    far, near = np.maximum(z, _FAR - 1), np.minimum(x, _FAR)
    falling = -_ROOT_2 * erfcx(x) / (far + _fraction(far))
    return where(z > _FAR, falling, 2 * near * erfcx(near) - 2 / _ROOT_PI)


_erf_rule = _slope(lambda x: np.exp(-x * x) * (2 / _ROOT_PI))
erf = _from_scipy("erf", _erf_rule)
erfc = _from_scipy("erfc", lambda g, out, x: _erf_rule(-g, out, x))
erfcx: Op = _from_scipy("erfcx", _slope(_erfcx_slope))
erfinv = _from_scipy("erfinv", lambda g, out, y: g * np.exp(out * out) * (_ROOT_PI / 2))
erfcinv = _from_scipy("erfcinv", lambda g, out, y: -g * np.exp(out * out) * (_ROOT_PI / 2))
ndtri = _from_scipy("ndtri", lambda g, out, p: g * np.exp(out * out / 2) * (_ROOT_2 * _ROOT_PI))
# φ(z) / (1 - Φ(z)). In the tail both underflow, but their ratio is about z.
normal_hazard: Op = elementwise(
    "normal_hazard",
    _in_double(lambda z: (_ROOT_2 / _ROOT_PI) / erfcx(z / _ROOT_2)),
    _slope(_hazard_slope),
    composite=True,
)
log_ndtr = _from_scipy("log_ndtr", lambda g, out, x: g * normal_hazard(-x))

# Bessel functions. A slope is the mean of the neighbouring orders, which needs no 1 / x.


def _bessel(name: str, slope: Callable[[Array, Array], Array]) -> Op:
    return _from_scipy(name, no_derivative(f"the order of {name}"), _slope(slope))


def _yv_slope(v: Array, x: Array) -> Array:
    lower, upper = yv(v - 1, x), yv(v + 1, x)
    return where(np.isinf(upper) & (v >= 0), -upper, (lower - upper) / 2)  # not inf - inf


def _ive_slope(v: Array, x: Array) -> Array:
    # SciPy's ive is NaN at 0 for a negative order, and iv is not.
    is_zero = x == 0
    zero, rest = where(is_zero, x, 0), where(is_zero, 1, x)
    away = (ive(v - 1, rest) + ive(v + 1, rest)) / 2 - np.sign(rest) * ive(v, rest)
    return where(is_zero, (iv(v - 1, zero) + iv(v + 1, zero)) / 2, away)


def _i1e_slope(x: Array) -> Array:
    is_near = abs(x) < 1  # SciPy's ive gives up at about 1e9, and i0e and i1e do not
    near, far = where(is_near, x, 0), where(is_near, 1, x)
    return where(is_near, _ive_slope(1, near), i0e(far) - i1e(far) * (1 / far + np.sign(far)))


def _falling(slope: Array, x: Array) -> Array:
    return where(x == 0, -math.inf, slope)  # K has a pole there, where the formula is inf - inf


jv: Op = _bessel("jv", lambda v, x: (jv(v - 1, x) - jv(v + 1, x)) / 2)
yv: Op = _bessel("yv", _yv_slope)
iv: Op = _bessel("iv", lambda v, x: (iv(v - 1, x) + iv(v + 1, x)) / 2)
kv: Op = _bessel("kv", lambda v, x: -(kv(v - 1, x) + kv(v + 1, x)) / 2)
ive: Op = _bessel("ive", _ive_slope)
kve: Op = _bessel("kve", lambda v, x: _falling(kve(v, x) - (kve(v - 1, x) + kve(v + 1, x)) / 2, x))

j0: Op = _from_scipy("j0", lambda g, out, x: -g * j1(x))
j1: Op = _from_scipy("j1", _slope(lambda x: (j0(x) - jv(2, x)) / 2))
y0: Op = _from_scipy("y0", lambda g, out, x: -g * y1(x))
y1: Op = _from_scipy("y1", _slope(lambda x: _yv_slope(1, x)))
i0: Op = _from_scipy("i0", lambda g, out, x: g * i1(x))
i1: Op = _from_scipy("i1", _slope(lambda x: (i0(x) + iv(2, x)) / 2))
k0: Op = _from_scipy("k0", lambda g, out, x: -g * k1(x))
k1: Op = _from_scipy("k1", _slope(lambda x: -k0(x) - k1(x) / x))
i0e: Op = _from_scipy("i0e", _slope(lambda x: i1e(x) - np.sign(x) * i0e(x)))
i1e: Op = _from_scipy("i1e", _slope(_i1e_slope))
k0e: Op = _from_scipy("k0e", _slope(lambda x: _falling(k0e(x) - k1e(x), x)))
k1e: Op = _from_scipy("k1e", _slope(lambda x: _falling(k1e(x) * (1 - 1 / x) - k0e(x), x)))
