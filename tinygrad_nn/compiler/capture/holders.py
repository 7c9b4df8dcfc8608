"""Objects that have attributes, and guards for those, one by one."""

from __future__ import annotations

import functools
import inspect
import threading
import types
from collections.abc import Mapping, Set
from typing import Any

from ...autograd.tensor import Tensor
from ..cpython import IMMUTABLE_TYPE
from ..origins import Origin, origin_of, origin_of_class
from .aliases import type_test
from .guards import ABSENT, ATOMS, CONTAINERS, Guard, Guards
from .writing import keep_attributes

# These gain attributes that only matter to code which asks whether they are there.
_PLAIN = (Tensor, types.FunctionType)
DEFAULTS = {"__defaults__", "__kwdefaults__"}
_CODE = (types.ModuleType, type)


class Holder:
    """An object whose attributes are watched. `own` has them as the call found them."""

    def __init__(self, target: Any, path: str, guards: Guards) -> None:
        self.target, self.path, self._guards = target, path, guards
        own = getattr(target, "__dict__", None)
        # An alias such as `list[int]` shows its class's attributes, and has none of its own.
        self._dict = own if isinstance(own, dict) or isinstance(target, type) else None
        self.own: Mapping[str, Any] = {} if self._dict is None else guards.as_found(self._dict)
        self._found: dict[str, Any] = {}
        self._inert: set[str] = set()
        self._is_counted = False
        self.inherited: Mapping[str, Any] = {}
        self.stored = set(self.own)  # the names of its attributes, less methods and properties
        if isinstance(target, _CODE):
            self.origins = {
                origin_of_class(target) if isinstance(target, type) else origin_of(vars(target))
            }
        else:
            self.origins = {origin_of_class(base) for base in type(target).__mro__[:-1]}
            self.inherited, stored = guards.members_of(type(target))
            self.stored |= stored | (DEFAULTS if isinstance(target, types.FunctionType) else set())
        # The classes of Python, NumPy and this library are taken to keep their methods.
        self.is_fixed = isinstance(target, _CODE) and Origin.USER not in self.origins
        self.is_plain = isinstance(target, _PLAIN)
        is_open = not (self.is_fixed or self.is_plain or self.origins == {Origin.ENGINE})
        if is_open or Origin.USER in self.origins:
            self._guard_class()
        if is_open:
            self.count()

    def _guard_class(self) -> None:
        """`__class__` and `__bases__` can be assigned to."""
        guards, target = self._guards, self.target
        if not type(target).__flags__ & IMMUTABLE_TYPE or type(target) is types.ModuleType:
            guards.add(type_test(guards, guards.name(target), target), self.path)
        if isinstance(target, type):
            test = f"{guards.name(target)}.__mro__ is {guards.name(target.__mro__)}"
            guards.add(test, f"the bases of {self.path}")

    def count(self) -> None:
        """Guard against a new attribute."""
        if self._dict is not None and not self._is_counted:
            self._is_counted = True
            guards, names, about = self._guards, set(self.own), f"the attributes of {self.path}"
            own, present = guards.name(self._dict), f"{guards.name(self.target)}.__dict__"
            if isinstance(self.target, threading.local):  # each thread has its own
                own = present
            elif not isinstance(self.target, _CODE) and self.target.__dict__ is self._dict:
                undo = functools.partial(object.__setattr__, self.target, "__dict__", self._dict)
                guards.add(f"{present} is {own}", about, undo)
            undo = functools.partial(keep_attributes, self.target, names)
            guards.add(f"{own}.keys() == {guards.name(names)}", about, undo)

    def among(self, names: Set[str]) -> list[str]:
        """Those of some names that it has."""
        return sorted(self.stored & names, key=str)

    def is_callable(self, name: str) -> bool:
        value = self.own.get(name, self.inherited.get(name))
        return callable(value) or hasattr(type(value), "__get__")

    def is_computed(self, name: str) -> bool:
        """Whether its class gives this attribute, as a method or a property."""
        kind = type(self.inherited.get(name))
        if kind is types.MemberDescriptorType and not isinstance(self.target, Tensor):
            return False
        return hasattr(kind, "__set__") or (hasattr(kind, "__get__") and name not in self.own)

    def read(self, name: str) -> Any:
        """Guard what is stored under a name, and give it."""
        if name not in self._found:
            self._found[name] = self._guard(name)
        return self._found[name]

    def _guard(self, name: str) -> Any:
        target, path, value = self.target, f"{self.path}.{name}", self.own.get(name, ABSENT)
        is_class = isinstance(target, type)
        if self.is_fixed and (value is ABSENT or (is_class and _is_fixed_code(value))):
            return value
        if name in self.own and (is_class or self.is_computed(name)):
            return self._guards.expect_entry(target, self._dict, name, path)
        if self.is_computed(name) or (name not in self.own and name not in self.inherited):
            return ABSENT
        if name not in self.own:
            value = self.inherited[name]
            if isinstance(value, types.MemberDescriptorType):
                value = getattr(target, name, ABSENT)
        self._guards.expect_attribute(target, name, value, path)
        return value

    def all_names(self) -> list[str]:
        """What code can read that names nothing. Python's own entries, such as __doc__, stay."""
        if self.is_fixed or (self.origins == {Origin.ENGINE} and not self.is_plain):
            return []
        self.count()
        slots = (k for k, v in self.inherited.items() if inspect.ismemberdescriptor(v))
        return [k for k in (*self.own, *slots) if not (str(k)[:2] == str(k)[-2:] == "__")]

    def renamed_methods(self) -> list[str]:
        """Other methods are guarded by the name of their code, when that is entered."""
        members = self.own.items() if isinstance(self.target, type) and not self.is_fixed else ()
        return [
            name
            for name, member in members
            if callable(member)
            and getattr(getattr(member, "__code__", None), "co_name", None) != name
            and not name.startswith("__annotate")
        ]

    def read_by_other_libraries(self) -> list[str]:
        """What the methods that it has from Python or NumPy may read, as those are not entered."""
        if self.is_fixed or self.is_plain or Origin.TRUSTED not in self.origins:
            return []
        kind = type(self.target)
        if self.origins == {Origin.TRUSTED} and kind.__name__ != "Namespace":
            return [*self.all_names(), *self.own]
        trusted = (base for base in kind.__mro__ if origin_of_class(base) is Origin.TRUSTED)
        return self.among(set().union(*map(_names_in_methods, trusted)))

    def read_by_this_library(self, names: Set[str]) -> list[str]:
        """What the code of layers and optimizers, which has these names in it, may read."""
        if self.is_fixed or Origin.LIBRARY not in self.origins:
            return []
        found = set(self.among(names))
        if Origin.USER in self.origins and not isinstance(self.own.get("data"), Tensor):
            found.discard("data")  # that code means a tensor's
        if not names.isdisjoint(("vars", "getattr", "setattr", "__dict__")):
            # It searches for tensors and modules, and fetches settings with getattr.
            kinds: Any = (*CONTAINERS, tuple, Tensor, *(ATOMS if "getattr" in names else ()))
            found |= {
                name
                for name, value in self.own.items()
                if (isinstance(value, kinds) or _is_library_object(value))
                and name not in found
                and not self._stays_inert(name)
            }
        return sorted(found, key=str)

    def _stays_inert(self, name: str) -> bool:
        """Whether `parameters()` finds nothing here. It may change while that is so."""
        if name in self._inert:
            return True
        if Origin.USER not in self.origins or isinstance(self.own[name], (tuple, *ATOMS)):
            return False
        guard = Guard(f"is_inert({self._guards.name(self._dict)}[{name!r}])", f"{self.path}.{name}")
        if self._guards.holds(guard):
            self._guards.all.append(guard)
            self._inert.add(name)
        return name in self._inert


def _is_fixed_code(value: Any) -> bool:
    if isinstance(value, types.FunctionType):
        return origin_of(value.__globals__) is not Origin.USER
    if isinstance(value, types.ModuleType):
        return origin_of(vars(value)) is not Origin.USER
    kind = value if isinstance(value, type) else type(value)
    is_code = callable(value) or hasattr(kind, "__get__")
    return is_code and origin_of_class(kind) is not Origin.USER


def _is_library_object(value: Any) -> bool:
    return any(origin_of_class(base) is Origin.LIBRARY for base in type(value).__mro__)


@functools.lru_cache(256)
def _names_in_methods(kind: type) -> set[str]:
    functions = (getattr(member, "fget", member) for member in vars(kind).values())
    codes = [f.__code__ for f in functions if isinstance(f, types.FunctionType)]
    return {name for code in codes for name in code.co_names}
