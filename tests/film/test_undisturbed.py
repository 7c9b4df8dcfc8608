"""Filming changes nothing in a run, bit for bit."""

import random

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.film.reading import points
from tinygrad_nn import nn, optim
from tinygrad_nn.nn import functional as F

X, Y = points(24)


class Noisy(nn.Module):
    """It draws and counts even in eval mode."""

    def __init__(self):
        self.net = nn.Sequential(
            nn.Linear(2, 5), nn.BatchNorm1d(5), nn.ReLU(), nn.Dropout(0.3), nn.Linear(5, 2)
        )
        self.calls = nn.Buffer(0.0)

    def forward(self, x):
        self.calls.data = self.calls + 1
        return self.net(x + 0.01 * tn.randn(*x.shape)) + 0.001 * self.calls


class Stateful(Noisy):
    """It keeps state where no compiled step could."""

    def __init__(self):
        super().__init__()
        self.rng, self.log, self.count = np.random.default_rng(0), [], 0

    def forward(self, x):
        self.count += 1
        self.log.append(self.rng.random() + np.random.rand() + random.random())
        return super().forward(x) * (1 + sum(self.log) / self.count)


def with_fit(model, opt, film, jit=False):
    history = tn.fit(
        model, X, Y, "cross_entropy", opt, epochs=3, batch_size=8, callback=film, jit=jit
    )
    return history["loss"]


def by_hand(model, opt, film):
    for _ in range(3):
        opt.zero_grad()
        loss = F.cross_entropy(model(tn.Tensor(X)), Y)
        film()
        loss.backward()
        film()
        opt.step()
    return loss.item()


def compiled(model, opt, film):
    @tn.jit
    def step(x, y):
        opt.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        opt.step()
        return loss

    for _ in range(4):
        loss = step(X, Y)
        film()
    assert step._traces == 1
    return loss.item()


def outcome(make, train, is_filmed):
    tn.seed(0), np.random.seed(0), random.seed(0)
    model = make()
    opt = optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    film = tn.Film(model, X, Y, "cross_entropy") if is_filmed else lambda *_: None
    result = train(model, opt, film)
    if is_filmed:
        assert len(set(film.losses)) >= 3
        assert film.html
    return (
        result,
        [tensor.numpy().tobytes() for tensor in model.parameters() + model.buffers()],
        [None if p.grad is None else p.grad.numpy().tobytes() for p in model.parameters()],
        [module.training for module in model.modules()],
        (tn.rand().item(), np.random.rand(), random.random()),
    )


@pytest.mark.parametrize("train", [with_fit, by_hand])
@pytest.mark.parametrize(
    "make", [Stateful, lambda: nn.Sequential(nn.Layer(2, 4), nn.Dropout(), nn.Linear(4, 2))]
)
def test_an_eager_run_is_the_same(make, train):
    assert outcome(make, train, True) == outcome(make, train, False)


@pytest.mark.parametrize("train", [compiled, lambda *run: with_fit(*run, jit=True)])
def test_a_compiled_run_is_the_same(train):
    pytest.importorskip("llvmlite")
    assert outcome(Noisy, train, True) == outcome(Noisy, train, False)


def test_a_compiled_model_part_or_loss_is_not_traced_for_the_film():
    pytest.importorskip("llvmlite")
    part, loss = tn.jit(nn.Layer(2, 3)), tn.jit(F.cross_entropy)
    model = tn.jit(nn.Sequential(part, nn.Linear(3, 2)))
    film = tn.Film(model, X, Y, loss)
    film()
    assert [part._traces, loss._traces, model._traces] == [0, 0, 0]
    assert film.losses[1] == pytest.approx(F.cross_entropy(model(X), Y).item())


def test_a_call_inside_a_compiled_step_is_refused():
    pytest.importorskip("llvmlite")
    model = nn.MLP(2, [2])
    film = tn.Film(model, X, Y, "cross_entropy")
    with pytest.raises(RuntimeError, match="after the compiled step"):
        tn.jit(lambda x: (model(x), film())[0])(X)


def test_mixed_modes_stay_and_a_frame_can_be_taken_under_no_grad_or_detect_anomaly():
    model = Noisy()
    model.net[1].eval()
    modes = [module.training for module in model.modules()]
    film = tn.Film(model, X, Y, "cross_entropy")
    with tn.no_grad():
        film()
    model.net[0].weight.data = np.nan
    with tn.detect_anomaly():
        film()
    first, second, third = (shot.frame["gradient1"] for shot in film._shots)
    assert first == second > 0
    assert np.isnan(third)
    assert [module.training for module in model.modules()] == modes


def test_later_edits_of_the_data_do_not_reach_the_film():
    x = X.copy()
    film = tn.Film(nn.MLP(2, [2]), x, Y, "cross_entropy")
    x[:] = 0
    film()
    assert film.losses[0] == film.losses[1]
