"""A list of numbers that a transform takes as one array.

For a list, `+` joins and `*` repeats. Where the function may have meant that, it gets an error.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from ..autograd import trees
from ..autograd.op import Shape
from ..autograd.tensor import Tensor
from ..autograd.writes.views import View


def _plain_shape(tree: Any) -> Shape | None:
    """The shape of the array that nested lists of plain numbers make, if they make one."""
    if type(tree) is not list:
        return () if isinstance(tree, int | float | complex | np.number) else None
    shape, *others = {_plain_shape(item) for item in tree} or {()}
    return None if shape is None or others else (len(tree), *shape)


def is_branch(tree: Any) -> bool:
    """Whether `tree` holds arguments, as opposed to being one."""
    return _plain_shape(tree) is None if type(tree) is list else trees.is_branch(tree)


def _refuse(what: str) -> NoReturn:
    raise TypeError(
        f"{what} is ambiguous: the argument was given as a list, for which + joins and * repeats, "
        "but it is taken as an array. For an array's meaning, pass np.array(...); for a list's, "
        "pass a tuple, or write list(x)"
    )


def _checking(name: str) -> Callable[[Any, Any], Any]:
    def method(self: Tensor, other: Any) -> Any:
        if "add" in name and type(other) is list:
            _refuse("+ with a list")
        out = getattr(Tensor, name)(self, other)
        suits_a_list = isinstance(other, _AsList) if "add" in name else type(other) is int
        if suits_a_list and type(out) is Tensor:
            out.__class__ = _SumOrJoin
        return out

    return method


class _AsList:
    __slots__ = ()
    __add__, __radd__, __iadd__ = map(_checking, ("__add__", "__radd__", "__iadd__"))
    __mul__, __rmul__ = map(_checking, ("__mul__", "__rmul__"))

    def __getitem__(self: Any, index: Any) -> Tensor:
        part = Tensor.__getitem__(self, index)
        if type(part) is View and type(index) in (int, slice):  # of a list, this is a list too
            part.__class__ = _PartOfList
        return part

    def __iter__(self: Any) -> Any:
        return (self[k] for k in range(len(self)))


class FromList(_AsList, Tensor):
    __slots__ = ()
    _is_internal = True


class _PartOfList(_AsList, View):
    __slots__ = ()
    _is_internal = True


class _SumOrJoin(Tensor):
    """`a + b` or `2 * a`. What is then done with it shows that an array was meant, or may not."""

    __slots__ = ()
    _is_internal = True

    def __iter__(self) -> NoReturn:
        _refuse("a loop over the result of + or *")
