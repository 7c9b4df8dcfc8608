"""Functions of a whole matrix. Their rules use no eigenvectors, so repeated values do no harm."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from ...extras import require as _import_extra
from ..op import Array, Op
from .arithmetic import detach, where
from .complex_numbers import adjoint, conjugated, is_complex
from .linalg import on_matrices
from .reductions import scale_of


def _scipy(name: str) -> Any:
    return getattr(_import_extra("scipy.linalg", "scipy", f"tn.linalg.{name}"), name)


def _each(function: Callable[..., Array], *stacks: Array) -> Array:
    """Call a function of single matrices on stacks. Its result is shaped like its last input."""
    batch = np.broadcast_shapes(*(x.shape[:-2] for x in stacks))
    out = np.empty(batch + stacks[-1].shape[-2:], np.result_type(*stacks))
    stacks = tuple(np.broadcast_to(x, batch + x.shape[-2:]) for x in stacks)
    for index in np.ndindex(batch) if out.size else ():
        out[index] = function(*(x[index].astype(out.dtype, copy=False) for x in stacks))
    return out


def _solve_triangular(a: Array, b: Array, lower: bool) -> Array:
    solver = _scipy("solve_triangular")
    return _each(lambda a, b: solver(a, b, lower=lower, check_finite=False), a, b)


def _solve_triangular_by_matrix(g: Array, out: Array, a: Array, b: Array, lower: bool) -> Array:
    is_read = np.tri(a.shape[-1], dtype=bool)
    return where(is_read if lower else is_read.T, -solve_triangular(a.mT, g, not lower) @ out.mT, 0)


solve_triangular: Op = on_matrices(
    "solve_triangular",
    _solve_triangular,
    _solve_triangular_by_matrix,
    lambda g, out, a, b, lower: solve_triangular(a.mT, g, not lower),
)


def _pinv_rule(g: Array, out: Array, a: Array, rcond: float) -> Array:
    """Among matrices of the same rank. No product is larger than `a`, however long that is."""
    if a.shape[-2] < a.shape[-1]:
        return _pinv_rule(g.mT, out.mT, a.mT, rcond).mT
    turned, a, out = out.mT, conjugated(a), conjugated(out)
    left, right = adjoint(g) @ (out @ turned), turned @ (out @ adjoint(g))
    return left - a @ (out @ left) + right - right @ (out @ a) - turned @ (g @ turned)


pinv = on_matrices("pinv", lambda a, rcond: np.linalg.pinv(a, rcond), _pinv_rule)


def _expm_rule(g: Array, out: Array, a: Array) -> Array:
    """The exponential of [[x, g], [0, x]] has the derivative at x along g in its corner."""
    if not a.size:
        return a
    size = a.shape[-1]
    scale = scale_of(detach(g), (g.ndim - 2, g.ndim - 1))  # a large g would cost accuracy
    top = np.concatenate([a.mT, g / scale], -1)
    bottom = np.concatenate([np.zeros(a.shape, a.dtype), a.mT], -1)
    return expm(np.concatenate([top, bottom], -2))[..., :size, size:] * scale


expm: Op = on_matrices("expm", lambda a: _each(_scipy("expm"), a), _expm_rule)


def _sylvester(a: Array, b: Array, q: Array) -> Array:
    if not all(np.isfinite(x).all() for x in (a, b, q)):
        return np.nan
    x = _scipy("solve_sylvester")(a, b, q)
    # LAPACK nudges a singular equation, and returns a huge solution without a word.
    if abs(x).max() * (abs(a).max() + abs(b).max()) * 8 * np.finfo(x.dtype).eps > abs(q).max() or (
        not a.any() and not b.any()
    ):
        raise LinAlgError(
            "a x + x b = q has no single solution, as a and -b share an eigenvalue. For the same "
            "reason sqrtm has no derivative at a singular matrix: add a small multiple of eye"
        )
    return x


solve_sylvester: Op = on_matrices(
    "solve_sylvester",
    lambda a, b, q: _each(_sylvester, a, b, q),
    lambda g, out, a, b, q: -solve_sylvester(a.mT, b.mT, g) @ out.mT,
    lambda g, out, a, b, q: -out.mT @ solve_sylvester(a.mT, b.mT, g),
    lambda g, out, a, b, q: solve_sylvester(a.mT, b.mT, g),
)


def _root(a: Array, noise: float) -> Array:
    if not np.isfinite(a).all():
        return np.nan
    is_real = not a.imag.any()
    a = a.real if is_real else a
    if abs(a - adjoint(a)).max() <= noise * np.sqrt(abs(np.diag(a))).min() ** 2:
        w, v = np.linalg.eigh(a)
        if w[0] >= -noise * w[-1]:  # rounding gives a singular covariance tiny negative values
            return v * np.sqrt(np.maximum(w, 0)) @ adjoint(v)
    root = _scipy("sqrtm")(a)
    if not np.isfinite(root).all():
        raise LinAlgError("the matrix is singular and has no square root. Add a multiple of eye")
    return root.real if is_real and abs(root.imag).max() <= noise * abs(root).max() else root


def _sqrtm(a: Array) -> Array:
    noise = 4 * a.shape[-1] * np.finfo(a.dtype).eps
    roots = _each(lambda each: _root(each, noise), a.astype(complex))
    if is_complex(a) or roots.imag.any():
        return roots.astype(np.result_type(a, 1j))
    return roots.real.astype(a.dtype)


# x x = a, so dx x + x dx = da.
sqrtm = on_matrices("sqrtm", _sqrtm, lambda g, out, a: solve_sylvester(out.mT, out.mT, g))
