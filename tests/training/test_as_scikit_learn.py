"""From the same seed, the estimators compute what scikit-learn's own do."""

import numpy as np
import pytest
from sklearn import neural_network

import tinygrad_nn as tn

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
SETTINGS = {
    "hidden_layer_sizes": (5,), "activation": "tanh", "alpha": 10, "batch_size": 16,
    "learning_rate_init": 0.02, "max_iter": 60, "tol": 0.01, "n_iter_no_change": 3,
    "random_state": 3,
}  # fmt: skip
TASKS = {
    "two classes": ("MLPClassifier", lambda x, y: y == 1),
    "three classes": ("MLPClassifier", lambda x, y: y),
    "labels": ("MLPClassifier", lambda x, y: (x[:, :3] > 0.5).astype(int)),
    "one target": ("MLPRegressor", lambda x, y: x[:, 0] * x[:, 1]),
    "targets": ("MLPRegressor", lambda x, y: np.sin(x[:, :3])),
}
COUNTS = ["n_iter_", "t_", "n_layers_", "n_outputs_", "out_activation_"]
SCORES = ["loss_", "loss_curve_", "best_loss_", "validation_scores_", "best_validation_score_"]


def pair(blobs, task, jit=False, **changes):
    kind, targets = TASKS[task]
    settings = SETTINGS | changes
    ours = getattr(tn, kind)(**settings, dtype="float64", jit=jit)
    return ours, getattr(neural_network, kind)(**settings), blobs[0], targets(*blobs)


def assert_alike(ours, theirs, x, scores=SCORES):
    assert [getattr(ours, name) for name in COUNTS] == [getattr(theirs, name) for name in COUNTS]
    for name in scores:
        wanted = getattr(theirs, name)
        assert getattr(ours, name) == (wanted and pytest.approx(wanted, rel=1e-8)), name
    arrays = (estimator.coefs_ + estimator.intercepts_ for estimator in (ours, theirs))
    for got, wanted in zip(*arrays, strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-8, strict=True)
    for method in ("predict", "predict_proba"):
        if hasattr(theirs, method):
            got, wanted = (getattr(estimator, method)(x) for estimator in (ours, theirs))
            np.testing.assert_allclose(got, wanted, atol=1e-8)


@pytest.mark.parametrize("solver", ["adam", "sgd"])
@pytest.mark.parametrize("task", TASKS)
def test_fit(blobs, jit, task, solver):
    ours, theirs, x, y = pair(blobs, task, jit, solver=solver)
    assert_alike(ours.fit(x, y), theirs.fit(x, y), x)
    assert ours.n_iter_ < 60


@pytest.mark.parametrize(
    "changes",
    [
        {"epsilon": 0.1},
        {"activation": "logistic"},
        {"activation": "relu", "alpha": 0, "hidden_layer_sizes": (4, 3)},
        {"activation": "identity", "batch_size": "auto"},
        {"solver": "sgd", "nesterovs_momentum": False, "shuffle": False},
        {"n_iter_no_change": np.inf},
    ],
    ids=str,
)
def test_settings(blobs, changes):
    ours, theirs, x, y = pair(blobs, "three classes", **changes)
    assert_alike(ours.fit(x, y), theirs.fit(x, y), x)


@pytest.mark.parametrize("task", ["two classes", "labels", "one target", "targets"])
def test_early_stopping(blobs, jit, task):
    ours, theirs, x, y = pair(
        blobs, task, jit, early_stopping=True, validation_fraction=0.25, alpha=0.1
    )
    assert_alike(ours.fit(x, y), theirs.fit(x, y), x)


@pytest.mark.parametrize("task", ["two classes", "three classes", "labels", "one target"])
def test_lbfgs(blobs, task):
    ours, theirs, x, y = pair(blobs, task, solver="lbfgs", alpha=1, max_iter=12)
    assert_alike(ours.fit(x, y), theirs.fit(x, y), x, ["loss_"])


def test_lbfgs_on_several_targets_ends_where_scikit_learn_s_gradient_is_zero(blobs):
    ours, _, x, y = pair(blobs, "targets", solver="lbfgs", tol=1e-8, hidden_layer_sizes=())
    centred = x - x.mean(0)
    ridge = np.linalg.solve(centred.T @ centred + 10 * np.eye(4), centred.T @ y)
    np.testing.assert_allclose(ours.fit(x, y).coefs_[0], ridge, atol=1e-4)
    penalty = 10 * (ours.coefs_[0] ** 2).sum() / 50
    assert ours.loss_ == pytest.approx((np.mean((ours.predict(x) - y) ** 2) + penalty) / 2)


@pytest.mark.parametrize(
    "changes",
    [{}, {"alpha": 0.1, "learning_rate_init": 0.01}, {"activation": "relu"}, {"solver": "sgd"}],
    ids=str,
)
@pytest.mark.parametrize("early_stopping", [False, True])
def test_warm_start(blobs, changes, early_stopping):
    ours, theirs, x, y = pair(blobs, "one target", warm_start=True, early_stopping=early_stopping)
    for estimator in (ours, theirs):
        estimator.fit(x, y).set_params(**changes).fit(x, y)
    assert_alike(ours, theirs, x)


@pytest.mark.parametrize("batch_size", [16, "auto"])
def test_a_shared_generator_is_left_where_scikit_learn_leaves_it(blobs, jit, batch_size):
    ours, theirs, x, y = pair(blobs, "three classes", jit, batch_size=batch_size)
    for estimator in (ours, theirs):
        estimator.set_params(random_state=np.random.RandomState(3)).fit(x, y).fit(x, y)
    assert_alike(ours, theirs, x)


def test_partial_fit(blobs):
    ours, theirs, x, y = pair(blobs, "three classes")
    for estimator in (ours, theirs):
        for rows in (slice(20), slice(20, None), y < 2):
            estimator.partial_fit(x[rows], y[rows], classes=[0, 1, 2])
    assert_alike(ours, theirs, x)
