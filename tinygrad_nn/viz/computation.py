"""Running any model on some data, so that its graph starts at the data as it was given."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import nn
from ..autograd import ops, trees
from ..autograd.graph import Node
from ..autograd.interpreter import Interpreter
from ..autograd.modes import changed_mode
from ..autograd.ops import Op
from ..autograd.tensor import Tensor, wrap
from ..nn import functional as F
from .network import Cost


class _FromTheData(Interpreter):
    """Records the ops on named data too. The engine does not, as they need no gradient."""

    inspects = True

    def apply(self, op: Op, args: list[Any]) -> Tensor:
        result = super().apply(op, args)
        parents = [arg._node if isinstance(arg, Tensor) else None for arg in args]
        is_data = any(parents) and not any(p is not None and p.requires_grad for p in parents)
        if result._node is not None or not is_data or not op.differentiable:
            return result
        if op is ops.astype and args[0]._node.op is None:  # a layer's cast is not worth a box
            return wrap(result._value, args[0]._node)
        inputs = [arg._value if isinstance(arg, Tensor) else arg for arg in args]
        node = Node(op, tuple(inputs), tuple(parents), result._value)
        node.requires_grad = False
        return wrap(result._value, node)


def computation(model: nn.Module, x: Any, y: Any, cost: Cost | None) -> Any:
    """What `model` gives for `x`, or with a target its cost."""
    is_array = isinstance(x, np.ndarray) and x.dtype.kind in "biufc"
    if is_array or (isinstance(x, Tensor) and x._node is None):  # a list may be wanted as a list
        x = Tensor(x, name="x")
    output = _FromTheData().call(model, x, recording=True)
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
