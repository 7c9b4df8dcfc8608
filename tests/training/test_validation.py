"""Validation, metrics and early stopping."""

import functools

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import nn, optim
from tinygrad_nn.nn import functional as F
from tinygrad_nn.training.patience import Patience


def test_validation_scores_the_model_in_eval_mode(blobs, new_net, jit):
    x, y = blobs
    model = new_net(noisy=True)
    history = tn.fit(
        model, x[:32], y[:32], "cross_entropy", epochs=2, validation=(x[32:], y[32:]),
        metrics=["accuracy"], jit=jit,
    )  # fmt: skip
    outputs = model.eval()(x[32:])
    assert history.last["val_loss"] == pytest.approx(F.cross_entropy(outputs, y[32:]).item())
    assert history.last["val_accuracy"] == np.mean(outputs.numpy().argmax(1) == y[32:])


def test_held_out_rows_are_spread_and_never_trained_on():
    model, seen = nn.Linear(1, 1), {True: set(), False: set()}

    def loss(outputs, targets):
        seen[outputs.requires_grad].update(targets.tolist())
        return outputs.sum()

    for _ in range(2):  # as when a run is resumed
        tn.fit(model, np.ones(100), np.arange(100), loss, epochs=1, validation=0.2)
    assert (len(seen[True]), len(seen[False])) == (80, 20)
    assert seen[True].isdisjoint(seen[False])
    assert min(seen[False]) < 30 and max(seen[False]) > 70


def test_evaluate_takes_each_metric_over_all_the_rows():
    x, y = np.linspace(0, 1, 30), np.linspace(0, 5, 30) ** 2
    model = nn.Linear(1, 1)
    errors = tn.predict(model, x, batch_size=7)[:, 0] - y
    metrics = {"worst": lambda out, y: np.abs(out.numpy()[:, 0] - y.numpy()).max(), "l1": "mae"}
    assert tn.evaluate(model, x, y, "mse", metrics=metrics, batch_size=7) == pytest.approx(
        {"loss": np.mean(errors**2), "worst": abs(errors).max(), "l1": abs(errors).mean()}
    )


def test_predict_turns_dropout_off_for_the_call_only(blobs, new_net):
    model = new_net(noisy=True)
    outputs = tn.predict(model, blobs[0], batch_size=7)
    assert model.training
    np.testing.assert_allclose(outputs, model.eval()(blobs[0]).numpy())


def test_quadratic_cost_of_a_flat_output_is_a_mean():
    neuron, x, y = nn.Neuron(2, "tanh"), np.eye(4, 2), np.ones(4)
    expected = np.mean((neuron(x).numpy() - y) ** 2) / 2
    assert tn.evaluate(neuron, x, y, "quadratic")["loss"] == pytest.approx(expected)


SCORES = [[0.9, 0.2], [0.1, 0.3], [0.8, 0.7], [0.4, 0.6]]


@pytest.mark.parametrize(
    ("outputs", "y", "loss", "expected"),
    [
        (SCORES, [0, 1, 1, 1], "cross_entropy", 3 / 4),
        (SCORES, [[0], [1], [1], [1]], "cross_entropy", 3 / 4),
        (SCORES, [0, 9, 1, 1], nn.CrossEntropyLoss(ignore_index=9), 2 / 3),
        (SCORES, [0, 1, 1, 1], nn.CrossEntropyLoss(ignore_index=0), 2 / 3),
        (SCORES, [0, 9, 1, 1], functools.partial(F.cross_entropy, ignore_index=9), 2 / 3),
        (SCORES, [[1, 0], [0, 1], [0, 1], [0, 1]], "quadratic", 3 / 4),
        (SCORES, [[0.8, 0.2]] * 4, "cross_entropy", 2 / 4),
        (SCORES, [[1, 0], [0, 0], [1, 1], [1, 1]], "binary_cross_entropy", 7 / 8),
        ([0.2, 0.3, 0.7, 0.4], [0, 0, 1, 1], "binary_cross_entropy", 3 / 4),
        ([0.2, 0.3, 0.7, 0.4], [0, 0, 1, 1], nn.BCEWithLogitsLoss(), 2 / 4),
        ([0.2, -0.3, 0.7, 0.4], [-1, -1, 1, 1], "hinge", 3 / 4),
        ([0.2, -0.3, 0.7, 0.4], [-1, -1, 1, 1], "mse_loss", 3 / 4),
    ],
)
def test_accuracy_follows_the_loss_and_the_targets(outputs, y, loss, expected):
    scores = tn.evaluate(nn.Sequential(), outputs, y, loss, metrics="accuracy")
    assert scores["accuracy"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("y", "loss", "message"),
    [([0.5, 2], "mse", "For a regression"), ([0, 1], lambda out, y: out.sum(), "logits or prob")],
)
def test_accuracy_does_not_guess(y, loss, message):
    with pytest.raises(ValueError, match=message):
        tn.evaluate(nn.Sequential(), [0.2, 0.7], y, loss, metrics="accuracy")


@pytest.mark.parametrize("restore_best", [True, False])
def test_early_stopping(assert_same, jit, restore_best):
    """The weight climbs from 0 to 2, past the 1 that validation wants."""
    model = nn.Linear(1, 1, bias=False)
    model.weight.data = 0
    optimizer = optim.Adam(model.parameters(), 0.1)
    states = []
    history = tn.fit(
        model, [1.0], [2.0], "mse", optimizer, epochs=100, validation=([1.0], [1.0]), patience=3,
        restore_best=restore_best, jit=jit,
        callback=lambda _: states.append(model.state_dict() | optimizer.state_dict()),
    )  # fmt: skip
    assert history.stopped_early
    assert history.best_epoch == np.argmin(history["val_loss"]) == 9
    assert history.epochs == 13
    assert_same(model.state_dict() | optimizer.state_dict(), states[9 if restore_best else -1])


def test_accuracy_is_maximized(blobs, new_net):
    model = new_net()
    history = tn.fit(
        model, *blobs, "cross_entropy", optim.Adam(model.parameters(), 0.02), epochs=99,
        metrics="accuracy", validation=0.3, monitor="val_accuracy", patience=8,
    )  # fmt: skip
    assert 0 < history.best_epoch == np.argmax(history["val_accuracy"]) == history.epochs - 9


def test_small_gains_and_nan_use_up_patience():
    patience, history, verdicts = Patience("loss", 2, 0.1, maximize=False), tn.History(), []
    for loss in [1.0, 0.5, 0.45, np.nan]:
        history.extend({"loss": [loss]})
        patience.end_epochs([loss], history)
        verdicts.append((history.best_epoch, patience.epochs_left))
    assert verdicts == [(0, 2), (1, 2), (2, 1), (2, 0)]


@pytest.mark.parametrize("validation", [None, ([1.0], [1.0])])
def test_the_best_training_loss_is_that_of_the_weights_kept(jit, validation):
    model = nn.Linear(1, 1, bias=False)
    model.weight.data = 0
    history = tn.fit(
        model, [1.0], [2.0], "mse", optim.SGD(model.parameters(), 0.1, momentum=0.9), epochs=99,
        patience=3, monitor="loss", validation=validation, jit=jit,
    )  # fmt: skip
    assert 0 < history.best_epoch == history.epochs - 4
    assert tn.evaluate(model, [1.0], [2.0], "mse")["loss"] == pytest.approx(min(history["loss"]))


@pytest.mark.parametrize("size", [None, 10])
def test_a_run_that_does_not_pause_stops_at_the_same_epoch(blobs, new_net, assert_same, jit, size):
    def run(**options):
        model = new_net()
        history = tn.fit(
            model, *blobs, "cross_entropy", optim.Adam(model.parameters(), 0.05), epochs=500,
            batch_size=size, patience=7, min_delta=0.01, restore_best=False, jit=jit, **options,
        )  # fmt: skip
        return history, model.state_dict() | tn.random_state.state_dict()

    (history, state), (paused, expected) = run(), run(callback=lambda _: None)
    assert history.stopped_early and 7 < history.epochs < 500
    assert (history, history.best_epoch) == (paused, paused.best_epoch)
    assert_same(state, expected)


def test_the_schedule_goes_back_to_the_best_epoch_too():
    model = nn.Linear(1, 1, bias=False)
    model.weight.data = 0
    optimizer = optim.Adam(model.parameters(), 0.2)
    schedule = optim.lr_scheduler.ExponentialLR(optimizer, 0.99)
    history = tn.fit(
        model, [1.0], [2.0], "mse", optimizer, epochs=100, validation=([1.0], [1.0]), patience=3,
        schedule=schedule,
    )  # fmt: skip
    assert schedule.last_epoch == history.best_epoch + 1 == history.epochs - 3
    assert optimizer.lr == pytest.approx(0.2 * 0.99**schedule.last_epoch)
