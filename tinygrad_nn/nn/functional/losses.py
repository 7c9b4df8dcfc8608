"""Losses that compare each prediction with its own target.

`reduction` is "mean", "sum" or "none". Targets are cast to the predictions' dtype.
"""

from __future__ import annotations

from typing import Never

from ... import maths
from ...autograd import ops
from ...autograd.fast.large import fusable
from ...autograd.safety.hints import explained, refuse
from ...autograd.tensor import Tensor, TensorLike, apply, as_tensor
from ...maths.arguments import as_float
from ..checks import bare, broadcasts_to, number, one_of

REDUCTIONS = ("mean", "sum", "none")
KL_REDUCTIONS = (*REDUCTIONS, "batchmean")


def reduce(losses: Tensor, reduction: str) -> Tensor:
    """The mean or the sum of `losses`, or all of them."""
    if reduction == "mean":
        return losses.mean()
    return losses.sum() if one_of("reduction", reduction, REDUCTIONS) == "sum" else losses


def predictions(data: TensorLike) -> Tensor:
    """`data` as a floating-point tensor that has elements."""
    tensor = as_float(data)
    if not tensor._value.size:
        raise ValueError(f"the batch is empty (shape {tensor.shape}); a loss needs a sample")
    return tensor


def _paired(input: TensorLike, target: TensorLike) -> tuple[Tensor, Tensor]:
    """Predictions and targets in one shape. Broadcasting would compare every pair of samples."""
    a = predictions(input)
    y = as_tensor(target, a._value.dtype)
    if a._value.shape == y._value.shape:
        return a, y
    if a.shape == (*y.shape, 1) or y.shape == (*a.shape, 1):
        return a, y.reshape(a.shape)
    raise ValueError(
        f"the predictions have shape {a.shape}, but the targets have shape {y.shape}. Give one "
        "target for each prediction; for class labels, use F.cross_entropy or F.one_hot"
    )


def weigh(losses: Tensor, weights: Tensor) -> Tensor:
    """losses · weights, where a weight of 0 cancels even an infinite loss."""
    return maths.where((bare(weights) == 0) & ops.isinf(bare(losses)), 0, losses) * weights


def _weighted(losses: Tensor, weight: TensorLike | None, name: str = "weight") -> Tensor:
    """`losses` times a weight for each element, each row (a column of weights) or each output."""
    if weight is None:
        return losses
    weight = as_tensor(weight, losses.dtype)
    if losses.shape == (*weight.shape, 1) or weight.shape == (*losses.shape, 1):
        weight = weight.reshape(losses.shape)
    if not broadcasts_to(weight.shape, losses.shape):
        raise ValueError(
            f"{name} has shape {weight.shape}, which does not broadcast to the predictions' "
            f"shape {losses.shape}. For a weight per sample, give a column"
        )
    return weigh(losses, weight)


def check_probabilities(target: Tensor) -> None:
    """Refuse targets outside [0, 1]."""
    message = "the targets are probabilities, from 0 to 1, but one is {}"
    ops.require_within(bare(target), 0, 1, ValueError, message)


@ops.widened
def _squared_error(a: Tensor, y: Tensor, scale: float) -> Tensor:
    return apply(ops.squared_error, a, y, scale)


def quadratic_cost(input: TensorLike, target: TensorLike, *, reduction: str = "mean") -> Tensor:
    """C = Σ ‖y - a‖² / 2n: summed over outputs and averaged over the n samples.

    Samples are rows, so two flat vectors are one sample. If either is a column, each element
    is a sample.
    """
    target = as_tensor(target)
    a, y = _paired(input, target)
    is_batch = a._value.ndim > 1 or target._value.ndim > 1
    if reduction == "mean":
        return _squared_error(a, y, 0.5 / a._value.shape[0] if is_batch else 0.5)
    return reduce(((a - y) ** 2).sum(tuple(range(is_batch, a.ndim))) * 0.5, reduction)


def mse_loss(
    input: TensorLike, target: TensorLike, *, reduction: str = "mean", **unknown: Never
) -> Tensor:
    """(a - y)², averaged over every element."""
    if unknown:
        refuse("mse_loss", unknown)
    a, y = _paired(input, target)
    if reduction == "mean":
        return _squared_error(a, y, 1 / a._value.size)
    return reduce((a - y) ** 2, reduction)


@explained
def l1_loss(input: TensorLike, target: TensorLike, *, reduction: str = "mean") -> Tensor:
    """|a - y|, averaged over every element."""
    return _l1_loss(*_paired(input, target), one_of("reduction", reduction, REDUCTIONS))


@fusable
def _l1_loss(a: Tensor, y: Tensor, reduction: str) -> Tensor:
    return reduce(abs(a - y), reduction)


@explained
def huber_loss(
    input: TensorLike, target: TensorLike, reduction: str = "mean", delta: float = 1.0
) -> Tensor:
    """(a - y)² / 2 for errors up to `delta`, and linear beyond, so that outliers pull less."""
    a, y = _paired(input, target)
    delta = number("delta", delta)
    if delta == 0:
        raise ValueError("delta must be above 0; for a loss with no quadratic part, use l1_loss")
    return _huber_loss(a, y, delta, one_of("reduction", reduction, REDUCTIONS))


@fusable
def _huber_loss(a: Tensor, y: Tensor, delta: float, reduction: str) -> Tensor:
    return reduce(apply(ops.huber, a - y, delta), reduction)


@explained
def smooth_l1_loss(
    input: TensorLike, target: TensorLike, *, reduction: str = "mean", beta: float = 1.0
) -> Tensor:
    """|a - y| - beta / 2, rounded off for errors below `beta`: `huber_loss` divided by `beta`."""
    if (beta := number("beta", beta)) == 0:
        return l1_loss(input, target, reduction=reduction)
    return huber_loss(input, target, reduction, beta) / beta


@explained
def kl_div(
    input: TensorLike, target: TensorLike, *, reduction: str = "mean", log_target: bool = False
) -> Tensor:
    """y (ln y - a), for log-probabilities a. With `log_target`, the targets are logarithms too.

    The divergence of each row, averaged over the batch, is `reduction="batchmean"`.
    """
    a, y = _paired(input, target)
    if log_target:
        y, log_y = y.exp(), y
    else:
        message = "the targets are probabilities, but one is {}; for logarithms, set log_target"
        ops.require(~(bare(y) < 0), bare(y), ValueError, message)
        log_y = maths.where(bare(y) == 0, 1, y).log()
    # An outcome that never happens costs nothing, even if its prediction is -inf.
    is_void = (bare(y) == 0) & (ops.isinf(bare(a)) | ops.isinf(bare(log_y)))
    losses = y * (maths.where(is_void, 0, log_y) - maths.where(is_void, 0, a))
    if one_of("reduction", reduction, KL_REDUCTIONS) == "batchmean":
        return losses.sum() / (len(a) if a.ndim else 1)
    return reduce(losses, reduction)


def hinge_loss(
    input: TensorLike, target: TensorLike, *, margin: float = 1.0, reduction: str = "mean"
) -> Tensor:
    """max(0, margin - y · score) for targets of -1 and +1: a support vector machine's loss."""
    scores, y = _paired(input, target)
    signs = bare(y)
    message = "hinge targets are -1 or +1, but one is {}. For labels 0 and 1, pass 2 * y - 1"
    ops.require(abs(signs) == 1, signs, ValueError, message)
    return reduce(maths.relu(number("margin", margin) - y * scores), reduction)


@explained
def binary_cross_entropy_with_logits(
    input: TensorLike,
    target: TensorLike,
    weight: TensorLike | None = None,
    *,
    reduction: str = "mean",
    pos_weight: TensorLike | None = None,
) -> Tensor:
    """-y ln σ(z) - (1 - y) ln(1 - σ(z)), from z itself. The gradient is σ(z) - y at any z.

    `pos_weight` scales the first term, for each output.
    """
    z, y = _paired(input, target)
    check_probabilities(y)
    if pos_weight is None:
        losses = apply(ops.logistic_loss, z, y)
    else:
        positive = _weighted(weigh(maths.softplus(-z), y), pos_weight, "pos_weight")
        losses = positive + weigh(maths.softplus(z), 1 - y)
    return reduce(_weighted(losses, weight), reduction)


@explained
def binary_cross_entropy(
    input: TensorLike,
    target: TensorLike,
    weight: TensorLike | None = None,
    *,
    reduction: str = "mean",
) -> Tensor:
    """-y ln a - (1 - y) ln(1 - a), for probabilities a.

    A probability that has rounded to 0 or 1 on the wrong side has lost its gradient, and is
    refused. `binary_cross_entropy_with_logits` has no such limit.
    """
    a, y = _paired(input, target)
    check_probabilities(y)
    ops.require_unsaturated(bare(a), bare(y))
    return reduce(_weighted(apply(ops.log_loss, a, y), weight), reduction)
