"""Special functions at their edges and extremes. The records cover the ordinary values."""

import math
import subprocess
import sys

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose

import tinygrad_nn as tn
from tinygrad_nn import special

INF = math.inf
POINTS = np.array([-INF, -1e300, -50.5, -2, -0.3, 0, 1e-300, 0.5, 1, 2, 30, 1e5, INF, math.nan])
UFUNCS = [n for n in special.__all__ if isinstance(getattr(scipy.special, n), np.ufunc)]


def derivative(f, x, order=1):
    for _ in range(order):
        f = tn.grad(f)
    return f(x).item()


@pytest.mark.parametrize("name", UFUNCS)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_scipys_own_ufuncs_take_tensors_and_keep_their_values(name):
    theirs = getattr(scipy.special, name)
    firsts = np.array([0, 0.5, 1, 3, 40])[:, None]
    arguments = [firsts, 2.5][: theirs.nin - 1]
    points = POINTS[abs(POINTS) < 1e5] if name == "betaln" else POINTS  # beyond, ours is closer
    found = theirs(*arguments, tn.Value(points))
    assert found.requires_grad
    assert_allclose(found.data, theirs(*arguments, points), rtol=1e-10, atol=1e-300)
    assert theirs(*[2] * (theirs.nin - 1), tn.Tensor([0.5], dtype="float32")).dtype == np.float32


def test_another_ufunc_of_the_same_name_is_not_taken_for_scipys():
    assert special.in_place_of(math.erf) is None
    with pytest.raises(TypeError, match="airy"):
        scipy.special.airy(tn.Value(1.0))


@pytest.mark.parametrize(
    ("f", "x", "slopes"),
    [
        (lambda y: special.xlogy(0, y), 0.0, [0, 0]),
        (lambda y: special.xlog1py(0, y), -1.0, [0, 0]),
        (lambda x: tn.grad(special.xlogy, 1)(x, 4.0), 0.0, [0.25, 0]),
        (special.log_ndtr, -1e4, [1e4 + 1e-4, -1 + 1e-8, 2e-12 - 24e-20]),
        (special.log_ndtr, -1e200, [1e200, -1]),
        (special.log_ndtr, 50.0, [0, 0, 0]),
        (special.log_ndtr, INF, [0, 0]),
        (special.erfcx, 1e8, [-1e-16 / math.sqrt(math.pi)]),
        (lambda b: special.beta(-0.5, b), 0.5, [-2 * math.pi]),
        (special.erf, INF, [0]),
        (special.j0, 0.0, [0, -1 / 2, 0, 3 / 8]),
        (special.j1, 0.0, [1 / 2, 0, -3 / 8]),
        (special.i0, 0.0, [0, 1 / 2, 0, 3 / 8]),
        (special.i1, 0.0, [1 / 2, 0, 3 / 8]),
        (special.i1e, 0.0, [1 / 2]),
        (lambda x: special.jv(2, x), 0.0, [0, 1 / 4, 0]),
        (lambda x: special.ive(0, x), 0.0, [0]),
        (lambda x: special.ive(1, x), 0.0, [1 / 2]),
        (special.y1, 0.0, [INF]),
        (special.k1, 0.0, [-INF]),
        (special.k0e, 0.0, [-INF]),
        (lambda x: special.gammainc(1, x), 0.0, [1, -1]),
        (lambda x: special.gammainc(2, x), 0.0, [0, 1, -2]),
        (lambda x: special.gammainc(2, x), INF, [0]),
        (lambda x: special.betainc(2, 1, x), 0.0, [0, 2]),
        (lambda x: special.betainc(2, 1, x), 1.0, [2, 2]),
        (lambda t: special.stdtr(3, t), INF, [0]),
        (lambda b: special.logsumexp([1.0, 2.0], b=tn.stack([b, 1.0])), 0.0, [1 / math.e]),
    ],
)
def test_slopes_where_the_textbook_formula_is_nan(f, x, slopes):
    found = [derivative(f, x, order + 1) for order in range(len(slopes))]
    assert_allclose(found, slopes, rtol=1e-10)


def test_float32_slopes_do_not_cancel():
    for f, x in [(special.i0e, 1e4), (lambda x: special.gammainc(1e4, x), 1e4)]:
        assert_allclose(derivative(f, np.float32(x)), derivative(f, x), rtol=1e-6)


def test_betaln_keeps_its_digits_for_a_large_argument():
    a = 10.0 ** np.arange(1, 16)
    assert_allclose(special.betaln(a, 2).data, -np.log(a) - np.log1p(a), rtol=1e-14)
    slope = tn.grad(lambda a: special.betaln(a, 2).sum())(a)
    assert_allclose(slope.data, -1 / a - 1 / (a + 1), rtol=1e-13)


@pytest.mark.parametrize(
    "f",
    [
        *(lambda v, n=n: getattr(special, n)(v, 0.5) for n in ["jv", "yn", "kn", "ive", "stdtr"]),
        lambda n: special.polygamma(n, 0.5),
        lambda a: special.gammainc(a, 0.5),
        lambda b: special.betainc(1, b, 0.5),
    ],
)
def test_a_parameter_with_no_derivative_raises(f):
    for run in [tn.grad(f), lambda x: tn.jvp(f, x, 1.0), lambda x: f(tn.Value(x)).backward()]:
        with pytest.raises(NotImplementedError, match=r"no derivative by .*detach"):
            run(2.0)


@pytest.mark.parametrize("axis", [None, 0, -1])
@pytest.mark.parametrize("keepdims", [False, True])
def test_logsumexp_takes_scipys_arguments(axis, keepdims):
    a, b = [[1000.0, 1, 2], [-5, 3, -INF]], [[0, -2, 0.5], [1, 0, 1]]
    expected = scipy.special.logsumexp(a, axis, b, keepdims, True)
    for found, wanted in zip(special.logsumexp(a, axis, b, keepdims, True), expected, strict=True):
        assert_allclose(found.numpy(), wanted, strict=True)


def test_logsumexp_with_no_weight_is_minus_infinity_and_passes_back_nothing():
    value, slope = tn.value_and_grad(lambda a: special.logsumexp(a, b=[0, 0]))([1.0, 900.0])
    assert (value.item(), slope.tolist()) == (-INF, [0, 0])


def test_integers_lists_and_orders_by_element():
    assert_allclose(special.gamma([1, 5]).data, [1, 24])
    orders = np.arange(4)
    assert_allclose(special.polygamma(orders, 2).data, scipy.special.polygamma(orders, 2))
    assert special.xlogy(orders, tn.ones(4, dtype="float32")).dtype == np.float32


def test_multigammaln_refuses_what_scipy_refuses():
    with pytest.raises(ValueError, match=r"= 1\.0, but one is 0\.5"):
        special.multigammaln([2, 0.5], 3)
    with pytest.raises(ValueError, match="whole number"):
        special.multigammaln(2, 1.5)


def test_scipy_is_needed_only_for_its_values():
    code = (
        "import sys; sys.modules['scipy'] = None; import tinygrad_nn as tn;"
        "print(tn.stats.norm.cdf(0.0).item() > 0.4); tn.special.gammaln(1.0)"
    )
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert run.stdout == "True\n"
    assert "tn.special needs scipy" in run.stderr
