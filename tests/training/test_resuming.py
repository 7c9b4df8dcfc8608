"""A run that is saved and resumed is bit for bit the uninterrupted one, with every argument."""

import copy
import pickle

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import optim

OPTIONS = {
    "patience": lambda: {"patience": 3, "validation": 0.3, "min_delta": 0.01},
    "whole batches": lambda: {"patience": 3, "batch_size": None, "min_delta": 0.05},
    "no restoring": lambda: {"patience": 3, "restore_best": False, "min_delta": 0.05},
    "generator": lambda: {"shuffle": np.random.default_rng(4)},
    "twister": lambda: {"shuffle": np.random.Generator(np.random.MT19937(4))},
    "default optimizer": lambda: {"optimizer": None, "schedule": None},
}


@pytest.fixture
def start(blobs, new_net):
    """Builds a run's objects afresh, and a function that trains them."""

    def build(options, jit=False):
        model = new_net(noisy=True)
        optimizer = optim.Adam(model.parameters(), 0.3)
        schedule = optim.lr_scheduler.ExponentialLR(optimizer, 0.95)
        given = {"optimizer": optimizer, "schedule": schedule, "batch_size": 12, "jit": jit}
        given |= OPTIONS[options]()

        def train(epochs, history=None, x=blobs[0], **more):
            return tn.fit(
                model, x, blobs[1], "cross_entropy", epochs=epochs, history=history, **given | more
            )

        run = {"model": model, "optimizer": optimizer, "schedule": schedule}
        return run | {"random": tn.random_state}, train

    return build


def outcome(run, history):
    state = {f"{k}.{n}": v for k, part in run.items() for n, v in part.state_dict().items()}
    return state | history | {"end": [history.best_epoch or 0, history.stopped_early]}


@pytest.mark.parametrize("options", OPTIONS)
def test_from_a_file_that_a_callback_saved(start, assert_same, tmp_path, options, jit):
    run, train = start(options, jit)
    history = train(12, callback=lambda h: tn.save(run | {"history": h}, tmp_path / str(h.epochs)))
    expected, end = outcome(run, history), history.epochs
    assert history.stopped_early == ("patience" in OPTIONS[options]())
    for epoch in (end - 1,) if jit else range(1, end + 1):
        run, train = start(options, jit)
        history = tn.History(tn.load(tmp_path / str(epoch), into=run)["history"])
        assert_same(outcome(run, train(12 - epoch, history)), expected)


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("pauses", [False, True])
def test_an_epoch_at_a_time(start, assert_same, tmp_path, options, pauses):
    run, train = start(options)
    whole = train(12)
    expected = outcome(run, whole)
    for epoch in range(whole.epochs):
        (run, train), history = start(options), tn.History()
        if epoch:
            tn.load(tmp_path / "run", into=run | {"history": history})
        is_paused = pauses and epoch < whole.epochs - 1
        train(9 if is_paused else 1, history, callback=lambda _, stop=is_paused: stop)
        tn.save(run | {"history": history}, tmp_path / "run")
    assert_same(outcome(run, history), expected)


@pytest.mark.parametrize(
    "duplicate", [tn.History, copy.deepcopy, lambda h: pickle.loads(pickle.dumps(h))]
)
def test_a_copy_of_the_history_is_as_good(start, assert_same, duplicate):
    run, train = start("generator")
    expected, copies = outcome(run, train(4)), []
    run, train = start("generator")
    train(2, callback=lambda history: copies.append(duplicate(history)))
    train(2, copies[1], shuffle=np.random.default_rng(4))
    assert_same(outcome(run, copies[1]), expected)
    assert copies[0].epochs == 1


@pytest.mark.parametrize("change", ["data", "weights", "ended", "scores only"])
def test_another_run_counts_its_patience_afresh(start, blobs, change):
    run, train = start("patience")
    history = train(99 if change == "ended" else 5)
    before = history.epochs
    if change == "weights":
        run["model"][0].weight.data = 0
    if change == "scores only":  # as release 0.1 saved it
        history = tn.History(dict(history))
    train(2, history, x=blobs[0] * (-9 if change == "data" else 1))
    assert history.epochs == before + 2 and history.best_epoch >= before


def test_another_generator_is_left_to_itself(start):
    def position(history):
        generator = np.random.default_rng(5)
        train(1, history, shuffle=generator)
        return generator.bit_generator.state

    _, train = start("generator")
    assert position(train(2)) == position(None)


def test_a_callback_s_own_scores_do_not_stand_in_the_way(start):
    def callback(history):
        history.setdefault("lr", []).append(run["optimizer"].lr)

    run, train = start("generator")
    assert len(train(2, train(2, callback=callback), callback=callback)["lr"]) == 4
