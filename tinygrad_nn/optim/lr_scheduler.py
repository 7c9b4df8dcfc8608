"""Learning-rate schedules. Call `step()` after each epoch, or after each batch.

As in PyTorch, most work from the present rate, so schedules can be combined, and a rate that is
set by hand is kept. Each can also step inside `tn.jit`.
"""

from __future__ import annotations

import inspect
import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..autograd.ops import Array, Op, require, where
from ..autograd.tensor import Tensor, TensorLike, as_tensor
from ..nn.atomic import Change, set_all
from ..nn.checks import bare, number, one_of, whole
from ..nn.state import check_is_state, matched, snapshot
from .labels import Labels, as_entries, labels_for, take_labels
from .optimizer import Optimizer, ParamGroup
from .saving import checked_rate
from .updating import with_momentum

PerGroup: TypeAlias = float | Sequence[float]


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
        groups, t = self._groups(), bare(self._count) + 1
        changes = [
            (group.rate, checked_rate(self.next_rate(bare(group.rate), bare(first), t)))
            for group, first in zip(groups, self._first_rates, strict=True)
        ]
        set_all([*changes, (self._count, t)])

    def _groups(self) -> list[ParamGroup]:
        if len(self.optimizer.param_groups) != len(self._first_rates):
            raise ValueError("the optimizer has gained a group since; make a new schedule")
        return self.optimizer.param_groups

    def _for_each_group(self, name: str, given: PerGroup) -> tuple[float, ...]:
        count = len(self._first_rates)
        values: Any = given if np.ndim(given) else [given] * count
        if len(values) != count:
            raise ValueError(f"{name} is a number, or one for each of {count} groups, not {given}")
        return tuple(number(name, value) for value in values)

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
        for rate in self._first_rates + [group.rate for group in self.optimizer.param_groups]:
            checked_rate(values[rate])
        return values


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


class OneCycleLR(LRScheduler):
    """Raise the rate to `max_lr`, and then lower it to almost 0. Step it after each batch.

    Give `total_steps`, or else `epochs` and `steps_per_epoch`. The rate starts at `max_lr` over
    `div_factor`, peaks after `pct_start` of the steps, and ends `final_div_factor` times lower than
    it began. With `three_phase` it first falls as it rose. The momentum moves the opposite way.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: PerGroup,
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: PerGroup = 0.85,
        max_momentum: PerGroup = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
    ) -> None:
        super().__init__(optimizer)
        self.epoch_length = steps_per_epoch if total_steps is None else None  # for `fit` to check
        if total_steps is None:
            if epochs is None or steps_per_epoch is None:
                raise ValueError("OneCycleLR needs total_steps, or epochs and steps_per_epoch")
            total_steps = whole("epochs", epochs) * whole("steps_per_epoch", steps_per_epoch)
        self.total_steps = whole("total_steps", total_steps)
        self.max_lr = self._for_each_group("max_lr", max_lr)
        self.pct_start = number("pct_start", pct_start, most=1)
        self.anneal_strategy = one_of("anneal_strategy", anneal_strategy, ["cos", "linear"])
        self.cycle_momentum, self.three_phase = bool(cycle_momentum), bool(three_phase)
        self.base_momentum = self._for_each_group("base_momentum", base_momentum)
        self.max_momentum = self._for_each_group("max_momentum", max_momentum)
        self.div_factor = number("div_factor", div_factor)
        self.final_div_factor = number("final_div_factor", final_div_factor)
        if not (div_factor and final_div_factor):
            raise ValueError("div_factor and final_div_factor must be above 0")
        if cycle_momentum:
            self._take_momenta()
        set_all(self._changes(bare(self._count)))
        self._first_rates = [group.rate.detach() for group in optimizer.param_groups]

    def _take_momenta(self) -> None:
        if self.optimizer.defaults.keys().isdisjoint(["momentum", "betas"]):
            raise ValueError(
                f"{type(self.optimizer).__name__} has no momentum; pass cycle_momentum=False"
            )
        if max(self.base_momentum + self.max_momentum) >= 1 or not all(self.max_momentum):
            raise ValueError("the momenta must be below 1, and max_momentum above 0")
        for group, highest in zip(self._groups(), self.max_momentum, strict=True):
            group.momentum = Tensor(highest) if group.momentum is None else group.momentum
            group._adopt(group.rule.checked(with_momentum(group.options, highest)))

    def step(self) -> None:
        t = bare(self._count) + 1
        message = f"this OneCycleLR has {self.total_steps} steps, so it cannot take step {{}}"
        require(t <= self.total_steps, t, ValueError, message + ". Raise total_steps")
        set_all([*self._changes(t), (self._count, t)])

    def _changes(self, t: Array) -> list[Change]:
        changes = []
        for i, group in enumerate(self._groups()):
            first = self.max_lr[i] / self.div_factor
            rate = self._at(t, first, self.max_lr[i], first / self.final_div_factor)
            changes.append((group.rate, np.maximum(rate, 0)))  # the last step overshoots the end
            if self.cycle_momentum and group.momentum is not None:
                low, high = self.base_momentum[i], self.max_momentum[i]
                changes.append((group.momentum, self._at(t, high, low, high)))
        return changes

    def _at(self, t: Array, first: float, turn: float, last: float) -> Array:
        """The value after `t` steps, on a path that passes through these three."""
        rise = self.pct_start * self.total_steps - 1
        back = [(2 * rise, first)] * self.three_phase
        corners = [(0, first), (rise, turn), *back, (self.total_steps - 1, last)]
        value = None
        for (start, old), (end, new) in reversed(list(itertools.pairwise(corners))):
            done = (t - start) / (end - start or 1)
            if self.anneal_strategy == "cos":
                done = (1 - np.cos(done * math.pi)) / 2
            here = old + (new - old) * done
            value = here if value is None else where(t <= end, here, value)
        return value

    def _state(self) -> dict[str, Tensor]:
        groups = enumerate(self.optimizer.param_groups if self.cycle_momentum else ())
        momenta = {f"momentum.{i}": g.momentum for i, g in groups if g.momentum is not None}
        return super()._state() | momenta


class ReduceLROnPlateau(LRScheduler):
    """Multiply the rate by `factor` after more than `patience` scores in a row that gain nothing.

    A gain must pass the best score by `threshold`: as a share of it ("rel"), or as it is ("abs").
    After a cut, `cooldown` scores are not counted. No cut passes `min_lr`, or is under `eps`.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: PerGroup = 0.0,
        eps: float = 1e-8,
    ) -> None:
        super().__init__(optimizer)
        self.mode = one_of("mode", mode, ["min", "max"])
        self.factor = number("factor", factor, most=1)
        if factor == 1:
            raise ValueError("factor must be below 1, or the rate would never fall")
        self.patience, self.cooldown = (
            whole("patience", patience, 0),
            whole("cooldown", cooldown, 0),
        )
        self.threshold, self.eps = number("threshold", threshold), number("eps", eps)
        self.threshold_mode = one_of("threshold_mode", threshold_mode, ["rel", "abs"])
        self.min_lr = self._for_each_group("min_lr", min_lr)
        self._best = Tensor(math.inf if mode == "min" else -math.inf)
        self._idle, self._resting = Tensor(0.0), Tensor(0.0)

    def step(self, metrics: TensorLike) -> None:  # type: ignore[override]
        """Take note of a score, such as the epoch's validation loss."""
        given = as_tensor(metrics, np.float64)
        if given.size != 1:
            raise ValueError(f"the score must be one number, but has shape {given.shape}")
        score, best = bare(given.detach().reshape(())), bare(self._best)
        sign = 1 if self.mode == "max" else -1
        margin = sign * self.threshold
        bar = best * (1 + margin) if self.threshold_mode == "rel" else best + margin
        has_gained, resting = sign * score > sign * bar, bare(self._resting)
        idle = where(has_gained | (resting > 0), 0.0, bare(self._idle) + 1)
        cuts = idle > self.patience
        changes = [
            (self._best, where(has_gained, score, best)),
            (self._idle, where(cuts, 0.0, idle)),
            (self._resting, where(cuts, float(self.cooldown), np.maximum(resting - 1, 0))),
            (self._count, bare(self._count) + 1),
        ]
        for group, least in zip(self._groups(), self.min_lr, strict=True):
            rate = bare(group.rate)
            lower = np.maximum(rate * self.factor, least)
            changes.append((group.rate, where(cuts & (rate - lower > self.eps), lower, rate)))
        set_all(changes)

    def _state(self) -> dict[str, Tensor]:
        own = {"best": self._best, "num_bad_epochs": self._idle, "cooldown_counter": self._resting}
        return super()._state() | own
