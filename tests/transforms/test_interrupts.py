"""Ctrl-C at any line of a transform leaves the engine usable and the model whole."""

import gc
import itertools
import threading

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.interrupts import contents, interrupt
from tests.transforms.tools import assert_same
from tinygrad_nn import nn
from tinygrad_nn.autograd.modes import current_mode, current_scope

X = np.array([[0.5], [2.0]])


def cost(model, x=X):
    return model(x).sum()


def writing_to_the_model(model):
    def f(x):
        model.seen += x

    try:
        tn.vmap(f)(X)
    except ValueError:
        return 0.0


ACTIONS = {
    "grad": tn.grad(cost),
    "grad of data": lambda model: tn.grad(cost, 1)(model, X),
    "jvp": lambda model: tn.jvp(cost, model, {"weight": [[1.0]], "bias": [1.0]}),
    "jacobian": tn.jacobian(lambda model: model(X)),
    "batched jacobian": lambda model: tn.jacobian(model)(np.ones((5, 1))),
    "vmap": lambda model: tn.vmap(model)(X),
    "vmap of grad": lambda model: tn.vmap(tn.grad(cost), (None, 0))(model, X),
    "refused write": writing_to_the_model,
}


def on_another_thread(job):
    found = []
    thread = threading.Thread(target=lambda: found.append(job()), daemon=True)
    thread.start()
    thread.join(5)
    assert found, "a lock is still held"
    return found[0]


@pytest.mark.parametrize("name", ACTIONS)
def test_an_interrupt_at_any_line(name, monkeypatch):
    monkeypatch.setattr(gc, "collect", int)  # each refusal would search the whole test run's heap
    model, action = nn.Linear(1, 1), ACTIONS[name]
    model.seen = nn.Buffer([0.0])
    expected, state, mode = action(model), contents(model), current_mode()
    nodes, errors = [p._node for p in model.parameters()], np.geterr()
    for at in itertools.count():
        if not interrupt(lambda: action(model), at):
            break
        assert (current_mode(), current_scope(), np.geterr()) == (mode, None, errors), at
        assert [p._node for p in model.parameters()] == nodes, at
        assert contents(model) == state, at
        assert all(p.requires_grad and p.grad is None for p in model.parameters()), at
    assert at > 100
    assert_same(on_another_thread(lambda: action(model)), expected, 0)
    cost(model).backward()
    assert model.weight.grad.item() == 2.5
