"""The Python state that a user's code can reach, kept so that it can be put back."""

from __future__ import annotations

import argparse
import dis
import functools
import inspect
import operator
import random
import sys
import types
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from ..nn import Module

# Anything larger is taken for data, which would cost too much to keep for every frame of a film.
_MOST_ITEMS, _MOST_ELEMENTS = 256, 2**20
_LIBRARY = __name__.partition(".")[0]
_ATOMS = {type(None), bool, int, float, str}
# What each kind of wrapper calls, or calls it with.
_WRAPPED = {
    types.FunctionType: ("__closure__", "__defaults__", "__kwdefaults__"),
    types.MethodType: ("__self__", "__func__"),
    types.BuiltinMethodType: ("__self__",),
    types.MethodWrapperType: ("__self__",),
    functools.partial: ("func", "args", "keywords"),
    property: ("fget", "fset"),
    functools.cached_property: ("func",),
    classmethod: ("__func__",),
    staticmethod: ("__func__",),
}


class Reach:
    """Attributes, globals, closures, containers, arrays and random generators, as they are now.

    It follows the user's own classes and functions from `roots`, and not those of libraries.
    """

    def __init__(self, roots: Iterable[Any]) -> None:
        self._waiting = [random, np.random, *roots]
        self._undo: list[Callable[[], object]] = []
        self._iterators: list[tuple[Iterator[Any], object]] = []
        # A package that has been installed is still the user's, if a root comes from it.
        self._packages = {_package(getattr(root, "__module__", "")) for root in self._waiting}
        seen: dict[int, Any] = {}  # it keeps each alive, so that no id is used again
        while self._waiting:
            value = self._waiting.pop()
            if type(value) not in _ATOMS and id(value) not in seen:
                seen[id(value)] = value
                self._keep_contents(value)
                self._keep_attributes(value)

    def restore(self) -> None:
        """Put it all back."""
        for undo in self._undo:
            undo()

    def advanced(self) -> Iterator[Any] | None:
        """An iterator that has moved on since, which cannot be undone."""
        return next((it for it, place in self._iterators if _place(it) != place), None)

    def _is_users(self, name: object) -> bool:
        """Whether the Python module of this name is the user's."""
        if (package := _package(name)) == _LIBRARY or package in sys.stdlib_module_names:
            return False
        file = getattr(sys.modules.get(package), "__file__", None) or ""
        return package in self._packages or not ("site-packages" in file or "dist-packages" in file)

    def _keep_contents(self, value: Any) -> None:
        keep = self._undo.append
        if value is random or type(value) is random.Random:
            keep(functools.partial(value.setstate, value.getstate()))
        elif value is np.random or isinstance(value, np.random.RandomState):
            keep(functools.partial(value.set_state, value.get_state(legacy=False)))
        elif isinstance(value, np.random.Generator):
            self._waiting.append(value.bit_generator)
        elif isinstance(value, np.random.BitGenerator):
            keep(functools.partial(setattr, value, "state", value.state))
        elif isinstance(value, np.ndarray):
            if value.flags.writeable and value.size <= _MOST_ELEMENTS:
                keep(functools.partial(_rewrite, value, value.copy()))
        elif isinstance(value, dict | list | deque | set | tuple):
            items = _items(value)
            keep(functools.partial(_refill, value, items))
            self._waiting += items if len(value) <= _MOST_ITEMS else ()
        elif isinstance(value, Iterator) and not self._is_users(type(value).__module__):
            self._iterators.append((value, _place(value)))
            if inspect.isgenerator(value):
                self._waiting += inspect.getgeneratorlocals(value).values()

    def _keep_attributes(self, value: Any) -> None:
        for name in _WRAPPED.get(type(value), ()):
            self._waiting.append(getattr(value, name))
        if callable(value):  # a compiled function's own state is no concern
            self._waiting.append(getattr(value, "__dict__", {}).get("__wrapped__"))
        if isinstance(value, types.FunctionType):
            if self._is_users(value.__globals__.get("__name__")):
                self._keep_globals(value.__globals__, *_names(value.__code__))
                self._keep_variables(lambda: vars(value), value)
        elif isinstance(value, types.CellType):
            self._keep_variables(lambda: _present(value, ["cell_contents"]), value)
        elif isinstance(value, type):
            if self._is_users(value.__module__):
                self._keep_variables(lambda: vars(value), value)
                self._waiting += value.__bases__
        elif isinstance(value, Module | types.SimpleNamespace | argparse.Namespace) or (
            self._is_users(type(value).__module__)
        ):
            own = getattr(value, "__dict__", {})
            self._waiting += [type(value), own, *own.values()]
            if slots := _slots(type(value)):
                self._keep_variables(lambda: _present(value, slots), value)

    def _keep_globals(
        self, space: dict[str, Any], names: frozenset[str], attributes: frozenset[str]
    ) -> None:
        """Keep the globals that some code names, and what it names in the user's other files."""
        modules, seen = [(space, names)], set()
        for space, names in modules:
            self._keep_variables(functools.partial(_among, space, names), space)
            for value in _among(space, names).values():
                if inspect.ismodule(value) and value not in seen and self._is_users(value.__name__):
                    seen.add(value)
                    modules.append((vars(value), attributes))

    def _keep_variables(self, read: Callable[[], Mapping[str, Any]], owner: Any) -> None:
        """Keep the variables that `read` gives: items of the `owner` if it is a dict."""
        kept = dict(read())
        self._waiting += kept.values()
        is_dict = type(owner) is dict
        assign, delete = (operator.setitem, operator.delitem) if is_dict else (setattr, delattr)

        def undo() -> None:
            now = dict(read())
            for name in now.keys() - kept.keys():
                delete(owner, name)
            for name, value in kept.items():
                if name not in now or now[name] is not value:
                    assign(owner, name, value)

        self._undo.append(undo)


def _package(module_name: object) -> str:
    return str(module_name).partition(".")[0]


@functools.lru_cache(1024)
def _names(code: types.CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """The globals that some code uses, and all its names. The functions within it count."""
    used = {step.argval for step in dis.get_instructions(code) if step.opname.endswith("_GLOBAL")}
    inner = [_names(each) for each in code.co_consts if isinstance(each, types.CodeType)]
    return (
        frozenset(used).union(*(names for names, _ in inner)),
        frozenset(code.co_names).union(*(names for _, names in inner)),
    )


def _slots(kind: type) -> list[str]:
    members = (vars(base).items() for base in kind.__mro__ if "__slots__" in vars(base))
    return [name for each in members for name, it in each if inspect.ismemberdescriptor(it)]


def _among(space: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: space[name] for name in names if name in space}


def _present(owner: Any, names: Iterable[str]) -> dict[str, Any]:
    """The slots that are filled, or the contents of a closure's cell if it has any."""
    found = {}
    for name in names:
        try:
            found[name] = object.__getattribute__(owner, name)
        except (AttributeError, ValueError):
            continue
    return found


def _items(container: Any) -> list[Any]:
    """What a container holds: for a dict, the keys and then the values."""
    return [*container, *container.values()] if isinstance(container, dict) else list(container)


def _refill(container: Any, items: list[Any]) -> None:
    now = _items(container)
    if len(now) == len(items) and all(map(operator.is_, now, items)):
        return
    container.clear()
    if isinstance(container, dict):
        container.update(dict(zip(items, items[len(items) // 2 :], strict=False)))
    else:
        (container.update if isinstance(container, set) else container.extend)(items)


def _rewrite(array: np.ndarray[Any, Any], kept: np.ndarray[Any, Any]) -> None:
    if array.tobytes() != kept.tobytes():
        array[...] = kept


def _place(iterator: Iterator[Any]) -> object:
    """As much as can be seen of how far an iterator has come. A count's repr says so."""
    if inspect.isgenerator(iterator):
        variables = inspect.getgeneratorlocals(iterator).values()
        return inspect.getgeneratorstate(iterator), [v for v in variables if type(v) is int]
    return repr(iterator), operator.length_hint(iterator)
