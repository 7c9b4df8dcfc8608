"""State that lies beyond the user's own objects: patches, raw memory, and the labels of tables."""

import collections
import contextlib
import ctypes
import dataclasses
import functools
import inspect
import json
import math
import statistics
import sys
import types
from unittest import mock

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.compiler.sealing import sealed_at_once  # noqa: F401
from tests.compiler.tools import assert_same, normal, traces, with_gradients
from tinygrad_nn import nn, optim
from tinygrad_nn.autograd import ops
from tinygrad_nn.autograd.fast.registry import plain_forms
from tinygrad_nn.compiler.patches import _UNSEEN, _replaced_parts_of_ops, patches
from tinygrad_nn.nn import functional as F

pytest.importorskip("llvmlite")

X = normal(4, 3)


def negated(original):
    return lambda *args, **kwargs: -original(*args, **kwargs)


def net_step():
    model = nn.Sequential(nn.Linear(3, 3), nn.Dropout(0))
    return lambda x: model(x).sum() + F.scaled_dot_product_attention(x, x, x).sum()


PATCHES = {
    "a layer's method": (net_step, nn.Linear, "forward"),
    "an inherited method": (net_step, nn.Linear, "__call__"),
    "a base class": (net_step, nn.Module, "__call__"),
    "a function that a layer calls": (net_step, F, "dropout"),
    "a tensor's method": (lambda: lambda x: tn.Tensor(x).exp(), tn.Tensor, "exp"),
    "an operator": (lambda: lambda x: tn.exp(x) * 2, tn.Tensor, "__mul__"),
    "the inside of a module of Python's": (
        lambda: lambda x: x * statistics.fmean([1.0, 2.0]), statistics, "fsum"
    ),
}  # fmt: skip


@pytest.mark.parametrize("is_first", [False, True])
@pytest.mark.parametrize("patch", PATCHES)
def test_a_patch_is_followed_as_it_comes_and_goes(patch, is_first):
    make, owner, name = PATCHES[patch]
    step, found = make(), set()
    compiled = tn.jit(step)
    for is_patched in (is_first, not is_first, is_first):
        patched = mock.patch.object(owner, name, negated(getattr(owner, name)))
        with patched if is_patched else contextlib.nullcontext():
            for _ in range(3):
                assert_same(compiled(X), expected := step(X))
        found.add(expected.sum().item())
    assert len(found) == 2 and traces(compiled) <= 2 + 2 * is_first


def test_what_a_patch_itself_reads_is_guarded():
    step, scale = net_step(), 2.0
    compiled = tn.jit(step)
    with mock.patch.object(F, "dropout", lambda x, *_: x * scale):
        for scale in (2.0, 2.0, 3.0):  # noqa: B007
            assert_same(compiled(X), step(X))


def test_a_mock_counts_each_call_or_is_refused():
    compiled = tn.jit(net_step())
    compiled(X)
    with mock.patch.object(F, "dropout", wraps=F.dropout) as spy:
        compiled(X)
        assert spy.call_count == 1
        with pytest.raises(tn.JitError, match="on every call"):
            compiled(X), compiled(X)


def test_a_patch_of_an_optimizer():
    w = tn.Value(1.0)
    opt = optim.SGD([w], lr=1.0)
    step = tn.jit(lambda: (opt.zero_grad(), (w * 1).backward(), opt.step()))
    step.repeat(3)
    with mock.patch.object(optim.SGD, "step", lambda self: None):
        step.repeat(3)
    assert w.item() == -2


def test_a_patch_that_an_op_would_call_is_refused():
    compiled = tn.jit(lambda x: tn.concatenate([x, x]))
    compiled(X)
    patch = mock.patch("numpy.concatenate", negated(np.concatenate))
    with patch, pytest.raises(tn.JitError, match=r"patched numpy\.concatenate"):
        compiled(X)
    assert_same(compiled(X), np.concatenate([X, X]))


@pytest.mark.parametrize("is_inside", [False, True])
def test_new_rules_of_a_built_in_op_are_followed(is_inside):
    compiled, scale = tn.jit(tn.grad(_tanh) if is_inside else _tanh), [2.0]
    slope = compiled if is_inside else tn.grad(compiled)
    rules = mock.patch.object(ops.tanh, "rules", (lambda g, out, a: g * scale[0],))
    assert_followed(slope, tn.grad(_tanh), rules)
    with rules:
        for scale[0] in (2.0, 3.0):
            assert_same(slope(X), np.full(X.shape, scale[0]))


@pytest.mark.parametrize("part", ["forward", "definition"])
def test_a_new_forward_of_a_built_in_op_is_refused_where_it_is_used(part):
    compiled, other = tn.jit(_tanh), tn.jit(tn.sin)
    compiled(X)
    with mock.patch.object(ops.tanh, part, np.arctan):
        assert_same(other(X), np.sin(X))
        with pytest.raises(tn.JitError, match=rf"patched ops\.tanh\.{part}"):
            compiled(X)
    assert_same(compiled(X), _tanh(X))


def test_an_op_that_was_changed_before_the_watch_began_is_found():
    assert not [*_replaced_parts_of_ops()]
    with mock.patch.multiple(ops.tanh, forward=np.arctan, rules=(lambda g, out, a: g,)):
        assert [*_replaced_parts_of_ops()] == [(ops.tanh, "forward"), (ops.tanh, "rules")]


def test_the_plain_form_of_an_op_is_no_patch():
    with plain_forms():
        assert_same(tn.jit(tn.sigmoid)(X), tn.sigmoid(X))
        assert not [patch for patch in patches().now() if patch.op]


def _tanh(x):
    return tn.tanh(x).sum()


def _median_of_the_settings(data):
    from the_settings import v

    return v


def assert_followed(compiled, step, change):
    """A change that the function sees is seen by its compiled form, as it comes and as it goes."""
    before = step(X)
    assert_same(compiled(X), before)
    with change:
        assert not np.allclose(step(X), before)
        for _ in range(2):
            assert_same(compiled(X), step(X))
    assert_same(compiled(X), before)


@contextlib.contextmanager
def assigned(owner, name, value):
    old = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, old)


def one_that(source, like):
    """The code of a function, as if its own file had been edited and reloaded."""
    return eval(compile(source, like.__code__.co_filename, "eval")).__code__


Pair = collections.namedtuple("Pair", "scale shift", defaults=[2.0, 0.0])
Made = dataclasses.make_dataclass("Made", [("scale", float, 2.0)])
REWRITES = {
    "a layer's code": (
        net_step(), nn.Linear.forward, "__code__",
        one_that("lambda self, x: x[:, :1] * self.bias", nn.Linear.forward),
    ),
    "the engine's code": (
        lambda x: tn.Tensor(x).T.T, tn.Tensor.T.fget, "__code__",
        one_that("lambda self, *_: self * 2", tn.Tensor.T.fget),
    ),
    "our defaults": (
        lambda x: F.leaky_relu(x), F.leaky_relu, "__defaults__",
        (0.5, *F.leaky_relu.__defaults__[1:]),
    ),
    "NumPy's defaults": (
        lambda x: x @ np.tri(3), inspect.unwrap(np.tri), "__defaults__", (None, 1, float)
    ),
    "Python's code": (
        lambda x: x * statistics.median([2]), statistics.median, "__code__",
        (lambda data: 3).__code__,
    ),
    "Python's keywords": (
        lambda x: x * len(json.dumps([1])), json.dumps, "__kwdefaults__",
        json.dumps.__kwdefaults__ | {"indent": 2},
    ),
    "a named tuple's": (lambda x: x * Pair().scale, Pair.__new__, "__defaults__", (3.0, 0.0)),
    "a made dataclass's": (lambda x: x * Made().scale, Made.__init__, "__defaults__", (3.0,)),
}  # fmt: skip


@pytest.mark.parametrize("kind", REWRITES)
def test_new_code_or_defaults_in_an_old_function(kind):
    step, *change = REWRITES[kind]
    assert_followed(tn.jit(step), step, assigned(*change))


def test_an_edit_of_keyword_defaults():
    step = REWRITES["Python's keywords"][0]
    assert_followed(tn.jit(step), step, mock.patch.dict(json.dumps.__kwdefaults__, indent=2))


def test_what_code_from_another_file_reads_is_guarded(monkeypatch):
    monkeypatch.setitem(sys.modules, "the_settings", settings := types.ModuleType("the_settings"))
    compiled = tn.jit(lambda x: x * statistics.median([2]))
    with assigned(statistics.median, "__code__", _median_of_the_settings.__code__):
        for settings.v in (3.0, 3.0, 4.0):
            assert_same(compiled(X), X * settings.v)


BEHIND_OPS = {
    "a private module": (
        lambda x: tn.linalg.solve(x[:3], x[3]),
        lambda: mock.patch("numpy.linalg._linalg._makearray", lambda a: (-np.asarray(a), np.array)),
    ),
    "NumPy's code": (
        lambda x: tn.linalg.inv(x[:3]),
        lambda: assigned(inspect.unwrap(np.linalg.inv), "__code__", (lambda a: -a).__code__),
    ),
}


@pytest.mark.parametrize("kind", BEHIND_OPS)
def test_a_patch_deep_behind_an_op_is_refused(kind):
    step, patch = BEHIND_OPS[kind]
    compiled, unaffected = tn.jit(step), tn.jit(tn.exp)
    assert_same(compiled(X), step(X))
    with patch():
        assert_same(unaffected(X), np.exp(X))
        with pytest.raises(tn.JitError, match=r"patched numpy\.linalg\._linalg"):
            compiled(X)
    assert_same(compiled(X), step(X))


def test_each_module_of_numpys_that_an_op_runs_is_watched():
    records, entered = pytest.importorskip("tests.autograd.records").RECORDS, set()

    def note(frame, event, _):
        while (name := frame.f_globals.get("__name__", "")).startswith("numpy"):
            modules.add(name)
            frame = frame.f_back
        if name.startswith("tinygrad_nn.autograd"):
            entered.update(modules)
        modules.clear()

    modules, before = set(), sys.getprofile()
    for record in records:
        arrays = record.draw()
        sys.setprofile(note)
        try:
            with_gradients(record.function, arrays)(*map(tn.Tensor, arrays))
        finally:
            sys.setprofile(before)
    assert len(entered) > 10 and entered - _UNSEEN == set()


def test_a_write_that_replaces_nothing_costs_no_trace(monkeypatch):
    compiled = tn.jit(net_step())
    compiled(X)
    monkeypatch.setattr(math, "note", 1, raising=False)
    with mock.patch.object(F, "relu"):
        pass
    with assigned(F.leaky_relu, "__defaults__", (1,)):
        collections.namedtuple("New", "field", defaults=[1])
    compiled(X)
    assert traces(compiled) == 1


class ByProperty:
    def __init__(self, interface):
        self.interface = interface

    @property
    def __array_interface__(self):
        return self.interface


class ByAttribute:
    def __init__(self, interface):
        self.__array_interface__ = interface


POINTERS = [
    ByProperty,
    ByAttribute,
    lambda interface: types.SimpleNamespace(__array_interface__=interface),
]


@pytest.mark.parametrize("pointer", [*POINTERS, None])
def test_raw_memory_is_guarded(pointer):
    memory = np.ones(3)
    interface = memory.__array_interface__
    held = pointer and pointer(interface)
    kind = type("Fixed", (), {"__array_interface__": interface})
    compiled = tn.jit(lambda x: x * np.asarray(held) if held else x * np.asarray(kind()))
    for memory[0] in (2, 2, 3):
        assert_same(compiled(X), X * memory)
    assert traces(compiled) == 2


def at_address(interface):
    return (ctypes.c_double * 3).from_address(interface["data"][0])


def as_bytes(interface):
    return np.frombuffer(ctypes.string_at(interface["data"][0], 24))


@pytest.mark.parametrize("pointer", [*POINTERS, at_address, as_bytes])
def test_raw_memory_that_the_step_itself_points_to_is_refused(pointer):
    memory = np.ones(3)
    make = functools.partial(pointer, memory.__array_interface__)
    with pytest.raises(tn.JitError, match=r"memory|from_address"):
        tn.jit(lambda x: x * np.asarray(make()))(X)


COMPUTED = [
    lambda x: x,
    lambda x: 2 * x + np.ones(3),
    lambda x: -x[0] > 0,
    lambda x: x.T[1:, 0] ** 2,
    lambda x: x.reshape(-1).sum(),
    lambda x: np.exp(x).max(0),
    lambda x: next(iter(x @ x.T)),
    lambda x: tn.Tensor(x) * 2,
    lambda x: tn.exp(x) + x,
    lambda x: x * tn.rand(()),
]
MAY_BE_REFUSED = [lambda x: tn.sum(x), lambda x: tn.power(x, 2) + 1, lambda x: tn.ones(3) * x]


@pytest.mark.parametrize("compute", COMPUTED + MAY_BE_REFUSED)
def test_the_class_of_a_computed_value_is_the_eager_one(compute):
    def step(x):
        value = compute(x)
        is_usual = type(type(value)) is type and isinstance(int, type)
        answers = (isinstance(value, kind) for kind in (tn.Tensor, np.ndarray, float))
        return type(value).__name__, *answers, is_usual

    is_hard = compute in MAY_BE_REFUSED or compute is COMPUTED[6]
    with contextlib.suppress(tn.JitError) if is_hard else contextlib.nullcontext():
        assert tn.jit(step)(X) == step(X)
    assert "type" not in globals()


ARRAYS = [lambda x: x * 2, lambda x: np.exp(x[::-1]).T.T, lambda x: x**2 - x.mean(), abs]


@pytest.mark.parametrize("is_captured", [False, True])
@pytest.mark.parametrize("array", ARRAYS)
def test_a_table_that_meets_a_computed_array_is_still_a_table(array, is_captured):
    table = pytest.importorskip("pandas").DataFrame(normal(4, 3, seed=1))

    def run(wrap, finish):
        if is_captured:
            return wrap(lambda x: finish(array(x) - table))(X)
        return wrap(lambda x, y: finish(array(x) - y))(X, table)

    for finish in (lambda t: t * 2, lambda t: t.to_numpy().mean(), lambda t: tn.Tensor(t).mean()):
        assert_same(run(tn.jit, finish), run(lambda f: f, finish))
    for finish in (lambda t: t.mean(), lambda t: t[0], lambda t: t - table[::-1]):
        with pytest.raises(tn.JitError, match="DataFrame"):
            run(tn.jit, finish)


@pytest.mark.parametrize("tensor", [tn.Tensor, tn.sin, nn.Linear(3, 3), lambda x: tn.sin(x) * 2])
def test_a_table_that_meets_a_tensor_is_not(tensor):
    table = pytest.importorskip("pandas").DataFrame(X)

    def step(x, y):
        return (tensor(x) - y).mean() + (tensor(x) - table).mean()

    assert_same(tn.jit(step)(X, table), step(X, table))
