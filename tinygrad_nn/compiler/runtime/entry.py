"""The way into a program: one generated function checks the guards, runs, and builds the result.

State is overwritten where it lies. An array that something else can see, or that is not laid out
as the program wants, is first swapped for a copy.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ...autograd import ops
from ...autograd.data import copy_in
from ...autograd.tensor import Tensor
from ...autograd.writes.leaves import stored_value
from ...transforms.trace import CallArray
from ..capture.guards import Guards
from ..capture.recording import Interface, Source
from ..passes.memory import aligned_array
from .graphs import Differentiable
from .program import Program, canonical, is_overwritten


class Outcome(enum.Enum):
    """What an entry returns in place of a result. The step that failed has changed nothing."""

    MISSED = enum.auto()  # the program is for another kind of call
    FAILED = enum.auto()  # a check on values failed


_TEMPLATE = """
def enter(args, kwargs, mode, repeats):
    try:
        if not ({tests}):
            return MISSED
    except Exception:
        return MISSED
    arrays = [{arrays}]
    {begin}
    {reset}
    try:
        status = run(arrays) if repeats == 1 and {is_simple} else None
        if status != 0 and (outcome := finish(arrays, ({owners}), repeats, status)):
            if program.repeats_done:
                {writes}
            return outcome
        {writes}
    except BaseException:  # such as Ctrl-C, which must not part a step from its writes
        if program.repeats_done:
            {writes}
        raise
    return {result}
"""


class Entry:
    """The Python round a program. `function` gives `enter(args, kwargs, mode, repeats)`."""

    def __init__(self, interface: Interface, program: Program, function: Any, jit: Any) -> None:
        guards, self.program = interface.guards, program
        self.sources, self.result = interface.sources, interface.result
        self.tests = list(dict.fromkeys(guard.test for guard in guards.all if guard.on_calls))
        self.arrays = list(map(partial(_array, guards), program.call_arrays, self.sources))
        self.writes, self._has_graph = interface.writes, interface.pullback is not None
        self._is_simple = not (program.has_calls or program.draws)
        self.is_one_native_call = self._is_simple and not (program.has_loops or self._has_graph)
        self.lone_result, self.has_lost_graph = interface.lone_result, interface.has_lost_graph
        self.namespace = {**guards.namespace, "MISSED": Outcome.MISSED, "empty": np.empty}
        finish = _SlowPath(program, self.sources).finish
        self.namespace.update(program=program, run=program.run, finish=finish)
        if self._has_graph:
            shared = Differentiable(function, interface, bool(program.draws), jit)
            self.namespace["begin"] = shared.begin

    def name(self, value: Any) -> str:
        """An expression for this very object."""
        self.namespace[name := f"_at{id(value)}"] = value
        return name

    def define(self, text: str) -> Callable[..., Any]:
        made: dict[str, Callable[..., Any]] = {}
        exec(compile(text, "<tn.jit>", "exec"), self.namespace, made)
        return made.popitem()[1]

    def function(self, tests: Sequence[str]) -> Callable[..., Any]:
        """The way in, for a call that passes these tests."""
        text = _TEMPLATE.format(
            tests="\n and ".join(tests),
            arrays=", ".join(self.arrays),
            is_simple=self._is_simple,
            owners="".join(f"{source.owner}, " for source in self.sources),
            reset="program.progress[0] = 0" if self.writes else "",
            writes="; ".join(self.writes) or "pass",
            begin="call = begin(args, kwargs)" if self._has_graph else "",
            result=f"call.finish({self.result})" if self._has_graph else self.result,
        )
        return self.define(text)


def _array(guards: Guards, call_array: CallArray, source: Source) -> str:
    """An expression for one of a call's arrays."""
    shape, dtype = call_array.var.shape, canonical(call_array.var.dtype)
    owner, attribute, _ = source
    if owner is None:  # a result; one with no axes leaves its array as a NumPy scalar
        return (
            f"empty({shape}, {guards.name(dtype)})" if shape else guards.name(np.empty((), dtype))
        )
    if attribute == "grad" and call_array.after is None:  # it may have been wrapped in a tensor
        return f"{guards.name(stored_value)}({owner})"
    return f"{owner}.{attribute}" if attribute else owner


class _SlowPath:
    def __init__(self, program: Program, sources: Sequence[Source]) -> None:
        self._program = program
        self._attributes = [source.attribute for source in sources]

    def finish(
        self, arrays: list[Any], owners: Sequence[Any], repeats: int, status: int | None
    ) -> Outcome | None:
        """Carry on from a status other than 0, or from the start."""
        program, position, new_grads = self._program, 0, list[int]()
        generator = ops.generator().bit_generator
        first_draw = generator.state if program.draws else None
        program.progress[0] = 0
        try:
            if status is None:
                status = program.resume(arrays, 0, repeats)
            while status:
                if status < 0:
                    if not self._make_fit(arrays, ~status, owners[~status], new_grads):
                        break
                elif (position := program.serve(status) or 0) == 0:
                    break
                status = program.resume(arrays, position, repeats)
            if status or new_grads:
                self._settle(arrays, owners, new_grads, first_draw if status else None)
        except BaseException:  # such as Ctrl-C, even in the middle of settling
            self._settle(arrays, owners, new_grads, first_draw)
            raise
        finally:
            program.tapes.release()
        return None if not status else Outcome.MISSED if status < 0 else Outcome.FAILED

    def _settle(
        self, arrays: list[Any], owners: Sequence[Any], new_grads: list[int], first_draw: Any
    ) -> None:
        """Leave the gradients, and the generator, as the steps that did succeed would."""
        done = self._program.repeats_done
        if first_draw is not None:
            ops.generator().bit_generator.state = first_draw
            for op, settings, _ in self._program.draws * done:
                op.forward(*settings)
        for number in new_grads if done else ():
            owners[number].grad = arrays[number]

    def _make_fit(self, arrays: list[Any], number: int, owner: Any, new_grads: list[int]) -> bool:
        """Swap an array that the runtime refused for one that it takes, if the values suit."""
        call_array, attribute = self._program.call_arrays[number], self._attributes[number]
        shape, dtype = call_array.var.shape, canonical(call_array.var.dtype)
        if call_array.before is None:
            arrays[number] = aligned_array(shape, dtype)
            new_grads.append(number)  # its node is given it only if a step succeeds
            return True
        value = arrays[number]
        if getattr(value, "shape", shape) != shape:
            return False
        try:
            value = value._value if isinstance(value, Tensor) else value
            value = value if attribute else copy_in(value)
        except (TypeError, ValueError):
            return False  # tracing it will say what is wrong
        if value.shape != shape or value.dtype != dtype:
            return False
        if is_overwritten(call_array):
            arrays[number] = aligned_array(shape, dtype)
            arrays[number][...] = value
        else:
            arrays[number] = np.require(value, dtype, ["C", "A", "E"]).view(dtype)
        if attribute == "_value" or is_overwritten(call_array):
            setattr(owner, attribute, arrays[number])
        return True
