"""Layers and tensors that a module holds inside other objects, where they have no saved path.

They cannot be adopted, since such an object may only refer to another's layers. So they follow
`eval()`, and one that would miss its training or saving is an error.
"""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from itertools import islice
from types import FunctionType, MappingProxyType, MemberDescriptorType, ModuleType, NoneType
from typing import Any, TypeAlias

import numpy as np

from ..autograd.blocks import Setting
from ..autograd.tensor import Tensor
from .parameter import Buffer, is_parameter

Module: TypeAlias = Any  # `module.py` is built on this file

_MOST_VALUES = 1000  # under one attribute, which may hold a whole data set
_VALUES_A_TURN = 25  # so that a long list does not use them all up
_PLAIN = frozenset([NoneType, bool, int, float, complex, str, bytes, type, ModuleType])
_MAPPINGS = (dict, MappingProxyType)
_SEQUENCES = (list, tuple, deque, set, frozenset)
# Optimizers, films and the like use a model's parameters, and have none of their own.
_USERS = tuple(f"tinygrad_nn.{name}." for name in ("optim", "training", "viz", "compiler"))
_UNSEARCHED = (*_USERS, "logging.")
_IS_ALLOWED = ContextVar("hidden_state_is_allowed", default=False)


class Holder:
    """The base of `Module`, by which this file knows one."""


def hidden_modules(own: list[Module]) -> list[Module]:
    """The modules that a model, whose modules are `own`, holds only inside other objects."""
    return [part for *_, parts in _hidden(own) for part in parts if isinstance(part, Holder)]


def allowing_hidden() -> Setting:
    """For a block or a function that neither trains nor saves, hidden state is no error."""
    return Setting(_IS_ALLOWED, lambda _: True)


def check_none_hidden(own: list[Module], is_saving: bool = False) -> None:
    """Refuse a model with state that training, or saving, would pass over."""
    for holder, name, path, parts in _hidden(own):
        parameters = list(filter(is_parameter, parts))
        # The buffers of a frozen net stay with it.
        has_buffers = not parameters and any(isinstance(p, Buffer) and p.persistent for p in parts)
        is_missed = any(p.requires_grad for p in parameters) or (is_saving and has_buffers)
        if is_missed and not _IS_ALLOWED.get():
            kind = type(holder).__name__
            raise TypeError(
                f"{kind}.{path} is inside an object that is not a module, so it would be neither "
                "trained nor saved. Make that object an nn.Module, a list or a dict. If it is no "
                f"part of the model, set refers_to = [{name!r}] on the {kind}"
            )


def _hidden(own: list[Module]) -> Iterator[tuple[Module, str, str, list[Any]]]:
    """Each hidden thing's holder, attribute and path, and those of its parts that are hidden."""
    holders, known = list(own), set(map(id, own))
    knows_tensors = False
    contents: dict[int, set[int]] = {}  # by module, since every layer may refer to one trainer

    def has_holder(module: Module) -> bool:
        if id(module) not in contents:
            contents[id(module)] = set(map(id, module.modules()))
        return id(holder) in contents[id(module)]

    for holder in holders:
        for name, value in holder._searched():
            if type(value) in _PLAIN or issubclass(type(value), (Tensor, Holder)):
                continue
            for path, found in _inside(name, value, has_holder):
                if not knows_tensors:  # most models never need this
                    known.update(id(member) for module in own for _, member in module._members())
                    knows_tensors = True
                if id(found) not in known:
                    parts = [found] if isinstance(found, Tensor) else [p for _, p in found._walk()]
                    parts = [part for part in parts if id(part) not in known]
                    known.update(map(id, parts))
                    holders += (part for part in parts if isinstance(part, Holder))
                    yield holder, name, path, parts


def _inside(name: str, value: Any, has_holder: Callable[[Module], bool]) -> list[tuple[str, Any]]:
    """The modules and tensors in the objects under one attribute, the nearest first.

    An object that has the attribute's holder in it, as a trainer does, is not a part of that.
    One that can be called is taken for a layer that knows its parent.
    """
    owners: set[int] = set()
    found, seen, left = [], {id(value): value}, _MOST_VALUES
    pending = deque([(name, _entries(value), _as_object(value))])
    while pending and left > 0:
        path, entries, objects = pending.popleft()
        turn = list(islice(entries, _VALUES_A_TURN)) if owners.isdisjoint(objects) else []
        left -= len(turn)
        for key, item in turn:
            if not issubclass(kind := type(item), (Tensor, Holder)):
                if kind not in _PLAIN and id(item) not in seen:
                    seen[id(item)] = item
                    pending.append((f"{path}.{key}", _entries(item), objects + _as_object(item)))
            elif objects and not (issubclass(kind, Holder) and has_holder(item)):
                found.append((f"{path}.{key}", item, objects))
            elif objects and not callable(seen[objects[-1]]):
                owners.add(objects[-1])
        if len(turn) == _VALUES_A_TURN:
            pending.append((path, entries, objects))
    return [(path, item) for path, item, objects in found if owners.isdisjoint(objects)]


def _as_object(value: Any) -> tuple[int, ...]:
    """Its id, unless it is a container, which belongs to whatever holds it."""
    return () if issubclass(type(value), (dict, *_SEQUENCES)) else (id(value),)


def _entries(value: Any) -> Iterator[tuple[Any, Any]]:
    """What a value stores. No property runs, and another thread may change it meanwhile."""
    kind: Any = type(value)
    if issubclass(kind, _MAPPINGS):
        yield from list(islice(value.items(), _MOST_VALUES))
    elif issubclass(kind, _SEQUENCES):
        yield from enumerate(list(islice(value, _MOST_VALUES)))
    elif issubclass(kind, np.ndarray):
        yield from enumerate(value.flat if value.dtype == object else ())
    else:
        attributes = {}
        with suppress(AttributeError):
            attributes = object.__getattribute__(value, "__dict__")
        if (slots := _slots(kind)) is None:
            yield "__wrapped__", attributes.get("__wrapped__")
            return
        yield from _entries(attributes)
        for slot in slots:
            with suppress(AttributeError):  # it is not set
                yield slot.__name__, slot.__get__(value)


@functools.lru_cache(256)
def _slots(kind: type) -> list[MemberDescriptorType] | None:
    """Where a class's objects keep values beside their dict. None if they hold no layers."""
    if issubclass(kind, (FunctionType, type, ModuleType)):
        return None
    if any(f"{base.__module__}.".startswith(_UNSEARCHED) for base in kind.__mro__):
        return None
    members = (pair for base in kind.__mro__ for pair in vars(base).items())
    return [it for name, it in members if type(it) is MemberDescriptorType and name != "__dict__"]
