"""Filling a large tensor piece by piece in linear time.

As an op, each write would copy the whole tensor, and the graph would keep every copy. So small
writes to a large tensor are only noted in a draft. A read of a part looks at the notes that it
meets, and a read of the whole carries them all out at once. Both are made of ordinary ops, so
every derivative, and compiled code, gains alike.
"""

from __future__ import annotations

import functools
import threading
import weakref
from typing import Any, NamedTuple

import numpy as np

from .. import ops
from ..modes import call_in_mode, current_mode
from ..tensor import Tensor, apply, wrap
from .regions import Region

LARGE = 256  # elements; a smaller tensor is quicker to copy
_FEW = 4  # so many writes are carried out one by one
_NOTE_SIZE = 32  # a note takes about as much memory as so many elements

Unfinished = weakref.WeakValueDictionary[int, Tensor]
SLOTS: dict[str, Any] = {name: vars(Tensor)[name] for name in ("_value", "_node")}
lock = threading.RLock()  # to its readers, a tensor with a draft is just a tensor


class _Note(NamedTuple):
    place: tuple[Any, ...]
    values: Tensor
    region: Region | None  # None if the index holds arrays


class Draft:
    """A tensor's value before some writes, and notes of them."""

    def __init__(self, tensor: Tensor) -> None:
        mode = current_mode()
        self.kind: Any = type(tensor)
        self.interpreter = mode.interpreter
        self.before = wrap(tensor._value, tensor._node)
        self.requires_grad = tensor.requires_grad
        self.is_update = self.requires_grad and not mode.recording  # of a leaf, which stays one
        self.notes: list[_Note] = []
        self.writers = np.zeros(tensor.shape, np.int32)  # each element's latest note, from 1
        self.room = tensor.size  # once the notes are as large as the tensor, they save nothing

    def part(self, region: Region) -> Tensor | None:
        """The block's present values, unless finishing the draft is the better way to them."""
        writers = self.writers[region.slices]
        first, last = int(writers.min()), int(writers.max())
        numbers = [first] if first == last else np.unique(writers).tolist()
        met = [self.notes[number - 1] for number in numbers if number]
        if len(met) * writers.size > self.writers.size:
            return None
        block = None if first == last > 0 else apply(ops.getitem, self.before, *region.slices)
        for _, values, written in met:
            if written is None:
                return None
            here, there = region.overlap(written)
            values = apply(ops.getitem, values, *there)
            block = values if block is None else apply(ops.setitem, block, values, *here)
        return block

    def finished(self) -> Tensor:
        """The value after all the writes."""
        out = self.before
        if len(self.notes) <= _FEW:
            for index, values, _ in self.notes:
                out = apply(ops.setitem, out, values, *index)
            return out
        # Each written number gets a ticket, so as to see which were not overwritten.
        tickets, issued, count = np.zeros(out.shape, np.intp), [], 1
        for index, values, _ in self.notes:
            issued.append(np.arange(count, count := count + values.size).reshape(values.shape))
            tickets[_on_arrays(index)] = issued[-1]
        pieces = []
        for (index, values, _), own in zip(self.notes, issued, strict=True):
            stands = tickets[_on_arrays(index)] == own
            zero = out.dtype.type(0)
            pieces.append((values if stands.all() else ops.where(stands, values, zero), index))
        written: Tensor = ops.scattered(out.shape, pieces)
        is_all_new = tickets.all() and not out.requires_grad
        return written if is_all_new else ops.where(tickets > 0, written, out)


def _on_arrays(index: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(part._value if isinstance(part, Tensor) else part for part in index)


def draft_of(tensor: Tensor) -> Draft | None:
    """The tensor's draft. One that was begun under another interpreter is finished instead."""
    if tensor._has_draft and tensor._source.interpreter is current_mode().interpreter:
        return tensor._source  # type: ignore[no-any-return]
    finish(tensor)
    return None


def is_worth_noting(tensor: Tensor, elements: int) -> bool:
    """Whether a write of so many elements is small beside its tensor."""
    is_small = tensor.size > LARGE and 0 < elements * _FEW <= tensor.size
    return is_small and not hasattr(tensor, "_is_lent")  # all threads would see its draft


def note(tensor: Tensor, index: tuple[Any, ...], values: Tensor, region: Region | None) -> None:
    """Note `tensor[index] = values`, where the values have just the shape and dtype needed."""
    draft = draft_of(tensor) or Draft(tensor)
    draft.notes.append(_Note(index, values, region))
    draft.writers[_on_arrays(index)] = len(draft.notes)
    draft.requires_grad |= values.requires_grad
    draft.room -= max(values.size, _NOTE_SIZE)
    if not tensor._has_draft:
        with lock: _attach(draft, tensor)  # noqa: E701 # fmt: skip
        if draft.interpreter is not None:
            draft.interpreter.drafts[id(tensor)] = tensor
    if draft.room <= 0:
        finish(tensor)


def _attach(draft: Draft, tensor: Tensor) -> None:
    draft.kind = type(tensor)  # another thread may have changed it; see private.py
    tensor._source, tensor.__class__ = draft, _with_draft(draft.kind)


def read(tensor: Tensor, region: Region) -> Tensor:
    """The view of a region, from the tensor's draft if it has one."""
    draft = draft_of(tensor)
    is_usable = draft is not None and not (draft.is_update and current_mode().recording)
    block = draft.part(region) if draft is not None and is_usable else None
    return region.shown(apply(ops.getitem, tensor, *region.slices) if block is None else block)


def finish(tensor: Any) -> None:
    """Carry out the writes of a tensor's draft, if it has one. Anything else is left alone."""
    if issubclass(type(tensor), Tensor) and tensor._has_draft:
        with lock:
            if tensor._has_draft:
                draft = tensor._source
                changes = {"interpreter": draft.interpreter, "recording": not draft.is_update}
                take_over(tensor, call_in_mode(draft.finished, **changes))
                tensor.__class__, tensor._source = draft.kind, None


def finish_all(tensors: Unfinished) -> None:
    for tensor in list(tensors.values()) if tensors else ():
        finish(tensor)


def take_over(tensor: Tensor, result: Tensor) -> None:
    """Give a tensor the value of a write's result and, if the write was recorded, its node."""
    slots = SLOTS if tensor._has_draft else {k: getattr(type(tensor), k) for k in SLOTS}
    node = slots["_node"].__get__(tensor)
    if result._node is not None:
        result._node.name = None if node is None else node.name
        slots["_node"].__set__(tensor, result._node)
    slots["_value"].__set__(tensor, result._value)


def _finishing(name: str) -> property:
    def get(tensor: Tensor) -> Any:
        finish(tensor)
        return getattr(tensor, name)

    def set(tensor: Tensor, value: Any) -> None:
        finish(tensor)
        setattr(tensor, name, value)

    return property(get, set)


@functools.cache
def _with_draft(kind: type[Tensor]) -> type[Tensor]:
    """A class like `kind` in which using the value or the node finishes the draft."""
    members: dict[str, Any] = {name: _finishing(name) for name in SLOTS}
    for name in ("shape", "dtype", "ndim", "size"):
        members[name] = property(lambda t, name=name: getattr(SLOTS["_value"].__get__(t), name))  # type: ignore[misc]
    members |= {"__slots__": (), "__module__": kind.__module__, "_has_draft": True}
    return type(kind.__name__, (kind,), members)
