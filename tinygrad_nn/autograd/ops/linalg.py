"""Matrix products and factorisations. Leading axes are batches, and broadcast."""

import math

import numpy as np
from numpy import ndarray

from .arithmetic import require
from .layout import sum_of_rows
from .op import Array, Op, Operand, declare


def _product(a: Array, b: Array) -> Array:
    """a @ b. For two plain matrices, `dot` has half the overhead, and is quick on thin ones."""
    if type(a) is type(b) is ndarray and a.ndim == 2 == b.ndim and a.size > 1 < b.size:
        return a.dot(b)  # but not on [[0]], with which it drops NaNs
    if a.ndim > 2 == b.ndim:  # NumPy would make one product for each matrix of the batch
        return _product(_rows(a), b).reshape(*a.shape[:-1], b.shape[1])
    return matmul(a, b) if isinstance(a, Operand) else a @ b


def _summed_outer(a: Array, b: Array) -> Array:
    """The outer product of each row of `a` with that of `b`, added up over a batch of any shape."""
    return _product(a.T, b) if a.ndim == 2 else _product(_rows(a).T, _rows(b))


def _matmul_by_left(g: Array, out: Array, a: Array, b: Array) -> Array:
    if b.ndim == 1:
        return g[..., None] * b
    if a.ndim == 1:
        return (b @ g[..., None])[..., 0]
    if b.ndim == 2 and isinstance(g, Operand):
        return linear_of_any_shape(g, b, 0.0)  # one node, with none for the transposition
    return _product(g, b.mT)


def _matmul_by_right(g: Array, out: Array, a: Array, b: Array) -> Array:
    if a.ndim == 1:
        return g * a if b.ndim == 1 else a[:, None] * g[..., None, :]
    if b.ndim == 1:
        return _product(g, a) if a.ndim == 2 else (g[..., None, :] @ a)[..., 0, :]
    return _summed_outer(a, g) if b.ndim == 2 else a.mT @ g


def _rows(a: Array) -> Array:
    """A batch of any shape as a matrix with one sample per row."""
    return a.reshape(math.prod(a.shape[:-1]), a.shape[-1])


matmul: Op = declare("matmul", _product, _matmul_by_left, _matmul_by_right)


def _plus(z: Array, bias: Array) -> Array:
    if type(bias) is not float or bias:  # 0.0 stands for no bias
        z += bias
    return z


# z = Wa + b for each row a of the matrix x. With δ = g, its rules are BP2's Wᵀδ, BP4 and BP3.
linear = declare(
    "linear",
    lambda x, weight, bias: _plus(x.dot(weight.T), bias),
    lambda g, out, x, weight, bias: g.dot(weight),
    lambda g, out, x, weight, bias: g.T.dot(x),
    lambda g, out, x, weight, bias: sum_of_rows(g),
    composite=True,
    exact=(0, 1, 2),
)
# The same for what `dot` cannot take: a lone sample or weight, or a batch with more axes.
linear_of_any_shape = declare(
    "linear",
    lambda x, weight, bias: _plus(_product(x, weight.T), bias),
    lambda g, out, x, weight, bias: _product(g, weight),
    lambda g, out, x, weight, bias: _summed_outer(g, x),
    lambda g, out, x, weight, bias: g,
    composite=True,
)

inv = declare("inv", np.linalg.inv, lambda g, out, a: -out.mT @ g @ out.mT)
solve: Op = declare(
    "solve",
    np.linalg.solve,
    lambda g, out, a, b: -solve(a.mT, g) @ out.mT,
    lambda g, out, a, b: solve(a.mT, g),
)


def _cofactors(a: Array) -> Array:
    """det(a) * inv(a).T, by the SVD, so that it also exists for a singular matrix."""
    u, singular, vt = np.linalg.svd(a)
    others = np.where(np.eye(a.shape[-1], dtype=bool), 1, singular[..., None, :]).prod(-1)
    orientation = np.sign(np.linalg.det(u @ vt))[..., None, None]
    return orientation * (u * others[..., None, :]) @ vt


_NEAR_SINGULAR = (
    "rounding would spoil the second derivative of det, as the matrix is nearly singular "
    "(condition number {:.1e}). Write the determinant out as a sum of products"
)


def _cofactors_rule(g: Array, out: Array, a: Array) -> Array:
    inverse = inv(a).mT
    # The two terms below cancel more and more as `a` nears a singular matrix.
    condition = (abs(a) @ abs(inverse).mT).sum(-1).max(-1)
    require(condition < np.finfo(out.dtype).eps ** (-2 / 3), condition, ValueError, _NEAR_SINGULAR)
    return (g * out).sum((-2, -1), keepdims=True) * inverse - out @ g.mT @ inverse


cofactors = declare("cofactors", _cofactors, _cofactors_rule)
det = declare("det", np.linalg.det, lambda g, out, a: g[..., None, None] * cofactors(a))
det_sign = declare("det_sign", lambda a: np.linalg.slogdet(a).sign, None)
log_abs_det = declare(
    "log_abs_det",
    lambda a: np.linalg.slogdet(a).logabsdet,
    lambda g, out, a: g[..., None, None] * inv(a).mT,
)


def _cholesky_rule(g: Array, out: Array, a: Array) -> Array:
    size = a.shape[-1]
    lower_half = np.tri(size, dtype=g.dtype) - np.eye(size, dtype=g.dtype) / 2
    full = solve(out.mT, solve(out.mT, (out.mT @ g * lower_half).mT).mT)
    # NumPy reads only the lower triangle, so that is where the whole gradient goes.
    return (full + full.mT) * lower_half


cholesky = declare("cholesky", np.linalg.cholesky, _cholesky_rule)
