"""Divergence, Ctrl-C and errors leave the model at a whole, finite step."""

import contextlib
import linecache
import os
import signal
import sys
import threading

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import nn, optim
from tinygrad_nn.autograd import ops
from tinygrad_nn.training import stepper, threads


def line():
    model = nn.Linear(1, 1, bias=False, dtype="float32")
    model.weight.data = 1
    return model


@pytest.mark.parametrize("seconds", [0, 100])
def test_divergence_stops_just_before_the_first_bad_step(monkeypatch, jit, seconds):
    """Each step doubles the weight and flips its sign. The square of 2 ** 64 is out of range."""
    monkeypatch.setattr(stepper, "_CHUNK_SECONDS", seconds)
    model, history = line(), tn.History()
    with pytest.raises(tn.DivergenceError, match=r"batch 2 of epoch 22.*Lower the learning rate"):
        tn.fit(
            model, [1.0] * 3, [0.0] * 3, "mse", optim.SGD(model.parameters(), 1.5), epochs=99,
            batch_size=1, shuffle=False, history=history, jit=jit,
        )  # fmt: skip
    assert model.weight.item() == 2.0**64
    assert model.weight.grad is None
    assert history.epochs == 21


def test_a_finite_loss_with_a_bad_gradient_is_divergence(jit):
    model = line()
    optimizer = optim.Adam(model.parameters())
    with pytest.raises(tn.DivergenceError, match="first step"):
        tn.fit(model, [1.0], [1.0], lambda out, y: (out - y).sqrt().sum(), optimizer, jit=jit)
    assert model.weight.item() == 1
    assert optimizer.state_dict()["state.0.step"] == 0


def test_a_check_that_trips_on_nan_weights_is_divergence(monkeypatch, jit):
    monkeypatch.setattr(stepper, "_CHUNK_SECONDS", 100)

    def loss(outputs, targets):  # NaN once the weight has passed 0
        ops.require(outputs.isfinite(), outputs, ValueError, "an output is {}")
        return outputs.sqrt().sum()

    model = line()
    with pytest.raises(tn.DivergenceError):
        tn.fit(model, [1.0], [1.0], loss, optim.SGD(model.parameters(), 0.1), epochs=50, jit=jit)
    assert -1 < model.weight.item() < 0


def test_an_infinite_buffer_is_no_divergence(blobs, new_net):
    model = new_net()
    model.register_buffer("mask", [-np.inf])
    assert tn.fit(model, *blobs, "cross_entropy", epochs=2).epochs == 2


def test_a_bad_label_leaves_a_whole_step(blobs, new_net, assert_same, jit):
    x, y = blobs
    model = new_net()
    optimizer = optim.Adam(model.parameters())
    with pytest.raises(ValueError, match="7"):
        tn.fit(
            model, x, [*y[:-1], 7], "cross_entropy", optimizer, batch_size=10, shuffle=False,
            jit=jit,
        )  # fmt: skip
    rows = 10 * int(optimizer.state_dict()["state.0.step"])
    expected = new_net()
    tn.fit(expected, x[:rows], y[:rows], "cross_entropy", epochs=1, batch_size=10, shuffle=False)
    assert_same(model.state_dict(), expected.state_dict(), rtol=1e-9)


def test_ctrl_c_in_the_middle_of_an_update(blobs, new_net, assert_same):
    class Interrupted(optim.Adam):
        calls = 0

        def step(self):
            self.calls += 1
            if self.calls == 6:
                self.param_groups[0].params[0].data += 1
                raise KeyboardInterrupt
            super().step()

    model = new_net(noisy=True).eval()
    optimizer = Interrupted(model.parameters())
    with pytest.raises(KeyboardInterrupt):
        tn.fit(model, *blobs, "cross_entropy", optimizer, batch_size=None)
    random_state = tn.random_state.state_dict()["pcg64"].tolist()
    assert not model.training

    steps = int(optimizer.state_dict()["state.0.step"])
    expected = new_net(noisy=True)
    tn.fit(expected, *blobs, "cross_entropy", epochs=steps, batch_size=None)
    assert 0 < steps < 6
    assert_same(model.state_dict(), expected.state_dict())
    assert tn.random_state.state_dict()["pcg64"].tolist() == random_state


@pytest.mark.skipif(os.name != "posix", reason="sends itself a signal")
def test_a_real_ctrl_c_ends_an_endless_run(jit):
    if threading.current_thread() is not threading.main_thread():
        pytest.skip("signals go to the main thread")
    a, b = tn.Value(0.0), tn.Value(0.0)

    class Twins(nn.Module):
        def __init__(self):
            self.twins = [a, b]

        def forward(self, x):
            return x * (a + b)

    class Interrupting(tn.History):
        def extend(self, values):
            super().extend(values)
            if self.epochs and timer.ident is None:
                timer.start()

    timer = threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            tn.fit(
                Twins(), [1.0], [0.0], lambda out, y: out.sum(), optim.SGD([a, b], 1.0),
                epochs=10**12, history=Interrupting(), jit=jit,
            )  # fmt: skip
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)
    assert a.item() == b.item() < 0


@pytest.mark.parametrize("call", ["predict", "evaluate", "objective"])
def test_ctrl_c_at_any_line_of_an_evaluation_leaves_no_trace(blobs, new_net, assert_same, call):
    model, (x, y) = new_net(noisy=True), blobs
    objective, state = tn.Objective(model, x, y, "cross_entropy"), model.state_dict()
    function = {
        "predict": lambda: tn.predict(model, x),
        "evaluate": lambda: tn.evaluate(model, x, y, "cross_entropy", batch_size=30),
        "objective": lambda: objective.value(objective.x0 + 1),
    }[call]
    watched = ("evaluation.py", "objective.py", "threads.py", "modes.py")

    def interrupt(frame, event, _):
        nonlocal left
        # A line event also comes just before a `with` is left, where no signal is handled.
        is_with = "with _lock" in linecache.getline(frame.f_code.co_filename, frame.f_lineno)
        if event == "line" and not is_with and not (left := left - 1):
            raise KeyboardInterrupt
        return interrupt if frame.f_code.co_filename.endswith(watched) else None

    tracer, lines, left = sys.gettrace(), 0, 0
    while not left:
        left = lines = lines + 1
        sys.settrace(interrupt)
        try:
            with contextlib.suppress(KeyboardInterrupt):
                function()
        finally:
            sys.settrace(tracer)
        assert model.training and (model[0].weight * 2).requires_grad and not threads._turns
        assert_same(model.state_dict(), state)
    assert lines > 50
