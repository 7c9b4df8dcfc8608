"""What a run needs in order to resume, beyond the objects that its user can save."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..autograd import ops
from ..autograd.tensor import Tensor
from ..optim import Optimizer
from .compiling import Allowance
from .history import History
from .patience import Patience
from .values import checksum


class Bookmark:
    """The state of the `optimizer` that `fit` made, of the user's generator, of `patience`, and
    of the `allowance` for compiling.

    It travels in the history, and counts only for a model that is where the history left it.
    """

    def __init__(
        self,
        parameters: list[Tensor],
        optimizer: Optimizer | None,
        shuffle: Any,
        patience: Patience | None,
        allowance: Allowance,
    ) -> None:
        self._allowance = allowance
        self._parameters, self._optimizer, self._patience = parameters, optimizer, patience
        is_own = isinstance(shuffle, np.random.Generator) and shuffle is not ops.generator()
        self._bits = shuffle.bit_generator if is_own else None
        self._first_position = self._position()

    @contextmanager
    def kept_in(self, history: History) -> Iterator[None]:
        """Resume the history's run, if this is it, and keep the history up to date for a block."""
        saved = history._standing()
        if saved and saved["weights"] == checksum(self._parameters):
            self._resume(saved)
        history.best_epoch = self._patience.best_epoch if self._patience else None
        history.stopped_early = self._patience is not None and not self._patience.epochs_left
        try:
            history._bookmark = self._state
            yield
        finally:
            history._bookmark = self._state()

    def _state(self) -> dict[str, Any] | None:
        parts = {
            "optimizer": self._optimizer and self._optimizer.state_dict(),
            "shuffle": self._bits and [self._first_position, self._position()],
            "patience": self._patience and self._patience.state_dict(),
            "stays_eager": self._allowance.is_spent,
            "allowance": self._allowance.state_dict(),
        }
        return parts | {"weights": checksum(self._parameters)} if any(parts.values()) else None

    def _resume(self, saved: Mapping[str, Any]) -> None:
        self._allowance.load_state_dict(saved.get("allowance", {}), saved.get("stays_eager", False))
        if self._optimizer and saved["optimizer"]:
            self._optimizer.load_state_dict(saved["optimizer"])
        # A generator that is neither the run's own nor seeded like it is meant to be another.
        if self._bits and self._first_position in (saved["shuffle"] or ()):
            self._first_position, latest = saved["shuffle"]
            self._bits.state = json.loads(latest)
        if self._patience and saved["patience"]:
            self._patience.resume(saved["patience"])

    def _position(self) -> str | None:
        return self._bits and json.dumps(self._bits.state, default=lambda array: array.tolist())
