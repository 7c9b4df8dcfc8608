"""Training steps in compiled code.

The data, the order of the rows, a cursor and a log of the scores are all tensors. So a step takes
no arguments, and compiled code can run thousands in a row without coming back to Python.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from ..autograd.tensor import Tensor, wrap
from .batches import Batches
from .compiling import Allowance, Hastened
from .dataset import Dataset
from .learner import Learner

_NOTHING = np.empty(0)


class NativeSteps:
    """Takes up to `capacity` steps at a time, on any data that is cut into batches like these."""

    def __init__(
        self, learner: Learner, batches: Batches, capacity: int, allowance: Allowance | None
    ) -> None:
        self.capacity, self._per_epoch, self._allowance = capacity, batches.per_epoch, allowance
        self._data = Dataset(wrap(_NOTHING), wrap(_NOTHING))  # lent for each chunk
        self._order = None if batches.whole else wrap(np.zeros((capacity, batches.size), np.intp))
        self._cursor = Tensor(0)
        self._logs = [Tensor(np.zeros(capacity)) for _ in learner.scorer.names]
        self.pads = pads = batches.has_short and learner.allows_padding
        step = functools.partial(_step, learner, self._data, self._order, self._cursor, self._logs)
        steps = {"step": step(pads=pads)}
        if batches.has_short and not pads:
            steps["short step"] = step(size=batches.last_size)
        state = functools.partial(_state, learner, self._cursor, *self._logs)
        self._steps = [Hastened(step, allowance, name, state) for name, step in steps.items()]

    @property
    def has_given_up(self) -> bool:
        """Whether the step has been found not to compile."""
        return any(step.has_given_up for step in self._steps)

    def take(self, data: Dataset, order: NDArray[np.intp], done: int) -> NDArray[np.float64]:
        """A row of steps for each score, after the run's first `done`. Giving up ends it early."""
        if self._order is not None:
            self._order._value[: len(order)] = order  # no graph or other tensor holds this array
        self._cursor.data = 0
        try:
            for ours, lent in zip(self._data, data, strict=True):
                ours._value = lent._value
            self._repeat(done, done + len(order))
        finally:
            self._data.x._value = self._data.y._value = _NOTHING
        return np.array([log._value[: self._cursor._value] for log in self._logs])

    def _repeat(self, step: int, end: int) -> None:
        if len(self._steps) == 1:
            self._steps[0].repeat(end - step)
            return
        while step < end:
            if self._allowance is not None:
                self._allowance.step = step
            full = min(self._per_epoch - 1 - step % self._per_epoch, end - step)
            if not self._steps[not full].repeat(full or 1):
                return
            step += full or 1


def _state(learner: Learner, *others: Tensor) -> list[Tensor]:
    return [*learner.state(), *others]


def _step(
    learn: Learner,
    data: Dataset,
    order: Tensor | None,
    cursor: Tensor,
    logs: list[Tensor],
    size: int | None = None,
    pads: bool = False,
) -> Callable[[], None]:
    """A step on a batch, or its first `size` rows. It holds little, as tn.jit guards all that."""
    x, y = data

    def step() -> None:
        if order is None:
            scores = learn(x.detach(), y.detach())
        else:
            rows = order[cursor] if size is None else order[cursor][:size]
            scores = learn(x[rows], y[rows], rows >= 0 if pads else None)
        for log, score in zip(logs, scores, strict=True):
            log[cursor] = score.astype(np.float64)
        cursor.data = cursor + 1

    return step
