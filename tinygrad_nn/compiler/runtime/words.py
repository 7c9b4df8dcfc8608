"""Guards as words of memory: while each word stays what it is, the guard stays true.

The reverse need not hold, and a guard that cannot be put so is left to Python. A pointer is noted
before anything that it points to, so a check that goes in order reads only live memory.
"""

from __future__ import annotations

import ast
import ctypes
import functools
import gc
import sys
import types
from collections import OrderedDict, defaultdict
from typing import Any

from ..capture.guards import same_items
from ..cpython import HEAD, IMMUTABLE_TYPE, LIST_ITEMS, MANAGED_DICT, TYPE, word
from ..patches import patches
from ..stamps import FUNCTION_PARTS

_SIZE, _SET_SIZE = 16, 24
_DICT_KEYS, _DICT_VALUES, _OBJECTS_DICT, _TYPE_VERSION = 32, 40, -24, 384
_KEYS_SHAPE, _KEYS_COUNT, _KEYS_INDICES = 4, 24, 32  # the first ends with their size and kind
_SPLIT_VALUES = 8 if sys.version_info >= (3, 13) else 0
_OBJECT_MEMBERS = (6, 16)  # T_OBJECT and T_OBJECT_EX
_DICTS = (dict, OrderedDict, defaultdict)
_FIXED_LAYOUTS = (types.CellType, types.FunctionType)
_PLAIN_LOOKUPS = (
    object, types.ModuleType, types.SimpleNamespace, list, dict, functools.partial, property,
    *_FIXED_LAYOUTS,
)  # fmt: skip
_ABSENT = object()


class UnfixableError(Exception):
    """No words were found that stand for an expression."""


def _need(condition: Any) -> None:
    if not condition:
        raise UnfixableError


def offset_of(kind: type, name: str) -> int:
    """Where the instances of a class keep a slot."""
    member = _member(kind, name)
    _need(type(member) is types.MemberDescriptorType)
    definition = word(id(member) + HEAD + 24)
    _need(ctypes.c_int.from_address(definition + 8).value in _OBJECT_MEMBERS)
    return word(definition + 16)


def _member(kind: type, name: str) -> Any:
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), _ABSENT)


def _behind(container: Any) -> Any:
    """The dict of a class, given the view of it that Python shows."""
    is_view = type(container) is types.MappingProxyType
    return gc.get_referents(container)[0] if is_view else container


class Words:
    """`expected` has the words by address. `absent` has names that must stay out of some dicts."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self.expected: dict[int, int] = {}
        self.absent: list[tuple[dict[str, Any], str]] = []
        self._kept: list[Any] = []  # so that no address comes to mean another object
        self._namespace = namespace
        self._entries: dict[int, dict[int, tuple[int, int]]] = {}

    def hold(self) -> bool:
        is_same = all(word(address) == value for address, value in self.expected.items())
        return is_same and not any(name in mapping for mapping, name in self.absent)

    def take(self, test: str) -> bool:
        """Add the words for a guard, if it is true and they can be found."""
        words, absent, kept = len(self.expected), len(self.absent), len(self._kept)
        try:
            _need(self._value(ast.parse(test, mode="eval").body) is True)
        except (UnfixableError, AttributeError, LookupError, ValueError):
            while len(self.expected) > words:
                self.expected.popitem()
            del self.absent[absent:], self._kept[kept:]
            self._entries.clear()
            return False
        return True

    def _value(self, expression: ast.expr) -> Any:
        """The value of an expression, which the words then fix."""
        match expression:
            case ast.Name(name):
                return self._namespace[name]
            case ast.Constant(value):
                return value
            case ast.Attribute(owner, name):
                return self._attribute(self._value(owner), name)
            case ast.Subscript(container, key):
                return self._item(self._value(container), self._value(key))
            case ast.BoolOp(ast.Or(), [first, *_]):
                return self._value(first)
            case ast.BoolOp(ast.And(), parts):
                return all(self._value(part) is True for part in parts)
            case ast.UnaryOp(ast.Not(), container):
                return self._length(self._value(container)) == 0
            case ast.Compare(left, [ast.Is()], [right]):
                return self._value(left) is self._value(right)
            case ast.Compare(key, [ast.NotIn()], [mapping]):
                return self._lacks(self._value(mapping), self._value(key))
            case ast.Compare(ast.Call(ast.Name("len"), [container]), [ast.Eq()], [length]):
                return self._length(self._value(container)) == self._value(length)
            case ast.Compare(ast.Call(ast.Attribute(mapping, "keys")), [ast.Eq()], [names]):
                return self._names(self._value(mapping)) == self._value(names)
            case ast.Compare(ast.List([ast.Starred(container)]), [ast.Eq()], [keys]):
                return same_items(self._whole(self._value(container)), self._value(keys))
            case ast.Call(ast.Name("same_items"), [ast.Call(ast.Attribute(mapping, "values")), b]):
                return same_items(self._whole(self._value(mapping)).values(), self._value(b))
            case ast.Call(ast.Name("same_items"), [container, items]):
                return same_items(self._whole(self._value(container)), self._value(items))
            case ast.Call(ast.Name("type"), [owner]):
                return self._type(self._value(owner))
            case ast.Call(ast.Name(name), []) if (
                self._namespace[name] is patches().stamp.is_as_seen
            ):
                return True  # each check of the words asks this too
        raise UnfixableError

    def _note(self, address: int) -> int:
        value = word(address)
        _need(self.expected.setdefault(address, value) == value)
        return value

    def _object(self, address: int, value: Any) -> Any:
        _need(self._note(address) == id(value))
        self._kept.append(value)
        return value

    def _type(self, owner: Any) -> type:
        kind = type(owner)
        if not kind.__flags__ & IMMUTABLE_TYPE or kind is types.ModuleType:
            self._object(id(owner) + TYPE, kind)
        return kind

    def _lookup(self, owner: Any) -> type:
        """Fix the class of an object, and all that the class says about its attributes."""
        kind = self._type(owner)
        getter = _member(kind, "__getattribute__")
        _need(any(getter is vars(base).get("__getattribute__") for base in _PLAIN_LOOKUPS))
        if not kind.__flags__ & IMMUTABLE_TYPE:
            hasattr(kind, "__init__")  # a class is given a version when it is searched
            _need(self._note(id(kind) + _TYPE_VERSION) & 0xFFFFFFFF)
        return kind

    def slot(self, owner: Any, name: str) -> int:
        """The address at which an object keeps an attribute, whatever its value."""
        return id(owner) + offset_of(self._lookup(owner), name)

    def _attribute(self, owner: Any, name: str) -> Any:
        if name == "__mro__" and isinstance(owner, type):
            return self._field(owner, type, owner.__mro__)
        kind = self._lookup(owner)
        member = _member(kind, name)
        if name == "__dict__":
            return self._dict_of(owner)
        if type(member) is types.MemberDescriptorType:
            return self._object(self.slot(owner, name), getattr(owner, name))
        if kind in _FIXED_LAYOUTS and type(member) is types.GetSetDescriptorType:
            _need(name in ("cell_contents", *FUNCTION_PARTS))
            return self._field(owner, kind, getattr(owner, name))
        _need(type(member).__flags__ & IMMUTABLE_TYPE and not hasattr(member, "__get__"))
        own = self._dict_of(owner)
        if name in own:
            return self._item(own, name)
        _need(member is not _ABSENT and self._lacks(own, name))
        return member

    def _field(self, owner: Any, layout: type, value: Any) -> Any:
        """Fix the one field of a C structure that has this value."""
        fields = range(id(owner) + HEAD, id(owner) + layout.__basicsize__, 8)
        found = [field for field in fields if word(field) == id(value)]
        _need(len(found) == 1)
        return self._object(found[0], value)

    def _dict_of(self, owner: Any) -> Any:
        kind = type(owner)
        _need(kind.__flags__ & MANAGED_DICT or kind.__dictoffset__ > 0)
        place = _OBJECTS_DICT if kind.__flags__ & MANAGED_DICT else kind.__dictoffset__
        return self._object(id(owner) + place, owner.__dict__)

    def _names(self, mapping: Any) -> set[Any]:
        """Fix which keys a dict has, but not their values."""
        self._length(mapping := _behind(mapping))
        places, own = self._places(mapping), {id(key): key for key in mapping}
        if word(id(mapping) + _DICT_VALUES):  # a class's instances share keys, and never lose one
            self._note(id(mapping) + _DICT_VALUES)
            self._note(self._keys(mapping)[0] + _KEYS_COUNT)
            for key in places.keys() - own.keys():
                self._note(places[key][1])
        else:
            for key, name in own.items():
                self._object(places[key][0], name)
        return set(mapping)

    def _length(self, container: Any) -> int:
        container = _behind(container)
        _need(type(container) in (list, set, *_DICTS))
        place = _SET_SIZE if type(container) is set else _SIZE
        _need(self._note(id(container) + place) == len(container))
        return len(container)

    def _whole(self, container: Any) -> Any:
        """Fix the items of a list or a dict, and their order."""
        count, container = self._length(container), _behind(container)
        if type(container) is not list:  # other dicts keep their order apart
            _need(type(container) in (dict, defaultdict) and not word(id(container) + _DICT_VALUES))
        for key in range(count) if type(container) is list else [*container]:
            self._item(container, key)
        return container

    def _item(self, container: Any, key: Any) -> Any:
        container = _behind(container)
        if type(container) is list:
            _need(type(key) is int and 0 <= key < self._length(container))
            return self._object(self._note(id(container) + LIST_ITEMS) + 8 * key, container[key])
        _need(type(container) in _DICTS and type(key) in (str, int) and key in container)
        stored = next(each for each in [*container] if type(each) is type(key) and each == key)
        self._keys(container)
        key_place, value_place = self._places(container)[id(stored)]
        if word(id(container) + _DICT_VALUES):
            self._note(id(container) + _DICT_VALUES)
        self._object(key_place, stored)
        return self._object(value_place, container[key])

    def _keys(self, mapping: Any) -> tuple[int, int, int]:
        """Fix a dict's table. Give its address, the size of its indices, and its kind."""
        keys = self._note(id(mapping) + _DICT_KEYS)
        shape = self._note(keys + _KEYS_SHAPE)
        return keys, 1 << (shape >> 40 & 0xFF), shape >> 48 & 0xFF

    def _places(self, mapping: Any) -> dict[int, tuple[int, int]]:
        """By the id of each key, where it and its value are."""
        if id(mapping) not in self._entries:
            keys, index_bytes, has_only_names = self._keys(mapping)
            first, step = keys + _KEYS_INDICES + index_bytes, 16 if has_only_names else 24
            values, found = word(id(mapping) + _DICT_VALUES), {}
            for number in range(word(keys + _KEYS_COUNT)):
                place = first + step * (number + 1) - 16
                value = values + _SPLIT_VALUES + 8 * number if values else place + 8
                found[word(place)] = place, value
            self._entries[id(mapping)] = found
        return self._entries[id(mapping)]

    def _lacks(self, mapping: Any, name: Any) -> bool:
        mapping = _behind(mapping)
        _need(type(mapping) is dict and type(name) is str)
        _need(self._keys(mapping)[2])  # with only names in it, a search runs no Python
        self.absent.append((mapping, name))
        return name not in mapping


@functools.cache
def is_layout_known() -> bool:
    """Whether this Python keeps its objects as those that were tested do."""
    if HEAD != 16 or sys.version_info >= (3, 16) or sys.byteorder != "little":
        return False
    base = type("Base", (), {})
    sample = type("Sample", (base,), {})()
    sample.part = [{"key": None}]
    words = Words({"sample": sample})
    is_fixed = words.take("sample.part[0]['key'] is None") and words.hold()
    base.part = None  # type: ignore[attr-defined]
    return is_fixed and not words.hold()
