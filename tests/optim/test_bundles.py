"""Updating parameters as one vector gives, bit for bit, what updating them one by one gives."""

import gc
import sys
import weakref

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import nn, optim

SHAPES = [(3, 2), (), (4,), (0, 2), (2, 1, 3), (70, 71), (1,)]
RULES = [
    (optim.SGD, {}),
    (optim.SGD, {"momentum": 0.9, "dampening": 0.1, "weight_decay": 0.1}),
    (optim.RMSprop, {"centered": True, "momentum": 0.5}),
    (optim.Adam, {"amsgrad": True, "maximize": True}),
    (optim.AdamW, {}),
    (optim.Adagrad, {"lr_decay": 0.1}),
    (optim.Adadelta, {}),
]


def one_by_one(kind):
    return type("Single", (kind,), {"update": staticmethod(lambda *args: kind.update(*args))})


def trained(kind, options):
    rng = np.random.default_rng(0)
    params = [
        nn.Parameter(np.array(rng.normal(size=shape), dtype, order=order))
        for shape in SHAPES
        for dtype, order in [("f", "C"), ("d", "F")]
    ]
    optimizer = kind(params, lr=0.1, **options)
    for _ in range(6):
        for p in params:  # some miss a step, and so fall behind in their count
            p.grad = rng.normal(size=p.shape).astype(p.dtype) if rng.random() < 0.8 else None
        optimizer.step()
    return [*params, *optimizer.state_dict().values()]


@pytest.mark.parametrize(("kind", "options"), RULES)
def test_the_same_numbers_as_one_by_one(kind, options):
    for found, expected in zip(
        trained(kind, options), trained(one_by_one(kind), options), strict=True
    ):
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        assert np.array_equal(found.data, expected.data)


def test_an_overriding_rule_is_given_each_parameter_whole():
    shapes = []

    class Watching(optim.Adam):
        @staticmethod
        def update(p, g, state, lr, options):
            shapes.append(p.shape)
            return optim.Adam.update(p, g, state, lr, options)

    model = nn.Linear(3, 2)
    model([1.0, 2.0, 3.0]).sum().backward()
    Watching(model.parameters()).step()
    assert shapes == [(2, 3), (2,)]


@pytest.mark.parametrize("kind", [optim.SGD, optim.Adam])
def test_no_python_call_for_each_parameter(kind):
    def calls(count):
        params = [nn.Parameter([1.0, 2.0]) for _ in range(count)]
        sum(p.sum() for p in params).backward()
        optimizer, events, before = kind(params), [], sys.getprofile()
        optimizer.step()  # the first works out where each parameter lies
        gc.collect()  # a finalizer would count as a call
        sys.setprofile(lambda frame, event, _: events.append(event))
        optimizer.step()
        sys.setprofile(before)
        return events.count("call")

    assert calls(12) == calls(2)


def _swap(a, b, optimizer):
    a.data, b.data = b.detach(), a.detach()


def _write(a, b, optimizer):
    with tn.no_grad():
        b[1] = 5


def _forget(a, b, optimizer):
    optimizer.param_groups[0].states[1]["exp_avg"].data = 0


@pytest.mark.parametrize("change", [_swap, _write, _forget])
def test_a_change_between_two_steps_is_not_lost(change):
    def run(kind):
        params = [nn.Parameter([1.0, 2.0]), nn.Parameter([3.0, 4.0])]
        optimizer = kind(params, lr=0.1)
        for _ in range(3):
            optimizer.zero_grad()
            (params[0] * params[1]).sum().backward()
            optimizer.step()
            change(*params, optimizer)
        return [p.tolist() for p in params]

    assert run(optim.Adam) == run(one_by_one(optim.Adam))


def test_a_dropped_optimizer_frees_its_state():
    model = nn.Linear(3, 2)
    model([1.0, 2.0, 3.0]).sum().backward()
    (optimizer := optim.Adam(model.parameters())).step()
    vector = weakref.ref(optimizer.param_groups[0].states[0]["exp_avg"]._value.base)
    del optimizer
    gc.collect()
    assert vector() is None


def test_a_parameter_that_is_no_longer_trained_keeps_little_else_alive():
    params = [nn.Parameter(np.zeros(30_000)) for _ in range(40)]
    sum(p.sum() for p in params).backward()
    optim.Adam(params).step()
    assert max(p._value.base.size for p in params) <= 300_000
