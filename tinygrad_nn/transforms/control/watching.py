"""Finding the tensors from outside that a function reads and writes."""

from __future__ import annotations

import weakref
from typing import Any, NamedTuple

from ...autograd.graph import Node, next_number
from ...autograd.interpreter import Interpreter
from ...autograd.op import Array
from ...autograd.safety.undo import collect_cycles
from ...autograd.tensor import Tensor
from ...autograd.writes import views


class Found(NamedTuple):
    """A tensor as it once was. For a view, `value` is what its source had last worked out."""

    tensor: Tensor
    value: Array
    node: Node | None

    @classmethod
    def now(cls, tensor: Tensor) -> Found:
        return cls(tensor, *_state(tensor))

    @property
    def has_changed(self) -> bool:
        value, node = _state(self.tensor)
        return value is not self.value or node is not self.node

    def restore(self) -> None:
        if isinstance(self.tensor, views.View):
            source = self.tensor._source
            source.shown, source.seen, source.seen_node = self.value
        elif self.has_changed:  # other threads may be reading it
            self.tensor._value, self.tensor._node = self.value, self.node


def _state(tensor: Tensor) -> tuple[Any, Node | None]:
    if isinstance(tensor, views.View):
        source = tensor._source
        return (source.shown, source.seen, source.seen_node), None
    return tensor._value, tensor._node


class Watcher(Interpreter):
    """Notes each tensor at its first use. Those that outlive the call came from outside."""

    def __init__(self) -> None:
        self.start = next_number()
        self._notes: dict[int, tuple[weakref.ref[Tensor], Array, Node | None]] = {}

    def touch(self, tensor: Tensor) -> None:
        super().touch(tensor)
        notes = self._notes
        for each in (views.owner(tensor), tensor if isinstance(tensor, views.View) else None):
            if each is not None and (key := id(each)) not in notes:
                reference = weakref.ref(each, lambda _, key=key: notes.pop(key, None))  # type: ignore[misc]
                notes[key] = reference, *_state(each)

    def found(self) -> list[Found]:
        """The tensors from outside, as the call found them."""
        notes = [(reference(), value, node) for reference, value, node in [*self._notes.values()]]
        return [Found(tensor, value, node) for tensor, value, node in notes if tensor is not None]

    def written(self) -> list[Found]:
        """Those of them that the call changed."""

        def changed() -> list[Found]:
            return [x for x in self.found() if x.has_changed and type(x.value) is not tuple]

        if changed():
            collect_cycles()
        return changed()

    def reset_views(self) -> None:
        """Forget what views worked out during the call, which may hold only there."""
        for found in self.found():
            if isinstance(found.tensor, views.View):
                found.restore()
