"""Work that is moved between statements: a batch's rows, and the halves of a long sum."""

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.compiler.tools import assert_as_eager, assert_same, normal
from tinygrad_nn.compiler import machine
from tinygrad_nn.compiler.passes import gathering, split


@pytest.fixture(params=[1, 3], ids=["one thread", "three threads"])
def as_if_large(request, monkeypatch):
    monkeypatch.setattr(machine, "thread_count", lambda: request.param)
    monkeypatch.setattr(split, "_LEAST_PROGRAM_CYCLES", 0)
    monkeypatch.setattr(split, "_LARGE_CYCLES", 0)
    monkeypatch.setattr(gathering, "_CACHED_BYTES", 0)


def gathers(compiled, *arrays):
    return "gathers" in compiled.inspect(*arrays).kernels


def picks(count, seed=0):
    return np.random.default_rng(seed).integers(-90, 90, count)


@pytest.mark.usefixtures("as_if_large")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_gathered_rows_give_the_eager_results(dtype):
    rng, count = np.random.default_rng(0), 0
    forms = [lambda x, w: x @ w.T, lambda x, w: w @ x.T, lambda x, w: x @ w.reshape(-1, len(w))]
    for trial in range(9):
        rows, depth, columns = rng.integers(2, 60), rng.integers(130, 300), rng.integers(2, 40)

        def function(data, chosen, weight, form=forms[trial % 3]):
            x = data[chosen]
            return form(x, weight), x.sum(0)

        data, weight = normal(90, depth, dtype=dtype), normal(columns, depth, dtype=dtype)
        calls = [(data, picks(rows, seed), weight) for seed in range(2)]
        count += gathers(assert_as_eager(function, *calls), *calls[0])
    assert count >= 2


def test_only_a_vast_array_is_gathered_by_a_product():
    def function(data, chosen, weight):
        return data[chosen] @ weight

    for length in (100, 20_000):
        arrays = normal(length, 128), picks(20), normal(128, 16)
        assert gathers(assert_as_eager(function, arrays), *arrays) == (length > 100)


@pytest.mark.usefixtures("as_if_large")
def test_a_row_that_is_out_of_range_is_refused():
    compiled = tn.jit(lambda data, chosen, weight: data[chosen] @ weight)
    data, chosen, weight = normal(90, 128), picks(20), normal(128, 16)
    compiled(data, chosen, weight)
    chosen[-1] = 2**40
    with pytest.raises(IndexError):
        compiled(data, chosen, weight)


@pytest.mark.usefixtures("as_if_large")
@pytest.mark.parametrize("is_read_first", [False, True])
def test_rows_are_taken_before_they_are_used_or_overwritten(is_read_first):
    def run(wrap):
        data, weight = tn.Tensor(normal(90, 128)), tn.Tensor(normal(128, 16))

        def step(chosen):
            x = data[chosen]
            first = x.max(0) if is_read_first else 0.0
            data.data = data * 0.5
            return first, x @ weight

        step = wrap(step)
        return [step(picks(20, seed)) for seed in range(3)], data

    assert_same(run(tn.jit), run(lambda step: step))


USES_OF_A_SUM = {
    "returned": lambda total, x: total,
    "element by element": lambda total, x: tn.tanh(total) * 2,
    "and returned": lambda total, x: (total * 2, total),
    "transposed": lambda total, x: total.T + 1,
    "with its transpose": lambda total, x: total + total.T,
    "in part": lambda total, x: total[1:] * 2,
    "reversed": lambda total, x: total[::-1] * 2,
    "broadcast": lambda total, x: total[None] * x[:3, :1, None],
    "indexed": lambda total, x: total[np.array([3, 1, 1, 0, 2, 5, 4, 7, 6, 8, 9, 11])],
    "reduced": lambda total, x: (total * total).sum(1),
    "twice": lambda total, x: (total * 2) @ total,
    "in a loop": lambda total, x: tn.scan(lambda c, _: (c * 0.5 + total, None), x[:12], None, 9)[0],
}


@pytest.mark.usefixtures("as_if_large")
@pytest.mark.parametrize("use", USES_OF_A_SUM)
def test_the_halves_of_a_sum_are_added_before_any_use(use, monkeypatch):
    added, addition = [], split._addition
    monkeypatch.setattr(split, "_addition", lambda *args: added.append(1) or addition(*args))
    calls = [[normal(200, 12, seed=k) / 9, normal(200, 12, seed=k + 2)] for k in range(2)]
    assert_as_eager(lambda x, y: USES_OF_A_SUM[use](x.T @ y, x), *calls)
    assert added
