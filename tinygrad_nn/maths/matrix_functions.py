"""Functions of a whole matrix, and systems with structure. All but the power are SciPy's."""

from __future__ import annotations

import operator

import numpy as np

from ..autograd import ops
from ..autograd.tensor import Tensor, TensorLike, apply, as_tensor
from .arguments import as_inexact, as_matrices
from .elementwise import where


def matrix_power(a: TensorLike, n: int) -> Tensor:
    """A square matrix multiplied by itself `n` times, or its inverse if `n` is negative."""
    a, n = as_tensor(a), operator.index(n)
    floats = as_matrices(a, "matrix_power", square=True)
    if n < 0:
        return matrix_power(apply(ops.inv, floats), -n)
    if n == 0:
        return as_tensor(np.broadcast_to(np.eye(a.shape[-1], dtype=a.dtype), a.shape))
    out = a
    for bit in f"{n:b}"[1:]:
        out = out @ out @ a if bit == "1" else out @ out
    return out


def expm(a: TensorLike) -> Tensor:
    """The matrix exponential."""
    return apply(ops.expm, as_matrices(a, "expm", square=True))


def sqrtm(a: TensorLike) -> Tensor:
    """The principal square root of a matrix. That of a real matrix is real if it can be."""
    return apply(ops.sqrtm, as_matrices(a, "sqrtm", square=True))


def solve_sylvester(a: TensorLike, b: TensorLike, q: TensorLike) -> Tensor:
    """The x for which a @ x + x @ b = q."""
    a, b = (as_matrices(x, "solve_sylvester", square=True) for x in (a, b))
    q = as_inexact(q)
    if q.shape[-2:] != (a.shape[-1], b.shape[-1]):
        raise ValueError(f"q needs the rows of a {a.shape} and columns of b {b.shape}: {q.shape}")
    return apply(ops.solve_sylvester, a, b, q)


def solve_triangular(
    a: TensorLike,
    b: TensorLike,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Tensor:
    """The x for which a @ x = b, or a.T @ x = b with `trans`. One triangle of `a` is read.

    With `trans="C"` or 2, `a` is conjugated too. Nothing is overwritten, and a NaN passes on,
    whatever the last two arguments say.
    """
    a, b = as_matrices(a, "solve_triangular", square=True), as_inexact(b)
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError(f"trans is 0 or 'N', 1 or 'T', or 2 or 'C', not {trans!r}")
    columns = b[:, None] if b.ndim == 1 else b
    if columns.shape[-2:-1] != a.shape[-1:]:
        raise ValueError(f"b needs a row for each of a, but the shapes are {a.shape} and {b.shape}")
    if unit_diagonal:
        a = where(np.eye(a.shape[-1], dtype=bool), 1, a)
    if trans not in (0, "N"):
        a, lower = a.mT if trans in (1, "T") else ops.adjoint(a), not lower
    x = apply(ops.solve_triangular, a, columns, bool(lower))
    return x[..., 0] if b.ndim == 1 else x


def cho_factor(
    a: TensorLike, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Tensor, bool]:
    """A Cholesky factor and `lower`, for `cho_solve`. One triangle of `a` is read."""
    a = as_matrices(a, "cho_factor", square=True)
    return apply(ops.cholesky, a) if lower else apply(ops.cholesky, a.mT).mT, lower


def cho_solve(
    c_and_lower: tuple[TensorLike, bool],
    b: TensorLike,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Tensor:
    """The x for which a @ x = b, given a Cholesky factor of `a` and whether it is the lower one."""
    if not isinstance(c_and_lower, tuple | list) or np.ndim(c_and_lower[-1]):
        raise TypeError("cho_solve takes a pair first: write cho_solve((cholesky(a), True), b)")
    (factor, lower), b = c_and_lower, as_inexact(b)
    half = solve_triangular(factor, b[:, None] if b.ndim == 1 else b, "N" if lower else "C", lower)
    x = solve_triangular(factor, half, "C" if lower else "N", lower)
    return x[..., 0] if b.ndim == 1 else x
