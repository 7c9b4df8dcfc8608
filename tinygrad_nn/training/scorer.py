"""A loss and some metrics, as `fit` and `evaluate` call them."""

from __future__ import annotations

from typing import Any

from ..autograd import trees
from ..autograd.modes import no_grad
from ..autograd.tensor import Tensor, as_tensor
from ..nn import Module
from ..nn import functional as F
from ..nn.modes import thread_modes
from ..nn.named_losses import Score, loss_function, plain_loss
from . import padding
from .metrics import Metrics, metric_functions


class Scorer:
    """A loss and some metrics, for targets like `y`."""

    def __init__(self, loss: str | Score, metrics: Metrics, y: Tensor) -> None:
        self._loss = loss_function(loss)
        self.functions = {"loss": self._loss} | metric_functions(metrics, self._loss, y)
        self.names = list(self.functions)
        plain = plain_loss(self._loss)
        self.loss_name: str = getattr(plain, "__name__", type(plain).__name__)
        # The quadratic cost would take two flat vectors for a single sample.
        self._loss_needs_rows = plain is F.quadratic_cost

    def allows_padding(self, model: Module) -> bool:
        """Whether rows can be added to a batch, and left out of the scores by `counted`."""
        return len(self.names) == 1 and padding.is_harmless(model, self._loss)

    def loss(self, outputs: Any, targets: Tensor, counted: Tensor | None = None) -> Tensor:
        """The loss of every row, or of those that are `counted`, as a scalar."""
        if self._loss_needs_rows and targets.ndim == 1:
            targets = targets.reshape(-1, 1)
        if counted is not None:
            return padding.mean_of_rows(self._loss(outputs, targets, reduction="none"), counted)
        return scalar("the loss", self._loss(outputs, targets))

    def score(self, name: str, outputs: Any, targets: Tensor) -> Tensor:
        """One score, as a scalar. Its function gets copies, which it is free to change."""
        copies = detached(outputs), targets.detach()
        if name == "loss":
            return self.loss(*copies)
        return scalar(repr(name), self.functions[name](*copies))

    def metrics(self, outputs: Any, targets: Tensor) -> list[Tensor]:
        """Each metric, as a scalar. One that uses the model, or switches it, leaves no trace."""
        with no_grad(), thread_modes(evaluating=True):
            return [self.score(name, outputs, targets) for name in self.names[1:]]


def detached(outputs: Any) -> Any:
    """A copy of a model's outputs, with no graph."""
    return trees.map_leaves(lambda out: out.detach() if isinstance(out, Tensor) else out, outputs)


def scalar(name: str, score: Any) -> Tensor:
    """A score as a real tensor with no axes."""
    if score is None:
        raise TypeError(f"{name} returned None; it must return one number")
    value = as_tensor(score)
    if value.size != 1:
        raise ValueError(f"{name} must be one number, but has shape {value.shape}; take its mean")
    if value.dtype.kind == "c":
        raise TypeError(f"{name} must be a real number, but is complex; take its abs() or .real")
    return value.reshape(()) if value.ndim else value
