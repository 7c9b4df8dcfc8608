"""Activations, norms and losses from tiny inputs to infinite ones, against exact arithmetic."""

import decimal
import functools
import math
from decimal import Decimal

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.accuracy.tools import WAYS, assert_near, runner
from tinygrad_nn import nn
from tinygrad_nn.nn import functional as F

INF = math.inf
BEYOND = Decimal("1e700")  # stands for infinity: even its root is too large for a float


def exactly(formula, x):
    """A formula's value at `x` and its slope along each element, from 60 digits."""
    return _exactly(formula, tuple(x.tolist()))


@functools.cache
def _exactly(formula, x):
    with decimal.localcontext(prec=60, traps=[]):
        x = [max(min(Decimal(v), BEYOND), -BEYOND) for v in x]
        slopes = []
        for k, v in enumerate(x):
            step = max(abs(v), Decimal("1e-5")) * Decimal("1e-25")
            up, down = (formula([*x[:k], v + s, *x[k + 1 :]]) for s in (step, -step))
            slopes.append([float((a - b) / (2 * step)) for a, b in zip(up, down, strict=True)])
        return np.array([float(v) for v in formula(x)]), np.array(slopes)


def sigmoid(z):
    return 1 / (1 + (-z).exp())


def softplus(z):
    return max(z, 0) + (1 + (-abs(z)).exp()).ln()


def gelu(z):
    # Φ is rounded to a float, and continued from there along its tangent.
    at = Decimal(f"{z:.20e}") if abs(z) < 50 else z
    density = (-at * at / 2).exp() / Decimal(math.tau).sqrt()
    return z * (Decimal(math.erfc(-float(at) / math.sqrt(2)) / 2) + density * (z - at))


def against(loss, target, **options):
    return lambda z: loss(z, np.full(z.shape, target), reduction="none", **options)


LOGIT, CUBIC = F.binary_cross_entropy_with_logits, Decimal("0.044715")
ELEMENTWISE = {
    "sigmoid": (F.sigmoid, sigmoid),
    "tanh": (F.tanh, lambda z: 2 * sigmoid(2 * z) - 1),
    "relu": (F.relu, lambda z: max(z, 0 * z)),
    "leaky_relu": (F.leaky_relu, lambda z: max(z, z / 100)),
    "leaky_relu with no leak": (lambda z: F.leaky_relu(z, 0), lambda z: max(z, 0 * z)),
    "elu": (F.elu, lambda z: z if z > 0 else z.exp() - 1),
    "elu with alpha": (lambda z: F.elu(z, 2), lambda z: z if z > 0 else 2 * (z.exp() - 1)),
    "softplus": (F.softplus, softplus),
    "sharp softplus": (lambda z: F.softplus(z, 4), lambda z: softplus(4 * z) / 4),
    "flipped softplus": (lambda z: F.softplus(z, -2), lambda z: softplus(-2 * z) / -2),
    "logsigmoid": (F.logsigmoid, lambda z: -softplus(-z)),
    "silu": (F.silu, lambda z: z * sigmoid(z)),
    "gelu": (F.gelu, gelu),
    "tanh gelu": (
        lambda z: F.gelu(z, "tanh"),
        lambda z: z * sigmoid(Decimal(8 / math.pi).sqrt() * (z + CUBIC * z**3)),
    ),
    "logit of 0": (against(LOGIT, 0), softplus),
    "logit of 1": (against(LOGIT, 1), lambda z: softplus(-z)),
    "soft logit": (against(LOGIT, 0.25), lambda z: (softplus(-z) + 3 * softplus(z)) / 4),
    "pos_weight of 0": (against(LOGIT, 0, pos_weight=0.5), softplus),
    "pos_weight of 1": (against(LOGIT, 1, pos_weight=0.5), lambda z: softplus(-z) / 2),
    "no weight": (against(LOGIT, 1, weight=0), lambda z: 0 * z),
    "l1": (against(F.l1_loss, 0), abs),
    "huber": (
        against(F.huber_loss, 0),
        lambda z: (z * z if abs(z) < 1 else 2 * abs(z) - 1) / 2,
    ),
    "hinge": (against(F.hinge_loss, 1), lambda z: max(1 - z, 0 * z)),
}


@WAYS
@pytest.mark.parametrize("name", ELEMENTWISE)
def test_each_element(name, way, dtype):
    function, formula = ELEMENTWISE[name]
    most = float(np.finfo(dtype).max)
    sizes = [1e-3, 0.3, 2, 5, 11, 17, 40, 90, 110, 700, 800, 1100, most**0.4, most**0.6, most, INF]
    x = np.array([sign * size for size in sizes for sign in (1, -1)], dtype)

    def alone(v):
        return [formula(v[0])]

    exact = [exactly(alone, v[None]) for v in x]
    run = runner(way, function)
    # A quick form may serve only if no element is extreme, so each also goes on its own.
    for part in [slice(None), *(slice(k, k + 1) for k in range(len(x)) if way == "eager")]:
        value, slope = run(x[part], np.full(x[part].shape, 4))
        assert_near(value, [v[0] for v, _ in exact[part]], floor=0.1)
        assert_near(slope, [4 * s[0, 0] for _, s in exact[part]], floor=4)


def log_softmax(x):
    shifted = [v - max(x) for v in x]
    return [v - sum(v.exp() for v in shifted).ln() for v in shifted]


def standardized(x):
    deviations = [sum(v - w for w in x) / len(x) for v in x]
    spread = (sum(d * d for d in deviations) / len(x) + Decimal("1e-5")).sqrt()
    return [d / spread for d in deviations]


def length(x):
    return sum(v * v for v in x).sqrt()


def batch_norm(x):
    return F.batch_norm(x[:, None], None, None, training=True)[:, 0]


def labelled(loss, target, **options):
    return lambda x: loss(x[None], [target], reduction="none", **options)


ROWS = {
    "softmax": (F.softmax, lambda x: [v.exp() for v in log_softmax(x)]),
    "log_softmax": (F.log_softmax, log_softmax),
    "logsumexp": (lambda x: x.logsumexp(keepdims=True), lambda x: [max(x) - max(log_softmax(x))]),
    "label": (labelled(F.cross_entropy, 2), lambda x: [-log_softmax(x)[2]]),
    "other label": (labelled(F.cross_entropy, 0), lambda x: [-log_softmax(x)[0]]),
    "probabilities": (labelled(F.cross_entropy, [0.0, 0, 1]), lambda x: [-log_softmax(x)[2]]),
    "unweighted label": (labelled(F.cross_entropy, 0, weight=[0, 1, 1]), lambda x: [0 * x[0]]),
    "unweighted nll": (labelled(F.nll_loss, 2, weight=[1, 1, 0]), lambda x: [0 * x[0]]),
    "layer_norm": (lambda x: F.layer_norm(x, 3), standardized),
    "batch_norm": (batch_norm, standardized),
    "normalize": (lambda x: F.normalize(x, dim=0), lambda x: [v / length(x) for v in x]),
}


@WAYS
@pytest.mark.parametrize("name", ROWS)
def test_each_row(name, way, dtype):
    function, formula = ROWS[name]
    most, eps = float(np.finfo(dtype).max), float(np.finfo(dtype).eps)
    row = np.array([1.0, 2, 6])
    rows = [row * scale for scale in (1e-3, 1, 100, most**0.5, -(most**0.5), most / 6.5)]
    rows += [row + offset for offset in (30, 300.3, 0.5 / eps)]
    rows += [[2021.3] * 3, [-most / 4, most / 8, most / 2], [1, 2, INF], [1, 2, -INF]]
    run = runner(way, function)
    for x in np.array(rows, dtype):
        exact, slopes = exactly(formula, x)
        seed = np.array([3.0, -1, 2])[: len(exact)]
        value, slope = run(x, seed)
        assert_near(value, exact, floor=1)
        if np.isfinite(x).all() or "norm" in name:
            scale = 1 if "norm" not in name else np.abs(slopes).max() + np.finfo(dtype).tiny / eps
            assert_near(slope, slopes @ seed, floor=3 * scale)
        else:  # the slopes have settled long before, and there 60 digits can find them
            assert_near(slope, exactly(formula, x.clip(-5000, 5000))[1] @ seed, floor=3)


@WAYS
def test_the_slope_of_a_norm_that_overflows(way, dtype):
    run, most = runner(way, tn.linalg.norm), np.finfo(dtype).max
    with np.errstate(over="ignore"):
        assert_near(run(np.array([most, -most], dtype), 1)[1], [0.5**0.5, -(0.5**0.5)])
    value, slope = run(np.array([-INF, 1], dtype), 1)
    assert value == INF
    assert_near(slope, [-1, 0], floor=1)


@WAYS
def test_attention_to_an_infinite_score(way, dtype):
    def attend(mask):
        return F.scaled_dot_product_attention(np.ones((1, 1), dtype), [[1], [2]], [[3], [5]], mask)

    value, slope = runner(way, attend)(np.array([[INF, 0]], dtype), [[1]])
    assert (value.tolist(), slope.tolist()) == ([[3]], [[0, 0]])


@WAYS
def test_a_norm_with_no_eps_at_a_tiny_scale(way, dtype):
    x = np.array([1, 2, 6], dtype) * np.finfo(dtype).tiny * 1024
    value, _ = runner(way, lambda x: F.layer_norm(x, 3, eps=0))(x, [1, 0, 0])
    assert_near(value, np.array([-2, -1, 3]) / math.sqrt(14 / 3))


@WAYS
def test_squared_errors_at_infinity(way, dtype):
    for loss in (F.mse_loss, F.quadratic_cost):
        value, slope = runner(way, lambda x, f=loss: f(x, [0, 0]))(np.array([-INF, 1], dtype), 1)
        assert (value, slope.tolist()) == (INF, [-INF, 1])


@WAYS
@pytest.mark.parametrize("level", [0, 2021.3, "most"])
def test_a_constant_feature_is_standardized_to_zero(level, way, dtype):
    x = np.full(256, np.finfo(dtype).max if level == "most" else level, dtype)
    seed = np.arange(256) % 2 - 0.5
    value, slope = runner(way, batch_norm)(x, seed)
    assert not value.any()
    assert_near(slope, seed / math.sqrt(1e-5))


@WAYS
def test_a_variance_at_a_large_offset(way, dtype):
    x = (np.arange(300) % 7 + 0.5 / np.finfo(dtype).eps).astype(dtype)
    assert_near(runner(way, tn.var)(x, 1)[0], np.var(np.arange(300) % 7), 32)


@pytest.mark.parametrize("is_compiled", [False, True])
def test_running_statistics_at_a_large_offset_and_scale(is_compiled):
    layer = nn.BatchNorm1d(2, dtype="float32")
    x = np.array([[1e7 + 1, 1e19], [1e7 + 2, 2e19], [1e7 + 7, 6e19]], "float32")
    if is_compiled:
        pytest.importorskip("llvmlite")
    (tn.jit(layer) if is_compiled else layer)(x)
    assert_near(layer.running_mean.numpy(), x.mean(0, float) / 10)
    assert_near(layer.running_var.numpy(), 0.9 + x.var(0, float, ddof=1) / 10)


@WAYS
@pytest.mark.parametrize("name", ["softmax", "label", "layer_norm", "normalize"])
def test_a_nan_is_not_hidden(name, way, dtype):
    function = ROWS[name][0]
    x = np.array([math.nan, 1, INF], dtype)
    with np.errstate(all="ignore"):
        assert np.isnan(runner(way, function)(x, np.ones(function(tn.Tensor(x)).shape))[0]).all()
