"""Extremes, kinks, unused NaNs and bad labels, met by a program that was traced on tame values."""

import math

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.compiler.tools import assert_same, traces
from tinygrad_nn import nn, optim
from tinygrad_nn.nn import functional as F

INF, NAN = math.inf, math.nan
FAR = [-1000, 1000]
# The function, its input, its value, and the gradient of its sum.
CASES = {
    "sigmoid": (tn.sigmoid, FAR, [0, 1], [0, 0]),
    "tanh": (tn.tanh, FAR, [-1, 1], [0, 0]),
    "softplus": (tn.softplus, FAR, [0, 1000], [0, 1]),
    "log_sigmoid": (tn.log_sigmoid, FAR, [-1000, 0], [1, 0]),
    "logits": (lambda z: F.cross_entropy(z, [1]), [[1000, -1000, -INF]], 2000, [[1, -1, 0]]),
    "one logit": (lambda z: F.binary_cross_entropy_with_logits(z, [0]), [40], 40, [1]),
    "certainty": (lambda z: F.binary_cross_entropy(z.sigmoid(), [1]), [40], 0, [0]),
    "unused root": (lambda x: tn.where(x < 2, 3 * x, tn.sqrt(x - 2)), 0.5, 1.5, 3),
    "unused quotient": (lambda x: (x / np.array([0, 4], x.dtype))[1], [3, 3], 0.75, [0, 0.25]),
    "unused row": (
        lambda x: tn.logsumexp(x, 1)[1], [[-INF, -INF], [0, 0]], math.log(2), [[0, 0], [0.5, 0.5]]
    ),
    "honest nan": (lambda x: tn.sqrt(x) ** 2, 0, 0, NAN),
    "zeroth power": (lambda x: x**0, 0, 1, 0),
    "power of zero": (lambda y: 0**y, 2, 0, 0),
    "power": (lambda x: x[0] ** x[1], [3, 2], 9, [6, 9 * math.log(3)]),
    "negative base": (lambda a: a**2.0, -3, 9, -6),
    "norm": (tn.linalg.norm, [0, 0], 0, [0, 0]),
    "std": (tn.std, [2, 2, 2], 0, [0, 0, 0]),
    "prod": (tn.prod, [3, 0, 5], 0, [0, 15, 0]),
    "maximum": (lambda x: tn.maximum(x, x), 2, 2, 1),
    "max": (tn.max, [4, 4, 1], 4, [0.5, 0.5, 0]),
    "repeated index": (lambda x: x[[0, 0, 1]].sum(), [1, 2, 3], 4, [2, 1, 0]),
    "python numbers": (lambda x: (x * 2.0 + 1).mean(), [1, 2], 4, [1, 1]),
    "second derivative": (tn.grad(lambda x: 5 * x + 1), 3, 5, 0),
    "nested": (lambda x: x * tn.grad(lambda y: x + y)(x * 0), 3, 3, 1),
}  # fmt: skip


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the traced call runs in NumPy
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("case", CASES)
def test_value_and_gradient(case, dtype):
    function, *arrays = CASES[case]
    x, value, slope = (np.array(array, dtype) for array in arrays)
    compiled = tn.jit(lambda x: (function(x), tn.grad(lambda x: function(x).sum())(x)))
    compiled(np.linspace(2.5, 3, x.size, dtype=dtype).reshape(x.shape))
    assert_same(compiled(x), (value, slope))
    assert traces(compiled) == 1


def test_a_saturated_probability_is_refused_on_a_later_call():
    compiled = tn.jit(tn.grad(lambda z: F.binary_cross_entropy(z.sigmoid(), [0])))
    assert compiled(np.zeros(1)).item() == pytest.approx(0.5)
    with pytest.raises(ValueError, match="with_logits"):
        compiled(np.full(1, 40.0))


def test_a_rule_that_only_runs_on_arrays_has_no_second_derivative():
    cube = tn.primitive(lambda x: x**3, lambda g, out, x: 3 * g * np.asarray(x) ** 2)
    compiled = tn.jit(tn.grad(cube))
    assert [compiled(np.array(x)).item() for x in (1.0, 2.0)] == [3, 12]
    with pytest.raises(TypeError, match="no second derivative"):
        tn.jit(tn.grad(tn.grad(cube)))(np.array(1.0))


def test_a_rule_of_the_wrong_shape_is_named():
    odd = tn.primitive(lambda x: x * 2, lambda g, out, x: g[:2], name="odd")
    with pytest.raises(ValueError, match="of odd returned shape"):
        tn.jit(tn.grad(lambda x: odd(x).sum()))(np.ones(3))


def test_a_column_is_compared_sample_by_sample():
    compiled, y = tn.jit(F.mse_loss), np.arange(3.0)
    assert compiled(y[:, None], y).item() == 0
    with pytest.raises(ValueError, match="shape"):
        compiled(np.ones((3, 2)), y)


@pytest.mark.parametrize(
    ("x", "labels"),
    [
        (np.ones((2, 4)), [0.0, -1.0]),
        (np.ones((2, 4)), [0.0, 3.0]),
        (np.ones((2, 4)), [0.0, 0.5]),
        (np.ones((2, 4)), [0.0, NAN]),
        (np.ones((0, 4)), np.zeros(0)),
        (np.ones((2, 5)), [0.0, 1.0]),
    ],
)
def test_bad_data_gets_the_eager_error_and_changes_nothing(x, labels):
    model = nn.Linear(4, 3)
    opt = optim.SGD(model.parameters() * 2, lr=0.1)

    def step(x, labels):
        opt.zero_grad()
        F.cross_entropy(model(x), labels).backward()
        opt.step()

    compiled, errors = tn.jit(step), []
    compiled(np.ones((2, 4)), np.array([0.0, 2.0]))
    before = model.state_dict(), model.weight.grad.numpy()
    for function in (compiled, step):
        assert_same((model.state_dict(), model.weight.grad), before)
        with pytest.raises((ValueError, IndexError)) as caught:
            function(x, np.array(labels))
        errors.append(repr(caught.value))
    assert errors[0] == errors[1]


def test_relu_keeps_a_nan():
    compiled = tn.jit(tn.relu)
    assert_same([compiled(np.array(x)) for x in (-1.0, NAN)], [0.0, NAN])


@pytest.mark.parametrize("shape", [(400,), (3, 400), (400, 3), (2, 3, 400)])
def test_a_product_does_not_overflow_on_the_way(shape):
    x = np.resize(np.float32([2, 0.5]), shape)
    for axis in (None, -1):
        assert_same(tn.jit(tn.prod)(x, axis), x.prod(axis))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("power", [0.5, -0.5, -1, -2, -3, 0, 3])
def test_powers_of_zeros_and_infinities(dtype, power):
    edges, compiled = (
        np.array([-0.0, 0.0, -np.inf, np.inf, -1, 4], dtype),
        tn.jit(lambda x: x**power),
    )
    for x in (edges, *edges):
        with np.errstate(all="ignore"):
            actual, expected = compiled(x).numpy(), (tn.Tensor(x) ** power).numpy()
        assert repr(actual) == repr(expected)
