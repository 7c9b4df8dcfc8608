"""Convolution and pooling over images of shape (batch, channels, height, width).

Results are stored with the batch axis innermost. Every inner loop then runs over a long,
contiguous stretch, however small the image is.
"""

import functools
from typing import NamedTuple

import numpy as np

from ..op import Array, Op, declare
from .arithmetic import where
from .linalg import matmul
from .precision import in_pairs
from .shares import scattered

_BATCH_LAST = (1, 2, 3, 0)
_BATCH_FIRST = (3, 0, 1, 2)


class Window(NamedTuple):
    """A kernel's path over an image. Each field is (rows, columns)."""

    image: tuple[int, int]
    kernel: tuple[int, int]
    stride: tuple[int, int]
    dilation: tuple[int, int]

    @property
    def output(self) -> tuple[int, ...]:
        """The rows and columns of the result."""
        return _path(self)[0]

    def taps(self) -> list[tuple[slice, slice]]:
        """For each element of the kernel, in reading order, the pixels that it meets."""
        return _path(self)[1]


@functools.lru_cache(256)
def _path(window: Window) -> tuple[tuple[int, ...], list[tuple[slice, slice]]]:
    counts, lines = [], []
    for size, kernel, stride, gap in zip(*window, strict=True):
        counts.append(count := (size - gap * (kernel - 1) - 1) // stride + 1)
        reach = (count - 1) * stride + 1
        lines.append([slice(k * gap, k * gap + reach, stride) for k in range(kernel * (count > 0))])
    return tuple(counts), [(row, column) for row in lines[0] for column in lines[1]]


def _matrix(images: Array) -> Array:
    """One row per channel."""
    return images.transpose(_BATCH_LAST).reshape(images.shape[1], -1)


def _unfold(x: Array, window: Window) -> Array:
    """A column for each position of the kernel, holding the pixels under it."""
    x = np.ascontiguousarray(x.transpose(_BATCH_LAST))
    taps = window.taps()
    columns = np.empty((len(x), len(taps), *window.output, x.shape[-1]), x.dtype)
    for k, tap in enumerate(taps):
        columns[:, k] = x[:, *tap]
    return columns.reshape(len(x) * len(taps), -1)


def _convolve(x: Array, weight: Array, window: Window) -> Array:
    out = matmul(weight.reshape(len(weight), -1), _unfold(x, window))
    return out.reshape(len(weight), *window.output, len(x)).transpose(_BATCH_FIRST)


def _convolve_to_input(g: Array, weight: Array, window: Window) -> Array:
    taps, channels = window.taps(), weight.shape[1]
    columns = matmul(weight.reshape(len(weight), -1).T, _matrix(g))
    columns = columns.reshape(channels, len(taps), *window.output, len(g))
    pieces = [(columns[:, k], (slice(None), *tap)) for k, tap in enumerate(taps)]
    return scattered((channels, *window.image, len(g)), pieces).transpose(_BATCH_FIRST)


def _convolve_to_weight(g: Array, x: Array, window: Window) -> Array:
    return matmul(_matrix(g), _unfold(x, window).T).reshape(g.shape[1], x.shape[1], *window.kernel)


# Convolution is linear in both inputs, so these three are each other's rules.
convolve: Op = declare(
    "convolve",
    _convolve,
    lambda g, out, x, weight, window: convolve_to_input(g, weight, window),
    lambda g, out, x, weight, window: convolve_to_weight(g, x, window),
)
convolve_to_input: Op = declare(
    "convolve_to_input",
    _convolve_to_input,
    lambda g, out, y, weight, window: convolve(g, weight, window),
    lambda g, out, y, weight, window: convolve_to_weight(y, g, window),
)
convolve_to_weight: Op = declare(
    "convolve_to_weight",
    _convolve_to_weight,
    lambda g, out, y, x, window: convolve(x, g, window),
    lambda g, out, y, x, window: convolve_to_input(y, g, window),
)


def _unpool(shares: list[Array], x: Array, window: Window) -> Array:
    """The gradient at `x`, given the share of the pixels that each tap meets."""
    places = [(..., *tap) for tap in window.taps()]
    return scattered(x.shape, list(zip(shares, places, strict=True)))


def _max_pool_rule(g: Array, out: Array, x: Array, window: Window) -> Array:
    shares, claimed = [], None
    for tap in window.taps():
        wins = x[..., *tap] == out
        shares.append(where(wins if claimed is None else wins & ~claimed, g, 0))
        claimed = wins if claimed is None else claimed | wins
    return _unpool(shares, x, window)


max_pool = declare(
    "max_pool",
    lambda x, window: functools.reduce(np.maximum, [x[..., *tap] for tap in window.taps()]),
    _max_pool_rule,
    composite=True,
)
sum_pool = declare(
    "sum_pool",
    lambda x, window: in_pairs([x[..., *tap] for tap in window.taps()]),
    lambda g, out, x, window: _unpool([g] * len(window.taps()), x, window),
    composite=True,
    copies_or_sums=True,
)
