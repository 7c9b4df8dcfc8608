"""A compiled function under `vmap`: the `vmap` moves inside, and is compiled with it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from ..autograd import trees
from ..autograd.modes import interpreters
from ..autograd.tensor import Tensor
from ..autograd.writes.assignment import as_it_is
from ..transforms.batching import Batching
from .errors import JitError, refusal


class _Whole(NamedTuple):
    """A tensor with the axis of a batch, which is within so many others."""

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


def _with_wholes(batching: Batching, depth: int, tree: Any) -> Any:
    return _replaced(tree, batching.owns, lambda x: _Whole(batching.revealed(x), depth))


def _with_elements(batching: Batching, depth: int, tree: Any) -> Any:
    def is_ours(x: Any) -> bool:
        return type(x) is _Whole and x.depth == depth

    return _replaced(tree, is_ours, lambda whole: batching.hidden(whole.tensor))


def call_outside(batching: Batching, compiled: Callable[..., Any], *arguments: Any) -> Any:
    """Call a compiled `on_batch` for the running batch."""
    depth = len(interpreters())

    def call() -> Any:
        return compiled(batching.size, depth, *_with_wholes(batching, depth, arguments))

    return _with_elements(batching, depth, batching.outside(call))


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
