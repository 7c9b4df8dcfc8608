"""What every optimizer shares: groups of parameters, their state, and the loop of a step."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from ..autograd import ops
from ..autograd.modes import current_mode, is_tracing
from ..autograd.ops import Array
from ..autograd.tensor import Tensor, as_tensor
from ..nn.checks import bare, number, one_of
from ..nn.module import Module
from ..nn.parameter import clear_gradients, is_parameter
from ..nn.state import load_into, snapshot
from .bundles import BY_ELEMENT, Change, Update, bundled_changes, like

Options: TypeAlias = dict[str, Any]
State: TypeAlias = dict[str, Array]
Params: TypeAlias = Iterable[Tensor] | Iterable[tuple[str, Tensor]] | Iterable[Mapping[str, Any]]


def listed(params: Any) -> list[Any]:
    """Parameters as a list. Iterating over a lone tensor would give its rows."""
    if isinstance(params, set | frozenset):
        raise TypeError("a set has no order, so saved state could not be matched to it; use a list")
    if isinstance(params, Module):
        return params.parameters()
    return [params] if isinstance(params, Tensor | Mapping) else list(params)


class ParamGroup(Mapping[str, Any]):
    """Parameters that share settings. Read and set them as in a dict: `group["lr"] = 0.1`."""

    def __init__(self, params: list[Tensor], lr: float, options: Options, rule: type[Optimizer]):
        self.params = params
        # A tensor, so that a compiled step takes a new rate without being traced again.
        self.rate = Tensor(number("lr", lr))
        self.rule = rule
        self.states: list[dict[str, Tensor]] = [{} for _ in params]
        self._adopt(options)

    def _adopt(self, options: Options) -> None:
        """Take these settings, and make any state that they need."""
        self.options = self.rule.checked(options)
        for p, state in zip(self.params, self.states, strict=True):
            for name in self.rule.state_names(self.options):
                if name not in state:
                    state[name] = Tensor(0.0 if name == "step" else np.zeros(p.shape, p.dtype))

    @property
    def lr(self) -> Any:
        """The learning rate: a float, or a tensor inside a step that is being compiled."""
        return self.rate.detach() if is_tracing() else self.rate.item()

    @lr.setter
    def lr(self, lr: Any) -> None:
        if isinstance(lr, Tensor):
            rate = bare(lr)
            message = "lr must be finite and at least 0, not {}"
            ops.require((rate >= 0) & np.isfinite(rate), rate, ValueError, message)
        self.rate.data = lr if isinstance(lr, Tensor) else number("lr", lr)

    def __getitem__(self, key: str) -> Any:
        return self.params if key == "params" else self.lr if key == "lr" else self.options[key]

    def __setitem__(self, key: str, value: Any) -> None:
        if one_of("a setting", key, ["lr", *self.options]) == "lr":
            self.lr = value
        else:
            self._adopt({**self.options, key: value})

    def __iter__(self) -> Iterator[str]:
        return iter(["params", "lr", *self.options])

    def __len__(self) -> int:
        return 2 + len(self.options)

    def __repr__(self) -> str:
        settings = ", ".join(f"{key}={self[key]!r}" for key in self if key != "params")
        return f"<{len(self.params)} parameters, {settings}>"


class Optimizer:
    """The base of update rules. A subclass defines `update`, and `state_names` if it has state.

    `params` is a list of parameters, or of dicts with "params" and any settings that differ
    for them. A parameter that is listed twice gets one update; one with no gradient gets none.
    """

    def __init__(self, params: Params, lr: float, **defaults: Any) -> None:
        self.defaults = {"lr": lr, **defaults}
        self.param_groups: list[ParamGroup] = []
        entries = listed(params)
        is_grouped = any(isinstance(entry, Mapping) for entry in entries)
        for group in entries if is_grouped else [{"params": entries}]:
            self.add_param_group(group)
        if not any(group.params for group in self.param_groups):
            raise ValueError(
                "the optimizer was given no parameters. Pass model.parameters(), and make a "
                "model's weights with nn.Parameter"
            )

    @staticmethod
    def update(
        p: Array, g: Array, state: State, lr: Array, options: Options
    ) -> tuple[Array, State]:
        """The new value of `p` and its new state, given its gradient `g`.

        This runs on arrays, and on tensors under `tn.jit`, so it may not branch on a value or
        write in place. `lr` has the dtype of `p`; `state["step"]` is float64.
        """
        raise NotImplementedError("an optimizer must define update()")

    @staticmethod
    def state_names(options: Options) -> list[str]:
        """What is kept for each parameter, starting at 0. "step" is a scalar; the rest are not."""
        return []

    @staticmethod
    def checked(options: Options) -> Options:
        """The settings as plain Python values, or an error."""
        return options

    def add_param_group(self, group: Mapping[str, Any]) -> None:
        """Start to train `group["params"]`, with any other keys as their settings."""
        if not isinstance(group, Mapping) or "params" not in group:
            raise TypeError('each parameter group must be a dict with the key "params"')
        for key in group:
            one_of("a setting", key, ["params", *self.defaults])
        params = list(dict.fromkeys(map(_trainable, listed(group["params"]))))
        if set(self.parameters()).intersection(params):
            raise ValueError("a parameter is in two groups, whose settings may differ; keep one")
        options = {key: group.get(key, default) for key, default in self.defaults.items()}
        self.param_groups.append(ParamGroup(params, options.pop("lr"), options, type(self)))

    @property
    def lr(self) -> Any:
        """The learning rate. Setting it sets that of every group."""
        first, *others = self.param_groups
        for other in others:
            message = 'the groups have different rates, one of them {}; use param_groups[i]["lr"]'
            ops.require(bare(other.rate) == bare(first.rate), bare(other.rate), ValueError, message)
        return first.lr

    @lr.setter
    def lr(self, lr: Any) -> None:
        for group in self.param_groups:
            group.lr = lr

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forget the gradients, or set those that exist to 0."""
        if not set_to_none or current_mode().interpreter is not None:
            clear_gradients(self.parameters(), set_to_none)
            return
        for group in self.param_groups:  # the same, with no call for each parameter
            for p in group.params:
                if p._node is not None:
                    p._node.grad = None

    def step(self, closure: Callable[[], Tensor] | None = None) -> Tensor | None:
        """Update each parameter that has a gradient. `closure`, if given, computes them first."""
        loss = None if closure is None else closure()
        is_watched = current_mode().interpreter is not None
        update = self.update
        plan = bundled_changes if update in BY_ELEMENT and not is_watched else _changes
        # Nothing is written until every update is known, so an error leaves no half step.
        changes = []
        for group in self.param_groups:
            changes += plan(update, group)
        for tensor, value in changes:
            if is_watched:
                tensor.data = value
            else:
                tensor._value = value
        return loss

    def parameters(self) -> list[Tensor]:
        """The parameters of every group."""
        return [p for group in self.param_groups for p in group.params]

    def buffers(self) -> list[Tensor]:
        """The optimizer's own live tensors: learning rates, step counts and running averages."""
        groups = self.param_groups
        kept = [tensor for group in groups for state in group.states for tensor in state.values()]
        return [group.rate for group in groups] + kept

    def _state(self) -> dict[str, Tensor]:
        """The live rates and state, and copies of the other settings."""
        tensors = {}
        for i, group in enumerate(self.param_groups):
            tensors[f"param_groups.{i}.lr"] = group.rate
            tensors |= {f"param_groups.{i}.{k}": as_tensor(v) for k, v in group.options.items()}
        states = [state for group in self.param_groups for state in group.states]
        for i, state in enumerate(states):
            tensors |= {f"state.{i}.{name}": tensor for name, tensor in state.items()}
        return tensors

    def state_dict(self) -> dict[str, Tensor]:
        """A flat snapshot of the settings and of each parameter's state."""
        return snapshot(self._state())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Carry on from a `state_dict()`, with its settings. On an error, nothing changes."""
        live = self._state()
        loaded = snapshot(live)
        load_into(loaded, state, "optimizer")
        settings = []
        for i, group in enumerate(self.param_groups):
            number("lr", loaded[f"param_groups.{i}.lr"].item())
            saved = {key: loaded[f"param_groups.{i}.{key}"].tolist() for key in group.options}
            settings.append(self.checked(saved))
        for key, tensor in live.items():
            tensor.data = loaded[key]
        for group, options in zip(self.param_groups, settings, strict=True):
            group._adopt(options)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.param_groups))})"


def _changes(update: Update, group: ParamGroup) -> list[Change]:
    """The next values of a group's parameters, and of their state."""
    changes, rate = [], bare(group.rate)
    for p, state in zip(group.params, group.states, strict=True):
        if (gradient := p.grad) is not None:
            old = {name: bare(tensor) for name, tensor in state.items()}
            lr = ops.astype(rate, p.dtype)
            value, new = update(bare(p), bare(gradient), old, lr, group.options)
            changes += [(p, value), *((state[name], new[name]) for name in new)]
    return [(tensor, like(tensor, value)) for tensor, value in changes]


def _trainable(entry: Any) -> Tensor:
    p = entry[1] if isinstance(entry, tuple) and len(entry) == 2 else entry  # a named parameter
    if not isinstance(p, Tensor):
        raise TypeError(f"an optimizer trains tensors, not a {type(p).__name__}; use nn.Parameter")
    if not is_parameter(p):
        raise ValueError(
            f"a tensor of shape {p.shape} is {'a constant' if p.is_leaf else 'part of a graph'}, "
            "so it cannot be trained. Pass model.parameters(), or leaves with requires_grad=True"
        )
    if p.dtype.name not in ("float32", "float64"):
        raise TypeError(f"an optimizer trains float32 or float64 parameters, not {p.dtype}")
    return p
