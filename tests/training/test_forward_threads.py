"""Threads that `forward` hands work to see eval mode, and other threads do not."""

import contextvars
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.interrupts import interrupt
from tinygrad_nn import nn
from tinygrad_nn.nn import mode_threads
from tinygrad_nn.training import threads


def on_a_new_thread(function, x):
    found = []
    thread = threading.Thread(target=lambda: found.append(function(x)))
    thread.start()
    thread.join()
    return found[0] if found else x[:, :3]


@pytest.fixture(params=["thread", "executor", "pool", "context"])
def hand_over(request):
    with ThreadPoolExecutor(1) as executor, ThreadPool(1) as pool:
        executor.submit(int).result()  # its thread is older than the call
        yield {
            "thread": on_a_new_thread,
            "executor": lambda f, x: executor.submit(f, x).result(),
            "pool": lambda f, x: pool.map(f, [x])[0],
            "context": lambda f, x: executor.submit(contextvars.copy_context().run, f, x).result(),
        }[request.param]


class Handing(nn.Module):
    def __init__(self, net, hand_over):
        self.net, self.hand_over = net, hand_over

    def forward(self, x):
        return self.hand_over(self.net, x)


def test_work_that_is_handed_over_is_evaluated(blobs, new_net, assert_same, hand_over):
    def results(model):
        objective = tn.Objective(model, *blobs, "cross_entropy")
        found = [tn.predict(model, blobs[0], batch_size=49).tolist(), objective.value(objective.x0)]
        found += [tn.evaluate(model, *blobs, "cross_entropy"), objective(objective.x0)[1].tolist()]
        probe = {"probe": lambda *_: model(blobs[0]).sum()}
        found += [tn.fit(model, *blobs, "cross_entropy", epochs=2, validation=0.2, metrics=probe)]
        return found, model.state_dict()

    expected, state = results(Handing(new_net(noisy=True), lambda net, x: net(x)))
    found, found_state = results(Handing(new_net(noisy=True), hand_over))
    assert found == expected
    assert_same(found_state, state)


def test_a_thread_that_trains_for_itself_keeps_its_mode(blobs, new_net):
    model, is_done = Handing(new_net(noisy=True), lambda net, x: net(x)), threading.Event()

    def train():
        try:
            for _ in range(10):
                model(blobs[0]), model.net(blobs[0])
        finally:
            is_done.set()

    with ThreadPoolExecutor(1) as pool:
        training = pool.submit(train)
        while not is_done.is_set():
            tn.predict(model, blobs[0], batch_size=5, jit=False)
        training.result()
    assert model.net[1].num_batches_tracked == 20


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_thread_that_could_be_either_is_an_error(blobs, new_net, assert_same, monkeypatch):
    def in_halves(net, x):
        return net(x) if len(x) < 50 else on_a_new_thread(model, x[:25])

    monkeypatch.setattr(mode_threads, "_MOST_POLLS", 3)
    model = Handing(new_net(noisy=True), in_halves)
    before = model.state_dict()
    with pytest.raises(RuntimeError, match="copy_context"):
        tn.predict(model, np.array(blobs[0]))
    assert_same(model.state_dict(), before)
    assert not mode_threads.EVALUATIONS


def test_ctrl_c_leaves_no_evaluation_announced_and_no_lock_held():
    model = nn.Identity()
    for at in itertools.count():
        if not interrupt(lambda: tn.predict(model, [[1.0], [2.0]]), at):
            break
        assert not mode_threads.EVALUATIONS and not threads._lock._is_owned()


def test_a_part_that_was_compiled_in_training_mode_follows_too(hand_over):
    class Net(nn.Module):
        def __init__(self):
            self.noise = nn.Dropout(0.5)
            self.part = tn.jit(self.noise)

        def forward(self, x):
            return hand_over(self.part, x)

    model, x = Net(), tn.ones((4, 50))
    for _ in range(1100):  # until it has its native way in
        assert not model.part(x).all()
    assert tn.predict(model, x).all() and not model(x).all()
