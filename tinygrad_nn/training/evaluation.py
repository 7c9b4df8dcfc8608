"""Running a model on a whole data set, with dropout off and no graph kept."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from typing import Any

from numpy.typing import NDArray

from ..autograd.modes import no_grad
from ..autograd.tensor import Tensor, as_tensor
from ..nn import Module
from ..nn.checks import whole
from ..nn.hidden import allowing_hidden
from ..nn.module import evaluating
from ..nn.named_losses import Score
from .compiling import Allowance, Hastened, Jit, calls_to_repay
from .dataset import Reader
from .forward import Joined, outputs_of
from .metrics import Accuracy, Metrics, share_of
from .scorer import Scorer
from .threads import in_own_context, taking_turns

BATCH_SIZE = 256


@in_own_context
@allowing_hidden()
def predict(
    model: Module, x: Any, *, batch_size: int = BATCH_SIZE, jit: Jit = "auto"
) -> NDArray[Any]:
    """The model's outputs for every row of `x`, in eval mode, a batch at a time."""
    rows, batches = Reader(model).batches(x, whole("batch_size", batch_size))
    return Evaluator(model, None, jit).outputs(batches, rows)


@in_own_context
@allowing_hidden()
def evaluate(
    model: Module,
    x: Any,
    y: Any,
    loss: str | Score,
    *,
    metrics: Metrics = (),
    batch_size: int = BATCH_SIZE,
    jit: Jit = "auto",
) -> dict[str, float]:
    """The loss and the metrics over all the rows, in eval mode. The arguments are `fit`'s."""
    reader = Reader(model)
    rows, batches = reader.batches(x, whole("batch_size", batch_size))
    targets = reader.targets(y, rows)
    return Evaluator(model, Scorer(loss, metrics, targets), jit).scores(batches, targets)


class Evaluator:
    """Finds a model's outputs or scores. `passes` is how often the job goes over the same rows.

    Given a fit's `allowance`, even `jit=True` runs eagerly what cannot be compiled.
    """

    def __init__(
        self, model: Module, scorer: Scorer | None, jit: Jit, allowance: Allowance | None = None
    ) -> None:
        self._model, self._jit = model, jit
        if allowance is None and calls_to_repay(jit, 0):
            allowance = Allowance()
        self._forward = Hastened(functools.partial(_outputs, model), allowance, "forward")
        self._functions, self._scores = {}, {}
        if scorer is not None:
            self._functions = scorer.functions
            for name in scorer.names:
                score = functools.partial(scorer.score, name)
                self._scores[name] = Hastened(score, allowance, f"val_{name}")

    def outputs(self, batches: Iterable[Tensor], rows: int, passes: int = 1) -> NDArray[Any]:
        """The outputs for these batches, which have this many rows in all."""
        joined = Joined(rows)
        with taking_turns(self._model.parameters()), evaluating(self._model), no_grad():
            for batch, repays in self._judged(batches, rows, passes):
                joined.add(self._call(self._forward, repays, batch), len(batch))
        return joined.take()

    def scores(self, batches: Iterable[Tensor], y: Tensor, passes: int = 1) -> dict[str, float]:
        """Every score. A user's own gets all the outputs at once, since it may not be a mean."""

        def score(name: str) -> float:
            return float(self._call(self._scores[name], repays, outputs, targets).item())

        shares = {name: share_of(function, len(y)) for name, function in self._functions.items()}
        totals, counts = dict.fromkeys(shares, 0.0), dict.fromkeys(shares, 0.0)
        joined, start = Joined(len(y)), 0
        with taking_turns(self._model.parameters()), evaluating(self._model), no_grad():
            for batch, repays in self._judged(batches, len(y), passes):
                outputs = self._call(self._forward, repays, batch)
                targets, start = y[start : start + len(batch)].detach(), start + len(batch)
                if len(batch) == len(y):
                    return {name: score(name) for name in shares}
                if not all(shares.values()):
                    joined.add(outputs, len(batch))
                for name, share in shares.items():
                    if share and (count := share(outputs.shape[1:], targets)) != 0:
                        total = score(name) * (count or 1)
                        # Hits are counted exactly, or `patience` would take rounding for a gain.
                        is_count = isinstance(self._functions[name], Accuracy)
                        totals[name] += round(total) if is_count else total
                        counts[name] = 1 if count is None else counts[name] + count
            if not all(shares.values()):  # otherwise the last batch shows why nothing counted
                outputs, targets = as_tensor(joined.take()), y
                repays = passes >= calls_to_repay(self._jit, outputs.size, with_gradient=False)
            return {name: totals[name] / n if n else score(name) for name, n in counts.items()}

    def _judged(
        self, batches: Iterable[Tensor], rows: int, passes: int
    ) -> Iterator[tuple[Tensor, bool]]:
        """Each batch, and whether the job has enough of its size to repay compiling."""
        size = 0
        for batch in batches:
            size = size or len(batch)
            calls = passes * (rows // size if len(batch) == size else 1)
            yield batch, calls >= calls_to_repay(self._jit, batch.size, with_gradient=False)

    def _call(self, function: Hastened, is_compiled: bool, *args: Tensor) -> Any:
        return function(*args) if is_compiled else function.plain(*args)


def _outputs(model: Module, x: Tensor) -> Tensor:
    outputs = outputs_of(model, x)
    if not isinstance(outputs, Tensor) or not outputs.ndim:
        raise TypeError(f"the model must return one tensor of rows, not {outputs!r:.80}")
    return outputs
