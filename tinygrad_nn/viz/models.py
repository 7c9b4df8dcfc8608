"""What a picture needs to know of a model: its mode, its columns and its functions' names."""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from types import SimpleNamespace
from typing import Any

from ..autograd.tensor import Tensor
from ..nn import functional as F
from ..nn import module
from ..nn.activations import FunctionModule
from ..nn.columns import order


def evaluating(model: Any) -> AbstractContextManager[None]:
    """Switch off dropout and running statistics until the block ends."""
    found = module.module_behind(model)
    return nullcontext() if found is None else module.evaluating(found)


def in_order(data: Any, known: tuple[str, ...], name: str) -> Any:
    """A table, or a Series that is one row, with its columns as `known` to a trained model."""
    is_row = hasattr(data, "iloc") and data.ndim == 1
    places = order(SimpleNamespace(columns=data.index) if is_row else data, known, name)
    if places is None:
        return data
    return data.iloc[places] if is_row else getattr(data, "iloc", data)[:, places]


def activation_name(activation: Any) -> str:
    """What to call an activation that was given as a name, a function, a module or None."""
    if activation is None or isinstance(activation, str):
        return activation or "identity"
    name = getattr(activation, "__name__", type(activation).__name__)
    return "φ" if name in ("<lambda>", "partial") else name


def which(given: Any, names: Iterable[str]) -> str | None:
    """The one of `names` in `nn.functional` that `given` computes, with its default settings.

    It goes by what the function is, since a user's own may be called anything.
    """
    if getattr(type(given), "forward", None) is FunctionModule.forward:
        settings, given = given._keywords(), type(given).function
        defaults = inspect.signature(given).parameters
        for key, value in settings.items():
            if not isinstance(value, str | float | int | None) or value != defaults[key].default:
                return None
    for name in names:
        if given is getattr(F, name) or given is getattr(Tensor, name, name):
            return name
    return None
