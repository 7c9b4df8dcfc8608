"""Saved state loads into the thing that it was saved from, or raises."""

from functools import partial

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.interrupts import contents
from tinygrad_nn import Value, nn, optim


class Pair(nn.Module):
    """Two parameters of one shape, declared in the given order."""

    def __init__(self, order="ab"):
        for name in order:
            setattr(self, name, nn.Parameter([1.0, 2.0]))


def push(model, opt):
    opt.zero_grad()
    (model.a.sum() + 10 * model.b.square().sum()).backward()
    opt.step()
    return model.a.tolist(), model.b.tolist()


def assert_refused(target, state, message):
    before = contents(target)
    with pytest.raises(ValueError, match=message):
        target.load_state_dict(state)
    assert contents(target) == before


MOMENTUM = partial(optim.SGD, lr=0.01, momentum=0.9)


@pytest.mark.parametrize("rule", [MOMENTUM, optim.Adam])
@pytest.mark.parametrize(
    "given", [nn.Module.named_parameters, nn.Module.parameters, lambda model: model]
)
def test_named_parameters_are_matched_by_name(tmp_path, rule, given):
    model, other = Pair("ab"), Pair("ba")
    opt, resumed = rule(given(model)), rule(given(other))
    push(model, opt)
    tn.save({"model": model, "opt": opt}, tmp_path / "run")
    tn.load(tmp_path / "run", into={"model": other, "opt": resumed})
    assert push(other, resumed) == push(model, opt)


@pytest.mark.parametrize("saves_objects", [True, False])
def test_a_run_is_refused_if_unnamed_parameters_have_changed_places(tmp_path, saves_objects):
    model, other, path = Pair("ab"), Pair("ba"), tmp_path / "run"
    opt = MOMENTUM([model.a, model.b])
    push(model, opt)
    run = {"model": model, "opt": opt}
    tn.save(run if saves_objects else {key: run[key].state_dict() for key in run}, path)
    for params in (other.parameters(), other.named_parameters()):
        with pytest.raises(tn.CheckpointError, match="state of 'model/a' to another"):
            tn.load(path, into={"model": other, "opt": MOMENTUM(params)})
    assert contents(other) == contents(Pair())
    resumed = MOMENTUM([other.a, other.b])
    tn.load(path, into={"model": other, "opt": resumed})
    assert push(other, resumed) == push(model, opt)


def test_a_run_is_refused_if_groups_of_one_size_have_changed_places(tmp_path):
    model = Pair()
    groups = [{"params": [model.a], "lr": 0.5}, {"params": [model.b]}]
    tn.save({"model": model, "opt": MOMENTUM(groups)}, tmp_path / "run")
    with pytest.raises(tn.CheckpointError, match="to another parameter"):
        tn.load(tmp_path / "run", into={"model": model, "opt": MOMENTUM(groups[::-1])})


A, B, C = Value(1.0), Value(1.0), Value(1.0)


def grouped(*groups):
    return MOMENTUM([{"params": group} for group in groups])


@pytest.mark.parametrize(
    ("saved", "here", "message"),
    [
        (optim.AdamW([A]), optim.Adam([A]), "saved kind is AdamW, but here it is Adam"),
        (optim.Adam([A]), optim.AdamW([A]), "saved kind is Adam, but here it is AdamW"),
        (optim.RMSprop([A]), optim.SGD([A]), "saved kind is RMSprop"),
        (optim.SGD([A, B]), optim.SGD([A]), "group_sizes is 2, but here it is 1"),
        (grouped([A, B], [C]), grouped([A], [B, C]), "group_sizes is 2,1, but here it is 1,2"),
        (grouped([("a", A)]), grouped([("b", A)]), "'b' is missing.*'a' is unexpected"),
        (grouped([("a", A)], [("b", B)]), grouped([("b", B)], [("a", A)]), "from its group"),
        (
            grouped([("w", A), ("w", B), ("c", C)]),
            grouped([("c", C), ("w", A), ("w", B)]),
            "not unique",
        ),
    ],
)
def test_another_optimizer_is_refused(saved, here, message):
    assert_refused(here, saved.state_dict(), message)


def test_names_that_repeat_or_that_one_side_lacks_go_by_position():
    saved = grouped([("w=1", A), ("w=1", B)])
    saved.param_groups[0].states[1]["momentum_buffer"].data = 5
    for here in (grouped([("w=1", B), ("w=1", C)]), grouped([B, C])):
        here.load_state_dict(saved.state_dict())
        assert [tensor.item() for tensor in here.buffers()] == [0.01, 0, 5]


@pytest.mark.parametrize(("first", "later"), [(0, 0.9), (0.9, 0)])
@pytest.mark.parametrize("built", [0, 0.9])
def test_a_setting_that_changed_during_the_run_is_resumed(first, later, built):
    model, other = Pair(), Pair()
    opt, resumed = MOMENTUM(model, momentum=first), MOMENTUM(other, momentum=built)
    push(model, opt)
    opt.param_groups[0]["momentum"] = later
    push(model, opt)
    other.load_state_dict(model.state_dict())
    resumed.load_state_dict(opt.state_dict())
    assert contents(resumed) == contents(opt)
    assert push(other, resumed) == push(model, opt)


def test_a_failed_run_takes_back_the_state_that_new_settings_made(tmp_path):
    opt = optim.SGD([A])
    before = contents(opt)
    tn.save({"opt": MOMENTUM([A]), "model": nn.Linear(1, 1)}, tmp_path / "run")
    with pytest.raises(tn.CheckpointError, match="'model'"):
        tn.load(tmp_path / "run", into={"opt": opt, "model": nn.Linear(2, 1)})
    assert contents(opt) == before


def test_a_rule_of_ones_own_may_have_settings_of_any_type():
    def build(**changes):
        settings = {"decay": 0, "pair": (1, 2), "mode": "fast", "limit": None, "squash": np.tanh}
        return optim.Optimizer([A], 0.1, **settings | changes)

    state, here = build(decay=0.5, pair=(3, 4)).state_dict(), build()
    here.load_state_dict(state)
    assert here.param_groups[0].options == build(decay=0.5, pair=(3, 4)).param_groups[0].options
    assert_refused(build(mode="slow"), state, "mode is 'fast', but here it is 'slow'")
    assert_refused(build(limit=1.0), state, "limit' is missing")


class Floored(optim.StepLR):
    def __init__(self, optimizer, floor, **settings):
        super().__init__(optimizer, **settings)
        self.floor = floor


STEP = partial(optim.StepLR, step_size=2)
HALVING = partial(optim.LambdaLR, lr_lambda=lambda t: 0.5**t)


@pytest.mark.parametrize(
    ("saved", "here", "message"),
    [
        (STEP, partial(optim.CosineAnnealingLR, T_max=2), "kind is StepLR"),
        (STEP, HALVING, "kind is StepLR"),
        (HALVING, STEP, "kind is LambdaLR"),
        (STEP, partial(STEP, step_size=3), "step_size is 2, but here it is 3"),
        (STEP, partial(STEP, gamma=0.5), "gamma is 0.1, but here it is 0.5"),
        (optim.LinearLR, partial(optim.LinearLR, total_iters=9), "total_iters"),
        (*(partial(optim.MultiStepLR, milestones=m) for m in ([1, 2], [1])), "milestones"),
        (*(partial(optim.CosineAnnealingLR, T_max=t) for t in (5, 6)), "T_max"),
        (*(partial(Floored, floor=floor, step_size=2) for floor in (0, 0.5)), "floor"),
        (*(partial(Floored, floor=0, step_size=size) for size in (1, 2)), "step_size"),
        (HALVING, partial(optim.LambdaLR, lr_lambda=lambda t: 0.9**t), "lr_lambda gave 0.25"),
    ],
)
def test_another_schedule_is_refused(saved, here, message):
    schedule, same = saved(optim.SGD([A], 1)), saved(optim.SGD([A], 0.5))
    schedule.step()
    schedule.step()
    assert_refused(here(optim.SGD([A], 1)), schedule.state_dict(), message)
    same.load_state_dict(schedule.state_dict())
    assert contents(same) == contents(schedule)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"last_lr.0": -1.0}, "lr must be"),
        ({"base_lrs.0": np.nan}, "lr must be"),
        ({"last_epoch": 0.5}, "is a count"),
    ],
)
def test_a_schedule_refuses_impossible_values(change, message):
    schedule = STEP(optim.SGD([A]))
    assert_refused(schedule, schedule.state_dict() | {"last_epoch": 3} | change, message)


def test_a_schedule_is_saved_and_loaded_in_a_compiled_step():
    pytest.importorskip("llvmlite")
    leader, follower = HALVING(optim.SGD([A], 1)), HALVING(optim.SGD([B], 1))

    @tn.jit
    def step():
        leader.step()
        follower.load_state_dict(leader.state_dict())
        return leader.optimizer.state_dict()["param_groups.0.lr"]

    assert [step().item() for _ in range(3)] == [0.5, 0.25, 0.125]
    assert contents(follower) == contents(leader)
    HALVING(optim.SGD([C], 1)).load_state_dict(follower.state_dict())


def test_a_compiled_step_carries_on_after_a_load():
    pytest.importorskip("llvmlite")
    model, twin = Pair(), Pair()
    opt, eager = optim.SGD(model, 0.01), optim.SGD(twin, 0.01)

    @tn.jit
    def step():
        opt.zero_grad()
        (model.a.sum() + 10 * model.b.square().sum()).backward()
        opt.step()

    for state in (MOMENTUM(Pair()).state_dict(), opt.state_dict(), MOMENTUM(Pair()).state_dict()):
        opt.load_state_dict(state)
        eager.load_state_dict(state)
        for _ in range(3):
            step()
            np.testing.assert_allclose(push(twin, eager), [model.a.data, model.b.data], rtol=1e-12)
