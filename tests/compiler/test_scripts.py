"""Ways that scripts and notebooks hold state. Each gives what eager does, in a few traces."""

import argparse
import collections
import contextvars
import copy
import dataclasses
import enum
import functools
import operator
import threading
import types

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.compiler.tools import assert_same, normal, traces
from tinygrad_nn import nn, optim
from tinygrad_nn.autograd import trees

X = normal(5, 4)
SCRIPTS = []


def script(most_traces):
    """A script takes `jit`, which may do nothing, and yields whatever is to be compared."""
    return lambda run: SCRIPTS.append(pytest.param(run, most_traces, id=run.__name__))


def _net():
    model = nn.Sequential(nn.Linear(4, 4), nn.Dropout(0.3), nn.Tanh())
    return model, optim.SGD(model.parameters(), lr=0.1, momentum=0.5)


def _train(opt, loss):
    opt.zero_grad()
    loss.backward()
    opt.step()
    return loss


def _grads(model):
    return [np.nan if p.grad is None else p.grad for p in model.parameters()]


@script(4)
def steps_that_set_their_own_mode(jit):
    model, opt = _net()
    train = jit(lambda x: _train(opt, model.train()(x).sum()))
    evaluate = jit(lambda x: model.eval()(x))
    for _ in range(6):
        yield train(X), model.training, evaluate(X), model.training


@script(2)
def steps_that_set_a_phase(jit):
    class Run:
        phase = "idle"

    state, local = {"phase": "idle"}, threading.local()
    local.phase = "idle"

    def step(x):
        Run.phase = state["phase"] = local.phase = "busy"
        return x * 2

    step = jit(step)
    for _ in range(4):
        Run.phase = state["phase"] = local.phase = "idle"
        yield step(X), [phase == "busy" for phase in (Run.phase, state["phase"], local.phase)]


@script(1)
def a_critic_frozen_round_the_call(jit):
    (maker, opt), (critic, _) = _net(), _net()
    step = jit(lambda x: _train(opt, critic(maker(x)).sum()))
    for _ in range(4):
        critic.freeze()
        yield step(X)
        critic.unfreeze()


@script(1)
def a_critic_frozen_within_the_step(jit):
    (maker, opt), (critic, _) = _net(), _net()

    @jit
    def step(x):
        critic.freeze()
        loss = _train(opt, critic(maker(x)).sum())
        critic.zero_grad()
        critic.unfreeze()
        return loss

    for _ in range(4):
        critic(X).sum().backward()
        yield step(X), _grads(critic)


@script(3)
def rivals_that_freeze_each_other(jit):
    (maker, maker_opt), (critic, critic_opt) = _net(), _net()

    @jit
    def step(x, trains_critic):
        critic.requires_grad_(trains_critic)
        maker.requires_grad_(not trains_critic)
        return _train(critic_opt if trains_critic else maker_opt, critic(maker(x)).sum())

    for k in range(8):
        yield step(X, k % 2 == 0), [p.requires_grad for p in critic.parameters()]


@script(1)
def a_frozen_layer_keeps_its_gradient(jit):
    model, opt = _net()
    model(X).sum().backward()
    model.freeze()
    jit(opt.step)()
    yield _grads(model.unfreeze())


@script(5)
def accumulation_with_a_schedule_and_an_average(jit):
    model, opt = _net()
    average, schedule = copy.deepcopy(model), optim.ExponentialLR(opt, 0.9)
    accumulate = jit(lambda x: model(x).sum().backward())

    @jit
    def update():
        opt.step()
        schedule.step()
        for mean, p in zip(average.parameters(), model.parameters(), strict=True):
            mean.data = 0.9 * mean.data + 0.1 * p.data

    for k in range(12):
        accumulate(X * k / 4)
        if k % 3 == 2:
            update()
            opt.zero_grad(set_to_none=k > 6)
        yield average(X), opt.lr, _grads(model)


@script(1)
def a_counter_named_like_a_method(jit):
    model, opt = _net()
    run = argparse.Namespace(step=0, sum=0.0, scale=2.0)
    step = jit(lambda x: _train(opt, model(x).sum() * run.scale))
    for run.step in range(4):
        run.sum += step(X).item()
    yield run.sum


@script(2)
def a_model_that_keeps_its_history(jit):
    class Net(nn.Module):
        def __init__(self):
            self.layer, self.losses, self.last = nn.Linear(4, 2), [], tn.zeros(())

    model = Net()
    step = jit(lambda x: sum((p * p).sum() for p in model.parameters()) + model.layer(x).sum())
    for k in range(6):
        model.last = step(X)
        model.losses.append(nn.Parameter(1.0) if k == 4 else model.last)
        yield model.last


@script(2)
def a_function_chosen_by_name(jit):
    run = argparse.Namespace(history=[])
    step = jit(lambda x: getattr(tn, run.activation)(x))
    for run.activation in ("relu", "relu", "tanh", "tanh"):
        run.history.append(step(X))
    yield run.history


@script(5)
def settings_that_c_code_reads(jit):
    run, weights = argparse.Namespace(scale=1), {"a": 1}
    scale_of, values = operator.attrgetter("scale"), weights.values()
    steps = jit(lambda x: x * scale_of(run)), jit(lambda x: x * sum(values))
    for run.scale, weights["a"] in [(1, 1), (2, 2)]:
        yield [step(X) for step in steps]


@script(6)
def names_that_the_step_is_first_to_set(jit):
    shared = types.ModuleType("shared")

    @jit
    def set_attribute():
        shared.scale = 2

    @jit
    def set_cell():
        nonlocal shift
        shift = 3

    for _ in range(2):
        set_attribute(), set_cell()
    shared.scale = shift = 0
    set_attribute(), set_cell()
    yield shared.scale, shift


@script(3)
def gradients_that_are_held_as_tensors(jit):
    w = tn.Value(np.ones(4))
    halve = jit(lambda: optim.clip_grad_norm_([w], 0.5))

    @jit
    def descend(p, g):
        g.data = g * 0.5
        p.data -= p.grad

    @jit
    def swap():
        w.grad.data = w.grad * 3
        w.grad = w.grad + 1

    for _ in range(3):
        (w * w).sum().backward()
        held = w.grad
        halve(), descend(w, held), swap()
        yield held.copy(), w.grad.copy(), w.copy()


@script(2)
def an_optional_setting_beside_a_history(jit):
    run = argparse.Namespace(history=[], data=np.zeros(200_000))
    step = jit(lambda x: x * getattr(run, "scale", 2))
    for k in range(6):
        run.history.append(step(X))
        if k >= 3:
            run.scale = 3
    yield run.history


@script(2)
def a_setting_that_a_module_gains(jit):
    config = types.ModuleType("config")
    step = jit(lambda x: x * hasattr(config, "scale"))
    yield step(X)
    config.scale = 1
    yield step(X)


@script(2)
def a_mark_that_a_parameter_gains(jit):
    weight = nn.Parameter(2.0)
    step = jit(lambda x: x * weight * getattr(weight, "lr_scale", 1))
    yield step(X)
    weight.lr_scale = 3
    yield step(X)


@script(1)
def a_setting_written_by_name(jit):
    run, name = argparse.Namespace(done=False), "done"
    step = jit(lambda: setattr(run, name, True))
    for _ in range(3):
        run.done = False
        step()
        yield run.done


@script(2)
def settings_in_a_subclass_of_a_standard_class(jit):
    class Config(collections.UserDict):
        pass

    config = Config(scale=2)
    step = jit(lambda x: x * config["scale"])
    for config["scale"] in (2, 2, 3):
        yield step(X)


@script(2)
def settings_in_a_context_variable(jit):
    scale = contextvars.ContextVar("scale", default=2)
    step = jit(lambda x: x * scale.get())
    yield step(X), step(X)
    scale.set(3)
    yield step(X)


@script(3)
def settings_in_a_dataclass_with_an_enum(jit):
    kinds = enum.Enum("Kind", {"SMALL": 1, "LARGE": 5})
    config = dataclasses.make_dataclass("Config", ["kind", "shift"])(kinds.SMALL, 0)
    step = jit(lambda x: x * config.kind.value + dataclasses.replace(config).shift)
    for config.kind, config.shift in [(kinds.SMALL, 0), (kinds.LARGE, 0), (kinds.LARGE, 1)] * 2:
        yield step(X)


@script(8)
def settings_behind_a_cache(jit):
    for size in (None, 4):
        first = [2]
        settings = functools.lru_cache(size)(lambda: {"scale": first[0]})  # noqa: B023
        step = jit(lambda x: x * settings()["scale"])  # noqa: B023
        yield step(X), step(X), step(X)
        settings()["scale"] = 3
        yield step(X)
        first[0] = 4
        settings.cache_clear()
        settings()
        yield step(X)


@script(6)
def a_mask_kept_for_each_length(jit):
    masks = {}

    @jit
    def step(x):
        if len(x) not in masks:
            masks[len(x)] = tn.tril(tn.ones((len(x), 4)))
        return x * masks[len(x)]

    for length in (2, 3, 4) * 4:
        yield step(X[:length])


@script(1)
def arguments_that_are_made_afresh(jit):
    model, _ = _net()
    step = jit(lambda f, parameters, data, kind: f(data["x"]) * parameters[1] * (kind == "a"))
    for k in range(3):
        data = collections.OrderedDict(x=X * k)
        yield step(model.forward, model.parameters(), data, np.str_("a"))


@script(3)
def an_argument_that_is_given_a_gradient(jit):
    @jit
    def saliency(x):
        x.requires_grad = True
        (x * x).sum().backward()

    for k in range(3):
        saliency(x := tn.Tensor(X * k))
        yield x.requires_grad, _grads(types.SimpleNamespace(parameters=lambda: [x]))


@script(1)
def a_model_that_a_class_shares(jit):
    class Holder:
        net = jit(_net()[0])

    yield Holder().net(X), Holder().net(X)


@script(4)
def a_fallback_for_a_matrix_that_fails(jit):
    def is_definite(a):
        try:
            tn.linalg.cholesky(a)
        except np.linalg.LinAlgError:
            return False
        return True

    for signs in ([1, -1, 1], [-1, 1, -1, 1]):
        step = jit(is_definite)
        yield [step(np.eye(2) * sign) for sign in signs]


@pytest.mark.parametrize(("run", "most_traces"), SCRIPTS)
def test_a_script_is_as_eager(run, most_traces):
    made = []

    def jit(function):
        made.append(tn.jit(function))
        return made[-1]

    expected = list(run(lambda function: function))
    tn.seed(0)
    assert_same(list(run(jit)), expected)
    assert sum(map(traces, made)) <= most_traces


def _long_loop(w, xs, index):
    """Thousands of ops, with views, checks, draws, NumPy calls and a scan among them."""
    xs = tn.Tensor(xs)
    h, kept, total = xs[0], [], 0.0
    for k, x in enumerate(xs):
        h = tn.tanh(h @ w.T + x * (0.1 * k)) + tn.rand(3) * -0.0 + xs[index][k % 3] ** 2
        total = total + tn.linalg.slogdet(w + h)[1] * (k % 2) + h[:2].max()
        kept.append(h[::-1])
        if k % 60 == 7:
            h = tn.scan(lambda c, row: (tn.sin(c * row), None), h, w)[0] * tn.linalg.svdvals(w)
    return tn.stack(kept).var() + total


def test_a_long_python_loop_is_planned_once_for_its_like_turns():
    def both(w, xs, index):
        return tn.value_and_grad(_long_loop, (0, 1))(w, xs, index)

    compiled = tn.jit(both)
    for seed in range(2):
        given = normal(3, 3, seed=seed) / 2, normal(150, 3, seed=seed) / 9, np.int64(seed)
        for got, wanted in zip(*map(trees.leaves, (compiled(*given), both(*given))), strict=True):
            np.testing.assert_allclose(got, wanted, 1e-9, 1e-11)
    assert compiled.inspect(*given).kernels.count("may recur") > 20
    with pytest.raises(IndexError):
        compiled(*given[:2], np.int64(150))
