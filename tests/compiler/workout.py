"""One function that needs every kind of kernel, on shapes that leave tails everywhere."""

import numpy as np

import tinygrad_nn as tn
from tests.compiler.tools import normal
from tinygrad_nn.nn import functional as F


def _cost(x, weight, kernel, table, ids):
    image = F.conv2d(x.reshape(len(x), 1, 7, 5), kernel, stride=(2, 1), padding=1)
    pooled = F.max_pool2d(image.relu(), 2).reshape(len(x), -1)
    hidden = (x @ weight.T / 6).tanh() + table[ids]
    logits = tn.concatenate([hidden @ weight[:, :9] / 4, pooled], 1)
    mixed = (logits[::-1, ::2].sigmoid() + logits.T[0, :, None].softplus()).floor() ** 1.5
    picked = logits[tn.arange(len(x)), ids].sum() + (hidden.T @ x).max(0).mean()
    return F.cross_entropy(logits, ids) + mixed.mean() + picked / 50


workout = tn.value_and_grad(_cost, (0, 1, 2, 3))


def arrays(dtype, rows=19, seed=0):
    shapes = [(rows, 35), (21, 35), (3, 1, 3, 2), (6, 21)]
    ids = np.random.default_rng(seed).integers(0, 6, rows)
    return [*(normal(*shape, dtype=dtype, seed=seed) for shape in shapes), ids]
