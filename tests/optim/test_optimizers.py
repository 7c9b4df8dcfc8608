import copy
import math
import pickle
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nn as tn
from tinygrad_nn import Tensor, Value, nn, optim
from tinygrad_nn.nn import functional as F

X = np.array([[1.0, 2.0], [-1.0, 0.5], [0.0, 3.0]])
RULES = [
    optim.SGD,
    partial(optim.SGD, momentum=np.float64(0.9), dampening=0.1, weight_decay=0.01),
    partial(optim.RMSprop, centered=True, momentum=0.5),
    partial(optim.Adam, amsgrad=True),
    optim.AdamW,
]


def set_up(rule, dtype="float32"):
    model = nn.MLP(2, [3, 2], "tanh", dtype=dtype)
    opt = rule(model.parameters(), lr=0.05)
    return model, opt, optim.CosineAnnealingLR(opt, 4)


def run(parts, steps):
    model, opt, schedule = parts
    for _ in range(steps):
        opt.zero_grad()
        F.mse_loss(model(X), X).backward()
        optim.clip_grad_norm_(model.parameters(), 1.0)
        opt.step()
        schedule.step()
    return [values(part) for part in parts]


def values(owner):
    return {key: (value.dtype, value.tolist()) for key, value in owner.state_dict().items()}


def test_first_steps_by_hand():
    def after(rule, steps, **options):
        p = Value(1.0)
        opt = rule([p], lr=0.1, **options)
        for _ in range(steps):
            p.grad = 2.0
            opt.step()
        return p.item()

    assert_allclose(after(optim.SGD, 1, weight_decay=0.5), 0.75)
    assert_allclose(after(optim.SGD, 2, momentum=0.5), 0.5)
    assert_allclose(after(optim.SGD, 1, momentum=0.5, nesterov=True), 0.7)
    assert_allclose(after(optim.RMSprop, 1, alpha=0.75, eps=0), 0.8)
    assert_allclose(after(optim.Adam, 3, eps=0), 0.7)
    assert_allclose(after(optim.AdamW, 1, eps=0, weight_decay=0.5), 0.85)


@pytest.mark.parametrize("rule", RULES)
def test_resuming_is_bit_for_bit(rule):
    parts, resumed = set_up(rule), set_up(rule)
    run(parts, 3)
    for part, fresh in zip(parts, resumed, strict=True):
        fresh.load_state_dict({key: value.numpy() for key, value in part.state_dict().items()})
    copies = copy.deepcopy(parts), pickle.loads(pickle.dumps(parts))
    expected = run(parts, 5)
    assert all(run(other, 5) == expected for other in (resumed, *copies))
    assert {dtype.name for dtype, _ in expected[0].values()} == {"float32"}


@pytest.mark.parametrize("rule", RULES)
def test_a_rule_gives_the_same_on_tensors_as_on_arrays(rule):
    parts = set_up(rule)
    watched = copy.deepcopy(parts)
    with tn.detect_anomaly():
        on_tensors = run(watched, 6)
    assert on_tensors == run(parts, 6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"state.3.exp_avg": np.ones(5)}, "shape"),
        ({"state.9.step": 1.0}, "unexpected"),
        ({"param_groups.0.lr": -1.0}, "lr must be"),
        ({"param_groups.0.betas": [0.9, 1.0]}, "below 1"),
    ],
)
def test_a_state_that_does_not_fit_changes_nothing(change, message):
    trained, opt = set_up(optim.Adam), set_up(optim.Adam)[1]
    run(trained, 2)
    before = values(opt)
    with pytest.raises(ValueError, match=message):
        opt.load_state_dict(trained[1].state_dict() | change)
    assert values(opt) == before


def test_loading_restores_the_settings():
    p = Value(1.0)
    opt = optim.Adam([p])
    opt.load_state_dict(optim.Adam([p], lr=0.3, betas=(0.5, 0.6)).state_dict())
    assert (opt.lr, opt.param_groups[0]["betas"]) == (0.3, (0.5, 0.6))


def test_a_rule_of_ones_own_keeps_each_parameters_dtype():
    class SignDescent(optim.Optimizer):
        @staticmethod
        def update(p, g, state, lr, options):
            return p - lr * np.sign(g), {}

    params = [nn.Parameter([1, -1], dtype=dtype) for dtype in ("float32", "float64")]
    sum((p * p).sum() for p in params).backward()
    SignDescent(params, lr=0.1).step()
    assert [p.dtype for p in params] == [np.float32, np.float64]
    assert params[1].tolist() == [0.9, -0.9]


def test_one_update_for_a_repeat_and_none_without_a_gradient():
    used, unused = Value(1.0), Value(1.0)
    opt = optim.SGD([used, used, unused], lr=0.25, weight_decay=1)
    used.backward()
    opt.step()
    assert (used.item(), unused.item()) == (0.5, 1)
    opt.zero_grad(set_to_none=False)
    assert (used.grad.item(), unused.grad) == (0, None)
    opt.zero_grad()
    assert used.grad is None


def test_groups_have_their_own_settings():
    weight, bias = Value(1.0), Value(1.0)
    opt = optim.SGD([{"params": weight, "weight_decay": 1}, {"params": [bias]}], lr=0.25)
    assert type(opt.lr) is float
    opt.lr *= 2
    opt.param_groups[1]["lr"] = 0.125
    opt.param_groups[1]["momentum"] = 0.5
    weight.grad = bias.grad = 1.0
    opt.step()
    opt.step()
    assert (weight.item(), bias.item()) == (-0.5, 1 - 0.125 * 2.5)
    with pytest.raises(ValueError, match="different rates"):
        opt.lr *= 2


def test_a_step_leaves_earlier_values_and_graphs_alone():
    p = Value([1.0, 2.0])
    kept, loss = p.data, (p * p).sum()
    opt = optim.SGD([p], lr=1)
    opt.step(loss.backward)
    opt.zero_grad()
    loss.backward()
    assert (p.tolist(), kept.tolist(), p.grad.tolist()) == ([-1, -2], [1, 2], [2, 4])


def test_a_step_that_fails_changes_nothing():
    first, second = Value(1.0), Value(1.0)
    opt = optim.Adam([first, second])
    first.grad, second.grad = 1.0, 1e200
    before = values(opt)
    with np.errstate(over="raise"), pytest.raises(FloatingPointError):
        opt.step()
    assert first.item() == 1 and values(opt) == before


P = Value([1.0, 2.0])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: optim.SGD([]), "no parameters"),
        (lambda: optim.SGD([{"params": []}]), "no parameters"),
        (lambda: optim.SGD([P * 2]), "cannot be trained"),
        (lambda: optim.SGD([Tensor(1.0)]), "cannot be trained"),
        (lambda: optim.SGD([nn.Buffer(1.0)]), "cannot be trained"),
        (lambda: optim.SGD([(P, Value(1.0))]), "flat list"),
        (lambda: optim.clip_grad_norm_([("p", P)], 1), "not a tuple"),
        (lambda: optim.SGD({P}), "no order"),
        (lambda: optim.LambdaLR(optim.SGD([P]), 0.5), "one function"),
        (lambda: optim.SGD([np.ones(2)]), "not a ndarray"),
        (lambda: optim.SGD([{"params": [P]}, {"params": [P]}]), "two groups"),
        (lambda: optim.SGD([{"params": [P], "decay": 1}]), "'weight_decay'.*'decay'"),
        (lambda: optim.SGD([P], lr=-1), "lr must be"),
        (lambda: optim.SGD([P], lr=math.nan), "lr must be"),
        (lambda: optim.SGD([P], lr="1e-3"), "must be a number"),
        (lambda: optim.SGD([P], nesterov=True), "momentum"),
        (lambda: optim.Adam([P], betas=0.9), "two numbers"),
        (lambda: optim.Adam([P], betas=(0.9, 1)), "below 1"),
        (lambda: optim.StepLR(optim.SGD([P]), 0), "at least 1"),
        (lambda: optim.clip_grad_norm_([P], -1), "max_norm"),
    ],
)
def test_bad_settings(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()


def rates(kind, steps, *args):
    opt = optim.SGD([P], lr=1.0)
    schedule, seen = kind(opt, *args), []
    for _ in range(steps):
        seen.append(opt.lr)
        schedule.step()
    return seen


def test_schedules_by_hand():
    assert rates(optim.StepLR, 5, 2, 0.5) == [1, 1, 0.5, 0.5, 0.25]
    assert_allclose(rates(optim.LinearLR, 5, 0.25, 1, 3), [0.25, 0.5, 0.75, 1, 1])
    cosine = 0.1 + 0.45 * (1 + np.cos(np.arange(25) * np.pi / 10))
    assert_allclose(rates(optim.CosineAnnealingLR, 25, 10, 0.1), cosine, rtol=1e-12)


def test_clipping_rescues_a_float32_gradient_whose_square_overflows():
    p = nn.Parameter([0, 0], dtype="float32")
    p.grad = [3e30, 4e30]
    assert_allclose(optim.clip_grad_norm_([p, p], 1).data, 5e30, rtol=1e-6)
    assert_allclose(p.grad.data, [0.6, 0.8], rtol=1e-6)
    p.grad = [math.nan, 1]
    with pytest.raises(RuntimeError, match="norm is nan"):
        optim.clip_grad_norm_(p, 1, error_if_nonfinite=True)


def test_a_decay_that_is_made_with_a_warm_up_starts_from_the_full_rate():
    opt = optim.SGD([P], lr=0.1)
    warm_up = optim.LambdaLR(opt, lambda t: min(t / 3, 1))
    decay, cosine = optim.LambdaLR(opt, lambda t: 0.5**t), optim.CosineAnnealingLR(opt, 1)
    seen = [opt.lr]
    for schedule in (warm_up, warm_up, warm_up, decay, cosine, cosine):
        schedule.step()
        seen.append(opt.lr)
    assert_allclose(seen, [0, 0.1 / 3, 0.2 / 3, 0.1, 0.05, 0, 0.1], atol=1e-17)


@pytest.mark.parametrize(
    ("between", "first"),
    [
        (lambda opt, warm_up: None, 1),
        (lambda opt, warm_up: setattr(opt, "lr", 0.125), 0.125),
        (lambda opt, warm_up: warm_up.step(), 0.75),
        (lambda opt, warm_up: (warm_up.step(), setattr(opt, "lr", 0.5)), 0.5),
    ],
)
def test_a_later_schedule_starts_from_the_present_rate(between, first):
    opt = optim.SGD([P], lr=1)
    between(opt, optim.LinearLR(opt, 0.5, 1, 2))
    optim.LambdaLR(opt, lambda t: 0.5**t).step()
    assert opt.lr == first / 2


def test_a_schedule_that_fails_for_one_group_changes_none():
    class Falling(optim.LRScheduler):
        def next_rate(self, rate, first_rate, t):
            return rate - 0.5

    schedule = Falling(optim.SGD([{"params": [P]}, {"params": [Value(1.0)], "lr": 0.25}], lr=1))
    with pytest.raises(ValueError, match="lr must be"):
        schedule.step()
    assert (schedule.get_last_lr(), schedule.last_epoch) == ([1, 0.25], 0)


UPDATES = [
    lambda params: optim.SGD(params).step,
    lambda params: optim.Adam(params).step,
    lambda params: partial(optim.clip_grad_norm_, params, 1),
    lambda params: partial(optim.clip_grad_value_, params, 1),
]
MISTAKES = {
    "no backward": lambda model: model(X),
    "cleared": lambda model: (model(X).sum().backward(), model.zero_grad()),
    "a copy": lambda model: copy.deepcopy(model)(X).sum().backward(),
    "converted": lambda model: (model(X).sum().backward(), model.float()),
}


@pytest.mark.parametrize("make", UPDATES)
@pytest.mark.parametrize("mistake", MISTAKES)
def test_an_update_that_finds_no_gradient_says_so(make, mistake):
    model = nn.Linear(2, 1)
    update = make(model.parameters())
    MISTAKES[mistake](model)
    with pytest.raises(RuntimeError, match="none of its parameters has a gradient"):
        update()


@pytest.mark.parametrize("make", UPDATES)
def test_a_compiled_update_says_so_on_a_later_call(make):
    pytest.importorskip("llvmlite")
    model = nn.Linear(2, 1)
    update = make(model.parameters())
    compiled = tn.jit(lambda: update())
    model(X).sum().backward()
    compiled()
    model.zero_grad()
    with pytest.raises(RuntimeError, match="none of its parameters has a gradient"):
        compiled()


@pytest.mark.parametrize("make", UPDATES)
def test_a_part_that_is_frozen_whole_is_left_in_peace(make):
    body, head = nn.Linear(2, 2), nn.Linear(2, 1)
    update, before = make(body.parameters()), values(body)
    head(body.freeze()(X)).sum().backward()
    update()
    assert values(body) == before


@pytest.mark.parametrize("clip", [optim.clip_grad_norm_, optim.clip_grad_value_])
def test_a_generator_that_is_used_up_is_refused(clip):
    model = nn.Linear(2, 1)
    params = (p for p in model.parameters())
    model(X).sum().backward()
    opt = optim.SGD([{"params": params}, {"params": (p for p in ())}])
    with pytest.raises(ValueError, match="generator is empty"):
        clip(params, 1)
    with pytest.raises(ValueError, match="used up"):
        opt.add_param_group({"params": params})
    with pytest.raises(RuntimeError, match="has a gradient"):
        clip([p.grad for p in model.parameters()], 1)


def test_a_parameter_that_is_slipped_into_a_group_is_not_passed_over():
    opt = optim.SGD([P])
    opt.param_groups[0]["params"].append(Value(1.0))
    with pytest.raises(ValueError, match="add_param_group"):
        opt.step()


@pytest.mark.parametrize(("before", "after"), [("float32", "float64"), ("float64", "float32")])
@pytest.mark.parametrize("rule", RULES[1:])
def test_state_of_another_dtype_is_refused(rule, before, after):
    parts = set_up(rule, before)
    parts[0].to(after)
    with pytest.raises(ValueError, match="make a new optimizer"):
        run(parts, 1)
