"""Splitting a nested state into named arrays and a JSON description, and joining them again.

This is part of the checkpoint format, which docs/training.md sets out: it may only gain cases.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..autograd.data import copy_in
from ..autograd.tensor import Tensor
from ..nn.columns import Columns, NamedState, with_columns

Arrays: TypeAlias = dict[str, NDArray[Any]]


def split(state: Any, arrays: Arrays, path: tuple[str, ...] = ()) -> Any:
    """Move the arrays of `state` into `arrays`, and return a description of the whole."""
    if hasattr(state, "state_dict"):
        state = state.state_dict()
    if isinstance(state, Mapping):
        for key in state:
            if not isinstance(key, str | int):
                raise TypeError(f"a checkpoint's keys are strings or integers, not {key!r:.60}")
        entries = {"dict": [[k, split(v, arrays, (*path, str(k)))] for k, v in state.items()]}
        return entries | {"columns": state.columns} if isinstance(state, NamedState) else entries
    if isinstance(state, list | tuple):
        kind = "list" if isinstance(state, list) else "tuple"
        return {kind: [split(v, arrays, (*path, str(i))) for i, v in enumerate(state)]}
    if hasattr(state, "__array__") and not isinstance(state, str):
        return _add_array(state, arrays, "/".join(path))
    if isinstance(state, complex):
        return {"complex": [split(part, arrays) for part in (state.real, state.imag)]}
    if isinstance(state, float) and not math.isfinite(state):
        return {"float": repr(state)}  # JSON has no such numbers
    if state is None or isinstance(state, str | int | float):
        return state
    raise TypeError(
        f"cannot save {'/'.join(path)!r}, of type {type(state).__name__}. A checkpoint holds "
        "arrays, numbers, strings, None, objects with a state_dict(), and dicts and lists of these"
    )


def _add_array(value: Any, arrays: Arrays, name: str) -> dict[str, str]:
    if name in arrays or name == "__metadata__":
        raise ValueError(f"the name {name!r} is already taken in this checkpoint; rename that key")
    try:
        value = value.detach() if hasattr(value, "detach") else value
        # Anything but a tensor might change between its checksum and its writing.
        is_fixed = isinstance(value, Tensor) and value.ndim
        array = np.asarray(value, copy=False) if is_fixed else copy_in(value)
    except (TypeError, ValueError) as error:
        raise TypeError(f"cannot save {name!r}: {error}") from None
    kind = "array"
    if array.dtype == np.complex128:  # which safetensors lacks
        kind, array = "pairs", np.stack([array.real, array.imag], -1)
    if array.itemsize > 8:
        raise TypeError(f"cannot save {name!r}: safetensors has no {array.dtype}; use float64")
    # safetensors writes raw memory, so any other order would scramble the elements.
    arrays[name] = np.asarray(array, order="C")
    return {kind: name}


def has_complex_parts(layout: Any) -> bool:
    """Whether a description has a case that format 1 lacks."""
    if isinstance(layout, dict):
        return "pairs" in layout or "complex" in layout or has_complex_parts([*layout.values()])
    return isinstance(layout, list) and any(map(has_complex_parts, layout))


def join(layout: Any, arrays: Arrays) -> Any:
    """The state that `split` took apart."""
    match layout:
        case {"dict": items, "columns": names}:
            return with_columns(join({"dict": items}, arrays), Columns(*map(tuple, names)))
        case {"dict": items}:
            return {key: join(value, arrays) for key, value in items}
        case {"list": items}:
            return [join(value, arrays) for value in items]
        case {"tuple": items}:
            return tuple(join(value, arrays) for value in items)
        case {"array": name}:
            return arrays[name]
        case {"pairs": name}:
            return arrays[name].view(np.complex128)[..., 0]
        case {"complex": parts}:
            return complex(*(join(part, arrays) for part in parts))
        case {"float": text}:
            return float(text)
    return layout
