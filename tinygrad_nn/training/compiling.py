"""When `fit`, `predict`, `evaluate`, `Objective` and the estimators compile.

The rule counts calls and elements, and never reads a clock, so a seed gives one run.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Literal, TypeAlias

from .. import compiler
from ..autograd.modes import current_mode
from ..autograd.tensor import Tensor

Jit: TypeAlias = bool | Literal["auto"]

_STEPS = 1000  # of a small net; running fewer eagerly takes less time than compiling does
_FEWEST_STEPS = 50  # of a large one
_ELEMENTS = 2**15  # NumPy's passes over this many cost about as much as a small step's Python
_FORWARDS = 2  # passes with no gradient that gain as much as one step
_FREE_PROGRAMS = 2  # for each function
_SPARE_PROGRAMS = 3
_VAIN_EPOCHS = 16


def calls_to_repay(jit: Jit, elements: int, with_gradient: bool = True) -> float:
    """From how many calls a job is compiled, if each reads this many inputs and weights."""
    if jit not in (True, False, "auto"):
        raise ValueError(f"jit is True, False or 'auto', not {jit!r:.60}")
    if jit != "auto":
        return 0 if jit else math.inf
    steps = max(_STEPS // (1 + elements // _ELEMENTS), _FEWEST_STEPS)
    return steps if with_gradient else steps * _FORWARDS


class Allowance:
    """Which of a job's functions may be compiled, and how often, as when a callback changes them.

    A resumed run traces again what the whole run has traced already, and must still choose as that
    does. So what counts is how many different programs there have been. Each `price` steps earn
    one more. Once the allowance is spent, the job runs eagerly for good.
    """

    def __init__(self) -> None:
        self.step: int | None = None  # of a run, counting those in its history
        self.per_epoch, self.price = 1, math.inf
        self.other_jobs = 0  # that the run has been compiled for
        self._first_epoch = math.inf  # in which this process traced
        self.load_state_dict({})

    def state_dict(self) -> dict[str, Any]:
        """What a resumed run needs in order to choose as this one will."""
        programs, given_up = copy.deepcopy(self._programs), sorted(self.given_up)
        state = {"programs": programs, "given_up": given_up, "streak": self._streak}
        return state if programs or given_up else {}

    def load_state_dict(self, state: Mapping[str, Any], is_spent: bool = False) -> None:
        """Carry on from a `state_dict()`."""
        self.is_spent = is_spent
        self.given_up: set[str] = set(state.get("given_up", ()))
        self._programs = {name: [*seen] for name, seen in state.get("programs", {}).items()}
        self._streak = state.get("streak", (0, -2, False))

    def give_up(self, name: str) -> None:
        """Run the function of this name eagerly from now on."""
        self.given_up.add(name)

    def admits(self, name: str, program: int) -> bool:
        """Whether the function of this name may have the program with this fingerprint."""
        epoch, seen = (self.step or 0) // self.per_epoch, self._programs.setdefault(name, [])
        self._first_epoch = min(self._first_epoch, epoch)
        if self.step is None or program not in seen:
            seen.append(program)
        elif self.per_epoch < self.price:
            self._note_vain_trace(epoch)
        extra = sum(max(len(each) - _FREE_PROGRAMS, 0) for each in self._programs.values())
        earned = epoch * self.per_epoch // self.price
        self.is_spent |= extra + self.other_jobs > _SPARE_PROGRAMS + earned
        return not self.is_spent

    def _note_vain_trace(self, epoch: int) -> None:
        """A program may have to be traced again in every epoch, as for a tensor that is replaced.

        Resuming after every epoch looks the same, until some epoch is not a process's first.
        """
        first, last, is_certain = self._streak
        if epoch > last + 1:
            first, is_certain = epoch, False
        is_certain |= epoch > self._first_epoch
        self._streak = first, epoch, is_certain
        self.is_spent |= is_certain and epoch - first >= _VAIN_EPOCHS


class Hastened:
    """A function that is compiled at its first call, as by `tn.jit` if there is no `allowance`.

    With one, it runs as plain Python, and says nothing, if it cannot be compiled or has effects.
    The allowance knows it by its `name`. `state` lists the tensors that it changes.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        allowance: Allowance | None,
        name: str = "",
        state: Callable[[], list[Tensor]] = list,
    ) -> None:
        self.plain, self._allowance, self._name, self._state = function, allowance, name, state
        self._compiled: Any = None if allowance else self._compile()
        self._host_can_compile = True

    @property
    def has_given_up(self) -> bool:
        """Whether all further calls will be plain."""
        if (allowance := self._allowance) is None:
            return False
        return allowance.is_spent or self._name in allowance.given_up or not self._host_can_compile

    def __call__(self, *args: Any) -> Any:
        has_run, result = self._try("__call__", *args)
        return result if has_run else self.plain(*args)

    def repeat(self, count: int) -> bool:
        """Make `count` calls, or else stop on giving up, and say False."""
        return self._try("repeat", count)[0] and not self.has_given_up

    def _compile(self) -> Any:
        compiler.jit(self.plain)  # which says so if this Python cannot compile
        from ..compiler.repeatable import Repeatable, Tentative

        if self._allowance is None:
            return Repeatable(self.plain, self._state)
        admits = partial(self._allowance.admits, self._name)
        give_up = partial(self._allowance.give_up, self._name)
        return Tentative(self.plain, self._state, admits, give_up)

    def _try(self, method: str, *args: Any) -> tuple[bool, Any]:
        if self._allowance is None:
            return True, getattr(self._compiled, method)(*args)
        mode = current_mode()
        if self.has_given_up or mode.interpreter is not None or mode.transforming:
            return False, None
        try:
            self._compiled = self._compiled or self._compile()
        except (ImportError, OSError, compiler.JitError):
            self._host_can_compile = False
            return False, None
        try:
            return True, getattr(self._compiled, method)(*args)
        except compiler.JitError:
            self._allowance.give_up(self._name)
            return False, None

    def __reduce__(self) -> tuple[Any, ...]:
        return Hastened, (self.plain, self._allowance, self._name, self._state)
