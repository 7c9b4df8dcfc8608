"""Programs with loops and branches. Each takes `c`, which is either `tn` or plain Python."""

import contextlib
from types import SimpleNamespace
from unittest import mock

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn.autograd import trees
from tinygrad_nn.compiler.function import Compiled


def _scan(f, init, xs=None, length=None, reverse=False):
    count = length or len(trees.leaves(xs)[0])
    carry, ys = init, [None] * count
    for k in range(count)[:: -1 if reverse else 1]:
        carry, ys[k] = f(carry, None if xs is None else trees.map_leaves(lambda x: x[k], xs))  # noqa: B023
    columns = zip(*map(trees.leaves, ys), strict=True)
    return carry, None if ys[0] is None else trees.with_leaves(ys[0], list(map(tn.stack, columns)))


def _while_loop(cond, body, carry, max_steps=None):
    while cond(carry):
        carry = body(carry)
    return carry


PYTHON = SimpleNamespace(
    scan=_scan,
    while_loop=_while_loop,
    cond=lambda pred, yes, no, *operands: (yes if pred else no)(*operands),
    recompute=lambda f: f,
)


@contextlib.contextmanager
def only_native():
    """Fail if a compiled function falls back on Python."""
    with mock.patch.object(Compiled, "_explain", side_effect=AssertionError("it ran in Python")):
        yield


def inputs(seed=0, dtype=np.float64):
    """w is 3 × 3, and x is 4 × 3."""
    rng = np.random.default_rng(seed)
    return [rng.uniform(-1, 1, shape).astype(dtype) for shape in ((3, 3), (4, 3))]


def recurrent(c, w, x):
    h, ys = c.scan(lambda h, row: (tn.tanh(h @ w + row), h * row), tn.zeros(3, x.dtype), x)
    return h.sum() + tn.sin(ys).sum()


def backwards_with_matrices(c, w, x):
    def step(h, row):
        return tn.sin(h @ w.T) * row, {"a": h.T, "b": (row.sum(), w[0])}

    h, ys = c.scan(step, x[:2], x, reverse=True)
    return (h * h).sum() + tn.cos(ys["a"])[1:].sum() + (ys["b"][0] ** 2).sum() + ys["b"][1].var()


def swapping(c, w, x):
    (a, b, _), _ = c.scan(lambda s, _: ((s[1], tn.sin(s[0]) + s[2], s[2]), None), tuple(w), None, 5)
    return (a * b * x).sum()


def counting(c, w, x):
    def step(state, _):
        k, out, total = state
        out = out.copy()
        out[k] = tn.sin(x[k] @ w) + out[k - 1]
        return (k + 1, out, total + (x[k] ** 2).sum()), k

    (_, out, total), ks = c.scan(step, (0, tn.zeros_like(x), 0.0), length=4)
    return (out * out).sum() * total + x[ks].prod()


def nested_scans(c, w, x):
    def outer(h, row):
        h, ys = c.scan(lambda g, v: (tn.sin(g * v + row), g.sum() * h[0]), h, w)
        return h, ys

    h, ys = c.scan(outer, x[0], x)
    return h.prod() + tn.tanh(ys).sum()


def converging(c, w, x):
    target = 2 + (x * x).sum() + 20 * w[0, 0] ** 2
    root = c.while_loop(
        lambda r: abs(r * r - target) > 1e-2, lambda r: (r + target / r) / 2, target
    )
    return root * w.sum()


def never_turning(c, w, x):
    return c.while_loop(lambda v: v.sum() > 100, lambda v: tn.log(v - 50) @ w, x[0]).prod()


def while_in_scan(c, w, x):
    def step(h, row):
        def grow(s):
            return s[0] + 0.3 + row[0] ** 2, tn.tanh(s[1] @ w + row)

        size, h = c.while_loop(lambda s: s[0] < 1, grow, (abs(row[1]), h))
        return h, size

    h, sizes = c.scan(step, x[1], x)
    return h.sum() * sizes.sum()


def scan_in_while(c, w, x):
    def body(s):
        h, ys = c.scan(lambda h, row: (tn.sin(h * row + w[1]), h), s[1], x)
        return s[0] + 0.4 + w[0, 1] ** 2, h + ys.mean(0)

    return c.while_loop(lambda s: s[0] < 1.5, body, (0.0, w[2]))[1].prod()


def while_in_while(c, w, x):
    def body(s):
        inner = c.while_loop(
            lambda t: t[0] < s[0] + 2 * x[0, 0],
            lambda t: (t[0] + 1, tn.cos(t[1] * w[0])),
            (0, s[1]),
        )
        return s[0] + 1, inner[1] + x[1] * s[1]

    return c.while_loop(lambda s: s[0] < 3 + 2 * w[0, 0], body, (0, x[2]))[1].prod()


def branching(c, w, x):
    s = x[0, 0]
    return c.cond(s > 0, lambda v: (tn.log(s) * v @ w).prod(), lambda v: tn.sqrt(-s) * v[1], x[1])


def branch_that_could_raise(c, w, x):
    a = w @ w.T + np.eye(3, dtype=w.dtype)
    a = a * tn.sign(x[0, 1]).detach()
    return c.cond(a[0, 0] > 0, lambda: tn.linalg.cholesky(a).sum(), lambda: (a @ x[0]).sum())


def branch_in_scan(c, w, x):
    def step(h, row):
        h = c.cond(row[0] > h[0], lambda: tn.sin(h @ w), lambda: h * tn.sqrt(h[0] - row[0] + 1))
        return h, h[1]

    h, ys = c.scan(step, w[0], x)
    return h.sum() * ys.prod()


def loops_in_branches(c, w, x):
    return c.cond(w[1, 1] > 0, lambda: converging(c, w, x), lambda: recurrent(c, w, x))


def branch_in_branch(c, w, x):
    return c.cond(w[0, 0] > 0, lambda: branching(c, w, x), lambda: 1.5) * x[3, 2]


def gradient_in_scan(c, w, x):
    def step(v, row):
        return v - 0.3 * tn.grad(lambda u: recurrent(c, w * u, x) + (u * row).sum())(v), None

    return c.scan(step, w[0], x[:2])[0].prod()


def solving(c, w, x):
    def step(p, row):
        s = w @ p @ w.T + np.eye(3, dtype=w.dtype)
        return tn.linalg.inv(s), tn.linalg.slogdet(s)[1] + row @ tn.linalg.solve(s, row)

    return c.scan(step, tn.eye(3, dtype=w.dtype), x)[1].sum()


def recomputed(c, w, x):
    block = c.recompute(lambda h, k: (tn.tanh(h @ w) * k, {"unused": tn.sqrt(h - h)}))
    return block(block(x, 2)[0], x[0])[0].prod()


def recomputed_body(c, w, x):
    step = c.recompute(lambda h, row: (tn.tanh(h @ w + row), tn.sin(h)))
    return c.scan(step, x[0], x)[1].prod()


def recomputed_loops(c, w, x):
    inner = c.recompute(lambda v: c.recompute(recurrent)(c, w, x * v) + branching(c, w, x))
    return c.scan(lambda v, _: (tn.sin(inner(v)), None), w[0, 0], length=2)[0]


def recomputed_branch(c, w, x):
    return c.cond(x[0, 0] > 0, c.recompute(lambda: tn.log(x[0, 0]) * w.prod()), lambda: w.sum())


def writing_outside(c, w, x):
    total, rows = x[0] * 1, tn.zeros(2, x.dtype)
    first = total[:2]

    def step(_, row):
        total[:] = tn.sin(total @ w) + row
        rows[0] += first.sum().detach() * 0 + 1
        return None, first.prod()

    return c.scan(step, None, x)[1].sum() * total.sum() + rows[0] * first[0]


PROGRAMS = [
    recurrent, backwards_with_matrices, swapping, counting, nested_scans, converging, never_turning,
    while_in_scan, scan_in_while, while_in_while, branching, branch_that_could_raise,
    branch_in_scan, loops_in_branches, branch_in_branch, gradient_in_scan, solving, recomputed,
    recomputed_body, recomputed_loops, recomputed_branch, writing_outside,
]  # fmt: skip
