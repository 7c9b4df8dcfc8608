"""Finding the op that first makes a NaN or an infinity."""

from __future__ import annotations

import inspect
import linecache
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from .graph import Node, Pull
from .modes import Watcher, changed_mode, current_mode, is_tracing
from .ops import Array, Op, Patch
from .tensor import Tensor

_PACKAGES = (
    f"{Path(__file__).parents[1]}{os.sep}",
    f"{Path(np.__file__).parent}{os.sep}",
    inspect.getfile(contextmanager),
)


class AnomalyError(FloatingPointError):
    """An op made a NaN or an infinity under `detect_anomaly`."""


def users_line() -> str:
    """The innermost line of the running code that is not in this library or NumPy."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGES):
        frame = frame.f_back
    if frame is None:
        return "an unknown line"
    return describe_line(frame.f_code.co_filename, frame.f_lineno)


def describe_line(file: str, number: int) -> str:
    """A line of code with its place, for an error message."""
    return f"{file}, line {number}: {linecache.getline(file, number).strip()}"


def _arrays(values: Sequence[Any]) -> list[Array]:
    bare = (value._value if isinstance(value, Tensor) else value for value in values)
    return [v for v in bare if isinstance(v, np.ndarray | np.generic | float | int)]


def _first_made(result: Array, given: list[Array], op: Op) -> tuple[int, ...] | None:
    """The first index at which `result` is worse than what the op was given."""
    for is_bad in (np.isnan, lambda x: ~np.isfinite(x)):
        made = is_bad(result)
        for value in given if made.any() else ():
            aligned = op.elementwise and np.shape(value) == np.shape(result)
            made = made & ~(is_bad(value) if aligned else is_bad(value).any())
        if made.any():
            return tuple(np.argwhere(made)[0].tolist())
    return None


def _describe(values: list[Array], index: tuple[int, ...], shape: tuple[int, ...], op: Op) -> str:
    def one(value: Array) -> str:
        value = np.asarray(value)
        if op.elementwise and np.broadcast_shapes(value.shape, shape) == shape:
            return f"{np.broadcast_to(value, shape)[index]:g}"
        if value.size <= 1:
            return str(value)
        return f"shape {value.shape} from {value.min():g} to {value.max():g}"

    return "; ".join(map(one, values))


class _Rule(Watcher):
    """Runs a rule unchecked, so that its op takes the blame, and gives its steps the op's line."""

    def __init__(self, source: str) -> None:
        self.source = source

    def recorded(self, node: Node) -> None:
        node.source = self.source


class _Detector(Watcher):
    def run(self, op: Op, inputs: Sequence[Any]) -> Array:
        with np.errstate(all="ignore"):
            out = op.forward(*inputs)
        given = _arrays(inputs if op.variadic else inputs[: len(op.vjps)])
        index = _first_made(out, given, op)
        if index is not None:
            raise AnomalyError(
                f"{op.name} made {out[index]} at index {index} in the forward pass, from input "
                f"{_describe(given, index, out.shape, op)}\n  at {users_line()}"
            )
        return out

    def recorded(self, node: Node) -> None:
        node.source = users_line()

    def around(self, pull: Pull) -> Pull:
        def checked(node: Node, position: int, g: Array) -> Array:
            source = getattr(node, "source", "a line that ran outside detect_anomaly()")
            with changed_mode(watcher=_Rule(source)):
                share = pull(node, position, g)
            (values,) = _arrays([share.values if type(share) is Patch else share])
            index = _first_made(values, _arrays([g]), node.op)
            if index is not None:
                inputs = _describe(_arrays(node.inputs), index, values.shape, node.op)
                raise AnomalyError(
                    f"{node.op.name} made {values[index]} at index {index} in the backward pass, "
                    f"in the gradient of its input {position}, from input {inputs}\n  at {source}"
                )
            return share

        return checked


@contextmanager
def detect_anomaly() -> Iterator[None]:
    """Raise `AnomalyError` at the first op that makes a NaN or an infinity, in either pass.

    Compiled functions run eagerly in this block, so that their ops are seen.
    """
    if is_tracing():
        raise RuntimeError(
            "put `with tn.detect_anomaly():` round the call of the compiled function"
        )
    with changed_mode(watcher=current_mode().watcher or _Detector()):
        yield
