"""Finding the Python state that a function can read, and guarding it.

Code can only read the attributes and globals that it names. So as each function is first
entered, its names are looked up on every object reached so far, which reaches more objects.
That happens before the function runs, so each guard holds what the call started with.
"""

from __future__ import annotations

import array
import dis
import functools
import inspect
import io
import logging
import random
import sys
import types
import weakref
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...autograd.ops import Op
from ...autograd.tensor import Tensor
from ..errors import JitError, refusal
from ..origins import Origin, origin_of, origin_of_class
from ..trace import is_built_in
from .guards import Guard, Guards, content, same

MOST_ARRAY_BYTES = 2**20
MOST_OBJECTS = 100_000
_FEW = 12  # a container with more items is checked by one call, not by a guard for each

ATOMS = (int, float, complex, str, bytes, range, slice, type(None), np.generic, np.dtype)
_OUTSIDE = (io.IOBase, logging.Logger)  # using these is refused; holding them is harmless
_CONTAINERS = (list, deque, set, dict, types.MappingProxyType)
_BUFFERS = (np.ndarray, bytearray, array.array, memoryview)
# Code that names one of these can read attributes that it does not name.
_REFLECTIVE = {"getattr", "vars", "__dict__", "attrgetter", "methodcaller", "asdict", "astuple"}
_PARTS = {
    types.MethodType: ("__self__", "__func__"),
    types.BuiltinMethodType: ("__self__",),
    functools.partial: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    property: ("fget", "fset"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}
_ABSENT = object()


@functools.lru_cache(4096)
def _names_in(code: types.CodeType) -> tuple[frozenset[str], frozenset[str], frozenset[str]]:
    """The globals, attributes and imported modules that some code names."""
    found: tuple[set[str], ...] = (set(), {code.co_name}, set())
    for instruction in dis.get_instructions(code):
        if instruction.opcode in dis.hasname:
            kind = instruction.opname
            is_global = kind.endswith(("GLOBAL", "GLOBALS", "_NAME"))
            found[2 if kind == "IMPORT_NAME" else 0 if is_global else 1].add(instruction.argval)
    return frozenset(found[0]), frozenset(found[1]), frozenset(found[2])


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
            names = set(code.co_names)
        else:
            global_names, attributes, imports = _names_in(code)
            names = {*attributes, *global_names & _REFLECTIVE}
            for name in sorted(global_names):
                self._global(module, name)
            for name in imports:
                self._later(sys.modules.get(name), name)
        names -= self._names[origin]
        self._names[origin] |= names
        for holder in self._holders:
            if origin is Origin.USER or origin in holder.origins:
                self._attributes(holder, names, origin)
        self._drain()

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
            self._entry(module, name, name)

    def _entry(self, mapping: Any, key: Any, path: str, is_named: bool = True) -> None:
        holder, index = self.guards.name(mapping), self.guards.name(key)
        if key in mapping:
            value = mapping[key]
            undo = functools.partial(_put, mapping, key, value)
            self.guards.expect(f"{holder}[{index}]", value, path, undo)
            self._later(value, path, is_named)
        else:
            self.guards.add(f"{index} not in {holder}", path, lambda: mapping.pop(key, None))

    def _visit(self, value: Any, path: str, is_named: bool) -> None:
        kind = type(value)
        if isinstance(value, _OUTSIDE):
            return
        if isinstance(value, Tensor):
            self._attribute(value, "_node", value._node, f"the graph or requires_grad of {path}")
        elif isinstance(value, types.FunctionType):
            self._function(value, path, is_named)
        elif isinstance(value, tuple(_PARTS)):
            for part in next(parts for base, parts in _PARTS.items() if isinstance(value, base)):
                self._later(getattr(value, part), path)
            return
        elif isinstance(value, Op):
            self._later(None if is_built_in(value) else value.vjps, path)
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
            if not _is_empty(cell):
                if origin is Origin.USER and id(cell) not in self.reached:
                    self.reached[id(cell)] = cell
                    self._attribute(cell, "cell_contents", cell.cell_contents, name)
                self._later(cell.cell_contents, name, is_named)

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
        undo = functools.partial(_refill, container, items)
        if not items:
            self.guards.add(f"not {name}", path, undo)
        elif isinstance(container, list) and len(items) <= _FEW:
            self.guards.add(f"len({name}) == {len(items)}", path, undo)
            for index, item in items:
                self.guards.expect(f"{name}[{index}]", item, f"{path}[{index}]", undo)
        elif is_mapping and len(items) <= _FEW and all(type(key) is str for key, _ in items):
            self.guards.add(f"[*{name}] == {self.guards.name([*container])}", path, undo)
            for key, item in items:
                self.guards.expect(f"{name}[{key!r}]", item, f"{path}[{key!r}]", undo)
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
        self.guards.all.append(Guard(test, f"the random generator {path}", on_calls=False))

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
            if not (hasattr(target, "__dict__") or Origin.USER in origins):
                return
        if not origins:
            return
        holder = _Holder(target, path, origins)
        self._holders.append(holder)
        own = getattr(target, "__dict__", None)
        is_plain = isinstance(target, Tensor | types.FunctionType | types.ModuleType)
        if own is not None and not is_plain and origins != {Origin.ENGINE}:
            self._count_attributes(target, path)
        if isinstance(target, type):  # other methods are guarded when their code is entered
            methods = {k: v for k, v in vars(target).items() if inspect.isfunction(v)}
            renamed = {k for k, v in methods.items() if v.__code__.co_name != k}
            self._attributes(holder, renamed, Origin.USER)
        for origin in origins & {Origin.LIBRARY} | {Origin.USER}:
            self._attributes(holder, self._names[origin], origin)
        if origins == {Origin.TRUSTED} and not is_plain and not _is_record(target):
            self._attributes(holder, set(own or ()), Origin.TRUSTED)  # its own code reads them

    def _count_attributes(self, target: Any, path: str) -> None:
        undo = functools.partial(_keep_only, vars(target), set(vars(target)))
        test = f"len({self.guards.name(vars(target))}) == {len(vars(target))}"
        self.guards.add(test, f"the attributes of {path}", undo)

    def _attributes(self, holder: _Holder, names: set[str], reader: Origin) -> None:
        target = holder.target
        own = getattr(target, "__dict__", {})
        if not names.isdisjoint(_REFLECTIVE):
            names = names | _all_attributes(target, reader is Origin.USER, "getattr" in names)
            if isinstance(target, types.ModuleType):
                self._count_attributes(target, holder.path)
        for name in sorted(names - holder.guarded, key=str):
            path = f"{holder.path}.{name}"
            inherited = _inherited(type(target), name)
            is_slot = isinstance(inherited, types.MemberDescriptorType)
            if name in own and (isinstance(target, type) or hasattr(inherited, "__set__")):
                self._entry(own, name, path)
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

    def _attribute(self, target: Any, name: str, value: Any, path: str) -> None:
        owner = self.guards.name(target)
        if value is _ABSENT:
            self.guards.add(f"not hasattr({owner}, {name!r})", path)
            return
        place = f"{owner}.{name}" if name.isidentifier() else f"getattr({owner}, {name!r})"
        self.guards.expect(place, value, path, functools.partial(_set, target, name, value))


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


def _is_empty(cell: types.CellType) -> bool:
    try:
        cell.cell_contents  # noqa: B018
    except ValueError:
        return True
    return False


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


def _set(target: Any, name: str, value: Any) -> None:
    if not same(getattr(target, name, _ABSENT), value):
        object.__setattr__(target, name, value)


def _put(mapping: Any, key: Any, value: Any) -> None:
    if isinstance(mapping, dict):
        mapping[key] = value


def _keep_only(mapping: Any, keys: set[str]) -> None:
    for key in set(mapping) - keys if isinstance(mapping, dict) else ():
        del mapping[key]


def _refill(container: Any, items: list[tuple[Any, Any]]) -> None:
    if isinstance(container, types.MappingProxyType):
        return
    container.clear()
    if isinstance(container, dict):
        for key, item in items:
            container[key] = item
    else:
        fill = container.update if isinstance(container, set) else container.extend
        fill(item for _, item in items)
