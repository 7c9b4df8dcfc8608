"""A compiled call whose derivatives are compiled calls too, and so nest and batch to any order.

Each runs the function again, on the tensors as the call found them. So this serves only a function
that draws nothing and writes nothing.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...autograd import trees
from ...autograd.op import Array
from ...autograd.tensor import Tensor, as_tensor, wrap
from ...autograd.writes.private import privately
from ...transforms import forward
from ...transforms.calls import Call
from ...transforms.control import bundles
from ...transforms.control.watching import Found
from ..capture.arguments import is_record
from ..capture.pullbacks import outputs_in
from ..capture.stand_ins import ArrayArgument

Function = Callable[..., Any]
Places = Sequence[tuple[int, bool]]


def kept(argument: Any) -> Any:
    """An argument in a form that later writes do not reach."""
    kind = type(argument)
    if kind is tuple or kind is np.ndarray:
        return tuple(map(kept, argument)) if kind is tuple else argument.copy()
    if isinstance(argument, Tensor):
        is_plain = kind is Tensor or not getattr(argument, "__dict__", None)
        return wrap(argument._value, argument._node) if is_plain else argument
    if _holds_arguments(argument):
        return trees.map_branches(kept, argument)
    is_array = hasattr(argument, "__array__") and not isinstance(argument, type)
    return copy.copy(argument) if is_array else argument


def _holds_arguments(argument: Any) -> bool:
    return isinstance(argument, trees.BRANCHES) or is_record(argument)


def tensors_in(argument: Any) -> list[Tensor]:
    """The tensors that the caller gave, in a traced call too."""
    if isinstance(argument, Tensor):
        return [] if isinstance(argument, ArrayArgument) else [argument]
    parts = trees.items(argument).values() if _holds_arguments(argument) else ()
    return [tensor for part in parts for tensor in tensors_in(part)]


class _Inputs:
    """Tensors that a function reads where they are, as a model does its parameters."""

    def __init__(self, tensors: list[Tensor]) -> None:
        self.parameters = tensors.copy
        self.named_parameters = lambda: enumerate(tensors)


def _derivative(
    function: Function,
    captured: list[Tensor],
    is_forward: bool,
    arguments: tuple[Any, Any],
    inputs: Sequence[int],
    outputs: Places,
    seeds: Sequence[Tensor],
) -> list[Tensor]:
    """One pass through a call. `inputs` count the tensors in `arguments`, and then the others."""
    tensors, (args, kwargs) = [*tensors_in(arguments), *captured], arguments
    chosen = _Inputs([tensors[k] for k in inputs])
    made = Call(lambda _: outputs_in(function(*args, **kwargs), outputs), [chosen])
    return forward.push(made, seeds) if is_forward else made.pull(seeds)


def derivatives_of(function: Function, captured: list[Tensor], jit: Function) -> Function:
    """`_derivative`, compiled for a function that reads these tensors beside its arguments."""
    return jit(functools.partial(_derivative, function, captured))  # type: ignore[no-any-return]


class Repeatable:
    """One call, whose Python state is still what it was. `parents` are the nodes that it read."""

    def __init__(
        self,
        derivatives: Function,
        arguments: tuple[Any, Any],
        captured: list[Found],
        parents: Sequence[Any],
        outputs: Places,
    ) -> None:
        self._derivatives, self._outputs = derivatives, outputs
        self._arguments, self._captured = arguments, captured
        nodes = {id(tensor): node for tensor, _, node in captured}
        positions = {node: k for k, node in enumerate(parents)}
        found = {
            id(tensor): (number, positions[node])
            for number, tensor in enumerate([*tensors_in(arguments), *(x.tensor for x in captured)])
            if (node := nodes.get(id(tensor), tensor._node)) in positions
        }
        self._inputs = dict(found.values())  # each tensor's parent: several may have the same

    def pull(self, given: bundles.Parcel) -> dict[int, Array]:
        outputs = tuple(self._outputs[k] for k in given.results)
        grads = self._pass(False, tuple(self._inputs), outputs, given.results.values())
        totals: dict[int, Array] = {}
        for position, g in zip(self._inputs.values(), grads, strict=True):
            totals[position] = totals[position] + g if position in totals else g
        return totals

    def push(self, moved: dict[int, Array]) -> bundles.Parcel:
        seeds = {number: moved[k] for number, k in self._inputs.items() if k in moved}
        changes = self._pass(True, tuple(seeds), tuple(self._outputs), seeds.values())
        return bundles.Parcel(dict(enumerate(changes)))

    def _pass(self, is_forward: bool, inputs: Any, outputs: Places, seeds: Any) -> list[Array]:
        changed = [found for found in self._captured if found.has_changed]

        def run() -> Any:
            for found in changed:
                found.restore()
            given = tuple(kept(as_tensor(seed)) for seed in seeds)
            return self._derivatives(is_forward, self._arguments, inputs, outputs, given)

        results = privately((found.tensor for found in changed), run)
        on_tensors = any(isinstance(seed, Tensor) for seed in seeds)
        return [x if on_tensors else x._value for x in results]
