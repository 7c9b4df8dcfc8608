"""Scalars, empty arrays and rare forms of argument that no record draws."""

import math
import sys

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.autograd.references import NUMPY
from tests.autograd.tools import assert_close, assert_equal, gradients
from tinygrad_nn import Tensor, Value, maths
from tinygrad_nn.nn import functional as F

CUBE = np.arange(24.0).reshape(2, 3, 4)


@pytest.mark.parametrize(
    "call",
    [
        "m.negative(2.0)", "m.where(x > 5, 2.0, 0)", "m.dot(x, 2.0)", "m.inner(x, 2.0)",
        "m.cumsum(x[0, 0, 1], 0)", "x.transpose(1, 0, 2)", "x.reshape(np.array(24))",
        "x.reshape(np.array([6, 4]))", "x[[]]", "x[:0][[]]",
        "np.add.reduce(x, axis=1, keepdims=True)",
    ],
)  # fmt: skip
def test_value_and_gradient(call):
    def function(x, m=tn):
        return eval(call, {"np": np, "m": m, "x": x})

    found, expected = function(Value(CUBE)), function(CUBE, NUMPY)
    assert found.dtype == expected.dtype
    assert_equal(found, expected)
    if found.requires_grad:  # each is linear, so its gradient gives back the sum of its elements
        assert (gradients(function, CUBE) * CUBE).sum() == expected.sum()


def test_softmax_of_nothing():
    for function in (tn.softmax, tn.log_softmax):
        assert gradients(function, np.zeros((2, 0))).shape == (2, 0)


def test_one_infinite_side_of_logaddexp():
    assert gradients(tn.logaddexp, -math.inf, 0) == [0, 1]
    assert gradients(tn.logaddexp, math.inf, 0) == [1, 0]


def test_zero_to_the_power_of_zero():
    assert gradients(tn.power, 0, 0) == [0, 0]


def test_integers_and_booleans_carry_no_gradient():
    for dtype in (int, bool):
        assert not Value(1.5).astype(dtype).requires_grad


def test_an_index_of_floats_and_a_matrix_norm_of_a_vector_are_refused():
    for index in (1.0, [1.0], Tensor([1.0])):
        with pytest.raises(IndexError, match="integer"):
            Value([1.0, 2.0])[index]
    with pytest.raises(ValueError, match="norm of order 'fro'"):
        tn.norm([1, 2], "fro")


@pytest.mark.skipif(sys.maxsize < 2**32, reason="no array is so large with 32 bits")
def test_a_large_broadcast_takes_no_memory():
    assert tn.broadcast_to(2.0, (10**7, 10**7))[-1, -1].item() == 2


def test_backward_from_one_element_that_has_axes():
    x = Value([[2.0]])
    y = x.exp()
    y.backward()
    assert y.grad.shape == x.grad.shape == (1, 1)


def test_a_named_constant_can_be_given_a_gradient():
    x = Tensor(2.0, name="x")
    x.requires_grad = True
    (x * x).backward()
    assert (x.name, x.grad.item()) == ("x", 4)


def test_an_argument_that_outlives_its_transform_is_a_constant():
    kept = []
    tn.grad(lambda x: kept.append(x) or x * x)(2.0)
    assert (kept[0].requires_grad, kept[0].is_leaf) == (False, True)


def test_the_jacobian_of_a_constant_array():
    assert_equal(tn.jacobian(lambda x: np.ones(3))([1, 2]), np.zeros((3, 2)))


def test_numpy_may_scatter_a_constant_into_its_own_array():
    array = np.zeros(2)
    np.add.at(array, [1, 1], Tensor([1.0, 2.0]))
    assert_equal(array, [0, 3])


def test_what_numpy_computes_from_data_is_plain():
    inverse = np.linalg.inv(Tensor([[2.0]]).data)
    assert type(inverse) is np.ndarray
    assert_close(inverse, [[0.5]], 1e-15)


def test_a_nan_that_an_op_was_given_may_spread_along_an_axis():
    with tn.detect_anomaly():
        assert tn.isnan(tn.cumsum([math.nan, 1])).all()


def test_every_function_has_a_docstring():
    assert [name for name in maths.__all__ if not getattr(maths, name).__doc__] == []


def test_relu_of_integers_stays_whole():
    out = Tensor([-2, 0, 3]).relu()
    assert (out.tolist(), out.dtype) == ([0, 0, 3], np.int_)


def test_two_python_numbers_give_a_tensor_of_numpys_dtype():
    assert (tn.add(1, 2).dtype, tn.maximum(1.0, 2).shape) == (np.int_, ())


def test_a_narrow_bias_gets_a_narrow_gradient_from_a_wide_sum():
    bias = Value(np.zeros(2, np.float32))
    (np.ones((3, 2)) + bias).sum().backward()
    assert (bias.grad.tolist(), bias.grad.dtype) == ([3, 3], np.float32)


@pytest.mark.parametrize(
    "index",
    [
        ([0, 0, -1], [1, 1, 0]),
        ([0, 0, -1], [1, 1, 0], [2, 2, -1]),
        ([True, False], [1], [2]),
        ([[0], [1]], [0, 0], [1, 1]),
    ],
)
def test_several_index_arrays_add_up_their_repeats(index):
    x, expected = Value(np.ones((2, 2, 3))), np.zeros((2, 2, 3))
    weights = np.arange(x[index].size).reshape(x[index].shape) + 1.0
    x[index].backward(weights)
    np.add.at(expected, tuple(map(np.array, index)), weights)
    assert x.grad.tolist() == expected.tolist()


def test_numpys_integers_serve_as_counts_and_positions():
    assert [part.tolist() for part in tn.split([1, 2], np.int64(2))] == [[1], [2]]
    assert tn.grad(lambda a, b: a * b, np.int64(1))(2.0, 3.0).shape == ()


def test_dot_of_two_batches_sums_over_numpys_axes():
    a, b = np.arange(24.0).reshape(2, 3, 4), np.arange(40.0).reshape(2, 4, 5)
    assert tn.dot(a, b).tolist() == np.tensordot(a, b, (-1, -2)).tolist()


def test_float16_does_not_overflow_on_the_way_to_a_variance_or_a_norm():
    assert Tensor(np.float16([-20, 20] * 500)).var().item() == 400
    assert Tensor(np.float16([3e-4, 4e-4])).norm().item() == pytest.approx(5e-4, rel=2e-3)


def test_a_variance_with_no_degree_of_freedom_is_infinite():
    with np.errstate(divide="ignore"):
        assert Tensor([1.0, 2.0]).var(ddof=3).item() == np.inf


def test_what_comes_from_a_named_or_frozen_constant_is_a_constant():
    frozen = Value(1.0)
    frozen.requires_grad = False
    assert not (frozen * Tensor(2.0, name="c")).requires_grad


def test_a_pullback_that_passes_its_cotangent_on_gives_another_tensor():
    v = Value(2.0, "v")
    (same,) = tn.vjp(lambda x: x, 1.0)[1](v)
    same.name = "same"
    (3 * same).backward()
    assert (v.name, v.grad.item()) == ("v", 3)


def test_a_transforms_argument_keeps_its_name():
    names = []
    tn.grad(lambda x: names.append(x.name) or x)(Value(1.0, "t"))
    assert names == ["t"]


def test_a_derivative_under_no_grad_is_a_constant():
    w = Value(3.0)
    pullback = tn.vjp(lambda x: x * x * w, 2.0)[1]
    with tn.no_grad():
        found = [pullback(1.0)[0], tn.jacobian(lambda x: x * x * w)([2.0])]
        late = tn.vjp(lambda x: x * x, w)[1]
    found += late(1.0)
    assert [(g.item(), g.requires_grad) for g in found] == [(12, False), (12, False), (6, False)]


@pytest.mark.parametrize("size", [10, 5000])
def test_a_mean_square_of_few_or_many_errors(size):
    errors = np.arange(size) % 5.0
    assert F.mse_loss(errors, np.zeros(size)).item() == pytest.approx(6)


@pytest.mark.parametrize("slope", [-0.5, 0.0, 2.0])
def test_leaky_relu_with_an_unusual_slope(slope):
    assert tn.leaky_relu([-4.0, 0.5], slope).tolist() == [-4 * slope, 0.5]


def test_a_bound_of_nan_wins_as_in_numpy():
    assert tn.clip([1.0, 2.0], np.nan, 5).isnan().all()
    assert tn.clip([1.0, 2.0], 0, [np.nan, 5]).isnan().tolist() == [True, False]


def test_inner_of_batches_and_of_a_scalar():
    assert tn.inner(CUBE, CUBE).tolist() == np.inner(CUBE, CUBE).tolist()
    assert tn.inner(2.0, [1, 2]).tolist() == [2, 4]


def test_a_norm_of_order_below_1_has_no_slope_at_a_zero():
    x = Value([0.0, 4.0])
    x.norm(0.5).backward()
    assert x.grad.tolist() == pytest.approx([0, 1])


def test_a_norm_over_three_given_axes_is_refused():
    with pytest.raises(ValueError, match="one axis or two"):
        tn.norm(CUBE, None, (0, 1, 2))


def test_padding_by_nothing_gives_another_tensor():
    x = Tensor([1.0])
    tn.pad(x, 0, "edge")[0] = 5
    assert x.item() == 1


def test_keywords_reach_a_function_of_one_argument():
    assert tn.grad(lambda x, scale=1: x * scale)(1.0, scale=3).item() == 3


def test_every_write_to_data_names_the_cure():
    x = Tensor([1.0, 2.0])
    for write in (lambda: x.data.__setitem__(0, 5), lambda: np.add.at(x.data, [0], 5)):
        with pytest.raises(ValueError, match=r"write `t\[i\] = value`"):
            write()
    assert x.tolist() == [1, 2]


def test_the_data_of_a_scalar_is_a_scalar_and_a_name_can_be_taken_away():
    x = Value(1.0, "x")
    x.name = None
    assert (type(x.data), x.name) == (np.float64, None)
