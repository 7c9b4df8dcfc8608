"""Extremes, kinks, ties and unused NaNs. A RuntimeWarning fails a test unless it is expected."""

import itertools
import math

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.autograd.tools import assert_close, assert_equal, gradients
from tinygrad_nn import Tensor, Value
from tinygrad_nn.autograd import ops
from tinygrad_nn.nn import functional as F

INF, NAN = math.inf, math.nan
DTYPES = pytest.mark.parametrize("dtype", [np.float64, np.float32])


@DTYPES
@pytest.mark.parametrize(
    ("function", "values", "slopes"),
    [
        (tn.sigmoid, [0, 1], [0, 0]),
        (tn.tanh, [-1, 1], [0, 0]),
        (tn.softplus, [0, 1000], [0, 1]),
        (tn.log_sigmoid, [-1000, 0], [1, 0]),
        (lambda x: tn.logaddexp(x, 0), [0, 1000], [0, 1]),
        (tn.softmax, [0, 1], [0, 0]),
        (tn.log_softmax, [-2000, 0], [1, -1]),
        (tn.logsumexp, 1000, [0, 1]),
    ],
)
def test_saturation(function, values, slopes, dtype):
    x = np.array([-1000, 1000], dtype)
    assert_equal(function(x), values)
    assert_equal(gradients(function, x), slopes)
    assert_equal(tn.hessian(lambda x: function(x).sum())(x), np.zeros((2, 2)))


def test_cross_entropy_of_extreme_logits():
    logits = [[1000, -1000, -INF]]
    assert F.cross_entropy(logits, [1]).item() == 2000
    assert_equal(gradients(lambda z: F.cross_entropy(z, [1]), logits), [[1, -1, 0]])


def test_binary_cross_entropy_of_a_saturated_neuron():
    z = Value([40.0])
    assert F.binary_cross_entropy_with_logits(z, [0]).item() == 40
    assert_equal(gradients(lambda z: F.binary_cross_entropy_with_logits(z, [0]), [40]), [1])
    with pytest.raises(ValueError, match="with_logits"):
        F.binary_cross_entropy(z.sigmoid(), [0]).backward()
    assert F.binary_cross_entropy(z.sigmoid(), [1]).item() == 0


def overwritten(x):
    out = x.log()
    out[0] = 0
    return out


@DTYPES
@pytest.mark.parametrize(
    ("function", "point", "expected"),
    [
        (lambda x: tn.where(x < 2, 3 * x, tn.sqrt(x - 2)), 0.5, 3),
        (lambda x: tn.where(x < 2, 3 * x, tn.sqrt(x - 2)), [0.5, 3], [3, 0.5]),
        (lambda x: tn.where(x > 0, x * x.log(), 0), [0, 1], [0, 1]),
        (lambda x: tn.where(x != 0, x.sin() / x, 1), [0, math.pi], [0, -1 / math.pi]),
        (lambda x: tn.where(x > 50, x, x.exp().log1p()), [1000, 0], [1, 0.5]),
        (lambda x: tn.where([[True], [False]], x / [[2], [0]], 0), [1, 1], [0.5, 0.5]),
        (lambda x: (x / [0, 4])[1], [3, 3], [0, 0.25]),
        (lambda x: (x / [0, 4])[[1, 1]], [3, 3], [0, 0.5]),
        (lambda x: (x / [0, 4])[1], 3, 0.25),
        (lambda x: x.sqrt()[x > 0], [-1, 4], [0, 0.25]),
        (lambda x: x.sqrt().reshape(2, 1).T.tanh()[0, 1], [-1, 1e4], [0, 0]),
        (lambda x: tn.stack([x.log(), x])[1], [0, -1], [1, 1]),
        (lambda x: tn.concatenate([x.log(), x])[1:], [0, 1], [1, 2]),
        (lambda x: x.sqrt().cumsum()[0], [4, -1], [0.25, 0]),
        (lambda x: x.sqrt().tril(), [[4, -1], [1, 1]], [[0.25, 0], [0.5, 0.5]]),
        (lambda x: x.log().clip(-100), [0, 2], [0, 0.5]),
        (overwritten, [0, 2], [0, 0.5]),
        (lambda x: x.relu().sqrt(), [-1, 4], [0, 0.25]),
        (lambda x: x.relu().sqrt(), -1, 0),
        (lambda x: x.maximum(0).sqrt(), [-1, 4], [0, 0.25]),
        (lambda x: (-x.minimum(0)).sqrt(), [1, -4], [0, -0.25]),
    ],
)
def test_an_unused_nan_stays_out(function, point, expected, dtype):
    with np.errstate(all="ignore"):  # the forward pass warns, as NumPy's does
        assert_close(gradients(function, np.array(point, dtype)), expected, 1e-6)


@pytest.mark.parametrize("bad", [NAN, -INF])
@pytest.mark.parametrize(
    "by_row",
    [
        *(
            lambda x, name=name: getattr(tn, name)(x, axis=1)
            for name in [
                "sum",
                "mean",
                "prod",
                "max",
                "min",
                "var",
                "std",
                "norm",
                "logsumexp",
                "softmax",
                "log_softmax",
            ]
        ),
        lambda x: x.max(1, keepdims=True),
        lambda x: x.softmax(1)[:, 0],
        lambda x: ops.cross_entropy(x, np.zeros(len(x), int)),
    ],
)
def test_an_unused_row_gets_no_gradient(by_row, bad):
    good = [1.0, 2.0, 4.0]
    with np.errstate(all="ignore"):
        found = gradients(lambda x: by_row(x * abs(x))[0] ** 2, [good, [bad] * 3])
    (expected,) = gradients(lambda x: by_row(x * abs(x))[0] ** 2, [good])
    assert_equal(found, [expected, [0, 0, 0]])


def test_logsumexp_of_an_empty_row():
    x = [[0, 0], [-INF, -INF]]
    assert_equal(tn.logsumexp(x, 1), [math.log(2), -INF])
    assert_equal(gradients(lambda x: x.logsumexp(1)[0], x), [[0.5, 0.5], [0, 0]])
    assert_equal(gradients(lambda x: x.logsumexp(1).logsumexp(), x), [[0.5, 0.5], [0, 0]])
    assert_equal(tn.logsumexp(np.zeros((2, 0)), 1), [-INF, -INF])
    assert gradients(tn.logaddexp, -INF, -INF) == [0.5, 0.5]


def test_an_unused_nan_stays_out_of_higher_derivatives():
    def f(x):
        return tn.where(x < 2, x**3, tn.sqrt(x - 2)).sum()

    with np.errstate(all="ignore"):
        assert_equal(tn.hessian(f)([0.5, 3]), [[3, 0], [0, -0.25]])
        assert tn.grad(tn.grad(tn.grad(f)))(0.5).item() == 6
        assert tn.jvp(f, 0.5, 1.0)[1].item() == 0.75
    assert_equal(tn.jacobian(tn.sqrt)([0, 4]), [[INF, 0], [0, 0.25]])


def test_many_averages_do_not_make_a_used_element_look_unused():
    def f(x):
        y = x.sin()
        for _ in range(160):  # 2 ** -160 is 0 in float32
            y = 2 * tn.stack([y, tn.zeros_like(y)]).mean(0)
        return y[0]

    assert_equal(gradients(f, np.zeros(2, np.float32)), [1, 0])


@pytest.mark.parametrize(
    ("function", "point"),
    [
        (lambda x: x.sqrt() ** 2, 0),
        (lambda x: (x.sqrt() ** 2)[0], [0, 1]),
        (lambda x: tn.where(True, x.sqrt() * x.sqrt(), 0), 0),
        (lambda x: x.sqrt()[0] * 0, [-1, 1]),
        (lambda x: x.sqrt().softmax()[1], [-1, 1]),
        (lambda x: (x.sqrt() @ np.eye(2))[1], [-1, 1]),
        (lambda y: (-2.0) ** y, 2),
    ],
)
def test_a_nan_that_was_used_is_not_hidden(function, point):
    with np.errstate(all="ignore"):
        assert np.isnan(gradients(function, point).flat[0])


@pytest.mark.parametrize(
    ("function", "point", "expected"),
    [
        (lambda x: x**0, 0, 0),
        (lambda x: x ** np.zeros(1, np.uint8), [0, 2], [0, 0]),
        (lambda x: x ** np.arange(3), 0, 1),
        (lambda y: 0**y, 2, 0),
        (lambda x: x**2.0, -3, -6),
        (lambda x: x ** Tensor(3.0), -2, 12),
        (lambda x: x**1, 0, 1),
        (tn.abs, 0, 0),
        (tn.relu, 0, 0),
        (tn.step, 0, 0),
        (lambda x: tn.leaky_relu(x, 0.25), 0, 0.25),
        (lambda x: tn.leaky_relu(x, -1), 0, 0),
        (lambda x: tn.leaky_relu(x, 2), 0, 1),
        (lambda x: x.clip(0, 1), [0, 0.5, 1], [0, 1, 0]),
        (lambda x: tn.hypot(x[0], x[1]), [0, 0], [0, 0]),
        (tn.std, [2, 2, 2], [0, 0, 0]),
        (tn.std, [0.1] * 7, [0] * 7),
        (lambda x: x.std(1), [[2, 2], [1, 3]], [[0, 0], [-0.5, 0.5]]),
        (tn.prod, [3, 0, 5], [0, 15, 0]),
        (tn.prod, [0, 0, 5], [0, 0, 0]),
        (lambda x: tn.maximum(x, x), 2, 1),
        (lambda x: tn.minimum(x, x), 2, 1),
        (lambda x: tn.maximum(x, 2), 2, 0.5),
        (tn.max, [4, 4, 1], [0.5, 0.5, 0]),
        (lambda x: x.min(0), [[1, 1], [1, 2]], [[0.5, 1], [0.5, 0]]),
        (lambda x: x[[0, 0, 1]], [1, 2, 3], [2, 1, 0]),
        (lambda x: tn.sort(x)[0], [1, 1], [1, 0]),
        (tn.det, [[1, 2], [2, 4]], [[4, -2], [-2, 1]]),
        (tn.det, [[0, 0], [0, 0]], [[0, 0], [0, 0]]),
    ],
)
def test_kinks_ties_and_zeros(function, point, expected):
    assert_close(gradients(function, point), expected, 1e-14)


def test_a_tensor_to_the_power_of_a_tensor():
    assert gradients(tn.power, 3, 2) == pytest.approx([6, 9.8875106])


@pytest.mark.parametrize("order", [None, 1, 2, 3, 0.5, INF])
def test_a_norm_at_zero(order):
    assert_equal(tn.norm([0, 0], order), 0)
    assert_equal(gradients(lambda x: x.norm(order), [0, 0]), [0, 0])


@pytest.mark.parametrize("order", [2, 3, 50])
@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_a_norm_whose_powers_would_not_fit(order, scale):
    x = np.float32([3 * scale, 4 * scale])
    size = np.linalg.norm([3, 4], order)
    assert_close(tn.norm(x, order) / scale, size, 1e-6)
    assert_close(
        gradients(lambda x: x.norm(order), x), (np.array([3, 4]) / size) ** (order - 1), 1e-5
    )


def test_the_norm_of_nothing_and_of_infinity():
    assert_equal(tn.norm(np.zeros((2, 0)), axis=1), [0, 0])
    assert_equal(tn.norm([1, INF]), INF)


@pytest.mark.parametrize(
    ("function", "point", "slope"),
    [
        (tn.expm1, -40, math.exp(-40)),
        (tn.arcsinh, 1e200, 1e-200),
        (tn.arccosh, 1e200, 1e-200),
        (lambda y: tn.arctan2(y, 1e-200), 1e-200, 5e199),
        (lambda x: tn.hypot(x, 4e200), 3e200, 0.6),
        (lambda x: 1e200 / x, 1e200, -1e-200),
        (tn.softplus, -40, math.exp(-40)),
    ],
)
def test_slopes_far_from_one(function, point, slope):
    assert gradients(function, point) / slope == pytest.approx(1, rel=1e-12)


@pytest.mark.parametrize(
    "function",
    [
        tn.relu,
        tn.leaky_relu,
        tn.abs,
        tn.max,
        lambda x: tn.clip(x, 0, 1),
        lambda x: tn.maximum(0, x),
    ],
)
def test_a_nan_is_not_swallowed(function):
    assert tn.isnan(function(Value(NAN)))


def test_second_derivatives_at_zeros():
    assert_equal(tn.hessian(tn.prod)([3, 0, 0]), [[0, 0, 0], [0, 0, 3], [0, 3, 0]])
    assert [tn.grad(tn.grad(lambda x, n=n: x**n))(0).item() for n in range(4)] == [0, 0, 2, 0]


def test_the_second_derivative_of_det_is_right():
    expected = tn.hessian(lambda a: a[0, 0] * a[1, 1] - a[0, 1] * a[1, 0])(np.eye(2)).numpy()
    for matrix in ([[1, 2], [3, 4]], [[1e-9, 0], [0, 1e9]], [[1, 1], [1, 1 + 1e-13]]):
        assert_close(tn.hessian(tn.det)(matrix), expected, 1e-9)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_narrow_floats_stay_narrow(dtype):
    x = Tensor([1, 2], requires_grad=True, dtype=dtype)
    y = (x * 2.0 + 1).mean()
    y.backward()
    assert y.dtype == x.grad.dtype == dtype
    (x * np.ones(2)).sum().backward()  # the product is float64, as in NumPy
    assert x.grad.dtype == dtype
    assert_equal(x.grad, [2, 2])
    assert (
        tn.hessian(lambda x: (x**3).sum())(x).dtype == tn.jvp(tn.exp, x, [1, 1])[1].dtype == dtype
    )


def test_the_mean_of_many_half_precision_numbers():
    assert tn.mean(np.full(1000, 100, np.float16)).item() == 100


@DTYPES
def test_choosing_zero_is_exact(dtype):
    a = np.array([[NAN, INF, -1.5, -0.0], [NAN, -INF, 2.5, 1e-40]], dtype).T
    for condition in ([True, False], [False, True], True, [[True], [False], [False], [True]]):
        found = tn.where(condition, a, 0).numpy()
        assert found.tobytes() == np.where(condition, a, 0).tobytes()


@pytest.mark.parametrize("cone", [tn.norm, tn.std, lambda x: tn.hypot(x[0], x[1])])
def test_a_second_derivative_at_the_tip_of_a_cone_is_not_passed_off_as_zero(cone):
    assert tn.hessian(lambda x: cone(x) ** 2)([0, 0]).isnan().diagonal().all()
    assert tn.jvp(cone, [0, 0], [1, 2])[1].item() == 0


def test_the_tip_of_an_unused_cone_stays_out_of_second_derivatives():
    def energy(x):
        return ((x[:, None] - x)[..., None].norm(axis=-1) ** 2).triu(1).sum()

    assert_close(tn.hessian(energy)([0, 3]), [[2, -2], [-2, 2]], 1e-15)


@pytest.mark.parametrize(("dtype", "rows"), [(np.float16, 5000), (np.float32, 300_000)])
def test_the_gradient_of_a_bias_over_many_rows(dtype, rows):
    data = np.full((rows, 2), 0.1, dtype)
    found = gradients(lambda b: ((data + b) * 0.1).astype(float), np.zeros(2, dtype))
    assert found.dtype == dtype
    assert_close(found / rows, [dtype(0.1)] * 2, np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("other", [0, -0.0, 2.5, np.nan, "array", "row", "integers"])
def test_choosing_among_many_elements_gives_numpys_very_bits(dtype, other):
    rng = np.random.default_rng(0)
    a, array = rng.choice([1.5, -0.0, np.inf, np.nan], (2, 90, 70)).astype(dtype)
    b = {"array": array, "row": array[0], "integers": np.arange(70)}.get(other, other)
    condition = rng.random((90, 70)) < 0.5
    for first, second in ((a, b), (b, a)):
        chosen, expected = tn.where(condition, first, second), np.where(condition, first, second)
        assert (chosen.dtype, chosen.numpy().tobytes()) == (expected.dtype, expected.tobytes())


def test_a_product_with_a_lone_zero_keeps_its_nans():
    assert (Tensor([[0.0]]) @ Tensor([[np.nan, np.nan]])).isnan().all()


@pytest.mark.parametrize(("rows", "nin", "nout"), [*itertools.product((1, 2), repeat=3)])
def test_a_layer_of_any_size_keeps_nans_that_meet_zeros(rows, nin, nout):
    for first, second in [(0.0, np.nan), (np.nan, 0.0)]:
        x, weight = Value(np.full((rows, nin), first)), Value(np.full((nout, nin), second))
        z = F.linear(x, weight)
        z.backward(np.zeros(z.shape))
        assert z.isnan().all()
        assert (weight if second == 0 else x).grad.isnan().all()
