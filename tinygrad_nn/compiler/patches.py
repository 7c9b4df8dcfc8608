"""Noticing that a function of this library, of NumPy or of Python has been replaced.

A step goes through hundreds of these, too many for a guard each. So their modules and classes are
watched as one, and searched only after a write to any of them.
"""

from __future__ import annotations

import builtins
import functools
import gc
import operator
import os
import re
import sys
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

from .origins import Origin, origin_of
from .stamps import Stamp

# The modules that a step can use out of sight of the hook. Others are added as it enters them.
_UNSEEN = re.compile(
    rf"{__name__.partition('.')[0]}(\.(autograd|maths|transforms)\b.*)?"
    r"|numpy(\.(linalg|fft|random|lib\.stride_tricks))?|scipy\.(special|linalg|fft)"
    r"|builtins|math|operator|functools|itertools"
)
_RESTLESS = (  # the environment, and what changes by itself
    "warnings", "_py_warnings", "sys", "os", "threading", "logging", "unittest",
    __name__.rpartition(".")[0],
)  # fmt: skip
_IMMUTABLE_TYPE = 1 << 8
_ABSENT = object()
_HOLDERS = (type, dict)


class Patch(NamedTuple):
    namespace: dict[str, Any]
    name: str
    value: Any
    title: str


class _Watched(NamedTuple):
    namespace: dict[str, Any]
    original: dict[str, Any]
    title: str
    is_module: bool
    is_ours: bool


class Patches:
    """`latest[0]` has the patches that were last found, as one object while they stay the same."""

    def __init__(self) -> None:
        self.stamp = Stamp()
        self._none: list[Patch] = []
        self.latest = [self._none]
        self._watched: dict[int, _Watched] = {}
        self._module_count = 0

    def now(self) -> list[Patch]:
        if not self.stamp.is_as_seen():
            stamp = self.stamp.read()
            found = [patch for each in [*self._watched.values()] for patch in _patches_in(each)]
            if _identities(found) != _identities(self.latest[0]):
                self.latest[0] = found or self._none
            self.stamp.seen.value = stamp
        return self.latest[0]

    def watch_new_modules(self) -> None:
        if (count := len(sys.modules)) != self._module_count:
            for name in filter(_UNSEEN.fullmatch, [*sys.modules]):
                self.watch(getattr(sys.modules[name], "__dict__", {}))
            self._module_count = count

    def watch_around(self, frame: types.FrameType) -> None:
        """Watch a function's module, and those of the modules and classes that it names."""
        for namespace in _named_namespaces(frame):
            self.watch(namespace)
            for name in frame.f_code.co_names:
                if isinstance(named := namespace.get(name), type):
                    self.watch_class(named)

    def watch_class(self, kind: type) -> None:
        for base in kind.__mro__:
            self.watch(getattr(sys.modules.get(base.__module__), "__dict__", {}))

    def watch(self, module: dict[str, Any]) -> None:
        """Watch a module's globals, with its classes and, if it is ours, its tables."""
        if id(module) in self._watched:
            return
        name, origin = str(module.get("__name__")), origin_of(module)
        is_loaded = getattr(sys.modules.get(name), "__dict__", None) is module
        if origin is Origin.USER or name.startswith(_RESTLESS) or not is_loaded:
            return
        is_ours = origin is not Origin.TRUSTED
        for key, value in [x for x in [*module.items()] if issubclass(type(x[1]), _HOLDERS)]:
            if isinstance(value, type):
                is_fixed = value.__flags__ & _IMMUTABLE_TYPE or issubclass(value, BaseException)
                if value.__module__ == name and not is_fixed:
                    self._add(gc.get_referents(vars(value))[0], key, False, is_ours)
            elif origin is Origin.LIBRARY and type(value) is dict and _is_table(key, value):
                self._add(value, key, False, is_ours)
        self._add(module, name, True, is_ours)

    def _add(self, namespace: dict[str, Any], title: str, is_module: bool, is_ours: bool) -> None:
        self.stamp.watch(namespace)
        original = namespace.copy()
        for name, value in original.items() if _may_have_foreign(original, namespace) else ():
            if callable(value) and _is_foreign(value, namespace):  # it was patched already
                original[name] = _is_foreign
        entry = _Watched(namespace, original, title, is_module, is_ours)
        self._watched.setdefault(id(namespace), entry)


def _identities(patches: list[Patch]) -> list[Any]:
    return [(id(patch.namespace), patch.name, id(patch.value)) for patch in patches]


def _is_table(name: str, table: dict[Any, Any]) -> bool:
    return name.isupper() and bool(table) and all(type(key) is str for key in table)


def _patches_in(watched: _Watched) -> Iterator[Patch]:
    namespace, original, title, is_module, is_ours = watched
    now = namespace.copy()
    if [*now] == [*original] and all(map(operator.is_, now.values(), original.values())):
        return
    for name in original | now:
        old, new = original.get(name, _ABSENT), now.get(name, _ABSENT)
        if old is new or name == "_":  # the prompt's last result
            continue
        if old is _is_foreign and not _is_foreign(new, namespace):
            original[name] = new
        elif old is _ABSENT and is_module:  # only code that names it could see it
            if name[:2] != "__" and namespace is not vars(builtins) and name in vars(builtins):
                yield Patch(namespace, name, new, f"{title}.{name}")
        elif _is_code(old) or _is_code(new) or type(old) is float or (is_ours and name[:2] != "__"):
            yield Patch(namespace, name, new, f"{title}.{name}")


def _is_code(value: Any) -> bool:
    return callable(value) or hasattr(type(value), "__get__") or type(value) is types.ModuleType


def _may_have_foreign(entries: dict[str, Any], namespace: dict[str, Any]) -> bool:
    """A quick look, since most namespaces have nothing of the kind."""
    kinds = set(map(type, entries.values()))
    if kinds & {functools.partial, types.MethodType} or any(map(_is_foreign_class, kinds)):
        return True
    homes = [x.__globals__ for x in entries.values() if type(x) is types.FunctionType]
    return any(map(_is_users, {id(x): x for x in homes if x is not namespace}.values()))


def _is_foreign(value: Any, namespace: dict[str, Any]) -> bool:
    """Whether this is a mock, or code from one of the user's own files."""
    value = value.func if type(value) is functools.partial else value
    value = value.__func__ if type(value) is types.MethodType else value
    if type(value) is types.FunctionType:
        return value.__globals__ is not namespace and _is_users(value.__globals__)
    kind: type = type(value)
    return _is_foreign_class(kind)


@functools.lru_cache(256)
def _is_foreign_class(kind: type) -> bool:
    name = kind.__module__
    module = getattr(sys.modules.get(name), "__dict__", {})
    return name in ("unittest.mock", "__main__") or ("__file__" in module and _is_users(module))


def _is_users(module: dict[str, Any]) -> bool:
    return _is_users_file(module.get("__name__"), module.get("__file__"))


@functools.lru_cache(1024)
def _is_users_file(name: str | None, file: str | None) -> bool:
    is_installed = f"-packages{os.sep}" in (file or "")
    return not is_installed and origin_of({"__name__": name, "__file__": file}) is Origin.USER


def _named_namespaces(frame: types.FrameType) -> list[dict[str, Any]]:
    """The globals of a frame, and those of each module that its code can reach by name."""
    names, found = frame.f_code.co_names, [frame.f_globals, frame.f_builtins]
    for namespace in found:
        for module in map(namespace.get, names):
            if type(module) is types.ModuleType and not any(vars(module) is x for x in found):
                found.append(vars(module))
    return found


def named_by(frame: types.FrameType, patches: list[Patch]) -> Patch | None:
    """A patch that the code of a frame can reach by name, if there is one."""
    names, near = frame.f_code.co_names, _named_namespaces(frame)
    found = (x for x in patches if x.name in names and any(x.namespace is y for y in near))
    return next((x for x in found if not _is_genuine(x)), None)


def _is_genuine(patch: Patch) -> bool:
    """Whether it only puts back what had been replaced before the watch began."""
    is_alike = getattr(patch.value, "__name__", None) == patch.name
    return is_alike and not _is_foreign(patch.value, patch.namespace)


patches = functools.cache(Patches)
