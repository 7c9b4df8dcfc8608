"""The quick ways on plain arrays give what the usual ways on tensors give."""

import itertools
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import tinygrad_nn as tn
from tinygrad_nn import Tensor, Value
from tinygrad_nn.autograd.ops import shortcuts
from tinygrad_nn.nn import functional as F

DTYPES = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@given(st.data(), st.sampled_from("efd"), st.sampled_from("CF"))
def test_total_is_the_sum_over_any_axes(data, dtype, order):
    shape = data.draw(arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=3))
    axes = tuple(k % len(shape) for k in data.draw(arrays.valid_tuple_axes(len(shape))))
    a = np.array(np.arange(np.prod(shape)).reshape(shape) % 7, dtype, order=order)
    found, expected = shortcuts.total(a, axes), a.sum(axes, keepdims=True)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert np.array_equal(found, expected)


@pytest.mark.parametrize("axes", [(0,), (2,), (0, 2), (0, 1), (0, 1, 2)])
def test_total_of_a_large_array(axes):
    a = np.random.default_rng(0).integers(0, 9, (70, 60, 80)).astype(np.float32)
    assert np.array_equal(shortcuts.total(a, axes), a.sum(axes, keepdims=True))


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, -0.5, 1.5])
@pytest.mark.parametrize("order", "CF")
def test_one_element_anywhere_is_enough_to_be_outside_a_range(bad, order):
    assert shortcuts.is_plainly_within(np.array([[0.0, 1.0]]), 0, 1)
    for index in itertools.product(range(2), range(3)):
        a = np.full((2, 3), 0.5, order=order)
        a[index] = bad
        assert not shortcuts.is_plainly_within(a, 0, 1)


FUNCTIONS = {
    "relu": lambda x: x.relu(),
    "norm": lambda x: x.norm(axis=1),
    "prod": lambda x: x[:, :3].prod(1),
    "logsumexp": lambda x: x.logsumexp(1),
    "softmax": lambda x: x.softmax(0) * x.sign(),
    "maximum": lambda x: x.maximum(x[::-1]),
    "where": lambda x: tn.where(x > 0, 0, x),
    "pairs of indices": lambda x: x[[0, -1, 0], [[1], [-2]]],
    "gelu": F.gelu,
    "huber": lambda x: F.huber_loss(x, np.zeros(x.shape), "none"),
    "max_pool": lambda x: F.max_pool2d(x[None], 2),
    "overlapping max_pool": lambda x: F.max_pool2d(x[None], 2, 1),
    "avg_pool with gaps": lambda x: F.avg_pool2d(x[None], 2, 3),
}


@DTYPES
@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("shape", [(3, 4), (30, 31), (70, 71)])
@pytest.mark.parametrize("scale", [0.0, 1e-25, 1.0, 1e12])
def test_the_pass_on_arrays_matches_the_pass_on_tensors(name, shape, scale, dtype):
    data = np.random.default_rng(0).normal(size=shape).astype(dtype)
    data[0] *= scale
    x, function = Value(data), FUNCTIONS[name]
    function(x).sum().backward()
    recorded = tn.grad(lambda x: function(x).sum())(x)
    assert x.grad.dtype == recorded.dtype == dtype
    rounding = 50 * np.finfo(dtype).eps
    np.testing.assert_allclose(x.grad.data, recorded.data, rtol=rounding, atol=rounding)


@DTYPES
def test_a_norm_is_right_on_both_sides_of_the_range_that_needs_no_scaling(dtype):
    for power in range(-36, 37, 3):
        x = Value(np.array([3, 4], dtype) * dtype(10.0**power))
        (norm := x.norm()).backward()
        np.testing.assert_allclose(norm.item(), 5 * 10.0**power, rtol=1e-6)
        np.testing.assert_allclose(x.grad.data, [0.6, 0.8], rtol=1e-6)


def test_a_jacobian_keeps_one_outputs_infinity_from_the_others():
    found = tn.jacobian(lambda x: x.sqrt())([0.0, 4.0])
    assert found.tolist() == [[np.inf, 0], [0, 0.25]]


def test_numpys_error_settings_are_back_after_a_pass_even_if_it_fails():
    def refuse(*_):
        raise KeyError

    before = np.geterr()
    with pytest.raises(KeyError):
        tn.primitive(np.sin, refuse)(Value(1.0)).backward()
    Tensor([-1000.0]).sigmoid()
    assert np.geterr() == before
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        np.exp(np.array([1000.0]))
    assert len(caught) == 1
