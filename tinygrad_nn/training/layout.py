"""Splitting a nested state into named arrays and a JSON description, and joining them again.

This is part of checkpoint format 1, which docs/training.md sets out: it must never change.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..autograd.data import copy_in

Arrays: TypeAlias = dict[str, NDArray[Any]]


def split(state: Any, arrays: Arrays, path: tuple[str, ...] = ()) -> Any:
    """Move the arrays of `state` into `arrays`, and return a description of the whole."""
    if hasattr(state, "state_dict"):
        state = state.state_dict()
    if isinstance(state, Mapping):
        for key in state:
            if not isinstance(key, str | int):
                raise TypeError(f"a checkpoint's keys are strings or integers, not {key!r:.60}")
        return {"dict": [[k, split(v, arrays, (*path, str(k)))] for k, v in state.items()]}
    if isinstance(state, list | tuple):
        kind = "list" if isinstance(state, list) else "tuple"
        return {kind: [split(v, arrays, (*path, str(i))) for i, v in enumerate(state)]}
    if hasattr(state, "__array__") and not isinstance(state, str):
        return {"array": _add_array(state, arrays, "/".join(path))}
    if isinstance(state, float) and not math.isfinite(state):
        return {"float": repr(state)}  # JSON has no such numbers
    if state is None or isinstance(state, str | int | float):
        return state
    raise TypeError(
        f"cannot save {'/'.join(path)!r}, of type {type(state).__name__}. A checkpoint holds "
        "arrays, numbers, strings, None, objects with a state_dict(), and dicts and lists of these"
    )


def _add_array(value: Any, arrays: Arrays, name: str) -> str:
    if name in arrays or name == "__metadata__":
        raise ValueError(f"the name {name!r} is already taken in this checkpoint; rename that key")
    try:
        array = copy_in(value.detach() if hasattr(value, "detach") else value)
    except (TypeError, ValueError) as error:
        raise TypeError(f"cannot save {name!r}: {error}") from None
    if array.itemsize > 8:
        raise TypeError(f"cannot save {name!r}: safetensors has no {array.dtype}; use float64")
    # safetensors writes raw memory, so any other order would scramble the elements.
    arrays[name] = np.asarray(array, order="C")
    return name


def join(layout: Any, arrays: Arrays) -> Any:
    """The state that `split` took apart."""
    match layout:
        case {"dict": items}:
            return {key: join(value, arrays) for key, value in items}
        case {"list": items}:
            return [join(value, arrays) for value in items]
        case {"tuple": items}:
            return tuple(join(value, arrays) for value in items)
        case {"array": name}:
            return arrays[name]
        case {"float": text}:
            return float(text)
    return layout
