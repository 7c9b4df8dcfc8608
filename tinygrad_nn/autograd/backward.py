"""Running a backward pass: on arrays for speed, or on tensors so that it is itself recorded."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from . import unselected
from .graph import Node, Pull, backpropagate, history
from .modes import Interpreter, current_mode, is_tracing, no_grad
from .ops import Array
from .ops.shortcuts import ERROR_SETTINGS, IGNORE_ALL
from .tensor import Tensor, as_tensor, constant, wrap

_ARRAYS = (np.ndarray, np.generic)
_one = functools.cache(lambda dtype: dtype.type(1))


def run(root: Tensor, gradient: Any) -> None:
    """Carry out `root.backward(gradient)`."""
    if root._node is None or not root._node.requires_grad:
        raise RuntimeError(
            "backward() was called on a constant. Make its inputs with requires_grad=True, "
            "and compute it outside tn.no_grad(). A .grad is a constant too; to differentiate a "
            "derivative, take it with tn.grad"
        )
    mode, nodes = current_mode(), history((root._node,))
    if mode.transforming and any(n.parents and hasattr(n, "was_argument") for n in nodes):
        raise RuntimeError(
            "backward() reached the argument of a function that is being differentiated, but "
            ".grad has no graph. Use tn.grad there, which nests"
        )
    seed = seed_for(root, gradient)
    if mode.interpreter is not None and mode.interpreter.tracing:
        with no_grad():
            _store(gradients_as_tensors(nodes, seed), mode.interpreter)
    else:
        _store(gradients_as_arrays(nodes, seed._value), mode.interpreter)


def seed_for(root: Tensor, gradient: Any) -> Tensor:
    """The gradient that a pass starts from: 1 for a scalar, since dC/dC = 1."""
    value = root._value
    if gradient is None:
        if value.size != 1:
            raise ValueError(
                f"a gradient needs a scalar, but the shape is {root.shape}. Reduce it with "
                ".sum() or .mean(), or give backward() a gradient of that shape"
            )
        return constant(np.ones_like(value) if value.ndim else _one(value.dtype))
    seed = as_tensor(gradient, value.dtype)
    if seed._value.shape != value.shape:
        raise ValueError(f"the gradient has shape {seed.shape}, but its tensor has {root.shape}")
    return seed


def _store(grads: dict[Node, Array], interpreter: Interpreter | None) -> None:
    if interpreter is not None:
        for node in grads:
            interpreter.touch_grad(node, reading=not node.parents)
    for node, g in grads.items():
        if node.grad is None or node.parents:
            node.grad = g
        elif isinstance(g, Tensor):
            node.grad = stored_gradient(node) + g
        else:
            node.grad = stored_value(node) + g
    if interpreter is not None and interpreter.tracing:
        for node in grads:  # ops may hand one tensor to several nodes; each needs its own
            node.grad = as_tensor(node.grad).detach()


def stored_gradient(node: Node) -> Any:
    """A node's gradient as a tensor. It is always the same one, so writes to it are kept."""
    interpreter = current_mode().interpreter
    if interpreter is not None:
        interpreter.touch_grad(node, reading=True)
    if node.grad is not None and not isinstance(node.grad, Tensor):
        node.grad = wrap(node.grad)
    return node.grad


def stored_value(node: Node) -> Array:
    """A node's gradient as an array, or None."""
    return node.grad._value if isinstance(node.grad, Tensor) else node.grad


def _watched(pull: Pull) -> Pull:
    interpreter = current_mode().interpreter
    return pull if interpreter is None else interpreter.around(pull)


def gradients_as_arrays(nodes: list[Node], seed: Array) -> dict[Node, Array]:
    """The fast pass. Its results are constants."""
    settings = ERROR_SETTINGS.set(IGNORE_ALL)  # a NaN may be in an element that was not selected
    try:
        if current_mode().interpreter is None:
            grads = backpropagate(nodes, seed)
            if not unselected.may_have_leaked(nodes, grads):
                return grads
        masked = unselected.masking(nodes, seed, Node.pull, Node.pull)
        return backpropagate(nodes, seed, _watched(masked))
    finally:
        ERROR_SETTINGS.reset(settings)


@np.errstate(all="ignore")
def jacobian_as_arrays(nodes: list[Node], output: Array, sources: list[Node]) -> list[Array] | None:
    """For each source, a row for each element of `output`.

    None if there is a NaN, which may have come from an element whose seed is 0.
    """
    stacks = [np.zeros((output.size, *node.value.shape), node.value.dtype) for node in sources]
    for row in range(output.size):
        seed = np.zeros(output.shape, output.dtype)
        seed.flat[row] = 1
        grads = backpropagate(nodes, seed[()])
        for stack, node in zip(stacks, sources):  # noqa: B905 (strict is slow)
            stack[row] = grads.get(node, 0)
    return None if any(np.isnan(stack).any() for stack in stacks) else stacks


@np.errstate(all="ignore")
def gradients_as_tensors(nodes: list[Node], seed: Tensor) -> dict[Node, Array]:
    """The same rules run on tensors, so that the gradients have a graph of their own."""
    latest, stand_in = None, nodes[0]

    def pull(node: Node, position: int, g: Array, used: Array = None) -> Array:
        nonlocal latest, stand_in
        if node is not latest:  # once for a node, however many inputs it has
            latest, stand_in = node, _on_tensors(node)
        return stand_in.pull(position, g if type(g) is Tensor else as_tensor(g), used)

    masked = unselected.masking(nodes, seed, pull, pull if is_tracing() else Node.pull)
    return backpropagate(nodes, seed, _watched(masked))


def _on_tensors(node: Node) -> Node:
    inputs = list(node.inputs)
    for position, parent in enumerate(node.parents):
        if parent is not None or isinstance(inputs[position], _ARRAYS):
            inputs[position] = wrap(inputs[position], parent)
    return Node(node.op, tuple(inputs), node.parents, wrap(node.value, node))
