"""Comparing compiled functions with eager ones."""

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import nn, optim
from tinygrad_nn.autograd import trees
from tinygrad_nn.nn import functional as F


def assert_same(actual, expected):
    """Equal structure, shapes and dtypes, and values equal up to rounding."""
    for got, wanted in zip(trees.leaves(actual), trees.leaves(expected), strict=True):
        got, wanted = (
            x.numpy() if isinstance(x, tn.Tensor) else np.asarray(x) for x in (got, wanted)
        )
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        if wanted.dtype.kind != "f":
            np.testing.assert_array_equal(got, wanted)
            continue
        tolerance = 200 * np.finfo(wanted.dtype).eps
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0.0)
        np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance * scale)


def assert_as_eager(function, *calls):
    """Compile `function` on the first call's arrays. It must then match eager on every call's."""
    compiled = tn.jit(function)
    for arrays in calls:
        assert_same(compiled(*arrays), function(*map(tn.Tensor, arrays)))
    assert traces(compiled) == 1
    return compiled


def traces(compiled):
    return compiled._traces


def with_gradients(function, arrays):
    """A function that gives the value of `function`, and a gradient for each float input."""
    floats = [k for k, array in enumerate(arrays) if array.dtype.kind == "f"]

    def cost(*inputs):
        return tn.sin(function(*inputs) * 1.0).sum()

    return lambda *inputs: (function(*inputs), tn.grad(cost, floats)(*inputs) if floats else ())


def normal(*shape, dtype=np.float64, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(dtype)


class Trainer:
    """A small net with its optimizer. Two that are made alike start alike."""

    def __init__(self, jit, dropout=0.0, rule=optim.Adam, widths=(4, 6, 3), dtype="float64"):
        tn.seed(0)
        nin, hidden, nout = widths
        self.model = nn.Sequential(
            nn.Linear(nin, hidden), nn.Tanh(), nn.Dropout(dropout), nn.Linear(hidden, nout)
        ).to(dtype)
        self.opt = rule(self.model.parameters(), lr=0.05)
        self.scale = 1.0
        self.step = tn.jit(self.eager_step) if jit else self.eager_step

    def eager_step(self, x, y):
        self.opt.zero_grad()
        loss = F.cross_entropy(self.model(x), y) * self.scale
        loss.backward()
        self.opt.step()
        return loss

    def state(self):
        parameters = self.model.parameters()
        grads = [np.nan if p.grad is None else p.grad.numpy() for p in parameters]
        return [[t.numpy() for t in (*parameters, *self.opt.buffers())], grads]


def batch(rows=5, seed=0, widths=(4, 6, 3)):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(rows, widths[0])), rng.integers(0, widths[-1], rows)
