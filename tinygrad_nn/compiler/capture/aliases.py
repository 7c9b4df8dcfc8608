"""Views that cross the edge of a compiled call, as arguments or as results.

An argument that is a view is taken for its values alone, so that every batch `x[i : i + n]` runs
one program. That is right unless the call writes to the view, or to the tensor behind it. Such a
call is traced again with the view itself, and its program serves only that part of that tensor.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Any

from ...autograd import trees
from ...autograd.tensor import Tensor, wrap
from ...autograd.writes import drafts, private, views
from ...autograd.writes.views import View
from .guards import Guards


class SharedElementsError(Exception):
    """The call wrote to elements that an argument shows, so a stand-in did not serve."""


class ViewArguments:
    """The arguments that are views. If `are_pinned`, they go to the function as they are."""

    def __init__(self, guards: Guards, are_pinned: bool) -> None:
        self._guards, self.are_pinned = guards, are_pinned
        self._stand_ins: dict[int, tuple[View, Tensor]] = {}
        self._places: list[tuple[str, View]] = []

    def stand_in(self, view: View, place: str) -> Tensor:
        """A plain tensor with the view's value."""
        self._places.append((place, view))
        return self._stand_ins.setdefault(id(view), (view, wrap(view._value, view._node)))[1]

    def originals(self) -> dict[int, Tensor]:
        """The views, by the ids of their stand-ins."""
        return {id(stand_in): view for view, stand_in in self._stand_ins.values()}

    def pin(self, view: View, place: str) -> Tensor:
        """Guard that an argument shows the same elements next time, and give their owner."""
        root, steps = views.origin(view)
        name = self._guards.name
        test = f"{name(_shows)}({place}, {name(root)}, {name(steps)}, {view._source.is_constant})"
        self._guards.add(f"({place} is {name(view)} or {test})", f"the elements that {place} shows")
        return root

    def check(self, written: set[int]) -> None:
        """Raise if a stand-in, or the tensor behind one, is among the `written`."""
        for view, stand_in in self._stand_ins.values():
            if id(stand_in) in written or id(view._source.root) in written:
                raise SharedElementsError

    def guard(self, written: set[int], places: dict[int, str]) -> None:
        """Guard that no later view is of a tensor that the program writes to."""
        fixed = written - places.keys()
        for place, _ in self._places:
            about = f"the tensor that {place} is a view of"
            if fixed:
                self._guards.add(
                    f"id({place}._source.root) not in {self._guards.name(fixed)}", about
                )
            for key in written & places.keys():
                self._guards.add(f"{place}._source.root is not {places[key]}", about)


def _shows(view: View, root: Tensor, steps: list[Any], is_constant: bool) -> bool:
    source = view._source
    is_alike = source.root is root and source.is_constant == is_constant
    return is_alike and views.same_steps(source.steps(), steps)


def own_type(value: Any) -> type:
    """The class of a value, even of a tensor that has a draft, or that a transform is using."""
    drafts.finish(value)
    return private.lasting_type(value)


def type_test(guards: Guards, place: str, value: Any) -> str:
    """An expression for whether `place` still has the class of `value`."""
    kind = guards.name(own_type(value))
    test, slower = f"type({place}) is {kind}", f"{guards.name(own_type)}({place}) is {kind}"
    return f"({test} or {slower})" if isinstance(value, Tensor) else test


def live_views(result: Any, is_older: Callable[[Any], bool]) -> set[int]:
    """The views in a result whose root can be reached in another way too, by their ids."""
    tensors = {id(leaf): leaf for leaf in trees.leaves(result) if isinstance(leaf, Tensor)}
    roots = {key: views.origin(tensor)[0] for key, tensor in tensors.items()}
    ways = Counter(map(id, roots.values()))
    return {
        key
        for key, root in roots.items()
        if isinstance(tensors[key], View) and (is_older(root) or ways[id(root)] > 1)
    }


def view_again(base: Tensor, is_constant: bool, steps: list[Any]) -> Tensor:
    """The view that some steps lead to. `base` may be a view itself."""
    root, earlier = views.origin(base)
    path: views.Path = None
    for op, settings in earlier + steps:
        path = path, op, settings
    was_constant = isinstance(base, View) and base._source.is_constant
    return views.viewing(views.Source(root, path, is_constant or was_constant))
