"""Changes to the user's objects that last for one trace, where a hook alone cannot see or act.

None makes a difference to another thread. Each is noted before it is made, so none is left behind.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from .computed import TypeAsEager, isinstance_as_eager


def call_seen(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Make a call where the hook can see it, as it cannot see one that C makes."""
    return function(*args, **kwargs)


def read_seen(name: str, owner: Any) -> Any:
    """Read an attribute where the hook can see it."""
    if name not in vars(owner):
        raise AttributeError(name)
    return vars(owner)[name]


class Loans:
    def __init__(self) -> None:
        self._returns: list[Callable[[], Any]] = []

    def watch_calls(self, wrapper: Any) -> None:
        """Show whether the likes of `partial(print)` are ever called."""
        function, args, rest = wrapper.func, wrapper.args, (wrapper.keywords, vars(wrapper))
        self._returns.append(lambda: wrapper.__setstate__((function, args, *rest)))
        wrapper.__setstate__((call_seen, (function, *args), *rest))

    def watch_reads(self, kind: type, name: str) -> None:
        """Show whether an attribute of this class's instances is ever read."""
        watcher = property(
            functools.partial(read_seen, name),
            lambda owner, value: vars(owner).update({name: value}),
            lambda owner: vars(owner).pop(name),
        )
        if name not in vars(kind):
            self._returns.append(lambda: name in vars(kind) and type.__delattr__(kind, name))
            type.__setattr__(kind, name, watcher)

    def answer_as_eager(self, module: dict[str, Any], name: str) -> None:
        """Have a module's `isinstance` or `type` take a stand-in for what it stands for."""
        if name not in module:
            self._returns.append(lambda: module.pop(name, None))
            module[name] = TypeAsEager if name == "type" else isinstance_as_eager

    def give_back(self) -> None:
        """Put everything back. This may be cut short and run again."""
        for give_back in self._returns:
            give_back()
