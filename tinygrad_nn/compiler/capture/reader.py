"""Following each function's reads through the objects that it is about to run on.

A path that starts from a known object guards only what lies along it. A value that some code lets
go of is loose: any path may come upon it, so each is tried on it by name. A value that is given
to code which is not understood is guarded whole.
"""

from __future__ import annotations

import builtins
import gc
import inspect
import random
import sys
import types
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ...autograd import trees
from ...autograd.tensor import Tensor
from ..errors import OUTSIDE
from ..origins import NUMERICAL, Origin, origin_of, origin_of_class
from . import natives
from .fields import CHANGEABLE, Fields, is_label
from .guards import ABSENT, ATOMS
from .holders import DEFAULTS, Holder
from .kinds import RAW_MEMORY, is_array, is_generator
from .natives import Conduct
from .reads import COMPUTED, Path, Read, Root, reads_of
from .state import MAPPINGS, MOST_ARRAY_BYTES, Depth, StateFinder

_UNKNOWN = object()  # a value that the call makes, or one that is loose
_LAYOUT = ("shape", "ndim", "size")
_FRAME_STATE = ("f_globals", "f_locals", "f_builtins")
_SEEDING = ("seed", "set_state", "setstate")
_GENERATOR_STATE = ("state", "get_state", "getstate", "bit_generator")
_BY_NAME = (getattr, hasattr, setattr, delattr)
_BY_IDENTITY = (isinstance, callable, id, type)
_SEEN_BY_THE_HOOK = (types.BuiltinFunctionType, types.MethodDescriptorType)
_SHARED = (Tensor, type, types.ModuleType, types.FrameType, types.CodeType, *ATOMS)


class Reader:
    """Tells a `StateFinder` what each function that is entered can read."""

    def __init__(self, finder: StateFinder) -> None:
        self.finder = finder
        self.has_stand_ins = False
        self._globals: dict[str, Any] = {}
        self._variables: dict[str, Any] = {}
        self._entered: set[Any] = set()
        self._used_values = False  # a variable's value has decided what is read, as a key does
        self._library_names: set[str] = set()
        # Reads to try on each loose object, by the attribute that they start with.
        self._by_name: dict[str, dict[Any, tuple[Read, Any]]] = defaultdict(dict)
        self._tried = 0  # how many of the loose objects have had them
        self._fields = Fields(finder)
        self._is_probing = False  # some code asks whether attributes are there
        self._stored: set[str] = set()
        self._relied_on: set[str] = set()
        self._anywhere(Read(COMPUTED.then("__wrapped__"), 0, lets_go=True))

    def call(self, function: Any, args: Any, kwargs: Any) -> None:
        """Guard the compiled function itself, which is about to be given these arguments."""
        name = getattr(function, "__name__", type(function).__name__)
        self.finder.follow(function, name, Depth.IDENTITY)
        depth = self._called(function)
        for argument in (*args, *kwargs.values()):
            for leaf in _passed(argument):
                self.finder.deepen(leaf, depth if leaf is argument else max(depth, Depth.LOOSE))
        self._settle()

    def may_have_written(self, path: str) -> bool:
        """Whether the call's own code could have made a change, and not a debugger or a thread."""
        name = path.rpartition(".")[2]
        is_named = name in self._stored or name in self._library_names
        return is_named or self._is_probing or not name.isidentifier()

    def let_go(self, value: Any, path: str) -> None:
        """Guard a value that the user's code has come by without a path."""
        self.finder.follow(value, path, Depth.LOOSE)
        self._settle()

    def enter_library(self, code: types.CodeType) -> None:
        """Guard what a function of the library can read, which is in the library's own objects."""
        if not self._library_names.issuperset(code.co_names):
            self._library_names.update(code.co_names)
            for holder in self.finder.loose[: self._tried]:
                self._read_by_library(holder)
            self._settle()

    def enter_other(self, frame: types.FrameType) -> None:
        """Guard all that a function of Python's, or of NumPy's, has been given."""
        pending, seen = list(frame.f_locals.values()), set()
        while pending:
            value = pending.pop()
            if id(value) in self.finder.reached:
                self.finder.deepen(value, Depth.WHOLE)
            elif id(value) not in seen and not isinstance(value, (*_SHARED, types.FunctionType)):
                seen.add(id(value))
                pending += gc.get_referents(value)
        self._settle()

    def enter_users(self, frame: types.FrameType) -> None:
        """Guard what a function of the user's can read, given its arguments."""
        code, finder = frame.f_code, self.finder
        reads, given = reads_of(code), frame.f_locals
        self._globals = frame.f_globals
        self._variables = {name: self._known(given.get(name, _UNKNOWN)) for name in reads.variables}
        finder.line = code.co_filename, code.co_firstlineno
        for name in reads.starred:
            for leaf in _passed(given.get(name)):
                finder.deepen(leaf, Depth.LOOSE)
        key = (id(code), id(self._globals), *map(self._summary, self._variables.values()))
        values = tuple(x for x in self._variables.values() if type(x) in (str, int))
        if key not in self._entered and (key, values) not in self._entered:
            self._used_values = False
            if not code.co_flags & inspect.CO_OPTIMIZED:  # as from `eval`: it finds names anywhere
                finder.expose(Depth.IDENTITY)
            self._refuse_new_pointers(code, reads.stores)
            self._stored |= reads.stores
            if reads.catches:
                self._probe()
            self._anywhere(Read(COMPUTED.then(code.co_name), code.co_firstlineno, arguments=()))
            for name in reads.imports:
                self._import(name)
            for read in reads.all:
                finder.line = code.co_filename, read.line
                self._read(read)
            self._entered.add((key, values) if self._used_values else key)
        self._settle()
        finder.line = None

    def _refuse_new_pointers(self, code: types.CodeType, stores: set[str]) -> None:
        """An object that the call makes is not guarded, and so neither is the memory behind it."""
        constants = (x if type(x) is tuple else (x,) for x in code.co_consts)
        names = {*stores, *(x for each in constants for x in each if type(x) is str)}
        is_of_new = next(iter(self._variables.values()), None) is _UNKNOWN
        for name in RAW_MEMORY & (names | {is_of_new and code.co_name}):
            cure = "Make the array outside the function, and pass it as an argument"
            self.finder.refuse(f"a new object with an {name}, whose memory is not watched", cure)

    def _known(self, value: Any) -> Any:
        return value if id(value) in self.finder.reached or type(value) in ATOMS else _UNKNOWN

    def _summary(self, value: Any) -> Any:
        return id(value) if id(value) in self.finder.reached else type(value)

    def _import(self, name: str) -> None:
        packages = str(self._globals.get("__package__")).split(".")
        relative = (".".join([*packages[: k + 1], name]).strip(".") for k in range(len(packages)))
        for candidate in (name, name.partition(".")[0], *relative):
            self.finder.follow(sys.modules.get(candidate), candidate, Depth.LOOSE)

    def _settle(self) -> None:
        finder = self.finder
        if not self._stored.isdisjoint(self._relied_on):  # a path may lead elsewhere by now
            self._relied_on.clear()
            finder.expose(Depth.IDENTITY)
        self._fields.settle()
        while self._tried < len(finder.loose):
            holder = finder.loose[self._tried]
            self._tried += 1
            self._read_by_library(holder)
            if self._is_probing and holder.is_plain:
                holder.count()
            for name in holder.among(self._by_name.keys()):
                for read, line in list(self._by_name[name].values()):
                    finder.line = line or finder.line
                    self._try(holder, read)
            if not natives.REFLECTIVE.isdisjoint(self._by_name):
                finder.deepen(holder.target, Depth.WHOLE)
            self._fields.settle()

    def _read_by_library(self, holder: Holder) -> None:
        for name in holder.read_by_this_library(self._library_names):
            self.finder.follow(holder.read(name), f"{holder.path}.{name}", Depth.LOOSE)

    def _anywhere(self, read: Read) -> None:
        """Try each end of a path on the loose objects, since the call may put one on the way."""
        steps = tuple(
            step if isinstance(step, str) or _is_literal(step) else COMPUTED
            for step in read.path.steps
        )
        arguments = None if read.arguments is None else (COMPUTED,)
        for start, name in enumerate(steps):
            key = steps[start:], read.lets_go, arguments
            if isinstance(name, str) and key not in self._by_name[name]:
                end = Read(Path(Root.COMPUTED, None, key[0]), read.line, *key[1:])
                self._by_name[name][key] = end, self.finder.line
                for holder in self.finder.loose[: self._tried]:
                    if name in holder.stored or name in natives.REFLECTIVE:
                        self._try(holder, end)

    def _try(self, holder: Holder, read: Read) -> None:
        name, *rest = read.path.steps
        if (rest[0] not in (*_LAYOUT, "dtype") if rest else read.lets_go) and _is_large(
            holder, name
        ):
            # `p.data` seldom means a model's own `self.data`, so it is refused only if it does.
            self.finder.loans.watch_reads(type(holder.target), name)
            holder.read(name)
        # `opt.step()` cannot mean a count `run.step`.
        elif (
            rest or read.arguments is None or holder.is_callable(name) or name in natives.REFLECTIVE
        ):
            if name == "__match_args__":
                for field in holder.own.get(name, ()):
                    self._anywhere(Read(COMPUTED.then(field), read.line, lets_go=True))
            value = self._walk(holder.target, read.path.steps)
            if read.arguments is not None and self._called(value) is Depth.WHOLE:
                self.finder.expose()
            elif read.lets_go:
                self._let_go(value)

    def _read(self, read: Read) -> None:
        self._anywhere(read)
        if read.arguments is not None:
            self._call(read.path, read.arguments)
        elif (value := self._value(read.path)) is not _UNKNOWN and read.lets_go:
            self._let_go(value)

    def _let_go(self, value: Any) -> None:
        is_bound = type(value) is types.MethodType and id(value) not in self.finder.reached
        self.finder.deepen(value.__self__ if is_bound else value, Depth.LOOSE)
        if value is AttributeError:
            self._probe()

    def _probe(self) -> None:
        self._is_probing = True
        for holder in self.finder.loose:
            if holder.is_plain:
                holder.count()

    def _value(self, path: Path, is_called: bool = False) -> Any:
        """What a path leads to, with a guard for each step."""
        if path.root is Root.GLOBAL:
            value = self._global(path.name)
        elif path.root is Root.VARIABLE:
            value = self._variables[path.name]
        else:
            value = path.name if path.root is Root.CONSTANT else _UNKNOWN
        for position, step in enumerate(path.steps, 1):
            is_method = is_called and position == len(path.steps)
            if value is _UNKNOWN and isinstance(step, str) and not is_method:
                self._fields.ask(step)
            value = self._walk(value, (step,), is_certain=True)
        return value

    def _global(self, name: str) -> Any:
        finder = self.finder
        value = finder.guards.expect_entry(self._globals, self._globals, name, name)
        if value is ABSENT:
            finder.follow(builtins, "builtins", Depth.IDENTITY)
            value = finder.holders[id(builtins)].read(name)
        return self._reach(value, name)

    def _reach(self, value: Any, path: str) -> Any:
        self.finder.follow(value, path, Depth.IDENTITY)
        return _UNKNOWN if value is ABSENT else value

    def _walk(self, value: Any, steps: Iterable[Any], is_certain: bool = False) -> Any:
        for step in steps:
            if not isinstance(step, str):
                value = self._item(value, step)
            elif id(value) in self.finder.reached or type(value) is str:
                value = self._attribute(value, step, is_certain)
            else:
                if step in _FRAME_STATE:
                    self.finder.refuse(f"a use of {step}", "Name the variable itself")
                if step in natives.FORMATTING:
                    self.finder.expose()
                self._let_go(value)
                value = _UNKNOWN
        return value

    def _attribute(self, owner: Any, name: str, is_certain: bool) -> Any:
        finder = self.finder
        if type(owner) is str:
            self._used_values |= name in natives.FORMATTING
            return getattr(owner, name, _UNKNOWN) if name in natives.FORMATTING else _UNKNOWN
        if is_array(owner) and (name in _LAYOUT or (name == "dtype" and type(owner) is np.ndarray)):
            fact = finder.measure(owner, f"{{}}.{name}")
            return (
                self._reach(fact, f"{finder.paths[id(owner)]}.dtype") if name == "dtype" else fact
            )
        if type(owner) is types.FunctionType and name in DEFAULTS:
            return self._reach(getattr(owner, name), f"the defaults of {finder.paths[id(owner)]}")
        if is_label(owner, name):
            self._fields.guard(owner, name)
            return getattr(owner, name)
        if name in _GENERATOR_STATE:
            finder.uses_generator_state |= (
                is_generator(owner) or owner is random or owner is np.random
            )
        self._fields.guard(owner, name)
        holder = finder.holders.get(id(owner))
        if holder is None or name in natives.REFLECTIVE:
            finder.deepen(owner, Depth.WHOLE if name in natives.REFLECTIVE else Depth.LOOSE)
            return _UNKNOWN
        value = self._reach(holder.read(name), f"{holder.path}.{name}")
        if value is not _UNKNOWN and not holder.is_computed(name):
            if not (isinstance(owner, type) and hasattr(type(value), "__get__")) or callable(value):
                return value
            finder.deepen(value, Depth.LOOSE)  # a class method or a property, on its class
        if isinstance(owner, types.ModuleType) and "__getattr__" in holder.own:
            self._let_go(self._reach(holder.read("__getattr__"), holder.path))
        member = holder.inherited.get(name, holder.inherited.get("__getattr__"))
        if name in holder.inherited and _is_users(member):
            return types.MethodType(member, owner)
        if name not in holder.inherited and is_certain and not holder.is_fixed:
            holder.count()
        is_seen = member is None and name != "__class__" and not hasattr(object, name)
        if not (is_seen or _is_users(getattr(member, "fget", member))):
            finder.deepen(owner, Depth.LOOSE)
        return _UNKNOWN

    def _item(self, container: Any, key_path: Path, may_lack: bool = False) -> Any:
        finder, kind = self.finder, type(container)
        if id(container) in finder.reached and kind in (*MAPPINGS, list, tuple):
            key = self._key(key_path)
            path = f"{finder.paths[id(container)]}[{key!r}]"
            if kind in MAPPINGS and key is not _UNKNOWN and (may_lack or key in container):
                return self._reach(finder.item(container, key, path), path)
            if kind not in MAPPINGS and type(key) is int and abs(key + 0.5) < len(container):
                return self._reach(finder.item(container, key, path), path)
        self._let_go(container)
        return _UNKNOWN

    def _key(self, path: Path) -> Any:
        """The string or the integer that a path leads to, if that is known."""
        key = self._value(path)
        if path.steps or type(key) not in (str, int):
            return _UNKNOWN
        self._used_values |= path.root is Root.VARIABLE
        self._rely_on(path)
        return key

    def _rely_on(self, path: Path) -> None:
        names = (None if path.root is Root.CONSTANT else path.name, *path.steps)
        self._relied_on.update(name for name in names if isinstance(name, str))

    def _call(self, path: Path, arguments: tuple[Path, ...]) -> None:
        if path.steps[-1:] in (("get",), ("__contains__",)) and arguments:
            mapping = self._value(path._replace(steps=path.steps[:-1]))
            if type(mapping) in MAPPINGS:
                found = self._item(mapping, arguments[0], may_lack=True)
                self._let_go(found if path.steps[-1] == "get" else None)
                return self._pass(arguments, Depth.LOOSE)
        function = self._value(path, is_called=True)
        if (path.steps or [path.name])[-1] in _SEEDING:
            self.finder.uses_generator_state = True
        if self.has_stand_ins and (function is isinstance or function is type):
            self.finder.loans.answer_as_eager(self._globals, function.__name__)
        if arguments and (special := self._special_call(function)):
            self._rely_on(path)
            if special(arguments):
                return self._pass(arguments[1:], Depth.LOOSE)
        depth = self._called(function)
        if depth is Depth.IDENTITY and not _is_by_names(path):
            depth = Depth.LOOSE
        elif depth is Depth.IDENTITY and any(x.root is not Root.COMPUTED for x in arguments):
            self._rely_on(path)
        if depth is Depth.WHOLE and not arguments:  # as `locals()` is
            self.finder.expose(Depth.IDENTITY)
        self._pass(arguments, depth)

    def _special_call(self, function: Any) -> Callable[[tuple[Path, ...]], bool] | None:
        """For a function that reads little of its first argument, a way to guard only that."""
        if function is len:
            return self._length
        if any(function is other for other in _BY_NAME):
            return self._by_given_name
        if any(function is other for other in _BY_IDENTITY):
            return self._identity
        return None

    def _identity(self, arguments: tuple[Path, ...]) -> bool:
        self._read(Read(arguments[0], 0))
        return True

    def _length(self, arguments: tuple[Path, ...]) -> bool:
        value = self._value(arguments[0])
        is_sized = type(value) in (*MAPPINGS, list, tuple) or (is_array(value) and value.shape)
        if not is_sized or id(value) not in self.finder.reached:
            return False
        self.finder.measure(value, "len({})")
        return self._identity(arguments)

    def _by_given_name(self, arguments: tuple[Path, ...]) -> bool:
        self._probe()
        name = self._key(arguments[1]) if len(arguments) > 1 else _UNKNOWN
        if isinstance(name, str):
            self._read(Read(arguments[0].then(name), 0, lets_go=True))
            return True
        module = self._value(arguments[0])  # as in getattr(F, name)
        if module is _UNKNOWN:
            self._fields.ask(*CHANGEABLE)
        return isinstance(module, types.ModuleType) and _only_computes(module)

    def _called(self, function: Any) -> Depth:
        """Guard a function that is called, and say how deeply its arguments need guarding."""
        if _is_users(function.__func__ if type(function) is types.MethodType else function):
            return Depth.IDENTITY  # it is entered, and then shows what it reads
        if not natives.is_native(function):
            self._let_go(function)
            return Depth.LOOSE
        conduct = natives.conduct_of(function)
        if conduct is Conduct.OUTSIDE and not isinstance(function, _SEEN_BY_THE_HOOK):
            what = f"a call of {natives.title(function)}(), which would run once"
            self.finder.refuse(what, OUTSIDE)
        self.finder.called_in_c(function, conduct)
        return Depth.WHOLE if conduct is Conduct.PRYING else Depth.LOOSE

    def _pass(self, arguments: Iterable[Path], depth: Depth) -> None:
        for path in arguments:
            self._read(Read(path, 0, lets_go=depth > Depth.IDENTITY))
            value = self._value(path)
            if type(value) is types.MethodType or depth is Depth.WHOLE:
                self._let_go(value)
            if depth is Depth.WHOLE:
                self._rely_on(path)
                self.finder.deepen(value, depth)
                named = value.split(".") if type(value) is str else ()  # as by `attrgetter("base")`
                self._fields.ask("__cause__", "__context__", *named)
                is_known = id(value) in self.finder.reached or isinstance(value, ATOMS)
                if not (is_known and _is_by_names(path)):
                    self.finder.expose()


def _is_users(function: Any) -> bool:
    is_function = type(function) is types.FunctionType
    return is_function and origin_of(function.__globals__) is Origin.USER


def _is_large(holder: Holder, name: str) -> bool:
    """Whether this is an array too large to guard, on an instance of the user's own class."""
    value = holder.own.get(name)
    if type(value) is not np.ndarray or value.nbytes <= MOST_ARRAY_BYTES:
        return False
    is_instance = not isinstance(holder.target, type) and name not in holder.inherited
    return is_instance and origin_of_class(type(holder.target)) is Origin.USER


def _is_by_names(path: Path) -> bool:
    """Whether only a store that names one of its steps could send a path elsewhere."""
    return all(isinstance(step, str) for step in path.steps)


def _is_literal(step: Path) -> bool:
    return step.root is Root.CONSTANT and type(step.name) in (str, int) and not step.steps


def _only_computes(module: types.ModuleType) -> bool:
    is_ours = origin_of(vars(module)) in (Origin.LIBRARY, Origin.ENGINE)
    return is_ours or module.__name__.partition(".")[0] in (*NUMERICAL, "math")


def _passed(argument: Any) -> list[Any]:
    """The objects in an argument that is made of lists, tuples and dicts."""
    if not isinstance(argument, trees.BRANCHES):
        return [argument]
    return [x for item in trees.items(argument).values() for x in _passed(item)]
