"""Group and root-mean-square normalisation, and dropout of whole channels."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ... import maths
from ...autograd import ops
from ...autograd.fast.large import fusable
from ...autograd.tensor import Tensor, TensorLike, apply
from ...maths.arguments import as_float, as_shape
from ..checks import caller, number, shaped, whole
from .dense import dropout
from .normalization import _cast, normalized
from .windows import check_batch


def group_norm(
    input: TensorLike,
    num_groups: int,
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Standardise each group of channels in each sample of (batch, channels, ...).

    Then scale each channel by `weight` and add `bias`.
    """
    x = _cast(input, weight)
    if x.ndim < 2 or x.shape[1] % whole("num_groups", num_groups) or 0 in x.shape:
        raise ValueError(
            f"{caller('group_norm')} takes shape (batch, channels, ...), not empty, whose channels "
            f"make {num_groups} equal groups, but got {x.shape}"
        )
    shape = x.shape
    grid = num_groups, shape[1] // num_groups

    def by_channel(name: str, values: TensorLike | None) -> Tensor | None:
        if values is None:
            return None
        return apply(ops.reshape, shaped(name, values, shape[1:2], x.dtype), (*grid, 1))

    groups = apply(ops.reshape, x, (shape[0], *grid, math.prod(shape[2:])))
    scale, shift = by_channel("the weight", weight), by_channel("the bias", bias)
    return apply(ops.reshape, normalized(groups, (2, 3), number("eps", eps), scale, shift), shape)


def rms_norm(
    input: TensorLike,
    normalized_shape: int | Sequence[int],
    weight: TensorLike | None = None,
    eps: float | None = None,
) -> Tensor:
    """x / √(mean(x²) + eps) over the last axes, times `weight`. `eps` defaults to the dtype's."""
    x, shape = _cast(input, weight), as_shape(normalized_shape)
    if not shape or x.shape[-len(shape) :] != shape:
        raise ValueError(
            f"{caller('rms_norm')} takes inputs whose shape ends in {shape}, but got {x.shape}"
        )
    wide = np.promote_types(x.dtype, np.float32)  # in which float16 is computed
    eps = float(np.finfo(wide).eps) if eps is None else number("eps", eps)
    scale = None if weight is None else shaped("the weight", weight, shape, x.dtype)
    return _rms_norm(x, tuple(range(-len(shape), 0)), eps, scale)


@fusable
def _rms_norm(x: Tensor, axes: tuple[int, ...], eps: float, scale: Tensor | None) -> Tensor:
    out = _over_rms(x, axes, eps)
    return out if scale is None else out * scale


@ops.widened
def _over_rms(x: Tensor, axes: tuple[int, ...], eps: float) -> Tensor:
    x = ops.finite(x)
    unit = abs(x.detach()).max(axes, keepdims=True).maximum(1)  # so that no square overflows
    x = x / unit
    return maths.divide(x, ((x * x).mean(axes, keepdims=True) + eps / unit / unit).sqrt())


def dropout2d(input: TensorLike, p: float = 0.5, training: bool = True) -> Tensor:
    """Zero each whole channel of each image with probability `p`, and scale the rest.

    As in PyTorch, the first two axes are the batch and the channels, even if there are only three.
    """
    x = as_float(input)
    if x.ndim != 3:
        check_batch(x, 2, "dropout2d")
    return x * dropout(maths.ones(x.shape[:2] + (1,) * (x.ndim - 2), x.dtype), p, training)
