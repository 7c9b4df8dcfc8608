"""The corners of the composed functions, other libraries' types, and the advice in errors."""

import math

import numpy as np
import pytest
import scipy.integrate
import scipy.linalg
import scipy.stats

import tinygrad_nn as tn
from tests.autograd.tools import assert_close, gradients
from tinygrad_nn import Value

M = np.array([[1.0, 4.0, 2.0, 0.0], [3.0, -2.0, 5.0, 7.0], [0.5, 0.0, 6.0, -1.0]])
ODD = np.array([1.0, np.nan, np.inf, -np.inf, 0.0])


@pytest.mark.filterwarnings("ignore:Arrays of 2-dimensional", "ignore:invalid value")
@pytest.mark.parametrize(
    "call",
    [
        "np.median(odd)", "np.median(odd[2:])", "np.median(m, ())", "np.median(m > 1, 1)",
        "np.fmax(odd, odd[::-1])", "np.fmin(np.nan, odd)", "np.nan_to_num(odd, posinf=9)",
        "np.logaddexp2(odd[2:], 2000)", "np.logaddexp2(m, m.astype(int))", "np.sinc(m)",
        "np.exp2(m.astype(int))", "np.deg2rad(m)", "np.rad2deg(m)", "np.cumprod(m.astype('i1'))",
        "np.linspace((m[0] + 9).astype('u1'), m[2].astype(bool).astype('u1'), 3)",
        "np.polyval((m[0] * 50).astype('u1'), 3)", "np.fabs(m.astype(int))",
        "np.linalg.norm(odd, 0)",
        "np.cumprod(m[:0], 0)", "np.cumprod(odd)", "np.block([m[0], 1])",
        "np.block([[[m]], [[m]]])", "np.cov(m[:2], dtype='f4')",
        "np.array_split(m, 5)[3]", "np.array_split(m, [1], 1)[1]", "np.hsplit(m[0], 2)[1]",
        "np.atleast_3d(m[0])", "np.atleast_3d(m[0, 0])", "np.rot90(m, 2)", "np.rot90(m, 4)",
        "np.rollaxis(m[None], 2, -2)", "np.meshgrid(m[0], m[:, 0], sparse=True)[1]",
        "np.meshgrid(m[0], [1, 2], indexing='ij')[0]", "np.meshgrid(m)[0]", "np.kron(m, 2)",
        "np.kron(m[0], m[None])",
        "np.select([m > 2, m > 0], [1, 2])", "np.select([m > 2], [m.astype('f4')], 0.5)",
        "np.gradient(m, 2, [0, 1, 3, 7])[1]", "np.gradient(m, edge_order=2)[0]",
        "np.gradient(m[:2], axis=0)", "np.gradient(odd[[0, 1, 4]])", "np.trapezoid(m, m, axis=0)",
        "np.trapezoid(m, [0, 1, 3], axis=0)", "np.trapezoid(m[0], m)", "np.trapezoid(m[:, :1])",
        "np.average(m, (1, 0), m.T)", "np.average(m, 0, [1, 2, 3], True)[1]",
        "np.average(m.astype(int), weights=m > 0)", "np.cov(m[0])", "np.cov(m[0], m[1], bias=True)",
        "np.cov(m, fweights=[1, 2, 0, 3], aweights=[1, 2, 3, 4], ddof=2)",
        "np.interp(m, [0, 2, 6], [1, 5, -1], -9, 9)", "np.interp(odd, [0, 1], [2, 3])",
        "np.interp(m, [5, 1, 2], [1, 5, -1], period=3.5)", "np.interp(m, [2], [3])",
        "np.interp(m, [0, 2, 2, 4, 4], [1, 2, 3, 4, 5])", "np.interp(m, [0, 1, 2, 3, 4], odd)",
        "np.polyval([1, 2, 3], m)", "np.polyval(m[0], 2)", "np.polyval([], m)",
        "np.convolve(m[0], m[1], 'same')", "np.convolve(m[:, 0], m[1], 'same')",
        "np.convolve(odd, [1, 2])", "np.convolve([1, 2], m[0].astype(int), 'valid')",
        "np.searchsorted(m[0], m, 'right', np.argsort(m[0]))", "np.einsum(m, [0, 1], [1])",
        "np.einsum(m, [27, 0])", "np.linalg.matrix_power(m[:, :3].astype(int), 3)",
        "np.linalg.cross(m[:, :3], m[0, :3])", "np.linalg.qr(m.T, 'complete').Q",
        "np.linalg.svd(m).Vh", "np.linalg.pinv(m, rtol=0.5)", "np.linalg.eigh(m[:, :3] > 1)[0]",
    ],
)  # fmt: skip
def test_the_value_and_dtype_are_numpys(call):
    expected = eval(call, {"np": np, "m": M, "odd": ODD})
    found = eval(call, {"np": np, "m": Value(M), "odd": Value(ODD)})
    np.testing.assert_allclose(
        found.numpy(), expected, rtol=1e-6 if "f4" in call else 1e-13, atol=1e-15, strict=True
    )


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("how", ["eager", "mapped", "compiled"])
def test_convolve_spreads_an_infinity_no_further_than_numpy_does(mode, how):
    def function(a, v):
        return tn.convolve(a, v, mode)

    def mapped(a, v):
        return tn.vmap(function)(a[None], v[None])[0]

    if how == "compiled":
        pytest.importorskip("llvmlite")
    run = tn.jit(function) if how == "compiled" else mapped if how == "mapped" else function
    for place in range(9):
        both = np.arange(1.0, 10)
        both[place] = np.inf
        a, v = both[:5], both[5:]
        np.testing.assert_array_equal(run(a, v).numpy(), np.convolve(a, v, mode))


@pytest.mark.parametrize(
    ("function", "point", "expected"),
    [
        (tn.cumprod, [2, 0, 3, 0], [1, 8, 0, 0]),
        (lambda x: tn.cumprod(x)[1], [2, 3, np.inf], [3, 2, 0]),
        (tn.sinc, [0, 1e-9], [0, -(np.pi**2) / 3e9]),
        (tn.grad(tn.sinc), 0, -(np.pi**2) / 3),
        (lambda x: tn.fmax(x[0], x[1]), [1, np.nan], [1, 0]),
        (tn.nan_to_num, ODD, [1, 0, 0, 0, 1]),
        (tn.median, [4, 1, 3, 2], [0, 0, 0.5, 0.5]),
        (lambda x: tn.interp(x, [0, 1, 2], [0, 2, 8]), [-1, 0, 1, 2, np.inf], [0, 2, 6, 6, 0]),
        (lambda x: tn.select([x > 0], [tn.sqrt(abs(x))], x), [0, 4], [1, 0.25]),
    ],
)
def test_gradients_at_zeros_and_nans(function, point, expected):
    assert_close(gradients(function, point), expected, 1e-15)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        ("tn.block([[m], m])", ValueError, "same depth"),
        ("tn.vsplit(m[0], 2)", ValueError, "2 or more axes"),
        ("tn.partition(m, 4)", ValueError, "out of bounds"),
        ("tn.average(m, 0, [1, -1, 0])", ZeroDivisionError, "add up to 0"),
        ("tn.average(m, weights=[1, 2, 3])", ValueError, "fit neither"),
        ("tn.cov(m, aweights=[1, 1, 1, -1])", ValueError, "cannot be -1"),
        ("tn.gradient(m, [0, 1], axis=0)", ValueError, "3 coordinates"),
        ("tn.interp(1, [0, 1], [1])", ValueError, "one length"),
        ("tn.cross(m, m)", ValueError, "length 2 or 3"),
        ("tn.einsum(m, [0, -1])", TypeError, "0 to 51"),
        ("tn.eigh(m)", np.linalg.LinAlgError, r"square.*\(3, 4\)"),
        ("m.norm('max')", ValueError, "no norm of order"),
        ("tn.cho_solve(m[:2, :2], m[0, :2])", TypeError, "pair"),
        ("tn.lstsq(m, m[0])", ValueError, "a row of b"),
    ],
)
def test_bad_arguments(call, error, words):
    with pytest.raises(error, match=words):
        eval(call, {"tn": tn, "m": Value(M)})


def test_another_librarys_type_gets_its_turn():
    class Theirs:
        def __array_ufunc__(self, *args, **kwargs):
            return "theirs"

        __array_function__ = __array_ufunc__

    t = Value([1.0])
    assert np.add(t, Theirs()) == np.exp(t, out=Theirs()) == "theirs"
    assert np.concatenate([t, Theirs()]) == np.add.outer(t, Theirs()) == "theirs"


def test_a_series_is_data():
    series = pytest.importorskip("pandas").Series([2.0, 3.0])
    assert_close(gradients(lambda t: np.multiply(t, series), [1, 1]), [2, 3], 0)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda k: np.array([[1, k], [k, 1]]), r"tn\.Tensor\(.*tn\.stack"),
        (math.exp, r"tn\.exp"),
        (lambda k: scipy.linalg.expm(k * np.eye(2)), r"Write tn\.linalg\.expm in place of scipy"),
        (lambda k: scipy.linalg.cho_solve((np.eye(1), True), k[None]), r"tn\.linalg\.cho_solve "),
        (lambda k: scipy.linalg.det([[1, k], [k, 1]]), r"tn\.linalg\.det "),
        (lambda k: scipy.linalg.logm(k * np.eye(2)), r"scipy\.linalg\.logm .*tn\.primitive"),
        (lambda k: scipy.stats.gumbel_r.logpdf(k), r"stats\.gumbel_r\.logpdf .*tn\.primitive"),
        (lambda k: scipy.stats.norm(0, 1).logpdf(k), r"stats\.norm\.logpdf"),
        (lambda k: scipy.stats.multivariate_normal.logpdf(k), r"multivariate_normal\.logpdf"),
        (lambda k: scipy.integrate.quad(lambda x: math.exp(k), 0, 1), r"tn\.exp"),
    ],
)
def test_a_conversion_names_its_cure(function, words):
    with pytest.raises(TypeError, match=words):
        function(Value(0.5))


def test_linspace_ends_just_where_it_is_told():
    start, stop = Value(-3.0), Value(0.1)  # in floats, (stop - start) + start > stop
    points = tn.linspace(start, stop, 3)
    points.sum().backward()
    assert (points[-1].item(), start.grad.item(), stop.grad.item()) == (0.1, 1.5, 1.5)


def test_the_largest_size_among_no_elements_is_0():
    assert tn.norm(np.zeros((0, 2)), np.inf, 0).tolist() == [0, 0]


def test_cross_takes_vectors_of_length_two():
    assert tn.cross([1, 2], [3, 4]).item() == -2
    assert tn.cross([1, 2], [3, 4, 5]).tolist() == [10, -5, -2]
