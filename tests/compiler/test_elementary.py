"""The vector exp, log and their relatives, over the whole range of each width."""

import numpy as np
import pytest

import tinygrad_nn as tn

FUNCTIONS = {
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
}
MOST_ULPS = 4


def samples(dtype):
    """Every exponent, subnormals included, with more near 0, 1 and where exp leaves its range."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    any_bits = rng.integers(0, 256, 100_000 * info.dtype.itemsize, np.uint8).view(dtype)
    edge = float(np.log(info.max))
    dense = [rng.uniform(-width, width, 30_000) for width in (1e-3, 1, 25, 1.2 * edge, 5e3, 9e7)]
    dense.append(np.arange(30_000) * (np.pi / 2))  # where sin or cos is all but 0
    subnormals = info.smallest_subnormal * np.arange(-50, 50) ** 3
    special = [0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan, info.max, info.min, info.tiny, edge]
    near_one = 1 + dense[0]
    parts = (any_bits[~np.isnan(any_bits)], *dense, near_one, -near_one, subnormals, special)
    return np.concatenate([np.asarray(part, dtype) for part in parts])


def assert_accurate(name, dtype):
    x = samples(dtype)
    with np.errstate(all="ignore"):
        expected = FUNCTIONS[name](x)
        actual = tn.jit(getattr(tn, name))(x).numpy()
    is_finite = np.isfinite(expected)
    np.testing.assert_array_equal(actual[~is_finite], expected[~is_finite])
    np.testing.assert_array_equal(np.signbit(actual[x == 0]), np.signbit(expected[x == 0]))
    np.testing.assert_array_max_ulp(actual[is_finite], expected[is_finite], MOST_ULPS)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_within_a_few_ulp_of_numpy(name, dtype):
    assert_accurate(name, dtype)


def assert_powers_accurate(x, y):
    """Rounded from float64, so that only a result very near a tie can be a step off."""
    x, y = np.broadcast_arrays(np.float32(x), np.float32(y))
    with np.errstate(all="ignore"):
        expected = (np.float64(x) ** np.float64(y)).astype(np.float32)
        actual = tn.jit(lambda x, y: x**y)(x, y).numpy()
    is_number = ~np.isnan(expected)
    np.testing.assert_array_equal(np.isnan(actual), ~is_number)
    np.testing.assert_array_equal(np.signbit(actual[is_number]), np.signbit(expected[is_number]))
    np.testing.assert_array_max_ulp(actual[is_number], expected[is_number], 1)
    assert np.mean(actual[is_number] != expected[is_number]) < 0.005


def test_powers_of_every_size():
    x, rng = samples(np.float32), np.random.default_rng(1)
    assert_powers_accurate(x, rng.permutation(x))
    assert_powers_accurate(x, rng.integers(-12, 13, len(x)))
    x = abs(x[np.isfinite(x) & (x != 0) & (abs(x) != 1)])
    assert_powers_accurate(x, rng.uniform(-155, 130, len(x)) / np.log2(np.float64(x)))


def test_powers_of_every_pair_of_special_numbers():
    sizes = [0, 1e-45, 0.5, 1 - 2**-24, 1, 1.5, 2, 3, 2**23 + 1, 2**24 - 1, 2**24, 3e38, np.inf]
    special = np.array([*sizes, *np.negative(sizes), np.nan])
    assert_powers_accurate(special[:, None], special)


def test_a_power_that_float32_holds_is_exact():
    base, exponent = np.array(
        [(b, e) for b in range(2, 4097) for e in range(25) if b**e <= 2**24]
    ).T
    power, whole = tn.jit(lambda x, y: x**y), np.float32(base**exponent)
    np.testing.assert_array_equal(power(np.float32(base), np.float32(exponent)).numpy(), whole)
    twos = np.arange(-149, 128)
    np.testing.assert_array_equal(power(2.0, np.float32(twos)).numpy(), 2.0**twos)


def test_large_float32_powers_stay_in_machine_code():
    x = np.ones(10_000, np.float32)
    assert "power" in str(tn.jit(lambda x, y: x**y).inspect(x, x).kernels)
