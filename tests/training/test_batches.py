"""Working a batch at a time gives what all the rows at once would, in less memory."""

import functools
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import tinygrad_nn as tn
from tinygrad_nn import nn
from tinygrad_nn.nn import functional as F
from tinygrad_nn.nn.named_losses import LOSSES
from tinygrad_nn.training import dataset, objective

LABELS = np.repeat([0, 1, 2, 1], [40, 20, 30, 11])
MARKS = np.eye(3)[LABELS]
TARGETS = {"cross_entropy": LABELS, "nll": LABELS, "hinge": 2 * MARKS - 1}
X = np.random.default_rng(0).normal(size=(101, 4))


def peak(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


class Root(nn.MSELoss):
    def forward(self, outputs, y):
        return super().forward(outputs, y).sqrt()


@pytest.mark.parametrize(
    ("loss", "y"),
    [
        *((name, TARGETS.get(name, MARKS)) for name in LOSSES),
        (nn.CrossEntropyLoss([0, 5, 1]), LABELS),
        (nn.CrossEntropyLoss([1, 5, 2], label_smoothing=0.1), LABELS),
        (nn.CrossEntropyLoss([1, 5, 0], label_smoothing=0.1), LABELS),
        (nn.CrossEntropyLoss([1, 5, 2]), MARKS),
        (nn.NLLLoss([1, 5, 2], ignore_index=0), LABELS[:, None]),
        (functools.partial(F.cross_entropy, ignore_index=0), LABELS),
        (functools.partial(F.cross_entropy, ignore_index=0, reduction="sum"), LABELS),
        (nn.BCEWithLogitsLoss(pos_weight=[1, 2, 3]), MARKS),
        (nn.BCELoss(abs(X[:, :1])), MARKS),
        (Root(), MARKS),
        (lambda out, y: abs(out - y).max(), MARKS),
    ],
)
def test_scores_and_derivatives_do_not_depend_on_the_batches(monkeypatch, loss, y):
    def results(size):
        monkeypatch.setattr(objective, "_BATCH_SIZE", size)
        function = tn.Objective(model, X, y, loss)
        scores = tn.evaluate(model, X, y, loss, metrics="accuracy", batch_size=size)
        point = function.x0
        return np.hstack([*scores.values(), *function(point), function.hessp(point, point)])

    model = nn.MLP(4, [5, 3], "tanh", "sigmoid")
    np.testing.assert_allclose(results(20), results(101), rtol=1e-10, atol=1e-13)


def test_scores_with_no_counted_row_or_a_bad_label_raise():
    model = nn.Linear(4, 3)
    with pytest.raises(ValueError, match="every sample is ignored"):
        tn.evaluate(model, X, LABELS * 0, nn.CrossEntropyLoss(ignore_index=0), batch_size=9)
    with pytest.raises(ValueError, match="3"):
        tn.evaluate(model, X, LABELS + 1, nn.CrossEntropyLoss([1, 2, 3]), batch_size=9)


@pytest.mark.parametrize("mix", [lambda h: h - h.mean(0), lambda h: np.eye(101)[::-1] @ h])
def test_an_objective_keeps_together_the_rows_that_a_model_mixes(monkeypatch, mix):
    monkeypatch.setattr(objective, "_BATCH_SIZE", 20)
    model = nn.Sequential(nn.Linear(4, 3), mix)
    point = tn.Objective(model, X, MARKS, "mse").x0
    expected = F.mse_loss(model(X), MARKS).item()
    model[0].weight.data = 0
    assert tn.Objective(model, X, MARKS, "mse").value(point) == pytest.approx(expected)


def test_memory_is_that_of_a_batch():
    model, x, y = nn.Linear(2, 100), np.ones((40_000, 2)), np.arange(40_000) % 100
    all_outputs, loss = 40_000 * 100 * 8, nn.CrossEntropyLoss(np.arange(100.0))
    assert peak(lambda: tn.evaluate(model, x, y, loss, metrics="accuracy")) < all_outputs / 8
    assert peak(lambda: tn.predict(model, x)) < all_outputs * 1.1
    function = tn.Objective(model, x, y, loss)
    assert peak(lambda: function(function.x0)) < all_outputs / 2
    options = {"epochs": 1, "validation": (x, y)}
    assert peak(lambda: tn.fit(model, x[:9], y[:9], loss, **options)) < all_outputs / 8


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
def test_large_inputs_are_not_copied_whole(form):
    x = form(np.ones((40_000, 100)))
    assert peak(lambda: tn.predict(nn.Linear(100, 1), x)) < x.size * 8 / 3


def test_a_bad_row_in_a_later_block_is_named(monkeypatch):
    monkeypatch.setattr(dataset, "_BLOCK", 80)
    model, x = nn.Linear(4, 1), X.copy()
    np.testing.assert_allclose(tn.predict(model, x, batch_size=7), model(x).numpy())
    x[[50, 99], 1] = np.nan
    with pytest.raises(ValueError, match=r"NaN in row 50, column 1.*\(2 of 101\)"):
        tn.predict(model, x, batch_size=7)


@pytest.mark.parametrize("dtype", [bool, "boolean", "Int64"])
def test_a_column_of_another_type_makes_no_object_for_each_cell(dtype):
    plain = pd.DataFrame(np.random.default_rng(0).integers(0, 2, (5000, 20)) * 1.0)
    mixed = plain.astype({3: dtype})
    assert tn.Tensor(mixed).tolist() == plain.to_numpy().tolist()
    assert peak(lambda: tn.Tensor(mixed)) < 3 * plain.size * 8


@pytest.mark.parametrize(
    ("outputs", "loss", "y"), [(1, "mse", LABELS > 0), (3, "mse", MARKS), (3, "nll", LABELS)]
)
def test_a_squeezed_batch_of_one_row_keeps_its_axis(jit, outputs, loss, y):
    def run(last):
        tn.seed(0)
        model = nn.Sequential(nn.Linear(4, outputs), nn.Dropout(0.1), last)
        options = {"metrics": "accuracy", "batch_size": 25}
        history = tn.fit(model, X, y, loss, epochs=2, jit=jit, **options)
        predictions = [tn.predict(model, x, batch_size=25).tolist() for x in (X, X[:1])]
        return history, tn.evaluate(model, X, y, loss, **options), predictions

    assert run(lambda h: h.squeeze()) == run(lambda h: h[:, 0] if outputs == 1 else h)


def test_a_batch_that_goes_wrong_is_named():
    with pytest.raises(ValueError, match=r"rows 100 to 100.*shape \(4, 1\)"):
        tn.predict(nn.Sequential(lambda x: x.T), X, batch_size=4)
    with pytest.raises((ValueError, IndexError), match="This batch has one row"):
        tn.predict(nn.Sequential(lambda x: x.squeeze().sum(1)), X, batch_size=4)


def test_a_model_may_give_several_rows_for_each():
    outputs = tn.predict(nn.Sequential(lambda x: x.reshape(-1, 2)), X, batch_size=4)
    np.testing.assert_array_equal(outputs, X.reshape(-1, 2))


def test_accuracy_is_exact_however_its_hits_fall_among_the_batches():
    scores = {
        tn.evaluate(nn.Sequential(), MARKS, y, "nll", metrics="accuracy", batch_size=size)[
            "accuracy"
        ]
        for size in range(2, 60)
        for y in [np.where(X[:, 0] > 0, LABELS, (LABELS + 1) % 3)]
    }
    assert scores == {np.mean(X[:, 0] > 0)}


def test_a_large_tensor_is_read_a_part_at_a_time():
    x, model = tn.ones((40_000, 100)), nn.Linear(100, 1, dtype="float32")
    tn.predict(model, x[:300])
    assert peak(lambda: tn.predict(model, x)) < x.size
