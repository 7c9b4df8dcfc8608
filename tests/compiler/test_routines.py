"""Small linear algebra, running totals, sorting and draws, in native code."""

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.compiler.tools import assert_as_eager, normal, with_gradients
from tests.transforms.loops import only_native

pytest.importorskip("llvmlite")

FUNCTIONS = {
    "solve": lambda a, b: tn.linalg.solve(a, b),
    "solve, transposed": lambda a, b: tn.linalg.solve(a.mT, b[0, :, 0]),
    "inv": lambda a, b: tn.linalg.inv(a),
    "det": lambda a, b: tn.linalg.det(a / 3),
    "slogdet": lambda a, b: tn.stack(tn.linalg.slogdet(a)),
    "cholesky": lambda a, b: tn.linalg.cholesky(a @ a.mT),
    "triangular": lambda a, b: tn.linalg.solve_triangular((a @ a.mT).mT, b, lower=True),
    "cumsum": lambda a, b: a.cumsum(-1)[..., :1] * b.cumsum(-2) + b.cumsum(0),
    "convolve": lambda a, b: np.convolve(b.ravel(), a.ravel()[:3]),
    "integers": lambda a, b: (a > 0).astype(int) @ (b * 9).astype(int) * b + ((a > 0) @ (b > 0)),
    "sort": lambda a, b: tn.sort(a, -2),
}


def _inputs(size, batch, dtype, seed):
    """Matrices that are well conditioned, but need their rows swapped."""
    rows = np.random.default_rng(seed).permutation(size)
    a = (3 * np.eye(size) + normal(*batch, size, size, seed=seed) / size)[..., rows, :]
    return a.astype(dtype), normal(2, size, 3, dtype=dtype, seed=seed)


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize(
    ("size", "batch", "dtype"), [(1, (), "f8"), (2, (2,), "f4"), (3, (), "f8"), (9, (3, 1), "f8")]
)
def test_it_is_native_and_as_eager(name, size, batch, dtype):
    calls = [_inputs(size, batch, dtype, seed) for seed in range(3)]
    with only_native():
        compiled = assert_as_eager(with_gradients(FUNCTIONS[name], calls[0]), *calls)
    assert compiled.inspect(*calls[0]).numpy_ops == []


@pytest.mark.parametrize("function", [tn.linalg.inv, tn.linalg.cholesky])
def test_a_singular_matrix_raises_as_it_does_eagerly(function):
    compiled = tn.jit(function)
    compiled(np.stack([np.eye(3)] * 2))
    with pytest.raises(np.linalg.LinAlgError):
        compiled(np.stack([np.eye(3), np.ones((3, 3))]))


def test_determinants_of_singular_and_badly_scaled_matrices():
    a, scales = np.array([[2.0, 1, 1], [1, 3, 1], [1, 1, 4]]), np.array([1e-80, 1, 1e80])
    matrices = [a, a * scales, a * scales[:, None], a * scales * scales[::-1, None], a[[0, 1, 1]]]

    def both(m):
        return tn.linalg.det(m), tn.linalg.slogdet(m), tn.grad(tn.linalg.det)(m) * m

    compiled = tn.jit(both)
    for m in matrices:
        with np.errstate(divide="ignore"):
            for got, wanted in zip(compiled(m), both(m), strict=True):
                np.testing.assert_allclose(tn.Tensor(got), tn.Tensor(wanted), 1e-12, 1e-12)


def test_division_sorting_and_searching_at_the_edges():
    x = np.array([0.0, -0.0, 1, -1, 2.5, -2.5, 0.1, 1, 1e300, np.inf, -np.inf, np.nan])

    def edges(x):
        a, b = x[:, None], x
        ordered = tn.sort(x)
        found = [tn.searchsorted(ordered, x, side) for side in ("left", "right")]
        return a % b, a // b, tn.argsort(x), *found

    with np.errstate(all="ignore"):
        for got, wanted in zip(tn.jit(edges)(x), edges(tn.Tensor(x)), strict=True):
            np.testing.assert_array_equal(got, wanted)
        assert_as_eager(lambda x: tn.logaddexp(x[:, None], x), [np.delete(x, 8)])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_draws_in_a_loop_are_the_eager_ones(dtype):
    def walk():
        def step(x, _):
            return x + tn.randn(3, dtype=dtype), tn.rand((), dtype=dtype)

        return tn.scan(step, tn.zeros(3, dtype), length=50), tn.randn(2, dtype=dtype)

    compiled = tn.jit(walk)
    assert compiled.inspect().numpy_ops == []
    results = []
    for function in (walk, compiled):
        tn.seed(3)
        results.append([[x.tolist() for x in (*a, b)] for a, b in (function(), function())])
    assert results[0] == results[1]


@pytest.mark.parametrize("shape", [(3, 40), (70, 301)])
def test_topk_of_short_and_long_rows(shape):
    calls = [(normal(*shape, seed=seed).round(1),) for seed in range(3)]
    assert_as_eager(with_gradients(lambda x: tn.topk(x, 4).values, calls[0]), *calls)
    assert_as_eager(lambda x: tn.topk(x, 4, largest=False).indices, *calls)
