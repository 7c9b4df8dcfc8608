"""Distributions with a density. Each is written for loc = 0 and scale = 1."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import ClassVar

from ...autograd import ops
from ...autograd.tensor import Tensor, TensorLike, apply
from .. import special
from ..elementwise import exp, expm1, isfinite, log, log1p
from .distribution import Distribution, Domain, Incomplete, positive, real, where

_LOG_2 = math.log(2)


class Continuous(Distribution):
    """A distribution with a density, which `loc` shifts and `scale` stretches."""

    _placing: ClassVar = {"loc": (real, 0), "scale": (positive, 1)}
    _ends = (-math.inf, math.inf)  # of the support; 0.5 is always within it
    _logpdf: Callable[..., Tensor]

    def logpdf(self, x: TensorLike, *args: TensorLike, **kwargs: TensorLike) -> Tensor:
        """The logarithm of the density. Where that is -inf, its gradient is 0."""
        return self._run_density(self._log_density, (x, *args), kwargs)

    def pdf(self, x: TensorLike, *args: TensorLike, **kwargs: TensorLike) -> Tensor:
        """The density, which is 0 outside the support."""
        return self._run_density(self._density, (x, *args), kwargs)

    def _has_density(self, z: Tensor, *shapes: Tensor) -> Tensor:
        return (z >= self._ends[0]) & (z <= self._ends[1])

    def _density(self, x: Tensor, *parameters: Tensor) -> Tensor:
        return exp(self._log_density(x, *parameters))

    def _log_density(self, x: Tensor, *parameters: Tensor) -> Tensor:
        *shapes, loc, scale = parameters
        z = _standardised(x, loc, scale)
        inside = isfinite(z) & self._has_density(z, *shapes)
        return where(inside, self._logpdf(where(inside, z, 0.5), *shapes) - log(scale), -math.inf)

    def _tail(
        self, formula: Callable[..., Tensor], below: float, above: float, x: Tensor, *rest: Tensor
    ) -> Tensor:
        *shapes, loc, scale = rest
        z, (low, high) = _standardised(x, loc, scale), self._ends
        out = formula(where((z > low) & (z < high), z, 0.5), *shapes)
        return where(z <= low, below, where(z >= high, above, out))


def _standardised(x: Tensor, loc: Tensor, scale: Tensor) -> Tensor:
    gap = x - loc
    return where(isfinite(gap), where(isfinite(gap), gap, 0) / scale, gap)


class _Symmetric(Continuous):
    def _sf(self, z: Tensor, *shapes: Tensor) -> Tensor:
        return self._cdf(-z, *shapes)

    def _logsf(self, z: Tensor, *shapes: Tensor) -> Tensor:
        return self._logcdf(-z, *shapes)


class Normal(_Symmetric):
    """The normal distribution: (x, loc, scale)."""

    def _logpdf(self, z: Tensor) -> Tensor:
        return -0.5 * z * z - 0.5 * math.log(2 * math.pi)

    def _cdf(self, z: Tensor) -> Tensor:
        return special.ndtr(z)

    def _logcdf(self, z: Tensor, *_: Tensor) -> Tensor:
        return special.log_ndtr(z)


class StudentT(_Symmetric):
    """Student's t distribution: (x, df, loc, scale)."""

    shapes: ClassVar[dict[str, Domain]] = {"df": positive}

    def _logpdf(self, z: Tensor, df: Tensor) -> Tensor:
        return ops.log_t_density(df, z)  # type: ignore[no-any-return]

    def _cdf(self, z: Tensor, df: Tensor) -> Tensor:
        return special.stdtr(df, z)

    def _logcdf(self, z: Tensor, *shapes: Tensor) -> Tensor:
        (df,) = shapes
        is_far = self._cdf(z, df) < ops.UNDERFLOW
        far = apply(ops.log_t_tail, where(is_far, df, 1), where(is_far, z, -1))
        return where(is_far, far, super()._logcdf(where(is_far, 0, z), df))


class Laplace(_Symmetric):
    """The Laplace distribution: (x, loc, scale)."""

    def _logpdf(self, z: Tensor) -> Tensor:
        return -abs(z) - _LOG_2

    def _cdf(self, z: Tensor) -> Tensor:
        tail = exp(where(z < 0, z, -z)) / 2  # with abs, the slope at 0 would be 0
        return where(z < 0, tail, 1 - tail)

    def _logcdf(self, z: Tensor, *_: Tensor) -> Tensor:
        return where(z < 0, z - _LOG_2, log1p(-exp(where(z < 0, z, -z)) / 2))


class Exponential(Continuous):
    """The exponential distribution: (x, loc, scale)."""

    _ends = (0, math.inf)

    def _logpdf(self, z: Tensor) -> Tensor:
        return -z

    def _cdf(self, z: Tensor) -> Tensor:
        return -expm1(-z)

    def _sf(self, z: Tensor) -> Tensor:
        return exp(-z)

    def _logsf(self, z: Tensor, *_: Tensor) -> Tensor:
        return -z


def is_positive_power(base: Tensor, shape: Tensor) -> Tensor:
    """Where the base is in range, and base ** (shape - 1) is not 0."""
    return (base > 0) | ((base >= 0) & (shape <= 1))


class Gamma(Continuous, Incomplete):
    """The gamma distribution: (x, a, loc, scale)."""

    shapes: ClassVar[dict[str, Domain]] = {"a": positive}
    _ends = (0, math.inf)

    def _has_density(self, z: Tensor, *shapes: Tensor) -> Tensor:
        return is_positive_power(z, *shapes)

    def _logpdf(self, z: Tensor, a: Tensor) -> Tensor:
        return special.xlogy(a - 1, z) - z - special.gammaln(a)

    def _integral(self, z: Tensor, a: Tensor) -> tuple[Tensor, ...]:
        return a, z


class ChiSquared(Continuous, Incomplete):
    """The chi-squared distribution: (x, df, loc, scale)."""

    shapes: ClassVar[dict[str, Domain]] = {"df": positive}
    _ends = (0, math.inf)

    def _has_density(self, z: Tensor, *shapes: Tensor) -> Tensor:
        return gamma._has_density(z, shapes[0] / 2)

    def _logpdf(self, z: Tensor, df: Tensor) -> Tensor:
        return gamma._logpdf(z / 2, df / 2) - _LOG_2

    def _integral(self, z: Tensor, df: Tensor) -> tuple[Tensor, ...]:
        return df / 2, z / 2


class Beta(Continuous, Incomplete):
    """The beta distribution: (x, a, b, loc, scale)."""

    shapes: ClassVar[dict[str, Domain]] = {"a": positive, "b": positive}
    _ends = (0, 1)

    def _has_density(self, z: Tensor, *shapes: Tensor) -> Tensor:
        return is_positive_power(z, shapes[0]) & is_positive_power(1 - z, shapes[1])

    def _logpdf(self, z: Tensor, a: Tensor, b: Tensor) -> Tensor:
        return special.xlogy(a - 1, z) + special.xlog1py(b - 1, -z) - special.betaln(a, b)

    def _integral(self, z: Tensor, a: Tensor, b: Tensor) -> tuple[Tensor, ...]:
        return a, b, z


norm, t, laplace, expon = Normal(), StudentT(), Laplace(), Exponential()
gamma, chi2, beta = Gamma(), ChiSquared(), Beta()
