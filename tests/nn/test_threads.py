"""While one thread evaluates a model, another gets its own mode or an error, never a guess."""

import contextvars
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.interrupts import interrupt
from tinygrad_nn import nn
from tinygrad_nn.nn import mode_threads
from tinygrad_nn.training import threads

X = np.random.default_rng(0).normal(size=(20, 2))
Y = X[:, ::-1]


@pytest.fixture
def on_a_thread():
    with ThreadPoolExecutor(1) as pool:
        yield lambda function, *args: pool.submit(function, *args).result()


class Handing(nn.Module):
    def __init__(self, hand_over, net=None):
        tn.seed(0)
        self.net = net or nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2), nn.Dropout(0.5))
        self.hand_over = hand_over

    def forward(self, x):
        return self.hand_over(self.net, x)


def directly(net, x):
    return net(x)


JOBS = {
    "predict": lambda model: tn.predict(model, X, batch_size=10).tolist(),
    "evaluate": lambda model: tn.evaluate(model, X, Y, "mse"),
    "objective": lambda model: (o := tn.Objective(model, X, Y, "mse"))(o.x0)[1].tolist(),
    "validation": lambda model: tn.fit(model, X, Y, "mse", epochs=2, validation=0.2),
    "metric": lambda model: tn.fit(
        model, X, Y, "mse", epochs=2, metrics={"probe": lambda *_: model(X).sum()}
    ),
}


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_work_that_is_handed_over_needs_the_context(job, on_a_thread):
    with pytest.raises(RuntimeError, match=r"BatchNorm1d.*copy_context"):
        job(Handing(on_a_thread))
    found = job(Handing(lambda net, x: on_a_thread(contextvars.copy_context().run, net, x)))
    assert found == job(Handing(directly))
    assert not mode_threads.EVALUATIONS


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.Sequential(nn.BatchNorm1d(2), nn.Dropout(0.5)).eval(),
        lambda: nn.BatchNorm1d(2, track_running_stats=False),
        lambda: nn.TransformerEncoderLayer(2, 1, 4, dropout=0),
        lambda: nn.Sequential(nn.GRU(2, 2, 2), lambda found: found[0]),
    ],
)
def test_a_part_whose_mode_is_not_in_doubt_needs_nothing(make, on_a_thread):
    net = make()
    assert JOBS["predict"](Handing(on_a_thread, net)) == JOBS["predict"](net)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_the_error_of_a_plain_thread_reaches_the_caller_and_nothing_changes():
    def in_halves(net, x):
        if len(x) < len(X):
            return net(x)
        thread = threading.Thread(target=model, args=[x[:10]])
        thread.start()
        thread.join()
        return x

    model = Handing(in_halves)
    with pytest.raises(RuntimeError, match="copy_context"):
        tn.predict(model, X)
    assert model.net[1].num_batches_tracked == 0


def during_a_prediction(net, job):
    return tn.predict(Handing(lambda net, x: (job(), net(x))[1], net), X).tolist()


@pytest.mark.parametrize("is_nested", [False, True])
def test_an_unrelated_thread_is_not_taken_for_a_helper(on_a_thread, is_nested):
    def use():
        return on_a_thread(net, X)

    net = nn.Dropout(0.5)
    job = (lambda: during_a_prediction(nn.Tanh(), use)) if is_nested else use
    with pytest.raises(RuntimeError, match=r"model\.train\(\) on that thread"):
        during_a_prediction(net, job)
    on_a_thread(nn.Dropout().train)
    with pytest.raises(RuntimeError, match="on that thread"):
        during_a_prediction(net, job)


def test_a_thread_that_trains_for_itself_keeps_its_mode(on_a_thread):
    net, found = nn.Dropout(0.5), []
    on_a_thread(net.train)
    assert during_a_prediction(net, lambda: found.append(on_a_thread(net, X))) == X.tolist()
    assert not found[0].all()


def test_so_do_the_main_thread_and_a_fit(on_a_thread):
    if threading.current_thread() is not threading.main_thread():
        pytest.skip("it needs the main thread")
    net, barrier = nn.BatchNorm1d(2), threading.Barrier(2, timeout=30)
    with ThreadPoolExecutor(1) as pool:
        prediction = pool.submit(during_a_prediction, net, lambda: (barrier.wait(), barrier.wait()))
        barrier.wait()
        net(X)
        barrier.wait()
        prediction.result()
    during_a_prediction(net, lambda: on_a_thread(lambda: tn.fit(net, X, Y, "mse", epochs=1)))
    assert net.num_batches_tracked == 2


def test_a_part_that_was_compiled_in_training_mode_is_no_exception(on_a_thread):
    pytest.importorskip("llvmlite")
    part, x = tn.jit(nn.Dropout(0.5)), tn.ones((4, 50))
    for _ in range(1100):  # until it has its native way in
        assert not part(x).all()
    with pytest.raises(RuntimeError, match="copy_context"):
        tn.predict(Handing(on_a_thread, part), x)
    model = Handing(lambda net, x: on_a_thread(contextvars.copy_context().run, net, x), part)
    assert tn.predict(model, x).all() and not model(x).all()


def test_ctrl_c_leaves_no_evaluation_announced_and_no_lock_held():
    model = nn.Identity()
    for at in itertools.count():
        if not interrupt(lambda: tn.predict(model, [[1.0], [2.0]]), at):
            break
        assert not mode_threads.EVALUATIONS and not threads._lock._is_owned()
