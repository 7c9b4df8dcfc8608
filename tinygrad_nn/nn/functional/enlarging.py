"""The two ways to make an image larger: transposed convolution, and interpolation."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ... import maths
from ...autograd import ops
from ...autograd.ops import Array
from ...autograd.ops.windows import Window
from ...autograd.tensor import Tensor, TensorLike, apply, as_tensor
from ...maths.arguments import as_float
from ..checks import caller, number, one_of, shaped, whole
from .windows import Size, check_batch, check_channels, padded, per_axis, shaped_like

# The number of spatial axes that each mode takes, or None for any.
MODES = {
    "nearest": None,
    "nearest-exact": None,
    "linear": 1,
    "bilinear": 2,
    "bicubic": 2,
    "trilinear": 3,
}


def conv_transpose1d(
    input: TensorLike, weight: TensorLike, bias: TensorLike | None = None, stride: Size = 1,
    padding: Size = 0, output_padding: Size = 0, groups: int = 1, dilation: Size = 1,
) -> Tensor:  # fmt: skip
    """The transpose of `conv1d`, with kernels (in, out / groups, size)."""
    return transposed(1, input, weight, bias, stride, padding, output_padding, groups, dilation)


def conv_transpose2d(
    input: TensorLike, weight: TensorLike, bias: TensorLike | None = None, stride: Size = 1,
    padding: Size = 0, output_padding: Size = 0, groups: int = 1, dilation: Size = 1,
) -> Tensor:  # fmt: skip
    """The transpose of `conv2d`: each pixel adds a kernel (in, out / groups, rows, columns).

    `padding` is cut from each side of the result, and `output_padding` is added to the far side.
    """
    return transposed(2, input, weight, bias, stride, padding, output_padding, groups, dilation)


def transposed(
    rank: int, input: TensorLike, weight: TensorLike, bias: TensorLike | None, stride: Size,
    padding: Size, output_padding: Size, groups: int, dilation: Size,
) -> Tensor:  # fmt: skip
    """Transposed convolution over `rank` spatial axes: the gradient of a convolution's input."""
    function, weight = f"conv_transpose{rank}d", as_float(weight)
    x = as_tensor(input, weight.dtype)
    check_batch(x, rank, function)
    if weight.ndim != rank + 2 or len(weight) % whole("groups", groups) or 0 in weight.shape:
        raise ValueError(
            f"{function} takes a weight (in, out / groups, ...) with {rank + 2} axes, where in is "
            f"a multiple of groups={groups}, but got shape {weight.shape}"
        )
    check_channels(x, rank, len(weight), function)
    kernel, steps = weight.shape[2:], per_axis("stride", stride, rank)
    gaps, cut = per_axis("dilation", dilation, rank), per_axis("padding", padding, rank, least=0)
    extra = per_axis("output_padding", output_padding, rank, least=0)
    if np.any(extra >= np.maximum(steps, gaps)):
        raise ValueError(f"output_padding {extra} must be below the stride {steps} or the dilation")
    full = reach(x.shape[-rank:], kernel, steps, gaps)
    ends = [n + more - side for n, more, side in zip(full, extra, cut, strict=True)]
    if any(end <= side for end, side in zip(ends, cut, strict=True)):
        raise ValueError(f"{caller(function)} has padding {cut}, which leaves nothing of {full}")

    window = Window(*((1, *field)[-2:] for field in (full, kernel, steps, gaps)))  # type: ignore[arg-type]
    images, kernels = padded(x, [(0, 0)] * rank), weight.expand_dims(2) if rank == 1 else weight
    pairs = zip(maths.split(images, groups, 1), maths.split(kernels, groups), strict=True)
    parts = [apply(ops.convolve_to_input, *pair, window) for pair in pairs]
    out = shaped_like(parts[0] if groups == 1 else maths.concatenate(parts, 1), x, rank)
    if any(beyond := [max(end - n, 0) for end, n in zip(ends, full, strict=True)]):
        out = maths.pad(out, [(0, n) for n in [0] * (x.ndim - rank) + beyond])
    if any(cut):
        out = out[(..., *map(slice, cut, ends))]
    if bias is None:
        return out.copy()
    bias = shaped("the bias", bias, (weight.shape[1] * groups,), weight.dtype)
    return out + bias.reshape(-1, *[1] * rank)


def reach(*settings: tuple[int, ...]) -> tuple[int, ...]:
    """The size of a transposed convolution, given (input size, kernel size, stride, dilation)."""
    return tuple(
        (n - 1) * step + gap * (k - 1) + 1 for n, k, step, gap in zip(*settings, strict=True)
    )


def interpolate(
    input: TensorLike,
    size: Size | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    """Resize the spatial axes of (batch, channels, ...) to `size`, or by `scale_factor`.

    The modes are nearest, nearest-exact, linear, bilinear, bicubic and trilinear. With
    `align_corners`, the centres of the corner pixels stay put, and otherwise their outer edges do.
    """
    x = as_tensor(input) if one_of("mode", mode, MODES).startswith("nearest") else as_float(input)
    rank = x.ndim - 2
    if rank < 1 or MODES[mode] not in (None, rank) or 0 in x.shape[2:]:
        raise ValueError(
            f"{caller('interpolate')} in mode {mode!r} takes a batch axis, a channel axis and "
            f"{MODES[mode] or 'some'} spatial axes, but got shape {x.shape}"
        )
    if align_corners is not None and MODES[mode] is None:
        raise ValueError(f"mode {mode!r} does not blend pixels, so leave out align_corners")
    for axis, (length, step) in enumerate(_lengths_and_steps(x.shape[2:], size, scale_factor), 2):
        old, at = x.shape[axis], np.arange(length)
        if MODES[mode] is None:  # PyTorch's rounding decides the pixel at a boundary
            places = (at + 0.5 * (mode != "nearest")).astype(np.float32) * np.float32(step)
            x = _picked(x, np.minimum(places.astype(int), old - 1), axis)
        else:
            corners = at * ((old - 1) / max(length - 1, 1))
            x = _blend(x, axis, corners if align_corners else (at + 0.5) * step - 0.5, mode)
    return x


def _lengths_and_steps(
    old: tuple[int, ...], size: Size | None, scale_factor: float | Sequence[float] | None
) -> list[tuple[int, float]]:
    """For each axis, its new length, and how many old pixels one new pixel spans."""
    if (size is None) == (scale_factor is None):
        raise TypeError("give either size or scale_factor")
    if size is not None:
        return [(n, m / n) for m, n in zip(old, per_axis("size", size, len(old)), strict=True)]
    scales = scale_factor if isinstance(scale_factor, Sequence) else [scale_factor] * len(old)
    factors = [number("scale_factor", scale) for scale in scales]
    new = [math.floor(m * factor) for m, factor in zip(old, factors, strict=False)]
    if len(factors) != len(old) or 0 in new:
        raise ValueError(f"scale_factor {scale_factor} does not give a size to each axis of {old}")
    return [(n, 1 / factor) for n, factor in zip(new, factors, strict=True)]


def _picked(x: Tensor, places: Array, axis: int) -> Tensor:
    """`x.take(places, axis)`. Copies side by side have a far quicker gradient than any index."""
    count = len(places) // x.shape[axis]
    if not np.array_equal(places, np.arange(x.shape[axis]).repeat(count)):
        return x.take(places, axis)
    copies = maths.concatenate([x.expand_dims(axis + 1)] * count, axis + 1)
    return copies.reshape(*x.shape[:axis], len(places), *x.shape[axis + 1 :])


def _blend(x: Tensor, axis: int, places: Array, mode: str) -> Tensor:
    """The values at fractional `places` along an axis, from the 2 or 4 pixels nearest to each."""
    terms: list[Tensor] = []
    left = np.floor(places).astype(int)
    for offset in (-1, 0, 1, 2) if mode == "bicubic" else (0, 1):
        d = abs(left + offset - places)
        share = 1 - d
        if mode == "bicubic":  # Keys's kernel, with a = -0.75
            share = np.where(d <= 1, (1.25 * d - 2.25) * d * d + 1, -0.75 * (d - 1) * (d - 2) ** 2)
        pixels = x.take(np.clip(left + offset, 0, x.shape[axis] - 1), axis)
        terms.append(pixels * share.astype(x.dtype).reshape(-1, *[1] * (x.ndim - axis - 1)))
    return sum(terms[1:], terms[0])
