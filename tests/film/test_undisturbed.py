"""Filming changes nothing in a run, bit for bit."""

import functools
import itertools
import random
import sys
import types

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


def scaled_by(source, monkeypatch):
    """A new model, whose forward and loss each multiply by the `scale()` that `source` defines."""
    other = types.ModuleType("settings")
    other.calls = 0
    monkeypatch.setitem(sys.modules, "settings", other)
    space = {"__name__": "script", "np": np, "tn": tn, "types": types, "functools": functools}
    exec(source, space)
    scale = space["scale"]

    class Scaled(Noisy):
        def forward(self, x):
            return super().forward(x) * (1 + 0.1 * scale())

    return Scaled()


COUNTING = "\ndef scale():\n    {0} += 1\n    return {0}"
ELSEWHERE = {
    "a global": "n = 0\ndef scale():\n    global n\n    n += 1\n    return n",
    "a new global": "def scale():\n global n\n n = globals().get('n', 0) + 1\n return n",
    "closure": "def f(n):\n def g():\n  nonlocal n\n  n += 1\n  return n\n return g\nscale = f(0)",
    "a generator": "rng = np.random.default_rng(0)\nscale = lambda: [rng.random() for _ in 'a'][0]",
    "its method": "scale = np.random.default_rng(0).random",
    "an old generator's": "scale = functools.partial(np.random.RandomState(0).uniform, 0, 1)",
    "Python's": "import random\nscale = random.Random(0).random",
    "a default": "def scale(log=[]):\n    log.append(0)\n    return len(log)",
    "a set": "seen = set()\nscale = lambda: seen.add(len(seen)) or len(seen)",
    "nested": "state = {'a': [{'n': 0}]}" + COUNTING.format("state['a'][0]['n']"),
    "an array": "counts = np.zeros(3)" + COUNTING.format("counts[1]"),
    "a tensor": "counts = tn.zeros(3)" + COUNTING.format("counts[1]"),
    "a class": "class A: n = 0" + COUNTING.format("A.n"),
    "an object": "class A: n = 0\na = A()" + COUNTING.format("a.n"),
    "a slot": "class A: __slots__ = ['n']\na = A()\na.n = 0" + COUNTING.format("a.n"),
    "a namespace": "a = types.SimpleNamespace(n=0)" + COUNTING.format("a.n"),
    "another file": "import settings" + COUNTING.format("settings.calls"),
    "a function's attribute": COUNTING.format("scale.n") + "\nscale.n = 0",
}


@pytest.mark.parametrize("source", ELSEWHERE.values(), ids=ELSEWHERE)
def test_state_outside_the_model_is_put_back(source, monkeypatch):
    def later_outputs(look):
        tn.seed(0)
        model = scaled_by(source, monkeypatch)
        look(model)
        return [model(X).tolist(), model(X).tolist()]

    alone = later_outputs(lambda model: None)
    assert later_outputs(lambda model: tn.Film(model, X, Y, "cross_entropy")()) == alone
    assert later_outputs(lambda model: tn.draw(model, X)) == alone


def test_what_a_loss_changes_is_put_back_after_the_replays_too():
    rng = np.random.default_rng(0)
    film = tn.Film(nn.MLP(2, [2]), X, Y, lambda out, y: F.cross_entropy(out, y) * rng.random())
    film()
    assert film.html
    assert rng.random() == np.random.default_rng(0).random()


def numbers():
    yield from range(10**6)


@pytest.mark.parametrize(
    "make", [itertools.count, lambda: iter(range(99)), lambda: (k for k in range(99)), numbers]
)
def test_an_iterator_is_refused_even_if_only_training_would_show_it(make):
    steps = make()

    class Annealed(nn.Linear):
        def forward(self, x):
            step = next(steps)
            return super().forward(x) * (step if self.training else 1)

    with pytest.raises(RuntimeError, match=r"takes items from an iterator.*if self.training"):
        tn.Film(Annealed(2, 2), X, Y, "cross_entropy")


def test_state_that_is_out_of_reach_is_refused_if_the_loss_shows_it(monkeypatch):
    source = "a = np.zeros(2**20 + 1)" + COUNTING.format("a[0]")
    with pytest.raises(RuntimeError, match="another result each time"):
        tn.Film(scaled_by(source, monkeypatch), X, Y, "cross_entropy")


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


def test_a_model_may_fill_a_tensor_of_its_own_under_vmap():
    def swapped(row):
        out = tn.zeros(2)
        out[0], out[1] = row[1], row[0]
        return out

    class Mapped(nn.Linear):
        def forward(self, x):
            return tn.vmap(swapped)(super().forward(x))

    model = Mapped(2, 2)
    film = tn.Film(model, X, Y, "cross_entropy")
    assert film.losses == [pytest.approx(F.cross_entropy(model(X), Y).item())]
    assert "linear" in tn.draw(model, X).dot.source
