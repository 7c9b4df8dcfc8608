"""`fit`, the training loop."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np

from .. import optim
from ..autograd.tensor import Tensor
from ..nn import Module
from ..nn.checks import number, one_of, whole
from ..nn.columns import Columns
from ..nn.modes import thread_modes
from ..nn.named_losses import Score
from ..optim.lr_scheduler import LRScheduler, ReduceLROnPlateau
from .batches import LastBatch, as_asked
from .bookmark import Bookmark
from .compiling import Jit
from .dataset import batches_of, with_validation
from .evaluation import BATCH_SIZE, Evaluator, predict
from .history import History
from .learner import Learner
from .leftovers import leftovers_for
from .metrics import Metrics
from .patience import Patience
from .progress import Progress
from .scheduling import by_batch, check_direction
from .scorer import Scorer
from .stepper import Stepper
from .threads import in_own_context

_HIGHER_IS_BETTER = {"loss": False, "mae": False, "mse": False, "accuracy": True}


@in_own_context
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
    jit: Jit = "auto",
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
        monitor: The score that `patience` and a `ReduceLROnPlateau` watch: "val_loss" if there
            is one, or else "loss".
        maximize: Whether a higher score is better. Needed only for a metric of your own.
        restore_best: With `patience`, end with the model and optimizer of the best epoch.
        schedule: A learning-rate schedule, stepped after each epoch; a `OneCycleLR`, each batch.
        clip_norm: Scale each step's gradient down to at most this norm.
        callback: Called with the history after each epoch. Returning True stops the run.
        history: A history to add to. It keeps the finished epochs if the run is cut short. If
            the model is where that history left it, the run is resumed.
        progress: Whether to show a bar. By default, only in a terminal or a notebook.
        jit: Whether to compile the step, and run many at a time in native code. "auto" does so
            once the run is long enough, if the step can be compiled and has no side effects.
    """
    columns = Columns.of(model).after_training(x, y)
    data, held_out = with_validation(model, columns, x, y, validation)
    scorer = Scorer(loss, metrics, data.y)
    names = scorer.names + ([] if held_out is None else [f"val_{name}" for name in scorer.names])
    monitor, maximize = _monitored(names, monitor, maximize, patience, schedule)
    stopper = None if patience is None else _stopper(patience, monitor, maximize, min_delta)
    chosen = _optimizer(model, optimizer, schedule)
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function of the history, not {callback!r:.60}")
    batches = as_asked(len(data.x), batch_size, shuffle, last_batch)
    left = epochs = whole("epochs", epochs, least=0)
    each_batch = by_batch(schedule, epochs, batches.per_epoch)
    each_epoch = None if each_batch else schedule
    given, history = history, _to_extend(history, names, callback is not None)
    if held_out is not None and held_out.x.shape[1:] != data.x.shape[1:]:
        predict(model, held_out.x[:1])  # if the model refuses that shape, let it do so now
    # Python has nothing to do between epochs, unless it must look at the model.
    keeps_best = stopper is not None and restore_best
    pauses = keeps_best or any(hook is not None for hook in (held_out, each_epoch, callback))
    span = 1 if pauses else max(min(epochs, patience or epochs), 1)

    settings = optimizer, each_batch, clip_norm, jit
    kept = leftovers_for(given, model, scorer, data, batches, *settings)
    if optimizer is None and kept.optimizer is not None:  # the compiled step holds that one
        kept.optimizer.load_state_dict(chosen.state_dict())
        chosen = kept.optimizer
    learner = Learner(model, scorer, chosen, clip_norm, each_batch)
    kept.evaluator = evaluator = kept.evaluator or Evaluator(model, scorer, jit, kept.allowance)
    earlier = history.epochs  # these count, so that a resumed run compiles where a whole one does
    columns.keep_with(model)

    def state() -> list[Tensor]:
        scheduled = each_epoch.buffers() if isinstance(each_epoch, LRScheduler) else []
        return learner.state() + scheduled

    if stopper is not None:
        watched = held_out if held_out is not None and stopper.validates else data
        stopper.watch(scorer.loss_name, watched, state if restore_best else None, batches.per_epoch)
    own = chosen if optimizer is None else None
    bookmark = Bookmark(learner.parameters, own, shuffle, stopper, kept.allowance)

    with (
        _training(model) as keep_training,
        bookmark.kept_in(history),
        closing(Progress(progress, epochs, batches)) as bar,
    ):
        stepper = Stepper(learner, data, batches, span, jit, earlier, kept.allowance, kept.native)
        while left and not history.stopped_early:
            if stopper is not None and not stepper.done % batches.per_epoch:
                stopper.begin_epoch()
            scores = stepper.run(left if stopper is None else min(left, stopper.epochs_left))
            finished = dict(zip(scorer.names, scores, strict=True))
            if scores[0] and held_out is not None:
                inputs = batches_of(held_out.x, max(batches.size, BATCH_SIZE))
                held = evaluator.scores(inputs, held_out.y, earlier + epochs - left + 1)
                finished |= {f"val_{name}": [score] for name, score in held.items()}
            history.extend(finished)
            bar.update(stepper.done, history)
            if not scores[0]:
                continue
            left -= len(scores[0])
            if isinstance(each_epoch, ReduceLROnPlateau):
                each_epoch.step(finished[monitor][-1])
            elif each_epoch is not None:
                each_epoch.step()
            if stopper is not None:
                stopper.end_epochs(finished[stopper.monitor], history)
            wants_to_stop = callback is not None and _is_true(callback(history))
            history.stopped_early = wants_to_stop or not (stopper is None or stopper.epochs_left)
            if pauses:
                keep_training()
            if callback is not None:
                stepper.follow_model()
        if stopper is not None:
            stopper.finish()
    if stepper.done > stepper.eager_steps:
        kept.native, kept.optimizer = stepper.native, chosen
    return history


@contextmanager
def _training(model: Module) -> Iterator[Callable[[], None]]:
    """Training mode for a block. It gives a function that undoes a `model.eval()`."""

    def modes() -> list[bool]:
        return [module.training for module in modules]

    def put_back(earlier: list[bool]) -> None:
        if model.training != earlier[0]:
            model.train(earlier[0])  # a subclass may switch more than modes
        for module, mode in zip(modules, earlier, strict=True):
            if module.training != mode:
                module.training = mode

    def keep_training() -> None:
        if not model.training:
            put_back(wanted)
        wanted[:] = modes()

    with thread_modes(evaluating=False):
        modules = model.modules()
        given = modes()
        try:
            # A model that is training may have parts that were put in eval mode on purpose.
            if not model.training:
                model.train()
            wanted = modes()
            yield keep_training
        finally:
            put_back(given)


def _is_true(answer: Any) -> bool:
    """Only True stops a run, not whatever a lambda happens to return."""
    return answer is True or (getattr(answer, "dtype", None) == np.bool_ and bool(answer))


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


def _monitored(
    names: list[str], monitor: str | None, maximize: bool | None, limit: int | None, schedule: Any
) -> tuple[str, bool | None]:
    """The score to watch, and whether higher is better, if that is known."""
    has_plateau = isinstance(schedule, ReduceLROnPlateau)
    if monitor is not None and limit is None and not has_plateau:
        raise ValueError("monitor names the score that patience watches; set patience too")
    monitor = one_of("monitor", monitor or ("val_loss" if "val_loss" in names else "loss"), names)
    if maximize is None:
        maximize = _HIGHER_IS_BETTER.get(monitor.removeprefix("val_"))
    if has_plateau:
        check_direction(schedule, monitor, maximize)
    return monitor, maximize


def _stopper(limit: int, monitor: str, maximize: bool | None, least: float) -> Patience:
    if maximize is None:
        raise ValueError(f"say if a higher {monitor!r} is better, with maximize=True or False")
    return Patience(monitor, whole("patience", limit), number("min_delta", least), maximize)


def _to_extend(history: History | None, names: list[str], has_callback: bool) -> History:
    if history is None:
        history = History()
    if not isinstance(history, History):
        raise TypeError(f"history must be a tn.History, not a {type(history).__name__}")
    # A callback may add scores of its own.
    ours = {name for name in history if not has_callback or name in names or name[:4] == "val_"}
    if history and ours != set(names):
        raise ValueError(f"the history records {list(history)}, but this run records {names}")
    history.extend({name: [] for name in names})
    return history
