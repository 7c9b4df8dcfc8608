"""Running the library's own update rules eagerly, with as few NumPy calls as can be.

On a small array, a call costs the same whatever the size. These rules treat each element on its
own, so they give the same numbers if they run once on many parameters, joined into one vector.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np

from ..autograd.ops import Array
from ..autograd.ops.shortcuts import SMALL
from ..autograd.tensor import Tensor

if TYPE_CHECKING:
    from .optimizer import ParamGroup

Change: TypeAlias = tuple[Tensor, Array]  # a tensor and its next value
Update: TypeAlias = Callable[..., tuple[Array, dict[str, Array]]]
_Member: TypeAlias = tuple[Tensor, Array, dict[str, Tensor]]  # a parameter, its gradient, its state
_Update = TypeVar("_Update", bound=Update)

BY_ELEMENT: set[Update] = set()


def by_element(update: _Update) -> _Update:
    """Mark a rule that may be given several parameters at once. An override is not marked."""
    BY_ELEMENT.add(update)
    return update


def bundled_changes(update: Update, group: ParamGroup) -> list[Change]:
    """The next values of a group's parameters, and of their state."""
    changes, dtype = [], None
    bundles: dict[Any, list[_Member]] = {}
    for p, state in zip(group.params, group.states):  # noqa: B905 (strict is slow)
        g = None if p._node is None else p._node.grad
        if g is None:
            continue
        if isinstance(g, Tensor):  # as `stored_value` does, with no call for each parameter
            g = g._value
        if state:
            step = float(state["step"]._value) if "step" in state else None
            key = (g.dtype, step) if g.size <= SMALL else p
            bundles.setdefault(key, []).append((p, g, state))
            continue
        # A rule with no state makes fewer calls than joining and parting would.
        if g.dtype is not dtype:
            dtype, lr = g.dtype, np.asarray(group.rate._value, g.dtype)
        changes.append((p, update(p._value, g, state, lr, group.options)[0]))
    for members in bundles.values():
        changes += _together(update, group, members)
    return changes


def _together(update: Update, group: ParamGroup, members: list[_Member]) -> list[Change]:
    params, gradients, states = zip(*members)  # noqa: B905
    old = {
        name: first._value if name == "step" else _joined([each[name]._value for each in states])
        for name, first in states[0].items()
    }
    p, g = _joined([p._value for p in params]), _joined(gradients)
    value, new = update(p, g, old, np.asarray(group.rate._value, g.dtype), group.options)
    like(p, value)
    for name in new:
        like(old[name], new[name])

    changes, end = [], 0
    for p, g, state in members:
        start, end, shape = end, end + g.size, g.shape
        part, is_flat = slice(start, end) if shape else start, len(shape) < 2
        changes.append((p, value[part] if is_flat else value[part].reshape(shape)))
        for name, vector in new.items():
            if name != "step":
                vector = vector[part] if is_flat else vector[part].reshape(shape)
            changes.append((state[name], vector))
    return changes


def _joined(arrays: Any) -> Array:
    return np.concatenate(arrays, None) if len(arrays) > 1 else arrays[0].ravel()


def like(old: Array, new: Array) -> Array:
    """`new`, if it has the dtype and the shape of `old`."""
    if new.dtype != old.dtype or new.shape != old.shape:
        raise ValueError(
            f"the update turns {old.dtype} {old.shape} into {new.dtype} {new.shape}. If the model "
            "was converted, make a new optimizer"
        )
    return new
