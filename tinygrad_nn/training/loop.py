"""`fit`, the training loop."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing
from typing import Any

import numpy as np

from .. import optim
from ..autograd import ops
from ..nn import Module
from ..nn.checks import number, one_of, whole
from ..optim.lr_scheduler import LRScheduler
from .batches import Batches, LastBatch
from .dataset import with_validation
from .evaluation import BATCH_SIZE, Scorer, in_mode, predict
from .history import History, Patience
from .learner import Learner
from .metrics import Metrics, Score
from .progress import Progress
from .snapshot import Snapshot
from .stepper import Stepper

_HIGHER_IS_BETTER = {"loss": False, "mae": False, "mse": False, "accuracy": True}


def fit(
    model: Module,
    x: Any,
    y: Any,
    loss: str | Score,
    optimizer: optim.Optimizer | None = None,
    *,
    epochs: int = 10,
    batch_size: int | None = 32,
    shuffle: bool | np.random.Generator = True,
    last_batch: LastBatch = "short",
    validation: Any = None,
    metrics: Metrics = (),
    patience: int | None = None,
    monitor: str | None = None,
    maximize: bool | None = None,
    min_delta: float = 0.0,
    restore_best: bool = True,
    schedule: Any = None,
    clip_norm: float | None = None,
    callback: Callable[[History], Any] | None = None,
    history: History | None = None,
    progress: bool | None = None,
    jit: bool = False,
) -> History:
    """Train `model` on mini-batches of `x` and `y`, and return the scores of each epoch.

    On divergence, Ctrl-C or any other error, the model and the optimizer are left at a whole
    step with finite values. After `tn.seed`, a run is repeatable.

    Args:
        x, y: Arrays, lists, DataFrames or tensors, with one sample per row.
        loss: A function of (outputs, targets), or a name such as "cross_entropy" or "mse".
        optimizer: Adam with its default settings, if None.
        batch_size: Rows per step. None is all of them.
        shuffle: Whether each epoch takes a new order, or a NumPy generator to draw it from.
        last_batch: Rows left over make a "short" batch; or "drop" them; or "fill" their batch
            with the epoch's first rows.
        validation: A pair (x, y) to score after each epoch, or a fraction of rows to hold out.
        metrics: "accuracy", "mae", "mse" or functions like `loss`, in a list or a dict by name.
        patience: Stop after this many epochs in a row that gain at most `min_delta`.
        monitor: The score that `patience` watches: "val_loss" if there is one, or else "loss".
        maximize: Whether a higher score is better. Needed only for a metric of your own.
        restore_best: With `patience`, end with the model and optimizer of the best epoch.
        schedule: A learning-rate schedule, stepped after each epoch.
        clip_norm: Scale each step's gradient down to at most this norm.
        callback: Called with the history after each epoch. Returning True stops the run.
        history: A history to add to. It keeps the finished epochs if the run is cut short.
        progress: Whether to show a bar. By default, only in a terminal or a notebook.
        jit: Compile the step, and run many at a time in native code.
    """
    data, held_out = with_validation(model, x, y, validation)
    scorer = Scorer(loss, metrics, data.y)
    names = scorer.names + ([] if held_out is None else [f"val_{name}" for name in scorer.names])
    stopper = _stopper(names, patience, monitor, maximize, min_delta)
    learner = Learner(model, scorer, _optimizer(model, optimizer, schedule), clip_norm)
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function of the history, not {callback!r:.60}")
    size = len(data.x) if batch_size is None else whole("batch_size", batch_size)
    batches = Batches(len(data.x), size, last_batch, _shuffler(shuffle))
    epochs = whole("epochs", epochs, least=0)
    history = _to_extend(history, names)
    end = history.epochs + epochs
    if held_out is not None and held_out.x.shape[1:] != data.x.shape[1:]:
        predict(model, held_out.x[:1])  # if the model refuses that shape, let it do so now
    keeps_best, best = stopper is not None and restore_best, None
    state = learner.state + (schedule.buffers() if isinstance(schedule, LRScheduler) else [])
    # Python has nothing to do between epochs, unless it must look at the model.
    pauses = keeps_best or any(hook is not None for hook in (held_out, schedule, callback))
    span = 1 if pauses else max(min(epochs, patience or epochs), 1)

    with in_mode(model, training=True), closing(Progress(progress, epochs, batches)) as bar:
        stepper = Stepper(learner, data, batches, span, jit)
        while (left := end - history.epochs) > 0 and not history.stopped_early:
            scores = stepper.run(left if stopper is None else min(left, stopper.epochs_left))
            finished = dict(zip(scorer.names, scores, strict=True))
            if scores[0] and held_out is not None:
                held = scorer.evaluate(model, held_out, max(batches.size, BATCH_SIZE))
                finished |= {f"val_{name}": [score] for name, score in held.items()}
            history.extend(finished)
            bar.update(stepper.done, history)
            if not scores[0]:
                continue
            if schedule is not None:
                schedule.step()
            if stopper is not None and stopper.finds_best(history, len(scores[0])) and keeps_best:
                best = Snapshot(state)
            wants_to_stop = callback is not None and _is_true(callback(history))
            history.stopped_early = wants_to_stop or not (stopper is None or stopper.epochs_left)
    if best is not None:
        best.restore(random_state=False)
    return history


def _is_true(answer: Any) -> bool:
    """Only True stops a run, not whatever a lambda happens to return."""
    return answer is True or (getattr(answer, "dtype", None) == np.bool_ and bool(answer))


def _shuffler(shuffle: bool | np.random.Generator) -> np.random.Generator | None:
    if isinstance(shuffle, np.random.Generator):
        return shuffle
    if not isinstance(shuffle, bool | np.bool_):
        raise TypeError(f"shuffle is True, False or a numpy.random.Generator, not {shuffle!r:.60}")
    return ops.generator() if shuffle else None


def _optimizer(model: Module, optimizer: Any, schedule: Any) -> optim.Optimizer:
    if schedule is not None:
        if not hasattr(schedule, "step"):
            raise TypeError(f"a schedule needs a step() method, but this is {schedule!r:.60}")
        if getattr(schedule, "optimizer", optimizer) is not optimizer:
            raise ValueError("the schedule is of another optimizer; pass that one to fit too")
    if optimizer is None:
        return optim.Adam(model.parameters())
    if not isinstance(optimizer, optim.Optimizer):
        raise TypeError(
            "optimizer must be an optimizer such as optim.SGD(model.parameters(), lr=0.1), not "
            f"{optimizer!r:.60}"
        )
    return optimizer


def _stopper(
    names: list[str], limit: int | None, monitor: str | None, maximize: bool | None, least: float
) -> Patience | None:
    if limit is None:
        if monitor is not None:
            raise ValueError("monitor names the score that patience watches; set patience too")
        return None
    monitor = one_of("monitor", monitor or ("val_loss" if "val_loss" in names else "loss"), names)
    if maximize is None:
        maximize = _HIGHER_IS_BETTER.get(monitor.removeprefix("val_"))
    if maximize is None:
        raise ValueError(f"say if a higher {monitor!r} is better, with maximize=True or False")
    return Patience(monitor, whole("patience", limit), number("min_delta", least), maximize)


def _to_extend(history: History | None, names: list[str]) -> History:
    if history is None:
        history = History()
    if not isinstance(history, History):
        raise TypeError(f"history must be a tn.History, not a {type(history).__name__}")
    if history and set(history) != set(names):
        raise ValueError(f"the history records {list(history)}, but this run records {names}")
    history.extend({name: [] for name in names})
    history.best_epoch, history.stopped_early = None, False
    return history
