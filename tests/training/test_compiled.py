"""A compiled run equals the eager one, with as few programs as it can."""

import importlib

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import nn, optim
from tinygrad_nn.nn.named_losses import LOSSES
from tinygrad_nn.training import batches, stepper
from tinygrad_nn.training.metrics import half_mse

pytest.importorskip("llvmlite")
compiler = importlib.import_module("tinygrad_nn.compiler")


@pytest.fixture
def programs(monkeypatch):
    """The steps that have been handed to tn.jit."""
    steps, jit = [], compiler.jit
    monkeypatch.setattr(compiler, "jit", lambda step: steps.append(step) or jit(step))
    return steps


@pytest.fixture
def assert_as_eager(assert_same):
    def check(build, x, y, loss, **options):
        runs = []
        for jit in (False, True):
            tn.seed(0)
            model = build()
            optimizer = optim.SGD(model.parameters(), 0.05, momentum=0.9)
            history = tn.fit(model, x, y, loss, optimizer, epochs=3, jit=jit, **options)
            runs.append(model.state_dict() | optimizer.state_dict() | history)
        assert_same(*runs, rtol=1e-9)

    return check


@pytest.mark.parametrize("loss", [*LOSSES, half_mse])
def test_a_padded_batch_counts_only_its_own_rows(blobs, assert_as_eager, programs, loss):
    x, labels = blobs
    marks = np.eye(3)[labels]
    y = {"cross_entropy": labels, "nll": labels, "hinge": 2 * marks - 1}.get(loss, marks)
    assert_as_eager(lambda: nn.MLP(4, [3], output_activation="sigmoid"), x, y, loss, batch_size=16)
    assert len(programs) == 1


def test_padding_trips_no_check_that_the_batch_itself_would_pass(assert_same):
    """The first step saturates row 0 against its target, which the loss would refuse."""

    def run(jit):
        model = nn.Layer(2, 1, "sigmoid", bias=False)
        model.weight.data = 0
        x, y = [[1, 0], [2, 0], [0, 1]], [0, 1, 1]
        optimizer = optim.SGD(model.parameters(), 400.0)
        options = {"epochs": 1, "batch_size": 2, "shuffle": False, "jit": jit}
        tn.fit(model, x, y, "binary_cross_entropy", optimizer, **options)
        return model.state_dict()

    assert_same(run(jit=True), run(jit=False), rtol=1e-9)


class Centred(nn.Linear):
    def forward(self, x):
        return super().forward(x - x.mean(0))


@pytest.mark.parametrize(
    ("build", "options"),
    [
        (lambda: Centred(4, 3), {}),
        (lambda: nn.Layer(4, 3, lambda z: z - z.mean(0)), {}),
        (lambda: nn.Sequential(nn.Linear(4, 3), nn.Dropout(0.2)), {}),
        (lambda: nn.Linear(4, 3), {"loss": nn.CrossEntropyLoss([1, 2, 3])}),
        (lambda: nn.Linear(4, 3), {"metrics": "accuracy"}),
    ],
)
def test_nothing_is_padded_that_could_notice(blobs, assert_as_eager, programs, build, options):
    assert_as_eager(build, *blobs, **{"loss": "cross_entropy", "batch_size": 16} | options)
    assert len(programs) == 2


@pytest.mark.parametrize("options", [{"batch_size": None}, {"batch_size": 16}])
def test_python_is_not_entered_for_each_epoch(blobs, new_net, monkeypatch, options):
    calls, run = [], stepper.Stepper.run
    monkeypatch.setattr(stepper, "_CHUNK_SECONDS", 1e6)
    monkeypatch.setattr(stepper.Stepper, "run", lambda *args: calls.append(args) or run(*args))
    history = tn.fit(new_net(), *blobs, "cross_entropy", epochs=2000, jit=True, **options)
    assert history.epochs == 2000
    assert len(calls) <= 2


def test_a_callback_may_change_the_rate_and_the_model(blobs, assert_same):
    def run(jit):
        tn.seed(0)
        model = nn.MLP(4, [5, 3])
        optimizer = optim.SGD(model.parameters(), 0.1)

        def callback(history):
            optimizer.lr /= 2
            model.layers[1].bias.data = 0
            if history.epochs == 2:
                model.layers[0].freeze()

        tn.fit(model, *blobs, "cross_entropy", optimizer, epochs=4, callback=callback, jit=jit)
        return model.state_dict()

    assert_same(run(jit=True), run(jit=False), rtol=1e-9)


def test_a_step_that_cannot_compile_changes_nothing(blobs, new_net, assert_same):
    model = new_net()
    with pytest.raises(tn.JitError, match="item"):
        tn.fit(model, *blobs, "cross_entropy", metrics=lambda out, y: out.sum().item(), jit=True)
    assert_same(model.state_dict(), new_net().state_dict())


@pytest.mark.parametrize("kind", [np.random.PCG64, np.random.MT19937])
@pytest.mark.parametrize("rows", [2, 3, 7, 1024, 1025, 5001])
def test_the_native_shuffle_is_numpy_s(monkeypatch, kind, rows):
    monkeypatch.setattr(batches, "_MANY_ROWS", -1)
    monkeypatch.setattr(batches, "_LONG_EPOCH", 1)

    def draw(may_compile):
        generator = np.random.Generator(kind(1))
        queue = batches.Batches(rows, max(rows // 3, 1), "short", generator)
        return queue.peek(3 * queue.per_epoch, may_compile).tolist(), generator.random(2).tolist()

    assert draw(may_compile=True) == draw(may_compile=False)
