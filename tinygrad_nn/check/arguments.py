"""Finding, among a function's arguments, the ones to differentiate."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..autograd import trees
from ..autograd.tensor import Tensor, as_tensor
from ..autograd.writes.assignment import State
from ..autograd.writes.views import View
from ..nn.rows import Row
from ..transforms.lists import FromList


def is_model(candidate: Any) -> bool:
    """Whether this is something with parameters, such as an `nn.Module`."""
    return hasattr(candidate, "named_parameters")


def _is_numbers(tree: Any) -> bool:
    return type(tree) is list and all(
        _is_numbers(item) or isinstance(item, int | float | complex | np.number) for item in tree
    )


def _is_data(candidate: Any) -> bool:
    if isinstance(candidate, Tensor | int | float | complex) or _is_numbers(candidate):
        return True
    return hasattr(candidate, "__array__") and np.asarray(candidate).dtype.kind not in "US"


def _names(function: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = inspect.signature(getattr(function, "forward", function)).parameters.values()
    except (TypeError, ValueError):  # written in C
        return [f"input {k}" for k in range(count)]
    named = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return [named[k] if k < len(named) else f"input {k}" for k in range(count)]


class Arguments:
    """The arguments to call `function` with, and the tensors in them that are to vary.

    Those are all the floating-point data and all the parameters of models. If there are none,
    integers take their place, so that `gradcheck(f, 3)` works.
    """

    def __init__(self, function: Callable[..., Any], given: Sequence[Any]) -> None:
        self.variables: dict[str, Tensor] = {}
        self._lists: set[int] = set()
        for self._kinds in ("fc", "iu"):
            self.integers: list[str] = []
            self._passed: set[int] = set()
            owner = getattr(function, "__self__", function)  # `model.forward` as well as `model`
            if is_model(owner):
                self._add_parameters(owner, "")
            self.values = list(map(self._prepare, given, _names(function, len(given))))
            if self.variables:
                return
        raise ValueError(
            "gradcheck has nothing to differentiate. After the function, pass its inputs: "
            "numbers, arrays or tensors that are not empty, or a model"
        )

    def given(self) -> Any:
        """The arguments for one call. As under `tn.grad`, the function may write to them."""
        varying = {id(x) for x in self.variables.values() if not isinstance(x, State)}

        def own(leaf: Any) -> Any:
            if id(leaf) not in varying:
                return leaf
            copy = leaf.copy()
            copy.__class__ = FromList if id(leaf) in self._lists else Tensor
            return copy

        return trees.map_leaves(own, self.values)

    def _prepare(self, argument: Any, name: str) -> Any:
        if is_model(argument):
            self._add_parameters(argument, f"{name}.")
        elif _is_data(argument):
            return self._prepare_data(argument, name)
        elif trees.is_branch(argument):
            form = "{}[{!r}]" if isinstance(argument, trees.BRANCHES) else "{}.{}"
            names = (form.format(name, key) for key in trees.items(argument))
            return trees.map_branches(lambda item: self._prepare(item, next(names)), argument)
        return argument

    def _prepare_data(self, argument: Any, name: str) -> Any:
        tensor = as_tensor(argument)
        if tensor.dtype.kind not in self._kinds:
            if tensor.dtype.kind != "b":
                self.integers.append(name)
            return argument
        if id(tensor) in self._passed or isinstance(tensor, View):  # each is varied on its own
            tensor = Tensor(
                tensor.numpy(), name=None if id(tensor) in self._passed else tensor.name
            )
        if type(argument) is list:
            self._lists.add(id(tensor))
        self._passed.add(id(tensor))
        self._add(tensor.name or name, tensor)
        return tensor

    def _add_parameters(self, model: Any, prefix: str) -> None:
        for name, parameter in model.named_parameters():
            # A layer's neuron reads its row of the layer's parameter afresh on each call.
            self._add(prefix + name, parameter._whole if isinstance(parameter, Row) else parameter)

    def _add(self, name: str, tensor: Tensor) -> None:
        if tensor.size and all(tensor is not known for known in self.variables.values()):
            while name in self.variables:
                name += "'"
            self.variables[name] = tensor
