"""Matrix products, inverses and linear systems. Leading axes are batches, and broadcast."""

import functools
import math

import numpy as np

from ..op import Array, Op, declare
from .complex_numbers import adjoint, imag, is_complex
from .shares import Results

NO_BIAS = -0.0  # adding this changes nothing, not even the sign of a zero
on_matrices = functools.partial(declare, on_matrices=True)


def _rows(a: Array) -> Array:
    """A batch of any shape as a matrix with one sample per row."""
    return a if a.ndim == 2 else a.reshape(math.prod(a.shape[:-1]), a.shape[-1])


# z = Wa + b for each row a of x. With δ = g, its rules are BP2's Wᵀδ, BP4 and BP3.
linear = declare(
    "linear",
    lambda x, weight, bias: x @ weight.T + bias,
    lambda g, out, x, weight, bias: g @ weight,
    lambda g, out, x, weight, bias: _rows(g).T @ _rows(x),
    lambda g, out, x, weight, bias: g,
    composite=True,
)


def _matmul_by_left(g: Array, out: Array, a: Array, b: Array) -> Array:
    if b.ndim == 1:
        return g[..., None] * b
    if a.ndim == 1:
        return (b @ g[..., None])[..., 0]
    return g @ b.mT


def _matmul_by_right(g: Array, out: Array, a: Array, b: Array) -> Array:
    if a.ndim == 1:
        return g * a if b.ndim == 1 else a[:, None] * g[..., None, :]
    if b.ndim == 1:
        return g @ a if a.ndim == 2 else (g[..., None, :] @ a)[..., 0, :]
    return _rows(a).T @ _rows(g) if b.ndim == 2 else a.mT @ g


def _matmul(a: Array, b: Array) -> Array:
    try:
        return a @ b
    except ValueError:
        raise ValueError(
            f"cannot multiply shapes {a.shape} and {b.shape}: the columns of the first must "
            "match the rows of the second, and any batch axes must broadcast"
        ) from None


matmul = declare("matmul", _matmul, _matmul_by_left, _matmul_by_right)
inv = on_matrices("inv", np.linalg.inv, lambda g, out, a: -out.mT @ g @ out.mT)
solve: Op = on_matrices(
    "solve",
    np.linalg.solve,
    lambda g, out, a, b: -solve(a.mT, g) @ out.mT,
    lambda g, out, a, b: solve(a.mT, g),
)


def _slogdet_rule(g: Array, out: Array, a: Array) -> Array:
    # A real sign is flat. A complex one turns with the imaginary part of log det.
    weight = g[1] + imag(g[0] * out[0]) * 1j if is_complex(a) else g[1]
    return weight[..., None, None] * inv(a).mT


# The sign, and the logarithm of the size.
slogdet = on_matrices("slogdet", lambda a: Results(np.linalg.slogdet(a)), _slogdet_rule)


def _cholesky_rule(g: Array, out: Array, a: Array) -> Array:
    size = a.shape[-1]
    lower_half = np.tri(size, dtype=g.dtype) - np.eye(size, dtype=g.dtype) / 2
    full = solve(out.mT, adjoint(solve(out.mT, adjoint(out.mT @ g * lower_half))))
    # NumPy reads only the lower triangle, so that is where the whole gradient goes.
    return (full + adjoint(full)) * lower_half


cholesky = on_matrices("cholesky", np.linalg.cholesky, _cholesky_rule)
