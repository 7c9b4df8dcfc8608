"""The quick forms give what the plain ones give."""

import itertools
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import tinygrad_nn as tn
from tests.autograd import tools
from tests.autograd.records import RECORDS
from tinygrad_nn import Tensor, Value
from tinygrad_nn.autograd import ops
from tinygrad_nn.autograd.fast import plain_forms, products, registry
from tinygrad_nn.autograd.fast.tools import is_plainly_within
from tinygrad_nn.nn import functional as F

DTYPES = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def test_the_quick_forms_can_be_turned_off_and_on():
    quick = [op for op in ops.OPS.values() if op.forward is not op.definition]
    rules = ops.tanh.rules
    assert len(quick) > 10
    with plain_forms():
        assert all(op.forward is op.definition for op in ops.OPS.values())
        assert ops.tanh.rules == registry.PLAIN_RULES[ops.tanh] != rules
    assert all(op.forward is not op.definition for op in quick) and ops.tanh.rules == rules


def derivatives(function, inputs):
    """The value, the gradient from the pass on arrays, and a second derivative."""
    found = [function(*tools.leaves(inputs)).numpy()]
    if tools.float_positions(inputs):
        cost = tools.scalar(function)
        found += tools.by_backward(cost, inputs)
        found += tools.by_backward(tools.slope_along(cost, tools.directions(inputs)), inputs)
    return found


def assert_same_without_quick_forms(function, inputs, units=50):
    quick = derivatives(function, inputs)
    with plain_forms():
        plain = derivatives(function, inputs)
    for found, expected in zip(quick, plain, strict=True):
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        rounding = units * np.finfo(found.dtype).eps if found.dtype.kind == "f" else 0
        scale = np.abs(expected * 1.0).max(initial=1)
        np.testing.assert_allclose(found * 1.0, expected * 1.0, rtol=0, atol=rounding * scale)


@DTYPES
@pytest.mark.parametrize("record", RECORDS, ids=lambda record: record.name)
def test_every_op_gives_the_same_without_them(record, dtype):
    assert_same_without_quick_forms(record.function, record.draw(dtype))


@pytest.mark.parametrize("product", [lambda x, w, b: x @ w.T + b, F.linear], ids=["@", "linear"])
@pytest.mark.parametrize("kinds", ["ff", "dd", "fd", "df", "ee"])
@pytest.mark.parametrize("corners", [(0.5, 2), (0, np.nan), (np.inf, 0)])
def test_a_small_product_passes_on_the_same_shares(product, kinds, corners):
    def shares(*data):
        leaves = [Value(a.astype(kinds[k > 0])) for k, a in enumerate(data[:3])]
        with np.errstate(invalid="ignore"):
            (product(*leaves) + product(*leaves)).backward(data[3])
        return [leaf.grad.numpy() for leaf in leaves]

    rng = np.random.default_rng(0)
    for rows, nin, nout in itertools.product([1, 3], repeat=3):
        shapes = [(rows, nin), (nout, nin), (nout,), (rows, nout)]
        x, w, b, g = (rng.integers(-2, 3, shape).astype(float) for shape in shapes)
        x[0, 0] = w[0, 0] = corners[0]
        g[0, 0] = corners[1]
        quick = shares(x, w, b, g)
        with plain_forms():
            for found, expected in zip(quick, shares(x, w, b, g), strict=True):
                np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize(("op", "position"), registry.ONE_OP_RULES, ids=str)
def test_a_rule_that_is_said_to_be_one_op_is_that_op(op, position):
    single, pick = registry.ONE_OP_RULES[op, position]
    args = [Value(a) for a in np.random.default_rng(0).normal(size=(2 + len(op.rules), 3, 3))]
    node = op.rules[position](*args)._node
    assert node.op is single and node.parents == tuple(x._node for x in pick(args))


@pytest.mark.parametrize("take", [lambda t: t[-2], lambda t: [*t][1]])
def test_a_row_of_a_constant_stays_in_step_with_it(take):
    whole, weight = Tensor(np.zeros((3, 2))), Value(2.0)
    row = take(whole)
    row += 1
    assert whole.tolist() == [[0, 0], [1, 1], [0, 0]]
    row = take(whole)
    whole *= weight
    row.sum().backward()
    assert row.tolist() == [2, 2] and weight.grad == 2


@given(st.data(), st.sampled_from("efd"), st.sampled_from("CF"), st.booleans())
def test_the_sum_over_any_axes(data, dtype, order, keepdims):
    shape = data.draw(arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=3))
    axes = tuple(k % len(shape) for k in data.draw(arrays.valid_tuple_axes(len(shape))))
    a = np.array(np.arange(np.prod(shape)).reshape(shape) % 7, dtype, order=order)
    found, expected = ops.sum(a, axes, keepdims), a.sum(axes, keepdims=keepdims)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert np.array_equal(found, expected)


@pytest.mark.parametrize("axes", [(0,), (1,), (2,), (0, 2), (0, 1), (0, 1, 2)])
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1), (1, 2, 0)])
def test_the_sum_of_a_large_array(axes, order):
    a = np.random.default_rng(0).integers(0, 9, (7, 601, 80)).astype(np.float32).transpose(order)
    assert np.array_equal(ops.sum(a, axes, False), a.sum(axes))
    assert np.array_equal(ops.sum(a[::2], axes, True), a[::2].sum(axes, keepdims=True))


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, -0.5, 1.5])
@pytest.mark.parametrize("order", "CF")
def test_one_element_anywhere_is_enough_to_be_outside_a_range(bad, order):
    assert is_plainly_within(np.array([[0.0, 1.0]]), 0, 1)
    for index in itertools.product(range(2), range(3)):
        a = np.full((2, 3), 0.5, order=order)
        a[index] = bad
        assert not is_plainly_within(a, 0, 1)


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
    "sigmoid and tanh": lambda x: x.sigmoid() * x.tanh(),
    "products": lambda x: F.linear(x.tanh(), x.sin() / 9, x[:, 0].cos()) @ x.cos() / 70,
    "cross_entropy": lambda x: F.cross_entropy(x, np.arange(len(x)), reduction="none"),
    "log loss": lambda x: F.binary_cross_entropy(x.sin().sigmoid(), x.cos() ** 2, reduction="none"),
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
@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("shape", [(30, 31), (70, 71)])
def test_larger_arrays_give_the_same_without_them(name, shape, dtype):
    data = np.random.default_rng(0).normal(size=shape).astype(dtype)
    assert_same_without_quick_forms(FUNCTIONS[name], [data])


@DTYPES
def test_a_norm_is_right_on_both_sides_of_the_range_that_needs_no_scaling(dtype):
    for power in range(-36, 37, 3):
        x = Value(np.array([3, 4], dtype) * dtype(10.0**power))
        (norm := x.norm()).backward()
        np.testing.assert_allclose(norm.item(), 5 * 10.0**power, rtol=1e-6)
        np.testing.assert_allclose(x.grad.data, [0.6, 0.8], rtol=1e-6)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_a_large_sort_is_stable_with_every_kind_of_number(axis):
    numbers = np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-45, -1e-45, 1, -1, 3], "f")
    a = np.random.default_rng(0).choice(numbers, (9, 31, 23)).transpose(1, 0, 2)
    assert np.array_equal(tn.argsort(a, axis).data, np.argsort(a, axis, kind="stable"))


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize(("k", "axis"), [(1, 0), (3, 1), (10, 1), (2, 2)])
def test_the_top_of_a_large_array_with_ties_and_every_kind_of_number(k, axis, largest):
    rng = np.random.default_rng(0)
    a = rng.integers(-60, 60, (15, 101, 23)).astype("f")
    odd = np.where(rng.random(a.shape) < 0.03, rng.choice([np.nan, np.inf, -np.inf], a.shape), a)
    odd[0], odd[1, :, 1], odd[2, 2] = 0, np.nan, -np.inf
    for data in (a, odd, a.astype(np.int8).view(np.uint8), a > 55):
        with plain_forms():
            expected = tn.topk(data, k, axis, largest).indices.data
        assert np.array_equal(tn.topk(data, k, axis, largest).indices.data, expected)


@DTYPES
@pytest.mark.parametrize(
    "settings",
    [{}, {"stride": 2}, {"stride": (1, 3), "padding": 1}, {"dilation": (1, 2)}, {"dilation": 2}],
)
@pytest.mark.parametrize("kernel", [(3, 2), (2, 1), (1, 3)])
def test_a_convolution_of_a_large_batch(kernel, settings, dtype):
    rng = np.random.default_rng(0)
    inputs = [rng.normal(size=shape).astype(dtype) for shape in [(67, 3, 8, 11), (4, 3, *kernel)]]
    assert_same_without_quick_forms(lambda x, w: F.conv2d(x, w, **settings).sin(), inputs)


@DTYPES
def test_a_convolution_of_images_whose_size_is_a_power_of_two(dtype):
    rng = np.random.default_rng(0)
    inputs = [rng.normal(size=shape).astype(dtype) for shape in [(67, 2, 16, 16), (3, 2, 3, 3)]]
    assert_same_without_quick_forms(lambda x, w: F.conv2d(x, w), inputs)
    y = rng.normal(size=(67, 3, 14, 14)).astype(dtype)
    assert_same_without_quick_forms(lambda y, w: F.conv_transpose2d(y, w), [y, inputs[1]])


@pytest.mark.parametrize("batch", [2, 200])
@pytest.mark.parametrize("channels", [3, 130])
def test_a_flattened_convolution_is_a_view_at_any_size(batch, channels):
    h = F.conv2d(np.ones((batch, channels, 5, 6)), np.ones((2, channels, 3, 3))).relu()
    flat = h.reshape(batch, -1)
    flat += 1
    assert (h.data == 9 * channels + 1).all()


def test_an_infinite_weight_reaches_only_the_pixels_that_it_meets():
    x, w = Value(np.ones((70, 1, 6, 6))), np.ones((1, 1, 3, 3))
    w[0, 0, 0, 0] = np.inf
    F.conv2d(x, w).backward(np.ones((70, 1, 4, 4)))
    assert np.isinf(x.grad.data[..., :4, :4]).all() and np.isfinite(x.grad.data[..., 4:, :]).all()


@pytest.mark.parametrize("rows", [np.arange(40), np.arange(-20, 70).reshape(9, 10) % 60 - 20])
def test_the_gradient_of_many_rows_with_and_without_repeats(rows):
    data = np.random.default_rng(0).normal(size=(40, 130))
    assert_same_without_quick_forms(lambda x: x[rows] ** 2, [data])


@DTYPES
@pytest.mark.parametrize("bad", [np.inf, np.nan, 1.0])
def test_one_rows_gradient_stays_in_that_row_of_a_small_table(bad, dtype):
    rows, table = np.arange(600) % 7 - 3, Value(np.zeros((9, 8), dtype))
    g = np.ones((600, 8), dtype)
    g[0, 0] = bad
    table[rows].backward(g)
    expected = np.zeros((9, 8), dtype)
    np.add.at(expected, rows, g)
    np.testing.assert_array_equal(table.grad.data, expected)


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize(
    "spans",
    [
        [(0, 4), (4, 9), (9, None)],
        [(-3, None), (None, -3)],
        [(0, 4), (4, 4), (4, 12)],
        [(0, 4), (5, 12)],
        [(0, 6), (4, 10)],
        [(0, 6), (6, 12), (0, 6)],
        [(0, 6), (6, 12), (12, 20)],
        [(0, 12, 2), (1, 12, 2)],
        [(0, 6), (11, 5, -1)],
    ],
)
def test_the_gradient_of_slices_that_may_or_may_not_tile_an_axis(spans, axis):
    def cost(x):
        parts = [x[(slice(None),) * axis + (slice(*span),)] for span in spans]
        return sum((part * (k + 1)).sin().sum() for k, part in enumerate(parts))

    assert_same_without_quick_forms(cost, [np.random.default_rng(0).normal(size=(12, 12, 12, 9))])


@DTYPES
@pytest.mark.parametrize("shape", [(3, 9, 4), (2, 3, 4, 9), (3, 0, 4), (2, 40, 33)])
def test_products_of_stacks_and_of_batches_of_sequences(shape, dtype):
    def layers(x, w, b):
        return (x @ x.mT).tanh().sum(-1, keepdims=True) * F.linear(x, w, b)

    rng = np.random.default_rng(0)
    inputs = [rng.normal(0, 0.3, size).astype(dtype) for size in (shape, (5, shape[-1]), (5,))]
    assert_same_without_quick_forms(layers, inputs)


@DTYPES
@pytest.mark.parametrize("part", [np.triu, np.tril, lambda a: np.triu(a, -1), np.asarray])
@pytest.mark.parametrize("size", [128, 203])
def test_a_large_triangular_system_is_solved_as_accurately_as_by_numpy(size, part, dtype):
    rng = np.random.default_rng(0)
    a = part(rng.normal(0, 0.1, (size, size)) + np.eye(size)) * 10.0 ** rng.uniform(-4, 4, size)
    a, b = a.astype(dtype), rng.normal(size=(size, 7)).astype(dtype)
    found, expected = tn.linalg.solve(a, b).data, np.linalg.solve(a, b)
    assert (found.dtype, found.strides) == (expected.dtype, expected.strides)
    rounding = np.finfo(dtype).eps if dtype is np.float32 else 1e-12
    assert (abs(found - expected) <= rounding * abs(expected).max(1, keepdims=True)).all()


@DTYPES
def test_a_large_triangular_system_that_is_singular_or_not_finite(dtype):
    a, b = np.eye(130, dtype=dtype), np.ones((130, 2), dtype)
    b[70, 0] = np.inf
    np.testing.assert_array_equal(tn.linalg.solve(a, b).data, np.linalg.solve(a, b))
    a[99, 99] = 0
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        tn.linalg.solve(a, b)


@pytest.mark.parametrize("factor", [tn.linalg.cholesky, lambda a: tn.linalg.qr(a)[1]])
def test_the_gradient_of_a_large_factorisation(factor):
    data = np.random.default_rng(0).normal(0, 0.02, (131, 131))
    assert_same_without_quick_forms(lambda x: factor(x @ x.T + np.eye(131)), [data])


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


@DTYPES
@pytest.mark.parametrize("style", ["linear", "matmul", "computed weight", "changing batch"])
def test_a_weight_that_is_used_on_each_turn_of_a_loop(style, dtype):
    def run(xs, w, b):
        h, w = xs[0], w.sin() if style == "computed weight" else w
        for turn, x in enumerate(xs):
            z = h @ w + b if style == "matmul" or turn == 7 else F.linear(h, w, b)
            h = (z + x[: len(h)]).tanh() + F.linear(w, h)[0, 0]  # also as the rows of a product
            h = h[:-1] if style == "changing batch" and turn % 8 == 3 else h
        return h

    rng = np.random.default_rng(0)
    inputs = [rng.normal(0, 0.3, shape).astype(dtype) for shape in [(20, 5, 4), (4, 4), (4,)]]
    assert_same_without_quick_forms(run, inputs)


LARGE_FUNCTIONS = {
    "rfft": lambda x: abs(tn.fft.rfft(x)),
    "irfft": lambda x: tn.fft.irfft(x - 1j * x[::-1], 199, norm="forward"),
    "fft down": lambda x: tn.fft.ifft(tn.fft.fft(x, axis=0) * 1j, norm="forward").imag,
    "solve": lambda x: tn.linalg.solve(x[:, :90] / 30 + np.eye(90, dtype=x.dtype), x),
    "kron": lambda x: tn.kron(x, x[:2, :3]),
    "cumprod": lambda x: (x / 50 + 1).cumprod(1),
    "tiny products": lambda x: (x / 50 + 0.6).prod(1) * 1e21,
}


@DTYPES
@pytest.mark.parametrize("name", LARGE_FUNCTIONS)
def test_large_arrays_give_the_same_without_them(name, dtype):
    data = np.random.default_rng(0).normal(size=(90, 100)).astype(dtype)
    assert_same_without_quick_forms(LARGE_FUNCTIONS[name], [data])


def test_a_kronecker_product_with_short_rows():
    a, b = (np.random.default_rng(0).normal(size=shape) for shape in [(3, 50), (2, 2, 3)])
    assert np.array_equal(tn.kron(a, b).data, np.kron(a, b))


def test_a_large_fft_of_tiny_numbers_loses_no_digits():
    x = np.random.default_rng(0).normal(size=2**14).astype(np.float32) * np.float32(1e-40)
    assert np.array_equal(tn.fft.fft(x).data, np.fft.fft(x))


def test_the_rules_of_solve_share_nothing_between_passes():
    a, b, before = Value(np.eye(70) + 0.01), Value(np.ones((70, 1))), set(products._solved)
    out, seed = tn.linalg.solve(a, b.detach()), Tensor(np.ones((70, 1)))
    out.backward(seed)
    tn.linalg.solve(2 * np.eye(70), b).backward(seed)
    assert np.array_equal(b.grad.data, np.full((70, 1), 0.5))
    del out, seed
    assert products._solved.keys() <= before
