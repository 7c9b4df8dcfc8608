"""Functions that turn a function into its derivative. They nest, and leave `.grad` alone.

An argument may be a number, an array, a tensor, a list, tuple or dict of these, or a model. A
list of plain numbers counts as one array. A model's derivative is a dict by parameter name.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

from .. import maths
from ..autograd import backward, ops, trees
from ..autograd.graph import Node, depending_on, history, next_number
from ..autograd.modes import changed_mode, current_mode, current_scope, is_tracing
from ..autograd.ops import Shape
from ..autograd.tensor import Tensor, apply, as_tensor, constant, wrap
from ..maths.axes import as_shape

Function = Callable[..., Any]

# A model's parameters are shared between threads, so only one at a time may swap their nodes.
_BORROWING = threading.RLock()
_NO_CHANGE = nullcontext()


def _plain_shape(tree: Any) -> Shape | None:
    """The shape of the array that nested lists of plain numbers make, if they make one."""
    if type(tree) is not list:
        return () if isinstance(tree, int | float | np.number) else None
    shape, *others = {_plain_shape(item) for item in tree} or {()}
    return None if shape is None or others else (len(tree), *shape)


def _is_branch(tree: Any) -> bool:
    if type(tree) is list:
        return _plain_shape(tree) is None
    return isinstance(tree, trees.BRANCHES)


class _Call:
    """One run of a function, from which gradients can be pulled back any number of times.

    They start from one of its `roots`: each output, or if `joined`, one vector of them all.
    """

    def __init__(self, function: Function, arguments: Sequence[Any], joined: bool = False) -> None:
        self.start = next_number()
        self.recording = current_mode().recording
        self.leaves: list[Any] = []  # the tensors in `inputs`
        self._models: list[Any] = []
        self._parameters: set[Node | None] = set()  # those that are arguments themselves
        given = list(map(self._fresh, arguments))
        with self._borrowing() if self._models else _NO_CHANGE:
            self.inputs = tuple(map(self._snapshot, given))
            with changed_mode(recording=True, transforming=True):
                self.output = trees.map_leaves(_as_output, function(*given))
                outputs = trees.leaves(self.output)
                self.roots = [_joined(outputs)] if joined else outputs
        self.nodes = [tensor._node for tensor in self.leaves]
        self.paths = list(map(self._path, self.roots))
        if self._parameters:
            self._refuse_bypass()
        self._retire(self.nodes)
        for made, _ in self.paths:
            self._retire(reversed(made))

    def _fresh_node(self, tensor: Tensor) -> Node:
        """A node of its own for an argument, so that nested derivatives are not confused."""
        mode = current_mode()
        value = (tensor if mode.interpreter is None else tensor.detach())._value
        own = tensor._node
        is_tracked = own is not None and own.requires_grad
        parent = own if self.recording and is_tracked else None
        node = Node(ops.identity, (value,), (parent,), value, current_scope())
        node.was_argument = True
        if own is not None:
            node.name = own.name
            if is_tracked:
                own.was_argument = True
        return node

    def _fresh(self, argument: Any) -> Any:
        """`argument` with a tensor on a fresh node for each piece of data. A model stays."""
        if not isinstance(argument, Tensor):
            if _is_branch(argument):
                return trees.map_branches(self._fresh, argument)
            if hasattr(argument, "named_parameters"):
                self._models.append(argument)
                return argument
        tensor = maths.as_float(argument)
        if type(tensor) is not Tensor and tensor.requires_grad:
            self._parameters.add(tensor._node)
        node = self._fresh_node(tensor)
        return wrap(node.value, node)

    def _snapshot(self, argument: Any) -> Any:
        """Handles that keep their node, whatever the function assigns to its arguments."""
        if isinstance(argument, Tensor):
            self.leaves.append(wrap(argument._value, argument._node))
            return self.leaves[-1]
        is_model = not isinstance(argument, trees.BRANCHES)
        tree = dict(argument.named_parameters()) if is_model else argument
        return trees.map_branches(self._snapshot, tree)

    @contextmanager
    def _borrowing(self) -> Iterator[None]:
        """A model reads its own parameters, so they get the fresh nodes until the call ends."""
        with _BORROWING:
            own_nodes = {p: p._node for model in self._models for p in model.parameters()}
            try:
                for parameter in own_nodes:
                    parameter._node = self._fresh_node(parameter)
                yield
            finally:
                for parameter, node in own_nodes.items():
                    parameter._node = node

    def _path(self, output: Tensor) -> tuple[list[Node], list[Node]]:
        """The nodes that this call made for an output, and those that depend on an argument."""
        node = output._node
        made = history([node], self.start) if node is not None and node.requires_grad else []
        return made, depending_on(self.nodes, made)

    def _refuse_bypass(self) -> None:
        """A model's forward would go round a parameter's fresh node, and its share be lost."""
        fresh = set(self.nodes)
        made = (node for nodes, _ in self.paths for node in nodes if node not in fresh)
        if any(not self._parameters.isdisjoint(node.parents) for node in made):
            raise ValueError(
                "a parameter is an argument, but the function also reads it from its model. To "
                "count every use, pass the model as the argument; to count the argument's "
                "alone, pass p.copy()"
            )

    def _retire(self, nodes: Iterable[Node]) -> None:
        """From now on, a value needs a gradient only if something outside the call does."""
        for node in nodes:
            if node.parents and node.number > self.start:
                for parent in node.parents:
                    if parent is not None and parent.requires_grad:
                        break
                else:
                    node.requires_grad = False

    def value(self) -> Any:
        """The function's result."""
        return trees.map_leaves(
            lambda out: out if self._has_graph(out) else out.detach(), self.output
        )

    def _has_graph(self, output: Tensor) -> bool:
        """Whether an output depends on something outside the call that needs a gradient."""
        return self.recording and output.requires_grad

    def pull(self, which: int, seed: Any, index: Shape = ()) -> list[Tensor]:
        """The gradient at each input, given the gradient `seed` at `roots[which][index]`."""
        output, (_, nodes) = self.roots[which], self.paths[which]
        element = wrap(output._value[index]) if index else output
        start = backward.seed_for(element, seed)
        if index and nodes:  # as a selection, so that other elements' infinities stay out
            parents = (nodes[0], *[None] * len(index))
            nodes = [Node(ops.getitem, (output._value, *index), parents, element._value), *nodes]
        may_record = current_mode().recording
        recording = may_record and (self._has_graph(output) or start.requires_grad)
        grads: dict[Any, Any] = {}
        before = next_number()
        if nodes and (recording or is_tracing()):
            with _NO_CHANGE if recording == may_record else changed_mode(recording=recording):
                grads = backward.gradients_as_tensors(nodes, start)
        elif nodes:
            grads = backward.gradients_as_arrays(nodes, start._value)
        found: list[Any] = list(map(grads.get, self.nodes))
        if len(found) == 1 and _is_newer(found[0], before):  # so no other tensor has its node
            return [wrap(found[0]._value, found[0]._node)]
        return list(map(_result, found, self.leaves))

    def rows(self, which: int) -> list[Tensor]:
        """For each input, the gradient of every element of `roots[which]`, stacked."""
        output, (_, nodes) = self.roots[which], self.paths[which]
        mode = current_mode()
        is_recorded = mode.recording and self._has_graph(output)
        if nodes and output.size and not is_recorded and mode.interpreter is None:
            stacks = backward.jacobian_as_arrays(nodes, output._value, self.nodes)
            if stacks is not None:
                return list(map(constant, stacks))
        rows = [self.pull(which, None, index) for index in np.ndindex(output.shape)]
        return [
            maths.stack([row[k] for row in rows]) if rows else maths.zeros((0, *x.shape), x.dtype)
            for k, x in enumerate(self.leaves)
        ]


def _joined(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else maths.concatenate(parts or [[]], None)


def _as_output(result: Any) -> Tensor:
    if result is None:
        raise TypeError("the function returned None; a derivative needs it to return its value")
    return as_tensor(result)


def _is_newer(g: Any, number: int) -> bool:
    return isinstance(g, Tensor) and g._node is not None and g._node.number > number


def _result(g: Any, like: Tensor) -> Tensor:
    if g is None:
        return constant(np.zeros(like.shape, like.dtype)[()])
    if not isinstance(g, Tensor):
        return constant(g)
    return apply(ops.identity, g)  # a handle and a node of its own, or a constant


def _call(f: Function, argnums: int | Sequence[int], args: Sequence[Any], kwargs: Any) -> _Call:
    if len(args) == 1 and type(argnums) is int and argnums == 0 and not kwargs:
        return _Call(f, args)
    positions = as_shape(argnums)
    if not all(-len(args) <= k < len(args) for k in positions):
        raise TypeError(f"argnums is {argnums}, but there are {len(args)} positional arguments")
    if len({k % len(args) for k in positions}) < len(positions):
        raise ValueError(f"argnums names an argument twice: {argnums}")

    def of_chosen(*chosen: Any) -> Any:
        merged = list(args)
        for position, argument in zip(positions, chosen, strict=True):
            merged[position] = argument
        return f(*merged, **kwargs)

    return _Call(of_chosen, [args[k] for k in positions])


def _like_arguments(call: _Call, argnums: int | Sequence[int], parts: Sequence[Tensor]) -> Any:
    is_lone = type(argnums) is int or not isinstance(argnums, Iterable)
    return trees.with_leaves(call.inputs[0] if is_lone else call.inputs, parts)


def _gradient(call: _Call, argnums: int | Sequence[int]) -> Any:
    if not isinstance(call.output, Tensor) or call.output._value.size != 1:
        found = getattr(call.output, "shape", type(call.output).__name__)
        raise ValueError(
            f"grad needs a function with a scalar result, but it returned {found}. "
            "Reduce it with .sum(), or use tn.jacobian"
        )
    return _like_arguments(call, argnums, call.pull(0, None))


def value_and_grad(f: Function, argnums: int | Sequence[int] = 0) -> Function:
    """A function that gives both the scalar `f(...)` and its gradient."""

    @functools.wraps(f, updated=())
    def both(*args: Any, **kwargs: Any) -> tuple[Tensor, Any]:
        call = _call(f, argnums, args, kwargs)
        gradient = _gradient(call, argnums)
        return call.value(), gradient

    return both


def grad(f: Function, argnums: int | Sequence[int] = 0) -> Function:
    """The gradient of the scalar function `f` with respect to the arguments at `argnums`."""

    @functools.wraps(f, updated=())
    def gradient(*args: Any, **kwargs: Any) -> Any:
        return _gradient(_call(f, argnums, args, kwargs), argnums)

    return gradient


def jacobian(f: Function, argnums: int | Sequence[int] = 0) -> Function:
    """All the first derivatives of `f`, with shape (*output.shape, *argument.shape).

    It takes one backward pass for each element of the output.
    """

    def blocks(call: _Call, which: int, output: Tensor) -> list[Tensor]:
        pairs = zip(call.rows(which), call.leaves, strict=True)
        return [rows.reshape(output.shape + x.shape) for rows, x in pairs]

    @functools.wraps(f, updated=())
    def derivatives(*args: Any, **kwargs: Any) -> Any:
        call = _call(f, argnums, args, kwargs)
        each = [
            _like_arguments(call, argnums, blocks(call, which, output))
            for which, output in enumerate(trees.leaves(call.output))
        ]
        return trees.with_leaves(call.output, each)

    return derivatives


def hessian(f: Function, argnums: int | Sequence[int] = 0) -> Function:
    """All the second derivatives of `f`."""
    return jacobian(jacobian(f, argnums), argnums)


def _matched(given: Any, like: Any, what: str) -> list[Any]:
    """The parts of `given` that stand for the tensors in `like`."""
    if isinstance(like, Tensor):
        part = as_tensor(given, like.dtype)
        if part.shape != like.shape:
            raise ValueError(f"{what} must have shape {like.shape}, not {part.shape}")
        return [part]
    if isinstance(like, dict) and isinstance(given, dict) and given.keys() == like.keys():
        return [part for key in like for part in _matched(given[key], like[key], what)]
    if (
        isinstance(like, list | tuple)
        and isinstance(given, list | tuple)
        and len(given) == len(like)
    ):
        return [part for pair in zip(given, like, strict=True) for part in _matched(*pair, what)]
    raise ValueError(f"{what} must have the structure {trees.map_leaves(np.shape, like)}")


def _pullback(call: _Call, cotangent: Any) -> list[Tensor]:
    return call.pull(0, _joined(_matched(cotangent, call.output, "the cotangent")))


def _generic_like(x: Tensor) -> Tensor:
    """Uneven values, so that a user's rule that treats g = 0 apart takes its usual path."""
    return constant(np.cos(np.arange(x.size, dtype=x.dtype)).reshape(x.shape) + 2)


def vjp(f: Function, *primals: Any) -> tuple[Any, Callable[[Any], tuple[Any, ...]]]:
    """`f(*primals)`, and a function from a cotangent v to vᵀJ, with one entry per primal."""
    call = _Call(f, primals, joined=True)
    return call.value(), lambda v: trees.with_leaves(call.inputs, _pullback(call, v))


def jvp(f: Function, primals: Any, tangents: Any) -> tuple[Any, Any]:
    """`f(*primals)`, and its derivative Jv in the direction of `tangents`.

    Both are tuples with one entry per argument, or each is the only argument's.
    """
    if not isinstance(primals, tuple):
        primals, tangents = (primals,), (tangents,)
    call = _Call(f, primals, joined=True)
    # uᵀJ is linear in u, so its own gradient with respect to u, along v, is Jv.
    u = trees.map_leaves(_generic_like, call.output)
    transposed = _Call(lambda u: _pullback(call, u), [u], joined=True)
    directions = _matched(tangents, call.inputs, "the tangents")
    return call.value(), trees.with_leaves(call.output, _pullback(transposed, directions))
