"""Running a user's function in float64, and undoing whatever it does to tensors."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..autograd import ops
from ..autograd.graph import Node
from ..autograd.interpreter import Interpreter
from ..autograd.op import Array, Op
from ..autograd.safety.anomaly import users_line
from ..autograd.safety.weak_undo import WeakSnapshot
from ..autograd.tensor import Tensor
from ..autograd.writes import views


class Sandbox(Interpreter):
    """Widens each tensor as it is first used, and remembers how it was."""

    inspects = True

    def __init__(self, with_sources: bool) -> None:
        self.with_sources = with_sources
        self.before = WeakSnapshot(random_state=False)

    def touch(self, tensor: Tensor) -> None:
        super().touch(tensor)
        if (owner := views.owner(tensor)) is not None:
            self.before.note(owner)
            value = owner._value
            if isinstance(value, np.ndarray | np.generic) and value.dtype.char in "efF":
                owner._value = value.astype(np.promote_types(value.dtype, np.float64))

    def touch_grad(self, node: Node, reading: bool) -> None:
        super().touch_grad(node, reading)
        self.before.keep_grad(node)

    def apply(self, op: Op, args: list[Any]) -> Tensor:
        if op is ops.astype and args[1].kind in "fc":  # as when a float32 layer casts its input
            args = [args[0], np.promote_types(args[1], np.float64)]
        out = super().apply(op, args)
        if self.with_sources and out._node is not None:
            out._node.source = users_line()
        return out

    def lend(self, tensor: Tensor, value: Array) -> Node:
        """Make `tensor` a new leaf with this value, for any code that reads it."""
        self.before.keep(tensor, with_node=True)
        leaf = Node()
        leaf.name = tensor.name
        tensor._value, tensor._node = value if value.ndim else value[()], leaf
        return leaf


@contextmanager
def sandboxed(with_sources: bool = False) -> Iterator[Sandbox]:
    """Record a graph in float64. Afterwards every tensor has its old value and gradient."""
    sandbox = Sandbox(with_sources)
    try:
        with sandbox.running(recording=True, transforming=1), np.errstate(all="ignore"):
            yield sandbox
    finally:
        sandbox.before.restore()
