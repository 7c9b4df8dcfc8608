"""Densities and distribution functions, with the names and arguments of `scipy.stats`."""

from .continuous import beta, chi2, expon, gamma, laplace, norm, t
from .discrete import bernoulli, binom, nbinom, poisson
from .multivariate import dirichlet, multivariate_normal

__all__ = [
    "bernoulli", "beta", "binom", "chi2", "dirichlet", "expon", "gamma", "laplace",
    "multivariate_normal", "nbinom", "norm", "poisson", "t",
]  # fmt: skip
