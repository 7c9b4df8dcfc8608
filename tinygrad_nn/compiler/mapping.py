"""A compiled function under `vmap`: the `vmap` moves inside, and is compiled with it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from ..autograd import trees
from ..autograd.modes import interpreters
from ..autograd.op import Array
from ..autograd.tensor import Tensor
from ..autograd.writes.assignment import as_it_is
from ..transforms.batching import Batching
from ..transforms.control import bundles
from ..transforms.control.recomputing import Recomputed, Run
from ..transforms.control.watching import Found
from .capture.pullbacks import outputs_in
from .errors import JitError, refusal
from .runtime.derivatives import Repeatable, kept, tensors_in


class _Whole(NamedTuple):
    """A tensor with the axis of a batch, which is within so many others that are passed whole."""

    tensor: Tensor
    depth: int


def _replaced(tree: Any, is_wanted: Callable[[Any], bool], change: Callable[[Any], Any]) -> Any:
    """`tree` with some parts changed. A branch that has none stays the same object."""
    if is_wanted(tree):
        return change(tree)
    if not trees.is_branch(tree):
        return tree
    new = trees.map_branches(lambda branch: _replaced(branch, is_wanted, change), tree)
    pairs = zip(trees.items(tree).values(), trees.items(new).values(), strict=True)
    return tree if all(a is b for a, b in pairs) else new


def _depth_in(tree: Any) -> int:
    parts = trees.items(tree).values() if trees.is_branch(tree) else ()
    return max([tree.depth if type(tree) is _Whole else 0, *map(_depth_in, parts)])


def _with_wholes(batching: Batching, depth: int, tree: Any) -> Any:
    return _replaced(tree, batching.owns, lambda x: _Whole(batching.revealed(x), depth))


def _with_elements(batching: Batching, depth: int, tree: Any) -> Any:
    def is_ours(x: Any) -> bool:
        return type(x) is _Whole and x.depth == depth

    return _replaced(tree, is_ours, lambda whole: batching.hidden(whole.tensor))


def call_outside(batching: Batching, compiled: Callable[..., Any], *arguments: Any) -> Any:
    """Call a compiled `on_batch` for the running batch."""
    depth = _depth_in(arguments) + 1

    def call() -> Any:
        return compiled(batching.size, depth, *_with_wholes(batching, depth, arguments))

    return _with_elements(batching, depth, batching.outside(call))


class EachElement(bundles.Piece):
    """A compiled call as one element of a batch sees it, for a derivative inside the `vmap`.

    `captured` are the other tensors that the call read. `check` raises if it would now differ.
    """

    name = "jit"

    def __init__(
        self, function: Any, derivatives: Any, arguments: Any, captured: list[Tensor], check: Any
    ) -> None:
        self._function, self._derivatives, self._check = function, derivatives, check
        self._arguments, self._around = kept(arguments), interpreters()
        self._captured = list(map(Found.now, captured))
        read = [*tensors_in(self._arguments), *captured]
        self._parents: Any = {x._node: x._value for x in read if x.requires_grad}

    def finish(self, result: Any) -> Any:
        """Give a node to each result that differs between the elements."""
        node = bundles.bundle(self, [*self._parents], [*self._parents.values()])
        self._places: list[tuple[int, bool]] = []
        for number, leaf in enumerate(trees.leaves(result)):
            if node and self._around[0].owns(leaf) and leaf.dtype.kind in "fc":
                leaf._node = bundles.result(node, len(self._places), leaf._value)
                self._places.append((number, False))
        return result

    def _repeatable(self) -> Repeatable:
        self._check()
        rest = self._captured, [*self._parents], self._places
        return Repeatable(self._derivatives, self._arguments, *rest)

    def pull(self, given: bundles.Parcel) -> dict[int, Array]:
        return self._repeatable().pull(given)

    def push(self, moved: dict[int, Array]) -> bundles.Parcel:
        return self._repeatable().push(moved)

    def reopened(self) -> Any:
        def outputs(*args: Any, **kwargs: Any) -> list[Tensor]:
            self._check()
            return outputs_in(self._function(*args, **kwargs), self._places)

        run = Run(outputs, self._arguments, self._around, self._captured)
        return Recomputed(run, self._around[0], self._parents).reopened()


def on_batch(function: Callable[..., Any], size: int, depth: int, args: Any, kwargs: Any) -> Any:
    """Call a function for each element of the arguments that are whole batches."""
    batching = Batching(size)
    args, kwargs = _with_elements(batching, depth, (args, kwargs))
    elements = [(x, x._value) for x in trees.leaves((args, kwargs)) if batching.owns(x)]

    result = batching.call(lambda: _replaced(function(*args, **kwargs), batching.owns, as_it_is))
    batching.refuse_leaks()
    if any(x._value is not value for x, value in elements):
        raise JitError(refusal("a write to an argument under vmap", "Return the new value"))
    return _with_wholes(batching, depth, result)
