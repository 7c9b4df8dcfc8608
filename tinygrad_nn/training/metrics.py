"""The metrics that can be asked for by name, and how scores add up over batches."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from ..autograd.tensor import Tensor, as_tensor
from ..nn import functional as F
from ..nn.activations import FunctionModule
from ..nn.checks import one_of
from ..nn.named_losses import LOSSES, Score, plain_loss, threshold

# What the score of a batch counts for, given the shape of a row of outputs, and the targets.
# None means that the scores add up.
Share: TypeAlias = Callable[[tuple[int, ...], Tensor], float | None]
Metrics: TypeAlias = str | Score | Iterable[str | Score] | Mapping[str, str | Score] | None

_ERRORS: dict[str, Score] = {"mse": F.mse_loss, "mae": F.l1_loss}


def half_mse(outputs: Tensor, targets: Tensor, reduction: str = "mean") -> Tensor:
    """What scikit-learn calls the squared error."""
    return F.mse_loss(outputs, targets, reduction=reduction) * 0.5


def metric_functions(metrics: Metrics, loss: Score, y: Tensor) -> dict[str, Score]:
    """Each metric as a function, by name. `loss` and the targets `y` say what accuracy means."""
    if metrics is None:
        return {}
    if isinstance(metrics, Mapping):
        named = list(metrics.items())
    else:
        listed = [metrics] if isinstance(metrics, str) or callable(metrics) else metrics
        named = [(getattr(m, "__name__", m if isinstance(m, str) else "metric"), m) for m in listed]
    functions: dict[str, Score] = {}
    for name, metric in named:
        if name in functions or name == "loss" or name.startswith("val_"):
            raise ValueError(f"the metric name {name!r} is taken; name each one in a dict")
        if callable(metric):
            functions[name] = _outputs_first(name, metric)
        elif one_of("a metric's name", metric, ["accuracy", *_ERRORS]) == "accuracy":
            functions[name] = _accuracy(loss, y)
        else:
            functions[name] = _ERRORS[metric]
    return functions


def _outputs_first(name: str, metric: Score) -> Score:
    """scikit-learn's metrics would run with their arguments swapped, and give a wrong score."""
    code = getattr(inspect.unwrap(plain_loss(metric)), "__code__", None)
    if code is not None and code.co_varnames[:1] == ("y_true",):
        raise TypeError(
            f"the metric {name!r} takes the targets first, but is called with (outputs, targets). "
            f"Give metrics={{{name!r}: lambda out, y: {name}(y.numpy(), out.numpy())}}"
        )
    return metric


def _settings(loss: Score) -> Mapping[str, Any]:
    return loss._keywords() if isinstance(loss, FunctionModule) else getattr(loss, "keywords", {})


def share_of(score: Score, rows: int) -> Share | None:
    """How `score` over this many rows follows from its batches, if that is known."""
    if isinstance(score, Accuracy):
        return functools.partial(_share_of_labels, None, score.ignored)
    function, settings = plain_loss(score), _settings(score)
    if isinstance(score, FunctionModule) and type(score).forward is not FunctionModule.forward:
        return None
    if not any(function is known for known in (*LOSSES.values(), half_mse)):
        return None
    has_classes = function in (F.cross_entropy, F.nll_loss)
    weights: list[Any] = [
        settings.get(name) for name in ("weight", "pos_weight") if not has_classes
    ]
    reduction = settings.get("reduction", "mean")
    if reduction == "none" or any(np.shape(weight)[:1] == (rows,) for weight in weights):
        return None
    if reduction == "sum":
        return lambda row, targets: None
    by_class = settings.get("weight") if has_classes else None
    if settings.get("label_smoothing") and by_class is not None and not as_tensor(by_class).all():
        return None  # a batch of no weight would still add to the loss
    return functools.partial(_share_of_labels, by_class, settings.get("ignore_index"))


def _share_of_labels(
    weight: Any, ignored: int | None, row: tuple[int, ...], targets: Tensor
) -> float:
    if (weight is None and ignored is None) or targets.shape[1:] == row:
        return targets.size
    labels = targets.numpy().ravel()
    labels = labels if ignored is None else labels[labels != ignored]
    if weight is None:
        return len(labels)
    weights = as_tensor(weight).numpy()
    if not np.isin(labels, np.arange(weights.size)).all():
        return 1  # the loss will refuse them
    return float(weights.ravel()[labels.astype(int)].sum(dtype=float))


@dataclass
class Accuracy:
    """The built-in accuracy, and the label that it leaves out."""

    function: Score
    ignored: int | None

    def __call__(self, outputs: Tensor, targets: Tensor) -> Any:
        return self.function(outputs, targets)


def _accuracy(loss: Score, y: Tensor) -> Score:
    values = y.data
    low = -1.0 if values.min() < 0 else 0.0
    is_yes_or_no = bool(((values == low) | (values == 1)).all())
    has_one_class = y.ndim > 1 and bool(
        np.allclose(values.sum(1), 1, atol=1e-3) or ((values > 0).sum(1) == 1).all()
    )
    boundary = threshold(loss, low)
    ignored = _settings(loss).get("ignore_index", getattr(loss, "ignore_index", None))

    def accuracy(outputs: Tensor, targets: Tensor) -> Any:
        if outputs.ndim > 1 and outputs.shape[1] > 1:
            if outputs.shape != targets.shape:
                chosen = outputs.argmax(1)
                labels = targets.reshape(chosen.shape)
                hits = chosen == labels
                if ignored is None:
                    return hits.mean()
                counted = labels != ignored
                return (hits & counted).sum() / counted.sum()
            if has_one_class:
                hits = outputs.argmax(1) == targets.argmax(1)
                return hits.mean()
        if not is_yes_or_no:
            raise ValueError(
                "accuracy needs class labels, one-hot rows, or targets that are all 0 or 1 (or "
                f"all -1 or 1) for outputs of shape {outputs.shape}. For a regression, use 'mae'"
            )
        if boundary is None:
            raise ValueError(
                "with a loss of your own, accuracy cannot tell if the outputs are logits or "
                "probabilities. Give metrics={'accuracy': lambda out, y: ((out > 0) == y).mean()}"
            )
        hits = (outputs > boundary) == (targets.reshape(outputs.shape) > 0)
        return hits.mean()

    return Accuracy(accuracy, ignored)
