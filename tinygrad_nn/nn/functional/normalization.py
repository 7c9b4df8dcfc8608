"""Shifting and scaling to mean 0 and variance 1, over a sample's features or over a batch."""

from __future__ import annotations

from collections.abc import Sequence

from ...autograd.maths.axes import as_shape
from ...autograd.maths.elementwise import as_float
from ...autograd.tensor import Tensor, TensorLike, as_tensor
from ..checks import caller, number, shaped


def _cast(input: TensorLike, *parameters: TensorLike | None) -> Tensor:
    """`input` in the dtype of the first of `parameters` that is a tensor."""
    for parameter in parameters:
        if isinstance(parameter, Tensor) and parameter.dtype.kind == "f":
            return as_tensor(input, parameter.dtype)
    return as_float(input)


def _moments(x: Tensor, axes: tuple[int, ...]) -> tuple[Tensor, Tensor, Tensor]:
    """The mean, the deviations from it, and the variance."""
    mean = x.mean(axes, keepdims=True)
    centred = x - mean
    return mean, centred, (centred * centred).mean(axes, keepdims=True)


def normalize(input: TensorLike, p: float = 2.0, dim: int = 1, eps: float = 1e-12) -> Tensor:
    """Scale each vector along `dim` to a `p`-norm of 1. Norms below `eps` count as `eps`."""
    x = as_float(input)
    return x / x.norm(p, dim, keepdims=True).maximum(number("eps", eps))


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
    _, centred, variance = _moments(x, tuple(range(-len(shape), 0)))
    out = centred * (1 / (variance + number("eps", eps)).sqrt())
    if weight is not None:
        out = out * shaped("the weight", weight, shape, x.dtype)
    return out if bias is None else out + shaped("the bias", bias, shape, x.dtype)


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
    spread = (-1,) + (1,) * (x.ndim - 2)

    def per_channel(name: str, values: TensorLike | None) -> Tensor | None:
        if values is None:
            return None
        return shaped(name, values, x.shape[1:2], x.dtype).reshape(spread)

    scale, shift = per_channel("the weight", weight), per_channel("the bias", bias)
    mean, variance = (
        per_channel("running_mean", running_mean),
        per_channel("running_var", running_var),
    )
    if training:
        centred, variance = _track(x, running_mean, running_var, momentum)
    elif mean is None or variance is None:
        raise ValueError("outside training, batch_norm needs running_mean and running_var")
    else:
        centred = x - mean
    out = centred * ((1 if scale is None else scale) / (variance + eps).sqrt())
    return out if shift is None else out + shift


def _track(
    x: Tensor, running_mean: Tensor | None, running_var: Tensor | None, momentum: float | Tensor
) -> tuple[Tensor, Tensor]:
    """Update the running statistics, and give the batch's deviations and variance."""
    count = x.size // max(x.shape[1], 1)
    if count < 2:
        raise ValueError(
            f"{caller('batch_norm')} needs at least 2 values per channel to find a variance, but "
            f"got shape {x.shape}. Use a larger batch, drop a last batch of one, or call .eval()"
        )
    if not all(r is None or isinstance(r, Tensor) for r in (running_mean, running_var)):
        raise TypeError("the running statistics must be tensors, so that they can be updated")
    if not isinstance(momentum, Tensor):
        momentum = number("momentum", momentum, most=1)
    mean, centred, variance = _moments(x, (0, *range(2, x.ndim)))
    unbiased = variance.detach() * (count / (count - 1))
    for running, latest in ((running_mean, mean.detach()), (running_var, unbiased)):
        if running is not None:
            running.data = running * (1 - momentum) + latest.ravel() * momentum
    return centred, variance
