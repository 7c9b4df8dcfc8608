"""Modules that hold others. Plain lists and dicts work too; these add a module's methods."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from typing import Any, Self

from .module import Module


def _checked(item: Any) -> Any:
    if isinstance(item, type):
        raise TypeError(f"{item.__name__} is a class; make one with {item.__name__}()")
    if not callable(item):
        raise TypeError(f"expected a module or a function, not a {type(item).__name__}")
    return item


class _Container(Module):
    """Its items' paths are their keys alone, as in PyTorch: "0.weight"."""

    _items: dict[str, Any]

    def _attributes(self) -> Iterable[tuple[str, Any]]:
        own = [(name, value) for name, value in vars(self).items() if name != "_items"]
        return [*self._items.items(), *own]

    def __len__(self) -> int:
        return len(self._items)


class ModuleList(_Container):
    """A list of modules."""

    def __init__(self, modules: Iterable[Any] = ()) -> None:
        self._items = {}
        self.extend(modules)

    def append(self, module: Any) -> Self:
        """Add a module at the end."""
        index = len(self)
        while str(index) in self._items:  # a slice keeps the keys of the whole
            index += 1
        self._items[str(index)] = _checked(module)
        return self

    def extend(self, modules: Iterable[Any]) -> Self:
        """Add several modules at the end."""
        for module in list(modules):
            self.append(module)
        return self

    def _key(self, index: int | str) -> str:
        if isinstance(index, str):
            return index
        if not -len(self) <= index < len(self):
            raise IndexError(
                f"there is no module {index} in a {type(self).__name__} of {len(self)}"
            )
        return list(self._items)[index]

    def __getitem__(self, index: int | str | slice) -> Any:
        if not isinstance(index, slice):
            return self._items[self._key(index)]
        part = Sequential() if isinstance(self, Sequential) else ModuleList()
        part._items, part.training = dict(list(self._items.items())[index]), self.training
        return part

    def __setitem__(self, index: int | str, module: Any) -> None:
        self._items[self._key(index)] = _checked(module)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items.values())


class Sequential(ModuleList):
    """Modules or functions, each fed the output of the one before. A dict gives them names."""

    def __init__(self, *modules: Any) -> None:
        only = modules[0] if len(modules) == 1 else None
        if isinstance(only, Mapping):
            self._items = {str(name): _checked(module) for name, module in only.items()}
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
        self._items = {}
        self.update(modules)

    def __getitem__(self, name: str) -> Any:
        return self._items[name]

    def __setitem__(self, name: str, module: Any) -> None:
        self._items[name] = _checked(module)

    def __delitem__(self, name: str) -> None:
        del self._items[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)
