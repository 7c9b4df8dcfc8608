"""Running any model on some data, so that its graph starts at the data as it was given."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import nn
from ..autograd import ops, trees
from ..autograd.graph import Node
from ..autograd.interpreter import Interpreter
from ..autograd.modes import changed_mode
from ..autograd.ops import Op
from ..autograd.tensor import Tensor
from ..nn import functional as F
from .network import Cost


class _FromTheData(Interpreter):
    """Makes nodes for the ops on data alone, which the engine does not record.

    They join the graph only when the model has finished, so they cannot change what it does.
    """

    inspects = True

    def __init__(self) -> None:
        self.made: dict[int, Node] = {}  # by the id of the value, which the node keeps alive
        self.recorded: list[Node] = []

    def add(self, node: Node) -> None:
        node.requires_grad = False
        self.made.setdefault(id(node.value), node)

    def _parents(self, inputs: Sequence[Any], known: Sequence[Node | None]) -> list[Node | None]:
        return [node or self.made.get(id(x)) for x, node in zip(inputs, known, strict=True)]

    def apply(self, op: Op, args: list[Any]) -> Tensor:
        result = super().apply(op, args)
        if result._node is not None:
            self.recorded.append(result._node)
        elif (op.differentiable or op.elementwise) and type(result._value) is not np.bool_:
            inputs = [arg._value if isinstance(arg, Tensor) else arg for arg in args]
            parents = self._parents(inputs, [None] * len(args))
            if any(parents) and not any(getattr(arg, "requires_grad", False) for arg in args):
                node = Node(op, tuple(inputs), tuple(parents), result._value)
                # A layer's cast is not worth a box.
                node.op = ops.identity if op is ops.astype else op
                self.add(node)
        return result

    def join(self) -> None:
        """Put the new nodes behind those that the engine recorded."""
        for node in self.recorded:
            if node.op not in (None, ops.identity):
                node.parents = tuple(self._parents(node.inputs, node.parents))


def computation(model: nn.Module, x: Any, y: Any, cost: Cost | None) -> Any:
    """What `model` gives for `x`, or with a target its cost."""
    watcher = _FromTheData()
    is_array = isinstance(x, np.ndarray) and x.dtype.kind in "biufc"  # a list may be wanted as one
    if is_array or (isinstance(x, Tensor) and not x.requires_grad):
        name, x = getattr(x, "name", None) or "x", Tensor(x)
        data = Node(value=x._value)
        data.name = name
        watcher.add(data)
    output = watcher.call(model, x, recording=True)
    watcher.join()
    if y is None:
        return trees.map_leaves(lambda leaf: leaf if isinstance(leaf, Tensor) else None, output)
    cost = cost or F.quadratic_cost
    # A cost of the user's own takes the output as it is. The library's take one tensor.
    if trees.is_branch(output) and cost.__module__.startswith(nn.__name__):
        tensors = [leaf for leaf in trees.leaves(output) if isinstance(leaf, Tensor)]
        if len(tensors) != 1:
            raise ValueError(
                f"the model gives {len(tensors)} tensors, and this cost takes one. Pass your "
                "own, as in cost=lambda outputs, y: F.mse_loss(outputs[0], y)"
            )
        output = tensors[0]
    with changed_mode(recording=True):
        return {"cost": cost(output, y)}
