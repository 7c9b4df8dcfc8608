"""Losses that choose one of several classes."""

from __future__ import annotations

from ... import maths
from ...autograd import ops
from ...autograd.safety.hints import explained
from ...autograd.tensor import Tensor, TensorLike, apply, as_tensor
from ..checks import as_indices, bare, number, shaped
from .dense import class_labels
from .losses import check_probabilities, predictions, reduce, weigh


@explained
def cross_entropy(
    input: TensorLike,
    target: TensorLike,
    weight: TensorLike | None = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """-ln softmax(logits)[label], for logits of shape (C,), (N, C) or (N, C, ...).

    `target` holds a label for each sample, or, in the shape of the logits, a probability for
    each class. `weight` scales each class; with labels, the mean is then over the samples'
    weights, as in PyTorch. Samples labelled `ignore_index` count for nothing.
    """
    logits, target = predictions(input), as_tensor(target)
    rows, samples = _as_rows(logits)
    classes = rows.shape[1]
    smoothing = number("label_smoothing", label_smoothing, most=1)
    weights = None if weight is None else shaped("the class weight", weight, (classes,), rows.dtype)

    if target.shape == logits.shape:
        if ignore_index is not None:
            raise ValueError("ignore_index needs labels, but the targets are probabilities")
        check_probabilities(target)
        if not samples:
            _check_one_sample(target)
        wanted = _as_rows(as_tensor(target, rows.dtype))[0]
        if smoothing:
            wanted = wanted * (1 - smoothing) + smoothing / classes
        losses = _surprise(rows, wanted if weights is None else wanted * weights)
        return reduce(losses.reshape(samples), reduction)

    labels, counted = _labels(target, logits, samples, classes, ignore_index)
    losses = apply(ops.cross_entropy, rows, labels)
    shares = None if weights is None else weights[labels]
    if shares is not None:
        losses = weigh(losses, shares)
    if smoothing:
        evenly = maths.ones(classes, rows.dtype) if weights is None else weights
        spread = _surprise(rows, evenly) * (smoothing / classes)
        losses = spread if smoothing == 1 else losses * (1 - smoothing) + spread
    return _reduce_labelled(losses, shares, counted, samples, reduction)


@explained
def nll_loss(
    input: TensorLike,
    target: TensorLike,
    weight: TensorLike | None = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
) -> Tensor:
    """-input[label]: `cross_entropy` for a net that ends in `log_softmax`."""
    scores = predictions(input)
    rows, samples = _as_rows(scores)
    labels, counted = _labels(as_tensor(target), scores, samples, rows.shape[1], ignore_index)
    losses, shares = -rows[maths.arange(len(rows)), labels], None
    if weight is not None:
        shares = shaped("the class weight", weight, rows.shape[1:], rows.dtype)[labels]
        losses = weigh(losses, shares)
    return _reduce_labelled(losses, shares, counted, samples, reduction)


def _check_one_sample(target: Tensor) -> None:
    """Flat scores beside flat targets are more often a batch from a net with one output."""
    total = bare(target).sum()
    message = (
        "flat scores are one sample's, but the targets add up to {}, not 1. For a score per "
        "sample, use F.binary_cross_entropy_with_logits"
    )
    ops.require(abs(total - 1.0) < 0.01, total, ValueError, message)


def _as_rows(scores: Tensor) -> tuple[Tensor, tuple[int, ...]]:
    """The scores with one sample per row, and the shape in which the samples came."""
    shape = scores.shape
    if not shape or shape[len(shape) > 1] == 1:
        raise ValueError(
            f"scores of shape {shape} have one class, which is always right. Give a score for "
            "each class, or use F.binary_cross_entropy_with_logits"
        )
    if len(shape) == 1:
        return scores.reshape(1, -1), ()
    if len(shape) == 2:
        return scores, shape[:1]
    return scores.moveaxis(1, -1).reshape(-1, shape[1]), (shape[0], *shape[2:])


def _labels(
    target: Tensor, scores: Tensor, samples: tuple[int, ...], classes: int, ignored: int | None
) -> tuple[Tensor, Tensor | None]:
    """A checked label for each row, and which rows count if some may not."""
    if target.shape not in (samples, (*samples, 1)):
        hint = ". Classes go on axis 1; reshape (N, T, C) to (N * T, C)" if scores.ndim > 2 else ""
        raise ValueError(
            f"scores of shape {scores.shape} need labels of shape {samples}, but the targets "
            f"have shape {target.shape}{hint}"
        )
    labels = as_indices(target if target.ndim == 1 else target.ravel(), "labels")
    if ignored is None:
        cure = ". If it marks samples to leave out, pass it as ignore_index"
        return as_tensor(class_labels(labels, classes, cure)), None
    counted = labels != ignored
    return as_tensor(class_labels(ops.where(counted, labels, 0), classes)), as_tensor(counted)


def _surprise(logits: Tensor, wanted: Tensor) -> Tensor:
    """-Σ wanted · ln softmax(logits) for each row, where 0 · ln 0 is 0."""
    return -weigh(maths.log_softmax(logits), wanted).sum(1)


def _reduce_labelled(
    losses: Tensor,
    shares: Tensor | None,
    counted: Tensor | None,
    samples: tuple[int, ...],
    reduction: str,
) -> Tensor:
    if counted is not None:
        losses = maths.where(counted, losses, 0)
        shares = counted.astype(losses.dtype) if shares is None else shares * counted
    if reduction != "mean":
        return reduce(losses.reshape(samples), reduction)
    if shares is None:
        return losses.mean()
    return _weighted_mean(losses, shares)


@ops.widened
def _weighted_mean(losses: Tensor, shares: Tensor) -> Tensor:
    total = shares.sum()
    message = "every sample is ignored or has no weight (the total is {}), so there is no mean"
    ops.require(bare(total) > 0, bare(total), ValueError, message)
    return losses.sum() / total
