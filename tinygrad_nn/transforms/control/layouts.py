"""What must stay the same from one turn of a loop to the next: structure, shapes and dtypes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...autograd import trees
from ...autograd.tensor import Tensor, as_tensor
from ...autograd.writes.assignment import as_it_is
from ..lists import is_branch

NUMBERS = (bool, int, float, complex)


class Layout:
    """The form of a tree of arrays, in which None may stand for any part.

    A Python number has no dtype of its own, so it takes that of the first value in its place.
    """

    def __init__(self, tree: Any, what: str) -> None:
        self.what = what
        self.first: list[Tensor] = []  # the arrays of `tree`
        self.numbers: dict[int, Any] = {}  # by position in `first`
        self._tree = self._noted(tree)

    def _noted(self, tree: Any) -> Any:
        if tree is None:
            return None
        if is_branch(tree):
            return trees.map_branches(self._noted, tree)
        if hasattr(tree, "named_parameters"):
            raise TypeError(f"{self.what} cannot hold a model; the function can use one as it is")
        if type(tree) in NUMBERS:
            self.numbers[len(self.first)] = tree
        self.first.append(as_it_is(as_tensor(tree)))
        return len(self.first) - 1

    def follow(self, others: Sequence[Tensor]) -> None:
        """Make the Python floats float32 if all the other floats are."""
        arrays = [x for k, x in enumerate(self.first) if k not in self.numbers]
        if {x.dtype.char.lower() for x in (*arrays, *others) if x.dtype.kind in "fc"} == {"f"}:
            for k, number in self.numbers.items():
                if type(number) in (float, complex):
                    self.first[k] = as_tensor(number, np.result_type(np.float32, number))

    def built(self, arrays: Sequence[Tensor]) -> Any:
        """A tree of this form. A write to it does not reach `arrays`."""
        return trees.map_leaves(lambda k: k if k is None else as_it_is(arrays[k]), self._tree)

    def arrays(self, tree: Any) -> list[Tensor]:
        """The arrays of another tree, which must have this form."""
        found: list[Tensor] = []
        self._collect(tree, self._tree, found, "")
        return found

    def _collect(self, tree: Any, like: Any, found: list[Tensor], path: str) -> None:
        if type(like) is int and tree is not None and not isinstance(tree, dict):
            return found.append(self._fitted(tree, like, path))
        if like is None and tree is None:
            return None
        wanted, given = (trees.items(x) if trees.is_branch(x) else None for x in (like, tree))
        if wanted is None or given is None or wanted.keys() != given.keys():
            raise TypeError(
                f"{self.what}{path} must keep its structure, but {_kind(like)} became {_kind(tree)}"
            )
        for key, part in wanted.items():
            self._collect(given[key], part, found, f"{path}[{key!r}]")
        return None

    def _fitted(self, value: Any, k: int, path: str) -> Tensor:
        like = self.first[k]
        is_weak = type(value) in NUMBERS and np.result_type(like.dtype, value) == like.dtype
        array = as_tensor(value, like.dtype if is_weak else None)
        if array.shape != like.shape:
            raise ValueError(
                f"{self.what}{path} must keep its shape, but {like.shape} became {array.shape}"
            )
        if array.dtype != like.dtype:
            if k not in self.numbers or np.result_type(array.dtype, self.numbers[k]) != array.dtype:
                raise TypeError(
                    f"{self.what}{path} must keep its dtype, but {like.dtype} became "
                    f"{array.dtype}. Convert one of them with .astype"
                )
            self.first[k] = as_tensor(self.numbers[k], array.dtype)
        self.numbers.pop(k, None)
        return as_it_is(array)


def _kind(tree: Any) -> str:
    if not trees.is_branch(tree):
        return "None" if tree is None else "an array"
    keys = list(trees.items(tree))
    size = len(keys) if isinstance(tree, list | tuple) else keys
    return f"a {type(tree).__name__} of {size}"
