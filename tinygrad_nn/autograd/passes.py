"""The backward passes that need more than the plain loop: masked, watched, or on tensors."""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter
from typing import Any

import numpy as np

from . import ops
from .graph import Node, Pull, backpropagate, history
from .modes import call_in_mode, current_mode, is_replayed
from .op import Array
from .safety import unselected
from .several import results_of
from .tensor import Tensor, as_tensor, constant, wrap

_ARRAYS = (np.ndarray, np.generic)
_SETTINGS = frozenset((float, int, bool, tuple))
_FACTORISATIONS = frozenset((ops.eigh, ops.svd))


def check_start(tensor: Tensor, gradient: Any) -> tuple[Node, Tensor]:
    """The node that `tensor.backward(gradient)` starts from, and the gradient there."""
    root = tensor._node
    if root is None or not root.requires_grad:
        raise RuntimeError(
            "backward() was called on a constant. Make its inputs with requires_grad=True, "
            "and compute it outside tn.no_grad(). A .grad is a constant too; to differentiate a "
            "derivative, take it with tn.grad"
        )
    if current_mode().transforming and any(
        node.parents and hasattr(node, "was_argument") for node in history([root])
    ):
        raise RuntimeError(
            "backward() reached the argument of a function that is being transformed, but "
            ".grad has no graph. Use tn.grad there, which nests"
        )
    seed = seed_for(tensor, gradient)
    return root, seed if gradient is None else seed.detach()


def seed_for(root: Tensor, gradient: Any) -> Tensor:
    """The gradient that a pass starts from: 1 for a scalar, since dC/dC = 1."""
    value = root._value
    if gradient is None:
        if value.size != 1:
            raise ValueError(
                f"a gradient needs a scalar, but the shape is {root.shape}. Reduce it with "
                ".sum() or .mean(), or give backward() a gradient of that shape"
            )
        if value.dtype in ops.COMPLEX:
            ops.refuse_complex("a loss")
        return constant(np.ones(value.shape, value.dtype) if value.ndim else value.dtype.type(1))
    seed = as_tensor(gradient, value.dtype)
    if seed.shape != value.shape:
        raise ValueError(f"the gradient has shape {seed.shape}, but its tensor has {root.shape}")
    return ops.conjugated(seed)  # type: ignore[no-any-return]


def interpreted_backward(nodes: list[Node], seed: Tensor) -> dict[Node, Array]:
    """The gradients that `backward()` is to store, found where the interpreters can see."""
    if any(isinstance(x, ops.Standin) for x in (nodes[0].value, seed._value)):
        raise RuntimeError(
            "under vmap each element has its own gradient, but .grad holds one. Use tn.grad there, "
            "or call backward() on the result"
        )
    return _whole_pass(_interpreted_backward, nodes, seed)


def _whole_pass(function: Callable[..., Any], nodes: list[Node], *args: Any) -> dict[Node, Array]:
    """Tell the interpreters if a pass over these nodes will run only the library's own rules."""
    interpreter = current_mode().interpreter
    kinds = set() if interpreter is None else set(map(attrgetter("op"), nodes)) - {None}
    if kinds and all(ops.OPS.get(op.name) is op for op in kinds):
        return interpreter.built_in(function, nodes, *args)  # type: ignore[no-any-return]
    return function(nodes, *args)  # type: ignore[no-any-return]


def _interpreted_backward(nodes: list[Node], seed: Tensor) -> dict[Node, Array]:
    interpreter = current_mode().interpreter
    if interpreter.tracing:
        grads = call_in_mode(gradients_as_tensors, nodes, seed, recording=False)
    else:
        grads = careful_gradients(nodes, seed._value)
    for node, g in grads.items():
        interpreter.touch_grad(node, reading=not node.parents)
        if interpreter.tracing and isinstance(g, _ARRAYS):
            grads[node] = as_tensor(g)
    return grads


def _watched(pull: Pull) -> Pull:
    interpreter = current_mode().interpreter
    return pull if interpreter is None else interpreter.around(pull)


@np.errstate(all="ignore")
def careful_gradients(nodes: list[Node], seed: Array) -> dict[Node, Array]:
    """The pass on arrays, with nothing passed on from unselected elements."""

    def run(nodes: list[Node]) -> dict[Node, Array]:
        return backpropagate(nodes, seed, _watched(unselected.masked_pull(nodes, seed)))

    return _on_whole_graph(run, nodes) or run(nodes)


def _on_whole_graph(run: Callable[..., Any], nodes: list[Node]) -> dict[Node, Array] | None:
    """A pass in which each recomputed or compiled function, if there is any, has its graph back."""
    for node in nodes:
        if node.parents and node.op.opened:
            copies, whole = node.op.opened(nodes)
            grads = run(whole)
            return {old: grads[copies[old]] for old in nodes if copies[old] in grads}
    return None


@np.errstate(all="ignore")
def gradients_as_tensors(nodes: list[Node], seed: Tensor, wanted: Any = None) -> dict[Node, Array]:
    """The same rules run on tensors, so that the gradients have a graph of their own."""
    latest, stand_in = None, nodes[0]

    def lifted(node: Node, g: Array) -> tuple[Node, Array]:
        nonlocal latest, stand_in
        if node is not latest:  # once for a node, however many inputs it has
            latest, stand_in = node, on_tensors(node)
        return stand_in, g if isinstance(g, Tensor) else _as_tensors(g)

    def run(nodes: list[Node], wanted: Any = None) -> dict[Node, Array]:
        pull = unselected.masked_pull(nodes, seed, lifted)
        if not _FACTORISATIONS.isdisjoint(map(attrgetter("op"), nodes)):
            from .repeated import with_limits

            pull = with_limits(pull, gradients_as_tensors)
        return backpropagate(nodes, seed, _watched(pull), wanted)

    grads = _whole_pass(run, nodes, wanted)
    is_folded = any(map(attrgetter("op.opened"), filter(attrgetter("parents"), nodes)))
    if is_folded and not is_replayed() and unselected.has_nan(grads):
        return _on_whole_graph(run, nodes) or grads
    return grads


def _as_tensors(g: Array) -> Array:
    return ops.Results(map(as_tensor, g)) if type(g) is ops.Results else as_tensor(g)


def on_tensors(node: Node) -> Node:
    """A node like this one, but with tensors for its inputs and its value."""
    inputs, out = tuple(inputs_as_tensors(node)), wrap(node.value, node)
    is_several = type(node.value) is ops.Results
    return Node(node.op, inputs, node.parents, results_of(out) if is_several else out)


def inputs_as_tensors(node: Node) -> list[Any]:
    """A node's inputs, with each value tied to the node that made it."""
    inputs = list(node.inputs)
    for position, parent in enumerate(node.parents):
        x = inputs[position]
        if parent is not None or (type(x) not in _SETTINGS and isinstance(x, ops.VALUES)):
            inputs[position] = wrap(x, parent)
    return inputs
