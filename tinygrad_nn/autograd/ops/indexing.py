"""Reading and writing by index. An index's parts are an op's last arguments."""

import math
from typing import Any

import numpy as np

from ..op import Array, Op, declare
from .arithmetic import identity, where
from .complex_numbers import is_complex, refuse_complex
from .shares import Patches, is_fancy

getitem = declare(
    "getitem",
    lambda a, *index: a[index],
    lambda g, out, a, *index: Patches(a, g, index),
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


def _argsort(a: Array, axis: int | None) -> Array:
    if is_complex(a):
        refuse_complex("sorting")
    return np.argsort(a, axis, kind="stable")


argsort = declare("argsort", _argsort, None)


def _arg_top(a: Array, k: int, axis: int, largest: bool) -> Array:
    first, backwards = ((*[slice(None)] * axis, part) for part in (slice(k), slice(None, None, -1)))
    if not largest:
        return identity(argsort(a, axis)[first])
    # Negating would not do for unsigned integers or for NaN.
    return a.shape[axis] - 1 - argsort(a[backwards], axis)[backwards][first]


# Where the k largest or smallest elements are, in order. Of equal ones, the earlier comes first.
arg_top = declare("arg_top", _arg_top, None, composite=True)
