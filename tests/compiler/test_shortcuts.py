"""A program that is called often runs with no Python round it, and misses nothing for that."""

import gc
import sys
import threading
import types
import weakref

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.compiler.sealing import sealed_at_once  # noqa: F401
from tests.compiler.tools import Trainer, assert_same, batch, normal, traces
from tinygrad_nn import nn, optim
from tinygrad_nn.compiler.function import CALLS_BEFORE_SEAL
from tinygrad_nn.compiler.runtime.program import LOCK
from tinygrad_nn.nn import functional as F

X, Y = normal(4, 3), normal(4, 1)


def python_in(call):
    """The names of the Python functions that a call enters."""
    names, before = [], sys.getprofile()
    sys.setprofile(lambda frame, event, _: event == "call" and names.append(frame.f_code.co_name))
    try:
        call()
    finally:
        sys.setprofile(before)
    return names[1:]


def training(wrap, rule=optim.SGD, dtype="float64"):
    tn.seed(0)
    model = nn.MLP(3, [4, 1], "tanh", dtype=dtype)
    opt = rule(model.parameters(), lr=0.01)

    def step(x, y):
        opt.zero_grad()
        loss = F.mse_loss(model(x), y) * len(x)
        loss.backward()
        opt.step()
        return loss

    return model, wrap(step)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("data", [np.asarray, tn.Tensor])
def test_a_step_that_is_called_often_runs_no_python(data, dtype, monkeypatch):
    monkeypatch.undo()
    (_, step), (_, plain) = (training(tn.jit, optim.Adam, dtype) for _ in range(2))
    x, y = data(X.astype(dtype)), data(Y.astype(dtype))
    losses = [step(x, y) for _ in range(CALLS_BEFORE_SEAL + 9)]
    assert python_in(lambda: step(x, y)) == []
    assert_same(losses[-1], plain.repeat(len(losses), x, y))
    first, last = losses[1], losses[-1]
    assert (type(last), type(last._value)) == (type(first), type(first._value))
    assert last._node is not losses[-2]._node and last._node.number > losses[-2]._node.number
    with pytest.raises(RuntimeError, match="inside that step"):
        last.backward()


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y=0: None,
        lambda x, y=0: (x * y).sum(),
        lambda x, y=0: x * y,
        lambda x, y=0: (x > y).sum(),
        lambda x, y=0: {"sum": x.sum(), "both": [x.mean(), x + y], "given": y},
    ],
)
@pytest.mark.parametrize("other", [2, np.float64(2), Y, tn.Tensor(Y), tn.Tensor(X)[::-1][1:2]])
def test_each_kind_of_argument_and_result(function, other):
    compiled, x = tn.jit(function), tn.Tensor(X)
    for call in (lambda f, x: f(x, other), lambda f, x: f(x, y=other), lambda f, x: f(x)):
        results = [call(compiled, x * k) for k in range(3)]
        assert_same(results, [call(function, x * k) for k in range(3)])
    assert "_call" not in python_in(lambda: compiled(x)) and traces(compiled) == 3


def test_arguments_that_are_the_same_tensor_or_a_captured_one():
    total, a, b = tn.Tensor([1.0]), tn.Tensor([2.0]), tn.Tensor([3.0])

    def step(x, y):
        total.data = total + 1
        return x.sum() * (2 if x is y else 1) + y.sum()

    compiled = tn.jit(step)
    for x, y in [(a, a), (a, total), (tn.Value([2.0]), b), (a, tn.Tensor([1.0, 2.0])), (a, b.data)]:
        compiled(a, b), compiled(a, b)
        assert python_in(lambda: compiled(a, b)) == []
        before = total.numpy()
        found, total.data = compiled(x, y), before
        assert_same(found, expected := step(x, y))
        assert found.requires_grad == expected.requires_grad


def test_modes_are_seen():
    (_, step), w = training(tn.jit), tn.Value(2.0)
    double = tn.jit(lambda: w * 2)
    with tn.no_grad():
        assert not double().requires_grad and not double().requires_grad
    assert double().requires_grad
    step(X, Y), step(X, Y)
    with tn.detect_anomaly(), np.errstate(all="ignore"), pytest.raises(tn.AnomalyError):
        step(X, Y * 1e300)
    total = tn.jit(lambda x: x.sum())
    total(tn.Tensor(X)), total(tn.Tensor(X))
    assert_same(tn.vmap(total)(np.stack([X, -X])), np.array([X.sum(), -X.sum()]))


def test_a_value_that_is_kept_is_never_overwritten():
    model, step = training(tn.jit)
    weight = model.layers[0].weight
    for keep in (lambda: weight.data, weight.detach, lambda: weight.grad.data, lambda: weight * 1):
        step(X, Y), step(X, Y)
        assert python_in(lambda: step(X, Y)) == []
        kept = keep()
        before = np.array(kept.tolist())
        step(X, Y)
        assert np.array_equal(kept.tolist(), before)


def test_a_failed_check_raises_and_changes_nothing():
    trainer, (x, y) = Trainer(jit=False), batch()
    trainer.model[2] = nn.Identity()
    step = tn.jit(trainer.eager_step)
    step(x, y), step(x, y)
    assert "_call" not in python_in(lambda: step(x, y))
    before = trainer.state()
    with pytest.raises((ValueError, IndexError), match="label"):
        step(x, y + 3)
    assert_same(trainer.state(), before)


def test_it_waits_for_a_thread_that_has_the_lock():
    compiled, found = tn.jit(lambda x: x.sum()), []
    compiled(X), compiled(X)
    thread = threading.Thread(target=lambda: found.append(compiled(X)))
    with LOCK:
        thread.start()
        thread.join(0.05)
        assert not found
    thread.join()
    assert found


class Settings:
    shared = 2.0

    def __init__(self):
        self.own, self.items, self.table = 2.0, [2.0], {"key": 2.0, 3: 2.0}


def grow(settings):
    for k in range(100):
        setattr(settings, f"spare{k}", k)
        settings.items.append(k)
        settings.table[k + 5] = k


CHANGES = {
    "attribute": lambda s: setattr(s, "own", 3.0),
    "through its dict": lambda s: vars(s).update(own=3.0),
    "a new dict": lambda s: setattr(s, "__dict__", vars(s) | {"own": 3.0}),
    "deleted and set": lambda s: (delattr(s, "own"), setattr(s, "own", 3.0)),
    "another class": lambda s: setattr(s, "__class__", type("Other", (Settings,), {"shared": 3})),
    "on the class": lambda s: setattr(type(s), "shared", 3.0),
    "on a base class": lambda s: setattr(type(s).__base__, "own", property(lambda _: 3.0)),
    "a class's hidden": lambda s: setattr(s, "shared", 3.0),
    "item": lambda s: s.items.__setitem__(0, 3.0),
    "inserted": lambda s: s.items.insert(0, 3.0),
    "key": lambda s: s.table.update(key=3.0),
    "key put back": lambda s: (s.table.popitem(), s.table.update({3: 3.0})),
    "after growing": lambda s: (grow(s), s.table.update(key=3.0), setattr(s, "own", 5.0)),
}


@pytest.mark.parametrize("change", CHANGES)
def test_each_way_to_change_a_word(change):
    settings = type("Derived", (type("Base", (Settings,), {}),), {})()

    def step(x):
        s = settings
        return x.sum() * s.own * s.shared * s.items[0] * s.table["key"] * s.table[3]

    compiled = tn.jit(step)
    before = compiled(X)
    assert python_in(lambda: compiled(X)) == []
    CHANGES[change](settings)
    assert step(X) != before
    assert_same(compiled(X), step(X))


def test_an_empty_set_that_is_filled():
    frozen = set()
    compiled = tn.jit(lambda x: x.sum() * (0 if "scale" in frozen else 2))
    compiled(X)
    assert python_in(lambda: compiled(X)) == []
    frozen.add("scale")
    assert compiled(X).item() == 0


def test_a_parameter_that_the_step_does_not_use():
    used, unused = tn.Value([1.0, 2.0]), tn.Value([3.0])
    opt = optim.SGD([used, unused], lr=0.25)

    @tn.jit
    def step():
        opt.zero_grad()
        used.sum().backward()
        opt.step()

    step(), step()
    assert python_in(step) == []
    (unused * 5).sum().backward()
    step()
    assert unused.grad is None and unused.tolist() == [3.0] and used.tolist() == [0.0, 1.0]
    assert python_in(step) == []


def test_a_global_that_hides_a_builtin():
    module = types.ModuleType("steps")
    exec("def step(x): return x.sum() * len(x)", vars(module))
    compiled = tn.jit(module.step)
    compiled(X)
    assert python_in(lambda: compiled(X)) == []
    module.len = lambda x: 0
    assert compiled(X).item() == 0


def test_state_that_moves_is_sealed_again():
    settings = Settings()
    compiled = tn.jit(lambda x: x.sum() * settings.items[0])
    compiled(X)
    settings.items.extend(range(100))
    assert python_in(lambda: compiled(X))
    for _ in range(2 * CALLS_BEFORE_SEAL):
        compiled(X)
    assert python_in(lambda: compiled(X)) == [] and traces(compiled) == 1


@pytest.mark.parametrize("function", [lambda x: x.sum(), lambda x: (x * 2, x.sum()), None])
def test_no_reference_is_gained_or_lost(function):
    x, y = tn.Tensor(X), tn.Tensor(Y)
    compiled, data = (tn.jit(function), [x]) if function else (training(tn.jit)[1], [x, y])

    def counts():
        for _ in range(500):
            compiled(*data)
        gc.collect()
        watched = (compiled, compiled._shortcut, x, x._value, tn.Tensor, np.float64, None)
        return np.array([*map(sys.getrefcount, watched), sys.getallocatedblocks()])

    assert np.abs(counts() - counts()).max() < 100
    reference, compiled = weakref.ref(compiled), None
    gc.collect()
    assert reference() is None
