"""Undoing a call whose own tensors cannot be told from older ones until it has ended."""

from __future__ import annotations

import weakref
from collections.abc import Iterable

from ..graph import Node
from ..op import Array
from ..tensor import Tensor
from .undo import Snapshot


class WeakSnapshot(Snapshot):
    """It keeps no noted tensor alive. One that outlives a call passes for a tensor from outside."""

    def __init__(self, tensors: Iterable[Tensor] = (), random_state: bool = True) -> None:
        super().__init__(tensors, random_state)
        self._noted: dict[int, tuple[weakref.ref[Tensor], Array, Node | None]] = {}

    def note(self, tensor: Tensor) -> None:
        """Add a tensor, for as long as something else holds it."""
        key = id(tensor)
        if not (key in self.tensors or (key in self._noted and self._noted[key][0]() is tensor)):
            self._noted[key] = weakref.ref(tensor), tensor._value, tensor._node

    def survivors(self) -> list[Tensor | None]:
        """The noted tensors, with None for each that has gone."""
        return [reference() for reference, _, _ in self._noted.values()]

    def restore(self, random_state: bool = True) -> None:
        for key, (reference, value, node) in self._noted.items():
            if (tensor := reference()) is not None:
                self.keep(tensor)
                self.tensors[key] = self.tensors[key]._replace(value=value, node=node)
        super().restore(random_state)
