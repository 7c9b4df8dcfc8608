"""Running a model on a whole data set, with dropout off and no graph kept."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numpy.typing import NDArray

from .. import maths
from ..autograd.modes import no_grad
from ..autograd.tensor import Tensor, as_tensor
from ..nn import Module
from ..nn import functional as F
from ..nn.checks import whole
from ..nn.module import keeping_modes
from . import padding
from .dataset import Dataset, dataset, inputs
from .metrics import Metrics, Score, loss_function, metric_functions, plain_loss

BATCH_SIZE = 256


def predict(model: Module, x: Any, *, batch_size: int = BATCH_SIZE) -> NDArray[Any]:
    """The model's outputs for every row of `x`, in eval mode, a batch at a time."""
    return _outputs(model, inputs(model, x), whole("batch_size", batch_size)).numpy()


def evaluate(
    model: Module,
    x: Any,
    y: Any,
    loss: str | Score,
    *,
    metrics: Metrics = (),
    batch_size: int = BATCH_SIZE,
) -> dict[str, float]:
    """The loss and the metrics over all the rows, in eval mode. The arguments are `fit`'s."""
    data = dataset(model, x, y)
    return Scorer(loss, metrics, data.y).evaluate(model, data, whole("batch_size", batch_size))


class Scorer:
    """A loss and some metrics, for targets like `y`."""

    def __init__(self, loss: str | Score, metrics: Metrics, y: Tensor) -> None:
        self._loss = loss_function(loss)
        self._metrics = metric_functions(metrics, self._loss, y)
        self.names = ["loss", *self._metrics]

    def allows_padding(self, model: Module) -> bool:
        """Whether rows can be added to a batch, and left out of the scores by `counted`."""
        return not self._metrics and padding.is_harmless(model, self._loss)

    def loss(self, outputs: Any, targets: Tensor, counted: Tensor | None = None) -> Tensor:
        """The loss of every row, or of those that are `counted`, as a scalar."""
        if self._loss_needs_rows and targets.ndim == 1:
            targets = targets.reshape(-1, 1)
        if counted is not None:
            return padding.mean_of_rows(self._loss(outputs, targets, reduction="none"), counted)
        return _scalar("the loss", self._loss(outputs, targets))

    @property
    def _loss_needs_rows(self) -> bool:
        """The quadratic cost would take two flat vectors for a single sample."""
        return plain_loss(self._loss) is F.quadratic_cost

    def metrics(self, outputs: Any, targets: Tensor) -> list[Tensor]:
        """Each metric, as a scalar."""
        if not self._metrics:
            return []
        with no_grad():
            return [_scalar(repr(name), f(outputs, targets)) for name, f in self._metrics.items()]

    def evaluate(self, model: Module, data: Dataset, batch_size: int) -> dict[str, float]:
        """Every score, taken once over all the outputs: not every metric is a mean of batches."""
        outputs = _outputs(model, data.x, batch_size)
        with no_grad():
            scores = [self.loss(outputs, data.y), *self.metrics(outputs, data.y)]
        return {name: float(score.item()) for name, score in zip(self.names, scores, strict=True)}


@contextmanager
def in_mode(model: Module, training: bool) -> Iterator[None]:
    """Put the model in a mode for a block, and then give each module its own mode back."""
    with keeping_modes(model.modules()):
        # A model that is training may have parts that were put in eval mode on purpose.
        if not (training and model.training):
            model.train(training)
        yield


def _outputs(model: Module, x: Tensor, batch_size: int) -> Tensor:
    with in_mode(model, training=False), no_grad():
        parts = [model(x[start : start + batch_size]) for start in range(0, len(x), batch_size)]
    if not isinstance(parts[0], Tensor) or not parts[0].ndim:
        raise TypeError(f"the model must return one tensor of rows, not {parts[0]!r:.80}")
    return parts[0] if len(parts) == 1 else maths.concatenate(parts)


def _scalar(name: str, score: Any) -> Tensor:
    if score is None:
        raise TypeError(f"{name} returned None; it must return one number")
    value = as_tensor(score)
    if value.size != 1:
        raise ValueError(f"{name} must be one number, but has shape {value.shape}; take its mean")
    return value.reshape(()) if value.ndim else value
