"""Compiled complex arithmetic is native, and gives NumPy's results at the edges too."""

import itertools

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.compiler.tools import assert_as_eager, assert_same, normal

DTYPES = [np.complex64, np.complex128]
FUNCTIONS = {
    "add": lambda z, w: z + w,
    "subtract": lambda z, w: 2j - z - w,
    "multiply": lambda z, w: -z * w,
    "divide": lambda z, w: z / w,
    "square": lambda z, w: z**2,
    "exp": lambda z, w: np.exp(z),
    "abs": lambda z, w: abs(z),
    "parts": lambda z, w: z.real - w.conj().imag,
    "by a real": lambda z, w: z * w.real,
    "where": lambda z, w: np.where(z.real > 0, z, w.imag),
    "equal": lambda z, w: (z == w, z != w, z == 1),
    "tests": lambda z, w: (np.isnan(z), np.isinf(z), np.isfinite(z)),
}


def numbers(*shape, dtype=np.complex128, seed=0):
    return normal(*shape, 2, seed=seed).view(complex)[..., 0].astype(dtype)


def is_native(compiled):
    return not compiled._variants[0].program.has_calls


def parts(results):
    results = results if isinstance(results, tuple) else (results,)
    arrays = [x.numpy() if isinstance(x, tn.Tensor) else x for x in results]
    return [part for x in arrays for part in (x.real, x.imag)]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_zeros_infinities_and_nans(name, dtype):
    values = [0.0, 1.0, -2.5, np.inf, -np.inf, np.nan]
    grid = np.array([*itertools.product(values, repeat=4)]).view(complex).astype(dtype)
    z, w = grid.T.copy()
    compiled = tn.jit(FUNCTIONS[name])
    with np.errstate(all="ignore"):
        expected, found = parts(FUNCTIONS[name](z, w)), parts(compiled(z, w))
    for ours, numpys in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, numpys, 8 * np.finfo(dtype).eps, strict=True)
    assert is_native(compiled)


@pytest.mark.parametrize("dtype", DTYPES)
def test_sizes_and_quotients_over_the_whole_range(dtype):
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    powers = rng.integers(limits.minexp - limits.nmant, limits.maxexp - 4, 20_000)
    z = (numbers(20_000) * 2.0**powers).astype(dtype)
    z.imag[::2] = rng.permutation(z.imag[::2])
    size = tn.jit(abs)(z).numpy()
    np.testing.assert_array_max_ulp(size, np.hypot(z.real, z.imag), 2)
    z = z[size > limits.tiny / limits.eps]
    np.testing.assert_allclose(tn.jit(lambda z: z / z)(z).numpy(), 1, 8 * limits.eps)


@pytest.mark.parametrize("dtype", DTYPES)
def test_exp_is_finite_wherever_its_parts_are(dtype):
    limits = np.finfo(dtype)
    z = (np.log(limits.max) + 0.3 + np.pi / 4 * np.array([1j, 3j, 5j])).astype(dtype)
    compiled = tn.jit(tn.exp)
    compiled(z - 1)  # a trace uses NumPy's exp, which on Windows overflows at z
    for ours, less in zip(parts(compiled(z)), parts(np.exp(z - 1)), strict=True):
        assert np.isfinite(ours).all()
        np.testing.assert_allclose(ours, less * np.e, 16 * limits.eps)


def assert_close(found, expected):
    """As `assert_same`, which takes complex numbers to be exact."""
    assert [x.dtype for x in found] == [x.dtype for x in expected]
    stacked = ([np.stack(parts(x)) for x in each] for each in (found, expected))
    assert_same(*stacked)


def formula(z, w, x, k):
    mixed = tn.exp(z * 1j) / (w[::-1] + 3) - x * z.conj() + k
    joined = tn.concatenate([mixed, z**2, x[None]])
    return joined.T.sum(0), abs(joined).sum(), tn.stack([w, w * 0.5j])[:, 1:], mixed[k % len(z)]


def formula_arrays(length, dtype, seed=0):
    z, w = numbers(5, length, dtype=dtype, seed=seed), numbers(length, dtype=dtype, seed=seed)
    return (
        z,
        w,
        normal(length, dtype=np.float32, seed=seed),
        np.arange(length, dtype=np.int8) + seed,
    )


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("length", [1, 2, 7, 16, 37])
def test_a_formula_with_views_and_other_dtypes(length, dtype):
    compiled = tn.jit(formula)
    for arrays in (formula_arrays(length, dtype, seed) for seed in (0, 1)):
        assert_close(compiled(*arrays), formula(*map(tn.Tensor, arrays)))
    assert is_native(compiled) or length == 1  # which leaves an empty slice


def by_scan(turn, state, fields):
    return tn.scan(lambda state, field: (turn(state, field), None), state, fields)[0]


def by_python(turn, state, fields):
    for field in fields:
        state = turn(state, field)
    return state


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("loop", "turns"), [(by_scan, 20), (by_python, 130)])
def test_the_gradient_of_an_evolution(loop, turns, dtype):
    def cost(start, gain, fields):
        def turn(state, field):
            return state * tn.exp(1j * field) + 0.01 * gain * state[::-1].conj()

        return (abs(loop(turn, start, fields) - 1) ** 2).sum()

    gradient, real = tn.grad(cost, (0, 1, 2)), np.finfo(dtype).dtype
    compiled = tn.jit(gradient)
    for seed in (0, 1):
        arrays = *numbers(2, 6, dtype=dtype, seed=seed), normal(turns, 6, dtype=real, seed=seed)
        assert_close(compiled(*arrays), gradient(*map(tn.Tensor, arrays)))


def test_writes_to_a_carry_and_to_state():
    def run(wrap):
        log = tn.Tensor(numbers(4))

        def turn(z, k):
            z, before = z.copy(), z.real.sum()
            z[k] = z[k - 1] * 1j + before
            return z, z.imag.sum()

        def step(z, at):
            log[at] = log.sum() * 0.5j
            return tn.scan(turn, z, tn.arange(5))

        step = wrap(step)
        return [*(x for k in range(3) for x in step(tn.Tensor(numbers(5)), tn.Tensor(k))), log]

    assert_close(run(tn.jit), run(lambda step: step))


def test_a_complex_condition_or_cast_is_left_to_numpy():
    assert_as_eager(lambda z: (tn.where(z, 1, 2), z.astype(bool)), [np.array([0, 1j, 2])])


@pytest.mark.skipif(np.dtype(np.clongdouble).itemsize == 16, reason="it is complex128 here")
def test_long_doubles_are_refused():
    with pytest.raises(tn.JitError, match="complex64 or complex128"):
        tn.jit(lambda z: z * 1j)(np.ones(2, np.clongdouble))
