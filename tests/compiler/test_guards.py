"""Python state that a function reads is never stale, and what cannot be repeated is refused."""

import collections
import dataclasses
import functools
import logging
import random
import sys
import threading
import time
import types

import numpy as np
import pandas as pd
import pytest

import tinygrad_nn as tn
from tests.compiler.sealing import sealed_at_once  # noqa: F401
from tests.compiler.tools import assert_same, traces
from tinygrad_nn import nn
from tinygrad_nn.compiler import RetraceWarning

X = np.array([1.0, 2.0])
FACTOR = 2.0


def assert_follows(function, change):
    """The compiled function is reused until `change`, and then gives the new result."""
    compiled = tn.jit(function)
    before = compiled(X)
    assert_same(compiled(X), function(tn.Tensor(X)))
    assert traces(compiled) == 1
    change()
    assert_same(compiled(X), function(tn.Tensor(X)))
    assert compiled(X).tolist() != before.tolist()


def _times_factor(x):
    return x * FACTOR


def test_a_global_in_a_function_that_is_called(monkeypatch):
    assert_follows(
        lambda x: _times_factor(x), lambda: monkeypatch.setitem(globals(), "FACTOR", 3.0)
    )


def test_a_closure():
    factor = 2

    def change():
        nonlocal factor
        factor = 3

    assert_follows(lambda x: x * factor, change)


@dataclasses.dataclass(slots=True)
class Slotted:
    factor: float = 2.0


class Plain:
    def __init__(self):
        self.hidden = 2.0

    @property
    def factor(self):
        return self.hidden


def _set(name, value=3.0):
    return lambda holder: setattr(holder, name, value)


def _put(key, value=3.0):
    return lambda holder: holder.__setitem__(key, value)


def _shared():
    return type("Shared", (), {"factor": 2.0, "__call__": lambda self: 2.0})()


def _caught(holder):
    for each in [holder]:
        try:
            return each.extra
        except Exception:
            return 2


def _lazy_module():
    module = types.ModuleType("lazy")
    module.__getattr__ = functools.partial(getattr, Plain())
    return module


HOLDERS = {
    "caught": (lambda: nn.Parameter(0.0), _caught, _set("extra")),
    "record": (lambda: np.ones(1, [("a", "f8")])[0], lambda h: float(h["a"]), _put("a")),
    "tensor's name": (lambda: tn.Value(0.0, "w"), lambda h: len(h.name), _set("name", "bias")),
    "function's name": (lambda: lambda: 0, lambda h: len(h.__name__), _set("__name__", "f")),
    "lazy module": (
        _lazy_module,
        lambda h: h.hidden,
        lambda h: _set("hidden")(*h.__getattr__.args),
    ),
    "slot": (Slotted, lambda h: h.factor, _set("factor")),
    "property": (Plain, lambda h: h.factor, _set("hidden")),
    "getattr": (Plain, lambda h: getattr(h, "hid" + "den"), _set("hidden")),
    "new attribute": (Plain, lambda h: h.extra if hasattr(h, "extra") else 2, _set("extra")),
    "namespace": (lambda: types.SimpleNamespace(a=2.0), lambda h: h.a, _set("a")),
    "module": (lambda: types.ModuleType("config"), lambda h: getattr(h, "a", 2), _set("a")),
    "class attribute": (_shared, lambda h: h.factor, lambda h: _set("factor")(type(h))),
    "shadowed attribute": (_shared, lambda h: h.factor, _set("factor")),
    "method": (_shared, lambda h: h(), lambda h: _set("__call__", lambda self: 3.0)(type(h))),
    "list": (lambda: [2.0], lambda h: h[-1], _put(0)),
    "longer list": (lambda: [2.0], lambda h: h[-1], lambda h: h.append(3.0)),
    "long list": (lambda: [2.0] * 99, lambda h: h[50], _put(50)),
    "dict": (lambda: {"a": 2.0}, lambda h: h["a"], _put("a")),
    "nested dict": (lambda: {1: ([2.0],)}, lambda h: h[1][0][0], lambda h: _put(0)(h[1][0])),
    "chain map": (lambda: collections.ChainMap({"a": 2}), lambda h: h["a"], _put("a")),
    "set": (set, lambda h: len(h) + 2, lambda h: h.add(1)),
    "array": (lambda: np.full(2, 2.0), lambda h: h / 255, _put(0)),
    "table": (lambda: pd.DataFrame({"a": X}), lambda h: h["a"].to_numpy(), _put("a")),
    "tensor": (lambda: tn.Tensor(2.0), lambda h: h, _set("data")),
    "default": (lambda: lambda a=2: a, lambda h: h(), _set("__defaults__", (3,))),
    "code": (lambda: lambda: 2, lambda h: h(), _set("__code__", (lambda: 3).__code__)),
    "partial": (lambda: functools.partial(sum, [2]), lambda h: h(), lambda h: h.args[0].append(1)),
    "class": (_shared, lambda h: h.factor, _set("__class__", type("Other", (), {"factor": 3}))),
    "alias": (lambda: [list[int], 2], lambda h: h[0].__class_getitem__ and h[1], _put(1)),
    "bound method": (lambda: {"a": 2}.get, lambda h: h("a"), lambda h: _put("a")(h.__self__)),
}


@pytest.mark.parametrize("kind", HOLDERS)
def test_state_wherever_it_is_held(kind):
    make, read, change = HOLDERS[kind]
    holder = make()
    assert_follows(lambda x: x * read(holder), lambda: change(holder))


def test_state_that_a_primitive_reads():
    factor = [2.0]
    scale = tn.primitive(lambda x: x * factor[0], lambda g, out, x: g * factor[0])
    assert_follows(scale, lambda: _put(0)(factor))
    assert_follows(tn.grad(lambda x: scale(x).sum()), lambda: _put(0, 5.0)(factor))


def test_state_behind_a_decorator_and_another_compiled_function():
    factor = [2.0]
    inner = tn.jit(tn.no_grad()(lambda x: x * factor[0]))
    assert_follows(lambda x: inner(x) + 1, lambda: _put(0)(factor))


def test_state_that_is_not_read_and_equal_values_cause_no_new_trace():
    holder = types.SimpleNamespace(factor=2.0, history=[])
    compiled = tn.jit(lambda x: x * holder.factor)
    for _ in range(3):
        holder.history.append(compiled(X))
        holder.factor = float("2")
    assert traces(compiled) == 1


def test_equal_numbers_of_other_types_are_told_apart():
    compiled = tn.jit(lambda x, k: x * k)
    assert [compiled(np.arange(2), k).dtype.kind for k in (1, 1.0, True)] == ["i", "f", "i"]
    assert [np.signbit(compiled(X, k).data[0]) for k in (0.0, -0.0)] == [False, True]


def test_repeated_tracing_warns_once_and_names_the_cause():
    holder = types.SimpleNamespace(factor=0)
    compiled = tn.jit(lambda x: x * holder.factor)
    with pytest.warns(RetraceWarning, match=r"because holder\.factor changed") as caught:
        for holder.factor in range(20):
            assert compiled(X).tolist() == (X * holder.factor).tolist()
    assert [warning.filename for warning in caught] == [__file__]


def test_no_grad_round_the_call_is_seen():
    w = tn.Value(2.0)
    compiled = tn.jit(lambda x: x * w)
    assert compiled(X).requires_grad
    with tn.no_grad():
        assert not compiled(X).requires_grad


RNG, HISTORY, ITERATOR, LARGE = np.random.default_rng(0), [], iter(range(9)), np.zeros(200_000)
LOG = logging.getLogger("step")
REFUSED = {
    "branch": lambda x: x if x.sum() > 1 else -x,
    "item": lambda x: x * x.sum().item(),
    "numpy": lambda x: x.numpy(),
    "asarray": lambda x: np.asarray(x),
    "mask": lambda x: x[x > 1],
    "print": lambda x: print("step"),
    "write": lambda x: sys.__stdout__.write(""),
    "logging": lambda x: LOG.error("step"),
    "clock": lambda x: x * time.time(),
    "numpy's generator": lambda x: x * np.random.rand(),
    "python's generator": lambda x: x * random.random(),
    "own generator": lambda x: x * RNG.normal(),
    "new generator": lambda x: x * np.random.default_rng().normal(),
    "seed": lambda x: tn.seed(0),
    "append": lambda x: HISTORY.append(x.sum()),
    "iterator": lambda x: x * next(ITERATOR),
    "large array": lambda x: x + LARGE[:2] / 255,
    "write to argument": lambda x: x.__setitem__(0, 1.0),
    "float16": lambda x: x.astype(np.float16),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_what_cannot_be_repeated_is_refused_with_its_line(kind):
    compiled, line = tn.jit(REFUSED[kind]), REFUSED[kind].__code__.co_firstlineno
    with pytest.raises(tn.JitError, match=rf"test_guards\.py, line {line}:"):
        compiled(X)  # a side effect may stand once, as it would eagerly
        compiled(X)


def test_a_side_effect_that_recurs_is_undone_and_its_line_named():
    w, counts = tn.Tensor(0.0), {"steps": 0}

    @tn.jit
    def step():
        w.data = w + 1
        counts["steps"] += 1
        return w * 2

    assert step().item() == 2
    with pytest.raises(tn.JitError, match=r'(?s)changes counts.*counts\["steps"\] \+= 1'):
        step()
    assert (w.item(), counts) == (1, {"steps": 1})


def test_a_side_effect_that_settles_is_as_eager():
    model = nn.Dropout(1.0)

    @tn.jit
    def step(x):
        was_training = model.training
        model.train()
        return model(x) + was_training

    for _ in range(3):
        model.eval()
        assert [step(X).tolist() for _ in range(3)] == [[0, 0], [1, 1], [1, 1]]


def test_a_refusal_stands_even_if_the_function_catches_it():
    def quiet(x):
        try:
            return x * time.time()
        except RuntimeError:
            return x

    with pytest.raises(tn.JitError, match="time"):
        tn.jit(quiet)(X)


def test_a_graph_cannot_cross_the_border():
    w, store = tn.Value([1.0, 2.0]), tn.zeros(2)
    outside = w * 2
    with pytest.raises(tn.JitError, match="graph from outside"):
        tn.jit(lambda x: (outside * x).sum().backward())(X)
    with pytest.raises(tn.JitError, match="storing a value that has a gradient"):
        tn.jit(lambda x: store.__setitem__(..., w * x))(X)
    assert (w.grad, store.tolist(), store.requires_grad) == (None, [0, 0], False)


def test_a_primitive_whose_shape_changes_is_refused():
    compiled = tn.jit(tn.primitive(lambda x: x[x > 1], None))
    assert compiled(X).tolist() == [2]
    with pytest.raises(tn.JitError, match="may not depend on values"):
        compiled(X + 1)


def test_a_step_that_seeds_a_generator_seeds_it_each_time():
    generator = random.Random()
    step = tn.jit(lambda x: generator.seed(0) or x * generator.random())
    expected = random.Random(0)
    first, second = expected.random(), expected.random()
    for _ in range(3):
        assert_same([step(X), step(X)], [X * first] * 2)
        assert generator.random() == second


def test_each_thread_has_its_own_thread_local_settings():
    local, results = threading.local(), []
    step = tn.jit(lambda x: x * getattr(local, "scale", 1))

    def work():
        local.scale = 2
        results.append(step(X).tolist())

    results.append(step(X).tolist())
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    assert results == [[1, 2], [2, 4]]


def test_a_patch_of_a_function_that_the_code_names(monkeypatch):
    compiled, x = tn.jit(lambda x: np.abs(x) + tn.nn.functional.relu(x)), np.array([-2.0])
    assert compiled(x).item() == 2
    monkeypatch.setattr(np, "abs", np.square)
    assert compiled(x).item() == 4
    monkeypatch.setattr(tn.nn.functional, "relu", tn.sign)
    assert compiled(x).item() == 3
