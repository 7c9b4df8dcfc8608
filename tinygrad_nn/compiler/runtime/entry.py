"""The way into a program: one generated function checks the guards, runs, and builds the result.

State is overwritten where it lies. An array that something else can see, or that is not laid out
as the program wants, is first swapped for a copy.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...autograd import ops
from ...autograd.data import copy_in
from ...autograd.tensor import Tensor
from ...autograd.writes.leaves import stored_value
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


def entry(interface: Interface, program: Program, function: Any) -> Callable[..., Any]:
    """The function `enter(args, kwargs, mode, repeats)`."""
    guards, sources = interface.guards, interface.sources
    arrays = []
    for call_array, (owner, attribute, _) in zip(program.call_arrays, sources, strict=True):
        shape, dtype = call_array.var.shape, canonical(call_array.var.dtype)
        if owner is None:  # a result; one with no axes leaves its array as a NumPy scalar
            fresh = f"empty({shape}, {guards.name(dtype)})"
            arrays.append(fresh if shape else guards.name(np.empty((), dtype)))
        elif (
            attribute == "grad" and call_array.after is None
        ):  # it may have been wrapped in a tensor
            arrays.append(f"{guards.name(stored_value)}({owner})")
        else:
            arrays.append(f"{owner}.{attribute}" if attribute else owner)
    text = _TEMPLATE.format(
        tests="\n and ".join(dict.fromkeys(guard.test for guard in guards.all if guard.on_calls)),
        arrays=", ".join(arrays),
        is_simple=not (program.has_calls or program.draws),
        owners="".join(f"{source.owner}, " for source in sources),
        reset="program.progress[0] = 0" if interface.writes else "",
        writes="; ".join(interface.writes) or "pass",
        begin="call = begin(args, kwargs)" if interface.pullback else "",
        result=f"call.finish({interface.result})" if interface.pullback else interface.result,
    )
    finish = _SlowPath(program, sources).finish
    namespace = {**guards.namespace, "MISSED": Outcome.MISSED}
    namespace.update(empty=np.empty, program=program, run=program.run, finish=finish)
    if interface.pullback:
        namespace["begin"] = Differentiable(function, interface, bool(program.draws)).begin
    exec(compile(text, "<tn.jit>", "exec"), namespace)
    return namespace.pop("enter")  # type: ignore[no-any-return]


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
