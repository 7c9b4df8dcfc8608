"""Filling a large tensor piece by piece takes time and memory in proportion to it."""

import copy
import tracemalloc

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.autograd.tools import assert_equal, work
from tinygrad_nn import Value, nn


def by_rows(out, w):
    for t in range(len(out)):
        out[t] = w * t


def by_recurrence(out, w):
    for t in range(1, len(out)):
        out[t, 1:-1] = (out[t - 1, 2:] + out[t - 1, :-2]) / 2 + w[1:-1]


def by_views(out, w):
    out += w
    for row in out:
        row /= row.sum()


def by_columns(out, w):
    for t, column in enumerate(out.T[: len(out)]):
        column += w[t]


def by_chained_indices(out, w):
    for t in range(len(out)):
        out[t][3] = w[t]


def by_index_arrays(out, w):
    for t in range(len(out)):
        out[[t, 0]] = w * t


def filled(fill, m, rows, w):
    out = m.zeros((rows, len(w)))
    fill(out, w)
    return (out * out).sum()


@pytest.mark.parametrize(
    "fill", [by_rows, by_recurrence, by_views, by_columns, by_chained_indices, by_index_arrays]
)
@pytest.mark.parametrize("how", ["backward", "second derivative", "compiled"])
def test_filling_a_tensor_takes_memory_in_proportion_to_it(fill, how):
    rows, array = 150, np.linspace(1, 2, 2000)
    cost = lambda w: filled(fill, tn, rows, w)  # noqa: E731
    tn.jit(abs)(array)
    tracemalloc.start()
    try:
        w = Value(array)
        if how == "compiled":
            gradient = tn.jit(tn.grad(cost))(array)
        else:
            (cost(w) if how == "backward" else (gradient := tn.grad(cost)(w)).sum()).backward()
            gradient = w.grad if how == "backward" else gradient
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 50 * rows * array.nbytes  # a copy for each row would be 300
    slope = (filled(fill, np, rows, array + 1e-6) - filled(fill, np, rows, array - 1e-6)) / 2e-6
    assert gradient.sum().item() == pytest.approx(slope, rel=1e-5)


def test_filling_element_by_element_takes_linear_time():
    def fill(n):
        out, x = tn.zeros(n), Value(0.5)
        for k in range(1, n):
            out[k] = out[k - 1] * x + 1
        out.sum().backward()

    assert work(lambda: fill(2000)) < 2.3 * work(lambda: fill(1000))


def test_a_log_that_is_never_read_does_not_grow():
    log = tn.zeros(1000)
    tracemalloc.start()
    for k in range(3000):
        log[k % 7] = k
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 20 * log.size * 8 and log[:7].max() == 2999


@pytest.mark.parametrize("kind", [nn.Parameter, nn.Buffer, Value])
def test_a_large_leaf_stays_what_it_is_while_it_is_updated(kind):
    p = kind(np.zeros((50, 10)))
    with tn.no_grad():
        for k, row in enumerate(p[:6]):
            row += k
    assert p[5].requires_grad == (kind is not nn.Buffer)
    twin = copy.deepcopy(p)
    assert type(twin) is type(p) is type(kind([0.0])) and p.is_leaf
    assert_equal(twin[:7, 0], [0, 1, 2, 3, 4, 5, 0])


def test_a_write_that_fails_leaves_a_draft_as_it_was():
    o = tn.zeros((50, 10))
    o[0] = 1
    for index, values in [(1, [1.0, 2.0]), (50, 1.0), ([50], 1.0), ((1, 2, 3), 1.0)]:
        with pytest.raises((ValueError, IndexError)):
            o[index] = values
    assert o.sum() == 10
