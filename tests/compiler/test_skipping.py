"""Products that skip the zeros of a rectifier or of a dataset."""

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.compiler.test_portability import SET_UPS, set_up
from tests.compiler.tools import assert_as_eager, normal, with_gradients
from tinygrad_nn import nn, optim
from tinygrad_nn.compiler import machine
from tinygrad_nn.compiler.lower import products
from tinygrad_nn.compiler.passes import gathering

pytestmark = pytest.mark.skipif(machine.host().vector_bytes < 32, reason="needs AVX2")


@pytest.fixture(params=SET_UPS)
def always(request, monkeypatch):
    set_up(request.param, monkeypatch)
    monkeypatch.setattr(gathering, "_CACHED_BYTES", 0)
    monkeypatch.setattr(products, "_RISK", np.inf)
    monkeypatch.setattr(products, "_LEAST_GAIN", -1e12)


def skips(compiled, *arrays):
    return compiled.inspect(*arrays).kernels.count("skipping zeros")


def sparse(*shape, share=0.2, dtype=np.float64, seed=0):
    is_kept = np.random.default_rng(seed).random(shape) < share
    return normal(*shape, dtype=dtype, seed=seed) * is_kept


FORMS = {
    "left": lambda x, w: tn.relu(x) @ w,
    "right": lambda x, w: w.T @ tn.relu(x).T,
    "stored across": lambda x, w: tn.relu(x.T.reshape(x.shape[::-1]).T) @ w.reshape(-1, len(w)).T,
    "strided": lambda x, w: tn.relu(x)[::-1, ::2] @ w[::2, ::-1],
    "repeated": lambda x, w: tn.relu(tn.broadcast_to(x[:, :1], x.shape)) @ w,
    "stacks": lambda x, w: tn.relu(tn.stack([x, -x])) @ tn.stack([w, w * 2]),
    "stack of rows": lambda x, w: tn.relu(tn.stack([x, -x], 1)) @ w,
    "in a loop": lambda x, w: tn.scan(lambda c, _: (c / 2 + 1, tn.relu(c) @ w), x, None, 3)[1],
}
SIZES = [(2, 2, 2), (3, 64, 16), (19, 65, 100), (261, 129, 37), (7, 47, 301), (5, 1500, 9)]


@pytest.mark.usefixtures("always")
@pytest.mark.parametrize("form", FORMS)
def test_each_layout_gives_the_eager_results(form):
    count = 0
    for k, (rows, depth, columns) in enumerate(SIZES):
        dtype = (np.float32, np.float64)[(k + len(form)) % 2]
        calls = [
            (normal(rows, depth, dtype=dtype) + shift, normal(depth, columns, dtype=dtype))
            for shift in (0, -9, 9)
        ]
        count += skips(assert_as_eager(FORMS[form], *calls), *calls[0]) > 0
    assert count >= len(SIZES) - 1


@pytest.mark.usefixtures("always")
def test_a_gradient_skips_the_units_that_were_off():
    arrays = normal(40, 70) / 9, normal(70, 50), normal(50, 9) / 9
    function = with_gradients(lambda x, u, v: tn.relu(x @ u) @ v, arrays)
    assert skips(assert_as_eager(function, arrays), *arrays) >= 4


@pytest.mark.usefixtures("always")
def test_a_long_python_loop_skips_in_each_stretch():
    def function(h, w):
        for _ in range(700):
            h = tn.relu(h.T).T @ w + 1
        return h

    arrays = normal(9, 20), normal(20, 20) / 20
    assert "llvm.cttz" in assert_as_eager(function, arrays).inspect(*arrays).llvm


@pytest.mark.usefixtures("always")
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("bad", [np.inf, -np.inf, np.nan])
def test_0_times_inf_or_nan_is_still_nan(bad):
    x, w, calls = -np.abs(normal(9, 150)), normal(150, 40), []
    for term, column in [(0, 0), (63, 17), (100, 39), (149, 33)]:
        calls += [(x, w.copy()), (x.copy(), w)]
        calls[-2][1][term, column] = calls[-1][0][column % 9, term] = bad
    compiled = assert_as_eager(FORMS["left"], *calls)
    assert skips(compiled, x, w)
    assert np.isnan(compiled(*calls[0]).numpy()).sum() == 9


@pytest.mark.usefixtures("always")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("rows", "depth", "columns"), [(2, 130, 3), (50, 200, 100), (9, 131, 400)])
def test_a_dataset_is_gathered_by_the_product_that_skips(dtype, rows, depth, columns):
    def function(data, chosen, weight):
        x = data[chosen]
        return x @ weight.T, x.sum(0)

    weight = normal(columns, depth, dtype=dtype)
    calls = [
        (sparse(90, depth, share=share, dtype=dtype), np.arange(rows) * 7 % 180 - 90, weight)
        for share in (0.2, 1, 0)
    ]
    kernels = assert_as_eager(function, *calls).inspect(*calls[0]).kernels
    assert "skipping zeros" in kernels
    assert "gathers" in kernels or machine.thread_count() > 1


@pytest.mark.parametrize(
    ("data", "columns", "is_skipped"),
    [
        (sparse(300, 500), 112, True),
        ((sparse(300, 500) > 0).astype(np.uint8), 112, True),
        (normal(300, 500), 112, False),
        (np.zeros((300, 500)), 112, False),
        (np.concatenate([normal(20, 500), np.zeros((280, 500))]), 112, False),
        (sparse(300, 500, share=0.01), 8, False),
    ],
    ids=["sparse", "bytes", "dense", "empty", "partly filled", "too slow if the guess is wrong"],
)
def test_the_dataset_decides(data, columns, is_skipped):
    arrays = data, np.arange(200), normal(500, columns)
    compiled = assert_as_eager(lambda data, chosen, w: data[chosen] / 255 @ w, arrays)
    assert bool(skips(compiled, *arrays)) == is_skipped


def test_a_batch_decides_nothing():
    arrays = sparse(200, 500), normal(500, 112)
    assert not skips(assert_as_eager(lambda x, w: x @ w, arrays), *arrays)


def test_a_long_float32_sum_keeps_its_accuracy(always):
    x, w = np.full((4, 200_000), 0.1, np.float32), np.ones((200_000, 16), np.float32)
    compiled = tn.jit(FORMS["left"])
    np.testing.assert_allclose(compiled(x, w).numpy(), 20_000, rtol=1e-5)
    assert skips(compiled, x, w)


def test_threads_change_no_bit(monkeypatch):
    def run(threads):
        monkeypatch.setattr(machine, "thread_count", lambda: threads)
        tn.seed(0)
        model = nn.MLP(400, [224, 224, 5], "relu", dtype="float32")
        opt, data = optim.SGD(model.parameters(), 0.1), tn.Tensor(sparse(300, 400, dtype="f4"))

        @tn.jit
        def step(chosen):
            opt.zero_grad()
            (model(data[chosen]) ** 2).mean().backward()
            opt.step()

        for start in range(3):
            step(start + np.arange(200))
        assert skips(step, np.arange(200)) >= 2
        return tn.concatenate([p.reshape(-1) for p in model.parameters()]).numpy().tobytes()

    assert run(1) == run(2) == run(7)
