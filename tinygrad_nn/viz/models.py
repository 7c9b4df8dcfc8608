"""Running a model for a picture, without disturbing it."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from ..nn import module


def evaluating(model: Any) -> AbstractContextManager[None]:
    """Switch off dropout and running statistics until the block ends."""
    found = module.module_behind(model)
    return nullcontext() if found is None else module.evaluating(found)


def activation_name(activation: Any) -> str:
    """What to call an activation that was given as a name, a function, a module or None."""
    if activation is None or isinstance(activation, str):
        return activation or "identity"
    name = getattr(activation, "__name__", type(activation).__name__)
    return "φ" if name in ("<lambda>", "partial") else name
