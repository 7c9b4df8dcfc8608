"""Quick forms of the backward passes, on arrays and on tensors.

A weight that is used on each turn of a loop gets a small product from each. Here those turns are
put together as one batch, which takes one product. The rest only saves calls.
"""

import cmath
from typing import Any

import numpy as np
from numpy import ndarray

from .. import backward, graph, ops, passes
from ..graph import Node
from ..modes import current_mode
from ..op import Array, Op, Shape
from ..ops import Patches, add_shares, unbroadcast
from ..safety import unselected
from ..tensor import Tensor, as_tensor, record, wrap
from .products import ones_if_small
from .registry import ONE_OP_RULES, PLAIN_FUNCTIONS, quick_function
from .tools import LARGE, sum_of_squares

_LONG = 48  # nodes; a shorter graph has few turns
_PRODUCTS = (ops.linear, ops.matmul)
_quietly = np.errstate(all="ignore")(graph.backpropagate)


class _Turns:
    """Uses of one weight that are alike, and whose shares are yet to be found."""

    def __init__(self, op: Op, shape: Shape, position: int, inputs: Any) -> None:
        self.op, self.shape, self.position, self.inputs = op, shape, position, inputs
        self.gs: list[Array] = []
        self.xs: list[Array] = []

    def share(self) -> Array:
        g = np.concatenate(self.gs)
        x = np.concatenate(self.xs) if self.position == 1 else None  # a bias's rule reads no x
        share = self.op.rules[self.position](g, None, x, *self.inputs[1:])
        return unbroadcast(share, self.inputs[self.position])


@quick_function(backward)
@np.errstate(all="ignore")
def gradients(nodes: list[Node], seed: Array, wanted: Any = None) -> dict[Node, Array]:
    """What `backward.gradients` gives, up to rounding."""
    if current_mode().interpreter is not None:
        return passes.careful_gradients(nodes, seed)
    grads: dict[Any, Array] = dict.fromkeys(nodes)
    grads[nodes[0]], count, selects = seed, len(nodes), False
    waiting: dict[Any, _Turns] = {}
    at_once = _PRODUCTS if count <= _LONG else ()
    for node in nodes:
        g = grads[node]
        if waiting and node in waiting:
            g = grads[node] = add_shares(g, waiting.pop(node).share(), count)
        if type(g) is Patches:
            g = grads[node] = g.whole()
        if wanted is not None and node not in wanted:
            del grads[node]
        if (op := node.op) is None:
            continue
        if op in at_once and _has_passed_on(node, g, grads):
            continue
        if op.selects:
            selects = True
        inputs, rules, out = node.inputs, op.rules, node.value
        arity, position = 0 if op.variadic else len(inputs), -1
        for parent in node.parents:
            position += 1
            if parent not in grads:
                continue
            if (total := grads[parent]) is not None and position:
                turns = waiting.get(parent)
                if turns is None and count > _LONG and _is_small_product(op, g, inputs):
                    turns = waiting[parent] = _Turns(op, g.shape, position, inputs)
                if turns is not None and turns.op is op and turns.shape == g.shape:
                    turns.gs.append(g)
                    turns.xs.append(inputs[0])
                    continue
            seen = inputs[position]
            if arity == 3:  # Python makes a call with * the slow way
                share = rules[position](g, out, inputs[0], inputs[1], inputs[2])
            elif arity == 2:
                share = rules[position](g, out, inputs[0], inputs[1])
            elif arity == 1:
                share = rules[0](g, out, seen)
            else:
                share = node.pull(position, g)
            if share.shape != seen.shape or share.dtype is not seen.dtype:
                share = unbroadcast(share, seen)
            grads[parent] = share if total is None else add_shares(total, share, count + position)
    is_spoilt = selects and unselected.may_have_leaked(nodes, grads)
    return passes.careful_gradients(nodes, seed) if is_spoilt else grads


def _has_passed_on(node: Node, g: Array, grads: dict[Any, Array]) -> bool:
    """Give a product's parents all their shares, if it is so small that each is one `dot`."""
    inputs, parents, dtype = node.inputs, node.parents, g.dtype
    x, w = inputs[0], inputs[1]
    if not x.dtype is w.dtype is dtype or (ones := ones_if_small(x.shape, g.shape, dtype)) is None:
        return False
    if node.op is ops.linear:
        products: Any = (parents[0], g, w), (parents[1], g.T, x), (parents[2], ones, g)
    else:
        products = (parents[0], g, w.T), (parents[1], x.T, g)
    for parent, left, right in products:
        if parent in grads:
            share, total = left.dot(right), grads[parent]
            grads[parent] = share if total is None else add_shares(total, share, _LONG)
    return True


@quick_function(unselected)
def holds_nan(g: Array) -> bool:
    """Whether any element is NaN. A complex infinity counts too."""
    return cmath.isnan(sum_of_squares(g) if type(g) is ndarray else np.vdot(g, g))


def _is_small_product(op: Op, g: Array, inputs: Any) -> bool:
    """Whether the shares of all inputs but the first are sums over rows, and mostly overhead."""
    if op not in _PRODUCTS or type(g) is not ndarray:
        return False
    x, weight, *bias = inputs
    is_plain = x.ndim == 2 == weight.ndim and all(getattr(b, "ndim", 1) == 1 for b in bias)
    return bool(is_plain and max(g.size, x.size) < LARGE)


@quick_function(passes)
def gradients_as_tensors(nodes: list[Node], seed: Tensor, wanted: Any = None) -> dict[Node, Array]:
    """What the plain pass gives. Most graphs need none of its masks, limits or watchers."""
    interpreter = current_mode().interpreter
    if interpreter is None or (interpreter.outer is None and interpreter.ignores_passes):
        for node in nodes:
            op = node.op
            if op is not None and (op.selects or op.variadic or op.on_matrices or op is ops.result):
                break
        else:
            pull = _pull_and_record if interpreter is None else _pull_on_tensors
            return _quietly(nodes, seed, pull, wanted)
    return PLAIN_FUNCTIONS[gradients_as_tensors](nodes, seed, wanted)  # type: ignore[no-any-return]


def _pull_on_tensors(node: Node, position: int, g: Array) -> Array:
    inputs = passes.inputs_as_tensors(node)
    g = g if type(g) is Tensor else as_tensor(g)
    share = node.op.rules[position](g, wrap(node.value, node), *inputs)
    value, seen = share._value if type(share) is Tensor else share, node.inputs[position]
    is_alike = value.shape == seen.shape and value.dtype is seen.dtype
    return share if is_alike else unbroadcast(share, seen)


def _pull_and_record(node: Node, position: int, g: Array) -> Array:
    """The same if nothing watches. A rule that is one op then needs no tensors for its inputs."""
    if type(g) is not Tensor or (found := ONE_OP_RULES.get((node.op, position))) is None:
        return _pull_on_tensors(node, position, g)
    op, pick = found
    inputs, seen = pick((g._value, node.value, *node.inputs)), node.inputs[position]
    value = op.forward(*inputs)
    share = record(op, inputs, pick((g._node, node, *node.parents)), value)
    is_alike = value.shape == seen.shape and value.dtype is seen.dtype
    return share if is_alike else unbroadcast(share, seen)
