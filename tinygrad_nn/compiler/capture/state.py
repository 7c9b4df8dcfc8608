"""Guarding Python state, each object as deeply as the code that uses it calls for.

An object is reached before any code can change it, so each guard holds what the call started with.
"""

from __future__ import annotations

import contextvars
import enum
import functools
import gc
import sys
import threading
import types
import weakref
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, MappingView
from typing import Any, NoReturn

import numpy as np

from ...autograd.ops import Op
from ...autograd.safety.anomaly import describe_line
from ...autograd.tensor import Tensor
from ...autograd.writes.private import lasting_type
from ...autograd.writes.views import Element, View
from ..errors import OUTSIDE, JitError, refusal
from ..origins import Origin, origin_of, origin_of_class
from ..patches import patches
from ..stamps import FUNCTION_PARTS
from . import natives
from .guards import ABSENT, CONTAINERS, Guard, Guards, content, is_atom, memory_behind
from .holders import Holder
from .kinds import (
    PYTHONS_GENERATOR,
    can_draw,
    is_array,
    is_generator,
    is_installed,
    is_outside,
    points_to_memory,
)
from .loans import Loans
from .natives import Conduct
from .writing import refill, rewinder, set_item

MOST_ARRAY_BYTES = 2**20
MOST_OBJECTS = 100_000
GENERATOR = "the random generator"
_FEW = 12  # a container with more items is checked by one call, not by a guard for each

MAPPINGS = (dict, OrderedDict, defaultdict)
_CACHED = type(functools.cache(abs))
_PARTS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__self__", "__func__"),
    slice: ("start", "stop", "step"),
    functools.partial: ("func", "args", "keywords"),
    functools.partialmethod: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    property: ("fget", "fset", "fdel"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    **{type(getattr({}, view)()): ("mapping",) for view in ("keys", "values", "items")},
}
# The others can be given new parts, if only by `__init__` or `__setstate__`.
_FIXED_PARTS = (types.MethodType, slice, MappingView)
_BARE = {Tensor, View, Element, list, tuple, types.CellType, *MAPPINGS}
_WITHOUT_FIELDS = (types.ModuleType, list, tuple, types.CellType, *MAPPINGS)
_EMPTY_CELL = types.CellType()


class Depth(enum.IntEnum):
    IDENTITY = 0  # every use of it is understood, and each is guarded by itself
    LOOSE = 1  # any code may have it: its items are guarded, and the attributes that any code names
    WHOLE = 2  # code that is not understood may have it: everything that it holds is guarded


class StateFinder:
    """Adds guards for the values that it is told to follow, and for what they hold."""

    def __init__(self, guards: Guards, cells: Mapping[int, Any]) -> None:
        self.guards = guards
        self._cells = cells  # tensors as the call found them: a transform may have them by now
        self.reached: dict[int, Any] = {}
        self.paths: dict[int, str] = {}
        self.holders: dict[int, Holder] = {}
        self.loose: list[Holder] = []
        self.loose_in_c: list[Any] = []  # those that may have fields which no holder shows
        self.dtypes: list[tuple[Tensor, Any]] = []  # of loose constants, if any code asks for one
        self.line: tuple[str, int] | None = None  # the one whose reads are being followed
        self.context = contextvars.copy_context()
        self.loans = Loans()
        self.uses_generator_state = False
        self.has_drawn = False  # from Python's generator, on this thread
        self._depths: dict[int, Depth] = {}
        self._least_loose = Depth.LOOSE
        self._pending: deque[tuple[Any, Depth, Depth | None, bool]] = deque()
        self._contents: dict[int, list[tuple[Any, Any]]] = {}
        self._generator(np.random.get_state.__self__, "np.random")  # type: ignore[attr-defined]
        self._generator(PYTHONS_GENERATOR, "random")

    def follow(self, value: Any, path: str, depth: Depth, is_named: bool = True) -> None:
        """Guard a value. One that `is_named` by the user's code is refused if it cannot be."""
        self._later(value, path, depth, is_named)
        self._drain()

    def _drain(self) -> None:
        while self._pending:
            self._visit(*self._pending.popleft())

    def deepen(self, value: Any, depth: Depth) -> None:
        """Guard more of a value, unless the call itself has made it."""
        if id(value) in self.reached:
            self.follow(value, self.paths[id(value)], depth)

    def expose(self, least: Depth = Depth.LOOSE) -> None:
        """Guard the whole of each object that is at least this deep, and each that comes loose."""
        if self._least_loose is Depth.LOOSE or least is Depth.IDENTITY:
            self._least_loose = Depth.WHOLE
            for key in [key for key, depth in self._depths.items() if depth >= least]:
                self.follow(self.reached[key], self.paths[key], Depth.WHOLE, is_named=False)

    def finish(self) -> None:
        """Settle the guards, once the call is over."""
        if self.uses_generator_state:  # the call may leave one as it found it, and yet depend on it
            for number, guard in enumerate(self.guards.all):
                if guard.about.startswith(GENERATOR):
                    self.guards.all[number] = guard._replace(on_calls=True)
        elif not (self.has_drawn or any(map(can_draw, self.reached.values()))):
            # Any change is another thread's, such as a Dask worker's. It has no undo.
            about = f"{GENERATOR} random"
            self.guards.all[:] = [x for x in self.guards.all if x.about != about or x.undo]
        for tensor, dtype in self.dtypes:
            if id(tensor) not in self._cells:  # the program itself checks those that it reads
                path = f"{self.paths[id(tensor)]}.dtype"
                self.guards.expect(f"{self.guards.name(tensor)}.dtype", dtype, path)
        self.guards.forget()

    def refuse(self, what: str, cure: str) -> NoReturn:
        raise JitError(refusal(what, cure, self.line and describe_line(*self.line)))

    def _later(self, value: Any, path: str, depth: Depth, is_named: bool = True) -> None:
        kind, key = type(value), id(value)
        if value is ABSENT or is_atom(value):
            return
        is_shared = issubclass(kind, Tensor | types.FunctionType)  # the engine takes these anywhere
        if depth is Depth.LOOSE or (depth is Depth.IDENTITY and is_shared):
            depth = self._least_loose
        before = self._depths.get(key)
        if before is None or before < depth:
            self.reached[key], self._depths[key] = value, depth
            self.paths.setdefault(key, path)
            self._pending.append((value, depth, before, is_named))

    def item(self, container: Any, key: Any, path: str) -> Any:
        """Guard one item of a dict, a list or a tuple, and give it, or else ABSENT."""
        if id(container) in self._contents:  # it is loose, as each of its items is
            return ABSENT
        if isinstance(container, dict):
            return self.guards.expect_entry(container, container, key, path)
        if isinstance(container, list):
            self.guards.expect(f"{self.guards.name(container)}[{key}]", container[key], path)
        return container[key]

    def measure(self, value: Any, question: str) -> Any:
        """Guard one fact about a container or an array, such as `len({})`. Give the answer."""
        place = question.format(self.guards.name(value))
        answer = eval(place, self.guards.namespace)
        if not self._depths[id(value)]:
            self.guards.expect(place, answer, question.format(self.paths[id(value)]))
        return answer

    def _visit(self, value: Any, depth: Depth, before: Depth | None, is_named: bool) -> None:
        path = self.paths[id(value)]
        if type(value) in weakref.ProxyTypes:
            return self._later(_behind(value), path, max(depth, Depth.LOOSE))
        if before is None:
            self._meet(value, path)
        if depth is Depth.IDENTITY or is_outside(value):
            return
        self._open(value, path, depth, not before, is_named)
        if not before and not isinstance(value, _WITHOUT_FIELDS):
            self.loose_in_c.append(value)
        if holder := self.holders.get(id(value)):
            if not before:
                self.loose.append(holder)
            self._open_attributes(holder, depth)

    def _meet(self, value: Any, path: str) -> None:
        if isinstance(value, View):  # it has no value or node of its own
            self._later(value._source.root, path, Depth.LOOSE)
        elif isinstance(value, Tensor):
            node = self._cells[id(value)].node if id(value) in self._cells else value._node
            self.guards.expect_node(value, node, f"the graph or requires_grad of {path}")
        elif isinstance(value, types.FunctionType):
            self._function(value, path)
        elif isinstance(value, types.MethodType):
            self._later(value.__func__, path, Depth.IDENTITY)
            self._later(value.__self__, path, Depth.IDENTITY)
        elif isinstance(value, types.CellType):
            self._cell(value, path)
        if _has_attributes(value):
            self._hold(value, path)

    def _hold(self, target: Any, path: str) -> None:
        holder = self.holders[id(target)] = Holder(target, path, self.guards)
        # Methods and class attributes are guarded on the user's classes, by name.
        bases = target.__mro__ if isinstance(target, type) else ()
        for kind in (*lasting_type(target).__mro__, *bases):
            if origin_of_class(kind) is Origin.USER:
                self._later(kind, kind.__name__, Depth.LOOSE)
            else:
                patches().watch_class(kind)
        for name in holder.renamed_methods():
            self._later(holder.read(name), f"{path}.{name}", Depth.LOOSE, is_named=False)

    def _open_attributes(self, holder: Holder, depth: Depth) -> None:
        for name in holder.read_by_other_libraries():
            self._later(holder.read(name), f"{holder.path}.{name}", depth, is_named=False)
        for name in holder.all_names() if depth is Depth.WHOLE else ():
            value = holder.read(name)
            is_far = is_installed(value)  # or one import would lead to all the others
            self._later(value, f"{holder.path}.{name}", Depth.IDENTITY if is_far else depth)
        for kind in type(holder.target).__mro__ if depth is Depth.WHOLE else ():
            if id(kind) in self.reached:
                self._later(kind, kind.__name__, depth)

    def _open(self, value: Any, path: str, depth: Depth, is_new: bool, is_named: bool) -> None:
        """Guard what a value holds, apart from its attributes."""
        if isinstance(value, Tensor | types.FunctionType | types.ModuleType):
            return
        if isinstance(value, tuple(_PARTS)):
            parts = next(parts for base, parts in _PARTS.items() if isinstance(value, base))
            by_part = {part: getattr(value, part) for part in parts}
            for part in parts if is_new and not isinstance(value, _FIXED_PARTS) else ():
                if by_part[part] is not None:  # no call can have used what was not there
                    self.guards.expect(f"{self.guards.name(value)}.{part}", by_part[part], path)
            for held in [*by_part.values()][self._lend(value) :]:
                self._later(held, path, depth, is_named)
        elif isinstance(value, np.dtype):
            if is_new:
                self.guards.expect_attribute(value.base, "names", value.base.names, path)
            held = (*(value.base.fields or {}).values(), *(value.metadata or {}).values())
            self._items(enumerate(held), path, depth, is_named)
        elif isinstance(value, types.CellType):
            self._later(None if value == _EMPTY_CELL else value.cell_contents, path, depth)
        elif isinstance(value, Op):
            self._later(None if value.is_built_in else value.rules, path, Depth.LOOSE, False)
        elif isinstance(value, _CACHED):
            self._cache(value, path, depth, is_new)
        elif isinstance(value, contextvars.ContextVar):
            found = self.context.run(value.get, ABSENT)
            place = f"{self.guards.name(value)}.get({self.guards.name(ABSENT)})"
            self.guards.expect(place, found, path)
            self._later(found, path, depth)
            self._held_in_c(value, path, depth)  # its default
        elif isinstance(value, weakref.ref):
            place = f"{self.guards.name(value)}()"
            self.guards.expect(place, value(), path)
            self._later(value(), path, depth)
        elif isinstance(value, tuple | frozenset):
            self._items(enumerate(value), path, depth, is_named)
        elif isinstance(value, CONTAINERS):
            self._container(value, path, depth, is_new, is_named)
        elif natives.is_native(value):
            self._native(value, path, depth, is_named)
        elif not is_new:
            return
        elif is_generator(value):
            self._generator(value, path)
        elif is_array(value):
            self._array(value, path)
        elif points_to_memory(value):
            self._array(memory_behind(value), path, f"memory_behind({self.guards.name(value)})")
        elif natives.hides_state(value):
            self._hidden(value, path, is_named)

    def _function(self, function: types.FunctionType, path: str) -> None:
        """A user's function shows its own use of its defaults and its closure, as it is entered."""
        origin = origin_of(function.__globals__)
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        if origin is not Origin.USER:
            for name, cell in cells:
                held = None if cell == _EMPTY_CELL else cell.cell_contents
                self._later(held, name, Depth.LOOSE, is_named=False)
            return
        for name, cell in cells:
            self._later(cell, name, Depth.IDENTITY)
        for part in FUNCTION_PARTS:
            if (value := getattr(function, part)) is not None:
                self.guards.expect_attribute(function, part, value, path)
        keywords = function.__kwdefaults__ or {}
        by_keyword = [self.guards.expect_entry(keywords, keywords, name, path) for name in keywords]
        for default in (*(function.__defaults__ or ()), *by_keyword):
            self._later(default, f"a default of {path}", Depth.IDENTITY)

    def _cell(self, cell: types.CellType, name: str) -> None:
        if cell == _EMPTY_CELL:
            test = f"{self.guards.name(cell)} == {self.guards.name(_EMPTY_CELL)}"
            self.guards.add(test, name, functools.partial(delattr, cell, "cell_contents"))
        else:
            self.guards.expect_attribute(cell, "cell_contents", cell.cell_contents, name)
            self._later(cell.cell_contents, name, Depth.IDENTITY)

    def _lend(self, wrapper: Any) -> bool:
        """Watch the likes of `partial(print)`, which are harmless until they are called."""
        function = wrapper.func if isinstance(wrapper, functools.partial) else None
        if not natives.is_native(function) or natives.conduct_of(function) is not Conduct.OUTSIDE:
            return False
        self.loans.watch_calls(wrapper)
        return True

    def _native(self, function: Any, path: str, depth: Depth, is_named: bool) -> None:
        """A function in C that has come loose may be given anything, and be called unseen."""
        conduct = natives.conduct_of(function)
        if conduct is Conduct.PRYING and is_named:
            self.expose()
        is_passed_on = is_named and depth is Depth.LOOSE and not isinstance(function, type)
        if conduct is Conduct.OUTSIDE and is_passed_on:
            self.refuse(f"a use of {natives.title(function)}(), which would run once", OUTSIDE)
        self._holdings(
            function, path, Depth.WHOLE if conduct is Conduct.PRYING else depth, is_named
        )

    def called_in_c(self, function: Any, conduct: Conduct) -> None:
        """Guard what a function in C holds, such as the dict of `settings.get`."""
        depth = Depth.WHOLE if conduct is Conduct.PRYING else Depth.LOOSE
        self._holdings(function, self.paths.get(id(function), ""), depth, is_named=True)
        self._drain()
        if conduct is Conduct.PRYING and isinstance(function, type):
            self.expose()  # what it makes, as `attrgetter` does, may be given anything

    def _holdings(self, function: Any, path: str, depth: Depth, is_named: bool) -> None:
        owner = getattr(function, "__self__", None)
        if owner is None and not isinstance(function, type):  # as for np.frompyfunc's ufunc
            self._held_in_c(function, path, depth)
        elif not isinstance(owner, types.ModuleType):
            self._later(owner, path, depth, is_named)

    def _held_in_c(self, value: Any, path: str, depth: Depth) -> None:
        for held in gc.get_referents(value):
            if held is not getattr(value, "__dict__", None):
                self._later(held, path, depth, is_named=False)

    def _hidden(self, value: Any, path: str, is_named: bool) -> None:
        """An object whose state is in C is compared by what it pickles to."""
        if not isinstance(value, Iterator):
            try:
                content(value)
            except Exception:
                what = f"`{path}`, a {type(value).__name__}, whose state cannot be watched"
                cure = "Take what you need from it outside the function, and pass that in"
            else:
                return self._array(value, path)
        else:
            what = f"the iterator `{path}`"
            cure = "Take the next item outside the function, and pass it as an argument"
        if is_named:
            self.refuse(f"a function that reads {what}", cure)

    def _cache(self, function: Any, path: str, depth: Depth, is_new: bool) -> None:
        """Guard what `functools.cache` holds, since a call that it answers enters no code."""
        if origin_of(getattr(function.__wrapped__, "__globals__", vars(sys))) is not Origin.USER:
            return
        held = [x for x in gc.get_referents(function) if x is not vars(function)]
        *_, cache = (x for x in held if type(x) is dict)  # a bounded cache lists its results first
        name, about = self.guards.name, f"the cache of {path}"
        if is_new:
            self.guards.add(f"still_has({name(cache)}, {name(cache.copy())})", about)
            test = f"{name(function)}.cache_info().misses == {function.cache_info().misses}"
            self.guards.all.append(Guard(test, about, on_calls=False))
        for result in (*cache.values(), *(x for x in held if x is not cache)):
            is_link = type(result).__name__ == "_lru_list_elem"
            self._later(None if is_link else result, f"{path}()", depth)

    def _items(
        self, items: Iterable[tuple[Any, Any]], path: str, depth: Depth, is_named: bool = True
    ) -> None:
        for key, item in items:
            if not is_atom(item):
                self._later(item, f"{path}[{key!r:.40}]", depth, is_named)

    def _container(
        self, container: Any, path: str, depth: Depth, is_new: bool, is_named: bool
    ) -> None:
        if is_new:
            self._guard_items(container, path)
        items = self._contents[id(container)]
        self._items(items, path, depth, is_named)
        if isinstance(container, Mapping):
            self._items(enumerate(key for key, _ in items), f"the keys of {path}", depth, is_named)
        if isinstance(container, defaultdict):
            self.guards.expect_attribute(
                container, "default_factory", container.default_factory, path
            )
            self._later(container.default_factory, path, depth, is_named)

    def _guard_items(self, container: Any, path: str) -> None:
        if len(container) + len(self.reached) > MOST_OBJECTS:
            what = f"a function that reaches over {MOST_OBJECTS:,} Python objects, as in `{path}`"
            self.refuse(what, "Wrap data in a Tensor, or pass it as an argument")
        name, is_mapping = self.guards.name(container), isinstance(container, Mapping)
        items = list(container.items() if is_mapping else enumerate(container))
        self._contents[id(container)] = items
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

    def _generator(self, generator: Any, path: str) -> None:
        self.reached[id(generator)], self.paths[id(generator)] = generator, path
        self._depths[id(generator)] = Depth.WHOLE
        test = f"content({self.guards.name(generator)}) == {self.guards.name(content(generator))}"
        # Another thread may be the one that draws from a global generator.
        is_ours = path not in ("np.random", "random") or threading.active_count() == 1
        undo = rewinder(generator) if is_ours else None
        self.guards.all.append(Guard(test, f"{GENERATOR} {path}", undo, on_calls=False))

    def _array(self, data: Any, path: str, place: str = "") -> None:
        size = getattr(data, "nbytes", None)
        if size is None:
            size = 8 * int(np.prod(np.shape(data))) if is_array(data) else len(content(data))
        if size > MOST_ARRAY_BYTES:
            what = (
                f"a function that reads the raw array `{path}` of {size:,} bytes: each call would "
                f"have to check it for edits, and the limit is {MOST_ARRAY_BYTES:,}"
            )
            self.refuse(what, "Pass it as an argument, or wrap it in a Tensor")
        self.guards.size += 2 * size
        undo = None
        if isinstance(data, np.ndarray) and not place:
            undo = functools.partial(np.copyto, data, data.copy())
            self._later(data.dtype, f"{path}.dtype", Depth.LOOSE)
            self._items(enumerate(data.flat if data.dtype == object else ()), path, Depth.LOOSE)
        test = f"content({place or self.guards.name(data)}) == {self.guards.name(content(data))}"
        self.guards.add(test, path, undo)


def _has_attributes(value: Any) -> bool:
    """Whether attributes are worth watching on this, and not only its items or its content."""
    kind = lasting_type(value)
    if kind in _BARE:
        return False
    if issubclass(kind, type | types.ModuleType) or origin_of_class(kind) is Origin.USER:
        return True
    if isinstance(value, (*_PARTS, Op)) or is_generator(value) or is_array(value):
        return False
    return hasattr(value, "__dict__") or hasattr(kind, "__slots__")


def _behind(proxy: Any) -> Any:
    """The object that a weak proxy stands for."""
    try:
        return proxy.__init__.__self__
    except ReferenceError:
        return None
