"""Ending a run early, and going back to its best epoch."""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from ..autograd.tensor import Tensor, as_tensor
from .dataset import Dataset
from .history import History
from .values import checksum, set_all

Values: TypeAlias = dict[Tensor, Tensor]


class Patience:
    """Watches a score, and runs out after `limit` epochs in a row that gain at most `min_delta`."""

    def __init__(self, monitor: str, limit: int, min_delta: float, maximize: bool) -> None:
        self.monitor, self.validates = monitor, monitor.startswith("val_")
        self.best_epoch: int | None = None
        self._limit = limit
        self._min_delta = min_delta
        self._sign = -1 if maximize else 1
        self._lowest = math.inf
        self._idle = 0  # epochs since the last gain
        self._is_spent = False
        self._task: list[Any] = []
        self._state: Callable[[], list[Tensor]] = list
        self._scores_start = False
        self._start: Values = {}
        self._best: Values = {}
        self._latest: Values = {}  # where the run was before it went back to the best

    def watch(
        self, loss: str, data: Dataset, state: Callable[[], list[Tensor]] | None, steps: int
    ) -> None:
        """The score is taken on `data`, in epochs of this many `steps`. Keep the best `state`."""
        self._task = [self.monitor, self._sign, loss, checksum(data)]
        self._state = state or list
        # A training score is taken before its update. With one step, those weights had it.
        self._scores_start = steps == 1 and not self.validates

    @property
    def epochs_left(self) -> int:
        """How many more epochs will run, if none of them gains."""
        return max(self._limit - self._idle, 0)

    def begin_epoch(self) -> None:
        """Take note of where an epoch starts."""
        if self._scores_start:
            self._start = self._values()

    def end_epochs(self, scores: Sequence[float], history: History) -> None:
        """Take note of the scores of the history's latest epochs."""
        for epoch, given in enumerate(scores, history.epochs - len(scores)):
            score = self._sign * given
            has_gained = score < self._lowest - self._min_delta  # never true of NaN
            self._idle = 0 if has_gained else self._idle + 1
            if score < self._lowest:
                self._lowest, self.best_epoch = score, epoch
                self._best = self._start if self._scores_start else self._values()
        history.best_epoch = self.best_epoch

    def finish(self) -> None:
        """Go back to the best epoch."""
        self._is_spent = not self.epochs_left
        if self._best:
            self._latest = self._values()
            set_all(self._best)

    def state_dict(self) -> dict[str, Any]:
        """What `resume` needs. A run that this has ended is over, and the next starts afresh."""
        if self._is_spent:
            return {}
        best, latest = (
            [values.get(tensor, tensor).detach() for tensor in self._state() if values]
            for values in (self._best, self._latest)
        )
        progress = [self._lowest, self._idle, self.best_epoch]
        return {"task": self._identity(), "progress": progress, "best": best, "latest": latest}

    def resume(self, saved: Mapping[str, Any]) -> None:
        """Carry on from a `state_dict()`, if its scores can be compared with this run's."""
        if saved.get("task") != self._identity():
            return
        self._lowest, self._idle, self.best_epoch = saved["progress"]
        self._best, latest = (
            dict(zip(self._state(), map(as_tensor, saved[key]), strict=False))
            for key in ("best", "latest")
        )
        if latest and checksum(self._best) == checksum(self._best.values()):
            set_all(latest)  # nothing has been changed since `finish`, so undo it

    def _identity(self) -> list[Any]:
        return [*self._task, zlib.crc32(repr([t.shape for t in self._state()]).encode())]

    def _values(self) -> Values:
        return {tensor: tensor.detach() for tensor in self._state()}
