"""Noticing that a function of this library, of NumPy or of Python has been replaced.

A step goes through hundreds of these, too many for a guard each. So their modules and classes are
watched as one, and searched only after a write to any of them. A function is also replaced if it
is given other code or defaults, as IPython's %autoreload does. A built-in op reports each
assignment to it, so that the ops add nothing to what a call has to check.
"""

from __future__ import annotations

import builtins
import functools
import gc
import inspect
import operator
import sys
import types
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..autograd.fast import registry
from ..autograd.op import OPS, Op
from .cpython import IMMUTABLE_TYPE
from .origins import Origin, is_of_named_tuple, is_users_own, origin_of
from .stamps import FUNCTION_PARTS, Stamp

# The modules that a step can use out of sight of the hook. Others are added as it enters them.
_PACKAGE = __name__.partition(".")[0]
_ENGINE = tuple(f"{_PACKAGE}.{name}" for name in ("autograd", "maths", "transforms"))
_UNSEEN = {
    _PACKAGE, "builtins", "math", "operator", "functools", "itertools",
    "numpy", "numpy.linalg", "numpy.fft", "numpy.random", "numpy.lib.stride_tricks",
    "numpy.linalg._linalg", "numpy.fft._helper", "numpy.fft._pocketfft",
    "scipy.special", "scipy.linalg", "scipy.fft",
    *(f"numpy._core.{name}" for name in (
        "_methods", "_ufunc_config", "fromnumeric", "getlimits", "multiarray", "numeric",
        "numerictypes", "shape_base",
    )),
    *(f"numpy.lib._{name}_impl" for name in (
        "function_base", "index_tricks", "stride_tricks", "twodim_base", "type_check", "ufunclike",
    )),
    *(f"numpy.polynomial.{name}" for name in ("chebyshev", "polynomial", "polyutils")),
}  # fmt: skip
_RESTLESS = (  # the environment, and what changes by itself
    "warnings", "_py_warnings", "sys", "os", "threading", "logging", "unittest",
    __name__.rpartition(".")[0],
)  # fmt: skip
_ABSENT = object()
_HOLDERS, _WRAPPERS = (type, dict), (functools.partial, types.MethodType)
_parts_of = operator.attrgetter(*FUNCTION_PARTS)


class Patch(NamedTuple):
    namespace: dict[str, Any]
    name: str
    value: Any
    title: str
    code: types.CodeType | None = None  # that of the function, if `value` is a new part of one
    op: Op | None = None  # the built-in op, if `value` is an attribute of one


class _Watched(NamedTuple):
    namespace: dict[str, Any]
    original: dict[str, Any]
    title: str
    is_module: bool
    is_ours: bool


class Patches:
    """`latest[0]` has the patches that were last found, as one object while they stay the same."""

    def __init__(self) -> None:
        self._none: list[Patch] = []
        self.latest = [self._none]
        self._watched: dict[int, _Watched] = {}
        self._rewritten: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        self._genuine: dict[Any, Any] = {}  # classes, and globals by their ids, that make no patch
        self._module_count = 0
        self.stamp = Stamp(self._before_rewrite)
        self._assigned = {key: getattr(*key) for key in _replaced_parts_of_ops()}
        self._own_parts: dict[tuple[Op, str], dict[int, Any]] = {}
        self._assignments: dict[None, object] = {None: None}
        self.stamp.watch(self._assignments)
        self.stamp.seen.value = -1
        Op.__setattr__ = lambda op, name, value: self._assign(op, name, value)  # type: ignore[method-assign]

    def _assign(self, op: Any, name: str, value: Any) -> None:
        """Set an op's attribute. What it had at first, or is given as a quick form, is no patch."""
        if OPS.get(getattr(op, "name", "")) != op:
            return object.__setattr__(op, name, value)
        key, old = (op, name), getattr(op, name, _ABSENT)
        own, last = self._own_parts.setdefault(key, {}), self._assigned.get(key, _ABSENT)
        if old is not last:
            own[id(old)] = old
        if id(value) not in own and sys._getframe(2).f_globals is not vars(registry):
            self._assigned[key] = value
        object.__setattr__(op, name, value)
        self._assignments[None] = object()

    def _patches_of_ops(self) -> Iterator[Patch]:
        for (op, name), value in [*self._assigned.items()]:
            if getattr(op, name, _ABSENT) is value:
                yield Patch(vars(op), name, value, f"ops.{op.name}.{name}", op=op)

    def _before_rewrite(self, function: types.FunctionType) -> object:
        """Keep the parts of a function that a step may have run. A user's has guards of its own."""
        home = function.__globals__
        if id(home) not in self._watched and not is_of_named_tuple(home):
            return None
        now = _parts_of(function)
        pairs = zip(self._rewritten.get(function, now), now, strict=True)
        self._rewritten[function] = [new if old is None else old for old, new in pairs]
        return object()

    def _rewrites(self) -> Iterator[Patch]:
        for reference in self._rewritten.keyrefs():
            if (function := reference()) is None:
                continue
            home, originals = function.__globals__, self._rewritten[function]
            for part, old, new in zip(FUNCTION_PARTS, originals, _parts_of(function), strict=True):
                if old is not new and old is not None:  # no call can have used what was not there
                    title = f"{home.get('__name__')}.{function.__qualname__}.{part}"
                    yield Patch(home, title, new, title, function.__code__)

    def now(self) -> list[Patch]:
        if not self.stamp.is_as_seen():
            stamp = self.stamp.read()
            found = [patch for each in [*self._watched.values()] for patch in _patches_in(each)]
            found += [*self._rewrites(), *self._patches_of_ops()]
            if _identities(found) != _identities(self.latest[0]):
                self.latest[0] = found or self._none
            self.stamp.seen.value = stamp
        return self.latest[0]

    def watch_new_modules(self) -> None:
        if (count := len(sys.modules)) != self._module_count:
            for name, module in sys.modules.copy().items():
                if name in _UNSEEN or name.startswith(_ENGINE):
                    self.watch(getattr(module, "__dict__", {}))
            self._module_count = count

    def watch_around(self, frame: types.FrameType) -> None:
        """Watch a function's module, and those of the modules and classes that it names."""
        for namespace in _named_namespaces(frame):
            self.watch(namespace)
            for name in frame.f_code.co_names:
                if isinstance(named := namespace.get(name), type):
                    self.watch_class(named)
        if frame.f_code.co_kwonlyargcount and id(frame.f_globals) in self._watched:
            defaults = getattr(_function_of(frame), "__kwdefaults__", None)
            if defaults and id(defaults) not in self._watched:
                self._add(defaults, f"{frame.f_code.co_qualname}.__kwdefaults__", False, True)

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
                is_fixed = value.__flags__ & IMMUTABLE_TYPE or issubclass(value, BaseException)
                if value.__module__ == name and not is_fixed:
                    self._add(gc.get_referents(vars(value))[0], key, False, is_ours)
            elif origin is Origin.LIBRARY and type(value) is dict and _is_table(key, value):
                self._add(value, key, False, is_ours)
        self._add(module, name, True, is_ours)

    def _add(self, namespace: dict[str, Any], title: str, is_module: bool, is_ours: bool) -> None:
        self.stamp.watch(namespace)
        original = namespace.copy()
        for name, value in original.items():
            kind = type(value)
            key = id(value.__globals__) if kind is types.FunctionType else kind
            if key in self._genuine:
                continue
            if callable(value) and _is_foreign(value):  # it was patched already
                original[name], self.stamp.seen.value = _is_foreign, -1
            elif kind not in _WRAPPERS:
                self._genuine[key] = kind if key is kind else value.__globals__
        entry = _Watched(namespace, original, title, is_module, is_ours)
        self._watched.setdefault(id(namespace), entry)


def _identities(patches: list[Patch]) -> list[Any]:
    return [(id(patch.namespace), patch.name, id(patch.value)) for patch in patches]


def _replaced_parts_of_ops() -> Iterator[tuple[Op, str]]:
    """Those that were assigned before the watch began."""
    for op in OPS.values():
        is_quick = str(getattr(op.forward, "__module__", "")).startswith(f"{_PACKAGE}.")
        if not (is_quick or op.forward is op.definition):
            yield op, "forward"
        if _is_foreign(op.definition):
            yield op, "definition"
        if any(map(_is_foreign, op.rules)):
            yield op, "rules"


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
        if old is _is_foreign and not _is_foreign(new):
            original[name] = new
        elif old is _ABSENT and is_module:  # only code that names it could see it
            if name[:2] != "__" and namespace is not vars(builtins) and name in vars(builtins):
                yield Patch(namespace, name, new, f"{title}.{name}")
        elif _is_code(old) or _is_code(new) or type(old) is float or (is_ours and name[:2] != "__"):
            yield Patch(namespace, name, new, f"{title}.{name}")


def _is_code(value: Any) -> bool:
    return callable(value) or hasattr(type(value), "__get__") or type(value) is types.ModuleType


def _is_foreign(value: Any) -> bool:
    """Whether this is a mock, or code from one of the user's own files."""
    value = value.func if type(value) is functools.partial else value
    value = value.__func__ if type(value) is types.MethodType else value
    if type(value) is types.FunctionType:
        return is_users_own(value.__globals__)
    name = type(value).__module__
    module = getattr(sys.modules.get(name), "__dict__", {})
    return name in ("unittest.mock", "__main__") or ("__file__" in module and is_users_own(module))


def _named_namespaces(frame: types.FrameType) -> list[dict[str, Any]]:
    """The globals of a frame, and those of each module that its code can reach by name."""
    names, found = frame.f_code.co_names, [frame.f_globals, frame.f_builtins]
    for namespace in found:
        for module in map(namespace.get, names):
            if type(module) is types.ModuleType and not any(vars(module) is x for x in found):
                found.append(vars(module))
    return found


def _function_of(frame: types.FrameType) -> Any:
    """The function that a frame runs, if its name leads to it."""
    first, *rest = frame.f_code.co_qualname.split(".")
    found: Any = frame.f_globals.get(first)
    for name in rest:
        found = getattr(found, "__dict__", {}).get(name)
    return inspect.unwrap(found)


def used_by(frame: types.FrameType, patches: list[Patch]) -> Patch | None:
    """A patch of a frame's own function, or one that its code can reach by name."""
    for patch in patches:
        is_named = patch.name in frame.f_code.co_names and not _is_genuine(patch)
        if patch.code is frame.f_code or (
            is_named and any(patch.namespace is x for x in _named_namespaces(frame))
        ):
            return patch
    return None


def _is_genuine(patch: Patch) -> bool:
    """Whether it only puts back what had been replaced before the watch began."""
    is_alike = getattr(patch.value, "__name__", None) == patch.name
    return is_alike and not _is_foreign(patch.value)


patches = functools.cache(Patches)
