"""Guards: Python expressions that are all true while a trace still holds."""

from __future__ import annotations

import keyword
import operator
import pickle
import re
import types
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from ...autograd.graph import Node
from ...autograd.tensor import Tensor
from .writing import delete_attribute, set_attribute, set_item, set_node

ABSENT = object()
OF_THE_CALL = re.compile(r"(?<![.'\w])(args|kwargs|mode)\b")  # in a test that is not of state
ATOMS = (int, float, complex, str, bytes, range, slice, type(None), bool, np.generic, np.dtype)
CONTAINERS = (list, deque, set, dict, types.MappingProxyType)
_BY_VALUE = (int, float, complex, str, bytes, range, slice, np.generic)
_REMADE = (tuple, types.MethodType, *_BY_VALUE)  # equal ones are seldom the same object


class Guard(NamedTuple):
    test: str
    about: str  # what it watches, as a user would write it
    undo: Callable[[], Any] | None = None
    on_calls: bool = True  # if not, it only serves to find a side effect of the traced call
    read: Callable[[], Any] | None = None  # given these, a program can repeat that side effect
    write: Callable[[Any], Any] | None = None


def is_atom(value: Any) -> bool:
    """Whether this holds nothing that can change. A record is a view of its array."""
    kind = type(value)
    if kind is slice:
        return all(map(is_atom, (value.start, value.stop, value.step)))
    if issubclass(kind, np.dtype):
        return value.base.names is None and value.metadata is None
    return issubclass(kind, ATOMS) and not kind.__dictoffset__ and kind is not np.void


def same(a: Any, b: Any) -> bool:
    """Whether two values are interchangeable. 1 is not 1.0, 0.0 is not -0.0, and NaN is NaN."""
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, tuple):
        return same_items(a, b)
    if isinstance(a, slice):
        return same_items((a.start, a.stop, a.step), (b.start, b.stop, b.step))
    if isinstance(a, types.MethodType):
        return a == b  # type: ignore[no-any-return]
    is_value = isinstance(a, _BY_VALUE) and not type(a).__dictoffset__
    return is_value and bool(a == b if isinstance(a, int) else repr(a) == repr(b))


def same_items(items: Any, expected: Sequence[Any]) -> bool:
    return len(items) == len(expected) and (
        all(map(operator.is_, items, expected)) or all(map(same, items, expected))
    )


def still_has(cache: dict[Any, Any], entries: dict[Any, Any]) -> bool:
    return all(cache[key] is entry for key, entry in entries.items())


def is_inert(value: Any) -> bool:
    """Whether this is only numbers and results, like a list of losses, and so no module's state."""
    if isinstance(value, dict | list | tuple | deque):
        return all(map(is_inert, value.values() if isinstance(value, dict) else value))
    if type(value) is Tensor:
        return not (value.requires_grad and value.is_leaf)
    return isinstance(value, _BY_VALUE)


def own_node(node: Any) -> Any:
    """A leaf's lasting node. Each time that the leaf is frozen, a new one stands in for it."""
    return getattr(node, "thawed", node)


def content(data: Any) -> Any:
    """Everything about an array or a table that could change a result."""
    if type(data) is np.ndarray:
        return data.shape, data.dtype, data.tobytes()
    return data.tobytes() if isinstance(data, memoryview) else pickle.dumps(data)


def memory_behind(value: Any) -> Any:
    """The array that an object, or any instance of a class, points NumPy to."""
    if isinstance(value, type):
        value = types.SimpleNamespace(__array_interface__=value.__array_interface__)  # type: ignore[attr-defined]
    return np.asarray(value)


class Guards:
    """A list of guards, and the namespace in which they run."""

    def __init__(self) -> None:
        self.all: list[Guard] = []
        self.size = 0  # the bytes in its copies of arrays
        helpers = (same, same_items, still_has, is_inert, own_node, content, memory_behind)
        self.namespace: dict[str, Any] = {helper.__name__: helper for helper in helpers}
        self._names: dict[int, str] = {}
        self._copies: dict[int, tuple[Any, dict[Any, Any]]] = {}
        self._members: dict[type, tuple[dict[str, Any], set[str]]] = {}
        self._entries: set[tuple[int, Any]] = set()

    def as_found(self, mapping: Any) -> dict[Any, Any]:
        """A copy of a mapping from before the call could change it."""
        if id(mapping) not in self._copies:
            self._copies[id(mapping)] = mapping, dict(mapping)
        return self._copies[id(mapping)][1]

    def members_of(self, kind: type) -> tuple[dict[str, Any], set[str]]:
        """What a class gives to its instances, and the names of those that are not computed."""
        if kind not in self._members:
            members = {k: v for base in kind.__mro__[-2::-1] for k, v in vars(base).items()}
            slot = () if issubclass(kind, Tensor) else types.MemberDescriptorType
            stored = {
                name
                for name, member in members.items()
                if isinstance(member, slot) or not hasattr(type(member), "__get__")
            }
            self._members[kind] = members, stored
        return self._members[kind]

    def forget(self) -> None:
        """Drop the copies, so that a program does not keep alive what it never reads."""
        self._copies.clear()
        self._members.clear()

    def name(self, value: Any) -> str:
        """An expression for this very object."""
        if value is None or isinstance(value, bool):
            return repr(value)
        name = self._names.setdefault(id(value), f"_{len(self._names)}")
        self.namespace[name] = value
        return name

    def add(self, test: str, about: str, undo: Callable[[], Any] | None = None) -> None:
        self.all.append(Guard(test, about, undo))

    def expect(
        self, place: str, value: Any, about: str, write: Callable[[Any], Any] | None = None
    ) -> None:
        """Guard that the expression `place`, which `write` assigns to, stays `value`."""
        name = self.name(value)
        test = f"{place} is {name}"
        if isinstance(value, _REMADE) and not isinstance(value, bool):
            test = f"({test} or same({place}, {name}))"
        undo, read = write and partial(write, value), partial(eval, place, self.namespace)
        self.all.append(Guard(test, about, undo, read=read, write=write))

    def expect_entry(self, owner: Any, mapping: Any, key: Any, about: str) -> Any:
        """Guard a key of `mapping`, which is `owner` or has its attributes. Give its value."""
        value = self.as_found(mapping).get(key, ABSENT)
        if (id(mapping), key) not in self._entries:
            self._entries.add((id(mapping), key))
            holder, index = self.name(mapping), self.name(key)
            if value is ABSENT:
                self.add(f"{index} not in {holder}", about, partial(mapping.pop, key, None))
            else:
                write = partial(set_item if owner is mapping else set_attribute, owner, key)
                self.expect(f"{holder}[{index}]", value, about, write)
        return value

    def expect_attribute(self, target: Any, name: str, value: Any, about: str) -> None:
        owner = self.name(target)
        if value is ABSENT:
            undo = partial(delete_attribute, target, name)
            return self.add(f"not hasattr({owner}, {name!r})", about, undo)
        is_word = name.isidentifier() and not keyword.iskeyword(name)
        place = f"{owner}.{name}" if is_word else f"getattr({owner}, {name!r})"
        self.expect(place, value, about, partial(set_attribute, target, name))

    def expect_node(self, tensor: Tensor, node: Node | None, about: str) -> None:
        """Guard a tensor's place in the graph, and whether it is frozen."""
        own = own_node(node)
        test = f"{self.name(tensor)}._node{'.thawed' * (own is not node)} is {self.name(own)}"
        if node is not None and node.requires_grad and node.parents:  # any graph will do
            test = f"({test} or not {self.name(tensor)}.is_leaf)"
        elif node is not None and node.parents:  # as will any that a transform has finished with
            held = f"{self.name(tensor)}._node"
            test = f"({test} or {held}.parents and not {held}.requires_grad)"

        def read() -> Any:
            return tensor.requires_grad if own_node(tensor._node) is own else tensor._node

        undo = partial(set_node, tensor, node, node is not None and node.requires_grad)
        write = partial(setattr, tensor, "requires_grad")
        self.all.append(Guard(test, about, undo, read=read, write=write))

    def holds(self, guard: Guard, **call: Any) -> bool:
        try:
            return bool(eval(guard.test, self.namespace, call))
        except Exception:  # whatever it looked for is gone
            return False

    def is_state_same(self) -> bool:
        """Whether the function would do again what it did, given the same tensors."""
        return self.holds(self._all_state)

    def check_state(self) -> None:
        for guard in self.broken(() if self.is_state_same() else self._of_state):
            raise RuntimeError(
                f"this derivative has to run a compiled function again, but {guard.about} has "
                "changed since the call. Take the derivative first, or compile it with the function"
            )

    @cached_property
    def _of_state(self) -> list[Guard]:
        """Those of neither the arguments nor the nodes, which a derivative sets for itself."""
        of_calls = (x for x in self.all if x.on_calls and "._node" not in x.test)
        return [x for x in of_calls if not OF_THE_CALL.search(x.test)]

    @cached_property
    def _all_state(self) -> Guard:
        test: Any = compile(" and ".join(x.test for x in self._of_state), "<tn.jit>", "eval")
        return Guard(test, "")

    def broken(self, among: Iterable[Guard], **call: Any) -> list[Guard]:
        """The guards that do not hold now, for a call with these `args` and `kwargs`."""
        return [guard for guard in among if not self.holds(guard, **call)]
