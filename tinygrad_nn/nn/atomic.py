"""Writes that Ctrl-C cannot leave half done. Work out and check every value, and then write."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection
from typing import TypeAlias, TypeVarTuple

from ..autograd.modes import current_mode
from ..autograd.ops import Array
from ..autograd.tensor import Tensor

Change: TypeAlias = tuple[Tensor, Array]  # a leaf, and a bare value of its shape and dtype
_Args = TypeVarTuple("_Args")


def uninterrupted(write: Callable[[*_Args], None]) -> Callable[[*_Args], None]:
    """Finish `write` before an interrupt goes on. Running it twice must do no harm."""

    @functools.wraps(write)
    def finishing(*args: *_Args) -> None:
        try:
            write(*args)
        except BaseException:
            write(*args)
            raise

    return finishing


@uninterrupted
def set_all(changes: Collection[Change]) -> None:
    """Give each tensor its value: all of them, or none."""
    if current_mode().interpreter is None:
        for tensor, value in changes:
            tensor._value = value
    else:
        for tensor, value in changes:
            tensor.data = value
