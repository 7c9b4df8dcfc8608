"""scikit-learn's objective, and its ways of minimising that: by batches, or with L-BFGS."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import closing
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .. import nn, optim
from ..autograd.ops import Array, astype
from ..autograd.tensor import Tensor
from ..nn.checks import number, whole
from ..nn.named_losses import Score
from ..optim.bundles import by_element
from ..optim.optimizer import Options, State
from .batches import Batches
from .compiling import Allowance
from .dataset import Dataset, Reader, batches_of
from .evaluation import Evaluator
from .learner import Learner
from .objective import Objective
from .progress import Progress
from .scorer import Scorer
from .stepper import Stepper
from .values import set_all

BaseMLP: TypeAlias = Any  # `estimator_base.py` is built on this file
PREDICTION_ROWS = 2048


class Problem(Scorer):
    """A net's loss on `x` and `y`, plus alpha · ‖weights‖² / 2 over the number of rows.

    The mean loss is multiplied by `slope` in the gradient, and by `height` in the value:
    scikit-learn descends the sum of several targets' squared errors, but reports their mean.
    """

    def __init__(
        self, model: nn.MLP, loss: Score, y: Tensor, alpha: float, slope: int, height: int
    ) -> None:
        super().__init__(loss, (), y)
        self.rows: int | None = None  # if not the batch's own
        self._weights = [layer.weight for layer in model.layers]
        self._alpha, self._slope, self._height = number("alpha", alpha), slope, height

    def loss(self, outputs: Any, targets: Tensor, counted: Tensor | None = None) -> Tensor:
        mean = super().loss(outputs, targets, counted)
        loss = mean if self._slope == 1 else mean * self._slope
        if self._height != self._slope:
            loss = mean.detach() * self._height + (loss - loss.detach())
        if not self._alpha:
            return loss
        rows = (self.rows or len(targets)) if counted is None else counted.astype(loss.dtype).sum()
        first, *others = [(weight * weight).sum() for weight in self._weights]
        penalty: Tensor = sum(others, first) * (self._alpha / 2 / rows)
        return loss + penalty


class _Adam(optim.Adam):
    """scikit-learn adds epsilon before it corrects the mean square, and PyTorch after."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        (group,) = self.param_groups
        for state in group.states:  # with one count, the corrections are compiled once
            state["step"] = group.states[0]["step"]

    @staticmethod
    @by_element
    def update(
        p: Array, g: Array, state: State, lr: Array, options: Options
    ) -> tuple[Array, State]:
        (beta1, beta2), step = options["betas"], state["step"] + 1
        mean = state["exp_avg"] * beta1 + g * (1 - beta1)
        square = state["exp_avg_sq"] * beta2 + g * g * (1 - beta2)
        size = lr * astype(np.sqrt(1 - beta2**step) / (1 - beta1**step), p.dtype)
        new = {"step": step, "exp_avg": mean, "exp_avg_sq": square}
        return p - mean * size / (np.sqrt(square) + options["eps"]), new


def minimize(
    estimator: BaseMLP, model: nn.MLP, x: Any, y: Any, loss: Score, slope: int, height: int
) -> bool:
    """Run L-BFGS, and say whether it converged."""

    def objective(height: int) -> Objective:
        problem = Problem(model, loss, data.y, estimator.alpha, slope, height)
        problem.rows = len(x)
        return Objective(model, data.x, data.y, problem, jit=estimator.jit)

    data, losses = Reader(model).dataset(x, y), []
    limits = {
        "maxiter": whole("max_iter", estimator.max_iter),
        "gtol": number("tol", estimator.tol),
    }
    # A line search needs the value whose gradient it is given.
    result = objective(slope).minimize(
        options=limits, callback=lambda intermediate_result: losses.append(intermediate_result.fun)
    )
    last = result.fun if height == slope else objective(height).value(result.x)
    estimator._record({"loss": [*map(float, losses[:-1]), float(last)]})
    estimator.n_iter_ = len(losses)
    return bool(result.success)


class Descent:
    """What lasts from one fit by batches to the next: the optimizer, and the stopping test."""

    def __init__(self, validates: bool) -> None:
        self.validates = validates
        self.optimizer: optim.Optimizer | None = None
        self.scores: list[float] = []  # on the rows held out
        self.lowest = math.inf  # the loss or, if it `validates`, minus the score
        self._idle = 0  # epochs since the last gain

    def run(
        self,
        estimator: BaseMLP,
        model: nn.MLP,
        problem: Problem,
        data: Dataset,
        random: np.random.RandomState,
        epochs: int,
    ) -> bool:
        """Train for at most this many epochs, and say whether the stopping test ended it."""
        tol, limit = number("tol", estimator.tol), estimator.n_iter_no_change
        limit = self._idle + epochs if limit == math.inf else whole("n_iter_no_change", limit)
        asked = 200 if estimator.batch_size == "auto" else whole("batch_size", estimator.batch_size)
        data, held = _split(estimator, data, random) if self.validates else (data, None)
        rows = len(data.x)
        shuffler = _shuffler(rows, random) if estimator.shuffle else None
        batches = Batches(rows, asked, "short", shuffler)
        self.optimizer = self.optimizer or _new_optimizer(estimator, model)
        learner = Learner(model, problem, self.optimizer)
        span = 1 if self.validates else min(epochs, limit + 1)
        allowance = Allowance()
        stepper = Stepper(learner, data, batches, span, estimator.jit, epochs - 1, allowance)
        evaluator = Evaluator(model, None, estimator.jit, allowance)

        history, done, has_stopped = estimator.history_, 0, False
        best: dict[Tensor, Tensor] = {}
        with closing(Progress(bool(estimator.verbose), epochs, batches)) as bar:
            while done < epochs and not has_stopped:
                (losses,) = stepper.run(min(epochs - done, max(limit + 1 - self._idle, 1)))
                finished, watched = {"loss": losses}, losses
                if losses and held is not None:
                    inputs = batches_of(held.x, PREDICTION_ROWS)
                    outputs = Tensor(evaluator.outputs(inputs, len(held.x), done + 1))
                    finished["val_loss"] = [Scorer.loss(problem, outputs, held.y.detach()).item()]
                    self.scores.append(estimator._score(outputs.numpy(), held.y.numpy()))
                    watched = [-self.scores[-1]]
                for epoch, value in enumerate(watched, history.epochs):
                    self._idle = self._idle + 1 if value > self.lowest - tol else 0
                    if value < self.lowest:
                        self.lowest, history.best_epoch = value, epoch
                        if self.validates:
                            best = {p: p.detach() for p in learner.parameters}
                if shuffler and batches.whole:
                    for _ in losses:  # one batch needs no order, but `random` may be shared
                        shuffler()
                if losses:
                    estimator._record(finished)
                    done, estimator.t_ = done + len(losses), estimator.t_ + rows * len(losses)
                    estimator.n_iter_, has_stopped = done, self._idle > limit
                bar.update(stepper.done, history)
        set_all(best)
        history.stopped_early = has_stopped
        return has_stopped


def _new_optimizer(estimator: BaseMLP, model: nn.MLP) -> optim.Optimizer:
    rate = number("learning_rate_init", estimator.learning_rate_init)
    if estimator.solver == "adam":
        betas = estimator.beta_1, estimator.beta_2
        return _Adam(model.parameters(), rate, betas, estimator.epsilon)
    momentum = number("momentum", estimator.momentum, most=1)
    nesterov = bool(estimator.nesterovs_momentum and momentum)
    return optim.SGD(model.parameters(), rate, momentum, nesterov=nesterov)


def _shuffler(rows: int, random: np.random.RandomState) -> Callable[[], NDArray[np.intp]]:
    """Each epoch's order is the last one's, shuffled, so a seed gives scikit-learn's batches."""
    order = np.arange(rows)

    def shuffled() -> NDArray[np.intp]:
        random.shuffle(order)
        return order

    return shuffled


def _split(
    estimator: BaseMLP, data: Dataset, random: np.random.RandomState
) -> tuple[Dataset, Dataset]:
    """The rows to train on, and those that early stopping watches."""
    from sklearn.model_selection import train_test_split

    rows, labels = np.arange(len(data.x)), estimator._strata(data.y.numpy())
    fraction = number("validation_fraction", estimator.validation_fraction, most=1)
    count = math.ceil(fraction * len(rows))
    if not 2 <= count <= len(rows) - (1 if labels is None else len(np.unique(labels))):
        raise ValueError(
            f"validation_fraction={fraction} holds out {count} of {len(rows)} rows, which leaves "
            "too few to validate on or to train on. Change it, or set early_stopping=False"
        )
    try:
        kept, held = train_test_split(rows, test_size=count, random_state=random, stratify=labels)
    except ValueError:  # some class cannot be on both sides, so just keep a row of each
        rows = random.permutation(rows)
        firsts = np.unique(np.asarray(labels)[rows], return_index=True)[1]
        held = np.delete(rows, firsts)[:count]
        kept = np.setdiff1d(rows, held)
    return Dataset(data.x[kept], data.y[kept]), Dataset(data.x[held], data.y[held])
