"""A compiled function under a transform, or with a result that meets backward()."""

import contextlib
import types
from dataclasses import dataclass
from unittest import mock

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.compiler.tools import assert_same, normal, traces
from tests.transforms.loops import PROGRAMS, inputs
from tinygrad_nn import nn
from tinygrad_nn.autograd import ops, trees

W, X = normal(3, 3), normal(4, 3)


@contextlib.contextmanager
def no_eager_tanh():
    forward = mock.Mock(side_effect=AssertionError("it ran in NumPy"))
    with mock.patch.dict(vars(ops.tanh), forward=forward):  # tn.jit would refuse an assignment
        yield


def layer(w, x):
    return tn.tanh(x @ w)


def net():
    tn.seed(0)
    return nn.Sequential(nn.Linear(3, 5), nn.BatchNorm1d(5), nn.Tanh(), nn.Dropout(0.4))


def by_backward(f):
    w, x = tn.Value(W), tn.Value(X)
    (f(w, f(w * 2, x)) ** 2).sum().backward()
    return w.grad, x.grad


def per_sample(f, w):
    return tn.vmap(tn.grad(lambda w, x: (f(w, x) * x).sum()), (None, 0))(w, X)


USES = {
    "backward": by_backward,
    "grad": lambda f: tn.grad(lambda w: tn.sin(f(w, X)).sum())(W),
    "one tensor twice": lambda f: tn.grad(lambda w: (f(w, w) + f(w, 2 * w)).prod())(W),
    "vjp": lambda f: tn.vjp(f, W, X)[1](X),
    "vmap": lambda f: tn.vmap(f, (None, 0))(W, X),
    "two vmaps": lambda f: tn.vmap(lambda w: tn.vmap(lambda x: f(w, x))(X))(np.stack([W, -W])),
    "grad of vmap": lambda f: tn.grad(lambda w: tn.vmap(f, (None, 0))(w, X).prod())(W),
    "hessian": lambda f: tn.hessian(lambda w: f(w, X).sum())(W),
    "jacobian": lambda f: tn.jacobian(f)(W, X),
    "jvp": lambda f: tn.jvp(f, (W, X), (W, X)),
    "vmap of grad": lambda f: tn.vmap(tn.grad(lambda w, x: f(w, x).sum()), (None, 0))(W, X),
    "third": lambda f: tn.grad(lambda w: tn.hessian(lambda w: f(w, w).sum())(w).std())(W),
    "jvp of grad": lambda f: tn.jvp(tn.grad(lambda w: f(w, X).prod()), W, W.T),
    "grad of jvp": lambda f: tn.grad(lambda w: tn.jvp(f, (w, X), (w, X))[1].std())(W),
    "hessian of vmap": lambda f: tn.hessian(lambda x: tn.vmap(f, (None, 0))(W, x).prod())(X),
    "vmap of hessian": lambda f: tn.vmap(tn.hessian(lambda x: f(W, f(W, x)).sum()))(X),
    "vmap of jvp": lambda f: tn.vmap(lambda x: tn.jvp(f, (W, x), (W.T, 2 * x)))(X),
    "two vmaps of grad": lambda f: tn.vmap(lambda w: per_sample(f, w))(np.stack([W, -W])),
    "grad of vmap of grad": lambda f: tn.grad(lambda w: per_sample(f, w).std())(W),
    "vmap of grad of vmap": lambda f: tn.vmap(tn.grad(lambda w: tn.vmap(f, (None, 0))(w, X).std()))(
        np.stack([W, -W])
    ),
    "vmap of grad, of what is shared": lambda f: tn.vmap(
        tn.grad(lambda w, x: (x @ f(w, w)).std()), (None, 0)
    )(W, X),
}
OTHER_USES = {
    "jit": lambda f: tn.jit(tn.grad(lambda w: f(w, X).sum()))(W),
}


@pytest.mark.parametrize("use", USES)
def test_it_stays_compiled(use):
    compiled, expected = tn.jit(layer), USES[use](layer)
    assert_same(USES[use](compiled), expected)
    with no_eager_tanh():
        assert_same(USES[use](compiled), expected)


@pytest.mark.parametrize("use", OTHER_USES)
def test_every_other_derivative_is_right(use):
    compiled = tn.jit(layer)
    for _ in range(2):
        assert_same(OTHER_USES[use](compiled), OTHER_USES[use](layer))
    assert tn.gradcheck(compiled, W, X)


@pytest.mark.parametrize("program", PROGRAMS)
def test_the_backward_pass_of_compiled_loops(program):
    compiled = tn.jit(lambda w, x: program(tn, w, x))
    for seed in range(2):
        expected = tn.grad(program, (1, 2))(tn, *inputs(seed))
        for got, wanted in zip(tn.grad(compiled, (0, 1))(*inputs(seed)), expected, strict=True):
            np.testing.assert_allclose(got, wanted, 1e-9, 1e-12)
    assert traces(compiled) == 1


@pytest.mark.parametrize("order", [1, 2])
def test_a_model_is_differentiated_as_the_call_found_it(order):
    def run(wrap):
        model, x = net(), X.copy()
        forward, found = wrap(model), []
        for _ in range(3):
            first, second = forward(x), forward(2 * x)
            x += 1
            for p in model.parameters():
                p.data += 0.1
            if order == 2:
                found.append(tn.grad(lambda v: tn.grad(lambda u: forward(u)[0].sum())(v).std())(x))
            (first * second).sum().backward()
        return found, [p.grad for p in model.parameters()[::2]], model.state_dict(), tn.rand(2)

    for got, wanted in zip(*map(trees.leaves, (run(tn.jit), run(lambda f: f))), strict=True):
        np.testing.assert_allclose(got.numpy(), wanted.numpy(), 1e-9, 1e-12)


def test_a_change_of_mode_does_not_reach_back():
    def run(wrap):
        model = net()
        out = wrap(model)(X)
        model.eval()
        (out**2).sum().backward()
        return model[0].weight.grad

    assert_same(run(tn.jit), run(lambda f: f))


def test_nor_does_it_reach_back_into_a_gradient_that_has_a_graph():
    model = nn.Sequential(nn.Linear(3, 2), nn.Dropout(0.5)).eval()

    def gradient(forward):
        return tn.grad(lambda m: (forward(X).std(), m.train())[0])(model.eval())

    assert_same(gradient(tn.jit(model)), gradient(model))


def test_a_second_derivative_after_a_change_of_mode_is_an_error():
    model = net()
    compiled = tn.jit(model)

    def cost(x):
        out = compiled(x)
        model.eval()
        return (out**2).sum()

    with pytest.raises(RuntimeError, match="has changed since the call"):
        tn.grad(lambda x: tn.grad(cost)(x).std())(X)


def test_a_model_as_the_argument_of_grad():
    model = nn.MLP(3, [4, 1], "tanh")
    compiled, expected = tn.jit(model), tn.grad(lambda m: m(X).sum())(model)
    assert_same(tn.grad(lambda m: compiled(X).sum())(model), expected)
    with no_eager_tanh():
        assert_same(tn.grad(lambda m: compiled(X).sum())(model), expected)


OVER_A_MODEL = {
    "per sample": lambda cost, model: tn.vmap(tn.grad(cost), (None, 0))(model, X),
    "per sample, by the input": lambda cost, model: tn.vmap(tn.grad(cost, 1), (None, 0))(model, X),
    "hessian": lambda cost, model: tn.hessian(cost)(model, X),
    "jvp": lambda cost, model: tn.jvp(lambda x: cost(model, x), X, X),
    "jvp of grad": lambda cost, model: tn.jvp(
        lambda m: tn.grad(cost, 1)(m, X), model, model.state_dict()
    ),
}


@pytest.mark.parametrize("use", OVER_A_MODEL)
def test_derivatives_of_a_compiled_model_stay_compiled(use):
    model = nn.MLP(3, [2, 2], "tanh")
    model.layers[1].bias.requires_grad = False

    def run(forward):
        model.zero_grad()
        found = trees.leaves(OVER_A_MODEL[use](lambda m, x: (forward(x) ** 2).sum(), model))
        sum(part.sum() for part in found).backward()
        return found, [p.grad for p in model.parameters()[:3]]

    compiled = tn.jit(model)
    run(compiled)
    model.layers[0].weight.data *= 2
    expected = run(model)
    with no_eager_tanh():
        assert_same(run(compiled), expected)


@pytest.mark.parametrize("transform", [lambda f: tn.vmap(tn.grad(f)), tn.hessian])
def test_other_derivatives_see_tensors_as_the_call_did_and_refuse_other_changes(transform):
    def run(wrap, change):
        state = types.SimpleNamespace(scale=tn.Tensor(2.0), power=3)
        f = wrap(lambda x: (x * state.scale) ** state.power)

        def cost(x):
            out = f(x).sum()
            change(state)
            return out

        return transform(cost)(X)

    def grow(state):
        state.scale.data += 1

    assert_same(run(tn.jit, grow), run(lambda f: f, grow))
    with pytest.raises(RuntimeError, match="power has changed since the call"):
        run(tn.jit, lambda state: setattr(state, "power", 2))


def _counting(count, x):
    count.data += 1
    return x * x * count


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("transform", [lambda f: tn.vmap(tn.grad(f)), tn.hessian])
@pytest.mark.parametrize(
    "function",
    [
        lambda count, x: x * x * tn.rand(x.shape),
        _counting,
        lambda count, x: tn.sqrt(x),  # a NaN where the result is not used
        lambda count, x: tn.scan(lambda c, _: (tn.sin(c) * x, None), x, length=3)[0],
        lambda count, x: tn.softplus(x - x.detach()) * x,
    ],
)
def test_other_derivatives_with_draws_writes_nans_and_loops(function, transform):
    def run(wrap):
        tn.seed(0)
        count = tn.Tensor(1.0)
        f = wrap(lambda x: function(count, x))
        derivative = transform(lambda x: tn.where(x > 0, f(x), 0).sum())
        return derivative(X), derivative(X), count, tn.rand(1)

    assert_same(run(tn.jit), run(lambda f: f))


@dataclass
class Parts:
    mean: object
    spread: object
    count: int = 2


def test_results_that_are_views_records_or_unused():
    def parts(p):
        h = tn.tanh(p.mean) * p.count
        return Parts(h[0], h[1:]), tn.sqrt(h - h), p.spread

    def cost(f):
        def of(mean, spread):
            made, _, same = f(Parts(mean, spread))
            return (made.mean * made.spread).sum() * same.sum()

        return tn.grad(of, (0, 1))(X, W)

    compiled = tn.jit(parts)
    for _ in range(2):
        assert_same(cost(compiled), cost(parts))
    assert traces(compiled) == 1


def test_what_cannot_be_compiled_still_runs_under_a_transform():
    def doubled(x):
        x *= 2
        return x if x.ndim == 1 or x.sum() > 0 else -x

    compiled = tn.jit(doubled)
    for _ in range(10):
        for use in (lambda f: tn.grad(lambda x: f(x + 1).prod())(X), lambda f: tn.vmap(f)(X)):
            assert_same(use(compiled), use(doubled))


def test_a_training_step_s_loss_has_no_graph():
    w = tn.Value(W)

    @tn.jit
    def step():
        loss = (w * w).sum()
        loss.backward()
        return loss

    with pytest.raises(RuntimeError, match="inside that step"):
        step().backward()
