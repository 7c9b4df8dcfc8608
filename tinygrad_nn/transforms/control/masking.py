"""Running a function under `vmap` for only some elements of the batch.

The others cannot be left out, since shapes are fixed. So they are given the inputs of one that
takes part. Then they raise nothing and make no NaN of their own, and their results are dropped.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from ...autograd import ops
from ...autograd.op import Op
from ...autograd.tensor import Tensor, apply
from ..batching import Batched
from ..trace import END
from .levels import is_batched, level_of, running
from .watching import Watcher

_Result = TypeVar("_Result")


def any_element(mask: Tensor) -> Tensor:
    """Whether `mask` is true for any element of any batch."""
    while is_batched(mask):
        mask = mask._value.owner.outside(mask._value.whole.any)
    return mask


def _of_one_active(mask: Tensor, x: Tensor) -> Tensor:
    """The value of `x` for some element where `mask` is true."""
    if not (is_batched(mask) and is_batched(x)):
        return x
    batching: Any = max(level_of(mask), level_of(x), key=running().index)
    if not batching.owns(mask):
        return batching.hidden(batching.outside(_of_one_active, mask, x._value.whole))  # type: ignore[no-any-return]

    def pick(masks: Tensor, x: Tensor) -> Any:
        x = apply(ops.getitem, x._value.whole.detach(), masks.argmax()) if batching.owns(x) else x
        has_one = masks.any()  # an outer batch may hold one of these with no active element
        return ops.where(has_one, x, _of_one_active(has_one, x)) if is_batched(has_one) else x

    return batching.outside(pick, mask._value.whole, x)  # type: ignore[no-any-return]


class Masking(Watcher):
    """Gives the inactive elements an active one's value of each tensor from outside."""

    def __init__(self, mask: Tensor) -> None:
        super().__init__()
        self._mask = mask
        self._own: weakref.WeakSet[Batched] = weakref.WeakSet()
        self._substitutes: weakref.WeakKeyDictionary[Batched, Tensor] = weakref.WeakKeyDictionary()

    def apply(self, op: Op, args: list[Any]) -> Tensor:
        if op is END:  # what a compiled loop has computed ends with it
            self._substitutes.clear()
        out = super().apply(op, [self.outside(self._safe, x) if is_batched(x) else x for x in args])
        if is_batched(out):
            self._own.add(out._value)
        return out

    def _safe(self, x: Tensor) -> Tensor:
        if x._value in self._own:
            return x
        if x._value not in self._substitutes:
            self._substitutes[x._value] = _of_one_active(self._mask, x.detach()).detach()
        return ops.where(self._mask, x, self._substitutes[x._value])  # type: ignore[no-any-return]


def only_where(mask: Tensor, function: Callable[[], _Result]) -> _Result:
    """Call a function for the elements where `mask` is true, of which there must be one."""
    if not is_batched(mask) or not mask._value.whole.size:
        return function()
    masking = Masking(mask)
    try:
        result = masking.call(function)
    finally:
        masking.reset_views()
    if written := masking.written():
        for found in written:
            found.restore()
        raise ValueError(
            "under vmap, a branch or a loop that only some elements take wrote to a tensor from "
            "outside. Return the new value instead"
        )
    return result
