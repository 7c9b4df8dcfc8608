"""Modules that hold others. Plain lists and dicts work too; these add a module's methods."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from typing import Any, Self

from .module import Module
from .parameter import Parameter, is_parameter


class _Container(Module):
    """Its items are its attributes too, and their paths are their keys alone: "0.weight"."""

    _items: dict[str, Any]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        container = super().__new__(cls)
        vars(container)["_items"] = {}  # so that a subclass need not call __init__ first
        return container

    def _checked(self, item: Any) -> Any:
        if isinstance(item, type):
            raise TypeError(f"{item.__name__} is a class; make one with {item.__name__}()")
        if not callable(item):
            raise TypeError(f"expected a module or a function, not a {type(item).__name__}")
        return item

    def _attributes(self) -> Iterable[tuple[str, Any]]:
        own = [(name, value) for name, value in vars(self).items() if name != "_items"]
        return [*self._items.items(), *own]

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("_items", ()):
            return object.__getattribute__(self, name)  # for the error, which may have a hint
        return self._items[name]

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._items or isinstance(value, Module):
            self._items[name] = self._checked(value)
        else:
            super().__setattr__(name, value)

    def __len__(self) -> int:
        return len(self._items)


class ModuleList(_Container):
    """A list of modules."""

    def __init__(self, modules: Iterable[Any] = ()) -> None:
        self.extend(modules)

    def append(self, module: Any) -> Self:
        """Add a module at the end."""
        index = len(self)
        while str(index) in self._items:  # a slice keeps the keys of the whole
            index += 1
        self._items[str(index)] = self._checked(module)
        return self

    def extend(self, modules: Iterable[Any]) -> Self:
        """Add several modules at the end."""
        for module in list(modules):
            self.append(module)
        return self

    __iadd__ = extend

    def insert(self, index: int, module: Any) -> Self:
        """Add a module before `index`."""
        entries = list(self._items.items())
        entries.insert(index, (str(len(self)), self._checked(module)))
        self._renumber(entries)
        return self

    def __delitem__(self, index: int | str | slice) -> None:
        gone = list(self._items)[index] if isinstance(index, slice) else [self._key(index)]
        self._renumber([entry for entry in self._items.items() if entry[0] not in gone])

    def _renumber(self, entries: list[tuple[str, Any]]) -> None:
        """Hold `entries`. Those with no name of their own are named by their new places."""
        self._items = {str(i) if k.isdigit() else k: item for i, (k, item) in enumerate(entries)}

    def _key(self, index: int | str) -> str:
        if isinstance(index, str):
            if index not in self._items:
                raise KeyError(f"there is no module {index!r} among {list(self._items)}")
            return index
        if not -len(self) <= index < len(self):
            raise IndexError(
                f"there is no module {index} in a {type(self).__name__} of {len(self)}"
            )
        return list(self._items)[index]

    def __getitem__(self, index: int | str | slice) -> Any:
        if not isinstance(index, slice):
            return self._items[self._key(index)]
        kind = next(k for k in (Sequential, ParameterList, ModuleList) if isinstance(self, k))
        part = kind()  # a user's subclass may need arguments
        part._items, part.training = dict(list(self._items.items())[index]), self.training
        return part

    def __setitem__(self, index: int | str, module: Any) -> None:
        self._items[self._key(index)] = self._checked(module)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items.values())


class Sequential(ModuleList):
    """Modules or functions, each fed the output of the one before. A dict gives them names."""

    def __init__(self, *modules: Any) -> None:
        only = modules[0] if len(modules) == 1 else None
        if isinstance(only, Mapping):
            self._items |= {str(name): self._checked(module) for name, module in only.items()}
        else:
            super().__init__(only if isinstance(only, list | tuple) else modules)

    def forward(self, x: Any) -> Any:
        """The last module's output."""
        for module in self._items.values():
            x = module(x)
        return x


class ModuleDict(_Container, MutableMapping[str, Any]):
    """A dict of modules."""

    __hash__ = object.__hash__  # a module is itself, whatever it holds
    __eq__ = object.__eq__

    def __init__(self, modules: Mapping[str, Any] | Iterable[tuple[str, Any]] = ()) -> None:
        self.update(modules)

    def __getitem__(self, name: str) -> Any:
        return self._items[name]

    def __setitem__(self, name: str, module: Any) -> None:
        self._items[name] = self._checked(module)

    def __delitem__(self, name: str) -> None:
        del self._items[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)


def _as_parameter(container: _Container, item: Any) -> Any:
    return item if is_parameter(item) else Parameter(item)


class ParameterList(ModuleList):
    """A list of parameters. Other data that is put in it becomes a parameter."""

    _checked = _as_parameter


class ParameterDict(ModuleDict):
    """A dict of parameters. Other data that is put in it becomes a parameter."""

    _checked = _as_parameter
