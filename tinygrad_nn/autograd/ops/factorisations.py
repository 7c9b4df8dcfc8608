"""Eigenvalues, singular values and QR.

The vectors of two equal values can turn freely in their plane, and the textbook rules divide by
the gap between the values. If the loss does not notice such a turn, that term is 0 / 0, and its
limit is 0 provided that the loss uses only the values or only the vectors. If it uses both, as
V f(Λ) Vᵀ does, the limit depends on f', which no rule is told. The rules refuse what they cannot
know, and `noted` tells them which results were used, since a gradient of 0 does not.

For complex matrices the rules are the textbook's, at the conjugates of the vectors. A complex
vector is fixed only up to a phase, and the one chosen here makes its largest element real.
"""

import numpy as np
from numpy.linalg import LinAlgError

from ..op import Array, declare
from .arithmetic import where
from .complex_numbers import adjoint, conjugated, imag, is_complex, real, real_part
from .linalg import inv, on_matrices, solve
from .requirements import require
from .shares import Results

_NO_GRADIENT = (
    "the {0} {{:.6g}} is repeated, and there is no derivative of one such value or of its vector "
    "alone. Treat the equal ones alike, as a sum does"
)
_UNKNOWN = (
    "the {0} {{:.6g}} is repeated, and a derivative that uses both it and its vectors, as a higher "
    "derivative may, cannot be found from them. Leave it out with a slice or tn.where, or write "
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
    marks = (np.zeros(x.shape, x.real.dtype) for x in (values, *vectors, values))
    return Results([values, *vectors, *marks])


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


def is_zero_beside(gaps: Array, values: Array) -> Array:
    """Whether each gap is no more than the rounding of a row of values."""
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
    is_equal = is_zero_beside(gaps, values)
    is_tied = is_equal & ~eye
    unknown = _unknown(is_tied, values, g, kind)
    is_smooth = _is_rounding(turns, size) & _are_alike(gw - gw.mT, gaps, values, gw)
    require(~is_tied | is_smooth, values, LinAlgError, _NO_GRADIENT.format(kind))
    return where(eye, gw, _over(turns, gaps, is_equal)) + unknown


def _phases(v: Array) -> Array:
    """What to divide complex columns by, so that the largest element of each is positive."""
    return np.sign(np.take_along_axis(v, abs(v).argmax(-2, keepdims=True), -2))


def _phase_held(v: Array, gv: Array, *others: tuple[Array, Array]) -> Array:
    """`gv`, given that each column turns, with those of `others`, to keep that element real."""
    if not is_complex(v):
        return gv
    torque = sum(imag((conjugated(x) * g).sum(-2, keepdims=True)) for x, g in [(v, gv), *others])
    is_held = abs(real(v)).argmax(-2, keepdims=True) == np.arange(v.shape[-2])[:, None]
    return gv - _over(torque * 1j, v, ~is_held)


def _eigh(a: Array, was_upper: bool) -> Results:
    # The triangle that LAPACK is shown decides the signs of the vectors, and nothing else.
    w, v = np.linalg.eigh(adjoint(a), "U") if was_upper else np.linalg.eigh(a)
    return _with_marks(w, v / _phases(v) if is_complex(v) and v.size else v)


def to_lower_triangle(g: Array) -> Array:
    """NumPy reads only the lower triangle, so that is where the whole gradient goes."""
    size = g.shape[-1]
    return g * (2 * np.tri(size, dtype=g.dtype) - np.eye(size, dtype=g.dtype))


def _eigh_rule(g: Array, out: Array, a: Array, was_upper: bool) -> Array:
    if not a.size:
        return a
    w, v = map(conjugated, factors(out))
    turns = adjoint(v) @ _phase_held(v, g[1])
    turns = (turns - adjoint(turns)) / 2
    inner = _over_gaps(turns, _largest(g[1]), w[..., None, :], g, "eigenvalue")
    return to_lower_triangle(v @ inner @ adjoint(v))


def _eig(a: Array) -> Results:
    w, v = np.linalg.eig(a)
    if is_complex(a) or w.imag.any():
        return _with_marks(w, v)
    return _with_marks(w.real.copy(), v.real.copy())


def _eig_rule(g: Array, out: Array, a: Array) -> Array:
    if not a.size:
        return a
    w, v = factors(out)
    w, v = w[..., None, :], conjugated(v)
    gv, spans = _phase_held(v, g[1]), np.linalg.svdvals(v)
    is_basis = spans[..., None, -1:] > 4 * np.finfo(v.dtype).eps ** 0.5
    require(is_basis, _largest(w), LinAlgError, _DEFECTIVE)
    gv = gv - v * (conjugated(v) * gv).sum(-2, keepdims=True)  # each vector keeps length 1
    inner = _over_gaps(adjoint(v) @ gv, _largest(g[1]), w, g, "eigenvalue")
    return adjoint(inv(v)) @ inner @ adjoint(v)


def _svd(a: Array, full: bool) -> Results:
    u, s, vh = np.linalg.svd(a, full)
    v, count = adjoint(vh), s.shape[-1]
    if is_complex(a) and a.size:
        phases = _phases(v[..., :count])
        u[..., :count] /= phases
        v[..., :count] /= phases
    return _with_marks(s, u, v)


def _svd_rule(g: Array, out: Array, a: Array, full: bool) -> Array:
    """For the thin form. Only constants are factorised in full."""
    if not a.size:
        return a
    (s, u, v), (gs, gu, gv) = map(conjugated, factors(out)), g[:3]
    s, gs, size = s[..., None, :], gs[..., None, :], _largest(gu) + _largest(gv)
    gv = _phase_held(v, gv, (u, gu))
    left, right = adjoint(u) @ gu, adjoint(v) @ gv
    together, apart = (x - adjoint(x) for x in ((left + right) / 2, (left - right) / 2))
    inner = _over_gaps(together, size, s, g, "singular value")

    # A singular value of 0 meets its own negative, and the zeros that a long matrix implies.
    is_zero, are_zero = is_zero_beside(s, s), is_zero_beside(s + s.mT, s)
    require(~is_zero | _uses_both(g) | _are_alike(gs, s, s, gs), s, LinAlgError, _ZERO)
    require(~are_zero | _is_rounding(apart, size), s, LinAlgError, _ZERO)
    share = u @ (inner + _over(apart, s + s.mT, are_zero)) @ adjoint(v)
    if a.shape[-2] == a.shape[-1]:
        return share
    is_tall = a.shape[-2] > a.shape[-1]
    outside = gu - u @ left if is_tall else gv - v @ right
    unknown = _unknown(is_zero, s, g, "singular value")
    require(~is_zero | _is_rounding(outside, size), s, LinAlgError, _ZERO)
    outside = _over(outside, s, is_zero) + unknown
    return share + (outside @ adjoint(v) if is_tall else u @ adjoint(outside))


def hermitian_from_lower(a: Array) -> Array:
    """The Hermitian matrix that has this lower triangle."""
    size = a.shape[-1]
    out = where(np.tri(size, dtype=bool), a, adjoint(a))
    return where(np.eye(size, dtype=bool), real(a), out) if is_complex(a) else out


def _qr_rule(g: Array, out: Array, a: Array, mode: str) -> Array:
    """For the reduced form of a matrix with no more columns than rows."""
    if not a.size:
        return a
    (q, r), (gq, gr), k = map(conjugated, out), g, a.shape[-1]
    pivots = real_part(np.diagonal(r, 0, -2, -1))
    is_lost = abs(pivots) <= 4 * k * np.finfo(r.dtype).eps * abs(r).max(-2)
    require(~is_lost, pivots, LinAlgError, _DEPENDENT)
    m = hermitian_from_lower(r @ adjoint(gr) - adjoint(gq) @ q)
    return adjoint(solve(r, adjoint(gq + q @ m)))


def _completion(basis: Array, rest: Array) -> Array:
    overlap = adjoint(basis) @ rest
    if (abs(overlap) > 1e-3).any():
        raise ValueError("the columns that complete a basis must be at right angles to it")
    return rest - basis @ overlap


def _completion_rule(g: Array, out: Array, basis: Array, rest: Array) -> Array:
    turns = out.mT @ g
    require(_is_rounding(turns - adjoint(turns), _largest(g)), turns, LinAlgError, _ARBITRARY)
    return -conjugated(out @ (g.mT @ basis))


eigh = on_matrices("eigh", _eigh, _eigh_rule)
eig = on_matrices("eig", _eig, _eig_rule)
svd = on_matrices("svd", _svd, _svd_rule)
qr = on_matrices("qr", lambda a, mode: Results(np.linalg.qr(a, mode)), _qr_rule)
# The columns `rest`, which move only so as to stay at right angles to those of `basis`.
completion = on_matrices("completion", _completion, _completion_rule, None)
