"""Loops over a batch, whose samples may or may not meet."""

import tinygrad_nn as tn
from tests.compiler.tools import normal
from tinygrad_nn.nn import functional as F

APART = {
    "plain": lambda h, x, w, v: tn.tanh(h @ w + x),
    "gated": lambda h, x, w, v: tn.sigmoid(h @ w + x) * h + tn.tanh(x),
    "deep": lambda h, x, w, v: tn.sin(tn.tanh(h @ v) @ v.T + x),
}
MEETING = {
    "centred": lambda h, x, w, v: tn.tanh(h @ w + x) - h.mean(0),
    "flipped": lambda h, x, w, v: F.softmax(h @ w + x, -1) + h[::-1] / 9,
}
NESTED = {
    "nested": lambda h, x, w, v: tn.scan(lambda c, _: (tn.tanh(c @ w + x), None), h, None, 3)[0],
    "stacked": lambda h, x, w, v: tn.scan(
        lambda c, y: (tn.sin(c * y + x), None), h, tn.stack([x, h, x * h])
    )[0],
}
CELLS = APART | MEETING | NESTED
USES = {"all": ..., "later": slice(1, None), "one sample": (slice(None), 0), "last": -1}


def recurrence(cell, use, reverse, sizes, dtype):
    """A function that gives a cost and its gradients, and some arrays for it."""
    turns, batch, width, outputs = sizes

    def cost(w, v, xs):
        def step(h, x):
            h = CELLS[cell](h, x, w, v)
            return h, h * x

        h, ys = tn.scan(step, xs[0] / 2, xs, reverse=reverse)
        return F.log_softmax(h @ v, -1)[:, 0].sum() + tn.sin(ys[USES[use]]).sum()

    shapes = (width, width), (width, outputs), (turns, batch, width)
    arrays = [normal(*shape, dtype=dtype) / shape[-1] ** 0.5 for shape in shapes]
    return tn.value_and_grad(cost, (0, 1, 2)), arrays
