"""The record of a run, and when to end it early."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


class History(dict[str, list[float]]):
    """One value per epoch under "loss", each metric's name, and "val_" plus each of those."""

    best_epoch: int | None = None  # with `patience`, the index of the epoch that scored best
    stopped_early = False

    @property
    def epochs(self) -> int:
        """How many epochs are recorded."""
        return len(self.get("loss", ()))

    @property
    def last(self) -> dict[str, float]:
        """The latest epoch's values."""
        return {name: values[-1] for name, values in self.items() if values}

    def extend(self, values: Mapping[str, Sequence[float]]) -> None:
        """Record some more epochs."""
        for name, more in values.items():
            self.setdefault(name, []).extend(more)

    def plot(self, **options: Any) -> Any:
        """Draw the curves with `tn.plot.history`."""
        from ..viz import plot

        return plot.history(self, **options)

    def __repr__(self) -> str:
        values = "".join(f", {name}={value:.4g}" for name, value in self.last.items())
        return f"History(epochs={self.epochs}{values})"


class EpochMeans:
    """Turns the scores of steps into the means of epochs, whose batches have these `shares`."""

    def __init__(self, shares: NDArray[np.float64]) -> None:
        self._shares = shares
        self._waiting: list[NDArray[np.float64]] = []
        self._steps = 0

    def add(self, scores: NDArray[np.float64]) -> list[list[float]]:
        """Take a row of steps for each score. Return a row of the epochs that they complete."""
        self._waiting.append(scores)
        epochs, self._steps = divmod(self._steps + scores.shape[1], len(self._shares))
        if not epochs:
            return [[] for _ in scores]
        steps, end = np.hstack(self._waiting), epochs * len(self._shares)
        self._waiting = [steps[:, end:]]
        with np.errstate(all="ignore"):  # a metric may be NaN or infinite
            weighted = steps[:, :end].reshape(len(steps), epochs, -1) * self._shares
            return weighted.sum(axis=2).tolist()  # type: ignore[no-any-return]


class Patience:
    """Watches a score, and runs out after `limit` epochs in a row that gain at most `min_delta`."""

    def __init__(self, monitor: str, limit: int, min_delta: float, maximize: bool) -> None:
        self.epochs_left = limit  # if none of them gains
        self._monitor = monitor
        self._limit = limit
        self._min_delta = min_delta
        self._sign = -1 if maximize else 1
        self._lowest = math.inf

    def finds_best(self, history: History, new: int) -> bool:
        """Take note of the `new` latest epochs, and say whether one is the best so far."""
        scores, lowest_before = history[self._monitor], self._lowest
        for epoch in range(len(scores) - new, len(scores)):
            score = self._sign * scores[epoch]
            has_gained = score < self._lowest - self._min_delta  # never true of NaN
            self.epochs_left = self._limit if has_gained else self.epochs_left - 1
            if score < self._lowest:
                self._lowest, history.best_epoch = score, epoch
        return self._lowest < lowest_before
