"""Giving shared tensors another value or node for one call, which no other thread sees.

While any thread does so, the tensor has a class that looks for these in the running context first.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

from ..tensor import Tensor
from . import drafts

_Result = TypeVar("_Result")
_OWN: ContextVar[dict[int, dict[str, Any]]] = ContextVar("own", default={})  # noqa: B039 (never mutated)
# For each tensor, the calls that have their own form of it. Each is a set, which collects the ids
# of those of its tensors that are used outside such calls meanwhile.
_calls: dict[int, dict[int, set[int]]] = {}


def privately(
    tensors: Iterable[Tensor], function: Callable[..., _Result], *args: Any,
    used_outside: set[int] | None = None,
) -> _Result:  # fmt: skip
    """Call a function, for which the tensors stay as they are now. Its own changes end with it."""
    tensors, context = list(tensors), copy_context()
    call = set() if used_outside is None else used_outside
    # Not a comprehension, from which Ctrl-C passes by every handler in Pyodide's Python 3.14.2.
    lending = ((id(x), _lend(x, call)) for x in tensors)
    try:
        with drafts.lock: own = dict(lending)  # noqa: E701 # fmt: skip
        call.clear()  # lending is no use
        context.run(_OWN.set, _OWN.get() | own)
        result = context.run(function, *args)
        with drafts.lock: _give_back(tensors, call)  # noqa: E701 # fmt: skip
    except BaseException:  # unlike `finally`, this also covers Ctrl-C while they are given back
        with drafts.lock: _give_back(tensors, call)  # noqa: E701 # fmt: skip
        raise
    return result


def lasting_type(value: Any) -> type:
    """The class that a value has while no call has its own form of it."""
    kind = type(value)
    return kind.__mro__[1] if "_is_lent" in vars(kind) else kind


def _lend(tensor: Tensor, call: set[int]) -> dict[str, Any]:
    drafts.finish(tensor)
    _calls.setdefault(id(tensor), {})[id(call)] = call
    tensor.__class__ = _lent(lasting_type(tensor))
    return {"_value": tensor._value, "_node": tensor._node}


def _give_back(tensors: list[Tensor], call: set[int]) -> None:
    for tensor in tensors:
        calls = _calls.get(id(tensor), {})
        calls.pop(id(call), None)
        if not calls:
            drafts.finish(tensor)
            tensor.__class__ = lasting_type(tensor)
            _calls.pop(id(tensor), None)


def _own_or_shared(name: str) -> property:
    slot = drafts.SLOTS[name]

    def get(tensor: Tensor) -> Any:
        if own := _OWN.get().get(id(tensor)):
            return own[name]
        for call in [*_calls.get(id(tensor), {}).values()]:
            call.add(id(tensor))
        return slot.__get__(tensor)

    def set(tensor: Tensor, value: Any) -> None:
        if own := _OWN.get().get(id(tensor)):
            own[name] = value
        else:
            slot.__set__(tensor, value)

    return property(get, set)


@functools.cache
def _lent(kind: type[Tensor]) -> type[Tensor]:
    members = {"__slots__": (), "__module__": kind.__module__, "_is_internal": True}
    properties = {name: _own_or_shared(name) for name in drafts.SLOTS}
    return type(kind.__name__, (kind,), {**members, **properties, "_is_lent": True})
