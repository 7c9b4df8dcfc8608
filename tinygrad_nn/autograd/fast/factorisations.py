"""Quick forms for large triangular systems, and for spectra with no ties, which need no care."""

import numpy as np

from .. import ops
from ..op import Array, Op
from .registry import PLAIN_RULES, quick_forward, quick_rule
from .tools import QUIET, is_plainly_finite

_BLOCK = 64  # rows


@quick_forward(ops.solve)
def _solve(a: Array, b: Array) -> Array:
    """The rules of cholesky and qr solve with a triangular matrix, which NumPy would factorise."""
    is_large = a.ndim == 2 == b.ndim and 2 * _BLOCK <= len(a) == a.shape[1] == len(b)
    if is_large and a.dtype is b.dtype and a.dtype.char in "fd":
        for way in (1, -1):  # with its rows and columns reversed, a lower one is upper
            if _is_upper(upper := a[::way, ::way]):
                x = QUIET.copy().run(_solve_upper, upper, b[::way])[::way].copy()
                if is_plainly_finite(x):
                    return x
    return ops.solve.definition(a, b)


def _is_upper(a: Array) -> bool:
    return not (a[-1, 0] or (np.tri(len(a), k=-1, dtype=bool) & (a != 0)).any())


def _solve_upper(a: Array, b: Array) -> Array:
    """Half of the rows at a time, and in float64, as NumPy's LAPACK works."""

    def substitute(upper: Array, x: Array) -> None:
        if len(x) > _BLOCK:
            half = len(x) // 2
            substitute(upper[half:, half:], x[half:])
            x[:half] -= upper[:half, half:] @ x[half:]
            substitute(upper[:half, :half], x[:half])
        else:  # an inverse is far quicker, and the digits that it loses are beyond float32's
            x[...] = np.linalg.inv(upper) @ x if is_narrow else np.linalg.solve(upper, x)

    x, is_narrow = np.array(b, np.float64, order="C"), b.itemsize < 8
    substitute(np.array(a, np.float64), x)
    return x.astype(b.dtype, copy=False)


def are_plainly_apart(op: Op, values: Array) -> bool:
    """True only for plain values of eigh or svd, with no two tied, and no singular value of 0."""
    if type(values) is not np.ndarray or op is ops.eig or not values.size:
        return False
    row = values[..., None, :]
    gaps = row[..., 1:] - row[..., :-1]  # they are sorted
    gaps = gaps if op is ops.eigh else np.concatenate([gaps, row[..., -1:]], -1)
    return not ops.is_zero_beside(gaps, row).any()


def _is_easy(op: Op, out: Array, a: Array) -> bool:
    return not ops.is_complex(a) and are_plainly_apart(op, out[0])


def _over_gaps(turns: Array, values: Array, slopes: Array) -> Array:
    """The antisymmetric part of `turns` over the gaps, with `slopes` on the diagonal."""
    eye = np.eye(values.shape[-1], dtype=values.dtype)
    gaps = values[..., None, :] - values[..., None]
    return (turns - turns.mT) / (2 * gaps + eye) + eye * slopes[..., None]


@quick_rule(ops.eigh)
def _eigh_rule(g: Array, out: Array, a: Array, was_upper: bool) -> Array:
    if not _is_easy(ops.eigh, out, a):
        return PLAIN_RULES[ops.eigh][0](g, out, a, was_upper)
    w, v = out[:2]
    left = v @ _over_gaps(v.mT @ g[1], w, g[0]) if g[1].any() else v * g[0][..., None, :]
    return ops.to_lower_triangle(left @ v.mT)


@quick_rule(ops.svd)
def _svd_rule(g: Array, out: Array, a: Array, full: bool) -> Array:
    if not _is_easy(ops.svd, out, a):
        return PLAIN_RULES[ops.svd][0](g, out, a, full)
    (s, u, v), (gs, gu, gv) = out[:3], g[:3]
    if not (gu.any() or gv.any()):
        return u * gs[..., None, :] @ v.mT
    row, left, right = s[..., None, :], u.mT @ gu, v.mT @ gv
    apart = left - right
    share = u @ (_over_gaps(left + right, s, gs) + (apart - apart.mT) / (2 * (row + row.mT))) @ v.mT
    if a.shape[-2] > a.shape[-1]:
        return share + (gu - u @ left) / row @ v.mT
    return share + u @ ((gv - v @ right) / row).mT if a.shape[-2] < a.shape[-1] else share
