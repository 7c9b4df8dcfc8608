"""A call's arguments: data becomes the program's input, and all the rest is guarded."""

from __future__ import annotations

import itertools
from collections import OrderedDict
from functools import partial
from typing import Any

import numpy as np

from ...autograd import trees
from ...autograd.data import copy_in
from ...autograd.tensor import Tensor
from ...autograd.writes.views import View
from ...transforms.trace import Var
from ..errors import JitError, refusal
from ..origins import Origin, origin_of_class
from .aliases import ViewArguments, own_type, type_test
from .guards import ATOMS, Guard, Guards
from .stand_ins import stand_in
from .state import Depth, StateFinder
from .tracer import Tracer
from .writing import set_node


def _is_numbers(value: Any) -> bool:
    """Whether this is a list of numbers, or of such lists."""
    return (
        type(value) is list
        and len(value) > 0
        and all(isinstance(x, int | float | complex | np.number) or _is_numbers(x) for x in value)
    )


def _is_tree(value: Any) -> bool:
    """Whether this is a container that has nothing to it but its items."""
    kind = type(value)
    if isinstance(value, list):  # the library's is what `model.parameters()` gives
        return kind is list or origin_of_class(kind) is Origin.LIBRARY
    is_named_tuple = isinstance(value, tuple) and hasattr(kind, "_make")
    return is_named_tuple or kind in (tuple, dict, OrderedDict) or is_record(value)


def is_record(value: Any) -> bool:
    """Whether this is a dataclass of data. Any other is an object, whose state is guarded."""
    if isinstance(value, trees.BRANCHES) or not trees.is_branch(value):
        return False
    if not getattr(value, "__dict__", {}).keys() <= trees.items(value).keys():
        return False
    try:
        leaves = trees.leaves(value)
    except RecursionError:  # it holds itself
        return False
    arrays = [x for x in leaves if not isinstance(x, ATOMS) or hasattr(x, "dtype")]
    return bool(arrays) and all(
        isinstance(x, Tensor | np.ndarray | np.generic) and x.dtype.kind in "fciub" for x in arrays
    )


class Arguments:
    """`args` and `kwargs` with tensors for data. A place is an expression such as `args[0]`."""

    def __init__(
        self, args: Any, kwargs: Any, tracer: Tracer, finder: StateFinder, pins_views: bool
    ) -> None:
        self.views = ViewArguments(finder.guards, pins_views)
        self.pinned: dict[int, str] = {}  # the places of views that are passed as they are
        self.arrays: list[tuple[str, Var]] = []
        self.stand_ins: list[Tensor] = []
        self.tensors: list[tuple[str, Tensor]] = []
        self._tracer, self._finder, self._guards = tracer, finder, finder.guards
        self._copies: list[tuple[str, Any, list[Any]]] = []
        self.args = self._replace(args, "args", is_typed=True)
        self.kwargs = self._replace(kwargs, "kwargs", is_typed=True)

    def _replace(self, value: Any, place: str, is_typed: bool = False) -> Any:
        guards, kind = self._guards, own_type(value)
        is_tensor = isinstance(value, Tensor) and not getattr(value, "__dict__", None)
        is_array = not isinstance(value, Tensor | type | str) and hasattr(value, "__array__")
        if not (is_tensor or is_array or _is_tree(value)):
            guards.expect(place, value, place)
            self._finder.follow(value, place, Depth.IDENTITY)
            return value
        if not is_typed:
            guards.add(type_test(guards, place, value), f"the type of {place}")
        if isinstance(value, View) and self.views.are_pinned:
            self._finder.follow(self.views.pin(value, place), place, Depth.LOOSE)
            self.pinned[id(value)] = place
            return value
        if isinstance(value, View):
            value = self.views.stand_in(value, place)
        if is_tensor:
            self._tracer.touch(value)
            self.tensors.append((place, value))
            test = f"{place}.requires_grad is {value.requires_grad}"
            undo = partial(set_node, value, value._node, value.requires_grad)
            guards.all.append(Guard(test, f"requires_grad of {place}", undo, on_calls=False))
            return value
        if is_array or _is_numbers(value):
            return self._stand_in(value, place)
        if isinstance(value, dict):
            keys = guards.name([*value])
            guards.add(f"same_items({place}, {keys})" if value else f"not {place}", place)
            copy = kind({key: self._replace(value[key], self._at(place, key)) for key in value})
        elif not isinstance(value, trees.BRANCHES):
            self._finder.follow(kind, kind.__name__, Depth.LOOSE)
            if hasattr(value, "__dict__"):
                guards.add(f"len({place}.__dict__) == {len(vars(value))}", place)
            names = iter(trees.items(value))
            copy = trees.map_branches(lambda x: self._replace(x, f"{place}.{next(names)}"), value)
        else:
            guards.add(f"len({place}) == {len(value)}", f"the length of {place}")
            items = [self._replace(item, f"{place}[{k}]") for k, item in enumerate(value)]
            copy = getattr(kind, "_make", kind)(items)
        self._copies.append((place, copy, _contents(copy)))
        return copy

    def _at(self, place: str, key: Any) -> str:
        return f"{place}[{repr(key) if type(key) in (str, int) else self._guards.name(key)}]"

    def _stand_in(self, data: Any, place: str) -> Tensor:
        value, var = self._tracer.unknown(copy_in(data))
        self.arrays.append((place, var))
        self.stand_ins.append(stand_in(value, type(data)))
        return self.stand_ins[-1]

    def shapes(self) -> list[Any]:
        """The shape and dtype of each array and tensor."""
        data: list[tuple[str, Any]] = [*self.arrays, *self.tensors]
        return [(x.shape, x.dtype) for _, x in data]

    def check_unchanged(self, line: str | None) -> None:
        """Refuse a change to a list or dict argument, since the function was given a copy."""
        for place, copy, contents in self._copies:
            if [*map(id, _contents(copy))] != [*map(id, contents)]:
                raise JitError(refusal(f"a change to `{place}`", "Return the new values", line))

    def guard_tensors(self, captured: set[int]) -> dict[int, str]:
        """Guard each tensor argument, and give the places of those that may be any tensor.

        A tensor that the function also reaches in another way must be the same one next time.
        """
        guards, places = self._guards, dict[int, str]()
        for place, tensor in self.tensors:
            if id(tensor) in captured:
                guards.add(f"{place} is {guards.name(tensor)}", place)
            elif id(tensor) in places:
                guards.add(f"{place} is {places[id(tensor)]}", place)
            else:
                places[id(tensor)] = place
                _guard_kind(guards, place, self._tracer.cells[id(tensor)].node)
        about = "which arguments are the same tensor"
        if len(places) > 3:
            ids = ", ".join(f"id({place})" for place in places.values())
            guards.add(f"len({{{ids}}}) == {len(places)}", about)
        for first, second in itertools.combinations(places.values() if len(places) <= 3 else (), 2):
            guards.add(f"{first} is not {second}", about)
        for place in places.values() if captured else ():
            guards.add(f"id({place}) not in {guards.name(captured)}", about)
        self.views.guard(self._tracer.written, places)
        return places


def _guard_kind(guards: Guards, place: str, node: Any) -> None:
    test = f"{place}._node is None"
    if node is not None:
        kind = (node.requires_grad, bool(node.parents))
        test = f"({place}._node.requires_grad, bool({place}._node.parents)) == {kind}"
    guards.add(test, f"requires_grad of {place}")


def _contents(container: Any) -> list[Any]:
    if isinstance(container, list | tuple):
        return [*container]
    return [*trees.items(container), *trees.items(container).values()]
