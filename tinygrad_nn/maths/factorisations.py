"""Eigenvalues, singular values and QR, and what is built on them. Leading axes are batches."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..autograd import ops
from ..autograd.fast.factorisations import are_plainly_apart
from ..autograd.modes import current_mode
from ..autograd.several import results_of
from ..autograd.tensor import Tensor, TensorLike, apply, as_tensor
from .arguments import as_inexact, as_matrices
from .elementwise import where
from .joining import concatenate, pad


class EigResult(NamedTuple):
    """Eigenvalues, and an eigenvector in each column."""

    eigenvalues: Tensor
    eigenvectors: Tensor


class SVDResult(NamedTuple):
    """A matrix as U @ diag(S) @ Vh."""

    U: Tensor
    S: Tensor
    Vh: Tensor


class QRResult(NamedTuple):
    """A matrix as Q @ R."""

    Q: Tensor
    R: Tensor


def _factors(op: ops.Op, *args: Any) -> list[Tensor]:
    bundle = apply(op, *args)
    if current_mode().interpreter is None and are_plainly_apart(op, bundle._value[0]):
        return [apply(ops.result, bundle, k) for k in range(len(bundle._value) // 2)]
    return ops.factors(results_of(bundle))


def eigh(a: TensorLike, UPLO: str = "L") -> EigResult:
    """The rising eigenvalues and the eigenvectors of a Hermitian matrix. One triangle is read."""
    if UPLO.upper() not in ("L", "U"):
        raise ValueError(f"UPLO is 'L' or 'U', not {UPLO!r}")
    a = as_matrices(a, "eigh", square=True)
    is_upper = UPLO.upper() == "U"
    return EigResult(*_factors(ops.eigh, ops.adjoint(a) if is_upper else a, is_upper))


def eigvalsh(a: TensorLike, UPLO: str = "L") -> Tensor:
    """The rising eigenvalues of a Hermitian matrix. One triangle is read."""
    return eigh(a, UPLO).eigenvalues


def eig(a: TensorLike) -> EigResult:
    """The eigenvalues and eigenvectors of a square matrix. They are real if all can be."""
    return EigResult(*_factors(ops.eig, as_matrices(a, "eig", square=True)))


def eigvals(a: TensorLike) -> Tensor:
    """The eigenvalues of a square matrix. They are real if the matrix and all of them are."""
    return eig(a).eigenvalues


def _completed(basis: Tensor, full: Tensor) -> Tensor:
    """`basis`, followed by the further columns of the constant `full`, which fill up the space."""
    return concatenate([basis, apply(ops.completion, basis, full[..., basis.shape[-1] :])], -1)


def _hermitian(a: TensorLike, function: str) -> Tensor:
    return as_tensor(ops.hermitian_from_lower(as_matrices(a, function, square=True)))


def svd(
    a: TensorLike, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    """The singular value decomposition (U, S, Vh), or S alone without `compute_uv`."""
    a = _hermitian(a, "svd") if hermitian else as_matrices(a, "svd")
    s, u, v = _factors(ops.svd, a, False)
    if not compute_uv:
        return s
    if not full_matrices or a.shape[-2] == a.shape[-1]:
        return SVDResult(u, s, ops.adjoint(v))
    _, full_u, full_v = _factors(ops.svd, a.detach(), True)
    if a.shape[-2] > a.shape[-1]:
        return SVDResult(_completed(u, full_u), s, ops.adjoint(v))
    return SVDResult(u, s, ops.adjoint(_completed(v, full_v)))


def svdvals(a: TensorLike) -> Tensor:
    """The singular values, largest first."""
    return svd(a, compute_uv=False)  # type: ignore[no-any-return]


def qr(a: TensorLike, mode: str = "reduced") -> Any:
    """Orthonormal columns Q and an upper triangle R. The modes are reduced, complete and r."""
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"qr has modes reduced, complete and r, not {mode!r}")
    a = as_matrices(a, "qr")
    count = min(a.shape[-2:])
    q, r = results_of(apply(ops.qr, a[..., :count], "reduced"))
    if a.shape[-1] > count:
        r = concatenate([r, ops.adjoint(q) @ a[..., count:]], -1)
    elif mode == "complete" and a.shape[-2] > count:
        q = _completed(q, results_of(apply(ops.qr, a.detach(), mode))[0])
        r = pad(r, [(0, 0)] * (a.ndim - 2) + [(0, a.shape[-2] - count), (0, 0)])
    return r if mode == "r" else QRResult(q, r)


def _rounding(a: Tensor) -> float:
    return float(np.finfo(a.dtype).eps) * max(a.shape[-2:])


def pinv(
    a: TensorLike, rcond: float | None = None, hermitian: bool = False, *, rtol: Any = 1e-15
) -> Tensor:
    """The pseudo-inverse. Singular values up to `rcond` times the largest count as 0."""
    a = _hermitian(a, "pinv") if hermitian else as_matrices(a, "pinv")
    cut = float(rcond if rcond is not None else _rounding(a) if rtol is None else rtol)
    noise = max(16 * float(np.finfo(a.dtype).eps), 2.0**-52 * max(a.shape[-2:]))
    if cut > noise:  # then what is cut off counts in the gradient, as it turns with the matrix
        _, s, vh = svd(a, full_matrices=False)
        kept = where((s > cut * s[..., :1])[..., None], vh, 0)
        a, cut = a @ ops.adjoint(kept) @ kept, min(cut / 2, 1000 * _rounding(a))
    return apply(ops.pinv, a, cut)


def lstsq(
    a: TensorLike, b: TensorLike, rcond: float | None = None
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The least x that minimises |a @ x - b|, the squared residuals, the rank and `svdvals(a)`.

    As in NumPy, the residuals are empty unless `a` is tall and of full rank. For a batch, and under
    `jit` or `vmap`, no shape can depend on the rank, so a tall `a` always has them.
    """
    a, b = as_matrices(a, "lstsq"), as_inexact(b)
    columns = b[:, None] if b.ndim == 1 else b
    if columns.ndim < 2 or columns.shape[-2] != a.shape[-2]:
        raise ValueError(f"lstsq needs a row of b for each of a, but got {a.shape} and {b.shape}")
    a = a.astype(np.result_type(a.dtype, b.dtype))
    eps = float(np.finfo(np.float64).eps)  # NumPy solves in float64, whatever it is given
    cut = eps * max(a.shape[-2:]) if rcond is None else eps if rcond < 0 else rcond
    inverse, s = pinv(a, cut), svdvals(a)
    x = inverse @ columns
    x = x + inverse @ (columns - a @ x)  # this wins back the digits that an explicit inverse loses
    rank = (s > cut * s[..., :1]).sum(-1).astype(np.int32)
    misses = columns - a @ x
    residuals = (misses.conj() * misses).real.sum(-2)
    if a.shape[-2] <= a.shape[-1] or (a.ndim == 2 and rank._is_known() and rank < a.shape[-1]):
        residuals = residuals[..., :0]
    return x[..., 0] if b.ndim == 1 else x, residuals, rank, s
