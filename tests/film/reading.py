"""Small runs to film, and the numbers that a film's page holds."""

import base64
import importlib.util
import json
import re
import zlib

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import nn, optim

needs_graphviz = pytest.mark.skipif(
    not importlib.util.find_spec("pygraphviz"), reason="the replay needs pygraphviz"
)


def points(count=40, inputs=2):
    """Samples, and whether each lies outside a ball."""
    x = np.random.default_rng(1).normal(size=(count, inputs))
    return x, ((x**2).mean(1) > 0.7).astype(int)


def filmed(model, x, y, loss, epochs=3, lr=0.05, **options):
    film = tn.Film(model, x, y, loss, **options)
    opt = optim.Adam(model.parameters(), lr=lr)
    tn.fit(model, x, y, loss, opt, epochs=epochs, batch_size=None, callback=film)
    return film


def read(film):
    """The page's description of the run, and each of its arrays."""
    scene = json.loads(re.search(r'id="film" type="application/json">(.*?)</script>', film.html)[1])
    data, arrays = zlib.decompress(base64.b64decode(scene["bytes"])), {}
    for name, size, shape in scene["index"]:
        length = size * int(np.prod(shape))
        changes = np.frombuffer(data[:length], np.uint8).reshape(size, shape[0], -1)
        values = np.ascontiguousarray(changes.cumsum(1, np.uint8).transpose(1, 2, 0))
        arrays[name] = values.view({1: "u1", 4: "<f4", 8: "<f8"}[size]).reshape(shape)
        data = data[length:]
    return scene, arrays


class Custom(nn.Module):
    """A dense net as PyTorch's tutorials write one."""

    def __init__(self, inputs=2):
        self.hidden, self.out = nn.Linear(inputs, 5), nn.Linear(5, 2)

    def forward(self, x):
        return self.out(nn.functional.relu(self.hidden(x)))


class Reader(nn.Module):
    def __init__(self):
        self.embed, self.rnn = nn.Embedding(4, 3), nn.GRU(3, 6, batch_first=True)
        self.head = nn.Linear(6, 4)

    def forward(self, ids):
        return self.head(self.rnn(self.embed(ids))[0][:, -1])


def convolutional():
    return nn.Sequential(
        nn.Conv2d(1, 3, 3), nn.MaxPool2d(2), nn.ReLU(), nn.Flatten(), nn.Linear(27, 2)
    )


def diverged():
    x, y = points()[0], np.linspace(-1, 1, 40)
    model = nn.MLP(2, [4, 1], "leaky_relu")
    film, opt = tn.Film(model, x, y, "mse", frames=20), optim.SGD(model.parameters(), lr=30)
    for _ in range(60):
        with np.errstate(all="ignore"):
            opt.zero_grad()
            nn.functional.mse_loss(model(x), y).backward()
            opt.step()
        film()
    return film


IDS = np.random.default_rng(0).integers(0, 4, (12, 5))
PIXELS, LABELS = points(20, 64)
# Each kind of film, under the title of its main picture.
KINDS = {
    "Decision boundary": lambda: filmed(Custom(), *points(), "cross_entropy"),
    "Predicted y": diverged,
    "Fitted curve": lambda: filmed(nn.MLP(1, [3, 1]), [0.0, 1, 2], [0.0, 1, 4], "mse"),
    "First layer's weights": lambda: filmed(nn.MLP(64, [3, 2]), PIXELS, LABELS, "cross_entropy"),
    "First layer's kernels": lambda: filmed(
        convolutional(), PIXELS.reshape(-1, 1, 8, 8), LABELS, "cross_entropy"
    ),
    "Samples, by label and answer": lambda: filmed(Reader(), IDS, IDS[:, 0], "cross_entropy"),
    "Predictions against targets": lambda: filmed(
        nn.MLP(64, [20, 1]), PIXELS, PIXELS[:, 0], "mse", image=False
    ),
    "": lambda: filmed(Reader(), IDS, IDS, lambda out, _: (out**2).mean()),
}
