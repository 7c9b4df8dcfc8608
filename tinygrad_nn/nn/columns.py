"""The names of the columns that a model was trained on, so that later tables can be matched."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

Module: TypeAlias = Any  # `module.py` is built on this file
_ATTRIBUTE = "_trained_columns"  # one string, which a search for parameters passes over at once


class Columns(NamedTuple):
    """The names in the inputs and in the targets. Arrays have none."""

    x: tuple[str, ...] = ()
    y: tuple[str, ...] = ()

    @staticmethod
    def of(model: Module) -> Columns:
        """Those that the model has been trained on."""
        return Columns(*map(tuple, json.loads(getattr(model, _ATTRIBUTE, "[]"))))

    def after_training(self, x: Any, y: Any) -> Columns:
        """Those of a model that is trained further on `x` and `y`."""
        return Columns(_adopted(self.x, _names(x)), _adopted(self.y, _names(y)))

    def keep_with(self, model: Module) -> None:
        """Leave them on the model, so that its copies and pickles have them too."""
        if self != Columns.of(model):
            setattr(model, _ATTRIBUTE, json.dumps(self))


class NamedState(dict[str, Any]):
    """A model's state dict that also has, outside its entries, the columns that go with it."""

    columns = Columns()


def with_columns(state: Mapping[str, Any], columns: Columns) -> NamedState:
    """A copy of `state` that takes these columns to the model that loads it."""
    named = NamedState(state)
    named.columns = columns
    return named


def order(table: Any, wanted: tuple[str, ...], name: str) -> list[int] | None:
    """Where `table` has each of the `wanted` columns, unless it is to be read as it stands."""
    given = _names(table)
    if given == wanted or len(wanted) < 2 or not given:
        return None
    places = {column: place for place, column in enumerate(given)}
    if places.keys() == set(wanted) and len(places) == len(given) == len(wanted):
        return [places[column] for column in wanted]
    if _are_positions(given) or _are_positions(wanted):
        return None
    raise ValueError(
        f"{name} has the columns {list(given)!r:.200}, but the model is trained on "
        f"{list(wanted)!r:.200}. Give those, or pass .to_numpy() to pair them by position"
    )


def _names(table: Any) -> tuple[str, ...]:
    return tuple(map(str, getattr(table, "columns", ())))


def _are_positions(names: tuple[str, ...]) -> bool:
    return names == tuple(map(str, range(len(names))))


def _adopted(known: tuple[str, ...], given: tuple[str, ...]) -> tuple[str, ...]:
    """A model may be trained on new features, but a column that it knows may not move."""
    if len(given) != len(known):
        return given or known
    moved = {new for old, new in zip(known, given, strict=True) if old != new}
    return given if moved.isdisjoint(known) else known
