"""Every layer, loss, optimizer, schedule and clipping function trains the same under `tn.jit`."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nn as tn
from tinygrad_nn import nn, optim
from tinygrad_nn.nn import functional as F

pytest.importorskip("llvmlite")


def normal(*shape):
    return lambda rng: rng.normal(size=shape)


def below(count, *shape):
    return lambda rng: rng.integers(count, size=shape)


def fractions(*shape):
    return lambda rng: rng.uniform(0.1, 0.9, shape)


def training_step(model, loss_of, opt, clip=None, schedule=None):
    def step(*batch):
        opt.zero_grad()
        loss = loss_of(model, *batch)
        loss.backward()
        if clip is not None:
            clip(model.parameters())
        opt.step()
        if schedule is not None:
            schedule.step()
        return loss

    return step


def history(wrap, build, loss_of, draws, rule=optim.SGD, schedule=None, clip=None):
    """Each loss and all the state, over steps on new data, of which the last two are in eval()."""
    tn.seed(0)
    rng, model = np.random.default_rng(0), build()
    opt = rule(model.parameters(), lr=0.05)
    step = wrap(training_step(model, loss_of, opt, clip, schedule and schedule(opt)))
    seen = []
    for count in range(7):
        if count == 5:
            model.eval()
        seen.append(step(*(draw(rng) for draw in draws)))
        seen += [*model.state_dict().values(), *opt.state_dict().values()]
    return np.concatenate([tensor.numpy().ravel() for tensor in seen])


def assert_as_eager(*args, tolerance=1e-10, **options):
    compiled, eager = (history(wrap, *args, **options) for wrap in (tn.jit, lambda step: step))
    assert_allclose(compiled, eager, rtol=tolerance, atol=tolerance, equal_nan=False)


def total(output):
    """A cost that every element of every output feeds."""
    return sum(map(total, output)) if isinstance(output, tuple) else (output + 0.3).sin().mean()


def after_linear(build):
    return lambda: nn.Sequential(nn.Linear(5, 5), build())


def twice(cell, x):
    return cell(x, cell(x))


class Tracking(nn.Module):
    def __init__(self):
        self.mean, self.calls = nn.Buffer(0.0), nn.Buffer(0)

    def forward(self, x):
        self.calls += 1
        self.mean = 0.9 * self.mean + 0.1 * x.detach().mean()
        return x - self.mean


ACTIVATIONS = [
    nn.Identity, nn.Step, nn.Sigmoid, nn.Tanh, nn.ReLU, nn.LeakyReLU, nn.ELU, nn.GELU, nn.SiLU,
    nn.Softplus, nn.Softmax, nn.LogSoftmax,
]  # fmt: skip
ON_SIGNALS = {
    **{kind.__name__: kind for kind in ACTIVATIONS},
    "GELU by tanh": partial(nn.GELU, "tanh"),
    "buffers": Tracking,
    "Neuron": partial(nn.Neuron, 5, "tanh"),
    "Layer": partial(nn.Layer, 5, 2, bias=False),
    "MLP": partial(nn.MLP, 5, [3, 2]),
    "Flatten": nn.Flatten,
    "Unflatten": partial(nn.Unflatten, 0, (2, 1)),
    "Dropout": nn.Dropout,
    "LayerNorm": partial(nn.LayerNorm, 5),
    "BatchNorm1d": partial(nn.BatchNorm1d, 3, momentum=None),
    "Conv1d": partial(nn.Conv1d, 3, 6, 2, 2, 1, 2, groups=3),
    "MaxPool1d": partial(nn.MaxPool1d, 2, ceil_mode=True),
    "AvgPool1d": partial(nn.AvgPool1d, 2),
    "AdaptiveAvgPool1d": partial(nn.AdaptiveAvgPool1d, 3),
    "RNN": partial(nn.RNN, 5, 2, 2, dropout=0.3),
    "GRU": partial(nn.GRU, 5, 2, bidirectional=True),
    "LSTM": partial(nn.LSTM, 5, 2, batch_first=True),
    "normalize": lambda: F.normalize,
    "pad": lambda: lambda x: F.pad(x, (1, 2), "reflect"),
}
ON_IMAGES = {
    "BatchNorm2d": partial(nn.BatchNorm2d, 2),
    "Conv2d": partial(nn.Conv2d, 2, 3, (2, 3), padding="same"),
    "circular Conv2d": partial(nn.Conv2d, 2, 3, 3, 2, 1, padding_mode="circular"),
    "MaxPool2d": partial(nn.MaxPool2d, 3, 2, 1),
    "AvgPool2d": partial(nn.AvgPool2d, 2, 2, 1, True, False),
    "AdaptiveAvgPool2d": partial(nn.AdaptiveAvgPool2d, (1, 2)),
}


@pytest.mark.parametrize("name", ON_SIGNALS | ON_IMAGES)
def test_layer(name):
    build = after_linear((ON_SIGNALS | ON_IMAGES)[name])
    draw = normal(2, 2, 4, 5) if name in ON_IMAGES else normal(2, 3, 5)
    assert_as_eager(build, lambda model, x: total(model(x)), [draw])


@pytest.mark.parametrize("kind", [nn.RNNCell, nn.GRUCell, nn.LSTMCell])
def test_cell(kind):
    assert_as_eager(partial(kind, 2, 3), lambda cell, x: total(twice(cell, x)), [normal(4, 2)])


def test_embedding():
    build = partial(nn.Embedding, 4, 3, padding_idx=0)
    assert_as_eager(build, lambda model, ids: total(model(ids)), [below(4, 2, 5)])


def test_attention():
    def loss_of(attention, x, hidden):
        return total(attention(x, x, x, hidden == 1, is_causal=True))

    build = partial(nn.MultiheadAttention, 4, 2, dropout=0.2)
    assert_as_eager(build, loss_of, [normal(3, 2, 4), below(2, 2, 3)])


WEIGHT = [0.5, 2.0, 1.2]
LOSSES = {
    "quadratic": (lambda: F.quadratic_cost, normal(4, 3)),
    "MSE": (nn.MSELoss, normal(4, 3)),
    "L1": (partial(nn.L1Loss, reduction="sum"), normal(4, 3)),
    "Huber": (nn.HuberLoss, normal(4, 3)),
    "hinge": (nn.HingeLoss, lambda rng: rng.choice([-1, 1], (4, 3))),
    "BCE": (lambda: lambda z, y: F.binary_cross_entropy(z.sigmoid(), y), below(2, 4, 3)),
    "BCE on logits": (nn.BCEWithLogitsLoss, fractions(4, 3)),
    "weighted BCE": (partial(nn.BCEWithLogitsLoss, WEIGHT, pos_weight=WEIGHT), below(2, 4, 3)),
    "NLL": (partial(nn.NLLLoss, WEIGHT), below(3, 4)),
    "labels": (nn.CrossEntropyLoss, below(3, 4)),
    "float labels": (nn.CrossEntropyLoss, lambda rng: below(3, 4, 1)(rng) * 1.0),
    "smoothed labels": (
        partial(nn.CrossEntropyLoss, WEIGHT, ignore_index=3, label_smoothing=0.1),
        below(4, 4),
    ),
    "soft targets": (partial(nn.CrossEntropyLoss, WEIGHT), fractions(4, 3)),
    "one-hot": (lambda: lambda z, y: F.cross_entropy(z, F.one_hot(y, 3)), below(3, 4)),
}


@pytest.mark.parametrize("name", LOSSES)
def test_loss(name):
    build, targets = LOSSES[name]
    loss = build()
    draws = [normal(4, 2), targets]
    assert_as_eager(partial(nn.Linear, 2, 3), lambda model, x, y: loss(model(x), y), draws)


def assert_regression_as_eager(dtype="float64", **options):
    build = partial(nn.MLP, 2, [3, 1], "tanh", dtype=dtype)
    draws = [normal(4, 2), normal(4)]
    assert_as_eager(build, lambda model, x, y: F.mse_loss(model(x), y), draws, **options)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-10), ("float32", 1e-5)])
@pytest.mark.parametrize(
    "rule",
    [
        partial(optim.SGD, momentum=0.9, nesterov=True, weight_decay=0.1),
        partial(optim.SGD, momentum=0.5, dampening=0.2, maximize=True),
        optim.RMSprop,
        partial(optim.RMSprop, centered=True, momentum=0.5),
        partial(optim.Adam, amsgrad=True, weight_decay=0.1),
        optim.AdamW,
    ],
)
def test_optimizer(rule, dtype, tolerance):
    assert_regression_as_eager(dtype, rule=rule, tolerance=tolerance)


@pytest.mark.parametrize(
    "schedule",
    [
        partial(optim.StepLR, step_size=2),
        partial(optim.MultiStepLR, milestones=[2, 3]),
        partial(optim.ExponentialLR, gamma=0.8),
        partial(optim.LinearLR, total_iters=3),
        partial(optim.CosineAnnealingLR, T_max=3, eta_min=0.01),
        partial(optim.LambdaLR, lr_lambda=lambda t: 0.5 if t < 2 else 1 / t),
    ],
)
def test_schedule(schedule):
    assert_regression_as_eager(schedule=schedule)


@pytest.mark.parametrize(
    "clip",
    [
        partial(optim.clip_grad_norm_, max_norm=1.5, error_if_nonfinite=True),
        partial(optim.clip_grad_norm_, max_norm=1.0, norm_type=np.inf),
        partial(optim.clip_grad_norm_, max_norm=3.0, norm_type=1),
        partial(optim.clip_grad_value_, clip_value=0.2),
    ],
)
def test_clipping(clip):
    assert_regression_as_eager(clip=clip)


@pytest.mark.parametrize(
    ("loss", "good", "bad", "message"),
    [
        (F.cross_entropy, [1], [2], "0 to 1, but one is 2"),
        (F.cross_entropy, [1.0], [0.5], "whole numbers"),
        (F.hinge_loss, [[1, -1]], [[1, 0]], "-1 or"),
        (F.binary_cross_entropy_with_logits, [[0, 1]], [[0, 2]], "from 0 to 1"),
    ],
)
def test_targets_are_checked_on_later_calls_too(loss, good, bad, message):
    layer, x = nn.Linear(1, 2), np.ones((1, 1))
    step = tn.jit(training_step(layer, lambda m, y: loss(m(x), y), optim.SGD(layer.parameters())))
    step(np.array(good))
    before = layer.weight.tolist()
    with pytest.raises(ValueError, match=message):
        step(np.array(bad))
    assert layer.weight.tolist() == before


@pytest.mark.parametrize(
    ("build", "setting", "value"),
    [
        (nn.LeakyReLU, "negative_slope", 0.5),
        (nn.ELU, "alpha", 0.5),
        (nn.GELU, "approximate", "tanh"),
        (nn.Softplus, "beta", 2.0),
        (nn.Softmax, "dim", 0),
        (nn.LogSoftmax, "dim", 0),
        (nn.Dropout, "p", 0.1),
        (partial(nn.LayerNorm, 4), "eps", 0.5),
        (partial(nn.Layer, 4, 2), "activation", "tanh"),
        (partial(nn.Conv1d, 3, 1, 2), "padding", 1),
        (partial(nn.MaxPool1d, 2), "stride", 1),
        (partial(nn.AvgPool1d, 2, 2, 1), "count_include_pad", False),
        (partial(nn.AdaptiveAvgPool1d, 2), "output_size", 3),
        (partial(nn.RNN, 4, 2, bias=False), "bias_hh_l0", nn.Parameter([1.0, 2.0])),
        (nn.MSELoss, "reduction", "sum"),
        (nn.HuberLoss, "delta", 0.1),
        (nn.CrossEntropyLoss, "label_smoothing", 0.5),
        (nn.BCEWithLogitsLoss, "pos_weight", 3.0),
    ],
)
def test_a_setting_that_changes_between_calls_takes_effect(build, setting, value):
    module = build()
    inputs = [tn.randn(3, 4), tn.rand(3, 4)][: 2 if "Loss" in type(module).__name__ else 1]

    def cost(*inputs):
        return total(module(*inputs))

    def seeded(function):
        tn.seed(1)
        return function(*inputs).item()

    compiled = tn.jit(cost)
    before = seeded(compiled)
    setattr(module, setting, value)
    assert before != pytest.approx(seeded(cost), rel=1e-9)
    assert seeded(compiled) == pytest.approx(seeded(cost), rel=1e-10)
