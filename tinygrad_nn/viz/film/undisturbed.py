"""Running a user's model and loss so that the run cannot tell."""

from __future__ import annotations

import copy
import random
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from ...autograd.graph import Node
from ...autograd.interpreter import Interpreter
from ...autograd.modes import changed_mode
from ...autograd.safety.undo import Snapshot
from ...autograd.tensor import Tensor
from ...autograd.writes import views
from ...nn import Module
from ..models import evaluating


class _Undo(Interpreter):
    """Remembers each tensor as it was. Under it, compiled functions run as plain Python."""

    inspects = True

    def __init__(self, before: Snapshot) -> None:
        self.before = before

    def overwriting(self, tensor: Tensor) -> None:
        if (owner := views.owner(tensor)) is not None:
            self.before.keep(owner)

    def touch_grad(self, node: Node, reading: bool) -> None:
        self.before.keep_grad(node)


@contextmanager
def undisturbed(model: Module, *others: Any) -> Iterator[None]:
    """Eval mode for a block, after which tensors, generators and attributes are as they were.

    The attributes are those of the model's modules, and of `others`, such as a loss.
    """
    before = Snapshot(model.parameters() + model.buffers())
    with ExitStack() as stack:
        stack.callback(before.restore)
        for generator in (random, np.random):
            stack.callback(_keeper(generator))
        for holder in (*model.modules(), *others):
            attributes = getattr(holder, "__dict__", {})
            for value in (attributes, *attributes.values()):
                stack.callback(_keeper(value))
        stack.enter_context(changed_mode(interpreter=None))  # such as tn.detect_anomaly()
        stack.enter_context(_Undo(before).running(recording=True))
        stack.enter_context(evaluating(model))
        stack.enter_context(np.errstate(all="ignore"))
        yield


def _keeper(value: Any) -> Callable[[], object]:
    """A function that puts a generator, or the items of a container, back as they are now."""
    if value is random or isinstance(value, random.Random):
        state = value.getstate()
        return lambda: value.setstate(state)
    if value is np.random or isinstance(value, np.random.RandomState):
        state = value.get_state(legacy=False)
        return lambda: value.set_state(state)
    if isinstance(value, np.random.Generator):
        state = value.bit_generator.state
        return lambda: setattr(value.bit_generator, "state", state)
    if not isinstance(value, dict | list | deque):
        return lambda: None
    kept = copy.copy(value)

    def refill() -> None:
        if _identities(value) != _identities(kept):
            value.clear()
            (value.update if isinstance(value, dict) else value.extend)(kept)

    return refill


def _identities(container: Any) -> list[int]:
    return list(map(id, container.values() if isinstance(container, dict) else container))
