import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import nn


@pytest.fixture(params=[False, True], ids=["eager", "jit"])
def jit(request):
    if request.param:
        pytest.importorskip("llvmlite")
    return request.param


@pytest.fixture
def blobs():
    """Fifty points in three classes that a small net can part."""
    rng = np.random.default_rng(1)
    y = np.arange(50) % 3
    return 2 * np.eye(3, 4)[y] + rng.normal(0, 0.5, (50, 4)), y


@pytest.fixture
def new_net():
    """Builds the same net, and leaves the same random state, on every call."""

    def build(noisy=False, dtype=None):
        tn.seed(5)
        if not noisy:
            return nn.MLP(4, [6, 3], "tanh", dtype=dtype)
        layers = [nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Tanh(), nn.Dropout(0.3), nn.Linear(6, 3)]
        return nn.Sequential(*layers).to(dtype)

    return build


@pytest.fixture
def assert_same():
    """Asserts that two state dicts are equal: bit for bit, unless given a tolerance."""

    def check(actual, expected, rtol=0):
        assert list(actual) == list(expected)
        for key in expected:
            got, wanted = np.asarray(actual[key]), np.asarray(expected[key])
            assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), key
            if rtol:
                np.testing.assert_allclose(got, wanted, rtol=rtol, atol=rtol, err_msg=key)
            else:
                np.testing.assert_array_equal(got, wanted, err_msg=key)

    return check
