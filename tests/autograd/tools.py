"""Ways to find a derivative that the tests compare with one another."""

import sys

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import Tensor


def is_float(array):
    return array.dtype.kind == "f"


def leaves(arrays):
    return [Tensor(a, requires_grad=is_float(a)) for a in arrays]


def weights(shape, dtype=np.float64):
    """Different for each element, so that a misplaced gradient shows."""
    return np.asarray(np.random.default_rng(7).uniform(0.5, 1.5, shape), dtype)


def scalar(function):
    """`function` with its result reduced to a number in a way that has a second derivative."""

    def reduced(*inputs):
        out = function(*inputs)
        return np.sum(np.sin(out * 0.5 * weights(out.shape, out.dtype if is_float(out) else float)))

    return reduced


def float_positions(arrays):
    return tuple(k for k, a in enumerate(arrays) if is_float(a))


def by_backward(function, arrays):
    """The gradient for each floating-point input, from the pass on arrays."""
    inputs = leaves(arrays)
    out = function(*inputs)
    if out.requires_grad:
        out.backward()
    return [
        np.zeros(t.shape, t.dtype) if t.grad is None else t.grad.numpy()
        for t in inputs
        if is_float(t)
    ]


def slope_along(function, directions):
    """The derivative of a scalar function along one direction per floating-point input."""

    def slope(*inputs):
        grads = tn.grad(function, float_positions(inputs))(*inputs)
        return sum((g * d).sum() for g, d in zip(grads, directions, strict=True))

    return slope


def directions(arrays, seed=0):
    rng = np.random.default_rng(seed)
    return [np.asarray(rng.uniform(-1, 1, a.shape), a.dtype) for a in arrays if is_float(a)]


def difference(function, arrays, along, step=1e-6):
    """The central difference of a function of arrays along some directions."""

    def at(distance):
        moves = iter(along)
        return function(
            *(np.asarray(a + distance * next(moves)) if is_float(a) else a for a in arrays)
        )

    return (np.asarray(at(step)) - np.asarray(at(-step))) / (2 * step)


def by_differences(function, arrays):
    """The gradient of a scalar function of arrays, element by element."""
    grads = [np.zeros(a.shape) for a in arrays if is_float(a)]
    unit = [np.zeros(g.shape) for g in grads]
    for g, direction in zip(grads, unit, strict=True):
        for index in np.ndindex(g.shape):
            direction[index] = 1
            g[index] = difference(function, arrays, unit)
            direction[index] = 0
    return grads


def flat(arrays):
    return np.concatenate([np.ravel(a) for a in arrays])


def assert_close(found, expected, tolerance):
    """Equal shapes, and values equal to within `tolerance`, relative to 1 or more."""
    found = found.numpy() if isinstance(found, Tensor) else np.asarray(found)
    assert found.shape == np.shape(expected)
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance, equal_nan=False)


def assert_equal(found, expected):
    """Equal shapes and exactly equal values."""
    assert_close(found, expected, 0)


def gradients(function, *points):
    """The gradient at some points by backward(), after checking that tn.grad agrees with it."""
    inputs = [Tensor(point, requires_grad=True) for point in points]
    function(*inputs).sum().backward()
    recorded = tn.grad(lambda *xs: function(*xs).sum(), range(len(inputs)))(*inputs)
    for x, g in zip(inputs, recorded, strict=True):
        np.testing.assert_allclose(g.numpy(), x.grad.numpy(), rtol=1e-6, strict=True)
    found = [x.grad.numpy() for x in inputs]
    return found[0] if len(found) == 1 else found


def work(job):
    """The lines of Python that `job` runs: a measure of time that no other process disturbs."""
    lines = 0

    def count(frame, event, argument):
        nonlocal lines
        lines += 1
        return count

    earlier = sys.gettrace()
    sys.settrace(count)
    try:
        job()
    finally:
        sys.settrace(earlier)
    return lines
