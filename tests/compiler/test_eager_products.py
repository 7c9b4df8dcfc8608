"""Matrix products of middling size run as kernels, whatever their layout."""

import pickle

import llvmlite  # noqa: F401  # so that tests/lacking.py skips this file where there are no kernels
import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import Tensor, Value
from tinygrad_nn.autograd.fast import plain_forms
from tinygrad_nn.autograd.fast.tools import sum_of_squares
from tinygrad_nn.compiler import machine
from tinygrad_nn.compiler.eager import products
from tinygrad_nn.nn import functional as F

pytestmark = pytest.mark.skipif(machine.host().vector_bytes < 32, reason="BLAS does them all")


@pytest.fixture(autouse=True)
def _fresh_plans():
    products._call_for.cache_clear()
    yield
    products._call_for.cache_clear()


def whole(rng, shape, dtype=np.float32):
    """Small whole numbers, whose sums are exact in any order."""
    return rng.integers(-4, 5, shape).astype(dtype)


def among_nans(rng, values):
    """The values in some layout, with NaN wherever a kernel should not look."""
    order = rng.permutation(values.ndim) if rng.random() < 0.6 else np.arange(values.ndim)
    steps = rng.choice([1, 1, 1, 1, 1, 2, -1], values.ndim)
    lengths = [values.shape[k] * abs(step) for k, step in zip(order, steps, strict=True)]
    room = np.full([n + 2 for n in lengths], np.nan, values.dtype)
    inner = room[(slice(1, -1),) * values.ndim][tuple(slice(None, None, k) for k in steps)]
    view = inner.transpose(np.argsort(order))
    view[...] = values
    return view


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("cpu", ["host", "haswell"])
def test_any_lengths_and_layouts_give_the_exact_product(cpu, dtype, monkeypatch):
    if cpu != "host":
        older = machine.host()._replace(cpu=cpu, features="+avx2,+fma")
        monkeypatch.setattr(products, "host", lambda: older)
    monkeypatch.setattr(products, "_LEAST_PIECE", 2**8)
    rng, count = np.random.default_rng(0), 0
    lengths = [1, 2, 3, 5, 7, 8, 15, 16, 17, 31, 33, 48, 65, 130, 150]
    for trial in range(400):
        monkeypatch.setattr(products, "threads", lambda trial=trial: 1 + trial % 4)
        m, k, n = rng.choice(lengths, 3)
        batch = rng.integers(1, 4, rng.choice([0, 0, 1, 2]))
        ours, theirs = ([x if rng.random() < 0.8 else 1 for x in batch] for _ in range(2))
        a = whole(rng, (*ours, m, k), dtype)
        b = whole(rng, (*theirs[rng.integers(2) :], k, n), dtype)
        bias = whole(rng, n, dtype) if rng.random() < 0.5 else None
        expected = a @ b + (0 if bias is None else bias)
        room = np.full([size + 2 for size in expected.shape], 0.5, dtype)
        out = room[(slice(1, -1),) * room.ndim] if rng.random() < 0.5 else None
        found = products.run(among_nans(rng, a), among_nans(rng, b), bias, out)
        assert found is not None or 1 in (m, n)
        if found is not None:
            np.testing.assert_array_equal(found, expected, strict=True)
            count += 1
        assert np.count_nonzero(room != 0.5) == (found.size if found is out is not None else 0)
    assert count > 300


@pytest.mark.parametrize("shape", [(130, 70, 90), (10, 600, 100), (300, 600, 3), (9, 100, 700)])
@pytest.mark.parametrize("order", "CF")
def test_the_number_of_threads_changes_no_bit(shape, order, monkeypatch):
    rng, (m, k, n) = np.random.default_rng(1), shape
    a, b = rng.random((m, k), np.float32), np.asarray(rng.random((k, n), np.float32), order=order)
    monkeypatch.setattr(products, "_LEAST_PIECE", 2**10)
    found = set()
    for count in (1, 2, 3, 7):
        monkeypatch.setattr(products, "threads", lambda count=count: count)
        products._call_for.cache_clear()
        found.add(products.run(a, b, None, None).tobytes())
    assert len(found) == 1


PROGRAMS = {
    "matmul": (lambda a, b: a @ b, [(90, 70), (70, 110)]),
    "broadcast stacks": (lambda a, b: a @ b, [(5, 1, 40, 50), (3, 50, 120)]),
    "linear": (F.linear, [(90, 70), (110, 70), (110,)]),
    "linear on sequences": (F.linear, [(9, 11, 70), (110, 70), (110,)]),
    "linear with no bias": (F.linear, [(90, 70), (110, 70)]),
    "a long batch": (F.linear, [(2100, 40), (30, 40), (30,)]),
    "convolution": (F.conv2d, [(40, 4, 12, 12), (7, 4, 5, 5)]),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", PROGRAMS)
def test_values_and_gradients_are_the_plain_ones(name, dtype, products_taken):
    function, shapes = PROGRAMS[name]

    def results():
        rng = np.random.default_rng(2)
        leaves = [Value(whole(rng, shape, dtype)) for shape in shapes]
        out = function(*leaves)
        out.backward(whole(rng, out.shape, dtype))
        return [out.numpy(), *(leaf.grad.numpy() for leaf in leaves)]

    with plain_forms():
        expected = results()
    assert not products_taken
    for ours, plain in zip(results(), expected, strict=True):
        np.testing.assert_array_equal(ours, plain, strict=True)
    assert sum(products_taken) >= 3


@pytest.mark.parametrize("special", [np.nan, np.inf])
def test_a_special_value_reaches_its_row_alone(special, products_taken):
    a, b = np.ones((101, 90), np.float32), np.ones((90, 67), np.float32)
    a[97, 89], b[89, 66] = special, 0
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal((Tensor(a) @ b).numpy(), a @ b)
    assert products_taken == [True]


def test_unpickled_arrays_give_the_same_bits():
    a, b = np.random.default_rng(3).random((2, 100, 100), np.float32)
    copies = pickle.loads(pickle.dumps((a, b, a[0])))
    np.testing.assert_array_equal(products.run(*copies, None), products.run(a, b, a[0], None))


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x.astype(np.float64),
        lambda x: x.astype(np.float16),
        lambda x: x.astype(np.int32),
        lambda x: x.astype(">f4"),
        lambda x: x * 1j,
        lambda x: np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
        lambda x: np.zeros((0, *x.shape), x.dtype),
    ],
    ids=["float64", "float16", "int32", "big-endian", "complex", "unaligned", "empty"],
)
def test_what_does_not_fit_is_left_to_numpy(change):
    a, b = whole(np.random.default_rng(4), (2, 100, 100))
    assert products.run(change(a), b, None, None) is None
    assert products.run(a, change(b), None, None) is None
    assert products.run(a, b, change(a[0]), None) is None


@pytest.mark.parametrize("shapes", [[(100, 90), (91, 100)], [(2, 100, 90), (3, 90, 100)]])
def test_shapes_that_do_not_fit_are_named(shapes):
    with pytest.raises(ValueError, match="cannot multiply shapes"):
        tn.ones(shapes[0]) @ tn.ones(shapes[1])


def test_new_lengths_need_no_new_code(monkeypatch):
    b = np.ones((70, 128), np.float32)
    products.run(np.ones((200, 70), np.float32), b, b[0], None)
    monkeypatch.setattr(products, "machine_code", None)
    for rows in range(129, 400, 7):
        assert (products.run(np.ones((rows, 70), np.float32), b, b[0], None) == 71).all()


@pytest.mark.parametrize("dtype", [np.float64, np.complex64])
@pytest.mark.parametrize("size", [2**13 + 1, 2**14, 30_001])
def test_a_long_sum_of_squares_has_every_term(size, dtype):
    a = whole(np.random.default_rng(5), size, dtype)
    assert sum_of_squares(a) == np.vdot(a, a)
    a[size // 2] = np.nan
    assert np.isnan(sum_of_squares(a))
