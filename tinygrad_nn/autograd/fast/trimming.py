"""Letting go of the large values that no rule will read, as when `tn.grad` follows a simulation.

A node keeps its inputs and its value, so that it can be drawn. But a sum's rule reads none of them.
"""

import dis
import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from .. import ops
from ..graph import Node
from ..op import Array, Op
from ..writes.views import array_in
from .registry import PLAIN_RULES
from .tools import LARGE


class Dropped(ops.Standin):
    """The shape and dtype of a value that is gone. Any arithmetic on it raises."""

    __slots__ = ("dtype", "itemsize", "ndim", "shape", "size")
    __array_ufunc__ = None

    def __init__(self, value: Array) -> None:
        self.shape, self.dtype, self.itemsize = value.shape, value.dtype, value.itemsize
        self.ndim, self.size = value.ndim, value.size

    def __array__(self, *_: Any, **__: Any) -> Array:
        raise RuntimeError("inside tn.grad, a large value is kept only if its gradient needs it")


def trim(node: Node) -> None:
    """Drop what the rules of a new node do not need."""
    array = array_in(node.value) if isinstance(node.value, ops.Standin) else node.value
    if type(array) is np.ndarray and array.size >= LARGE:
        own, *unread = _unread(node.op, tuple(parent is not None for parent in node.parents))
        node.value = Dropped(node.value) if own else node.value
        node.inputs = tuple(
            Dropped(x) if is_unread and _can_be_found_again(x, parent) else x
            for x, parent, is_unread in zip(node.inputs, node.parents, unread, strict=True)
        )


def _can_be_found_again(x: Array, parent: Node | None) -> bool:
    is_made = parent is not None and (parent.value is x or type(parent.value) is Dropped)
    return is_made and isinstance(x, np.ndarray | ops.Standin)


@np.errstate(all="ignore")
def restore(nodes: Iterable[Node]) -> None:
    """Compute again what was dropped from some nodes, which come oldest first."""
    for node in nodes:
        if Dropped in map(type, (node.value, *node.inputs)):
            pairs: Any = zip(node.inputs, node.parents, strict=True)
            node.inputs = tuple(made.value if type(x) is Dropped else x for x, made in pairs)
            if type(node.value) is Dropped:
                node.value = node.op.forward(*node.inputs)


@functools.lru_cache(256)
def _unread(op: Op, wanted: tuple[bool, ...]) -> list[bool]:
    """For the value and then each input, whether the wanted rules need no more than its shape."""
    places = range(1, 2 + len(wanted))
    if ops.OPS.get(op.name) is not op or op is ops.identity:  # an argument's node is read again
        return [False for _ in places]
    if op.copies_or_sums:
        return [True for _ in places]
    rules = zip(PLAIN_RULES.get(op, op.rules), wanted, strict=False)
    codes = [rule.__code__ for rule, is_wanted in rules if rule and is_wanted]
    # Other ops' quick rules may read inputs that their plain ones do not.
    known = places if op.elementwise else [1] if op is ops.matmul else []
    return [k in known and not any(_reads(code, k) for code in codes) for k in places]


def _reads(code: Any, position: int) -> bool:
    """Whether a function's code mentions one of its parameters."""
    if position >= code.co_argcount:
        return True
    names = (
        x.argval if type(x.argval) is tuple else [x.argval] for x in dis.get_instructions(code)
    )
    return any(code.co_varnames[position] in each for each in names)
