"""Running a model for a picture, without disturbing it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..nn.module import Module, keeping_modes


@contextmanager
def evaluating(model: Any) -> Iterator[None]:
    """Switch off dropout and running statistics until the block ends."""
    modules = model.modules() if isinstance(model, Module) else []
    with keeping_modes(modules):
        for module in modules:
            module.training = False
        yield


def activation_name(activation: Any) -> str:
    """What to call an activation that was given as a name, a function, a module or None."""
    if activation is None or isinstance(activation, str):
        return activation or "identity"
    name = getattr(activation, "__name__", type(activation).__name__)
    return "φ" if name in ("<lambda>", "partial") else name
