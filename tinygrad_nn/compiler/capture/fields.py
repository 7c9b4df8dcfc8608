"""What a class in C keeps for an object, such as an array's `base` or an error's `__cause__`."""

from __future__ import annotations

import types
from typing import Any

import numpy as np

from ...autograd.tensor import Tensor
from .guards import same
from .state import Depth, StateFinder

_OF_ANY_OBJECT = ("__class__", "__dict__", "__weakref__")
# The guard of a loose array's content covers these.
_OF_CONTENT = ("shape", "ndim", "size", "dtype", "itemsize", "nbytes", "real", "imag")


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
        if not (isinstance(owner, np.ndarray | np.generic) and name in _OF_CONTENT):
            self.guard(owner, name)

    def guard(self, owner: Any, name: str) -> None:
        """Guard one attribute of an object, if it is such a field."""
        finder = self._finder
        getter: Any = finder.guards.members_of(type(owner))[0].get(name)
        is_native = type(getter) is types.GetSetDescriptorType and name not in _OF_ANY_OBJECT
        if not is_native or isinstance(owner, Tensor) or (id(owner), name) in self._guarded:
            return
        self._guarded.add((id(owner), name))
        place, path = f"{finder.guards.name(owner)}.{name}", f"{finder.paths[id(owner)]}.{name}"
        try:
            value, again = getter.__get__(owner), getter.__get__(owner)
        except Exception:  # so will the code, if it gets here
            return
        if name == "flags" and isinstance(owner, np.ndarray):
            finder.guards.expect(f"{place}.num", value.num, path)
        elif same(value, again):  # if not, it is made anew from what is guarded, as `a.T` is
            finder.guards.expect(place, value, path)
            finder.follow(value, path, Depth.LOOSE)
