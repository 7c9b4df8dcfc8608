"""Distributions of counts. A count has no derivative, and asking for one raises."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

from ...autograd import ops
from ...autograd.tensor import Tensor, TensorLike, apply
from .. import special
from ..elementwise import equal, exp, floor, log, log1p, maximum, where
from .distribution import Distribution, Domain, Incomplete, positive, real


def _count(k: Tensor) -> Tensor:
    return apply(ops.as_count, k) if k.requires_grad else k


def _is_count(k: Tensor) -> Tensor:
    return (k >= 0) & equal(k, floor(k)) & (k < math.inf)


def _is_probability(p: Tensor) -> Tensor:
    return (p >= 0) & (p <= 1)


class _Mass(NamedTuple):
    """A probability as exp(rest) · p ** hits · (1 - p) ** misses."""

    rest: Any
    p: Tensor
    hits: Tensor
    misses: Tensor | None = None


class Discrete(Distribution):
    """A distribution on 0, 1, 2, ..., which `loc` shifts."""

    _point = "k"
    _placing: ClassVar = {"loc": (real, 0)}
    _mass: Callable[..., _Mass]

    def logpmf(self, k: TensorLike, *args: TensorLike, **kwargs: TensorLike) -> Tensor:
        """The logarithm of the probability of k. Where that is -inf, its gradient is 0."""
        return self._run_density(self._log_probability, (k, *args), kwargs)

    def pmf(self, k: TensorLike, *args: TensorLike, **kwargs: TensorLike) -> Tensor:
        """The probability of k, which is 0 outside the support."""
        return self._run_density(self._probability, (k, *args), kwargs)

    def _most(self, *shapes: Tensor) -> Tensor | float:
        return math.inf

    def _supported(self, k: Tensor, *parameters: Tensor) -> tuple[Tensor, _Mass]:
        *shapes, loc = parameters
        k = _count(k - loc)
        inside = _is_count(k) & (k <= self._most(*shapes))
        return inside, self._mass(where(inside, k, 0), *shapes)

    def _log_probability(self, k: Tensor, *parameters: Tensor) -> Tensor:
        inside, (out, p, hits, misses) = self._supported(k, *parameters)
        inside = inside & ((p > 0) | (hits == 0))
        if misses is not None:
            inside = inside & ((p < 1) | (misses == 0))
            out = out + special.xlog1py(where(inside, misses, 0), -p)
        return where(inside, out + special.xlogy(where(inside, hits, 0), p), -math.inf)

    def _probability(self, k: Tensor, *parameters: Tensor) -> Tensor:
        # A power of 0 stays out of the logarithm: at p = 0, p ** 1 still has a slope.
        inside, (rest, p, hits, misses) = self._supported(k, *parameters)
        rest, edge = rest + hits * log(where(p == 0, 1, p)), where(p == 0, p, 1) ** hits
        if misses is not None:
            rest = rest + misses * log1p(-where(p == 1, 0, p))
            edge = edge * where(p == 1, 1 - p, 1) ** misses
        return where(inside, exp(rest) * edge, 0)

    def _tail(
        self, formula: Callable[..., Tensor], below: float, above: float, k: Tensor, *rest: Tensor
    ) -> Tensor:
        *shapes, loc = rest
        k, most = floor(k - loc).detach(), self._most(*shapes)
        out = formula(where((k >= 0) & (k < most), k, 0), *shapes)
        return where(k < 0, below, where(k >= most, above, out))


class Bernoulli(Discrete):
    """The Bernoulli distribution: (k, p, loc)."""

    shapes: ClassVar[dict[str, Domain]] = {"p": _is_probability}

    def _most(self, *shapes: Tensor) -> float:
        return 1

    def _mass(self, k: Tensor, p: Tensor) -> _Mass:
        return _Mass(0, p, k, 1 - k)

    def _cdf(self, k: Tensor, p: Tensor) -> Tensor:
        return 1 - p

    def _sf(self, k: Tensor, p: Tensor) -> Tensor:
        return p


class Binomial(Discrete, Incomplete):
    """The binomial distribution: (k, n, p, loc)."""

    shapes: ClassVar[dict[str, Domain]] = {"n": _is_count, "p": _is_probability}
    _is_upper = True

    def _most(self, *shapes: Tensor) -> Tensor:
        return shapes[0]

    def _mass(self, k: Tensor, n: Tensor, p: Tensor) -> _Mass:
        n = _count(n)
        ways = where((k == 0) | (k == n), 0, -log1p(n) - special.betaln(n - k + 1, k + 1))
        return _Mass(ways, p, k, n - k)

    def _integral(self, k: Tensor, n: Tensor, p: Tensor) -> tuple[Tensor, ...]:
        return k + 1, maximum(_count(n) - k, 1), p


class NegativeBinomial(Discrete, Incomplete):
    """The number of failures before the nth success: (k, n, p, loc). n need not be whole."""

    shapes: ClassVar[dict[str, Domain]] = {"n": positive, "p": lambda p: (p > 0) & (p <= 1)}

    def _mass(self, k: Tensor, n: Tensor, p: Tensor) -> _Mass:
        return _Mass(where(k == 0, 0, -log(n + k) - special.betaln(n, k + 1)), p, n, k)

    def _integral(self, k: Tensor, n: Tensor, p: Tensor) -> tuple[Tensor, ...]:
        return n, k + 1, p


class Poisson(Discrete, Incomplete):
    """The Poisson distribution: (k, mu, loc)."""

    shapes: ClassVar[dict[str, Domain]] = {"mu": lambda mu: mu >= 0}
    _is_upper = True

    def _mass(self, k: Tensor, mu: Tensor) -> _Mass:
        # A rate that has overflowed gives every count a probability of 0, and not inf - inf.
        return _Mass(-mu - special.gammaln(k + 1), where(mu == math.inf, 1, mu), k)

    def _integral(self, k: Tensor, mu: Tensor) -> tuple[Tensor, ...]:
        return k + 1, mu


bernoulli, binom, nbinom, poisson = Bernoulli(), Binomial(), NegativeBinomial(), Poisson()
