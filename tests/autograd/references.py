"""Plain NumPy versions of the functions that NumPy lacks, written from their definitions."""

import types

import numpy as np


def _logsumexp(x, axis=None, keepdims=False):
    return np.log(np.exp(x).sum(axis, keepdims=keepdims))


def _softmax(x, axis=-1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


_EXTRAS = {
    "relu": lambda x: np.maximum(x, 0),
    "step": lambda x: (x >= 0).astype(x.dtype),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "leaky_relu": lambda x, slope=0.01: np.where(x > 0, x, slope * x),
    "softplus": lambda x: np.log(1 + np.exp(x)),
    "log_sigmoid": lambda x: -np.log(1 + np.exp(-x)),
    "logsumexp": _logsumexp,
    "softmax": _softmax,
    "log_softmax": lambda x, axis=-1: np.log(_softmax(x, axis)),
}

# Stands in for `tn`. It works on arrays, and on tensors through NumPy's dispatch.
NUMPY = types.SimpleNamespace(**{**vars(np.linalg), **vars(np), **_EXTRAS})


def cofactors(a):
    return np.linalg.det(a)[..., None, None] * np.linalg.inv(a).mT


def windows(x, window):
    """Axes (batch, channel, row, column, kernel row, kernel column)."""
    _, kernel, stride, dilation = window
    span = [gap * (size - 1) + 1 for size, gap in zip(kernel, dilation, strict=True)]
    every = np.lib.stride_tricks.sliding_window_view(x, span, (2, 3))
    return every[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]


def convolve(x, weight, window):
    return np.einsum("ncijkl,ockl->noij", windows(x, window), weight)


def convolve_to_weight(g, x, window):
    return np.einsum("ncijkl,noij->ockl", windows(x, window), g)


def convolve_to_input(g, weight, window):
    x = np.zeros((len(g), weight.shape[1], *window.image), g.dtype)
    cells = windows(np.arange(x.size).reshape(x.shape), window)
    np.add.at(x.reshape(-1), cells.ravel(), np.einsum("noij,ockl->ncijkl", g, weight).ravel())
    return x


def scatter(rows, picked):
    out = np.zeros((4, 3), rows.dtype)
    out[1:3] += rows
    np.add.at(out, [0, 2, 2], picked)
    return out
