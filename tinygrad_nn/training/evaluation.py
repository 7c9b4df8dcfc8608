"""Running a model on a whole data set, with dropout off and no graph kept."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from numpy.typing import NDArray

from ..autograd.modes import no_grad
from ..autograd.tensor import Tensor, as_tensor
from ..nn import Module
from ..nn.checks import whole
from ..nn.module import evaluating
from .dataset import Reader
from .forward import Joined, outputs_of
from .metrics import Accuracy, Metrics, Score, share_of
from .scorer import Scorer
from .threads import in_own_context, taking_turns

BATCH_SIZE = 256


@in_own_context
def predict(model: Module, x: Any, *, batch_size: int = BATCH_SIZE) -> NDArray[Any]:
    """The model's outputs for every row of `x`, in eval mode, a batch at a time."""
    rows, batches = Reader(model).batches(x, whole("batch_size", batch_size))
    joined = Joined(rows)
    with taking_turns(model.parameters()), evaluating(model), no_grad():
        for batch in batches:
            joined.add(_outputs(model, batch), len(batch))
    return joined.take()


@in_own_context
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
    reader = Reader(model)
    rows, batches = reader.batches(x, whole("batch_size", batch_size))
    targets = reader.targets(y, rows)
    return scores_of(model, Scorer(loss, metrics, targets), batches, targets)


def scores_of(
    model: Module, scorer: Scorer, batches: Iterable[Tensor], y: Tensor
) -> dict[str, float]:
    """Every score. A user's own is given all the outputs at once, since it may not be a mean."""
    shares = {name: share_of(function, len(y)) for name, function in scorer.functions.items()}
    totals, counts = dict.fromkeys(shares, 0.0), dict.fromkeys(shares, 0.0)
    joined, start = Joined(len(y)), 0
    with taking_turns(model.parameters()), evaluating(model), no_grad():
        for batch in batches:
            outputs = _outputs(model, batch)
            if len(batch) == len(y):
                return {name: float(scorer.score(name, outputs, y).item()) for name in shares}
            targets, start = y[start : start + len(batch)], start + len(batch)
            if not all(shares.values()):
                joined.add(outputs, len(batch))
            for name, share in shares.items():
                if share and (count := share(outputs.shape[1:], targets)) != 0:
                    total = scorer.score(name, outputs, targets).item() * (count or 1)
                    # Hits are counted exactly, or `patience` would take rounding for a gain.
                    is_count = isinstance(scorer.functions[name], Accuracy)
                    totals[name] += round(total) if is_count else total
                    counts[name] = 1 if count is None else counts[name] + count
        if not all(shares.values()):  # otherwise the last batch shows why nothing counted
            outputs, targets = as_tensor(joined.take()), y
        return {
            name: totals[name] / count
            if count
            else float(scorer.score(name, outputs, targets).item())
            for name, count in counts.items()
        }


def _outputs(model: Module, x: Tensor) -> Tensor:
    outputs = outputs_of(model, x)
    if not isinstance(outputs, Tensor) or not outputs.ndim:
        raise TypeError(f"the model must return one tensor of rows, not {outputs!r:.80}")
    return outputs
