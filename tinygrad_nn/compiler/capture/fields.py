"""What a class in C keeps for an object, such as an array's `base` or an error's `__cause__`."""

from __future__ import annotations

import types
from typing import Any

import numpy as np

from ...autograd.tensor import Tensor
from .guards import same
from .state import Depth, StateFinder

_OF_ANY_OBJECT = ("__class__", "__dict__", "__weakref__")
_LABELLED = (type, types.FunctionType, Tensor)
# The guard of a loose array's content covers these.
_OF_CONTENT = ("shape", "ndim", "size", "dtype", "itemsize", "nbytes", "real", "imag")
# Those that a name which is computed may stand for, beside the ones that every object has guarded.
CHANGEABLE = ("base", "flags", "name", "__name__", "__qualname__")


def is_label(owner: Any, name: str) -> bool:
    """Whether this is a fact that can be changed, and that neither a dict nor the tracer shows."""
    if isinstance(owner, Tensor):
        return name == "name" or (name == "dtype" and owner._node is None)
    return isinstance(owner, type | types.FunctionType) and name in ("__name__", "__qualname__")


class Fields:
    """Guards fields. One that is read from an unknown value is guarded on each loose object."""

    def __init__(self, finder: StateFinder) -> None:
        self._finder = finder
        self._asked: dict[str, None] = {}
        self._tried = 0  # how many of the loose objects have had those names
        self._guarded: set[tuple[int, str]] = set()

    def ask(self, *names: str) -> None:
        """Note attributes that some code reads, from an object that could be any loose one."""
        for name in names:
            if name not in self._asked:
                self._asked[name] = None
                for owner in self._finder.loose_in_c[: self._tried]:
                    self._try(owner, name)

    def settle(self) -> None:
        """Try the names on the objects that have come loose since the last time."""
        while self._tried < len(self._finder.loose_in_c):
            owner = self._finder.loose_in_c[self._tried]
            self._tried += 1
            for name in self._asked:
                self._try(owner, name)

    def _try(self, owner: Any, name: str) -> None:
        is_covered = isinstance(owner, np.ndarray | np.generic) and name in _OF_CONTENT
        if name == "dtype" and is_label(owner, name):
            self._finder.dtypes.append((owner, owner.dtype))
        elif not is_covered and (is_label(owner, name) or not isinstance(owner, _LABELLED)):
            self.guard(owner, name)

    def guard(self, owner: Any, name: str) -> None:
        """Guard one attribute of an object, if it is such a field."""
        finder = self._finder
        getter: Any = finder.guards.members_of(type(owner))[0].get(name)
        is_native = type(getter) is types.GetSetDescriptorType and name not in _OF_ANY_OBJECT
        is_field = is_label(owner, name) or (is_native and not isinstance(owner, Tensor))
        if not is_field or (id(owner), name) in self._guarded:
            return
        self._guarded.add((id(owner), name))
        place, path = f"{finder.guards.name(owner)}.{name}", f"{finder.paths[id(owner)]}.{name}"
        if is_label(owner, name):
            return finder.guards.expect(place, getattr(owner, name), path)
        try:
            value, again = getter.__get__(owner), getter.__get__(owner)
        except Exception:  # so will the code, if it gets here
            return
        if name == "flags" and isinstance(owner, np.ndarray):
            finder.guards.expect(f"{place}.num", value.num, path)
        elif same(value, again):  # if not, it is made anew from what is guarded, as `a.T` is
            finder.guards.expect(place, value, path)
            finder.follow(value, path, Depth.LOOSE)
