"""Nested lists, tuples and dicts, taken apart and put back together."""

from collections.abc import Callable, Iterable
from typing import Any


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """`tree` with `function` applied to everything in it that is not a list, tuple or dict."""
    if isinstance(tree, dict):
        return {key: map_leaves(function, branch) for key, branch in tree.items()}
    if isinstance(tree, list | tuple):
        branches = [map_leaves(function, branch) for branch in tree]
        return getattr(tree, "_make", tuple if isinstance(tree, tuple) else list)(branches)
    return function(tree)


def leaves(tree: Any) -> list[Any]:
    """The leaves of `tree`, in order."""
    found: list[Any] = []
    map_leaves(found.append, tree)
    return found


def with_leaves(tree: Any, new_leaves: Iterable[Any]) -> Any:
    """`tree` with its leaves replaced, in order."""
    remaining = iter(new_leaves)
    return map_leaves(lambda _: next(remaining), tree)
