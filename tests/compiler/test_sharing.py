"""A transform over a model, while another thread uses the same model."""

import copy
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.compiler.tools import assert_same, normal, traces
from tinygrad_nn import nn, optim

X, Y = normal(6, 3), normal(6, 1)


class Weight(nn.Parameter):
    pass


class Net(nn.Module):
    """It has each kind of parameter, uses one twice, and holds a view of one."""

    def __init__(self):
        self.first, self.scale = Weight(normal(3, 100)), tn.Value(0.1)
        self.last, self.fixed = nn.Parameter(normal(100, 1)), nn.Parameter(0.5, requires_grad=False)
        self.row = self.last.T

    def forward(self, x, pause=lambda: None):
        h = tn.tanh(x @ self.first)
        pause()
        return (h @ self.last + h @ self.row.T + x @ self.first[:, :1]) * self.scale + self.fixed


def on_another_thread(job):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(job).result(60)


def trainer(model, wrap=lambda step: step):
    opt = optim.SGD(model.parameters(), lr=0.01)

    def step():
        opt.zero_grad()
        loss = ((model(X) - Y) ** 2).mean()
        loss.backward()
        opt.step()
        return loss

    return wrap(step)


def edit(model):
    for k in range(6):
        with tn.no_grad():
            model.first[0, k] += 1
    model.first.requires_grad = False
    return model(X)


def state(model):
    return [
        (p.numpy(), p.requires_grad, p.is_leaf, 0 if p.grad is None else p.grad.numpy())
        for p in model.parameters()
    ]


JOBS = {
    "train": lambda model: trainer(model)(),
    "train compiled": lambda model: trainer(model, tn.jit).repeat(3),
    "fit": lambda model: tn.fit(model, X, Y, "mse", epochs=2, shuffle=False, progress=False)[
        "loss"
    ],
    "predict": lambda model: tn.predict(model, X),
    "edit and freeze": edit,
    "transform": lambda model: tn.grad(lambda m: m(X).prod())(model),
    "copy": lambda model: [type(copy.deepcopy(model.first)) is Weight, state(copy.deepcopy(model))],
}
TRANSFORMS = {
    "grad": tn.grad,
    "jvp": lambda f: lambda m: tn.jvp(f, m, {k: p.data * 0 + 1 for k, p in m.named_parameters()}),
    "recompute": lambda f: tn.grad(tn.recompute(f)),
    "second": lambda f: tn.grad(lambda m: tn.grad(f)(m)["first"].std()),
}


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_neither_thread_disturbs_the_other(transform, job):
    model, alone, found = Net(), Net(), []
    expected = TRANSFORMS[transform](lambda m: m(X).sum())(alone)

    def cost(m):
        return m(X, lambda: found.append(on_another_thread(lambda: JOBS[job](model)))).sum()

    assert_same(TRANSFORMS[transform](cost)(model), expected)
    assert_same(found, [JOBS[job](alone) for _ in found])
    assert_same(state(model), state(alone))
    assert [*map(type, model.parameters())] == [Weight, tn.Tensor, nn.Parameter, nn.Parameter]


def test_a_compiled_step_keeps_its_program():
    model = Net()
    step = trainer(model, tn.jit)
    step.repeat(3)
    before = traces(step)
    tn.grad(lambda m: m(X, lambda: on_another_thread(step)).sum())(model)
    assert traces(step) == before


def test_tracing_a_transform_takes_back_no_other_threads_update():
    model, alone = Net(), Net()
    step, jobs = trainer(model), []
    trainer(alone)()

    def cost(m, x):
        return m(x).sum()

    def hook(frame, event, _):  # a debugger's hook, which may use threads
        if frame.f_code is cost.__code__ and not jobs:
            jobs.append(on_another_thread(step))

    compiled, before = tn.jit(tn.grad(lambda x, m: cost(m, m.scale * x))), sys.gettrace()
    sys.settrace(hook)
    try:
        compiled(X, model)
    finally:
        sys.settrace(before)
    assert_same(state(model), state(alone))
    assert_same(compiled(X, model), compiled.__wrapped__(X, alone))
    assert traces(compiled) == 1


def test_uses_on_the_functions_own_threads_count():
    def cost(m, run):
        return (run(lambda: tn.sin(X @ m.first)).sum() * m.last).std()

    for order in (tn.grad, lambda f: tn.grad(lambda m, run: tn.grad(f)(m, run)["first"].std())):
        assert_same(order(cost)(Net(), on_another_thread), order(cost)(Net(), lambda job: job()))


@pytest.mark.parametrize("wrap", [tn.jit, lambda f: f])
def test_the_functions_own_update_of_a_parameter_lasts(wrap):
    def cost(m):
        with tn.no_grad():
            m.first[0, 0] += 1
        return m(X).sum()

    model, gradient = Net(), wrap(tn.grad(cost))
    gradient(model), gradient(model)
    assert model.first[0, 0].item() == Net().first[0, 0].item() + 1 + 1 and model.first.is_leaf


def test_training_gives_the_same_weights_beside_a_stream_of_transforms():
    model, alone, is_over = Net(), Net(), threading.Event()

    def differentiate():
        while not is_over.is_set():
            assert np.isfinite(tn.grad(lambda m: m(X).sum())(model)["first"].numpy()).all()

    interval = sys.getswitchinterval()
    with ThreadPoolExecutor(1) as pool:
        try:
            sys.setswitchinterval(1e-5)
            stream = pool.submit(differentiate)
            for step in map(trainer, (model, alone)):
                for _ in range(100):
                    step()
        finally:
            sys.setswitchinterval(interval)
            is_over.set()
        stream.result()
    assert_same(state(model), state(alone))


def test_a_frozen_parameter_on_the_functions_own_thread_is_refused():
    def cost(model):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(model, [1.0, 2.0]).result().sum()

    with pytest.raises(RuntimeError, match="frozen parameter"):
        tn.grad(cost)(nn.Linear(2, 1).freeze())


def test_a_trace_takes_back_no_other_threads_draws():
    drawn = []

    def predict(x):
        return x * 2

    def hook(frame, event, _):  # a debugger's hook, which may use threads
        if frame.f_code is predict.__code__ and not drawn:
            drawn.append(on_another_thread(lambda: tn.rand().item()))

    before = sys.gettrace()
    sys.settrace(hook)
    try:
        assert_same(tn.jit(predict)(X), tn.Tensor(X * 2))
    finally:
        sys.settrace(before)
    drawn.append(tn.rand().item())
    tn.seed(0)
    assert drawn == [tn.rand().item(), tn.rand().item()]
