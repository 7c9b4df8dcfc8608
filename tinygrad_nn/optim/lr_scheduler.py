"""Learning-rate schedules. Call `step()` after each epoch, or after each batch.

As in PyTorch, each works from the present rate, so schedules can be combined, and a rate that is
set by hand is kept. Each can also step inside `tn.jit`.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..autograd.ops import Array, Op, require, where
from ..autograd.tensor import Tensor, as_tensor
from ..nn.atomic import set_all
from ..nn.checks import bare, number, whole
from ..nn.state import check_is_state, matched, snapshot
from .labels import Labels, as_entries, labels_for, take_labels
from .optimizer import Optimizer, ParamGroup
from .saving import checked_rate


class Opening(NamedTuple):
    """How a schedule scaled a group's rate as it was made, and that schedule's count of steps."""

    before: float
    after: float
    steps: Tensor


def _first_rate(group: ParamGroup) -> Tensor:
    """The present rate, without the scaling by schedules that are yet to take their first step."""
    opening = group.opening
    if opening is not None and not opening.steps and group.lr == opening.after:
        return Tensor(opening.before)
    return group.rate.detach()


class LRScheduler:
    """The base of schedules. A subclass defines `next_rate`."""

    def __init__(self, optimizer: Optimizer) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"a schedule takes an optimizer, not a {type(optimizer).__name__}")
        self.optimizer = optimizer
        self._count = Tensor(0.0)
        self._first_rates = [_first_rate(group) for group in optimizer.param_groups]

    def _start_at(self, factor: float) -> None:
        for group, first in zip(self.optimizer.param_groups, self._first_rates, strict=True):
            group.lr *= factor
            group.opening = Opening(first.item(), group.lr, self._count)

    def next_rate(self, rate: Array, first_rate: Array, t: Array) -> Array:
        """The rate after `t` steps, given the one before. It may not branch on these values."""
        raise NotImplementedError(f"{type(self).__name__} must define next_rate()")

    def step(self) -> None:
        """Move on by one, and set the rate of each of the optimizer's groups."""
        groups = self.optimizer.param_groups
        if len(groups) != len(self._first_rates):
            raise ValueError("the optimizer has gained a group since; make a new schedule")
        t = bare(self._count) + 1
        changes = [
            (group.rate, checked_rate(self.next_rate(bare(group.rate), bare(first), t)))
            for group, first in zip(groups, self._first_rates, strict=True)
        ]
        set_all([*changes, (self._count, t)])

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

    def _labels(self) -> Labels:
        """The class, and the constructor's arguments that are kept under their own names."""
        kinds = [kind for kind in type(self).__mro__ if issubclass(kind, LRScheduler)]
        names = {name for kind in kinds for name in inspect.signature(kind).parameters}
        return labels_for(self, {name: v for name, v in vars(self).items() if name in names})

    def state_dict(self) -> dict[str, Tensor]:
        """A flat snapshot of the position and the rates, labelled with the class and settings."""
        return snapshot(self._state()) | as_entries(self._labels())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Carry on from the `state_dict()` of a schedule that was made with the same arguments.

        On an error, nothing changes.
        """
        check_is_state(state)
        set_all(self._matched(dict(state)).items())

    def _matched(self, state: dict[str, Any]) -> dict[Tensor, Array]:
        _, rest = take_labels(state, self._labels(), "schedule")
        values, _ = matched(self._state(), rest, "schedule")
        t = values[self._count]
        require((t >= 0) & (t == np.floor(t)), t, ValueError, "last_epoch is a count, not {}")
        return {
            tensor: v if tensor is self._count else checked_rate(v) for tensor, v in values.items()
        }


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
        self._start_at(self.start_factor)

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
        self._start_at(lr_lambda(0))

    def next_rate(self, rate: Array, first_rate: Array, t: Array) -> Array:
        return first_rate * self._factor(t)

    def _factor(self, t: Array) -> Array:
        # As an op, the function is called at each compiled step too, so it is free to branch.
        return Op("lr_lambda", self._call, None)(t)

    def _call(self, t: Array) -> Array:
        return np.float64(self.lr_lambda(int(t)))

    def state_dict(self) -> dict[str, Tensor]:
        """A function cannot be saved, so its latest value stands for it."""
        return super().state_dict() | {"factor": as_tensor(self._factor(bare(self._count)))}

    def _matched(self, state: dict[str, Any]) -> dict[Tensor, Array]:
        factor = state.pop("factor", None)
        values = super()._matched(state)
        if factor is not None:
            saved = bare(as_tensor(factor))
            message = (
                "the state does not match this schedule, so nothing was loaded: the saved "
                "lr_lambda gave {} at the saved step, and this one does not. Use the same "
                "function, or change it on purpose by deleting 'factor' from the state"
            )
            gap = abs(self._factor(values[self._count]) - saved)
            require(gap <= 1e-9 * saved, saved, ValueError, message)
        return values
