"""Running a function and its gradient in each of the ways that the library can."""

import contextlib

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn.autograd.fast import plain_forms

WAYS = pytest.mark.parametrize(
    ("way", "dtype"),
    [(way, dtype) for way in ("eager", "plain") for dtype in ("float16", "float32", "float64")]
    + [("compiled", "float32"), ("compiled", "float64")],
)


def runner(way, function):
    """From x, and a gradient for the result, to the result and the gradient at x."""

    def both(x, seed):
        x = tn.Tensor(x, requires_grad=True)
        (out := function(x)).backward(seed)
        return out, x.grad

    def traced(x, seed):
        out, pull = tn.vjp(function, x)
        return out, pull(seed)

    if way == "compiled":
        pytest.importorskip("llvmlite")
    call = tn.jit(traced) if way == "compiled" else both

    def run(x, seed):
        with plain_forms() if way == "plain" else contextlib.nullcontext():
            out, slope = call(x, np.asarray(seed, x.dtype))
        assert out.dtype == x.dtype
        return out.numpy(), (slope[0] if isinstance(slope, tuple) else slope).numpy()

    return run


def assert_near(found, exact, units=8, floor=0.0):
    """Within so many roundings of `exact`, or of `floor` where that is larger."""
    info = np.finfo(found.dtype)
    with np.errstate(over="ignore"):
        exact = np.broadcast_to(exact, found.shape).astype(found.dtype)
    assert not np.isnan(exact).any()
    rounding = units * float(info.eps)
    least = rounding * (float(floor) + float(info.tiny))
    np.testing.assert_allclose(found.astype(float), exact.astype(float), rtol=rounding, atol=least)
