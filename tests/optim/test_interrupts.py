"""Ctrl-C anywhere in a step or a load leaves the old state or the new one."""

import contextlib
from functools import partial

import pytest

import tinygrad_nn as tn
from tests.interrupts import assert_all_or_none, contents
from tinygrad_nn import nn, optim


def start(rule=optim.Adam, steps=0):
    tn.seed(steps)
    model = nn.ParameterList([nn.Parameter(tn.rand(2)) for _ in range(3)])
    first, *rest = model.parameters()
    opt = rule([{"params": [first]}, {"params": rest}], lr=0.1)
    schedule = optim.ExponentialLR(opt, 0.5)
    for p in model.parameters():
        p.grad = tn.rand(2)
    for _ in range(steps):
        opt.step()
        schedule.step()
    return {"model": model, "opt": opt, "schedule": schedule, "random": tn.random_state}


def check(action, rule=optim.Adam, every="line"):
    def build():
        run = start(rule)
        return partial(action, run), partial(contents, *run.values())

    assert_all_or_none(build, every)


@pytest.mark.parametrize(
    ("part", "rule", "every"),
    [("opt", optim.SGD, "opcode"), ("opt", optim.Adam, "line"), ("schedule", optim.SGD, "line")],
)
def test_a_step(part, rule, every):
    check(lambda run: run[part].step(), rule, every)


def test_a_step_under_an_interpreter():
    def build():
        params = [tn.Value(1.0), tn.Value(2.0)]
        (params[0] * params[1]).backward()
        return optim.SGD(params, 0.1).step, lambda: [p.item() for p in params]

    with tn.detect_anomaly():
        assert_all_or_none(build)


def test_a_new_setting():
    check(lambda run: run["opt"].param_groups[1].__setitem__("momentum", 0.9), optim.SGD)


@pytest.mark.parametrize("part", ["model", "opt", "schedule"])
def test_load_state_dict(part):
    state = start(partial(optim.SGD, momentum=0.9), steps=2)[part].state_dict()

    def build():
        target = start(optim.SGD)[part]
        return partial(target.load_state_dict, state), partial(contents, target)

    assert_all_or_none(build)


@pytest.mark.parametrize("fits", [True, False])
def test_loading_a_run(tmp_path, fits):
    def small(value):
        tn.seed(value)
        model = nn.ParameterList([nn.Parameter(value), nn.Parameter(value)])
        return {"model": model, "random": tn.random_state}

    tn.save(small(1) | ({} if fits else {"random": {}}), tmp_path / "run")

    def load(run):
        with contextlib.nullcontext() if fits else pytest.raises(tn.CheckpointError):
            tn.load(tmp_path / "run", into=run)

    def build():
        run = small(2)
        return partial(load, run), partial(contents, *run.values())

    assert_all_or_none(build)
