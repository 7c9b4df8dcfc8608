"""Guards: Python expressions that are all true while a trace still holds."""

from __future__ import annotations

import operator
import pickle
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

_BY_VALUE = (int, float, complex, str, bytes, range, slice, np.generic)


class Guard(NamedTuple):
    test: str
    about: str  # what it watches, as a user would write it
    undo: Callable[[], Any] | None = None
    on_calls: bool = True  # if not, it only serves to find a side effect of the traced call


def same(a: Any, b: Any) -> bool:
    """Whether two values are interchangeable. 1 is not 1.0, 0.0 is not -0.0, and NaN is NaN."""
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, tuple):
        return same_items(a, b)
    return isinstance(a, _BY_VALUE) and bool(a == b if isinstance(a, int) else repr(a) == repr(b))


def same_items(items: Any, expected: Sequence[Any]) -> bool:
    return len(items) == len(expected) and (
        all(map(operator.is_, items, expected)) or all(map(same, items, expected))
    )


def content(data: Any) -> Any:
    """Everything about an array or a table that could change a result."""
    if type(data) is np.ndarray:
        return data.shape, data.dtype, data.tobytes()
    return data.tobytes() if isinstance(data, memoryview) else pickle.dumps(data)


class Guards:
    """A list of guards, and the namespace in which they run."""

    def __init__(self) -> None:
        self.all: list[Guard] = []
        self.namespace: dict[str, Any] = {f.__name__: f for f in (same, same_items, content)}
        self._names: dict[int, str] = {}

    def name(self, value: Any) -> str:
        """An expression for this very object."""
        if value is None or isinstance(value, bool):
            return repr(value)
        name = self._names.setdefault(id(value), f"_{len(self._names)}")
        self.namespace[name] = value
        return name

    def add(self, test: str, about: str, undo: Callable[[], Any] | None = None) -> None:
        self.all.append(Guard(test, about, undo))

    def expect(
        self, place: str, value: Any, about: str, undo: Callable[[], Any] | None = None
    ) -> None:
        """Guard that the expression `place` stays `value`."""
        name = self.name(value)
        test = f"{place} is {name}"
        if isinstance(value, (tuple, *_BY_VALUE)) and not isinstance(value, bool):
            test = f"({test} or same({place}, {name}))"
        self.add(test, about, undo)

    def holds(self, guard: Guard, **call: Any) -> bool:
        try:
            return bool(eval(guard.test, self.namespace, call))
        except Exception:  # whatever it looked for is gone
            return False

    def broken(self, among: Iterable[Guard], **call: Any) -> list[Guard]:
        """The guards that do not hold now, for a call with these `args` and `kwargs`."""
        return [guard for guard in among if not self.holds(guard, **call)]
