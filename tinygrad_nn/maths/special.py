"""Special functions, with the names and arguments of `scipy.special`.

A derivative by an order, or by the shape of an incomplete gamma or beta function, raises.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ..autograd import ops
from ..autograd.ops import Op
from ..autograd.tensor import Tensor, TensorLike, apply, as_tensor, operand
from . import elementwise as each
from . import reductions
from .arguments import Axes, as_float, named

__all__ = [
    "beta", "betainc", "betaincc", "betaln", "digamma", "entr", "erf", "erfc", "erfcinv", "erfcx",
    "erfinv", "expit", "expm1", "gamma", "gammainc", "gammaincc", "gammaln", "gammasgn", "i0",
    "i0e", "i1", "i1e", "iv", "ive", "j0", "j1", "jn", "jv", "k0", "k0e", "k1", "k1e", "kn", "kv",
    "kve", "log1p", "log_expit", "log_ndtr", "log_softmax", "logit", "logsumexp", "multigammaln",
    "ndtr", "ndtri", "polygamma", "psi", "softmax", "stdtr", "xlog1py", "xlogy", "y0", "y1", "yn",
    "yv",
]  # fmt: skip


def in_place_of(function: Any) -> Any:
    """Our form of one of scipy.special's ufuncs, or None."""
    name = getattr(function, "__name__", "")
    # Whoever holds one of its ufuncs has imported it.
    is_scipys = name in __all__ and getattr(sys.modules.get("scipy.special"), name, 0) is function
    return globals()[name] if is_scipys else None


def shared_dtype(*operands: Any) -> np.dtype[Any]:
    """That of the floating-point tensors. Numbers and counts do not widen float32."""
    dtypes = [x.dtype for x in operands if isinstance(x, Tensor) and x.dtype.kind == "f"]
    return np.result_type(*dtypes or [np.dtype(float)])


def _floats(*arguments: TensorLike) -> list[Tensor]:
    operands = list(map(operand, arguments))
    dtype = shared_dtype(*operands)
    return [as_tensor(x, dtype) for x in operands]


def _unary(op: Op, doc: str, name: str = "") -> Callable[[TensorLike], Tensor]:
    return named(lambda x: apply(op, as_float(x)), name or op.name, doc)


def _binary(op: Op, doc: str) -> Callable[[TensorLike, TensorLike], Tensor]:
    return named(lambda a, b: apply(op, *_floats(a, b)), op.name, doc)


gamma = _unary(ops.gamma, "Γ(x).")
gammaln = _unary(ops.gammaln, "log |Γ(x)|.")
gammasgn = _unary(ops.gammasgn, "The sign of Γ(x).")
digamma = psi = _unary(ops.digamma, "ψ(x), the slope of gammaln.")
beta = _binary(ops.beta, "B(a, b) = Γ(a) Γ(b) / Γ(a + b).")
betaln = _binary(ops.betaln, "log |B(a, b)|.")
gammainc = _binary(ops.gammainc, "gammainc(a, x), the regularised lower incomplete gamma function.")
gammaincc = _binary(ops.gammaincc, "1 - gammainc(a, x), accurate in the tail.")
stdtr = _binary(ops.stdtr, "stdtr(df, t), Student's distribution function.")

erf = _unary(ops.erf, "The error function.")
erfc = _unary(ops.erfc, "1 - erf(x), accurate in the tail.")
erfcx = _unary(ops.erfcx, "exp(x²) erfc(x).")
erfinv = _unary(ops.erfinv, "The inverse of erf.")
erfcinv = _unary(ops.erfcinv, "The inverse of erfc.")
log_ndtr = _unary(ops.log_ndtr, "log Φ(x), accurate in both tails.")
ndtri = _unary(ops.ndtri, "The inverse of ndtr.")

expit = _unary(ops.sigmoid, "1 / (1 + exp(-x)).", "expit")
logit = _unary(ops.logit, "log(p / (1 - p)), the inverse of expit.")
log_expit, expm1, log1p = each.log_sigmoid, each.expm1, each.log1p
xlogy = _binary(ops.xlogy, "xlogy(x, y) is x log y, and 0 where x is 0.")
xlog1py = _binary(ops.xlog1py, "xlog1py(x, y) is x log(1 + y), and 0 where x is 0.")

jv = jn = _binary(ops.jv, "jv(v, x), the Bessel function of the first kind.")
yv = _binary(ops.yv, "yv(v, x), the Bessel function of the second kind.")
iv = _binary(ops.iv, "iv(v, x), the modified Bessel function of the first kind.")
kv = _binary(ops.kv, "kv(v, x), the modified Bessel function of the second kind.")
ive = _binary(ops.ive, "iv(v, x) exp(-|x|).")
kve = _binary(ops.kve, "kv(v, x) exp(x).")
j0, j1 = _unary(ops.j0, "jv(0, x)."), _unary(ops.j1, "jv(1, x).")
y0, y1 = _unary(ops.y0, "yv(0, x)."), _unary(ops.y1, "yv(1, x).")
i0, i1 = _unary(ops.i0, "iv(0, x)."), _unary(ops.i1, "iv(1, x).")
k0, k1 = _unary(ops.k0, "kv(0, x)."), _unary(ops.k1, "kv(1, x).")
i0e, i1e = _unary(ops.i0e, "ive(0, x)."), _unary(ops.i1e, "ive(1, x).")
k0e, k1e = _unary(ops.k0e, "kve(0, x)."), _unary(ops.k1e, "kve(1, x).")


def ndtr(x: TensorLike) -> Tensor:
    """Φ(x), the normal distribution function."""
    x = as_float(x)  # in float32, rounding x² would cost the tail two digits
    return as_tensor(apply(ops.normal_cdf, as_tensor(x, np.float64)), x.dtype)


def yn(n: TensorLike, x: TensorLike) -> Tensor:
    """`yv` of a whole order. As in SciPy, a fraction is cut off."""
    order, x = _floats(n, x)
    return yv(order - (order - each.trunc(order)).detach(), x)


def kn(n: TensorLike, x: TensorLike) -> Tensor:
    """`kv` of a whole order. As in SciPy, a fraction is cut off."""
    order, x = _floats(n, x)
    return kv(order - (order - each.trunc(order)).detach(), x)


def polygamma(n: TensorLike, x: TensorLike) -> Tensor:
    """The nth derivative of digamma."""
    if type(n) is int and n in (0, 1):  # these compile
        return apply(ops.trigamma if n else ops.digamma, as_float(x))
    return apply(ops.polygamma, *_floats(n, x))


def multigammaln(a: TensorLike, d: int) -> Tensor:
    """The logarithm of the gamma function of dimension `d`."""
    if np.ndim(d) or d % 1 or d < 1:
        raise ValueError(f"the dimension d is a whole number of at least 1, not {d!r}")
    a, least = as_float(a), (d - 1) / 2
    message = f"multigammaln needs a > (d - 1) / 2 = {least}, but one is {{}}"
    ops.require(~(a <= least), a, ValueError, message)
    terms = gammaln(a[..., None] - np.arange(d, dtype=a.dtype) / 2)
    return terms.sum(-1) + int(d * (d - 1)) / 4 * math.log(math.pi)


def betainc(a: TensorLike, b: TensorLike, x: TensorLike) -> Tensor:
    """The regularised incomplete beta function."""
    return apply(ops.betainc, *_floats(a, b, x))


def betaincc(a: TensorLike, b: TensorLike, x: TensorLike) -> Tensor:
    """1 - betainc(a, b, x), accurate in the tail."""
    return apply(ops.betaincc, *_floats(a, b, x))


def entr(x: TensorLike) -> Tensor:
    """-x log x, which is 0 at 0 and -inf below it."""
    x = as_float(x)
    size = each.where(x < 0, 1, x)
    return each.where(x < 0, -math.inf, -xlogy(size, size))


def softmax(x: TensorLike, axis: Axes = None) -> Tensor:
    """`tn.softmax`, but over all the axes by default."""
    return reductions.softmax(x, axis)


def log_softmax(x: TensorLike, axis: Axes = None) -> Tensor:
    """`tn.log_softmax`, but over all the axes by default."""
    return reductions.log_softmax(x, axis)


@np.errstate(all="ignore")
def logsumexp(
    a: TensorLike,
    axis: Axes = None,
    b: TensorLike | None = None,
    keepdims: bool = False,
    return_sign: bool = False,
) -> Any:
    """log(sum(b exp(a))). With `return_sign`, the logarithm of the sum's size, and its sign."""
    if b is None and not return_sign:
        return reductions.logsumexp(a, axis, keepdims=keepdims)
    a, b = _floats(a, 1 if b is None else b)
    # A term of weight 0 must not set the scale, or overflow. Its weight still has a slope.
    top = reductions.logsumexp(each.where(b == 0, -math.inf, a).detach(), axis, keepdims=True)
    top = each.where(each.isfinite(top), top, 0)
    most = math.log(np.finfo(a.dtype).max) - 1
    total = (b * each.exp(each.where((b == 0) & (a - top > most), most, a - top))).sum(
        axis, keepdims=keepdims
    )
    is_empty = total == 0  # as in tn.logsumexp, such a row passes back nothing
    size = each.where(is_empty, 1, abs(total) if return_sign else total)
    out = each.where(is_empty, -math.inf, each.log(size) + top.reshape(total.shape))
    return (out, each.sign(total).detach()) if return_sign else out
