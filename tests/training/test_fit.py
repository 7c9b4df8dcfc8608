"""fit does what a loop written by hand does, whatever its chunks."""

import numpy as np
import pytest
from sklearn.metrics import r2_score

import tinygrad_nn as tn
from tinygrad_nn import nn, optim
from tinygrad_nn.autograd import ops
from tinygrad_nn.nn import functional as F
from tinygrad_nn.training import stepper


def by_hand(model, x, y, optimizer, epochs, size, shuffle=True, clip=None, schedule=None):
    losses, accuracies = [], []
    for _ in range(epochs):
        shuffles = shuffle and size < len(x)
        order = ops.generator().permutation(len(x)) if shuffles else np.arange(len(x))
        total = hits = 0
        for start in range(0, len(x), size):
            rows = order[start : start + size]
            optimizer.zero_grad()
            outputs = model(x[rows])
            loss = F.cross_entropy(outputs, y[rows])
            loss.backward()
            if clip:
                optim.clip_grad_norm_(model.parameters(), clip)
            optimizer.step()
            total += loss.item() * len(rows)
            hits += (outputs.numpy().argmax(1) == y[rows]).sum()
        losses.append(total / len(x))
        accuracies.append(hits / len(x))
        if schedule:
            schedule.step()
    return losses, accuracies


@pytest.mark.parametrize(
    ("size", "shuffle", "noisy"),
    [(10, True, False), (16, True, False), (16, False, False), (99, True, True), (16, True, True)],
)
def test_matches_a_loop_written_by_hand(blobs, new_net, assert_same, jit, size, shuffle, noisy):
    expected = new_net(noisy)
    optimizer = optim.SGD(expected.parameters(), 0.1, momentum=0.9)
    losses, accuracies = by_hand(expected, *blobs, optimizer, 6, size, shuffle)
    random_state = tn.random_state.state_dict()

    model = new_net(noisy)
    history = tn.fit(
        model, *blobs, "cross_entropy", optim.SGD(model.parameters(), 0.1, momentum=0.9),
        epochs=6, batch_size=size, shuffle=shuffle, metrics="accuracy", jit=jit,
    )  # fmt: skip
    assert_same(model.state_dict(), expected.state_dict(), rtol=1e-9 if jit else 0)
    assert history == {"loss": pytest.approx(losses), "accuracy": pytest.approx(accuracies)}
    assert tn.random_state.state_dict()["pcg64"].tolist() == random_state["pcg64"].tolist()


def test_schedule_and_clipping(blobs, new_net, assert_same, jit):
    def start():
        model = new_net()
        optimizer = optim.Adam(model.parameters(), 0.05)
        return model, optimizer, optim.lr_scheduler.StepLR(optimizer, 2, 0.5)

    expected, optimizer, schedule = start()
    by_hand(expected, *blobs, optimizer, 5, 10, clip=0.1, schedule=schedule)
    model, optimizer, schedule = start()
    tn.fit(
        model, *blobs, F.cross_entropy, optimizer, epochs=5, batch_size=10, schedule=schedule,
        clip_norm=0.1, jit=jit,
    )  # fmt: skip
    assert_same(model.state_dict(), expected.state_dict(), rtol=1e-9)
    assert optimizer.lr == 0.05 / 4


@pytest.mark.parametrize("noisy", [False, True])
def test_chunks_make_no_difference(blobs, new_net, assert_same, monkeypatch, jit, noisy):
    runs = []
    for seconds, rows in [(0, 2**18), (100, 2**18), (100, 48)]:
        monkeypatch.setattr(stepper, "_CHUNK_SECONDS", seconds)
        monkeypatch.setattr(stepper, "_CHUNK_ROWS", rows)
        model = new_net(noisy)
        history = tn.fit(model, *blobs, "cross_entropy", epochs=7, batch_size=16, jit=jit)
        runs.append((history, model.state_dict()))
    for history, state in runs[1:]:
        assert history == runs[0][0]
        assert_same(state, runs[0][1])


def test_the_seed_decides_the_run(blobs, new_net):
    def run(seed):
        model = new_net(noisy=True)
        tn.seed(seed)
        return tn.fit(model, *blobs, "cross_entropy", epochs=2)

    assert run(1) == run(1) != run(2)


def test_own_generator_leaves_the_library_s_alone(blobs, new_net):
    model = new_net()
    before = ops.generator().bit_generator.state
    tn.fit(model, *blobs, "cross_entropy", shuffle=np.random.default_rng(0))
    assert ops.generator().bit_generator.state == before


@pytest.mark.parametrize(
    ("last_batch", "expected"),
    [
        ("short", [[0, 1, 2], [3, 4, 5], [6]]),
        ("drop", [[0, 1, 2], [3, 4, 5]]),
        ("fill", [[0, 1, 2], [3, 4, 5], [6, 0, 1]]),
    ],
)
def test_last_batch(last_batch, expected):
    seen = []

    def loss(outputs, targets):
        seen.append(targets.tolist())
        return outputs.sum() * 0 + targets.mean()

    history = tn.fit(
        nn.Linear(1, 1), np.ones(7), np.arange(7), loss, epochs=2, batch_size=3, shuffle=False,
        last_batch=last_batch,
    )  # fmt: skip
    assert seen == expected * 2
    assert history["loss"] == pytest.approx([np.concatenate(expected).mean()] * 2)


def test_many_epochs_of_one_batch_learn_xor(jit):
    model = nn.MLP(2, [8, 1], "tanh", "sigmoid", dtype="float32")
    x, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    optimizer = optim.SGD(model.parameters(), 2.0)
    history = tn.fit(model, x, y, "quadratic", optimizer, epochs=600, metrics="accuracy", jit=jit)
    assert history.epochs == 600
    assert history.last["accuracy"] == 1
    assert all(p.dtype == np.float32 for p in model.parameters())


def test_earlier_gradients_do_not_count_and_none_is_left(blobs, new_net, assert_same):
    expected = new_net()
    tn.fit(expected, *blobs, "cross_entropy", epochs=1)
    model = new_net()
    model(blobs[0]).sum().backward()
    tn.fit(model, *blobs, "cross_entropy", epochs=1)
    assert_same(model.state_dict(), expected.state_dict())
    assert all(p.grad is None for p in model.parameters())


def test_frozen_and_unlisted_parameters_stay(blobs, new_net, jit):
    model = new_net()
    model.layers[0].freeze()
    before = model.state_dict()
    optimizer = optim.SGD([model.layers[0].weight, model.layers[1].weight], 0.1)
    tn.fit(model, *blobs, "cross_entropy", optimizer, epochs=2, batch_size=10, jit=jit)
    changed = [key for key, value in model.state_dict().items() if (value != before[key]).any()]
    assert changed == ["layers.1.weight"]


def test_modes(blobs, new_net):
    model = new_net(noisy=True).eval()
    tn.fit(model, *blobs, "cross_entropy", epochs=1, validation=0.2)
    assert model[1].num_batches_tracked == 2  # it trained in train mode, and validated in eval
    assert not any(module.training for module in model.modules())

    model.train()
    model[1].eval()
    tn.fit(model, *blobs, "cross_entropy", epochs=2, validation=0.2)
    assert model[1].num_batches_tracked == 2
    assert [model.training, model[1].training, model[3].training] == [True, False, True]


def test_callback_sees_each_epoch_and_can_stop(blobs, new_net, jit):
    seen = []

    def callback(history):
        seen.append((history.epochs, len(history["val_loss"])))
        return np.int64(history.epochs) == 3 or "not True"

    history = tn.fit(new_net(), *blobs, "cross_entropy", validation=0.2, callback=callback, jit=jit)
    assert seen == [(1, 1), (2, 2), (3, 3)]
    assert history.stopped_early


def test_a_history_can_be_continued(blobs, new_net):
    whole = tn.fit(new_net(), *blobs, "cross_entropy", epochs=0)
    assert whole == {"loss": []}
    model = new_net()
    tn.fit(model, *blobs, "cross_entropy", epochs=2, history=whole)
    assert tn.fit(model, *blobs, "cross_entropy", epochs=3, history=whole) is whole
    assert repr(whole).startswith("History(epochs=5, loss=")
    with pytest.raises(ValueError, match="the history records"):
        tn.fit(model, *blobs, "cross_entropy", metrics="accuracy", history=whole)


def test_history_plots(blobs, new_net):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    history = tn.fit(new_net(), *blobs, "cross_entropy", epochs=3, validation=0.2)
    axes = history.plot()
    assert [list(line.get_ydata()) for line in axes.lines] == list(history.values())
    pyplot.close(axes.figure)


def test_progress_bar(blobs, new_net, capsys):
    tn.fit(new_net(), *blobs, "cross_entropy", epochs=3)
    assert capsys.readouterr().err == ""  # this is no terminal
    history = tn.fit(new_net(), *blobs, "cross_entropy", epochs=3, progress=True)
    last = capsys.readouterr().err.split("\r")[-1]
    assert "epoch 3/3: 100%" in last
    assert f"loss={history.last['loss']:.4g}" in last


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "entropy"}, "must be one of 'cross_entropy'"),
        ({"loss": lambda out, y: out}, r"one number, but has shape \(32, 3\)"),
        ({"loss": lambda out, y: None}, "returned None"),
        ({"loss": nn.CrossEntropyLoss}, r"CrossEntropyLoss\(\)"),
        ({"epochs": 2.5}, "epochs must be a whole number"),
        ({"batch_size": 0}, "batch_size must be at least 1"),
        ({"last_batch": "pad"}, "last_batch"),
        ({"shuffle": 3}, "shuffle is True"),
        ({"optimizer": optim.SGD}, "must be an optimizer such as"),
        ({"optimizer": optim.SGD([tn.Value(1.0)])}, "made for another model"),
        ({"schedule": 0.1}, "needs a step"),
        ({"schedule": optim.lr_scheduler.StepLR(optim.SGD([tn.Value(1.0)]), 1)}, "another optim"),
        ({"metrics": ["f1"]}, "one of 'accuracy'"),
        ({"metrics": [lambda out, y: 0, lambda out, y: 1]}, "is taken"),
        ({"metrics": [r2_score]}, "'r2_score' takes the targets first"),
        ({"patience": 1, "monitor": "val_loss"}, "monitor must be one of 'loss'"),
        ({"monitor": "loss"}, "set patience"),
        ({"patience": 1, "monitor": "m", "metrics": {"m": lambda out, y: 0}}, "maximize=True"),
        ({"callback": []}, "callback must be a function"),
        ({"clip_norm": -1}, "clip_norm"),
        ({"history": {}}, "tn.History"),
    ],
)
def test_bad_options_change_nothing(blobs, new_net, assert_same, options, message):
    model = new_net()
    with pytest.raises((TypeError, ValueError), match=message):
        tn.fit(model, *blobs, **{"loss": "cross_entropy", **options})
    assert_same(model.state_dict(), new_net().state_dict())
