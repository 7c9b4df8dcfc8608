"""Plant faults in the engine's own rules, and count what four gradient checkers make of them.

Every checker runs at its defaults, in float64, on the same function and the same gradient: the
peers get them as a custom op. `tn.gradcheck` catches a fault only if its verdict is "wrong",
and raises a false alarm with any verdict on a right gradient but "right".
"""

import argparse
import itertools
import warnings
from collections import Counter
from importlib.metadata import version
from unittest.mock import patch

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn.autograd import ops
from tinygrad_nn.nn import functional as F

SCALES = [10.0**k for k in range(-8, 9, 2)]
OTHER = np.array([[0.9, -0.4, 0.6], [0.3, 1.2, -0.7], [-0.5, 0.8, 1.1]])

# An op, the input whose rule is spoilt, a use of it, and that rule with a term dropped.
RULES = [
    (ops.add, 0, lambda x: x + OTHER, None),
    (ops.subtract, 1, lambda x: OTHER - x, None),
    (ops.multiply, 1, lambda x: x * x.sigmoid(), lambda g, out, a, b: 0 * g),
    (ops.divide, 1, lambda x: x / (1 + x), lambda g, out, a, b: 0 * g),
    (ops.power, 0, lambda x: x**3, None),
    (ops.power, 1, lambda x: x ** x.sigmoid(), lambda g, out, a, b: 0 * g),
    (ops.sqrt, 0, tn.sqrt, None),
    (ops.exp, 0, tn.exp, None),
    (ops.log, 0, tn.log, None),
    (ops.log1p, 0, tn.log1p, lambda g, out, a: g / a),
    (ops.sin, 0, tn.sin, None),
    (ops.arctan, 0, tn.arctan, lambda g, out, a: g / (a * a)),
    (ops.tanh, 0, tn.tanh, lambda g, out, a: -g * out * out),
    (ops.sigmoid, 0, tn.sigmoid, lambda g, out, z: g * out),
    (ops.softplus, 0, tn.softplus, None),
    (ops.relu, 0, lambda x: (x * OTHER).relu(), None),
    (ops.maximum, 0, lambda x: tn.maximum(x, x.T[::-1]), None),
    (ops.mean, 0, lambda x: x.mean(0), None),
    (ops.max, 0, lambda x: x.max(1), None),
    (ops.cumsum, 0, lambda x: x.cumsum(1), lambda g, out, a, axis: g),
    (ops.transpose, 0, lambda x: x.T, None),
    (ops.softmax, 0, tn.softmax, lambda g, out, a, axes: out * g),
    (ops.log_softmax, 0, tn.log_softmax, lambda g, out, a, axes: g),
    (ops.logsumexp, 0, lambda x: tn.logsumexp(x, 1), None),
    (ops.matmul, 0, lambda x: x @ OTHER, None),
    (ops.matmul, 1, lambda x: x @ x, lambda g, out, a, b: 0 * g),
    (ops.linear, 0, lambda x: F.linear(x, OTHER), None),
    (ops.linear, 1, lambda x: F.linear(OTHER, x), None),
    (ops.inv, 0, tn.linalg.inv, None),
    (ops.squared_error, 0, lambda x: F.mse_loss(x, OTHER), lambda g, out, a, y, c: a * g * 2 * c),
    (
        ops.cross_entropy,
        0,
        lambda x: F.cross_entropy(x, [2, 0, 1]),
        lambda g, out, logits, labels: g[:, None] * ops.softmax(logits, (1,)),
    ),
]

# From a use f, a point x of size 1 and a scale s, to the function and the point to check.
SETTINGS = {
    "result scaled": lambda f, x, s: (lambda x: f(x) * s, x),
    "input in other units": lambda f, x, s: (lambda x: f(x / s), x * s),
    "op at scaled values": lambda f, x, s: (f, x * s),
    "one term of a sum": lambda f, x, s: (lambda x: x.cos().sum() + (f(x) * s).sum(), x),
}


def faults(rule, dropped):
    """The wrong versions of a rule."""
    yield "sign", lambda *args: -rule(*args)
    yield "factor 1.001", lambda *args: 1.001 * rule(*args)
    yield "transpose", lambda *args: rule(*args).T
    if dropped:
        yield "dropped term", dropped


def value(f, x):
    return f(tn.Tensor(np.asarray(x))).numpy()


def pull(f, x, g):
    leaf = tn.Value(np.asarray(x))
    f(leaf).backward(np.asarray(g))
    return leaf.grad.numpy()


def gradcheck(f, x, **options):
    try:
        return tn.gradcheck(f, x, **options).verdict
    except tn.GradientError as error:
        return error.report.verdict


def on_arrays(f, x):
    """`tn.gradcheck` with no graph to look into, which is all that the peers have."""
    return gradcheck(lambda x: value(f, x), x, gradient=lambda x: tn.jacobian(f)(x).numpy())


def pytorch(f, x):
    import torch

    class Wrapped(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.x = x.detach().numpy().copy()
            return torch.from_numpy(value(f, context.x))

        @staticmethod
        def backward(context, g):
            return torch.from_numpy(pull(f, context.x, g))

    leaf = torch.tensor(x, requires_grad=True)
    passed = torch.autograd.gradcheck(Wrapped.apply, leaf, raise_exception=False)
    return "right" if passed else "wrong"


def asserted(check_grads, wrapped, x):
    try:
        check_grads(wrapped, x)
    except AssertionError:
        return "wrong"
    return "right"


def jax(f, x):
    import jax
    from jax.test_util import check_grads

    jax.config.update("jax_enable_x64", True)
    wrapped = jax.custom_vjp(lambda x: value(f, x))
    wrapped.defvjp(lambda x: (value(f, x), x), lambda x, g: (pull(f, x, g),))
    return asserted(lambda f, x: check_grads(f, (x,), order=1, modes=["rev"]), wrapped, x)


def autograd(f, x):
    from autograd.extend import defvjp, primitive
    from autograd.test_util import check_grads

    np.random.seed(0)
    wrapped = primitive(lambda x: value(f, x))
    defvjp(wrapped, lambda out, x: lambda g: pull(f, x, g))
    return asserted(lambda f, x: check_grads(f, modes=["rev"], order=1)(x), wrapped, x)


CHECKERS = {
    "gradcheck": gradcheck,
    "on arrays": on_arrays,
    "torch": pytorch,
    "jax": jax,
    "autograd": autograd,
}
OURS = ("gradcheck", "on arrays")


def trials(rules, scales, seed):
    """Labels, function and point of each trial. Its fault, if any, is in place until the next."""
    rng = np.random.default_rng(seed)
    for (op, position, use, dropped), setting, scale in itertools.product(rules, SETTINGS, scales):
        x = rng.uniform(0.3, 1.5, (3, 3))
        f, point = SETTINGS[setting](use, x, scale)
        if not np.isfinite(value(f, point)).all():  # exp(1e4) has no gradient to check
            continue
        yield (op.name, setting, scale, None), f, point
        seen = point if setting == "op at scaled values" else x
        shape = value(use, seen).shape
        g = np.ones(shape) if setting == "one term of a sum" else rng.uniform(0.5, 1.5, shape)
        right = pull(use, seen, g)
        for kind, wrong in faults(op.rules[position], dropped):
            with patch.object(
                op, "rules", (*op.rules[:position], wrong, *op.rules[position + 1 :])
            ):
                # The transpose of a symmetric gradient, or minus a gradient of 0, is no fault.
                if abs(pull(use, seen, g) - right).max() > 1e-6 * abs(right).max():
                    yield (op.name, setting, scale, kind), f, point


def measure(checkers, rules=RULES, scales=SCALES, seed=0, verbose=False):
    """For each row of the table, the number of trials and the number of alarms of each checker."""
    totals, alarms = Counter(), Counter()
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        for labels, f, point in trials(rules, scales, seed):
            _, setting, scale, kind = labels
            rows = ["false alarms"]
            if kind:
                rows = ["faults caught", f"… {kind}", f"… {setting}"]
                rows += ["… at scale 1"] * (scale == 1)
            totals.update(rows)
            for name in checkers:
                verdict = CHECKERS[name](f, point)
                alarm = verdict == "wrong" if kind else verdict != "right"
                alarms.update((row, name) for row in rows if alarm)
                if verbose and name in OURS and alarm != bool(kind):
                    print(name, labels, verdict)
    return totals, alarms


def table(checkers, totals, alarms):
    """The shares, in Markdown."""
    parts = ["sign", "factor 1.001", "dropped term", "transpose", *SETTINGS, "at scale 1"]
    names = [name if name in OURS else f"{name} {version(name)}" for name in checkers]
    lines = [["", "trials", *names], ["---"] * (len(checkers) + 2)]
    for row in ["faults caught", *(f"… {part}" for part in parts), "false alarms"]:
        if totals[row]:
            shares = [f"{alarms[row, name] / totals[row]:.1%}" for name in checkers]
            lines.append([row, f"{totals[row]:,}", *shares])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkers", nargs="+", choices=CHECKERS, default=list(CHECKERS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--verbose", action="store_true", help="list tn.gradcheck's mistakes")
    options = parser.parse_args()
    print(table(options.checkers, *measure(**vars(options))))
