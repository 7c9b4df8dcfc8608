"""The special functions that densities use are native, and as accurate as SciPy's."""

import math

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose

import tinygrad_nn as tn
from tinygrad_nn import special, stats

RNG = np.random.default_rng(0)
SIZES = np.r_[10 ** RNG.uniform(-30, 30, 500), RNG.uniform(0, 40, 2000), np.arange(0, 12, 0.5)]
NEAR = np.add.outer([0.5, 1, 2], [-1e-3, -1e-6, 1e-6, 1e-3]).ravel()
POINTS = np.r_[SIZES, NEAR, -SIZES[SIZES < 1e4], math.inf, -math.inf, math.nan]


def is_native(compiled):
    return not compiled._variants[0].program.has_calls


def gammaln(x):
    """SciPy's loses digits beside the zeros at 1 and 2, so there digamma is integrated."""
    zero, (nodes, weights) = np.clip(np.rint(x), 1, 2), np.polynomial.legendre.leggauss(12)
    half = (x - zero) / 2
    area = half * (weights @ scipy.special.digamma(zero + half * (nodes[:, None] + 1)))
    return np.where(abs(half) < 0.15, area, scipy.special.gammaln(x))


def digamma(x):
    """SciPy's loses digits just above a pole, so the reflection is made here."""
    reflected = scipy.special.digamma(1 - x) - np.pi / np.tan(np.pi * (x - np.rint(x)))
    return np.where((x < 0) & (x != np.rint(x)), reflected, scipy.special.digamma(x))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "name", ["gammaln", "digamma", "trigamma", "erf", "erfc", "erfcx", "ndtr", "log_ndtr", "logit"]
)
def test_values_over_the_whole_line(name, dtype):
    def function(module):
        return (lambda x: module.polygamma(1, x)) if name == "trigamma" else getattr(module, name)

    x, compiled = POINTS.astype(dtype), tn.jit(function(special))
    with np.errstate(all="ignore"):
        reference = {"gammaln": gammaln, "digamma": digamma}.get(name, function(scipy.special))
        expected = reference(x.astype(float)).astype(dtype)
    found = compiled(x).data
    assert is_native(compiled)
    assert found.dtype == dtype
    # Where a function passes through 0 at an irrational point, only the absolute error is small.
    crosses = (name == "digamma") | ((name == "gammaln") & (x < -2))
    # SciPy rounds x² in a normal tail, which costs it up to 1,500 units in the last place.
    is_tail = name in ("erfc", "erfcx", "ndtr", "log_ndtr")
    rtol = 1.2e-7 if dtype == np.float32 else 4e-13 if is_tail else 2e-14
    assert_allclose(found[crosses], expected[crosses], rtol=rtol, atol=2e-14)
    assert_allclose(found[~crosses], expected[~crosses], rtol=rtol, atol=np.finfo(dtype).tiny)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_density_is_native_with_its_gradient(dtype):
    def total(p, k):
        a, b, x = p
        terms = [
            stats.norm.logpdf(x, a, b), stats.norm.logcdf(x, a, b), stats.norm.sf(x, a, b),
            stats.t.logpdf(x, a, b), stats.gamma.pdf(x, a), stats.chi2.logpdf(x, a),
            stats.beta.logpdf(x, a, b), stats.expon.logpdf(x, 0, b), stats.laplace.logpdf(x, a),
            stats.poisson.logpmf(k, a), stats.nbinom.logpmf(k, a, x), stats.binom.logpmf(k, 20, x),
            stats.bernoulli.logpmf(k > 0, x), stats.dirichlet.logpdf(x[None], p[:2]),
        ]  # fmt: skip
        return sum(term.sum() for term in terms)

    both, arguments = tn.value_and_grad(total), (np.array([2.5, 1.5, 0.3], dtype), np.arange(15))
    compiled = tn.jit(both)
    for found, expected in zip(compiled(*arguments), both(*arguments), strict=True):
        assert_allclose(found.numpy(), expected.numpy(), 100 * np.finfo(dtype).eps, strict=True)
    assert is_native(compiled)
