"""Every layer and loss, as a model with a cost and a way to draw its inputs."""

from functools import partial

import numpy as np
import pytest

from tests.nn.test_compiled import LOSSES, ON_IMAGES, ON_SIGNALS, below, normal, total, twice
from tinygrad_nn import Tensor, nn


def _after_linear(build):
    # In training these would draw, or write to their buffers.
    return nn.Sequential(nn.Linear(5, 5), build()).eval()


def _on_output(model, x):
    return total(model(x))


def _with_loss(build, model, x, y):
    return build()(model(x), y)


def _attend(attention, x, hidden):
    return total(attention(x, x, x, hidden == 1, is_causal=True))


NETS = {
    **{
        name: (partial(_after_linear, build), _on_output, [draw])
        for table, draw in [(ON_SIGNALS, normal(2, 3, 5)), (ON_IMAGES, normal(2, 2, 4, 5))]
        for name, build in table.items()
        if name != "buffers"
    },
    **{
        name: (partial(nn.Linear, 2, 3), partial(_with_loss, build), [normal(4, 2), targets])
        for name, (build, targets) in LOSSES.items()
    },
    **{
        kind.__name__: (partial(kind, 2, 3), lambda cell, x: total(twice(cell, x)), [normal(2)])
        for kind in (nn.RNNCell, nn.GRUCell, nn.LSTMCell)
    },
    "Embedding": (partial(nn.Embedding, 4, 3, padding_idx=0), _on_output, [below(4, 2, 5)]),
    "one id": (partial(nn.Embedding, 4, 3), _on_output, [below(4)]),
    "one image": (partial(nn.Conv2d, 2, 4, 2, groups=2), _on_output, [normal(2, 3, 4)]),
    "one sequence": (partial(nn.LSTM, 2, 3), _on_output, [normal(3, 2)]),
    "one label": (
        partial(nn.Linear, 2, 3),
        partial(_with_loss, nn.CrossEntropyLoss),
        [normal(2), below(3)],
    ),
    "batch statistics": (
        partial(nn.BatchNorm1d, 3, track_running_stats=False),
        _on_output,
        [normal(4, 3)],
    ),
    "attention": (partial(nn.MultiheadAttention, 4, 2), _attend, [normal(3, 2, 4), below(2, 2, 3)]),
}
each_net = pytest.mark.parametrize("name", NETS)


def net(name, size=3, seed=0):
    """A model, its `cost(model, *inputs)`, and `size` draws of each input."""
    build, cost, draws = NETS[name]
    rng = np.random.default_rng(seed)
    return build(), cost, [Tensor(np.stack([draw(rng) for _ in range(size)])) for draw in draws]
