"""Finding the Python state that a function can read, and guarding it.

Code can only read the attributes and globals that it names. So as each function is first
entered, its names are looked up on every object reached so far, which reaches more objects.
That happens before the function runs, so each guard holds what the call started with.
"""

from __future__ import annotations

import array
import contextvars
import functools
import gc
import inspect
import io
import logging
import operator
import random
import sys
import types
import weakref
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...autograd.ops import Op
from ...autograd.tensor import Tensor
from ...autograd.writes.views import View
from ..errors import JitError, refusal
from ..origins import Origin, origin_of, origin_of_class
from .guards import Guard, Guards, content
from .names import REFLECTIVE, names_in, names_in_methods
from .writing import keep_attributes, refill, set_attribute, set_item

MOST_ARRAY_BYTES = 2**20
MOST_OBJECTS = 100_000
GENERATOR = "the random generator"
_FEW = 12  # a container with more items is checked by one call, not by a guard for each

ATOMS = (int, float, complex, str, bytes, range, slice, type(None), np.generic, np.dtype)
_OUTSIDE = (io.IOBase, logging.Logger)  # using these is refused; holding them is harmless
_CONTAINERS = (list, deque, set, dict, types.MappingProxyType)
_BUFFERS = (np.ndarray, bytearray, array.array, memoryview)
# These gain attributes that only matter to code which asks whether they are there.
_PLAIN = (Tensor, types.FunctionType)
_CACHED = type(functools.cache(abs))
_PARTS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__self__", "__func__"),
    types.BuiltinMethodType: ("__self__",),
    functools.partial: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    property: ("fget", "fset"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    **{type(getattr({}, view)()): ("mapping",) for view in ("keys", "values", "items")},
}
_ABSENT = object()
_EMPTY_CELL = types.CellType()


@dataclass
class _Holder:
    """An object with attributes, and those of them that are guarded so far."""

    target: Any
    path: str
    origins: set[Origin]
    guarded: set[str] = field(default_factory=set)


class StateFinder:
    """Adds guards for all the state that is reached from the values it is told to follow."""

    def __init__(self, guards: Guards) -> None:
        self.guards = guards
        self.reached: dict[int, Any] = {}
        self._pending: list[tuple[Any, str, bool]] = []
        self._holders: list[_Holder] = []
        self._names = {Origin.USER: {"__wrapped__"}, Origin.LIBRARY: set[str]()}
        self._methods: set[str] = set()
        self._globals: set[tuple[int, str]] = set()
        self._generator(np.random.get_state.__self__, "np.random")  # type: ignore[attr-defined]
        self._generator(random.getstate.__self__, "random")  # type: ignore[attr-defined]

    def follow(self, value: Any, path: str) -> None:
        """Guard what can be reached from `value`."""
        self._later(value, path)
        self._drain()

    def enter(self, code: types.CodeType, module: dict[str, Any], origin: Origin) -> None:
        """Guard what a function that is about to run can read."""
        if origin is Origin.LIBRARY:
            self._look_up(set(code.co_names), set(), origin)
        else:
            names = names_in(code)
            for name in sorted(names.globals):
                self._global(module, name)
            for name in names.imports:
                self._later(sys.modules.get(name), name)
            searches = {"getattr" for name in names.searched if not _is_fixed(module.get(name))}
            self._look_up(names.attributes | searches, names.methods, origin)
        self._drain()

    def _look_up(self, names: set[str], methods: set[str], origin: Origin) -> None:
        """Guard these attributes on every object reached so far, and on those still to come."""
        names, methods = names - self._names[origin], methods - self._methods
        self._names[origin] |= names
        self._methods |= methods
        for holder in self._holders if names or methods else ():
            if origin is Origin.USER or origin in holder.origins:
                self._attributes(holder, names, origin, methods)

    def _later(self, value: Any, path: str, is_named: bool = True) -> None:
        if not isinstance(value, ATOMS) and id(value) not in self.reached:
            self.reached[id(value)] = value
            self._pending.append((value, path, is_named))

    def _drain(self) -> None:
        while self._pending:
            self._visit(*self._pending.pop())

    def _global(self, module: dict[str, Any], name: str) -> None:
        if (id(module), name) not in self._globals:
            self._globals.add((id(module), name))
            self._entry(module, module, name, name)

    def _entry(self, owner: Any, mapping: Any, key: str, path: str) -> None:
        """Guard a name in `mapping`, which holds the globals, or else the attributes of `owner`."""
        holder, index = self.guards.name(mapping), self.guards.name(key)
        if key in mapping:
            write = functools.partial(set_item if owner is mapping else set_attribute, owner, key)
            self.guards.expect(f"{holder}[{index}]", mapping[key], path, write)
            self._later(mapping[key], path)
        else:
            self.guards.add(f"{index} not in {holder}", path, lambda: mapping.pop(key, None))

    def _visit(self, value: Any, path: str, is_named: bool) -> None:
        kind = type(value)
        if isinstance(value, _OUTSIDE):
            return
        if isinstance(value, View):  # it has no value or node of its own
            self._later(value._source.root, path)
        elif isinstance(value, Tensor):
            self.guards.expect_node(value, value._node, f"the graph or requires_grad of {path}")
        elif isinstance(value, types.FunctionType):
            self._function(value, path, is_named)
        elif isinstance(value, tuple(_PARTS)):
            for part in next(parts for base, parts in _PARTS.items() if isinstance(value, base)):
                self._later(getattr(value, part), path)
            return
        elif isinstance(value, Op):
            self._later(None if value.is_built_in else value.rules, path)
        elif isinstance(value, _CACHED):
            self._cache(value, path)
        elif isinstance(value, contextvars.ContextVar):
            place = f"{self.guards.name(value)}.get({self.guards.name(_ABSENT)})"
            self.guards.expect(place, value.get(_ABSENT), path)
            self._later(value.get(None), path)
        elif isinstance(value, operator.attrgetter | operator.methodcaller):
            self._look_up({"getattr"}, set(), Origin.USER)
        elif isinstance(value, weakref.ref):
            self._later(value(), path)
        elif isinstance(value, tuple | frozenset):
            self._items(enumerate(value), path)
        elif isinstance(value, _CONTAINERS):
            self._container(value, path)
        elif _is_generator(value):
            return self._generator(value, path)
        elif isinstance(value, _BUFFERS) or _is_table(kind):
            return self._array(value, path)
        elif is_named and isinstance(value, Iterator) and origin_of_class(kind) is Origin.TRUSTED:
            cure = "Take the next item outside the function, and pass it as an argument"
            raise JitError(refusal(f"a function that reads the iterator `{path}`", cure))
        self._hold(value, path)

    def _function(self, function: types.FunctionType, path: str, is_named: bool) -> None:
        origin = origin_of(function.__globals__)
        if origin is Origin.USER:
            for part in ("__code__", "__defaults__", "__kwdefaults__"):
                if (value := getattr(function, part)) is not None:
                    self._attribute(function, part, value, path)
                    self._later(None if part == "__code__" else value, f"a default of {path}")
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        for name, cell in cells:
            if cell == _EMPTY_CELL:
                self.guards.add(
                    f"{self.guards.name(cell)} == {self.guards.name(_EMPTY_CELL)}", name
                )
            else:
                if origin is Origin.USER and id(cell) not in self.reached:
                    self.reached[id(cell)] = cell
                    self._attribute(cell, "cell_contents", cell.cell_contents, name)
                self._later(cell.cell_contents, name, is_named)

    def _cache(self, function: Any, path: str) -> None:
        """Guard what `functools.cache` holds, since a call that it answers enters no code."""
        if origin_of(getattr(function.__wrapped__, "__globals__", vars(sys))) is not Origin.USER:
            return
        held = [x for x in gc.get_referents(function) if x is not vars(function)]
        *_, cache = (x for x in held if type(x) is dict)  # a bounded cache lists its results first
        name, about = self.guards.name, f"the cache of {path}"
        self.guards.add(f"still_has({name(cache)}, {name(cache.copy())})", about)
        test = f"{name(function)}.cache_info().misses == {function.cache_info().misses}"
        self.guards.all.append(Guard(test, about, on_calls=False))
        for result in (*cache.values(), *(x for x in held if x is not cache)):
            self._later(result, f"{path}()")

    def _items(self, items: Iterable[tuple[Any, Any]], path: str) -> None:
        for key, item in items:
            if not isinstance(item, ATOMS):
                self._later(item, f"{path}[{key!r:.40}]")

    def _container(self, container: Any, path: str) -> None:
        if len(container) + len(self.reached) > MOST_OBJECTS:
            what = f"a function that reaches over {MOST_OBJECTS:,} Python objects, as in `{path}`"
            raise JitError(refusal(what, "Wrap data in a Tensor, or pass it as an argument"))
        name, is_mapping = self.guards.name(container), isinstance(container, Mapping)
        items = list(container.items() if is_mapping else enumerate(container))
        undo = functools.partial(refill, container, items)
        if not items:
            self.guards.add(f"not {name}", path, undo)
        elif isinstance(container, list) and len(items) <= _FEW:
            self.guards.add(f"len({name}) == {len(items)}", path, undo)
            for index, item in items:
                write = functools.partial(set_item, container, index)
                self.guards.expect(f"{name}[{index}]", item, f"{path}[{index}]", write)
        elif is_mapping and len(items) <= _FEW and all(type(key) is str for key, _ in items):
            self.guards.add(f"[*{name}] == {self.guards.name([*container])}", path, undo)
            for key, item in items:
                write = functools.partial(set_item, container, key)
                self.guards.expect(f"{name}[{key!r}]", item, f"{path}[{key!r}]", write)
        else:
            self.guards.add(f"same_items({name}, {self.guards.name([*container])})", path, undo)
            if is_mapping:
                values = self.guards.name([*container.values()])
                self.guards.add(f"same_items({name}.values(), {values})", path, undo)
                self._items(enumerate(container), f"the keys of {path}")
        self._items(items, path)

    def _generator(self, generator: Any, path: str) -> None:
        self.reached[id(generator)] = generator
        test = f"content({self.guards.name(generator)}) == {self.guards.name(content(generator))}"
        self.guards.all.append(Guard(test, f"{GENERATOR} {path}", on_calls=False))

    def _array(self, data: Any, path: str) -> None:
        size = getattr(data, "nbytes", None) or 8 * int(np.prod(np.shape(data)))
        if size > MOST_ARRAY_BYTES:
            what = (
                f"a function that reads the raw array `{path}` of {size:,} bytes: each call would "
                f"have to check it for edits, and the limit is {MOST_ARRAY_BYTES:,}"
            )
            raise JitError(refusal(what, "Pass it as an argument, or wrap it in a Tensor"))
        undo = None
        if isinstance(data, np.ndarray):
            undo = functools.partial(np.copyto, data, data.copy())
            self._items(enumerate(data.flat if data.dtype == object else ()), path)
        test = f"content({self.guards.name(data)}) == {self.guards.name(content(data))}"
        self.guards.add(test, path, undo)

    def _hold(self, target: Any, path: str) -> None:
        """Watch an object's attributes: those named so far, and those that later code names."""
        if isinstance(target, types.ModuleType):
            origins = {origin_of(vars(target))} & {Origin.USER}
        elif isinstance(target, type):
            origins = {origin_of_class(target)} & {Origin.USER}
            for base in target.__bases__:
                self._later(base, base.__name__)
        else:
            kind = type(target)
            self._later(kind, kind.__name__)
            origins = {origin_of_class(base) for base in kind.__mro__[:-1]}
            # An alias such as `list[int]` shows its class's attributes, and has none of its own.
            has_own = isinstance(getattr(target, "__dict__", None), dict)
            if Origin.USER in origins:
                self.guards.add(
                    f"type({self.guards.name(target)}) is {self.guards.name(kind)}", path
                )
            elif not has_own:
                return
        if not origins:
            return
        holder = _Holder(target, path, origins)
        self._holders.append(holder)
        own = getattr(target, "__dict__", None)
        is_plain = isinstance(target, _PLAIN)
        if own is not None and not is_plain and origins != {Origin.ENGINE}:
            self._count_attributes(target, path)
        if isinstance(target, type):  # other methods are guarded when their code is entered
            methods = {k: v for k, v in vars(target).items() if inspect.isfunction(v)}
            renamed = {k for k, v in methods.items() if v.__code__.co_name != k}
            self._attributes(holder, renamed, Origin.USER)
        if Origin.LIBRARY in origins:
            self._attributes(holder, self._names[Origin.LIBRARY], Origin.LIBRARY)
        self._attributes(holder, self._names[Origin.USER], Origin.USER, self._methods)
        # Trusted code is not entered, so what it may read is guarded from the start.
        if origins == {Origin.TRUSTED} and not is_plain and not _is_record(target):
            self._attributes(holder, set(own or ()), Origin.TRUSTED)
        elif Origin.TRUSTED in origins and not is_plain:
            for base in type(target).__mro__:
                if origin_of_class(base) is Origin.TRUSTED:
                    self._attributes(holder, names_in_methods(base), Origin.TRUSTED)

    def _count_attributes(self, target: Any, path: str) -> None:
        undo = functools.partial(keep_attributes, target, set(vars(target)))
        test = f"len({self.guards.name(vars(target))}) == {len(vars(target))}"
        self.guards.add(test, f"the attributes of {path}", undo)

    def _attributes(
        self, holder: _Holder, names: set[str], reader: Origin, methods: Set[str] = frozenset()
    ) -> None:
        target = holder.target
        own = getattr(target, "__dict__", {})
        is_reflective = not names.isdisjoint(REFLECTIVE)
        may_probe = reader is Origin.USER and (is_reflective or "hasattr" in names)
        if may_probe and isinstance(target, _PLAIN) and hasattr(target, "__dict__"):
            self._count_attributes(target, holder.path)
        if is_reflective:
            found = _all_attributes(target, reader is Origin.USER, "getattr" in names)
            if reader is Origin.LIBRARY and Origin.USER in holder.origins:
                found -= self._inert_attributes(holder, found - names)
            names = names | found
        for name in sorted((names | methods) - holder.guarded, key=str):
            path = f"{holder.path}.{name}"
            inherited = _inherited(type(target), name)
            is_slot = isinstance(inherited, types.MemberDescriptorType)
            value = getattr(target, name, _ABSENT) if is_slot else own.get(name, inherited)
            if name not in names and not (callable(value) or hasattr(type(value), "__get__")):
                continue
            if name in own and (isinstance(target, type) or hasattr(inherited, "__set__")):
                self._entry(target, own, name, path)
            elif name in own or (is_slot and not isinstance(target, Tensor)):
                value = getattr(target, name, _ABSENT)
                self._attribute(target, name, value, path)
                self._later(value, path, is_named=reader is not Origin.TRUSTED)
            elif inherited is not _ABSENT and not hasattr(inherited, "__get__"):
                self._attribute(target, name, inherited, path)
                self._later(inherited, path)
            else:
                continue
            holder.guarded.add(name)

    def _inert_attributes(self, holder: _Holder, names: set[str]) -> set[str]:
        """Those in which `parameters()` finds nothing. They may change while that stays so."""
        own, inert = vars(holder.target), set()
        for name in names - holder.guarded:
            test = f"is_inert({self.guards.name(own)}[{name!r}])"
            guard = Guard(test, f"{holder.path}.{name}")
            if not isinstance(own.get(name), (tuple, *ATOMS)) and self.guards.holds(guard):
                self.guards.all.append(guard)
                inert.add(name)
        return inert

    def _attribute(self, target: Any, name: str, value: Any, path: str) -> None:
        owner = self.guards.name(target)
        if value is _ABSENT:
            self.guards.add(f"not hasattr({owner}, {name!r})", path)
            return
        place = f"{owner}.{name}" if name.isidentifier() else f"getattr({owner}, {name!r})"
        self.guards.expect(place, value, path, functools.partial(set_attribute, target, name))


def _all_attributes(target: Any, is_for_user: bool, has_getattr: bool) -> set[str]:
    """What code can read that does not name it. The library's `vars` seeks only tensors."""
    kinds: Any = (*_CONTAINERS, tuple, Tensor, *(ATOMS if has_getattr else ()))
    if is_for_user:
        kinds = (*ATOMS, Tensor) if isinstance(target, types.ModuleType) else object
    own = getattr(target, "__dict__", {})
    found = {k for k, v in own.items() if isinstance(v, kinds) or _is_library_object(v)}
    slots = dict(inspect.getmembers_static(type(target), inspect.ismemberdescriptor))
    return {name for name in (*found, *slots) if not str(name).startswith("__")}


def _inherited(kind: type, name: str) -> Any:
    for base in kind.__mro__[:-1]:
        if name in base.__dict__ and not name.startswith("__"):
            return base.__dict__[name]
    return _ABSENT


def _is_fixed(value: Any) -> bool:
    """Whether this is a module whose contents are taken not to change."""
    return isinstance(value, types.ModuleType) and origin_of(vars(value)) is not Origin.USER


def _is_generator(value: Any) -> bool:
    kinds = (np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random)
    return isinstance(value, kinds) and not isinstance(value, random.SystemRandom)


def _is_table(kind: type) -> bool:
    return hasattr(kind, "__array__") and origin_of_class(kind) is Origin.TRUSTED


def _is_record(target: Any) -> bool:
    """Whether an object is a plain bag of attributes, which has no code to read them."""
    return type(target).__name__ in ("SimpleNamespace", "Namespace")


def _is_library_object(value: Any) -> bool:
    return any(origin_of_class(base) is Origin.LIBRARY for base in type(value).__mro__)
