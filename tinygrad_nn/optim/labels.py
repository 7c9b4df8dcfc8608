"""What a state dict says of the object that it came from, for a load to check.

Every value in a state dict is a tensor, so a label is written in a key, as in "kind=SGD".
Only the labels that a state has are checked: older checkpoints have none.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from ..autograd.tensor import Tensor, as_tensor
from ..nn.state import check_is_state, mismatch

Labels: TypeAlias = dict[str, str]


def is_numeric(setting: Any) -> bool:
    """Whether a tensor can hold this setting."""
    if isinstance(setting, list | tuple):
        return all(map(is_numeric, setting))
    if isinstance(setting, Tensor | np.ndarray | np.generic):
        return setting.dtype.kind in "fiub"
    return isinstance(setting, int | float)


def labels_for(owner: object, settings: Mapping[str, Any]) -> Labels:
    """The class of `owner`, and those settings that are the same text in every process."""
    labels = {"kind": type(owner).__name__}
    for name, value in settings.items():
        if value is None or isinstance(value, str):
            labels[name] = repr(value)
        elif is_numeric(value):  # the last digits of a computed number depend on the machine
            labels[name] = ",".join(f"{x:.12g}" for x in as_tensor(value).numpy().ravel().tolist())
    return labels


def as_entries(labels: Labels) -> dict[str, Tensor]:
    """Labels as a part of a state dict."""
    return {f"{name}={text}": Tensor(True) for name, text in labels.items()}


def take_labels(
    state: Mapping[str, Any], expected: Labels, owner: str
) -> tuple[Labels, dict[str, Any]]:
    """The labels of `state` and the rest of it, unless one of them is not as `expected`."""
    check_is_state(state)
    labels = dict(str(key).split("=", 1) for key in state if "=" in str(key))
    faults = [
        f"the saved {name} is {labels[name]}, but here it is {text}"
        for name, text in expected.items()
        if labels.get(name, text) != text
    ]
    if faults:
        raise mismatch(owner, faults)
    return labels, {key: value for key, value in state.items() if "=" not in str(key)}
