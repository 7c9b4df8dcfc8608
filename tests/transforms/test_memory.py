"""A transform keeps only the large values that its rules read, and no gradient that it has used."""

import tracemalloc

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.autograd import tools
from tests.autograd.records import RECORDS
from tinygrad_nn.autograd.fast import trimming

GRID = np.random.default_rng(0).random((100, 110))


def simulation(u, rate=0.1, steps=50):
    for _ in range(steps):
        spreading = tn.roll(u, 1, 0) + tn.roll(u, -1, 1) - 2 * u
        u = u + spreading * 0.1 + u.sin() / 50
    return (u * u).sum() * rate


def test_a_long_chain_keeps_one_array_a_step():
    tn.grad(simulation)(GRID, steps=1)
    tracemalloc.start()
    found = tn.grad(simulation)(GRID)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < (50 + 15) * GRID.nbytes  # sin's rule reads its input
    simulation(u := tn.Value(GRID)).backward()
    np.testing.assert_array_equal(found.data, u.grad.data)


@pytest.mark.parametrize("record", RECORDS, ids=lambda record: record.name)
def test_no_rule_reads_what_is_dropped(record, monkeypatch):
    inputs = record.draw("float64")
    if not (positions := tools.float_positions(inputs)):
        return
    inner = tools.scalar(record.function)

    def cost(*args):  # so that each input has been computed
        return inner(*(x * 1 if k in positions else x for k, x in enumerate(args)))

    expected = tools.by_backward(cost, inputs)
    monkeypatch.setattr(trimming, "LARGE", 0)
    for position, wanted in zip(positions, expected, strict=True):
        found = tn.grad(cost, position)(*map(tn.Tensor, inputs))
        np.testing.assert_allclose(found.data, wanted, rtol=1e-12, atol=1e-14)
    for found, wanted in zip(
        tn.grad(cost, positions)(*tools.leaves(inputs)), expected, strict=True
    ):
        np.testing.assert_allclose(found.data, wanted, rtol=1e-12, atol=1e-14)


def test_what_is_left_serves_later_passes_and_drawings(monkeypatch):
    def second_order():
        u = tn.Value(GRID)
        value, slope = tn.value_and_grad(simulation)(u, steps=2)
        forward = tn.grad(lambda u: tn.jvp(lambda u: simulation(u, steps=2), (u,), (GRID,))[1])
        (cost := value + (slope * slope).sum()).backward()
        return u.grad.numpy(), forward(GRID).numpy(), tn.draw(cost).dot.source

    *found, picture = second_order()
    monkeypatch.setattr(trimming, "LARGE", np.inf)
    *expected, whole = second_order()
    np.testing.assert_array_equal(found, expected)
    assert picture == whole


def test_per_sample_gradients_of_a_loop_keep_no_turn_s_share():
    weight, xs = tn.Value(GRID[:60, :60] / 60), GRID[:, :60].reshape(5, 20, 60).repeat(3, 1)

    def cost(weight, rows):
        h = rows[:1]
        for row in rows:
            h = (h @ weight + row).tanh()
        return h.sum()

    tracemalloc.start()
    found = tn.vmap(tn.grad(cost), (None, 0))(weight, xs)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 20 * found.data.nbytes  # the shares and their totals would be 120
    (found**2).sum().backward()
    expected = tn.grad(lambda w: sum((tn.grad(cost)(w, rows) ** 2).sum() for rows in xs))(weight)
    np.testing.assert_allclose(weight.grad.data, expected.data, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("factors", [(1, 2), (1.0, -1.0), (np.ones(2), np.full(2, 2.0))])
def test_recompute_notices_another_factor_where_the_result_is_0(factors):
    w, results = tn.Value([0.0, 0.0]), []
    for factor in factors:
        results.append(tn.recompute(lambda x: x * factor)(w))  # noqa: B023 (the mistake)
    with pytest.raises(RuntimeError, match="loop's variable"):
        sum(results).sum().backward()


def test_a_recompute_within_another_repeats_its_draws():
    def noisy(x):
        return tn.sin(x * tn.randn(3))

    def gradient(wrap):
        tn.seed(0)
        return tn.grad(wrap(lambda x: noisy(wrap(noisy)(noisy(x))).sum()))(np.ones(3))

    tools.assert_close(gradient(tn.recompute), gradient(lambda f: f).numpy(), 1e-14)


def test_recompute_keeps_a_table_as_it_was():
    w, column = tn.Value([1.0, 2.0]), pytest.importorskip("pandas").Series([3.0, 4.0])
    out = tn.recompute(tn.multiply)(w, column)
    column *= 2
    out.sum().backward()
    assert w.grad.tolist() == [3, 4]
