"""Rules and schedules that keep state give the same run compiled, and after a save and a load."""

from functools import partial

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.interrupts import assert_all_or_none, contents
from tinygrad_nn import nn, optim

CYCLE = partial(optim.OneCycleLR, max_lr=0.1, total_steps=13)
PLATEAU = partial(optim.ReduceLROnPlateau, factor=0.5, patience=1, cooldown=1, threshold=0.5)
RUNS = [
    (partial(optim.Adagrad, lr_decay=0.1), PLATEAU),
    (optim.Adadelta, partial(CYCLE, cycle_momentum=False)),
    (optim.SGD, CYCLE),
    (optim.Adam, CYCLE),
]


def start(rule, kind, dtype="float32"):
    tn.seed(0)
    model, x = nn.Linear(3, 2, dtype=dtype), tn.randn(4, 3).astype(dtype)
    optimizer = rule(model.parameters())
    schedule = kind(optimizer)

    def step():
        optimizer.zero_grad()
        loss = model(x).square().mean()
        loss.backward()
        optimizer.step()
        schedule.step(*[loss] * (kind is PLATEAU))

    return {"model": model, "optimizer": optimizer, "schedule": schedule}, step


@pytest.mark.filterwarnings("error")  # such as for a step that is traced again and again
@pytest.mark.parametrize(("rule", "kind"), RUNS)
def test_compiled(rule, kind):
    pytest.importorskip("llvmlite")
    (eager, step), (compiled, same) = start(rule, kind), start(rule, kind)
    first_rate = eager["optimizer"].lr
    for _ in range(12):
        step()
    tn.jit(same).repeat(12)
    assert eager["optimizer"].lr < first_rate / 4
    for name, part in compiled.items():
        for key, value in part.state_dict().items():
            expected = eager[name].state_dict()[key]
            assert value.dtype == expected.dtype
            np.testing.assert_allclose(value.numpy(), expected.numpy(), rtol=2e-5, err_msg=key)


@pytest.mark.parametrize(("rule", "kind"), RUNS)
def test_resumed(rule, kind, tmp_path):
    run, step = start(rule, kind)
    for number in range(12):
        tn.save(run, tmp_path / str(number))
        step()
    for number in (2, 3, 7):
        resumed, step = start(rule, kind)
        tn.load(tmp_path / str(number), into=resumed)
        for _ in range(12 - number):
            step()
        assert contents(*resumed.values()) == contents(*run.values())


@pytest.mark.parametrize("kind", [CYCLE, PLATEAU])
def test_ctrl_c_leaves_no_half_step(kind):
    def build():
        optimizer = optim.Adam([tn.Value(1.0)])
        schedule = kind(optimizer)
        return partial(schedule.step, *[1.0] * (kind is PLATEAU)), partial(contents, schedule)

    assert_all_or_none(build)


def test_a_cycled_momentum_can_be_read_set_and_saved():
    optimizer, other = optim.SGD([tn.Value(1.0)]), optim.SGD([tn.Value(1.0)])
    CYCLE(optimizer).step()
    (group,) = optimizer.param_groups
    now = group["momentum"]
    group["weight_decay"] = 0.1
    other.load_state_dict(optimizer.state_dict())
    assert 0.85 < now == group["momentum"] == other.param_groups[0]["momentum"] < 0.95
    group["momentum"] = 0.5
    assert group["momentum"] == 0.5


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda opt: optim.OneCycleLR(opt, 0.1, epochs=3), "total_steps, or epochs and"),
        (lambda opt: CYCLE(opt, max_lr=[0.1, 0.2]), "one for each of 1 groups"),
        (lambda opt: CYCLE(opt, max_momentum=1.0), "below 1"),
        (lambda opt: CYCLE(optim.Adagrad(opt.parameters())), "cycle_momentum=False"),
        (lambda opt: [s.step() for s in [CYCLE(opt)] * 14], "has 13 steps"),
        (lambda opt: PLATEAU(opt, factor=1), "below 1"),
        (lambda opt: PLATEAU(opt).step([1, 2]), "one number"),
        (lambda opt: PLATEAU(opt).load_state_dict(PLATEAU(opt, "max").state_dict()), "saved mode"),
        (lambda opt: optim.Adadelta(opt.parameters(), eps=0), "above 0"),
    ],
)
def test_refusals(action, message):
    with pytest.raises(ValueError, match=message):
        action(optim.Adam([tn.Value(1.0)]))
