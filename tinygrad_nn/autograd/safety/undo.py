"""Going back to an earlier point: after a trace, a gradient check or a step that failed."""

from __future__ import annotations

import gc
from collections.abc import Iterable
from typing import Any, NamedTuple

from .. import ops
from ..graph import Node
from ..modes import interpreters
from ..op import Array
from ..tensor import Tensor


class _Kept(NamedTuple):
    tensor: Tensor
    value: Array
    node: Node | None


class Snapshot:
    """Some tensors, some gradients and the random state. Values never change, so none is copied.

    More can be added later, as long as each is added before it is changed.
    """

    def __init__(self, tensors: Iterable[Tensor] = (), random_state: bool = True) -> None:
        self.tensors = {id(t): _Kept(t, t._value, t._node) for t in tensors}
        self._with_node: set[int] = set()
        self.grads: dict[Node, Array] = {}
        self._random: Any = ops.generator_state() if random_state else None
        self._uses = ops.generator_uses()

    def keep(self, tensor: Tensor, with_node: bool = False) -> None:
        """Add a tensor. A recorded write to it is undone; freezing it only if `with_node`."""
        if id(tensor) not in self.tensors:
            self.tensors[id(tensor)] = _Kept(tensor, tensor._value, tensor._node)
        if with_node:
            self._with_node.add(id(tensor))

    def keep_grad(self, node: Node) -> None:
        self.grads.setdefault(node, node.grad)

    def restore(self, random_state: bool = True) -> None:
        """Go back to this point. Ctrl-C takes effect only once the job is done."""
        try:
            for tensor, value, node in self.tensors.values():
                tensor._value = value
                if not tensor.is_leaf or id(tensor) in self._with_node:
                    tensor._node = node
            for leaf, grad in self.grads.items():
                leaf.grad = grad
            if random_state and self._random is not None and self.has_drawn():
                ops.generator().bit_generator.state = self._random
        except KeyboardInterrupt:
            self.restore(random_state)
            raise

    def has_drawn(self) -> bool:
        """Whether the library has drawn random numbers for this thread since."""
        return ops.generator_uses() != self._uses and bool(ops.generator_state() != self._random)


def collect_cycles() -> None:
    """Free the tensors that only a cycle or an old error keeps, so that those left are in use."""
    for interpreter in interpreters():
        interpreter.let_go()
    gc.collect(2 if gc.isenabled() else 0)  # while it is off, nothing grows old
