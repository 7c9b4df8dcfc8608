"""Distributions of vectors. For a batch of parameters, use `tn.vmap`."""

from __future__ import annotations

import functools
import math

import numpy as np

from ...autograd import ops
from ...autograd.tensor import Tensor, TensorLike, as_tensor
from .. import special
from ..arguments import as_float
from ..elementwise import exp, isinf, isnan, log, sqrt, where
from ..joining import concatenate
from ..linalg import cholesky, eigvalsh, norm, pinv, solve
from .continuous import is_positive_power
from .distribution import Frozen, in_double


class MultivariateNormal:
    """The normal distribution of vectors, whose components lie along the last axis of x.

    `cov` is a variance, a vector of them, or a positive definite matrix. As in SciPy, only a
    matrix's lower triangle is read. With `allow_singular`, the density is that within the
    subspace that `cov` spans.
    """

    def __call__(
        self, mean: TensorLike | None = None, cov: TensorLike = 1, allow_singular: bool = False
    ) -> Frozen:
        return Frozen(self, mean, cov, allow_singular)

    def logpdf(
        self,
        x: TensorLike,
        mean: TensorLike | None = None,
        cov: TensorLike = 1,
        allow_singular: bool = False,
    ) -> Tensor:
        """The logarithm of the density."""
        formula = functools.partial(_log_normal, _least_share(cov) if allow_singular else None)
        return in_double(formula, x, cov, *[] if mean is None else [mean])

    def pdf(
        self,
        x: TensorLike,
        mean: TensorLike | None = None,
        cov: TensorLike = 1,
        allow_singular: bool = False,
    ) -> Tensor:
        """The density."""
        return exp(self.logpdf(x, mean, cov, allow_singular))


def _least_share(cov: TensorLike) -> float:
    """As in SciPy, a variance below this share of the largest counts as 0."""
    return 1e3 * 2.0**-23 if as_float(cov).dtype == np.float32 else 1e6 * 2.0**-52


def _in_subspace(gaps: Tensor, cov: Tensor, cut: float) -> Tensor:
    cov = ops.hermitian_from_lower(cov) if cov.ndim == 2 else cov * np.eye(gaps.shape[-1])
    variances = eigvalsh(cov)
    least = cut * variances[-1].detach()
    ops.require(variances >= -least, variances, ValueError, "cov has the eigenvalue {}")
    weighted = gaps @ pinv(cov, cut)
    logs = log(2 * math.pi * where(variances > least, variances, 1 / (2 * math.pi)))
    is_outside = norm((gaps - weighted @ cov).detach(), axis=-1) > 1e3 * cut * sqrt(least / cut)
    return where(is_outside, -math.inf, -0.5 * ((weighted * gaps).sum(-1) + logs.sum()))


def _log_normal(cut: float | None, x: Tensor, cov: Tensor, mean: Tensor | None = None) -> Tensor:
    size = mean.size if mean is not None else len(cov) if cov.ndim else 1
    if x.ndim == 0 or (x.ndim == 1 and size == 1):
        x = x[..., None]
    is_mean_flat = mean is None or mean.ndim <= 1 or size == 1
    if not is_mean_flat or x.shape[-1] != size or cov.shape not in ((), (size,), (size, size)):
        raise ValueError(
            f"x has shape {x.shape}, mean {getattr(mean, 'shape', None)} and cov {cov.shape}, but "
            "they should be (..., d), (d,), and (d, d), (d,) or (). For batches, use tn.vmap"
        )
    gaps = (x if mean is None else x - mean.ravel()).reshape(-1, size)
    is_far, gaps = isinf(gaps).any(-1), where(isinf(gaps), 0, gaps)
    out = _in_whole_space(gaps, cov) if cut is None else _in_subspace(gaps, cov, cut)
    return where(is_far & ~isnan(out), -math.inf, out).reshape(x.shape[:-1]).squeeze()


def _in_whole_space(gaps: Tensor, cov: Tensor) -> Tensor:
    size = gaps.shape[-1]
    if cov.ndim == 2:
        factor = cholesky(cov)
        scales, z = factor.diagonal(), solve(factor, gaps.T).T
    else:
        ops.require(cov > 0, cov, ValueError, "a variance must be positive, but one is {}")
        scales = sqrt(cov).broadcast_to((size,))
        z = gaps / scales
    return -0.5 * (z * z).sum(-1) - log(scales).sum() - size / 2 * math.log(2 * math.pi)


class Dirichlet:
    """The Dirichlet distribution. As in SciPy, components lie along the first axis of x.

    The last component may be left out. Off the simplex the density is 0.
    """

    def __call__(self, alpha: TensorLike) -> Frozen:
        return Frozen(self, alpha)

    def logpdf(self, x: TensorLike, alpha: TensorLike) -> Tensor:
        """The logarithm of the density. Where that is -inf, its gradient is 0."""
        x = as_tensor(x)
        rounding = float(np.finfo(as_float(x).dtype).eps)
        return in_double(functools.partial(_log_dirichlet, rounding), x, alpha)

    def pdf(self, x: TensorLike, alpha: TensorLike) -> Tensor:
        """The density."""
        return exp(self.logpdf(x, alpha))


def _log_dirichlet(rounding: float, x: Tensor, alpha: Tensor) -> Tensor:
    if alpha.ndim != 1 or x.ndim == 0 or len(x) not in (len(alpha), len(alpha) - 1):
        raise ValueError(
            f"x has shape {x.shape} and alpha {alpha.shape}, but they should be (k, ...) and (k,): "
            "the components lie along the first axis. For batches of alpha, use tn.vmap"
        )
    ops.require(alpha > 0, alpha, ValueError, "alpha must be positive, but one is {}")
    is_unknown = isnan(x).any(0)
    if len(x) < len(alpha):
        x = concatenate([x, 1 - x.sum(0, keepdims=True)])
    shapes = alpha.reshape(-1, *[1] * (x.ndim - 1))
    adds_up = abs(x.sum(0) - 1) <= max(1e-9, 2 * len(x) * rounding)
    inside = is_positive_power(x, shapes).all(0) & adds_up
    scale = special.gammaln(alpha.sum()) - special.gammaln(alpha).sum()
    out = special.xlogy(shapes - 1, where(inside, x, 1)).sum(0) + scale
    return where(is_unknown, math.nan, where(inside, out, -math.inf)).squeeze()


multivariate_normal, dirichlet = MultivariateNormal(), Dirichlet()
