"""Pooling: each window of each channel becomes one number. The stride defaults to the window."""

from __future__ import annotations

import math

import numpy as np

from ... import maths
from ...autograd import ops
from ...autograd.ops.windows import Window
from ...autograd.tensor import Tensor, TensorLike, apply
from ...maths.arguments import along, as_float
from .windows import Margins, Size, check_batch, padded, per_axis, shaped_like, window_on


def max_pool1d(
    input: TensorLike, kernel_size: Size, stride: Size | None = None, padding: Size = 0,
    dilation: Size = 1, ceil_mode: bool = False,
) -> Tensor:  # fmt: skip
    """The largest value in each window of signals (batch, channels, length)."""
    return max_pool(1, input, kernel_size, stride, padding, dilation, ceil_mode)


def max_pool2d(
    input: TensorLike,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
) -> Tensor:
    """The largest value in each window of images. In a tie, the first gets the gradient.

    `ceil_mode` keeps a last window that hangs over the edge.
    """
    return max_pool(2, input, kernel_size, stride, padding, dilation, ceil_mode)


def avg_pool1d(
    input: TensorLike, kernel_size: Size, stride: Size | None = None, padding: Size = 0,
    ceil_mode: bool = False, count_include_pad: bool = True,
) -> Tensor:  # fmt: skip
    """The mean of each window of signals (batch, channels, length)."""
    return avg_pool(1, input, kernel_size, stride, padding, ceil_mode, count_include_pad)


def avg_pool2d(
    input: TensorLike,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window of images. Padding counts as zeros if `count_include_pad`."""
    return avg_pool(2, input, kernel_size, stride, padding, ceil_mode, count_include_pad)


def adaptive_avg_pool1d(input: TensorLike, output_size: Size) -> Tensor:
    """The means of `output_size` windows that cover each signal, whatever its length."""
    return _adaptive_avg_pool(1, input, output_size)


def adaptive_avg_pool2d(input: TensorLike, output_size: Size) -> Tensor:
    """The means of a grid of windows that covers each image. Size 1 is each channel's mean."""
    return _adaptive_avg_pool(2, input, output_size)


def _adaptive_avg_pool(rank: int, input: TensorLike, output_size: Size) -> Tensor:
    x = as_float(input)
    check_batch(x, rank, f"adaptive_avg_pool{rank}d")
    for axis, count in enumerate(per_axis("output_size", output_size, rank), x.ndim - rank):
        length = x.shape[axis]
        spans = (slice(k * length // count, -(-(k + 1) * length // count)) for k in range(count))
        x = maths.stack([x[along(axis, span)].mean(axis) for span in spans], axis)
    return x


def max_pool(
    rank: int, input: TensorLike, size: Size, stride: Size | None, padding: Size, dilation: Size,
    ceil_mode: bool,
) -> Tensor:  # fmt: skip
    """Max pooling over `rank` spatial axes."""
    x, function = as_float(input), f"max_pool{rank}d"
    check_batch(x, rank, function)
    settings = _settings(rank, size, stride, dilation)
    images = padded(x, _margins(x, padding, ceil_mode, settings), fill=-math.inf)
    return shaped_like(apply(ops.max_pool, images, window_on(images, function, *settings)), x, rank)


def avg_pool(
    rank: int, input: TensorLike, kernel: Size, stride: Size | None, padding: Size, ceil_mode: bool,
    count_include_pad: bool,
) -> Tensor:  # fmt: skip
    """Average pooling over `rank` spatial axes."""
    x, function = as_float(input), f"avg_pool{rank}d"
    check_batch(x, rank, function)
    settings = _settings(rank, kernel, stride, 1)
    margins = _margins(x, padding, ceil_mode, settings)
    images = padded(x, margins)
    window = window_on(images, function, *settings)
    if count_include_pad:  # but never the overhang that ceil_mode adds
        margins = [(0, max(after - before, 0)) for before, after in margins]
    counts = _counts(window, margins, x.dtype) if any(map(any, margins)) else math.prod(settings[0])
    return shaped_like(_means(images, window, counts), x, rank)


@ops.widened
def _means(images: Tensor, window: Window, counts: TensorLike) -> Tensor:
    return apply(ops.sum_pool, images, window) / counts


def _settings(rank: int, size: Size, stride: Size | None, dilation: Size) -> list[tuple[int, ...]]:
    return [
        per_axis("kernel_size", size, rank),
        per_axis("stride", size if stride is None else stride, rank),
        per_axis("dilation", dilation, rank),
    ]


def _margins(x: Tensor, padding: Size, ceil_mode: bool, settings: list[tuple[int, ...]]) -> Margins:
    rank, margins = len(settings[0]), []
    sides = per_axis("padding", padding, rank, least=0)
    for length, side, size, stride, gap in zip(x.shape[-rank:], sides, *settings, strict=True):
        if side > size // 2:
            raise ValueError(f"padding can be at most half of the kernel's {size}, but is {side}")
        travel = length + 2 * side - gap * (size - 1) - 1
        overhang = -travel % stride
        # The extra window must start inside the input or its leading padding.
        is_kept = ceil_mode and travel + overhang < length + side
        margins.append((side, side + overhang if is_kept else side))
    return margins


def _counts(window: Window, uncounted: Margins, dtype: np.dtype[np.floating]) -> ops.Array:
    """How many of the pixels in each window lie inside the margins."""
    inside = np.zeros(window.image, dtype)
    (top, bottom), (left, right) = [(0, 0), *uncounted][-2:]
    inside[top : window.image[0] - bottom, left : window.image[1] - right] = 1
    return ops.sum_pool(inside, window)
