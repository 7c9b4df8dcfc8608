"""Reading and writing by index. An index's parts are an op's last arguments."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .arithmetic import where
from .op import Array, Op, Operand, Shape, declare

_BASIC = frozenset((int, slice, type(None), type(...)))


class Patch(NamedTuple):
    """A gradient that is zero except at `at`.

    Keeping it sparse is what makes a loop over `x[i]` take linear time.
    """

    values: Array
    at: tuple[Any, ...]
    shape: Shape


def is_fancy(index: Sequence[Any]) -> bool:
    """Whether an index holds arrays, and so may pick an element twice."""
    return not _BASIC.issuperset(map(type, index)) and any(
        isinstance(part, np.ndarray | Operand) for part in index
    )


def _is_integers(part: Any) -> bool:
    return type(part) is np.ndarray and part.dtype.kind == "i"


def _scatter(shape: Shape, ends: dict[int, int], *parts: Any) -> Array:
    out = np.zeros(shape, parts[0].dtype)
    for start, end in ends.items():
        values, index = parts[start], parts[start + 1 : end]
        if not is_fancy(index):
            if start:
                out[index] += values
            else:
                out[index] = values  # there is nothing to add to yet
        elif len(index) == 1 and index[0].dtype != bool and out.ndim > 1 and out.size:
            # Whole rows, as for an embedding: add.at is quick only in one dimension.
            width = out.size // len(out)
            cells = (index[0].astype(np.intp) * width)[..., None] + np.arange(width)
            np.add.at(out.reshape(-1), cells.reshape(-1), values.reshape(-1))
        elif len(index) == out.ndim > 1 and all(map(_is_integers, index)) and out.size:
            cells = np.ravel_multi_index(index, shape, "wrap")  # they were checked on the way out
            np.add.at(out.reshape(-1), cells.reshape(-1), values.reshape(-1))
        else:
            np.add.at(out, index, values)
    return out[()]


def _scatter_rule(g: Array, position: int, inputs: tuple[Any, ...]) -> Array:
    return g[inputs[position + 1 : inputs[1][position - 2] + 2]]


scatter = declare("scatter", _scatter, _scatter_rule, variadic=True, moves=True)


def add_patches(patches: Sequence[Patch]) -> Array:
    """The dense sum of some patches of one shape."""
    parts: list[Any] = []
    ends = {}
    for patch in patches:
        start = len(parts)
        parts += (patch.values, *patch.at)
        ends[start] = len(parts)
    return scatter(patches[0].shape, ends, *parts)


getitem = declare(
    "getitem",
    lambda a, *index: a[index],
    lambda g, out, a, *index: Patch(g, index, a.shape),
    selects=True,
)


def _setitem(a: Array, values: Array, *index: Any) -> Array:
    out: Array = np.array(a)
    if is_fancy(index):
        # Which of two writes to one element comes last depends on the order in memory.
        values, *parts = (x.copy() if isinstance(x, np.ndarray) else x for x in (values, *index))
        index = tuple(parts)
    out[index] = values
    return out[()]


def _setitem_by_values(g: Array, out: Array, a: Array, values: Array, *index: Any) -> Array:
    if values.ndim == 0 and len(index) == 1 and is_fancy(index) and index[0].dtype == bool:
        # Unlike g[mask], this has a shape that no value decides, so it can be compiled.
        (mask,) = index
        return where(mask.reshape(mask.shape + (1,) * (g.ndim - mask.ndim)), g, 0)
    picked = getitem(g, *index)
    if not is_fancy(index):
        return picked
    # Where an element is written twice, only the last write counts.
    writes = np.arange(math.prod(picked.shape)).reshape(picked.shape)
    winners = setitem(np.zeros(a.shape, np.intp), writes, *index)
    return where(getitem(winners, *index) == writes, picked, 0)


setitem: Op = declare(
    "setitem",
    _setitem,
    lambda g, out, a, values, *index: setitem(g, 0, *index),
    _setitem_by_values,
    selects=True,
)
argsort = declare("argsort", lambda a, axis: np.argsort(a, axis, kind="stable"), None)
