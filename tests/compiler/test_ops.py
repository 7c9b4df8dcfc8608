"""Every op, compiled, against eager: values and gradients."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import tinygrad_nn as tn
from tests.autograd.programs import programs
from tests.autograd.records import RECORDS
from tests.compiler.tools import assert_as_eager, normal, with_gradients
from tinygrad_nn.nn import functional as F


@pytest.mark.parametrize("record", RECORDS, ids=lambda record: record.name)
def test_each_record_in_both_widths(record):
    def draw(seed):
        return record.draw(np.float32, seed) + record.draw(np.float64, seed)

    one, count = with_gradients(record.function, record.draw()), len(record.inputs)

    def both(*inputs):
        return one(*inputs[:count]), one(*inputs[count:])

    if record.static:
        assert_as_eager(both, draw(0), draw(1))
    else:
        with pytest.raises(tn.JitError):
            tn.jit(both)(*draw(0))


@settings(max_examples=30)
@given(
    programs(kinks=True, lengths=(1, 2, 3, 7, 8, 9, 15, 16, 17, 31, 33)),
    st.sampled_from([np.float32, np.float64]),
)
def test_random_programs(program, dtype):
    arrays = program.draw(dtype)
    gradient = tn.value_and_grad(program.function, range(len(arrays)))
    assert_as_eager(gradient, arrays, program.draw(dtype, 1))


@settings(max_examples=5)
@given(programs(max_steps=6))
def test_second_derivatives_of_random_programs(program):
    def slope(*inputs):
        return tn.sin(tn.grad(program.function)(*inputs)).sum()

    assert_as_eager(tn.grad(slope), program.draw(), program.draw(seed=1))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_tails_of_every_length(dtype):
    def function(*arrays):
        return [((x * 2).max(), x[::-1] * x) if x.size else x.sum() for x in arrays]

    sizes = [*range(35), 383, 385, 1025]
    assert_as_eager(function, *([normal(n, dtype=dtype, seed=k) for n in sizes] for k in (0, 1)))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, w: x @ w,
        lambda x, w: x.T @ x,
        lambda x, w: tn.concatenate([x, w.T]).sum(0),
        lambda x, w: w[x[:, 0].astype(int)],
        lambda x, w: tn.tanh(x).sum(0) + w.sum(1),
    ],
)
def test_empty_arrays(function):
    calls = [[normal(0, 3), normal(3, 2, seed=seed)] for seed in (0, 1)]
    assert_as_eager(with_gradients(function, calls[0]), *calls)


@pytest.mark.filterwarnings("error:Out of bound index")  # older NumPy only warns of it
def test_an_index_is_checked_even_if_it_picks_nothing():
    compiled = assert_as_eager(lambda x, i: x[i, :0], [normal(3, 2), np.array([1])])
    with pytest.raises((IndexError, DeprecationWarning)) as eager:
        tn.Tensor(normal(3, 2))[np.array([7]), :0]
    with pytest.raises(eager.type):
        compiled(normal(3, 2), np.array([7]))


_SIZES = st.sampled_from([1, 2, 3, 5, 8, 13, 16, 17, 31, 48, 65, 100])


@settings(max_examples=30)
@given(_SIZES, _SIZES, _SIZES, st.booleans(), st.booleans(), st.sampled_from(["f4", "f8"]))
def test_products_of_any_shape_and_layout(m, n, k, flip_a, flip_b, dtype):
    def function(a, b):
        return (a.T if flip_a else a) @ (b.T if flip_b else b) / k

    a, b = (
        normal(*(m, k)[:: -flip_a or 1], dtype=dtype),
        normal(*(k, n)[:: -flip_b or 1], dtype=dtype),
    )
    assert_as_eager(with_gradients(function, [a, b]), [a, b])


@pytest.mark.parametrize("shapes", [[(7, 2500), (2500, 37)], [(3, 2, 9, 20), (2, 20, 18)]])
def test_deep_and_batched_products(shapes):
    arrays = [normal(*shape) for shape in shapes]
    assert_as_eager(with_gradients(lambda a, b: a @ b / 50, arrays), arrays)


@settings(max_examples=15)
@given(
    st.tuples(
        st.sampled_from([1, 3, 17]), st.integers(1, 7), st.integers(7, 10), st.integers(7, 9)
    ),
    st.tuples(st.sampled_from([1, 2, 13]), st.integers(1, 3), st.integers(1, 3)),
    st.tuples(st.integers(1, 2), st.integers(0, 1), st.integers(1, 2)),
    st.sampled_from(["f4", "f8"]),
)
def test_convolution_and_pooling(image, kernel, settings_, dtype):
    def function(x, weight):
        y = F.conv2d(x, weight / 8, None, *settings_)
        return F.max_pool2d(y.tanh(), 2, 1) + F.avg_pool2d(y, 2, 1)

    arrays = [normal(*image, dtype=dtype), normal(kernel[0], image[1], *kernel[1:], dtype=dtype)]
    assert_as_eager(with_gradients(function, arrays), arrays)


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i4", "u4", "i8", "u8"])
def test_integers_and_booleans(dtype):
    def function(a, b):
        results = [a + b, a * b, a < b, a == 1, a & b, a ^ b, ~a, tn.maximum(a, b), a * 0.5]
        results += [a.sum(), a.max(), a.min(), a.argmax(), a.astype("f4"), a.astype("i2")]
        if dtype != "?":
            results += [a - b, a // b, a % b, abs(a), tn.sign(a), a**3, a > -1, a < 300]
        return results

    values = np.array([0, 1, -1, 2, -7, 7, 100, -128, 127, np.iinfo("i4").min, np.iinfo("i8").min])
    a, b = (grid.ravel().astype(dtype) for grid in np.meshgrid(values, values))
    with np.errstate(all="ignore"):
        assert_as_eager(function, [a, b], [b, a])


def test_nan_and_infinity_pass_through_as_in_numpy():
    def function(a, b):
        results = [tn.maximum(a, b), tn.minimum(a, b), a.relu(), tn.sign(a), a != b, a <= b]
        results += [a.max(1), b.max(1), a.min(0), b.argmax(1), b.argmin(1), a.astype(bool)]
        return results + [a**k for k in (0, 1, 2, 3, -1, -2, 0.5)]

    a, b = np.meshgrid(*[[1.0, np.nan, -np.inf, np.inf, 0.0, -2.0]] * 2, indexing="ij")
    with np.errstate(all="ignore"):
        assert_as_eager(function, [a, b], [b, a])


def test_a_long_float32_sum_keeps_its_accuracy():
    x = np.full(3_000_000, 0.1, np.float32)
    assert tn.jit(tn.sum)(x).item() == pytest.approx(x.sum(dtype=np.float64), rel=1e-6)


def test_a_primitive_runs_in_numpy_between_native_segments():
    cube = tn.primitive(lambda x: x**3, lambda g, out, x: 3 * g * x * x, name="cube")
    function = tn.value_and_grad(lambda x: (cube(x + 1) * 2).sum())
    compiled = assert_as_eager(function, [normal(5)], [normal(5, seed=1)])
    assert compiled.inspect(normal(5)).numpy_ops == ["cube"]


def test_hot_ops_are_native():
    def cost(image, kernel, table, ids):
        features = F.max_pool2d(F.conv2d(image, kernel).relu(), 2).reshape(2, -1)
        logits = F.layer_norm(features @ table[ids].T, 3).softmax(-1).exp()
        return F.cross_entropy(logits, logits.argmax(1))

    arrays = normal(2, 1, 6, 6), normal(2, 1, 3, 3), normal(5, 8), np.array([4, 0, 0])
    assert tn.jit(tn.grad(cost, (0, 1, 2))).inspect(*arrays).numpy_ops == []


@given(st.integers(0, 35), st.integers(0, 35), st.sampled_from(["f4", "f8"]))
@example(0, 5, "f4")
@example(17, 0, "f8")
@example(1, 1, "f4")
def test_broadcasts_and_views_of_drawn_shapes_down_to_size_0(rows, columns, dtype):
    def function(x, row):
        mixed = (x[::-1] * row).tanh() + x.sum(1, keepdims=True) / 9
        return mixed.T[::2] @ x / 9

    shapes = (rows, columns), (columns,)
    calls = [[normal(*shape, dtype=dtype, seed=seed) for shape in shapes] for seed in (0, 1)]
    assert_as_eager(with_gradients(function, calls[0]), *calls)
