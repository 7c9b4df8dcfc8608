"""Running a user's model and loss so that the run cannot tell."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..autograd.graph import Node
from ..autograd.interpreter import Interpreter
from ..autograd.modes import changed_mode
from ..autograd.safety.weak_undo import WeakSnapshot
from ..autograd.tensor import Tensor
from ..autograd.writes import views
from ..nn import Module
from ..nn.hidden import allowing_hidden
from .models import evaluating
from .reach import Reach


class _Undo(Interpreter):
    """Remembers each tensor as it was. Under it, compiled functions run as plain Python."""

    inspects = True

    def __init__(self, before: WeakSnapshot) -> None:
        self.before = before

    def overwriting(self, tensor: Tensor) -> None:
        super().overwriting(tensor)
        if (owner := views.owner(tensor)) is not None:
            self.before.note(owner)

    def touch_grad(self, node: Node, reading: bool) -> None:
        super().touch_grad(node, reading)
        self.before.keep_grad(node)


@contextmanager
def undisturbed(model: Module, *others: Any) -> Iterator[tuple[WeakSnapshot, Reach]]:
    """After a block, tensors are as they were, and so is what `model` and `others` can reach."""
    with allowing_hidden():
        before = WeakSnapshot(model.parameters() + model.buffers())
    reach = Reach([*model.modules(), *others])
    try:
        with _Undo(before).running():
            yield before, reach
    finally:
        before.restore()
        reach.restore()


@contextmanager
def measuring(model: Module, *others: Any) -> Iterator[WeakSnapshot]:
    """For a film: undisturbed, in eval mode, and whatever modes the run itself is in."""
    with (
        changed_mode(interpreter=None, recording=True),  # as under tn.detect_anomaly() or no_grad
        undisturbed(model, *others) as (before, reach),
        evaluating(model),
        np.errstate(all="ignore"),
    ):
        yield before
        if (iterator := reach.advanced()) is not None:
            raise cannot_film(f"takes items from an iterator ({type(iterator).__name__})")


def cannot_film(habit: str) -> RuntimeError:
    """The error for a model or a loss that has state which cannot be put back."""
    return RuntimeError(
        f"in eval mode, the model or the loss {habit}. A film cannot undo that, so it could change "
        "the run. Do it only `if self.training`, or keep the state in a number, a list, an "
        "nn.Buffer or a NumPy generator"
    )
