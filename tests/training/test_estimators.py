"""The bridge to scikit-learn."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn import datasets, neural_network
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import train_test_split
from sklearn.utils.estimator_checks import check_estimator

import tinygrad_nn as tn
from tinygrad_nn import nn
from tinygrad_nn.autograd import ops

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
QUICK = {"hidden_layer_sizes": 8, "learning_rate_init": 0.05, "max_iter": 40, "random_state": 0}


@pytest.mark.parametrize("kind", ["MLPClassifier", "MLPRegressor"])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_check_estimator(kind):
    results = check_estimator(getattr(tn, kind)(), on_fail=None)
    assert len(results) > 40
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


def test_as_accurate_as_scikit_learn_on_the_digits(jit):
    x, y = datasets.load_digits(return_X_y=True)
    x_train, x_test, y_train, y_test = train_test_split(x / 16, y, random_state=0)
    settings = {"max_iter": 40, "random_state": 0}
    ours = tn.MLPClassifier(**settings, jit=jit).fit(x_train, y_train)
    theirs = neural_network.MLPClassifier(**settings).fit(x_train, y_train)
    assert ours.score(x_test, y_test) > max(theirs.score(x_test, y_test) - 0.015, 0.93)
    assert ours.loss_ == pytest.approx(theirs.loss_, rel=0.15)


def focal(scores, labels):
    surprise = nn.functional.cross_entropy(scores, labels, reduction="none")
    return (surprise * (1 - (-surprise).exp())).mean()


@pytest.mark.parametrize(
    "settings",
    [
        *({"loss": loss} for loss in ["nll", "hinge", "quadratic", "binary_cross_entropy", focal]),
        {"loss": nn.HuberLoss()},
        *({"activation": f} for f in ["logistic", "gelu", tn.sin, nn.ELU(), ["tanh"]]),
        {"solver": "sgd"},
        {"solver": "lbfgs"},
        {"hidden_layer_sizes": ()},
    ],
)
@pytest.mark.parametrize("names", [["cat", "dog", "emu"], ["cat", "dog", "dog"]])
def test_any_activation_or_loss(blobs, settings, names):
    x, y = blobs[0], np.array(names)[blobs[1]]
    classifier = tn.MLPClassifier(**QUICK | settings).fit(x, y)
    assert classifier.score(x, y) > 0.9
    assert hasattr(classifier, "predict_proba") == (settings.get("loss") != "hinge")
    if hasattr(classifier, "predict_proba"):
        chances = classifier.predict_proba(x)
        np.testing.assert_allclose(chances.sum(1), 1)
        assert (classifier.classes_[chances.argmax(1)] == classifier.predict(x)).all()
    assert (pickle.loads(pickle.dumps(classifier)).predict(x) == classifier.predict(x)).all()


def test_a_short_last_batch_does_not_end_a_slow_descent(jit):
    """Each epoch gains less than the noise from counting some rows twice would be."""
    regressor = tn.MLPRegressor(max_iter=60, random_state=0, jit=jit)
    curve = regressor.fit(*datasets.load_diabetes(return_X_y=True)).loss_curve_
    assert len(curve) == 60 and (np.diff(curve) < 0).all()


def test_an_activation_s_parameters_are_trained_on_a_copy(blobs):
    activation = nn.LayerNorm(8)
    classifier = tn.MLPClassifier(**QUICK, activation=activation).fit(*blobs)
    assert (classifier.model_.layers[0].activation.weight != 1).all()
    assert (activation.weight == 1).all()


def test_several_labels(blobs):
    x = blobs[0]
    y = (x[:, :2] > 0.5).astype(int)
    classifier = tn.MLPClassifier(**QUICK).fit(x, y)
    assert (classifier.predict(x) == y).mean() > 0.95
    assert ((classifier.predict_proba(x) > 0.5) == classifier.predict(x)).all()


def test_the_regressor_s_loss_decides_what_it_predicts():
    x, y = np.zeros((9, 1)), [0] * 8 + [9]
    settings = QUICK | {"max_iter": 300, "learning_rate_init": 0.01, "n_iter_no_change": 300}
    mean, median = (
        tn.MLPRegressor(loss=f, **settings).fit(x, y).predict(x)[0] for f in (None, "l1")
    )
    assert (mean, median) == pytest.approx((1, 0), abs=0.05)


def test_stopping(blobs):
    hasty = tn.MLPClassifier(max_iter=3)
    with pytest.warns(ConvergenceWarning):
        assert hasty.fit(*blobs).n_iter_ == 3
    settings = {"tol": 10, "n_iter_no_change": 4}
    theirs = neural_network.MLPClassifier(**settings).fit(*blobs)
    assert tn.MLPClassifier(**settings).fit(*blobs).n_iter_ == theirs.n_iter_
    noise = np.random.default_rng(0).normal(size=50)
    early = tn.MLPRegressor(
        **QUICK | {"max_iter": 500}, early_stopping=True, validation_fraction=0.3
    )
    history = early.fit(blobs[0], noise).history_
    assert history.stopped_early and history.best_epoch == np.argmax(early.validation_scores_)


def test_fits_on_threads_do_not_disturb_each_other(blobs, jit):
    def curve(_):
        return tn.MLPClassifier(**QUICK, batch_size=16, jit=jit).fit(*blobs).loss_curve_

    before = ops.generator().bit_generator.state
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(curve, range(3))) == [curve(None)] * 3
    assert ops.generator().bit_generator.state == before


def test_partial_fit_carries_on(blobs):
    x, y = blobs
    stepwise = tn.MLPClassifier(**QUICK, batch_size=16, shuffle=False)
    for _ in range(3):
        stepwise.partial_fit(x, y, classes=[0, 1, 2])
    whole = tn.MLPClassifier(**QUICK | {"max_iter": 3}, batch_size=16, shuffle=False).fit(x, y)
    assert stepwise.loss_curve_ == whole.loss_curve_
    with pytest.raises(ValueError, match=r"labels \[3\]"):
        stepwise.partial_fit(x, y + 1)


@pytest.mark.parametrize("kind", ["MLPClassifier", "MLPRegressor"])
def test_a_warm_start_keeps_the_net_and_takes_new_settings(blobs, kind):
    estimator = getattr(tn, kind)(**QUICK, warm_start=True).fit(*blobs)
    weights, epochs = np.array(estimator.coefs_[0]), estimator.n_iter_
    estimator.set_params(learning_rate_init=0, max_iter=2).fit(*blobs)
    assert (estimator.n_iter_, len(estimator.loss_curve_)) == (2, epochs + 2)
    np.testing.assert_array_equal(estimator.coefs_[0], weights)
    assert estimator.set_params(warm_start=False).fit(*blobs).n_iter_ == 2


def test_auto_compiles_long_jobs_and_falls_back(blobs, monkeypatch):
    pytest.importorskip("llvmlite")

    def impure(z):
        return z.tanh() if z.sum() < 1e9 else z

    def curve(**settings):
        return tn.MLPClassifier(**QUICK, batch_size=16, **settings).fit(*blobs).loss_curve_

    eager = curve(activation="tanh", jit=False)
    monkeypatch.setattr("tinygrad_nn.training.compiling._STEPS", 100)
    assert curve(activation=impure) == eager
    with pytest.raises(tn.JitError):
        curve(activation=impure, jit=True)

    compiled, jit = [], tn.jit
    monkeypatch.setattr("tinygrad_nn.compiler.jit", lambda f: compiled.append(f) or jit(f))
    assert curve(activation="tanh") == pytest.approx(eager, rel=1e-3)
    assert len(compiled) == 1


@pytest.mark.parametrize(
    "settings",
    [
        {"solver": "newton"},
        {"activation": "swirl"},
        {"loss": "gini"},
        {"hidden_layer_sizes": (3, 0)},
        {"alpha": -1},
        {"max_iter": 0},
        {"batch_size": "all"},
        {"jit": "yes"},
        {"dtype": "int8"},
        {"shuffle": "no"},
        {"momentum": 2, "solver": "sgd"},
        {"validation_fraction": 0.01, "early_stopping": True},
    ],
    ids=str,
)
def test_bad_settings_leave_it_unfitted(blobs, settings):
    classifier = tn.MLPClassifier(**QUICK).fit(*blobs).set_params(**settings)
    with pytest.raises(
        (TypeError, ValueError), match=next(iter(settings)).replace("dtype", "int8")
    ):
        classifier.fit(*blobs)
    with pytest.raises(NotFittedError):
        classifier.predict(blobs[0])


def test_assigning_weights_takes_effect_or_raises(blobs):
    x = blobs[0]
    regressor = tn.MLPRegressor(**QUICK).fit(*blobs)
    regressor.coefs_[1] = np.zeros((8, 1))
    regressor.intercepts_ = [np.zeros(8), [3.0]]
    assert regressor.predict(x).tolist() == [3] * 50
    with pytest.raises(ValueError, match="shapes"):
        regressor.coefs_[0] = np.zeros((8, 4))
    with pytest.raises(ValueError, match="read-only"):
        regressor.intercepts_[1] *= 2
    with pytest.raises(TypeError, match="one array for each layer"):
        regressor.coefs_.pop()
    copy.deepcopy(regressor.intercepts_)[1] = np.ones(1)
    assert regressor.predict(x).tolist() == [3] * 50


@pytest.mark.parametrize(
    ("counts", "fraction"), [([37, 3], 0.3), ([20, 17, 3], 0.3), ([30, 9, 1], 0.5)]
)
def test_early_stopping_trains_on_every_class(counts, fraction):
    y, splits = np.repeat(range(len(counts)), counts), set()

    def loss(scores, labels):
        if scores.requires_grad:
            assert set(labels.tolist()) == set(y)
        return nn.functional.cross_entropy(scores, labels)

    for seed in range(25):
        classifier = tn.MLPClassifier(
            (), loss=loss, early_stopping=True, validation_fraction=fraction, max_iter=1,
            random_state=seed,
        )  # fmt: skip
        splits.add(classifier.fit(np.eye(40), y).loss_)
    assert len(splits) == 25


def test_partial_fit_follows_an_early_stopped_fit(blobs):
    classifier = tn.MLPClassifier(**QUICK, early_stopping=True).fit(*blobs)
    epochs = classifier.n_iter_
    with pytest.raises(ValueError, match="set early_stopping=False"):
        classifier.partial_fit(*blobs)
    classifier.set_params(early_stopping=False).partial_fit(*blobs)
    assert [len(scores) for scores in classifier.history_.values()] == [epochs + 1] * 2
    assert classifier.best_loss_ == classifier.loss_


@pytest.mark.parametrize(
    "change",
    [{"solver": "lbfgs"}, {"dtype": "float64"}, {"early_stopping": True}, {"loss": "hinge"}],
    ids=str,
)
def test_a_warm_start_goes_to_other_settings_and_back(blobs, change):
    classifier = tn.MLPClassifier(**QUICK, warm_start=True).fit(*blobs)
    settings = classifier.get_params()
    assert classifier.set_params(**change).fit(*blobs).score(*blobs) > 0.9
    assert classifier.set_params(**settings).partial_fit(*blobs).score(*blobs) > 0.9


def test_a_warm_start_that_needs_another_net_loses_nothing(blobs):
    x, y = blobs
    classifier = tn.MLPClassifier(**QUICK, warm_start=True).fit(x, y)
    before = classifier.predict_proba(x)
    with pytest.raises(ValueError, match=r"needs the classes \[0 1 2\]"):
        classifier.fit(x, y % 2)
    with pytest.raises(ValueError, match=r"\[9, 3\], but the fitted net has \[8, 3\]"):
        classifier.set_params(hidden_layer_sizes=9).fit(x, y)
    np.testing.assert_array_equal(classifier.predict_proba(x), before)


@pytest.mark.parametrize("size", [10, 50])
def test_data_that_needs_no_copy_is_left_as_it_is(blobs, jit, size):
    x, options = np.float32(blobs[0]), {"batch_size": size, "jit": jit, "random_state": 0}
    fits = [tn.MLPClassifier((3,), **options) for _ in range(2)]
    for estimator, given in zip(fits, (x, np.asfortranarray(x)), strict=True):
        estimator.partial_fit(given, blobs[1], [0, 1, 2])
    assert fits[0].loss_ == pytest.approx(fits[1].loss_, rel=1e-6)
    assert x.flags.writeable and np.array_equal(x, np.float32(blobs[0]))


def test_a_short_prediction_compiles_nothing(blobs, monkeypatch):
    fitted, asked = tn.MLPClassifier(tol=1, random_state=0).fit(*blobs), []
    monkeypatch.setattr(
        "tinygrad_nn.autograd.fast.large.compiler.kernels", lambda *args: asked.append(1)
    )
    fitted.predict(np.zeros((2000, 4)))
    assert not asked
    fitted.predict(np.zeros((25_000, 4)))
    assert asked
