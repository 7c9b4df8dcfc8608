"""What every optimizer shares: groups of parameters, their state, and the loop of a step."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from inspect import GEN_CLOSED, getgeneratorstate, isgenerator
from typing import Any, TypeAlias

from ..autograd import ops
from ..autograd.modes import current_mode, is_tracing
from ..autograd.ops import Array
from ..autograd.tensor import Tensor
from ..nn.atomic import uninterrupted
from ..nn.checks import bare, number, one_of
from ..nn.module import Module, Parameters
from ..nn.parameter import clear_gradients, is_parameter
from ..nn.utils import check_all_frozen
from . import saving
from .bundles import changes_in
from .updating import Fill, commit, with_momentum

Options: TypeAlias = dict[str, Any]
State: TypeAlias = dict[str, Array]
Params: TypeAlias = Iterable[Tensor] | Iterable[tuple[str, Tensor]] | Iterable[Mapping[str, Any]]


def listed(params: Any) -> list[Any]:
    """Parameters as a list. Iterating over a lone tensor would give its rows."""
    if isinstance(params, set | frozenset):
        raise TypeError("a set has no order, so saved state could not be matched to it; use a list")
    if isinstance(params, Module):
        return params.named_parameters()
    if isinstance(params, Parameters):
        return params.named()
    if isgenerator(params) and getgeneratorstate(params) == GEN_CLOSED:
        raise ValueError("this generator has been used up, so it has no parameters; use a list")
    return [params] if isinstance(params, Tensor | Mapping) else list(params)


class ParamGroup(Mapping[str, Any]):
    """Parameters that share settings. Read and set them as in a dict: `group["lr"] = 0.1`."""

    names: tuple[str, ...] = ()  # of the parameters; "" for one that came without
    opening: Any = None  # left by a schedule, for the next one that is made
    momentum: Tensor | None = None  # a tensor like the rate, once a schedule varies it

    def __init__(self, params: list[Tensor], lr: float, options: Options, rule: type[Optimizer]):
        self.params = params
        # A tensor, so that a compiled step takes a new rate without being traced again.
        self.rate = Tensor(number("lr", lr))
        self.rule = rule
        self.states: list[dict[str, Tensor]] = [{} for _ in params]
        self._adopt(rule.checked(options))

    @uninterrupted
    def _adopt(self, options: Options) -> None:
        """Take these settings, and make any state that they need."""
        needed = self.rule.state_names(options)
        for p, state in zip(self.params, self.states, strict=True):
            state |= {name: saving.initial_state(p, name) for name in needed if name not in state}
        self.options = options
        if self.momentum is not None:
            self.momentum.data = options["betas"][0] if "betas" in options else options["momentum"]

    @property
    def settings(self) -> Options:
        """The options as they are now."""
        if self.momentum is None:
            return self.options
        now = self.momentum.detach() if is_tracing() else self.momentum.item()
        return with_momentum(self.options, now)

    @property
    def lr(self) -> Any:
        """The learning rate: a float, or a tensor inside a step that is being compiled."""
        return self.rate.detach() if is_tracing() else self.rate.item()

    @lr.setter
    def lr(self, lr: Any) -> None:
        self.rate.data = saving.checked_rate(lr)

    def __getitem__(self, key: str) -> Any:
        return self.params if key == "params" else self.lr if key == "lr" else self.settings[key]

    def __setitem__(self, key: str, value: Any) -> None:
        if one_of("a setting", key, ["lr", *self.options]) == "lr":
            self.lr = value
        else:
            self._adopt(self.rule.checked({**self.settings, key: value}))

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
    Taken from a model, they are matched to saved state by name and not by position.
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
        params: dict[Tensor, str] = {}
        for name, p in map(_trainable, listed(group["params"])):
            params.setdefault(p, name)
        if set(self.parameters()).intersection(params):
            raise ValueError("a parameter is in two groups, whose settings may differ; keep one")
        options = {key: group.get(key, default) for key, default in self.defaults.items()}
        added = ParamGroup(list(params), options.pop("lr"), options, type(self))
        added.names = tuple(params.values())
        self.param_groups.append(added)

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
        # Nothing is written until every update is known, so an error leaves no half step.
        changes = []
        fills: list[Fill] = []
        for group in self.param_groups:
            changes += changes_in(group, self.update, fills)
        if not changes:
            check_all_frozen(self.parameters(), "the optimizer's step")
        commit(changes, fills)
        return loss

    def parameters(self) -> list[Tensor]:
        """The parameters of every group."""
        return [p for group in self.param_groups for p in group.params]

    def buffers(self) -> list[Tensor]:
        """The optimizer's own live tensors: learning rates, step counts and running averages."""
        groups = self.param_groups
        kept = [tensor for group in groups for state in group.states for tensor in state.values()]
        momenta = [group.momentum for group in groups if group.momentum is not None]
        return [group.rate for group in groups] + kept + momenta

    def state_dict(self) -> dict[str, Tensor]:
        """A flat snapshot of the settings and of each parameter's state."""
        return saving.saved(self)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Carry on from a `state_dict()`, with its settings. On an error, nothing changes.

        It must come from the same class of optimizer, with the same parameters in each group.
        """
        saving.load(self, state)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.param_groups))})"


def _trainable(entry: Any) -> tuple[str, Tensor]:
    name, p = entry if isinstance(entry, tuple) and len(entry) == 2 else ("", entry)
    if isinstance(name, Tensor):
        raise TypeError("an optimizer takes a flat list of parameters, not a list of pairs of them")
    if not isinstance(p, Tensor):
        raise TypeError(f"an optimizer trains tensors, not a {type(p).__name__}; use nn.Parameter")
    if not is_parameter(p):
        raise ValueError(
            f"a tensor of shape {p.shape} is {'a constant' if p.is_leaf else 'part of a graph'}, "
            "so it cannot be trained. Pass model.parameters(), or leaves with requires_grad=True"
        )
    if p.dtype.name not in ("float32", "float64", "complex64", "complex128"):
        raise TypeError(
            f"an optimizer trains float32 or float64 parameters, or complex ones, not {p.dtype}"
        )
    return name if isinstance(name, str) else "", p
