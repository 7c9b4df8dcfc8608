"""The record of a run."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_RUN = "tinygrad_nn.run"  # in a state dict, the one key that is not a score


class History(dict[str, list[float]]):
    """One value per epoch under "loss", each metric's name, and "val_" plus each of those.

    It also keeps what `fit` needs to resume the run. `History(state)` takes a `state_dict()`.
    """

    best_epoch: int | None = None  # with `patience`, the index of the epoch that scored best
    stopped_early = False
    _bookmark: Any = None  # a dict or, while `fit` runs, the function that makes it
    _leftovers: Any = None  # compiled code, which no copy takes

    def __init__(self, state: Any = (), /, **scores: list[float]) -> None:
        super().__init__()
        saved = state.state_dict() if isinstance(state, History) else state
        self.load_state_dict(dict(saved, **scores))

    def state_dict(self) -> dict[str, Any]:
        """The scores and, if there is more to a run than those, where it stands."""
        run = {
            "best_epoch": self.best_epoch,
            "stopped_early": self.stopped_early,
            "bookmark": self._standing(),
        }
        scores = {name: copy.copy(values) for name, values in self.items()}
        return scores | {_RUN: run} if run["bookmark"] or self.stopped_early else scores

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Become the history that gave this `state_dict()`."""
        scores = {name: copy.copy(values) for name, values in state.items() if name != _RUN}
        run = state.get(_RUN, {})
        self.clear()
        self.update(scores)
        self.best_epoch, self._bookmark = run.get("best_epoch"), run.get("bookmark")
        self.stopped_early = run.get("stopped_early", False)
        self._leftovers = None

    def _standing(self) -> Any:
        return self._bookmark() if callable(self._bookmark) else self._bookmark

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_bookmark": self._standing(), "_leftovers": None}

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
