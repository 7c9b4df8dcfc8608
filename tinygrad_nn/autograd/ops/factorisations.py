"""Eigenvalues, singular values and QR.

The vectors of two equal values can turn freely in their plane, and the textbook rules divide by
the gap between the values. If the loss does not notice such a turn, that term is 0 / 0, and its
limit is 0 provided that the loss uses only the values or only the vectors. If it uses both, as
V f(Λ) Vᵀ does, the limit depends on f', which no rule is told. The rules refuse what they cannot
know, and `noted` tells them which results were used, since a gradient of 0 does not.
"""

import numpy as np
from numpy.linalg import LinAlgError

from ..op import Array, declare
from .arithmetic import where
from .linalg import inv, on_matrices, solve
from .requirements import require
from .shares import Results

_NO_GRADIENT = (
    "the {0} {{:.6g}} is repeated, and there is no derivative of one such value or of its vector "
    "alone. Treat the equal ones alike, as a sum does, and differentiate in reverse mode"
)
_UNKNOWN = (
    "the {0} {{:.6g}} is repeated, and a derivative that uses both it and its vectors, as a second "
    "derivative does, cannot be found from them. Leave it out with a slice or tn.where, or write "
    "the function of the matrix with expm, sqrtm, pinv, solve, slogdet or matrix_power"
)
_ZERO = (
    "a singular value is 0 to rounding ({:.1e}), where it has a kink and its vectors jump. Leave "
    "it out of the loss, or use its square"
)
_DEFECTIVE = (
    "eig has no derivative here: an eigenvalue ({:.6g}) is repeated, or nearly, and lacks a full "
    "set of eigenvectors. Write the loss with trace, det, matrix_power or expm"
)
_DEPENDENT = (
    "qr has no derivative, as the columns are dependent (R has {:.1e} on its diagonal). Drop the "
    "dependent columns, or use pinv or lstsq"
)
_ARBITRARY = (
    "the extra vectors of a full factorisation are an arbitrary basis, and have no derivative. "
    "Pass full_matrices=False to svd, or mode='reduced' to qr"
)

# x itself. The gradient of `mark` is 1 whatever that of x, and safety/unselected.py then makes it
# 0 in each row along `axes` that was never used.
noted = declare(
    "noted",
    lambda x, axes, mark: x,
    lambda g, out, x, axes, mark: g,
    None,
    lambda g, out, x, axes, mark: np.ones(mark.shape, mark.dtype),
    along_axes=True,
    composite=True,
)


def _with_marks(values: Array, *vectors: Array) -> Results:
    """The factors, then a mark for each, and last a mark for something that nothing uses."""
    return Results([values, *vectors, *map(np.zeros_like, (values, *vectors, values))])


def factors(results: Results) -> list[Array]:
    """The values and the columns of vectors from eigh, eig or svd, each tied to its mark."""
    count = len(results) // 2
    (values, *vectors), (mark, *marks, idle) = results[:count], results[count:]
    values = where(True, noted(values, (), mark), noted(values, (), idle))
    return [values, *(noted(v, (v.ndim - 2,), m) for v, m in zip(vectors, marks, strict=True))]


def _largest(x: Array) -> Array:
    return abs(x).max((-2, -1), keepdims=True)


def _is_rounding(x: Array, beside: Array) -> Array:
    """Whether `x` is too small to count in a gradient of the size `beside`. A NaN passes on."""
    return ~(abs(x) > np.finfo(x.dtype).eps ** 0.5 * beside)


def _is_zero(gaps: Array, values: Array) -> Array:
    noise = max(4 * float(np.finfo(values.dtype).eps), 2e-15 * values.shape[-1] ** 0.5)
    return abs(gaps) <= noise * _largest(values)


def _over(top: Array, bottom: Array, is_zero: Array) -> Array:
    return where(is_zero, 0, top / where(is_zero, 1, bottom))


def _are_alike(slopes: Array, gaps: Array, values: Array, g: Array) -> Array:
    """Whether a difference of slopes is no more than a smooth loss has across a tiny gap."""
    relative = _over(abs(gaps), _largest(values), _largest(values) == 0)
    # A steep loss, such as log(w + 1e-8), changes its slope even there, though less than a kink.
    is_steep = (gaps != 0) & (abs(slopes) < _largest(g) / 4)
    return is_steep | _is_rounding(slopes, _largest(g) + relative / np.finfo(g.dtype).eps)


def _pull(*gradients: Array) -> Array:
    return sum(abs(g).sum(-2, keepdims=True) for g in gradients)


def _uses_both(g: Results) -> Array:
    """A row that says for each value whether it and its vectors were both used."""
    mark, *marks, _ = g[len(g) // 2 :]
    return (mark[..., None, :] > 0) & (_pull(*marks) > 0)


def _unknown(is_tied: Array, values: Array, g: Results, kind: str) -> Array:
    """0, or an error if a tied value was used together with its vectors.

    A first backward pass takes everything for used, even the idle mark. There the result is NaN,
    which has the pass run again with care.
    """
    is_unknown, is_careful = is_tied & _uses_both(g), g[-1][..., None, :] == 0
    require(~(is_unknown & is_careful), values, LinAlgError, _UNKNOWN.format(kind))
    return where(is_unknown, np.nan, values.dtype.type(0))


def _over_gaps(turns: Array, size: Array, values: Array, g: Results, kind: str) -> Array:
    """turns[i, j] / (values[j] - values[i]), with the values' gradient on the diagonal.

    `values` is a row, and `size` is that of the vectors' gradient.
    """
    eye, gaps, gw = np.eye(values.shape[-1], dtype=bool), values - values.mT, g[0][..., None, :]
    is_equal = _is_zero(gaps, values)
    is_tied = is_equal & ~eye
    unknown = _unknown(is_tied, values, g, kind)
    is_smooth = _is_rounding(turns, size) & _are_alike(gw - gw.mT, gaps, values, gw)
    require(~is_tied | is_smooth, values, LinAlgError, _NO_GRADIENT.format(kind))
    return where(eye, gw, _over(turns, gaps, is_equal)) + unknown


def _eigh_rule(g: Array, out: Array, a: Array) -> Array:
    if not a.size:
        return a
    w, v = factors(out)
    turns = v.mT @ g[1]
    inner = _over_gaps((turns - turns.mT) / 2, _largest(g[1]), w[..., None, :], g, "eigenvalue")
    # NumPy reads only the lower triangle, so that is where the whole gradient goes.
    size = a.shape[-1]
    return v @ inner @ v.mT * (2 * np.tri(size, dtype=v.dtype) - np.eye(size, dtype=v.dtype))


def _eig(a: Array) -> Results:
    w, v = np.linalg.eig(a)
    if w.dtype.kind == "c" and w.imag.any():
        raise LinAlgError(
            f"the matrix has the complex eigenvalue {w[w.imag != 0][0]:.6g}, and tensors are real. "
            "Use eigh if it is symmetric, or np.linalg.eig(t.numpy()) if no gradient should flow"
        )
    return _with_marks(w.real.copy(), v.real.copy())


def _eig_rule(g: Array, out: Array, a: Array) -> Array:
    if not a.size:
        return a
    (w, v), gv = factors(out), g[1]
    w, spans = w[..., None, :], np.linalg.svdvals(v)
    is_basis = spans[..., None, -1:] > 4 * np.finfo(v.dtype).eps ** 0.5
    require(is_basis, _largest(w), LinAlgError, _DEFECTIVE)
    turns = v.mT @ (gv - v * (v * gv).sum(-2, keepdims=True))  # each vector keeps length 1
    return inv(v).mT @ _over_gaps(turns, _largest(gv), w, g, "eigenvalue") @ v.mT


def _svd(a: Array, full: bool) -> Results:
    u, s, vt = np.linalg.svd(a, full)
    return _with_marks(s, u, vt.mT)


def _svd_rule(g: Array, out: Array, a: Array, full: bool) -> Array:
    """For the thin form. Only constants are factorised in full."""
    if not a.size:
        return a
    (s, u, v), (gs, gu, gv) = factors(out), g[:3]
    s, gs, size = s[..., None, :], gs[..., None, :], _largest(gu) + _largest(gv)
    left, right = u.mT @ gu, v.mT @ gv
    together, apart = (left + right) / 2, (left - right) / 2
    inner = _over_gaps(together - together.mT, size, s, g, "singular value")

    # A singular value of 0 meets its own negative, and the zeros that a long matrix implies.
    is_zero, are_zero = _is_zero(s, s), _is_zero(s + s.mT, s)
    require(~is_zero | _uses_both(g) | _are_alike(gs, s, s, gs), s, LinAlgError, _ZERO)
    require(~are_zero | _is_rounding(apart - apart.mT, size), s, LinAlgError, _ZERO)
    share = u @ (inner + _over(apart - apart.mT, s + s.mT, are_zero)) @ v.mT
    if a.shape[-2] == a.shape[-1]:
        return share
    is_tall = a.shape[-2] > a.shape[-1]
    outside = gu - u @ left if is_tall else gv - v @ right
    unknown = _unknown(is_zero, s, g, "singular value")
    require(~is_zero | _is_rounding(outside, size), s, LinAlgError, _ZERO)
    outside = _over(outside, s, is_zero) + unknown
    return share + (outside @ v.mT if is_tall else u @ outside.mT)


def _qr_rule(g: Array, out: Array, a: Array, mode: str) -> Array:
    """For the reduced form of a matrix with no more columns than rows."""
    if not a.size:
        return a
    (q, r), (gq, gr), k = out, g, a.shape[-1]
    pivots = np.diagonal(r, 0, -2, -1)
    is_lost = abs(pivots) <= 4 * k * np.finfo(r.dtype).eps * abs(r).max(-2)
    require(~is_lost, pivots, LinAlgError, _DEPENDENT)
    m = r @ gr.mT - gq.mT @ q
    return solve(r, (gq + q @ where(np.tri(k, dtype=bool), m, m.mT)).mT).mT


def _completion(basis: Array, rest: Array) -> Array:
    overlap = basis.mT @ rest
    if (abs(overlap) > 1e-3).any():
        raise ValueError("the columns that complete a basis must be at right angles to it")
    return rest - basis @ overlap


def _completion_rule(g: Array, out: Array, basis: Array, rest: Array) -> Array:
    turns = out.mT @ g
    require(_is_rounding(turns - turns.mT, _largest(g)), turns, LinAlgError, _ARBITRARY)
    return -out @ (g.mT @ basis)


eigh = on_matrices("eigh", lambda a: _with_marks(*np.linalg.eigh(a)), _eigh_rule)
eig = on_matrices("eig", _eig, _eig_rule)
svd = on_matrices("svd", _svd, _svd_rule)
qr = on_matrices("qr", lambda a, mode: Results(np.linalg.qr(a, mode)), _qr_rule)
# The columns `rest`, which move only so as to stay at right angles to those of `basis`.
completion = on_matrices("completion", _completion, _completion_rule, None)
