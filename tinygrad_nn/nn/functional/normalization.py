"""Shifting and scaling to mean 0 and variance 1, over a sample's features or over a batch."""

from __future__ import annotations

from collections.abc import Sequence

from ...autograd import ops
from ...autograd.fast.large import fusable
from ...autograd.fast.norms import moments
from ...autograd.tensor import Tensor, TensorLike, apply, as_tensor
from ...maths.arguments import as_float, as_shape
from ..checks import bare, caller, number, shaped


def _cast(input: TensorLike, *parameters: TensorLike | None) -> Tensor:
    """`input` in the dtype of the first of `parameters` that is a tensor."""
    for parameter in parameters:
        if isinstance(parameter, Tensor) and parameter.dtype.kind == "f":
            return as_tensor(input, parameter.dtype)
    return as_float(input)


def normalize(input: TensorLike, p: float = 2.0, dim: int = 1, eps: float = 1e-12) -> Tensor:
    """Scale each vector along `dim` to a `p`-norm of 1. Norms below `eps` count as `eps`."""
    return _normalize(as_float(input), p, dim, number("eps", eps))


@ops.widened
def _normalize(x: Tensor, p: float, dim: int, eps: float | Tensor) -> Tensor:
    if p > 0 and x.size and x.ndim:  # the norm of a huge vector overflows, but not its direction
        x = ops.finite(x)
        unit = abs(x.detach()).max(dim, keepdims=True).maximum(1)
        x, eps = x / unit, eps / unit
    return x / x.norm(p, dim, keepdims=True).maximum(eps)


def layer_norm(
    input: TensorLike,
    normalized_shape: int | Sequence[int],
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Standardise each sample over its last axes, then scale by `weight` and add `bias`."""
    x, shape = _cast(input, weight), as_shape(normalized_shape)
    if not shape or x.shape[-len(shape) :] != shape:
        raise ValueError(
            f"{caller('layer_norm')} takes inputs whose shape ends in {shape}, but got {x.shape}"
        )
    axes = tuple(range(x.ndim - len(shape), x.ndim))
    scale = None if weight is None else shaped("the weight", weight, shape, x.dtype)
    shift = None if bias is None else shaped("the bias", bias, shape, x.dtype)
    return normalized(x, axes, number("eps", eps), scale, shift)


@fusable
def normalized(
    x: Tensor, axes: tuple[int, ...], eps: float, scale: Tensor | None, shift: Tensor | None
) -> Tensor:
    """`x` standardised along some axes, then scaled and shifted."""
    return _affine(apply(ops.standardize, x, axes, eps), scale, shift)


def _affine(x: Tensor, scale: Tensor | None, shift: Tensor | None) -> Tensor:
    """x · scale + shift, where either may be missing."""
    if scale is not None and shift is not None:
        return apply(ops.multiply_add, x, scale, shift)
    return x * scale if scale is not None else x if shift is None else x + shift


def batch_norm(
    input: TensorLike,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    training: bool = False,
    momentum: float | Tensor = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardise each channel of (batch, channels, ...), then scale it and shift it.

    In training, the batch's own statistics serve, and the running ones move towards them by
    `momentum`. Otherwise the running ones serve.
    """
    x, eps = _cast(input, weight, running_mean), number("eps", eps)
    if x.ndim < 2:
        raise ValueError(f"batch_norm takes shape (batch, channels, ...), but got {x.shape}")
    named = {
        "the weight": weight, "the bias": bias,
        "running_mean": running_mean, "running_var": running_var,
    }  # fmt: skip
    scale, shift, mean, variance = (
        None if values is None else shaped(name, values, x.shape[1:2], x.dtype)
        for name, values in named.items()
    )
    scale, shift = (None if each is None else _per_channel(each, x) for each in (scale, shift))

    if training:
        axes = (0, *range(2, x.ndim))
        count = x._value.size // max(x.shape[1], 1)
        _check_training(x, count, running_mean, running_var)
        share = bare(momentum) if isinstance(momentum, Tensor) else number("momentum", momentum, 1)
        if running_mean is None and running_var is None:
            return normalized(x, axes, eps, scale, shift)
        out, *found = _with_moments(x, axes, eps, scale, shift)
        centre, spread, unit = map(bare, found)
        _track(running_mean, share, centre * share)
        _track(running_var, share, spread * (share * unit * (count / (count - 1))) * unit)
        return out
    if mean is None or variance is None:
        raise ValueError("outside training, batch_norm needs running_mean and running_var")
    mean, variance = (_per_channel(values, x) for values in (mean, variance))
    return _affine(x - mean, (1 if scale is None else scale) / (variance + eps).sqrt(), shift)


def _per_channel(values: Tensor, x: Tensor) -> Tensor:
    """A number for each channel, in a shape that broadcasts against `x`."""
    return values if x.ndim == 2 else apply(ops.reshape, values, values.shape + (1,) * (x.ndim - 2))


def _check_training(x: Tensor, count: int, *running: Tensor | None) -> None:
    if count < 2:
        raise ValueError(
            f"{caller('batch_norm')} needs at least 2 values per channel to find a variance, but "
            f"got shape {x.shape}. Use a larger batch, drop a last batch of one, or call .eval()"
        )
    if not all(r is None or isinstance(r, Tensor) for r in running):
        raise TypeError("the running statistics must be tensors, so that they can be updated")


@fusable
def _with_moments(
    x: Tensor, axes: tuple[int, ...], eps: float, scale: Tensor | None, shift: Tensor | None
) -> tuple[Tensor, ...]:
    wide = x.astype("float32") if x.dtype.char == "e" else x
    found = map(as_tensor, moments(bare(wide), axes, eps))
    return normalized(x, axes, eps, scale, shift), *found


def _track(running: Tensor | None, share: ops.Array, step: ops.Array) -> None:
    """Move a running statistic towards the batch's."""
    if running is not None:
        running.data = bare(running) * (1 - share) + step.reshape(-1)
