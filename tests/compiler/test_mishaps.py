"""Compiled functions that are copied, refused or fail, or that run under other tools."""

import concurrent.futures
import copy
import cProfile
import importlib
import logging
import pickle
import profile
import sys
import warnings

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.compiler.tools import Trainer, assert_same, batch, normal
from tinygrad_nn import nn
from tinygrad_nn.compiler import RetraceWarning

X = normal(5, 4)


class Decorated:
    def __init__(self):
        self.factor = tn.Tensor(2.0)
        self.call = self.scaled

    @tn.jit
    def scaled(self, x):
        return x * self.factor


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_of_a_trainer_trains_on_its_own(clone):
    original, eager, data = Trainer(jit=True), Trainer(jit=False), batch()
    original.step(*data), eager.step(*data)
    twin = clone(original)
    twin.step(*data)
    assert_same(original.state(), eager.state())
    eager.step(*data)
    assert_same(twin.state(), eager.state())
    other = clone(Decorated())
    other.factor.data = 3.0
    assert_same(other.call(X), X * 3)


def test_a_refused_call_leaves_python_state_and_frozen_layers_as_they_were():
    model, history = nn.Sequential(nn.Linear(4, 4), nn.Dropout(0.3), nn.Tanh()), []

    def step(x):
        history.append(0)
        model.freeze().eval()
        return model(x).sum().item()

    with pytest.raises(tn.JitError, match="item"):
        tn.jit(step)(X)
    assert history == [] and model.training
    assert all(p.requires_grad for p in model.parameters())


def test_a_value_that_is_asked_for_in_a_try_block_is_refused():
    def scaled(x):
        try:
            return x * float(x.sum())
        except TypeError:
            return x

    with pytest.raises(tn.JitError, match="float"):
        tn.jit(scaled)(X)


def test_work_for_a_running_pool_is_refused():
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        with pytest.raises(tn.JitError, match="thread"):
            tn.jit(lambda x: pool.submit(tn.exp, x).result() + 1)(X)


def test_a_function_that_never_gets_a_program_says_so():
    log = []
    step = tn.jit(lambda x: log.append(x * 2))
    with pytest.warns(RetraceWarning, match="because log changed"):
        for _ in range(8):
            step(X)
            assert_same(log.pop(), X * 2)


def test_a_warning_may_go_to_a_log(caplog):
    with warnings.catch_warnings():
        warnings.simplefilter("always")
        warnings.showwarning = lambda message, *_: logging.getLogger("step").error(message)
        assert tn.jit(tn.log)(np.zeros(1)).item() == -np.inf
    assert "divide by zero" in caplog.text


@pytest.mark.parametrize("module", [cProfile, profile])
def test_a_call_under_a_profiler(module):
    def after():
        return 0

    profiler = module.Profile()
    assert_same(profiler.runcall(lambda: tn.jit(tn.exp)(X) + after()), np.exp(X))
    profiler.create_stats()
    assert "after" in [name for _, _, name in profiler.stats]


def test_a_debugger_keeps_its_hook():
    def hook(frame, event, argument):
        return None

    log, before = [], sys.gettrace()
    step = tn.jit(lambda: log.append(0))
    sys.settrace(hook)
    try:
        with pytest.raises(tn.JitError, match="log"):
            step(), step()
        assert sys.gettrace() is hook
    finally:
        sys.settrace(before)


def test_a_failed_call_does_not_take_back_an_import(tmp_path, monkeypatch):
    (tmp_path / "lab").mkdir()
    for name in ("__init__", "settings"):
        (tmp_path / "lab" / f"{name}.py").write_text("scale = 2")
    monkeypatch.syspath_prepend(tmp_path)
    lab = importlib.import_module("lab")

    def step(x):
        importlib.import_module("lab.settings")
        return x.sum().item() * lab.settings.scale

    with pytest.raises(tn.JitError, match="item"):
        tn.jit(step)(X)
    del sys.modules["lab"], sys.modules["lab.settings"]
    assert lab.settings.scale == 2


def test_a_repeat_that_fails_keeps_the_gradients_of_its_last_good_step():
    w, other, i, table = tn.Value(1.0), tn.Value(1.0), tn.Tensor(0), tn.arange(5.0)

    @tn.jit
    def step():
        w.grad = other.grad = None
        (w * table[i]).backward()
        i.data = i + 1

    step.repeat(3)
    w.grad, other.grad = None, 1.0
    step._variants[0].burst = 100  # or else the clock would decide
    with pytest.raises(IndexError):
        step.repeat(10)
    assert (i.item(), w.grad.item(), other.grad) == (5, 4, None)
