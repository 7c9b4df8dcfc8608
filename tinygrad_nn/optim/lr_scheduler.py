"""Learning-rate schedules. Call `step()` after each epoch, or after each batch.

As in PyTorch, each works from the present rate, so schedules can be combined, and a rate that is
set by hand is kept. Each can also step inside `tn.jit`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from ..autograd.ops import Array, Op, where
from ..autograd.tensor import Tensor
from ..nn.checks import bare, number, whole
from ..nn.state import load_into, snapshot
from .optimizer import Optimizer


class LRScheduler:
    """The base of schedules. A subclass defines `next_rate`."""

    def __init__(self, optimizer: Optimizer) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"a schedule takes an optimizer, not a {type(optimizer).__name__}")
        self.optimizer = optimizer
        self._count = Tensor(0.0)
        self._first_rates = [group.rate.detach() for group in optimizer.param_groups]

    def next_rate(self, rate: Array, first_rate: Array, t: Array) -> Array:
        """The rate after `t` steps, given the one before. It may not branch on these values."""
        raise NotImplementedError(f"{type(self).__name__} must define next_rate()")

    def step(self) -> None:
        """Move on by one, and set the rate of each of the optimizer's groups."""
        groups = self.optimizer.param_groups
        if len(groups) != len(self._first_rates):
            raise ValueError("the optimizer has gained a group since; make a new schedule")
        t = bare(self._count) + 1
        rates = [
            self.next_rate(bare(group.rate), bare(first), t)
            for group, first in zip(groups, self._first_rates, strict=True)
        ]
        for group, rate in zip(groups, rates, strict=True):
            group.lr = rate
        self._count.data = t

    @property
    def last_epoch(self) -> int:
        """The number of steps so far."""
        return int(self._count)

    def get_last_lr(self) -> list[float]:
        """The present rate of each group."""
        return [group.lr for group in self.optimizer.param_groups]

    def buffers(self) -> list[Tensor]:
        """The live tensors that hold the schedule's position and rates."""
        return list(self._state().values())

    def _state(self) -> dict[str, Tensor]:
        state = {"last_epoch": self._count}
        state |= {f"base_lrs.{i}": rate for i, rate in enumerate(self._first_rates)}
        return state | {f"last_lr.{i}": g.rate for i, g in enumerate(self.optimizer.param_groups)}

    def state_dict(self) -> dict[str, Tensor]:
        """A flat snapshot of the position and the rates, without the constructor's arguments."""
        return snapshot(self._state())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Carry on from a `state_dict()`. On an error, nothing changes."""
        load_into(self._state(), state, "schedule")


class StepLR(LRScheduler):
    """Multiply the rate by `gamma` once in every `step_size` steps."""

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1) -> None:
        super().__init__(optimizer)
        self.step_size, self.gamma = whole("step_size", step_size), number("gamma", gamma)

    def next_rate(self, rate: Array, first_rate: Array, t: Array) -> Array:
        return where(t % self.step_size == 0, rate * self.gamma, rate)


class MultiStepLR(LRScheduler):
    """Multiply the rate by `gamma` at each of the steps in `milestones`."""

    def __init__(self, optimizer: Optimizer, milestones: Iterable[int], gamma: float = 0.1) -> None:
        super().__init__(optimizer)
        self.milestones = tuple(whole("a milestone", step) for step in milestones)
        self.gamma = number("gamma", gamma)

    def next_rate(self, rate: Array, first_rate: Array, t: Array) -> Array:
        for milestone in self.milestones:
            rate = where(t == milestone, rate * self.gamma, rate)
        return rate


class ExponentialLR(StepLR):
    """Multiply the rate by `gamma` at every step."""

    def __init__(self, optimizer: Optimizer, gamma: float) -> None:
        super().__init__(optimizer, 1, gamma)


class LinearLR(LRScheduler):
    """Scale the rate by a factor that moves evenly from start to end, as for a warm-up."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
    ) -> None:
        super().__init__(optimizer)
        self.start_factor = number("start_factor", start_factor, most=1)
        self.end_factor = number("end_factor", end_factor, most=1)
        self.total_iters = whole("total_iters", total_iters)
        if not start_factor:
            raise ValueError("start_factor must be above 0, or the rate could never grow")
        for group in optimizer.param_groups:
            group.lr *= self.start_factor

    def next_rate(self, rate: Array, first_rate: Array, t: Array) -> Array:
        slope = (self.end_factor - self.start_factor) / self.total_iters
        before = self.start_factor + slope * (np.minimum(t, self.total_iters) - 1)
        # Rounding must not take a rate that ends at 0 below it.
        return where(t > self.total_iters, rate, rate * np.maximum(1 + slope / before, 0))


class CosineAnnealingLR(LRScheduler):
    """Lower the rate to `eta_min` along half a cosine, in `T_max` steps. Then it rises again."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0) -> None:
        super().__init__(optimizer)
        self.T_max, self.eta_min = whole("T_max", T_max), number("eta_min", eta_min)

    def next_rate(self, rate: Array, first_rate: Array, t: Array) -> Array:
        # (1 + cos θ) / 2, as a square, which stays accurate near the bottom of a long schedule.
        before, now = (np.cos(step * (math.pi / 2 / self.T_max)) ** 2 for step in (t - 1, t))
        was_at_bottom = (t - 1) % (2 * self.T_max) == self.T_max
        span = where(was_at_bottom, first_rate - self.eta_min, (rate - self.eta_min) / before)
        return self.eta_min + span * now


class LambdaLR(LRScheduler):
    """Set the rate to the first one times `lr_lambda(steps so far)`."""

    def __init__(self, optimizer: Optimizer, lr_lambda: Callable[[int], float]) -> None:
        super().__init__(optimizer)
        if not callable(lr_lambda):
            raise TypeError(f"lr_lambda is one function of the step count, not {lr_lambda!r}")
        self.lr_lambda = lr_lambda
        for group in optimizer.param_groups:
            group.lr *= lr_lambda(0)

    def next_rate(self, rate: Array, first_rate: Array, t: Array) -> Array:
        # As an op, the function is called at each compiled step too, so it is free to branch.
        return first_rate * Op("lr_lambda", self._factor, None)(t)

    def _factor(self, t: Array) -> Array:
        return np.float64(self.lr_lambda(int(t)))
