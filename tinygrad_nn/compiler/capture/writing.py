"""Writing to Python state behind the back of its owner, to undo a change or to repeat it."""

from __future__ import annotations

import random
import types
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ...autograd.graph import Node
from ...autograd.tensor import Tensor


def set_attribute(target: Any, name: str, value: Any) -> None:
    own = getattr(target, "__dict__", {})
    if isinstance(target, type):
        type.__setattr__(target, name, value)
    elif name in own:
        own[name] = value
    elif not (hasattr(target, name) and getattr(target, name) is value):  # it may be inherited
        object.__setattr__(target, name, value)


def delete_attribute(target: Any, name: str) -> None:
    if hasattr(target, name):
        object.__delattr__(target, name)


def set_item(container: Any, key: Any, value: Any) -> None:
    if not isinstance(container, types.MappingProxyType):
        container[key] = value


def set_node(tensor: Tensor, node: Node | None, requires_grad: bool) -> None:
    if tensor.is_leaf:
        tensor.requires_grad = requires_grad  # freezing also marks the leaf's own node
    tensor._node = node


def keep_attributes(target: Any, names: set[str]) -> None:
    for name in vars(target).keys() - names:
        if isinstance(target, type):
            type.__delattr__(target, name)
        elif not isinstance(vars(target)[name], types.ModuleType):  # an import happens only once
            del vars(target)[name]


def rewinder(generator: Any) -> Callable[[], None]:
    """A function that puts a random generator back where it is now."""
    if isinstance(generator, random.Random):
        return partial(generator.setstate, generator.getstate())
    if isinstance(generator, np.random.RandomState):
        return partial(generator.set_state, generator.get_state(legacy=False))
    bits = getattr(generator, "bit_generator", generator)
    return partial(setattr, bits, "state", bits.state)


def refill(container: Any, items: list[tuple[Any, Any]]) -> None:
    if isinstance(container, types.MappingProxyType):
        return
    container.clear()
    if isinstance(container, dict):
        for key, item in items:
            container[key] = item
    else:
        fill = container.update if isinstance(container, set) else container.extend
        fill(item for _, item in items)
