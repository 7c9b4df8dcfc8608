"""The levels of nested `vmap`s. Each has tensors and a graph of its own; level None is outside."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from ...autograd.modes import interpreters
from ...autograd.tensor import Tensor, as_tensor
from ..batching import Batched, Batching

Level: TypeAlias = Batching | None


def running() -> list[Level]:
    """The levels that the present code is inside, from the outermost."""
    return [None, *(x for x in reversed(interpreters()) if isinstance(x, Batching))]


def is_batched(x: Any) -> bool:
    """Whether `x` is a tensor that differs between the elements of some batch."""
    return isinstance(x, Tensor) and type(x._value) is Batched


def level_of(x: Tensor) -> Level:
    """The innermost level whose elements each have their own `x`."""
    return x._value.owner if is_batched(x) else None


def seen_from(level: Level, levels: list[Level], x: Tensor) -> Tensor:
    """`x` as a level sees it: with an axis for each batch within that level."""
    inner = levels[levels.index(level) + 1 :]
    while level_of(x) in inner:
        x = x._value.whole
    return x


def batches_of(x: Tensor) -> set[Batching]:
    """All the levels whose elements each have their own `x`."""
    return {x._value.owner, *batches_of(x._value.whole)} if is_batched(x) else set()


def spread(x: Tensor, batches: set[Batching]) -> Tensor:
    """`x`, with a copy for each element of these batches."""
    for batching in batches - batches_of(x):
        x = x * batching.hidden(as_tensor(np.ones(batching.size, bool)))
    return x
