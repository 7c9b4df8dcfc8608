"""Long sums in narrow floats. The terms are equal, so their rounding errors all lean one way."""

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.accuracy.tools import assert_near, runner
from tinygrad_nn.nn import functional as F

N = 100_003
ROWS = np.zeros(N, int)


def ones(x, *shape):
    return np.ones(shape, x.dtype)


# The function, and the shape of its input.
SUMS = {
    "sum": (tn.sum, (N,)),
    "columns": (lambda x: x.sum(0), (N, 3)),
    "rows of a transposition": (lambda x: x.T.sum(1), (N, 3)),
    "strided": (lambda x: x[::2, ::2].sum(0), (N, 3)),
    "middle axis": (lambda x: x.sum(1), (2, N, 2)),
    "outer axes": (lambda x: x.sum((0, 2)), (N // 4, 3, 4)),
    "mean": (lambda x: x.mean(0), (N, 3)),
    "var": (lambda x: (x * (np.arange(N) % 2).astype(x.dtype)[:, None]).var(0), (N, 3)),
    "norm": (lambda x: x.norm(axis=0), (N, 3)),
    "cumsum": (lambda x: x.cumsum(0), (N, 2)),
    "logsumexp": (lambda x: x.logsumexp(0), (N, 3)),
    "broadcast": (lambda x: x + ones(x, N, 3), (3,)),
    "broadcast column": (lambda x: x * ones(x, N // 4, 3, 4), (3, 1)),
    "bias": (lambda b: F.linear(ones(b, N, 2), ones(b, 3, 2), b), (3,)),
    "weight": (lambda w: F.linear(ones(w, N, 2), w), (3, 2)),
    "weight of sequences": (lambda w: F.linear(ones(w, N // 4, 4, 2), w), (1, 2)),
    "wide layer": (lambda x: F.linear(x, ones(x, 2, N)), (2, N)),
    "right factor": (lambda w: ones(w, N, 20) @ w, (20, 17)),
    "vector factor": (lambda w: ones(w, N, 2) @ w, (2,)),
    "dot": (lambda x: x @ ones(x, N), (N,)),
    "stack of products": (lambda x: x @ ones(x, 2, N, 2), (2, 2, N)),
    "kernel": (lambda w: F.conv2d(ones(w, 3, 1, 181, 183), w), (2, 1, 2, 2)),
    "kernel of a batch": (lambda w: F.conv2d(ones(w, 40, 1, 91, 93), w), (2, 1, 2, 2)),
    "kernel of long signals": (lambda w: F.conv1d(ones(w, 3, 2, N), w), (2, 2, 3)),
    "kernel of many taps": (lambda x: F.conv1d(x, ones(x, 1, 1, 2000)), (1, 1, 4000)),
    "index": (lambda x: x[ROWS], (2,)),
    "pairs of indices": (lambda x: x[ROWS, ROWS - 1], (2, 2)),
    "embedding": (lambda w: F.embedding(ROWS, w), (2, 3)),
    "pooling": (lambda x: F.avg_pool2d(x, 17), (1, 1, 17, 17)),
    "adaptive pooling": (lambda x: F.adaptive_avg_pool1d(x, 1), (1, 2, N)),
    "mse": (lambda x: F.mse_loss(x, ones(x, N, 2)), (N, 2)),
    "l1": (lambda x: F.l1_loss(x, ones(x, N, 2)), (N, 2)),
    "class weights": (lambda x: F.cross_entropy(x, ROWS, ones(x, 2)), (N, 2)),
}
NARROW = [(way, dtype) for way in ("eager", "plain") for dtype in ("float16", "float32")]
PRODUCTS = ("weight", "wide", "right", "vector", "dot", "stack", "kernel")


@pytest.mark.parametrize(("way", "dtype"), [*NARROW, ("compiled", "float32")])
@pytest.mark.parametrize("name", SUMS)
def test_value_and_gradient_match_float64(name, way, dtype):
    function, shape = SUMS[name]
    is_product = name.startswith(PRODUCTS)
    if is_product and (way == "plain" or dtype == "float16"):
        pytest.skip("this is NumPy's own product")
    x = np.full(shape, 0.1, dtype)
    seed = np.full(function(tn.Tensor(x)).shape, 0.1, dtype)
    exact = runner("eager", function)(x.astype(float), seed)
    # Blocks of 256 terms, or of 512 products, are added one by one.
    units = 2 if dtype == "float16" else 64 if is_product else 32
    for found, wanted in zip(runner(way, function)(x, seed), exact, strict=True):
        assert_near(found, wanted, units)


@pytest.mark.parametrize("way", ["eager", "compiled"])
@pytest.mark.parametrize("name", [name for name in SUMS if name.startswith(PRODUCTS)])
def test_a_product_taken_in_blocks_uses_each_term_once(name, way):
    """Small whole numbers add up exactly, in any order."""
    function, shape = SUMS[name]
    draw = np.random.default_rng(0).integers
    x = draw(-2, 3, shape).astype("float32")
    seed = draw(-2, 3, function(tn.Tensor(x)).shape)
    exact = runner("eager", function)(x.astype(float), seed)
    for found, wanted in zip(runner(way, function)(x, seed), exact, strict=True):
        np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("use", [lambda x: x * 0.1, lambda x: x[:] * 0.1], ids=["whole", "slice"])
def test_many_shares_of_a_gradient(use, dtype):
    x = tn.Tensor(np.ones(2, dtype), requires_grad=True)
    tn.stack([use(x) for _ in range(5000)]).sum().backward()
    assert_near(x.grad.numpy(), 5000 * float(np.array(0.1, dtype)), 2)


def test_a_million_terms():
    assert_near(tn.Tensor(np.full((10**6, 3), 0.7, "float32")).mean(0).numpy(), 0.7, 4)
    assert_near(tn.Tensor(np.full(10**6, 0.1, "float32")).cumsum().numpy()[-1], 100_000, 1)
