"""Setting a context variable for a `with` block, so that not even Ctrl-C can leave it set."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from contextlib import ContextDecorator
from contextvars import ContextVar, Token
from functools import partial
from typing import TYPE_CHECKING, Any


class _WithoutPython:
    """A method that prepares a call with no Python in it, which Ctrl-C cannot stop half way."""

    def __init__(self, prepare: Callable[[Any], Callable[..., Any]]) -> None:
        self._prepare = prepare

    def __get__(self, block: Any, owner: type) -> Any:
        if block is None:  # as `ExitStack` asks for it
            return lambda block, *error: self._prepare(block)(*error)
        return self._prepare(block)


class Setting(ContextDecorator):
    """In a block, or in each call of a decorated function, a variable is `change(its value)`."""

    def __init__(self, variable: ContextVar[Any], change: Callable[[Any], Any]) -> None:
        self.variable, self._change = variable, change
        self.tokens: list[Token[Any]] = []

    def _recreate_cm(self) -> Setting:
        return Setting(self.variable, self._change)  # calls may run on several threads

    def _entering(self) -> Callable[[], None]:
        value = self._change(self.variable.get())
        return partial(next, map(self.tokens.append, map(self.variable.set, [value])))

    def _leaving(self) -> Callable[..., str]:
        reset = partial(next, map(self.variable.reset, iter(self.tokens.pop, None)))
        # Formatting ignores the arguments about the error, looks up a missing key, and gives "".
        return partial("{0[0]!s:.0}".format, defaultdict(reset))

    if TYPE_CHECKING:

        def __enter__(self) -> None: ...

        def __exit__(self, *error: object) -> None: ...
    else:
        __enter__, __exit__ = _WithoutPython(_entering), _WithoutPython(_leaving)
