"""Users' code and other threads cannot disturb a run, and it does not disturb them."""

import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import tinygrad_nn as tn
from tinygrad_nn import nn, optim
from tinygrad_nn.nn import functional as F


class Doubling(nn.Linear):
    writes = False

    def forward(self, x):
        if not self.writes:
            return super().forward(x * 2)
        with tn.no_grad():
            x[...] = x * 2
        return super().forward(x)


def error(outputs, y):
    return F.mse_loss(outputs, y - 1)


def writing_error(outputs, y):
    with tn.no_grad():
        y[...] = y - 1
    loss = F.mse_loss(outputs, y)
    outputs[...] = 0
    return loss


@pytest.mark.parametrize("size", [None, 16])
def test_users_code_may_write_to_what_it_is_given(blobs, jit, size):
    def run(writes):
        tn.seed(0)
        model, loss = Doubling(4, 1), writing_error if writes else error
        model.writes, x, y = writes, tn.Tensor(blobs[0]), tn.Tensor(blobs[1] * 1.0)
        metrics = {"first": loss, "second": loss}
        history = tn.fit(
            model,
            x,
            y,
            loss,
            epochs=3,
            batch_size=size,
            validation=(x, y),
            metrics=metrics,
            jit=jit,
        )
        objective = tn.Objective(model, x, y, loss)
        values = [objective(objective.x0)[0] for _ in range(2)]
        scores = tn.evaluate(model, x, y, loss, metrics=metrics, batch_size=size or 50)
        return history, values, scores, tn.predict(model, x).tolist(), x.tolist(), y.tolist()

    assert run(writes=True) == run(writes=False)


def test_a_callback_may_write_to_the_history(blobs, new_net):
    calls = []

    def callback(history):
        calls.append(history["loss"].pop())
        assert len(calls) <= 3

    tn.fit(new_net(), *blobs, "cross_entropy", epochs=3, patience=5, callback=callback)
    assert len(calls) == 3


def test_predictions_on_several_threads_overlap_and_agree(blobs, new_net, assert_same):
    net, barrier, modes = new_net(noisy=True), threading.Barrier(2, timeout=30), []
    expected, state = tn.predict(net, blobs[0]), net.state_dict()
    first_is_done = threading.Event()

    def wait(x):
        barrier.wait()
        if len(x) == 50:  # one call goes on after the other has ended
            assert first_is_done.wait(30)
        return x

    model = nn.Sequential(wait, net)
    with ThreadPoolExecutor(2) as pool:
        short, long = (pool.submit(tn.predict, model, blobs[0][:rows]) for rows in (9, 50))
        np.testing.assert_allclose(short.result(), expected[:9])
        modes += [module.training for module in model.modules()]
        first_is_done.set()
        np.testing.assert_array_equal(long.result(), expected)
    assert all(modes)
    assert_same(net.state_dict(), state)


def test_an_objective_s_trial_weights_show_on_no_other_thread(blobs, new_net):
    model = new_net(noisy=True)
    objective = tn.Objective(model, *blobs, "cross_entropy")
    start = objective.x0
    jobs = [
        lambda: objective(start + 1)[1].tolist(),
        lambda: objective.value(start - 1),
        lambda: objective.x0.tolist(),
        lambda: tn.predict(model, blobs[0], batch_size=5).tolist(),
    ]
    expected, interval = [job() for job in jobs], sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(lambda job: job(), jobs * 25)) == expected * 25
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.filterwarnings("error")
def test_a_compiled_part_follows_the_thread_s_mode(blobs, new_net):
    pytest.importorskip("llvmlite")
    net = new_net(noisy=True)
    model = nn.Sequential(tn.jit(net))
    for _ in range(10):
        assert (model(blobs[0]) != model(blobs[0])).any()
        np.testing.assert_allclose(tn.predict(model, blobs[0]), tn.predict(net, blobs[0]))
    history = tn.fit(model, *blobs, "cross_entropy", validation=0.2, epochs=30, jit=True)
    assert history["val_loss"][-1] < history["val_loss"][0]


def test_a_model_s_own_train_method_is_obeyed_and_undone():
    class Sampling(nn.Module):
        def __init__(self):
            self.drop, self.shift = nn.Dropout(0.5), 0

        def train(self, mode=True):
            super().train(mode).drop.train()
            self.shift = 0 if mode else 10
            return self

        def forward(self, x):
            return self.drop(x) + self.shift

    model = Sampling()
    assert set(tn.predict(model, np.ones(99)).ravel()) == {10, 12}
    assert model.training and model.shift == 0


def test_a_callback_s_eval_ends_with_the_callback(blobs, new_net, assert_same, jit):
    def run(evaluates):
        model = new_net(noisy=True)

        def callback(history):
            if history.epochs == 2:
                model[1].eval()  # a part that is switched off stays off
            elif evaluates:
                model.eval()

        history = tn.fit(model, *blobs, "cross_entropy", epochs=4, callback=callback, jit=jit)
        assert model[1].num_batches_tracked == 4 and model.training
        return model.state_dict() | history

    assert_same(run(evaluates=True), run(evaluates=False))


def test_a_metric_may_evaluate_the_model(blobs, new_net, assert_same, jit):
    expected, probe = new_net(noisy=True), tn.Tensor(blobs[0][:5])
    tn.fit(expected, *blobs, "cross_entropy", optim.SGD(expected.parameters(), 0.1), epochs=2)
    model = new_net(noisy=True)
    tn.fit(
        model, *blobs, "cross_entropy", optim.SGD(model.parameters(), 0.1), epochs=2,
        metrics={"probe": lambda out, y: model.eval()(probe).mean()}, jit=jit,
    )  # fmt: skip
    assert_same(model.state_dict(), expected.state_dict(), rtol=1e-9)


def test_a_group_that_a_callback_adds_is_clipped(blobs, new_net):
    model = new_net()
    optimizer, before = optim.SGD(model.layers[1].parameters(), 1.0), model.layers[0].weight.numpy()

    def callback(history):
        if history.epochs == 1:
            optimizer.add_param_group({"params": model.layers[0].parameters()})

    tn.fit(model, *blobs, "cross_entropy", optimizer, epochs=2, clip_norm=1e-6, callback=callback)
    assert 0 < abs(model.layers[0].weight.numpy() - before).max() < 2e-6


@pytest.fixture
def tables(blobs):
    return pd.DataFrame(blobs[0], columns=list("abcd")), pd.DataFrame(np.eye(3)[blobs[1]])


def test_columns_are_matched_by_name(tables, new_net):
    def run(x, y):
        model = new_net()
        history = tn.fit(model, *tables, "mse", epochs=1, validation=(x, y))
        model = pickle.loads(pickle.dumps(model))
        objective = tn.Objective(model, x, y, "mse")
        seen = [history, tn.evaluate(model, x, y, "mse"), objective.value(objective.x0)]
        return [*seen, tn.fit(model, x, y, "mse", epochs=1), tn.predict(model, x).tolist()]

    assert run(*(table.iloc[:, ::-1] for table in tables)) == run(*tables)


def test_other_columns_are_refused_until_they_are_trained_on(tables, new_net):
    (x, y), model = tables, new_net()
    tn.Objective(model, x, y, "mse").minimize(options={"maxiter": 1})
    renamed, expected = x.rename(columns=str.upper), tn.predict(model, x).tolist()
    assert tn.predict(model, renamed.to_numpy()).tolist() == expected
    with pytest.raises(ValueError, match=r"x has the columns \['A'.*trained on \['a'"):
        tn.predict(model, renamed)
    with pytest.raises(ValueError, match="x has the columns"):
        tn.fit(model, x.set_axis(list("bcde"), axis=1), y, "mse")
    tn.fit(model, renamed, y, "mse", epochs=0)
    assert tn.predict(model, renamed.iloc[:, ::-1]).tolist() == expected


@pytest.mark.parametrize("way", ["into", "state dict", "file of a state dict"])
def test_column_names_travel_with_the_weights(tables, new_net, tmp_path, way):
    (x, y), model, fresh, path = tables, new_net(), new_net(), tmp_path / "model"
    tn.fit(model, x, y, "mse", epochs=1)
    if way == "into":
        tn.save({"model": model, "other": {}}, path)
        with pytest.raises(tn.CheckpointError):
            tn.load(path, into={"model": fresh, "other": new_net()})
        tn.predict(fresh, x.rename(columns=str.upper))  # a load that fails leaves no names
        tn.load(path, into={"model": fresh})
    else:
        tn.save(model.state_dict(), path)
        fresh.load_state_dict(model.state_dict() if way == "state dict" else tn.load(path))
    assert tn.predict(fresh, x.iloc[:, ::-1]).tolist() == tn.predict(model, x).tolist()


def test_a_layer_that_a_callback_adds_is_trained_as_in_a_new_call(blobs, assert_same, jit):
    def run(*lengths):
        def grow(history):
            if history.epochs == 1:
                model.append(nn.BatchNorm1d(3))  # rows can no longer be padded
                optimizer.add_param_group({"params": model[-1].parameters()})

        tn.seed(0)
        model, history = nn.Sequential(nn.Linear(4, 3)), tn.History()
        optimizer = tn.optim.SGD(model.parameters(), 0.1)
        for epochs in lengths:
            options = {"epochs": epochs, "callback": grow, "history": history, "jit": jit}
            tn.fit(model, *blobs, "cross_entropy", optimizer, **options)
        return model.state_dict()

    assert_same(run(3), run(1, 2))


def test_a_later_call_does_not_pad_for_a_model_that_now_mixes_rows(blobs, assert_same, jit):
    def run(jit):
        tn.seed(0)
        model, history = nn.MLP(4, [5, 3]), tn.History()
        for _ in range(2):
            tn.fit(model, *blobs, "cross_entropy", epochs=1, history=history, jit=jit)
            model.layers[0].activation = lambda z: z.softmax(0)
        return model.state_dict()

    assert_same(run(jit), run(False), rtol=1e-9)


def test_a_forward_of_the_instance_s_own_gets_no_padding(blobs, assert_same, jit):
    def run(jit):
        tn.seed(0)
        model = nn.Sequential(nn.Linear(4, 3), nn.Identity())
        model[1].forward = lambda z: z / z.std(0)
        tn.fit(model, *blobs, "cross_entropy", epochs=1, jit=jit)
        return model.state_dict()

    assert_same(run(jit), run(False), rtol=1e-9)
