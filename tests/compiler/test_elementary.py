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
