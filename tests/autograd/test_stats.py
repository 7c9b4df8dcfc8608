"""Distributions against SciPy's, within the support, at its edges and beyond."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from numpy.testing import assert_allclose

import tinygrad_nn as tn
from tinygrad_nn import stats

INF, NAN = math.inf, math.nan
X = np.array([-INF, -40, -1, 0, 1e-12, 0.3, 0.5, 1, 2, 2.5, 5, 6, 40, 300, INF, NAN])
SHAPES, CHANCES = [-1, 0, 0.4, 1, 2, 50, NAN], [-0.1, 0, 1e-9, 0.3, 1, 1.5]
GRIDS = {
    "norm": [], "laplace": [], "expon": [], "t": [[*SHAPES, 1e12, INF]], "gamma": [SHAPES],
    "chi2": [SHAPES], "beta": [SHAPES, SHAPES], "bernoulli": [CHANCES], "poisson": [SHAPES],
    "binom": [[-1, 0, 1, 5, 2.5, 300], CHANCES], "nbinom": [SHAPES, CHANCES],
}  # fmt: skip
USUAL = {
    "norm": (0.2, 1.5), "laplace": (0.2, 1.5), "expon": (0.2, 1.5), "t": (3.0, 0.2, 1.5),
    "gamma": (2.5, 0.0, 1.5), "chi2": (3.0, 0.0, 1.5), "beta": (2.5, 1.5, 0.0, 2.0),
    "bernoulli": (0.3,), "poisson": (2.5,), "binom": (0.3,), "nbinom": (2.5, 0.3),
}  # fmt: skip


def plain_name(name):
    return "pdf" if hasattr(getattr(stats, name), "pdf") else "pmf"


@pytest.mark.parametrize("name", GRIDS)
def test_values_are_scipys(name):
    density = plain_name(name)
    places = [{}, {"loc": -1}] + [{"loc": 1, "scale": s} for s in (4, 0, -1) if density == "pdf"]
    x, *shapes = np.meshgrid(X, *GRIDS[name], sparse=True)
    ours, theirs = getattr(stats, name), getattr(scipy.stats, name)
    for place, method in itertools.product(places, ["log" + density, "cdf", "sf"]):
        with np.errstate(all="ignore"):
            expected = getattr(theirs, method)(x, *shapes, **place)
            if method.startswith("log"):  # SciPy has inf - inf at x = inf
                is_valid = ~np.isnan(theirs.cdf(0, *shapes, **place))
                expected = np.where(np.isinf(x) & is_valid, -INF, expected)
            elif density == "pmf":  # SciPy gives 0 or 1 at an infinity even for a bad parameter
                expected = np.where(np.isnan(theirs.pmf(0, *shapes, **place)), NAN, expected)
        found = getattr(ours, method)(x, *shapes, **place).data
        assert_allclose(found, expected, rtol=1e-11, atol=1e-13 * method.startswith("log"))
        if method.startswith("log"):
            found = getattr(ours, density)(x, *shapes, **place).data
            assert_allclose(found, np.exp(expected), rtol=1e-10)
        else:
            found = getattr(ours, "log" + method)(x, *shapes, **place).data
            assert_allclose(np.exp(found), expected, rtol=1e-10, atol=1e-300)


@pytest.mark.parametrize("name", USUAL)
@pytest.mark.parametrize("prefix", ["", "log"])
def test_points_outside_the_support_add_nothing_to_any_derivative(name, prefix):
    method = getattr(getattr(stats, name), prefix + plain_name(name))
    first = (5,) if name == "binom" else ()
    outside = [x for x in X[:-1] if stats_is_zero(name, x, first)]

    def total(points):
        return lambda parameters: method(points, *first, *parameters).sum()

    point, mixed = np.array(USUAL[name]), total([1, *outside])
    tn.gradcheck(total([1]), point, order=2)
    for transform in [tn.grad, tn.hessian, lambda f: lambda p: tn.jvp(f, p, p)[1]]:
        expected = transform(total([1]))(point).data
        assert np.isfinite(expected).all()
        assert_allclose(transform(mixed)(point).data, expected, rtol=1e-13)
    expected = tn.grad(mixed)(point).data
    assert_allclose(tn.vmap(tn.grad(mixed))(np.stack([point] * 2)).data, [expected] * 2)
    assert_allclose(tn.jit(tn.grad(mixed))(point).data, expected, rtol=1e-12)


def stats_is_zero(name, x, first):
    theirs = getattr(getattr(scipy.stats, name), "log" + plain_name(name))
    return math.isinf(x) or theirs(x, *first, *USUAL[name]) == -INF


@pytest.mark.parametrize(
    ("f", "x", "slope"),
    [
        (lambda mu: stats.poisson.logpmf(0, mu), 0.0, -1),
        (lambda mu: stats.poisson.pmf(1, mu), 0.0, 1),
        (lambda mu: stats.poisson.cdf(0, mu), 0.0, -1),
        (lambda p: stats.bernoulli.logpmf(1, p), 1.0, 1),
        (lambda p: stats.binom.logpmf(0, 5, p), 0.0, -5),
        (lambda p: stats.binom.pmf(4, 5, p), 1.0, -5),
        (lambda p: stats.nbinom.logpmf(0, 3, p), 1.0, 3),
        (lambda s: stats.gamma.logpdf(0, 1, scale=s), 2.0, -0.5),
        (lambda x: stats.beta.logpdf(x, 1, 3), 0.0, -2),
        (stats.laplace.cdf, 0.0, 0.5),
        (stats.laplace.logcdf, -1e4, 1),
        (stats.norm.logsf, 1e8, -1e8),
        (lambda x: stats.t.logpdf(x, 3), 1e200, -4e-200),
        (lambda x: stats.t.logpdf(x, INF), 2.0, -2),
    ],
)
def test_slopes_at_the_edges(f, x, slope):
    assert_allclose(tn.grad(f)(x).item(), slope, rtol=1e-12)


@pytest.mark.parametrize(
    "f",
    [
        lambda k: stats.poisson.logpmf(k, 2),
        lambda n: stats.binom.pmf(1, n, 0.5),
        lambda a: stats.gamma.cdf(1, a),
        lambda df: stats.t.logsf(1, df),
    ],
)
def test_a_parameter_with_no_derivative_raises(f):
    for run in [tn.grad(f), tn.jit(tn.grad(f)), lambda x: tn.jvp(f, x, 1.0)]:
        with pytest.raises(NotImplementedError, match="no derivative"):
            run(np.float64(2))


def test_float32_stays_and_keeps_its_digits():
    found = stats.poisson.logpmf(np.array([100_000]), np.float32(100_100))
    assert found.dtype == np.float32
    assert_allclose(found.data, scipy.stats.poisson.logpmf([100_000], 100_100), rtol=2e-7)


def test_keywords_frozen_forms_and_tables():
    expected = scipy.stats.t.logpdf([1, 2], 3, scale=2)
    assert_allclose(stats.t.logpdf(pd.Series([1, 2]), scale=2, df=3).data, expected)
    assert_allclose(stats.t(3, scale=2).logpdf([1, 2]).data, expected)
    assert_allclose(stats.poisson.cdf(k=0, mu=2).data, math.exp(-2))
    assert_allclose(stats.poisson.pmf(np.uint8([0, 255]), 9, 1).data[0], 0)
    with pytest.raises(TypeError, match=r"'df'.*\(x, df, loc=0, scale=1\)"):
        stats.t.logpdf(1.0)


COV = [[2, 0.5], [0.5, 1]]


@pytest.mark.parametrize(
    "arguments",
    [
        (0.5,), ([1, 2, 3],), ([1, 2, 3], 1, 4), ([1, 2], [0, 1], 3), ([1, 2], None, COV),
        ([[1, 2]], [0, 1], [2, 3]), (np.ones((3, 4, 2)), [0, 1], COV), ([1, 2], [0], [[2]]),
    ],
)  # fmt: skip
def test_the_multivariate_normal_takes_scipys_shapes(arguments):
    expected = scipy.stats.multivariate_normal.logpdf(*arguments)
    assert_allclose(stats.multivariate_normal.logpdf(*arguments).numpy(), expected, strict=True)


def test_a_far_or_impossible_vector_has_density_0():
    normal = tn.value_and_grad(lambda m: stats.multivariate_normal(m, COV).pdf([INF, 1]))
    assert [part.tolist() for part in normal([0.0, 0.0])] == [0, [0, 0]]
    x = np.array([[0.2, 0.8], [0, 1], [-0.5, 1.5], [0.5, 0.6]]).T
    expected = [scipy.stats.dirichlet.pdf(x[:, 0], [2, 3]), 0, 0, 0]
    assert_allclose(stats.dirichlet.pdf(x, [2, 3]).data, expected)
    assert_allclose(stats.dirichlet.pdf(x.astype("float32"), [2, 3]).data, expected, rtol=1e-6)
    slope = tn.grad(lambda alpha, x: stats.dirichlet.logpdf(x, alpha).sum())
    assert_allclose(slope([2, 3], x).data, slope([2, 3], x[:, 0]).data)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: stats.multivariate_normal.pdf([1, 2, 3], [0, 0], COV), "should be"),
        (lambda: stats.multivariate_normal.pdf([1, 2], [0, 0], [1, -1]), "must be positive"),
        (lambda: stats.multivariate_normal.pdf([1, 2], None, [[1, 2], [2, 1]]), "definite"),
        (lambda: stats.dirichlet.pdf(np.ones((5, 2)) / 2, [1, 1]), "first axis"),
        (lambda: stats.dirichlet.pdf([0.5, 0.5], [1, 0]), "must be positive"),
    ],
)
def test_bad_vectors_are_refused(call, words):
    with pytest.raises(ValueError, match=words):
        call()


@pytest.mark.parametrize("rank", [2, 3])
def test_a_normal_distribution_within_a_subspace(rank):
    factor = np.array([[1.0, 0.5, 0], [0, 2, 0.3], [1, -1, 1]])[:, :rank]
    z = np.array([0.3, -1.0, 0.2])[:rank]
    x, cov = np.stack([factor @ z, np.ones(3)]), factor @ factor.T
    found = tn.stats.multivariate_normal(np.zeros(3), cov, allow_singular=True).logpdf(x)
    assert_allclose(
        found.numpy(), scipy.stats.multivariate_normal.logpdf(x, np.zeros(3), cov, True), 1e-12
    )
    assert tn.gradcheck(
        lambda f, z: tn.stats.multivariate_normal.pdf(f @ z, None, f @ f.T, True), factor, z
    )


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [  # from closed forms, or by quadrature in 40 digits
        (lambda x: stats.gamma.logsf(x, 2), 1000.0, math.log(1001) - 1000),
        (lambda x: stats.chi2.logcdf(x, 600), 2.0, -1415.9025221917655),
        (lambda x: stats.gamma.logcdf(x, 1e6), 970000.0, -463.5286955602542),
        (lambda x: stats.beta.logcdf(x, 500, 3), 0.1, -1139.7607649310025),
        (lambda x: stats.beta.logsf(x, 2, 1e8), 1e-5, -993.0962452540184),
        (lambda x: stats.t.logsf(x, 3), 1e200, -1381.4533323573828),
        (lambda x: stats.t.logcdf(x, 1e6), -40.0, -803.968324750342),
        (lambda x: stats.t.logcdf(x, 2e10), -40.0, -804.608409973768),
        (lambda mu: stats.poisson.logcdf(0, mu), 2000.0, -2000),
        (lambda p: stats.binom.logsf(1999, 2000, p), 0.5, -2000 * math.log(2)),
        (lambda p: stats.nbinom.logcdf(0, 2000, p), 0.5, -2000 * math.log(2)),
    ],
)
def test_the_logarithm_of_a_tail_that_underflows(f, x, expected):
    value, slope = tn.value_and_grad(f)(x)
    assert_allclose(value.item(), expected, 1e-10)
    assert_allclose(slope.item() * x, (f(x * 1.000001) - f(x * 0.999999)).item() / 2e-6, 1e-6)
