"""The determinant and its derivatives, also of singular and of badly scaled matrices."""

import math

import numpy as np

from ..op import Array, Op
from .complex_numbers import from_parts, is_complex
from .linalg import inv, on_matrices
from .reductions import _others, scale_of
from .requirements import require


def _wide(a: Array) -> Array:
    return a.astype(complex if is_complex(a) else float)


def _ldexp(a: Array, powers: Array) -> Array:
    """a * 2**powers, exactly."""
    if is_complex(a):
        return from_parts(np.ldexp(a.real, powers), np.ldexp(a.imag, powers))
    return np.ldexp(a, powers)


def _sizes(a: Array, axis: int) -> Array:
    return scale_of(a, (a.ndim + axis,))


def _row_scales(a: Array) -> Array:
    """What to divide the rows by, so that elimination does not take a tiny element for a pivot."""
    a = abs(a)
    powers = np.where(np.isfinite(a) & (a != 0), np.maximum(np.frexp(a)[1] - 1, -1023), -np.inf)

    def largest(x: Array, axis: int) -> Array:
        found = x.max(axis, keepdims=True)
        return np.where(found > -np.inf, found, 0)

    rows, columns = largest(powers, -1), largest(powers, -2)
    columns_after, rows_after = largest(powers - rows, -2), largest(powers - columns, -1)
    # A row may look large only because of one column. Either order of scaling bounds the
    # determinant, and the tighter bound is the one that has found the cause.
    gain = (columns - columns_after + (rows_after - rows).mT).sum(-1, keepdims=True)
    chosen = np.maximum(np.where(gain > 0, rows, rows_after), np.finfo(a.dtype).minexp)
    return (16 ** np.trunc(chosen / 4)).astype(a.dtype)  # they divide exactly, and most are 1


row_scales = on_matrices("row_scales", _row_scales, None)


def _balanced(a: Array) -> tuple[Array, Array, Array]:
    """b with rows and columns of like size, and powers: a = b * 2**each, det a = det b * 2**all."""
    a = _wide(a)
    rows = np.frexp(row_scales(a))[1] - 1
    columns = np.frexp(_sizes(_ldexp(a, -rows), -2))[1]
    each = rows + columns
    return _ldexp(a, -each), each, np.trace(each, 0, -2, -1)[..., None, None]


def _det(a: Array) -> Array:
    if not a.size:
        return np.linalg.det(a)
    scales = row_scales(a)
    sign, logarithm = np.linalg.slogdet(_wide(a) / scales)
    return (sign * np.exp(logarithm + np.log(scales, dtype=float).sum((-2, -1)))).astype(a.dtype)


def _diagonalised(a: Array) -> tuple[Array, Array, Array]:
    """The SVD's u and vt, conjugated, and at [i, j] the signed product of all but values i, j."""
    u, singular, vt = np.linalg.svd(a)
    but_one = np.where(np.eye(a.shape[-1], dtype=bool), 1, singular[..., None, :])
    sign = np.sign(np.linalg.det(u @ vt))[..., None, None]
    return u.conj(), vt.conj(), sign * _others(but_one, a.ndim - 1)


def _cofactors(a: Array) -> Array:
    """det(a) * inv(a).T, or its limit if `a` is singular."""
    if not a.size:
        return a
    b, each, total = _balanced(a)
    sign, logarithm = (np.asarray(x)[..., None, None] for x in np.linalg.slogdet(b))
    is_singular = sign == 0
    # The power of two is kept apart, as the determinant may overflow where a cofactor does not.
    fraction, power = np.modf(np.nan_to_num(logarithm / math.log(2), posinf=0, neginf=0))
    out = sign * 2**fraction * np.linalg.inv(np.where(is_singular, np.eye(a.shape[-1]), b)).mT
    u, vt, products = _diagonalised(b[is_singular[..., 0, 0]])
    out[is_singular[..., 0, 0]] = u * np.diagonal(products, 0, -2, -1)[..., None, :] @ vt
    return _ldexp(out, total - each + power.astype(int)).astype(a.dtype)


def _trace(x: Array) -> Array:
    return np.trace(x, 0, -2, -1)[..., None, None]


def _spread(a: Array, adjugate: Array) -> Array:
    """Over |det a|, a condition number that no scaling of rows or columns changes."""
    return _trace(abs(a) @ abs(adjugate)) / a.shape[-1]


def _along_by_svd(a: Array, change: Array) -> Array:
    """It divides by no singular value, so nothing cancels near a singular matrix."""
    b, each, total = _balanced(a)
    u, vt, products = _diagonalised(b)
    turned, eye = u.mT @ _ldexp(change, -each) @ vt.mT, np.eye(a.shape[-1])
    products = products * (1 - eye)
    inner = eye * (products @ np.diagonal(turned, 0, -2, -1)[..., None]) - products * turned.mT
    return _ldexp(u @ inner @ vt, total - each)


@np.errstate(all="ignore")
def _cofactors_along(a: Array, change: Array) -> Array:
    """The derivative of the cofactors along `change`."""
    if not a.size:
        return a * change
    dtype, a, change = np.result_type(a, change), _wide(a), _wide(change)
    adjugate, size = _cofactors(a).mT, _det(a)[..., None, None]
    x = adjugate / size @ change
    out = (_trace(x) * adjugate - x @ adjugate).mT
    is_safe = (_spread(a, adjugate) < 100 * abs(size)) & np.isfinite(size)
    is_hard = (~is_safe & np.isfinite(a).all((-2, -1), keepdims=True))[..., 0, 0]
    if is_hard.any():
        out = np.where(is_hard[..., None, None], _along_by_svd(np.nan_to_num(a), change), out)
    return out.astype(dtype)


_NEAR_SINGULAR = (
    "rounding would spoil the third derivative of det, as the matrix is singular or nearly so. "
    "Write the determinant out as a sum of products"
)


def _third_derivative(g: Array, out: Array, a: Array, change: Array) -> Array:
    size, adjugate = det(a)[..., None, None], cofactors(a).mT
    # The terms below cancel more and more as `a` nears a singular matrix.
    is_safe = _spread(a, adjugate) * np.finfo(a.dtype).eps ** 0.4 < abs(size)
    require(is_safe, size, ValueError, _NEAR_SINGULAR)
    inverse = inv(a)
    x, y = inverse @ change, inverse @ g
    terms = x @ y + y @ x - _trace(y) * x - _trace(x) * y
    return ((_trace(x) * _trace(y) - _trace(x @ y)) * adjugate + terms @ adjugate).mT


# A Hessian is symmetric, so a derivative along g is also the share of g.
cofactors_along: Op = on_matrices(
    "cofactors_along",
    _cofactors_along,
    _third_derivative,
    lambda g, out, a, change: cofactors_along(a, g),
)
cofactors = on_matrices("cofactors", _cofactors, lambda g, out, a: cofactors_along(a, g))
det = on_matrices("det", _det, lambda g, out, a: g[..., None, None] * cofactors(a))
