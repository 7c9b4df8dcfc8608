"""`fit` drives each schedule as a hand-written loop would."""

import pytest

import tinygrad_nn as tn
from tests.interrupts import contents
from tinygrad_nn import optim
from tinygrad_nn.nn import functional as F


@pytest.mark.filterwarnings("error")
def test_one_cycle_moves_on_with_each_batch(blobs, new_net, assert_same, tmp_path, jit):
    def start():
        model = new_net()
        optimizer = optim.SGD(model.parameters())
        schedule = optim.OneCycleLR(optimizer, 0.5, epochs=3, steps_per_epoch=4)
        return {"m": model, "o": optimizer, "s": schedule, "r": tn.random_state}

    def fit(run, epochs):
        options = {"epochs": epochs, "batch_size": 16, "schedule": run["s"], "jit": jit}
        tn.fit(run["m"], *blobs, "cross_entropy", run["o"], **options)
        return run["m"].state_dict() | run["s"].state_dict()

    model, optimizer, schedule, _ = start().values()
    for _ in range(3):
        for x, y in tn.batches(*blobs, batch_size=16):
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
            schedule.step()
    whole = fit(start(), 3)
    assert_same(whole, model.state_dict() | schedule.state_dict(), rtol=1e-9)

    fit(first := start(), 1)
    tn.save(first, tmp_path / "run")
    tn.load(tmp_path / "run", into=(second := start()))
    assert_same(fit(second, 2), whole)


@pytest.mark.parametrize(
    ("length", "outcome"),
    [
        ({"total_steps": 3}, 3),
        ({"epochs": 9, "steps_per_epoch": 1}, 3),
        ({"total_steps": 20}, 6),
        ({"total_steps": 5}, "epochs=3, steps_per_epoch=2"),
        ({"epochs": 3, "steps_per_epoch": 50}, "has 2 batches"),
    ],
)
def test_the_length_of_a_cycle(blobs, new_net, length, outcome):
    optimizer = optim.Adam((model := new_net()).parameters())
    schedule = optim.OneCycleLR(optimizer, 0.1, **length)
    try:
        tn.fit(model, *blobs, "cross_entropy", optimizer, epochs=3, schedule=schedule)
    except ValueError as error:
        assert outcome in str(error) and schedule.last_epoch == 0
    else:
        assert schedule.last_epoch == outcome


@pytest.mark.parametrize(
    ("options", "name", "mode"),
    [
        ({}, "loss", "min"),
        ({"validation": 0.2}, "val_loss", "min"),
        ({"metrics": "accuracy", "monitor": "accuracy"}, "accuracy", "max"),
    ],
)
def test_a_plateau_is_sought_in_the_monitored_score(blobs, new_net, options, name, mode):
    def plateau(mode):
        return optim.ReduceLROnPlateau(optim.Adam(model.parameters(), 0.05), mode, 0.5, 1, 0.8)

    def fit(schedule):
        given = options | {"optimizer": schedule.optimizer, "schedule": schedule}
        return tn.fit(model, *blobs, "cross_entropy", **given)

    model = new_net()
    driven, by_hand = plateau(mode), plateau(mode)
    for score in fit(driven)[name]:
        by_hand.step(score)
    assert contents(driven) == contents(by_hand) and driven.optimizer.lr < 0.05
    with pytest.raises(ValueError, match=f"watches '{name}'"):
        fit(plateau("min" if mode == "max" else "max"))
