"""When `fit`, `predict`, `evaluate`, `Objective` and the estimators compile.

The rule counts calls and elements, and never reads a clock, so a seed gives one run.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

from .. import compiler
from ..autograd.modes import current_mode

Jit: TypeAlias = bool | Literal["auto"]

_STEPS = 1000  # of a small net; running fewer eagerly takes less time than compiling does
_FEWEST_STEPS = 50  # of a large one
_ELEMENTS = 2**15  # NumPy's passes over this many cost about as much as a small step's Python
_FORWARDS = 2  # passes with no gradient that gain as much as one step
_SPARE_TRACES = 4


def calls_to_repay(jit: Jit, elements: int, with_gradient: bool = True) -> float:
    """From how many calls a job is compiled, if each reads this many inputs and weights."""
    if jit not in (True, False, "auto"):
        raise ValueError(f"jit is True, False or 'auto', not {jit!r:.60}")
    if jit != "auto":
        return 0 if jit else math.inf
    steps = max(_STEPS // (1 + elements // _ELEMENTS), _FEWEST_STEPS)
    return steps if with_gradient else steps * _FORWARDS


class Allowance:
    """How often a job may be traced again, as when a callback keeps changing the model.

    Each `price` steps earn one more trace. Once it is spent, the job runs eagerly for good.
    """

    def __init__(self) -> None:
        self.is_spent = False
        self.steps, self.price = 0, math.inf
        self._traces = 0

    def spend(self) -> bool:
        """Whether there is another trace to be had."""
        self._traces += 1
        self.is_spent |= self._traces > _SPARE_TRACES + self.steps // self.price
        return not self.is_spent


class Hastened:
    """A function that is compiled at its first call, as by `tn.jit` if there is no `allowance`.

    With one, it runs as plain Python, and says nothing, if it cannot be compiled or has effects.
    """

    def __init__(self, function: Callable[..., Any], allowance: Allowance | None) -> None:
        self.plain, self._allowance = function, allowance
        self._compiled: Any = None if allowance else compiler.jit(function)
        self._chances = 2  # the first call may differ from the rest, as by filling a cache

    @property
    def has_given_up(self) -> bool:
        """Whether all further calls will be plain."""
        return self._allowance is not None and (self._allowance.is_spent or not self._chances)

    def __call__(self, *args: Any) -> Any:
        has_run, result = self._try("__call__", *args)
        return result if has_run else self.plain(*args)

    def repeat(self, count: int) -> bool:
        """Make `count` compiled calls, or else stop before one that cannot be, and say False."""
        return self._try("repeat", count)[0]

    def _try(self, method: str, *args: Any) -> tuple[bool, Any]:
        if self._allowance is None:
            return True, getattr(self._compiled, method)(*args)
        mode = current_mode()
        if self.has_given_up or mode.interpreter is not None or mode.transforming:
            return False, None
        if self._compiled is None:
            try:
                compiler.jit(self.plain)
                from ..compiler.tentative import Tentative
            except (ImportError, OSError, compiler.JitError):  # this Python cannot compile
                self._chances = 0
                return False, None
            self._compiled = Tentative(self.plain, self._allowance.spend)
        try:
            return True, getattr(self._compiled, method)(*args)
        except compiler.JitError:
            self._chances -= 1
            return False, None

    def __reduce__(self) -> tuple[Any, ...]:
        return Hastened, (self.plain, self._allowance)
