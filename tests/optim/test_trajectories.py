"""Each rule and schedule follows PyTorch's for 100 steps."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tinygrad_nn import nn, optim

torch = pytest.importorskip("torch")

START = [np.random.default_rng(0).normal(size=shape) for shape in [(3, 2), (2,), ()]]


def trajectory(library, name, options, schedules=(), clip=None):
    ours = library is optim
    make = nn.Parameter if ours else lambda x: torch.tensor(x, requires_grad=True)
    w, b, sometimes = params = [make(x) for x in START]
    groups = [{"params": [w]}, {"params": [b, sometimes], "lr": 0.02, "weight_decay": 0.0}]
    opt = getattr(library, name)(groups, lr=0.01, **options)
    schedules = [getattr(library.lr_scheduler, kind)(opt, *args) for kind, *args in schedules]
    path = []
    for step in range(100):
        opt.zero_grad()
        loss = ((w @ b + step / 10).sin() * 3).sum()
        (loss + (sometimes * b[0]).cos() if step % 3 == 1 else loss).backward()
        if clip:
            norm = getattr(nn.utils if ours else torch.nn.utils, clip[0])(params, *clip[1:])
            path.append(0 if norm is None else norm.item())
        opt.step()
        for schedule in schedules:
            schedule.step(*[math.sin(step) - step / 40] * hasattr(schedule, "cooldown"))
        path += [x for p in params for x in p.detach().numpy().flat]
        for group in opt.param_groups:
            path += [group["lr"], group.get("momentum", 0), *group.get("betas", ())]
    return path


def follows(*args, **options):
    ours, theirs = (trajectory(library, *args, **options) for library in (optim, torch.optim))
    assert_allclose(ours, theirs, rtol=1e-9, atol=1e-13)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {}),
        ("SGD", {"weight_decay": 0.1, "maximize": True}),
        ("SGD", {"momentum": 0.9}),
        ("SGD", {"momentum": 0.9, "dampening": 0.3}),
        ("SGD", {"momentum": 0.8, "nesterov": True, "weight_decay": 0.1}),
        ("Adagrad", {}),
        ("Adagrad", {"lr_decay": 0.1, "initial_accumulator_value": 2.0, "weight_decay": 0.1}),
        ("Adagrad", {"eps": 0.1, "maximize": True}),
        ("Adadelta", {}),
        ("Adadelta", {"rho": 0.5, "eps": 1e-2, "weight_decay": 0.1, "maximize": True}),
        ("RMSprop", {}),
        ("RMSprop", {"alpha": 0.9, "eps": 1e-3, "weight_decay": 0.1, "momentum": 0.5}),
        ("RMSprop", {"centered": True}),
        ("Adam", {}),
        ("Adam", {"betas": (0.5, 0.9), "eps": 1e-2, "weight_decay": 0.1}),
        ("Adam", {"betas": (0.0, 0.9), "amsgrad": True, "maximize": True}),
        ("AdamW", {}),
        ("AdamW", {"weight_decay": 0.5}),
    ],
)
def test_rule(name, options):
    follows(name, options)


@pytest.mark.parametrize(
    "schedules",
    [
        [("StepLR", 7, 0.8)],
        [("MultiStepLR", [3, 40, 40], 0.5)],
        [("ExponentialLR", 0.97)],
        [("LinearLR", 0.1, 1.0, 20)],
        [("LinearLR", 1.0, 0.0, 49)],
        [("CosineAnnealingLR", 100)],
        [("CosineAnnealingLR", 15, 0.001)],
        [("LambdaLR", lambda t: 0.5 / (1 + t))],
        [("ReduceLROnPlateau", "min", 0.5, 3)],
        [("ReduceLROnPlateau", "min", 0.5, 1, 0.3, "rel", 0, 0, 1e-4)],
        [("ReduceLROnPlateau", "max", 0.7, 2, 0.2, "abs", 3, [0.004, 0.001])],
        [("CosineAnnealingLR", 120), ("StepLR", 30, 0.5)],
    ],
)
def test_schedule(schedules):
    follows("Adam", {}, schedules)


@pytest.mark.parametrize("name", ["SGD", "RMSprop", "AdamW"])
@pytest.mark.parametrize(
    "settings",
    [
        (0.002, 100),
        ([0.002, 0.001], None, 21, 5, 0.25, "linear", True, [0.5, 0.6], 0.9, 10, 100, True),
        (0.002, 100, None, None, 0.0, "cos", False),
    ],
)
def test_one_cycle(name, settings):
    follows(name, {}, [("OneCycleLR", *settings)])


@pytest.mark.parametrize(
    "clip",
    [("clip_grad_norm_", 4.0, power) for power in (2, 1, math.inf)] + [("clip_grad_value_", 1.5)],
)
def test_clipping(clip):
    follows("SGD", {"momentum": 0.5}, clip=clip)
