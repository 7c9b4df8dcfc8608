"""Convolution as neural nets mean it: the kernel is not flipped."""

from __future__ import annotations

from collections.abc import Sequence

from ... import maths
from ...autograd import ops
from ...autograd.tensor import Tensor, TensorLike, apply, as_tensor
from ...maths.arguments import as_float
from ..checks import one_of, shaped, whole
from .windows import (
    Margins,
    Size,
    check_batch,
    check_channels,
    padded,
    per_axis,
    shaped_like,
    window_on,
)

# PyTorch's names for the ways to pad, and NumPy's.
PADDING_MODES = {"zeros": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def conv1d(
    input: TensorLike,
    weight: TensorLike,
    bias: TensorLike | None = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> Tensor:
    """Slide kernels (out, in / groups, size) along signals (batch, in, length)."""
    return convolve(1, input, weight, bias, stride, padding, dilation, groups, "zeros")


def conv2d(
    input: TensorLike, weight: TensorLike, bias: TensorLike | None = None, stride: Size = 1,
    padding: Size | str = 0, dilation: Size = 1, groups: int = 1,
) -> Tensor:  # fmt: skip
    """Slide kernels (out, in / groups, rows, columns) over images (batch, in, height, width).

    `padding` is a number of zeros for each side, "valid" for none, or "same" to keep the size.
    """
    return convolve(2, input, weight, bias, stride, padding, dilation, groups, "zeros")


def pad(
    input: TensorLike, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    """Add margins. `pad` is (before, after) for the last axis, then for the one before it, ..."""
    x, sides = as_tensor(input), [whole("each of pad", side, least=0) for side in pad]
    if len(sides) % 2 or len(sides) > 2 * x.ndim:
        raise ValueError(f"pad needs two numbers for each of up to {x.ndim} axes, but is {pad}")
    modes = {"constant": "constant", **PADDING_MODES}
    widths = [(0, 0)] * (x.ndim - len(sides) // 2)
    widths += reversed(list(zip(sides[::2], sides[1::2], strict=True)))
    return maths.pad(x, widths, modes[one_of("mode", mode, modes)], constant_values=value or 0)


def margins_for(
    padding: Size | str, kernel: tuple[int, ...], stride: tuple[int, ...], gaps: tuple[int, ...]
) -> Margins:
    """The padding before and after each spatial axis."""
    if not isinstance(padding, str):
        return [(side, side) for side in per_axis("padding", padding, len(kernel), least=0)]
    if one_of("padding", padding, ("valid", "same")) == "valid":
        return [(0, 0)] * len(kernel)
    if max(stride) > 1:
        raise ValueError(f'padding="same" needs a stride of 1, not {stride}; give a number instead')
    totals = [gap * (size - 1) for size, gap in zip(kernel, gaps, strict=True)]
    return [(total // 2, total - total // 2) for total in totals]


def convolve(
    rank: int,
    input: TensorLike,
    weight: TensorLike,
    bias: TensorLike | None,
    stride: Size,
    padding: Size | str,
    dilation: Size,
    groups: int,
    padding_mode: str,
) -> Tensor:
    """Convolution over `rank` spatial axes."""
    function, weight = f"conv{rank}d", as_float(weight)
    x = as_tensor(input, weight.dtype)
    check_batch(x, rank, function)
    if weight.ndim != rank + 2 or len(weight) % whole("groups", groups) or 0 in weight.shape:
        raise ValueError(
            f"{function} takes a weight (out, in / groups, ...) with {rank + 2} axes, where out "
            f"is a multiple of groups={groups}, but got shape {weight.shape}"
        )
    check_channels(x, rank, weight.shape[1] * groups, function)

    settings = (
        weight.shape[2:],
        per_axis("stride", stride, rank),
        per_axis("dilation", dilation, rank),
    )
    images = padded(x, margins_for(padding, *settings), PADDING_MODES[padding_mode])
    window = window_on(images, function, *settings)
    kernels = weight.expand_dims(2) if rank == 1 else weight
    if groups == 1:
        out = apply(ops.convolve, images, kernels, window)
    else:
        parts = zip(maths.split(images, groups, 1), maths.split(kernels, groups), strict=True)
        out = maths.concatenate([apply(ops.convolve, *part, window) for part in parts], 1)
    if bias is not None:
        out = out + shaped("the bias", bias, weight.shape[:1], weight.dtype).reshape(-1, 1, 1)
    return shaped_like(out, x, rank)
