"""The slopes of norms at the ends of the number line are their limits."""

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.autograd.tools import assert_close, gradients
from tests.transforms.tools import needs_compiler

INF = np.inf
LIMITS = [
    (lambda x: tn.norm(x, 3), [INF, 2, 0], INF, [1, 0, 0]),
    (lambda x: tn.norm(x, 1.01), [-INF, 2, 0], INF, [-1, 0, 0]),
    (lambda x: tn.norm(x, 3), [INF, -INF, 1], INF, [2 ** (-2 / 3), -(2 ** (-2 / 3)), 0]),
    (lambda x: tn.norm(x, 0.5), [INF, 2, 0], INF, [1, INF, 0]),
    (lambda x: tn.norm(x, -2), [INF, -2, INF], 2, [0, -1, 0]),
    (lambda x: tn.norm(x, -1), [INF, INF], INF, [0.25, 0.25]),
    (lambda x: tn.norm(x, -1), [0, 2], 0, [0, 0]),
    (lambda x: tn.norm(x, -4), [1e-20, 1e20], 1e-20, [1, 0]),
    (lambda x: tn.norm(x, 3), [0, 0], 0, [0, 0]),
    (tn.norm, [INF, 2], INF, [1, 0]),
    (lambda x: tn.hypot(*x), [-INF, 2], INF, [-1, 0]),
    (lambda x: tn.hypot(*x), [INF, INF], INF, [0.5**0.5] * 2),
    (lambda x: tn.hypot(x[0], 2), [INF], INF, [1]),
    (lambda x: tn.arctan2(*x), [INF, 2], np.pi / 2, [0, 0]),
]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(("f", "x", "value", "slopes"), LIMITS)
def test_a_slope_is_its_limit(f, x, value, slopes, dtype):
    x = np.array(x, dtype)
    np.testing.assert_allclose(f(tn.Tensor(x)).item(), value, 1e-6)
    assert_close(gradients(f, x), slopes, 1e-6)


@needs_compiler
def test_the_same_limits_when_compiled():
    compiled = tn.jit(lambda *xs: [tn.grad(f)(x) for (f, *_), x in zip(LIMITS, xs, strict=True)])
    compiled(*(np.ones(len(x)) for _, x, _, _ in LIMITS))
    found = compiled(*(np.array(x, float) for _, x, _, _ in LIMITS))
    for g, (*_, slopes) in zip(found, LIMITS, strict=True):
        assert_close(g, slopes, 1e-14)


def test_one_infinite_row_leaves_the_others_alone():
    found = gradients(lambda x: tn.norm(x, 3, 1), [[INF, 1], [2, 2]])
    assert_close(found, [[1, 0], [2 ** (-2 / 3)] * 2], 1e-15)
    assert_close(gradients(abs, complex(1, -INF)), -1j, 1e-300)
