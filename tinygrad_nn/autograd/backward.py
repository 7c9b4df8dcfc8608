"""`backward()`: start from dC/dC = 1, backpropagate, and leave each gradient in `.grad`."""

from __future__ import annotations

from typing import Any, Never

import numpy as np

from .graph import Node, backpropagate, history
from .modes import current_mode
from .op import Array
from .ops import COMPLEX, conj
from .passes import careful_gradients, check_start, interpreted_backward
from .safety.hints import refuse
from .safety.unselected import may_have_leaked
from .tensor import Tensor, TensorLike


def backward(self: Tensor, gradient: TensorLike | None = None, **unknown: Never) -> None:
    """Find the gradient of this tensor with respect to every tensor behind it.

    Leaves add it to their `.grad`; inner tensors keep that of the latest pass. `gradient`
    weights the elements of a tensor that has more than one.
    """
    if unknown:
        refuse("backward", unknown)
    root, seed = check_start(self, gradient)  # the seed is 1, unless `gradient` is given
    nodes = history([root])
    if current_mode().interpreter is None:
        grads = gradients(nodes, seed._value)
    else:
        grads = interpreted_backward(nodes, seed)
    while grads:
        node, g = grads.popitem()
        if g.dtype in COMPLEX:  # see ops/complex_numbers.py
            g = conj(g)
        node.grad = g if node.parents or node.grad is None else node.grad + g


@np.errstate(all="ignore")
def gradients(nodes: list[Node], seed: Array, wanted: Any = None) -> dict[Node, Array]:
    """The gradient at each of `nodes`, or at those `wanted`, as arrays, given that at the first."""
    if current_mode().interpreter is None:
        grads = backpropagate(nodes, seed, Node.pull, wanted)
        if not may_have_leaked(nodes, grads):  # a NaN, from an element that was never used
            return grads
    return careful_gradients(nodes, seed)
