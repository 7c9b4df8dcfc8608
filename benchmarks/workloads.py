"""The training steps that are timed. Every engine starts from these weights and this data."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

RNN_STEPS = 30


@dataclass(frozen=True)
class Workload:
    name: str
    kind: str  # "dense", "pinn", "rnn" or "conv"
    widths: tuple[int, ...]
    batch: int
    activation: str
    output: str | None = None
    loss: str = "mse"
    optimizer: str = "Adam"
    dtype: str = "float32"
    channels: tuple[int, ...] = ()
    is_small: bool = True

    @property
    def lr(self):
        return 0.1 if self.optimizer == "SGD" else 1e-3

    @property
    def description(self):
        convolutions = f"conv {'-'.join(map(str, self.channels))}, " if self.channels else ""
        widths = "-".join(map(str, self.widths))
        return f"{convolutions}{widths} {self.activation}, batch {self.batch}, {self.dtype}"

    def weights(self):
        """A weight and a bias for each layer. The RNN's first pair has a recurrent weight too."""
        rng = np.random.default_rng(0)
        shapes = [(nout, nin, 5, 5) for nin, nout in pairwise(self.channels)]
        shapes += [(nout, nin) for nin, nout in pairwise(self.widths)]
        arrays = []
        for shape in shapes:
            scale = np.prod(shape[1:]) ** -0.5
            arrays += [rng.normal(0, scale, shape), rng.normal(0, scale, shape[0])]
        if self.kind == "rnn":
            arrays.append(rng.normal(0, self.widths[1] ** -0.5, (self.widths[1],) * 2))
        return [array.astype(self.dtype) for array in arrays]

    def data(self, batches=1):
        rng, rows = np.random.default_rng(1), self.batch * batches
        shape = {"rnn": (RNN_STEPS, rows, self.widths[0]), "conv": (rows, 1, 28, 28)}
        x = rng.random(shape.get(self.kind, (rows, self.widths[0]))).astype(self.dtype)
        if self.loss == "cross_entropy":
            return x, rng.integers(0, self.widths[-1], rows)
        return x, rng.random((rows, self.widths[-1])).astype(self.dtype)


def _small(name, widths, batch, activation, dtype="float32"):
    return Workload(name, "dense", widths, batch, activation, "sigmoid", "quadratic", "SGD", dtype)


def _large(name, widths, batch, channels=()):
    kind = "conv" if channels else "dense"
    options = {"loss": "cross_entropy", "channels": channels, "is_small": False}
    return Workload(name, kind, widths, batch, "relu", **options)


LISTED = [
    _small("xor", (2, 3, 1), 4, "sigmoid"),
    _small("moons", (2, 16, 16, 1), 100, "relu"),
    _small("nielsen", (784, 30, 10), 10, "sigmoid"),
    Workload("pinn", "pinn", (1, 32, 32, 1), 128, "tanh"),
    Workload("rnn", "rnn", (8, 32, 1), 16, "tanh"),
    _large("wide", (784, 512, 512, 10), 128),
    _large("lenet", (256, 120, 84, 10), 64, (1, 6, 16)),
]
SCALAR = _small("scalar", (2, 16, 16, 1), 100, "relu", "float64")


def drawn_scalar(seed):
    """The scalar workload at other sizes."""
    first, second, batch = np.random.default_rng([seed, 3]).integers((8, 8, 50), (28, 28, 150))
    return replace(
        SCALAR, name="drawn scalar", widths=(2, int(first), int(second), 1), batch=int(batch)
    )


def drawn(seed):
    """The same kinds of net at odd sizes, some in float64."""
    rng = np.random.default_rng(seed)

    def odd(low, high):
        return int(rng.integers(low, high)) | 1

    def dense(name, dtype):
        widths = (odd(2, 200), odd(4, 60), odd(4, 60), odd(1, 12))
        return _small(name, widths, odd(4, 100), "tanh", dtype)

    channels = (1, odd(4, 9), odd(10, 21))
    return [
        dense("drawn dense", "float32"),
        dense("drawn dense 64", "float64"),
        Workload(
            "drawn pinn 64", "pinn", (1, odd(16, 48), odd(16, 48), 1), odd(60, 200), "tanh",
            dtype="float64",
        ),
        Workload("drawn rnn", "rnn", (odd(4, 16), odd(16, 48), 1), odd(8, 32), "tanh"),
        _large("drawn wide", (odd(500, 900), odd(300, 700), odd(300, 700), 11), odd(90, 160)),
        _large("drawn conv", (16 * channels[-1], odd(80, 140), 11), odd(40, 90), channels),
    ]  # fmt: skip
