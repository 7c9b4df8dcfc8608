"""Nested lists, tuples, dicts and dataclasses, taken apart and put back together."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

BRANCHES = (list, tuple, dict)


def is_branch(tree: Any) -> bool:
    """Whether `tree` holds items. A model that happens to be a dataclass is a leaf."""
    if isinstance(tree, BRANCHES):
        return True
    return (
        hasattr(tree, "__dataclass_fields__")
        and not isinstance(tree, type)
        and not hasattr(tree, "named_parameters")
    )


def items(tree: Any) -> dict[Any, Any]:
    """A branch's own items, by key, position or field."""
    if isinstance(tree, BRANCHES):
        return tree if isinstance(tree, dict) else dict(enumerate(tree))
    return {field.name: getattr(tree, field.name) for field in dataclasses.fields(tree)}


def map_branches(function: Callable[[Any], Any], tree: Any) -> Any:
    """A branch with `function` applied to each of its own items."""
    if isinstance(tree, dict):
        return {key: function(branch) for key, branch in tree.items()}
    if isinstance(tree, list):
        return list(map(function, tree))
    if isinstance(tree, tuple):
        return getattr(tree, "_make", tuple)(map(function, tree))
    mapped = object.__new__(type(tree))  # its constructor may check values, which a gradient fails
    getattr(mapped, "__dict__", {}).update(getattr(tree, "__dict__", {}))
    for name, branch in items(tree).items():
        object.__setattr__(mapped, name, function(branch))
    return mapped


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """`tree` with `function` applied to everything in it that is not a branch."""
    if not is_branch(tree):
        return function(tree)
    return map_branches(functools.partial(map_leaves, function), tree)


def leaves(tree: Any) -> list[Any]:
    """The leaves of `tree`, in order."""
    if not is_branch(tree):
        return [tree]
    found = []
    for branch in tree if isinstance(tree, list | tuple) else items(tree).values():
        found += leaves(branch)
    return found


def with_leaves(tree: Any, new_leaves: Sequence[Any]) -> Any:
    """`tree` with its leaves replaced, in order."""
    if not is_branch(tree):
        return new_leaves[0]
    remaining = list(new_leaves)[::-1]
    return map_leaves(lambda _: remaining.pop(), tree)
