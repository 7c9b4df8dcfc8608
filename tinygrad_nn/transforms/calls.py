"""One recorded run of a function, which every derivative starts from.

An argument may be a number, an array, a tensor, a model, or a list, tuple, dict or dataclass of
these. A list of plain numbers counts as one array. A model's derivative is a dict by parameter
name.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from ..autograd import backward, ops, passes, trees
from ..autograd.fast.trimming import trim
from ..autograd.graph import Node, depending_on, history, next_number
from ..autograd.modes import call_in_mode, current_mode, is_tracing
from ..autograd.tensor import Tensor, apply, as_tensor, constant, wrap
from ..autograd.writes import private
from ..autograd.writes.assignment import State, as_it_is
from ..maths.arguments import as_inexact, as_shape
from .batching import is_only_batched
from .lists import FromList, is_branch

Function = Callable[..., Any]
Positions = int | Sequence[int]
_LONG_PATH = 64  # nodes
_needs_gradient = attrgetter("requires_grad")


class Borrowed(Node):
    """The node that a model's parameter has while the model is an argument, on that thread."""

    __slots__ = ()


class Call:
    """Runs a function on fresh nodes. Derivatives can then be taken any number of times.

    With `has_aux`, the function returns a pair, whose second part is only passed on.
    """

    def __init__(
        self,
        function: Function,
        arguments: Sequence[Any],
        has_aux: bool = False,
        is_lean: bool = False,
    ) -> None:
        self.start, mode = next_number(), current_mode()
        self.recording = mode.recording
        # Only this call's own reverse pass may read its nodes.
        self._is_lean = is_lean and not mode.transforming
        self._trim = trim if self._is_lean and mode.interpreter is None else None
        self.leaves: list[Any] = []  # the tensors in `inputs`
        self.aux: Any = None
        self._models: list[Any] = []
        self._parameters: set[Node | None] = set()  # those that are arguments themselves
        given = list(map(self._fresh, arguments))
        self._borrowed: dict[Node | None, Node] = {}  # by the node that other threads see
        self._used_outside: set[int] = set()  # the parameters that those threads have used
        if self._models:
            self._run_borrowing(function, given, has_aux)
        else:
            self._run(function, given, has_aux)
        self.nodes = [tensor._node for tensor in self.leaves]
        self.outputs: list[Tensor] = trees.leaves(self.output)
        ends = self.outputs + trees.leaves(self.aux) if has_aux else self.outputs
        roots = [x._node for x in ends if isinstance(x, Tensor) and x.requires_grad]
        made = history(roots, self.start)  # type: ignore[arg-type]
        if self._used_outside:
            self._adopt(made)
            made = history(roots, self.start)  # type: ignore[arg-type]
        self.path = depending_on(self.nodes, made)  # newest first
        if self._parameters:
            self._refuse_bypass(made)
        self._retire(self.nodes)
        self._retire(reversed(made))

    def _run(self, function: Function, given: list[Any], has_aux: bool) -> None:
        self.inputs = tuple(map(self._snapshot, given))
        call_in_mode(
            self._record,
            function,
            given,
            has_aux,
            recording=True,
            transforming=self.start + 1,
            trim=self._trim,
        )

    def _record(self, function: Function, given: list[Any], has_aux: bool) -> None:
        result = function(*given)
        if has_aux:
            if not (isinstance(result, tuple | list) and len(result) == 2):
                raise TypeError("with has_aux=True, the function must return a pair (value, aux)")
            result, aux = result
            self.aux = trees.map_leaves(lambda x: as_it_is(x) if isinstance(x, Tensor) else x, aux)
        self.output = trees.map_leaves(_as_output, result)

    def _run_borrowing(self, function: Function, given: list[Any], has_aux: bool) -> None:
        """A model reads its own parameters, so they get the fresh nodes until the call ends."""
        parameters = dict.fromkeys(p for model in self._models for p in model.parameters())
        nodes = {p: self._fresh_node(p) for p in parameters}

        def run() -> list[tuple[Tensor, Any]]:
            for p, node in nodes.items():
                shared = p._node
                while type(shared) is Borrowed and shared.parents[0] is not None:
                    shared = shared.parents[0]
                if p.is_leaf or type(p._node) is Borrowed:
                    node.__class__ = Borrowed
                p._value, p._node = node.inputs[0], node
                self._borrowed[shared] = node
            self._run(function, given, has_aux)
            return [(p, p._value) for p, node in nodes.items() if p._node is not node]

        for written, value in private.privately(nodes, run, used_outside=self._used_outside):
            written._value = value
        used = (p for p in parameters if id(p) in self._used_outside)
        self._unrecorded = {nodes[p] for p in used if not p.requires_grad}

    def _adopt(self, made: list[Node]) -> None:
        """Count the uses of parameters on threads that the function gave work to."""
        has_helpers = False
        for node in made:
            if type(node) is not Borrowed:
                parents = tuple(x and self._borrowed.get(x, x) for x in node.parents)
                has_helpers, node.parents = has_helpers or parents != node.parents, parents
        reached = {node for node in made if type(node) is Borrowed}
        is_checked = not reached.issubset(self.nodes)  # by a derivative within this one
        if self._unrecorded and (has_helpers or not (is_checked or reached >= self._unrecorded)):
            raise RuntimeError(
                "a frozen parameter was used on another thread, where it leaves no graph, so its "
                "share of this derivative would be lost. Unfreeze it, or use it on this thread"
            )

    def _fresh_node(self, tensor: Tensor) -> Node:
        """A node of its own for an argument, so that nested derivatives are not confused."""
        copy, own = apply(ops.identity, tensor), tensor._node
        node = copy._node or Node(ops.identity, (copy._value,), (None,), copy._value)
        node.was_argument = True
        if own is not None:
            node.name = own.name
            if own.requires_grad and not own.parents:
                own.was_argument = True
        return node

    def _fresh(self, argument: Any) -> Any:
        """`argument` with a tensor on a fresh node for each piece of data. A model stays."""
        if not isinstance(argument, Tensor):
            if is_branch(argument):
                return trees.map_branches(self._fresh, argument)
            if hasattr(argument, "named_parameters"):
                self._models.append(argument)
                return argument
        tensor = as_inexact(argument)
        if isinstance(tensor, State) and tensor.requires_grad:
            self._parameters.add(tensor._node)
        node = self._fresh_node(tensor)
        fresh = wrap(node.value, node)
        if isinstance(argument, list | FromList):
            fresh.__class__ = FromList
        return fresh

    def _snapshot(self, argument: Any) -> Any:
        """Handles that keep their node, whatever the function assigns to its arguments."""
        if isinstance(argument, Tensor):
            self.leaves.append(wrap(argument._value, argument._node))
            return self.leaves[-1]
        tree = argument if trees.is_branch(argument) else dict(argument.named_parameters())
        return trees.map_branches(self._snapshot, tree)

    def _refuse_bypass(self, made: list[Node]) -> None:
        """A model's forward would go round a parameter's fresh node, and its share be lost."""
        fresh = set(self.nodes)
        if any(not self._parameters.isdisjoint(n.parents) for n in made if n not in fresh):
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

    def returned(self, tree: Any) -> Any:
        """Part of the function's result, with a graph only where something outside needs one."""

        def finished(x: Any) -> Any:
            if not isinstance(x, Tensor):
                return x
            return wrap(x._value, x._node) if self.has_graph([x]) else x.detach()

        return trees.map_leaves(finished, tree)

    def has_graph(self, outputs: Iterable[Tensor]) -> bool:
        """Whether an output depends on something outside the call that needs a gradient."""
        return self.recording and any(map(_needs_gradient, outputs))

    def pull(self, seeds: Sequence[Tensor], masks: Sequence[Any] | None = None) -> list[Tensor]:
        """The gradient at each input, given that at each output.

        Outside its mask, not even an infinite slope passes anything on from an output.
        """
        nodes, start = self._rooted(seeds, masks)
        is_recorded = self.has_graph(self.outputs) or any(map(_needs_gradient, seeds))
        recording = is_recorded and current_mode().recording
        grads: dict[Any, Any] = {}
        wanted = set(self.nodes)
        if nodes and (recording or is_tracing()):
            # A weight that is used on each turn of a loop has many shares, each for a whole batch.
            is_lean = self._is_lean and len(nodes) > _LONG_PATH and is_only_batched()
            lean = trim if is_lean and not current_mode().transforming else None
            grads = call_in_mode(
                passes.gradients_as_tensors, nodes, start, wanted, recording=recording, trim=lean
            )
        elif nodes:
            grads = backward.gradients(nodes, _bare(start), wanted)
        return [as_result(grads.get(x._node), x) for x in self.leaves]

    def _rooted(self, seeds: Sequence[Tensor], masks: Any) -> tuple[list[Node], Any]:
        """The nodes of a pass, led by one that stands for all the outputs, and its gradient."""
        if len(seeds) == 1 and masks is None and self.aux is None:
            return self.path, seeds[0]
        on_path = set(self.path)
        used = [k for k, output in enumerate(self.outputs) if output._node in on_path]
        if not used:
            return [], None
        added, parts = [], []
        for k in used:
            value, node = self.outputs[k]._value, self.outputs[k]._node
            if masks is not None:
                mask = as_it_is(masks[k])._value
                added.append(node := Node(ops.where, (mask, value, 0), (None, node, None), value))
            parts.append((value, node))
        values, parents = zip(*parts, strict=True)
        # It has no value: one that no op had made would look to tn.jit like an outside tensor's.
        added.append(Node(_ALL_OUTPUTS, values, parents))
        # Retired nodes need no gradient, so `history` would pass them by.
        behind = set(parents)
        for node in (nodes := added[::-1] + self.path):
            if node in behind:
                behind.update(node.parents)
        start = ops.Results(as_it_is(seeds[k]) for k in used)
        return [nodes[0], *(node for node in nodes if node in behind)], start


_ALL_OUTPUTS = ops.Op(
    "outputs", ops.Results, lambda g, k, outputs: g[k], variadic=True, copies_or_sums=True
)


def _bare(seed: Any) -> Any:
    return seed._value if isinstance(seed, Tensor) else ops.Results(map(_bare, seed))


def _as_output(result: Any) -> Tensor:
    if result is None:
        raise TypeError("the function returned None; a derivative needs it to return its value")
    return as_it_is(as_tensor(result))


def as_result(derivative: Any, like: Tensor) -> Tensor:
    """What a pass found for a tensor, with a handle and a node of its own, or as a constant."""
    if derivative is None:
        return constant(np.zeros(like.shape, like.dtype)[()])
    is_tensor = isinstance(derivative, Tensor)
    return apply(ops.identity, derivative if is_tensor else constant(derivative))


def call_on(
    f: Function,
    argnums: Positions,
    args: Sequence[Any],
    kwargs: Any,
    has_aux: bool,
    is_lean: bool = False,
) -> Call:
    """Run `f`, with the arguments at `argnums` as the inputs."""
    if len(args) == 1 and type(argnums) is int and argnums == 0 and not kwargs:
        return Call(f, args, has_aux, is_lean)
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

    return Call(of_chosen, [args[k] for k in positions], has_aux, is_lean)


def like_arguments(call: Call, argnums: Positions, parts: Sequence[Tensor]) -> Any:
    """A derivative for each input, in the structure of the arguments."""
    is_lone = type(argnums) is int or not isinstance(argnums, Iterable)
    return trees.with_leaves(call.inputs[0] if is_lone else call.inputs, parts)


def matched(given: Any, like: Any, what: str) -> list[Tensor]:
    """The parts of `given` that stand for the tensors in `like`."""
    if isinstance(like, Tensor):
        part = as_tensor(given, like.dtype)
        if part.shape != like.shape:
            raise ValueError(f"{what} must have shape {like.shape}, not {part.shape}")
        return [part]
    wanted, found = trees.items(like), trees.items(given) if trees.is_branch(given) else None
    if found is None or found.keys() != wanted.keys():
        raise ValueError(f"{what} must have the structure {trees.map_leaves(np.shape, like)}")
    return [part for key in wanted for part in matched(found[key], wanted[key], what)]
