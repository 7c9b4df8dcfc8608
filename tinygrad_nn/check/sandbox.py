"""Running a user's function in float64, and undoing whatever it does to tensors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..autograd import ops
from ..autograd.anomaly import users_line
from ..autograd.graph import Node
from ..autograd.modes import Interpreter, changed_mode
from ..autograd.ops import Array, Op
from ..autograd.tensor import Tensor


class Sandbox(Interpreter):
    """Widens each tensor as it is first used, and remembers how it was."""

    def __init__(self, with_sources: bool) -> None:
        self.with_sources = with_sources
        self.tensors: dict[int, tuple[Tensor, Array, Node | None]] = {}
        self.grads: dict[Node, Array] = {}

    def touch(self, tensor: Tensor) -> None:
        value = tensor._value
        self.tensors.setdefault(id(tensor), (tensor, value, tensor._node))
        if value.dtype.kind == "f" and value.dtype.itemsize < 8:
            tensor._value = value.astype(np.float64)

    def touch_grad(self, node: Node, reading: bool) -> None:
        self.grads.setdefault(node, node.grad)

    def run(self, op: Op, inputs: Sequence[Any]) -> Array:
        if op is ops.astype and inputs[1].kind == "f":  # as when a float32 layer casts its input
            return op.forward(inputs[0], np.dtype(np.float64))
        return op.forward(*inputs)

    def recorded(self, node: Node) -> None:
        if self.with_sources:
            node.source = users_line()

    def lend(self, tensor: Tensor, value: Array) -> Node:
        """Make `tensor` a new leaf with this value, for any code that reads it."""
        self.tensors.setdefault(id(tensor), (tensor, tensor._value, tensor._node))
        leaf = Node()
        leaf.name = tensor.name
        tensor._value, tensor._node = value if value.ndim else value[()], leaf
        return leaf


@contextmanager
def sandboxed(with_sources: bool = False) -> Iterator[Sandbox]:
    """Record a graph in float64. Afterwards every tensor has its old value and gradient."""
    sandbox = Sandbox(with_sources)
    try:
        with (
            changed_mode(interpreter=sandbox, recording=True, transforming=True),
            np.errstate(all="ignore"),
        ):
            yield sandbox
    finally:
        for tensor, value, node in sandbox.tensors.values():
            tensor._value, tensor._node = value, node
        for leaf, grad in sandbox.grads.items():
            leaf.grad = grad
