"""An optimizer as a flat state dict, and the way back.

The keys are "param_groups.0.lr" for a setting and "state.3.exp_avg" for a parameter's state,
where parameters are counted through all the groups. Labels give the class, the size of each
group, any names of parameters, and the settings that are not numbers.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from ..autograd.ops import Array, require
from ..autograd.tensor import Tensor, as_tensor
from ..nn.atomic import set_all, uninterrupted
from ..nn.checks import bare, number, shaped
from ..nn.state import matched, mismatch, snapshot
from .labels import Labels, as_entries, is_numeric, labels_for, take_labels

# `optimizer.py`, which defines these two, is built on this file.
Optimizer: TypeAlias = Any
ParamGroup: TypeAlias = Any
Options: TypeAlias = dict[str, Any]
States = list[dict[str, Tensor]]  # one for each parameter


def checked_rate(lr: Any) -> Array:
    """A learning rate as a bare float64 scalar, or an error."""
    if not isinstance(lr, Tensor):
        return np.float64(number("lr", lr[()] if isinstance(lr, np.ndarray) else lr))
    rate = bare(shaped("lr", lr, (), np.dtype(np.float64)))
    message = "lr must be finite and at least 0, not {}"
    require((rate >= 0) & np.isfinite(rate), rate, ValueError, message)
    return rate


def initial_state(p: Tensor, name: str) -> Tensor:
    """What a rule keeps for `p` under `name`, before the first step."""
    return Tensor(0.0 if name == "step" else np.zeros(p.shape, p.dtype))


def saved(optimizer: Optimizer) -> dict[str, Tensor]:
    """Carry out `optimizer.state_dict()`."""
    groups = optimizer.param_groups
    states = [state for group in groups for state in group.states]
    tensors = _flat(groups, [group.settings for group in groups], dict(enumerate(states)))
    names = enumerate(name for group in groups for name in group.names)
    labels = _labels(optimizer) | {f"names.{i}": name for i, name in names if name}
    return snapshot(tensors) | as_entries(labels)


def load(optimizer: Optimizer, state: Mapping[str, Any]) -> None:
    """Carry out `optimizer.load_state_dict(state)`."""
    groups = optimizer.param_groups
    labels, entries = take_labels(state, _labels(optimizer), "optimizer")
    kept: dict[str, list[str]] = {}  # the names in the state of each saved parameter
    for key in entries:
        owner, _, name = str(key).rpartition(".")
        kept.setdefault(owner, []).append(name)

    settings = [_settings(group, f"param_groups.{i}", entries) for i, group in enumerate(groups)]
    states: dict[int, dict[str, Tensor]] = {}
    for group, options in zip(groups, settings, strict=True):
        places = _places(group, len(states), labels)
        for p, live, place in zip(group.params, group.states, places, strict=True):
            # State outlasts the setting that called for it, such as a momentum that is now 0.
            # With no labels, though, unknown state may be that of another rule.
            names = [name for name in kept.get(f"state.{place}", ()) if labels or name in live]
            states[place] = {
                name: live[name] if name in live else initial_state(p, name)
                for name in [*names, *group.rule.state_names(options)]
            }
    values, _ = matched(_flat(groups, settings, states), entries, "optimizer")
    for group in groups:
        checked_rate(values[group.rate])
    _write(groups, settings, list(states.values()), values)


def _labels(optimizer: Optimizer) -> Labels:
    groups = optimizer.param_groups
    settings: Options = {"group_sizes": [len(group.params) for group in groups]}
    for i, group in enumerate(groups):
        options = group.options.items()
        settings |= {f"param_groups.{i}.{k}": v for k, v in options if not is_numeric(v)}
    return labels_for(optimizer, settings)


def _flat(
    groups: list[ParamGroup], settings: list[Options], states: dict[int, dict[str, Tensor]]
) -> dict[str, Tensor]:
    """The live rates and state, and copies of the other settings."""
    tensors = {}
    for i, (group, options) in enumerate(zip(groups, settings, strict=True)):
        tensors[f"param_groups.{i}.lr"] = group.rate
        tensors |= {f"param_groups.{i}.{k}": Tensor(v) for k, v in options.items() if is_numeric(v)}
    for place, state in states.items():
        tensors |= {f"state.{place}.{name}": tensor for name, tensor in state.items()}
    return tensors


def _settings(group: ParamGroup, prefix: str, entries: Mapping[str, Any]) -> Options:
    """The group's settings as they were saved. Any that is missing is reported later."""
    options = dict(group.options)
    for name, live in options.items():
        if (key := f"{prefix}.{name}") in entries and is_numeric(live):
            value = as_tensor(entries[key]).numpy()
            value = value if isinstance(live, np.ndarray) else value.tolist()
            options[name] = (*value,) if type(live) is tuple and type(value) is list else value
    options, live = dict(group.rule.checked(options)), group.options
    is_same = all(v is live.get(k) or np.array_equal(v, live.get(k)) for k, v in options.items())
    return live if is_same else options  # a compiled step then stays valid


def _places(group: ParamGroup, start: int, labels: Labels) -> list[int]:
    """Where each of a group's parameters is in the saved state: by name, if both sides have any."""
    places = list(range(start, start + len(group.params)))
    theirs, ours = [labels.get(f"names.{place}", "") for place in places], list(group.names)
    if theirs == ours or not (any(theirs) and any(ours)):
        return places
    faults = [f"{name!r} is missing from its group" for name in ours if name not in theirs]
    faults += [f"{name!r} is unexpected in its group" for name in theirs if name not in ours]
    if faults or len(set(ours)) < len(ours):
        raise mismatch("optimizer", faults or ["the order differs, and the names are not unique"])
    place_of = dict(zip(theirs, places, strict=True))
    return [place_of[name] for name in ours]


@uninterrupted
def _write(
    groups: list[ParamGroup], settings: list[Options], states: States, values: dict[Tensor, Array]
) -> None:
    set_all(values.items())
    lives = [state for group in groups for state in group.states]
    for live, state in zip(lives, states, strict=True):
        for name in live.keys() - state.keys():  # in place, so that compiled steps stay valid
            del live[name]
        live |= state
    for group, options in zip(groups, settings, strict=True):
        group._adopt(options)
