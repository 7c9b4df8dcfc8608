"""Setting a context variable for a `with` block, so that not even Ctrl-C can leave it set."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from contextlib import ContextDecorator
from contextvars import ContextVar, Token
from functools import partial
from typing import TYPE_CHECKING, Any


class _Exit:
    """An `__exit__` with no Python in it, since Ctrl-C can stop a Python function as it starts."""

    def __get__(self, block: Setting | None, owner: type) -> Callable[..., Any]:
        if block is None:  # as `ExitStack` asks for it
            return lambda block, *error: block.__exit__(*error)
        reset = partial(next, map(block.variable.reset, iter(block.tokens.pop, None)))
        # Formatting ignores the arguments about the error, looks up a missing key, and gives "".
        return partial("{0[0]!s:.0}".format, defaultdict(reset))


class Setting(ContextDecorator):
    """In a block, or in each call of a decorated function, a variable is `change(its value)`."""

    def __init__(self, variable: ContextVar[Any], change: Callable[[Any], Any]) -> None:
        self.variable, self._change = variable, change
        self.tokens: list[Token[Any]] = []

    def _recreate_cm(self) -> Setting:
        return Setting(self.variable, self._change)  # calls may run on several threads

    def __enter__(self) -> None:
        before, depth = self.variable.get(), len(self.tokens)
        try:
            return self.tokens.append(self.variable.set(self._change(before)))
        except BaseException:
            self.variable.set(before)
            del self.tokens[depth:]
            raise

    if TYPE_CHECKING:

        def __exit__(self, *error: object) -> None: ...
    else:
        __exit__ = _Exit()
