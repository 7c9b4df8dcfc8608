"""Linear algebra, as in `numpy.linalg`. Leading axes are batches."""

from __future__ import annotations

import math
from typing import NamedTuple

from ..autograd import ops
from ..autograd.ops import Shape
from ..autograd.several import results_of
from ..autograd.tensor import Tensor, TensorLike, apply, as_tensor
from .arguments import Axes, as_inexact, as_matrices, some_axes
from .elementwise import where
from .factorisations import eig, eigh, eigvals, eigvalsh, lstsq, pinv, qr, svd, svdvals
from .matrix_functions import (
    cho_factor,
    cho_solve,
    expm,
    matrix_power,
    solve_sylvester,
    solve_triangular,
    sqrtm,
)
from .shapes import moveaxis

__all__: list[str] = [
    "cho_factor", "cho_solve", "cholesky", "det", "eig", "eigh", "eigvals", "eigvalsh", "expm",
    "inv", "lstsq", "matrix_power", "norm", "pinv", "qr", "slogdet", "solve", "solve_sylvester",
    "solve_triangular", "sqrtm", "svd", "svdvals",
]  # fmt: skip


def norm(
    x: TensorLike, ord: float | str | None = None, axis: Axes = None, keepdims: bool = False
) -> Tensor:
    """A vector norm of any order, or a matrix norm of order "fro", "nuc", ±1, ±2 or ±inf.

    Its gradient at 0 is 0.
    """
    x = as_inexact(x)
    axes = some_axes(axis, x.ndim)
    if len(axes) not in (1, 2) and not (ord is None and axis is None):
        raise ValueError(f"a norm is taken over one axis or two, not {len(axes)}")
    is_spectral = len(axes) == 2 and ord in ("nuc", 2, -2)
    if x._value.dtype in ops.COMPLEX and not is_spectral:
        x = abs(x)
    if ord is None or ord == (2 if len(axes) == 1 else "fro"):
        if not x._value.size:
            return x.sum(axes, keepdims=keepdims)
        return _reduced(apply(ops.length, x, axes), axes, keepdims)
    if len(axes) == 1 and not isinstance(ord, str):
        return _vector_norm(abs(x), float(ord), axes[0], keepdims)
    if is_spectral:
        s = svdvals(moveaxis(x, axes, (-2, -1)))
        s = where(s[..., :1] == 0, 0, s)
        out = (s if ord == "nuc" else s[..., :1] if ord == 2 else s[..., -1:]).sum(-1)
        return out.expand_dims(axes) if keepdims else out
    if isinstance(ord, str) or abs(ord) not in (1, math.inf):
        raise ValueError(f"there is no norm of order {ord!r} over the axes {axes}")
    sums = abs(x).sum(axes[0] if abs(ord) == 1 else axes[1], keepdims=True)
    return sums.max(axes, keepdims=keepdims) if ord > 0 else sums.min(axes, keepdims=keepdims)


def _vector_norm(sizes: Tensor, order: float, axis: int, keepdims: bool) -> Tensor:
    if not sizes._value.size:
        return sizes.sum(axis, keepdims=keepdims) + (0 if order >= 0 else math.inf)
    if math.isinf(order):
        return apply(ops.max if order > 0 else ops.min, sizes, (axis,), bool(keepdims))
    if order in (0, 1):
        terms = sizes if order else where(sizes.isnan(), 1, sizes.sign())
        return terms.sum(axis, keepdims=keepdims)
    return _reduced(apply(ops.p_norm, sizes, (axis,), order), (axis,), keepdims)


def _reduced(x: Tensor, axes: Shape, keepdims: bool) -> Tensor:
    return x if keepdims else x.squeeze(axes)


def solve(a: TensorLike, b: TensorLike) -> Tensor:
    """The x for which a @ x = b."""
    a, b = as_tensor(a), as_tensor(b)
    return apply(ops.solve, a, b[:, None])[..., 0] if b.ndim == 1 else apply(ops.solve, a, b)


def inv(a: TensorLike) -> Tensor:
    """The inverse of a matrix."""
    return apply(ops.inv, as_tensor(a))


def det(a: TensorLike) -> Tensor:
    """The determinant. Its gradient is also right for a singular matrix."""
    return apply(ops.det, as_matrices(a, "det", square=True))


class SlogdetResult(NamedTuple):
    """A determinant as sign * exp(logabsdet)."""

    sign: Tensor
    logabsdet: Tensor


def slogdet(a: TensorLike) -> SlogdetResult:
    """The sign and the logarithm of the size of the determinant."""
    a = as_matrices(a, "slogdet", square=True)
    scales = apply(ops.row_scales, a) if a.size else abs(a.detach())
    sign, logarithm = results_of(apply(ops.slogdet, a / scales))
    sign = sign if ops.is_complex(a) else sign.detach()
    return SlogdetResult(sign, logarithm + scales.log().sum((-2, -1)))


def cholesky(a: TensorLike, *, upper: bool = False) -> Tensor:
    """The lower triangular L with L @ L.T.conj() = a. Only the lower triangle is read.

    With `upper`, it is L.T.conj(), from the upper triangle.
    """
    return cho_factor(a, lower=False)[0].copy() if upper else apply(ops.cholesky, as_tensor(a))
