"""Nested lists, tuples and dicts, taken apart and put back together."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

BRANCHES = (list, tuple, dict)


def map_branches(function: Callable[[Any], Any], tree: Any) -> Any:
    """A list, tuple or dict with `function` applied to each of its own items."""
    if isinstance(tree, dict):
        return {key: function(branch) for key, branch in tree.items()}
    if isinstance(tree, list):
        return list(map(function, tree))
    return (tuple if type(tree) is tuple else getattr(tree, "_make", tuple))(map(function, tree))


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """`tree` with `function` applied to everything in it that is not a list, tuple or dict."""
    if not isinstance(tree, BRANCHES):
        return function(tree)
    return map_branches(functools.partial(map_leaves, function), tree)


def leaves(tree: Any) -> list[Any]:
    """The leaves of `tree`, in order."""
    if not isinstance(tree, BRANCHES):
        return [tree]
    found = []
    for branch in tree.values() if isinstance(tree, dict) else tree:
        found += leaves(branch)
    return found


def with_leaves(tree: Any, new_leaves: Sequence[Any]) -> Any:
    """`tree` with its leaves replaced, in order."""
    if not isinstance(tree, BRANCHES):
        return new_leaves[0]
    remaining = list(new_leaves)[::-1]
    return map_leaves(lambda _: remaining.pop(), tree)
