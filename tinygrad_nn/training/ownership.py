"""Which of a run's parameters each of its optimizers trains.

A model loads by name, but an optimizer that was given no names loads by position. Only the whole
run can show that a position now holds another parameter.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ..autograd.tensor import Tensor
from ..nn import Module
from ..optim import Optimizer


def trained_paths(run: Any) -> dict[str, list[str | None]]:
    """For each optimizer, the path of each of its parameters in the run's models."""
    path_of = {tensor: path for path, tensor in _tensors(run).items()}
    return {
        key: [path_of.get(p) for p in found.parameters()]
        for key, found in _objects(run)
        if isinstance(found, Optimizer) and path_of
    }


def check_order(run: Any, state: Any, trained: Mapping[str, list[str | None]]) -> None:
    """Refuse to give one parameter's state to another. `trained` is from `trained_paths`."""
    tensors, saved = _tensors(run), [key for key, _ in _objects(state)]
    for key, optimizer in _objects(run):
        if not isinstance(optimizer, Optimizer):
            continue
        paths = trained.get(key) or _likely_paths(optimizer, tensors, saved)
        names = [name for group in optimizer.param_groups for name in group.names]
        for i, (p, name, path) in enumerate(
            zip(optimizer.parameters(), names, paths, strict=False)
        ):
            if path not in tensors or tensors[path] is p:
                continue
            if not (name and any(each.startswith(f"{key}/names.{i}=") for each in saved)):
                raise ValueError(
                    f"{key!r} would give the state of {path!r} to another parameter. List its "
                    "parameters in the order that they had when it was saved. An optimizer that "
                    "is made from named_parameters(), then and now, takes any order"
                )


def _likely_paths(
    optimizer: Optimizer, tensors: dict[str, Tensor], saved: list[str]
) -> list[str | None]:
    """With no record, a group that is in its model's order now is taken to have been so then."""
    paths: list[str | None] = []
    for group in optimizer.param_groups:
        members = set(group.params)
        then: dict[Tensor, str] = {}
        for path in saved:
            if tensors.get(path) in members:
                then.setdefault(tensors[path], path)
        now = [p for p in dict.fromkeys(tensors.values()) if p in then]
        is_in_order = [*map(id, now)] == [*map(id, group.params)]
        paths += then.values() if is_in_order else [None] * len(members)
    return paths


def _tensors(run: Any) -> dict[str, Tensor]:
    models = [(key, found) for key, found in _objects(run) if isinstance(found, Module)]
    return {f"{key}/{name}": t for key, model in models for name, t in model._state().items()}


def _objects(run: Any, keys: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    """What nested dicts hold, each under its keys joined by slashes."""
    if isinstance(run, Mapping) and not hasattr(run, "state_dict"):
        for key, value in run.items():
            yield from _objects(value, (*keys, str(key)))
    else:
        yield "/".join(keys), run
