"""Changing data and leaves: an update takes effect or raises, and spoils no earlier graph."""

import operator

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.autograd.tools import assert_equal
from tests.autograd.writing import called, refused
from tinygrad_nn import Tensor, Value, nn

scaled = tn.primitive(lambda x, k: x * k[0], lambda g, out, x, k: g * k[0])


@pytest.mark.parametrize(
    ("use", "data", "expected"),
    [
        (lambda w, a: w * a, [2.0, 3.0], [2, 3]),
        (lambda w, a: a * w, [2.0, 3.0], [2, 3]),
        (lambda w, a: w * Tensor(a), [2.0, 3.0], [2, 3]),
        (lambda w, a: w * Tensor(a, dtype=float), [2.0, 3.0], [2, 3]),
        (lambda w, a: w @ a, [2.0, 3.0], [2, 3]),
        (lambda w, a: np.einsum("i,i", w, a), [2.0, 3.0], [2, 3]),
        (lambda w, a: w[a], [1, 1], [0, 2]),
        (lambda w, a: w[a], [False, True], [0, 1]),
        (lambda w, a: w.take(a), [1, 1], [0, 2]),
        (lambda w, a: w.repeat(a), [1, 2], [1, 2]),
        (lambda w, a: tn.where(a, w, 0), [False, True], [0, 1]),
        (scaled, [2.0, 3.0], [2, 2]),
    ],
)
@pytest.mark.parametrize("holder", [np.array, list, Tensor])
def test_data_changed_after_the_forward_pass(use, data, expected, holder):
    w, held = Value([1.0, 1.0]), holder(data)
    y = use(w, held).sum()
    held[0] = held[1] = type(data[0])(0)  # it is still writable
    y.backward()
    assert_equal(w.grad, expected)


@pytest.mark.parametrize("holder", [np.array, Tensor])
def test_a_slices_end_changed_after_the_forward_pass(holder):
    w, end = Value([1.0, 1.0, 1.0]), holder(2)
    y = w[:end].sum() + w[::end].sum() + w[end]
    end[()] = 1
    y.backward()
    assert_equal(w.grad, [2, 1, 2])


def by_data(p):
    p.data -= np.array([1.0, 2.0])


def by_data_and_tensor(p):
    p.data -= Tensor([1.0, 2.0])


def by_new_data(p):
    p.data = [2, 2]


def by_a_number(p):
    p.data = 2


@tn.no_grad()
def in_place(p):
    p -= [1, 2]


@tn.no_grad()
def by_item(p):
    p[0] = 2
    p[1] -= 2


@tn.no_grad()
def by_iteration(p):
    for k, row in enumerate(p[:, None]):
        row -= k + 1


@tn.no_grad()
def by_views_taken_earlier(p):
    whole, second = p[:], p[1:]
    second -= 1
    whole -= 1


def by_a_name_for_the_data(p):
    data = p.data
    data -= 1
    data -= [0, 1]


def by_the_data_of_a_view(p):
    p[:1].data -= 1
    p[::-1][:1].data = 2


@pytest.mark.parametrize("mode", [called, tn.jit])
@pytest.mark.parametrize(
    "update",
    [
        by_data, by_data_and_tensor, by_new_data, by_a_number, in_place, by_item, by_iteration,
        by_views_taken_earlier, tn.no_grad()(by_data), by_a_name_for_the_data,
        by_the_data_of_a_view,
    ],
)  # fmt: skip
def test_an_update_takes_effect_and_leaves_earlier_graphs_alone(update, mode):
    p = Tensor([3, 4], requires_grad=True, dtype="float32")
    y, kept = (p * p).sum(), p.data
    mode(update)(p)
    y.backward()
    assert_equal(p, [2, 2])
    assert_equal(p.grad, [6, 8])
    assert_equal(kept, [3, 4])
    assert p.is_leaf and p.dtype == np.float32


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "pow", "floordiv", "mod", "matmul", "and", "or", "xor"]
)
def test_every_augmented_operator(name):
    a = np.array([[5, 6], [7, 8]], int if name in ("and", "or", "xor") else float)
    b = (a - 3).T
    augmented = getattr(operator, f"i{name}")
    expected = augmented(a.copy(), b)
    t, other = Tensor(a), Tensor(a)
    assert augmented(t, b) is t
    assert_equal(t, expected)
    assert_equal(augmented(other.data.astype(a.dtype), b), expected)
    assert_equal(other, a)
    assert_equal(augmented(other.data, b), expected)
    assert_equal(other, expected)


@pytest.mark.parametrize(
    "statement",
    [
        "o.data[0] = 1", "o.data[0][1] = 1", "o.data[0] -= 1", "o.data.T[0] = 1", "o.data.fill(1)",
        "for row in o.data: row -= 1", "o.data.sort()", "np.add.at(o.data, [0], 1)",
        "np.add(o.data, 1, out=o.data)", "np.asarray(o)[0] = 1", "np.add(1, 1, out=o)",
        "np.fill_diagonal(o, 1)", "np.copyto(o, 1)", "np.put(o, [0], 1)", "o.data.flat[0] = 1",
    ],
)  # fmt: skip
def test_numpy_cannot_write_to_a_tensor(statement):
    refused(statement, ValueError, "read-only", o=Tensor([[4.0, 3.0], [2.0, 0.0]]))


def test_ufunc_at_is_refused():
    refused("np.add.at(o, [0], 1)", TypeError, r"t\[index\] =", o=tn.zeros(2))


@pytest.mark.parametrize("mode", [called, tn.jit])
def test_data_is_read_only_and_never_stale_when_written(mode):
    def by_a_part(o):
        o.data[0][1] = 1

    def by_old_data(o):
        data = o.data
        o += 0
        data += 1

    for function, words in [(by_a_part, "read-only"), (by_old_data, "before the tensor changed")]:
        refused("function(o)", ValueError, words, function=mode(function), o=tn.zeros((2, 2)))


@pytest.mark.parametrize(
    "prepare",
    [
        lambda w: (w * w).backward(),
        lambda w: tn.grad(tn.square)(w),
        lambda w: setattr(w, "grad", 0),
    ],
)
def test_a_loop_that_would_update_nothing_is_refused(prepare):
    w = Value(1.0)
    prepare(w)
    refused("for w in [o]: w -= 0.1", ValueError, r"p\.data -=.*no_grad", o=w)


def test_a_parameter_is_never_rebound_by_an_augmented_assignment():
    refused("o -= 0.1", ValueError, "no_grad", o=nn.Parameter(1.0))
