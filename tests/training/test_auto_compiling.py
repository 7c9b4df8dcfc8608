"""By default a job is compiled if it is long enough, and nothing but its speed shows that."""

import gc
import logging
import pickle
import sys
import weakref

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import nn, optim
from tinygrad_nn.nn import functional as F
from tinygrad_nn.training import compiling, forward, stepper

pytest.importorskip("llvmlite")
from tinygrad_nn.compiler import function

pytestmark = pytest.mark.filterwarnings("error")
STEPS = compiling._STEPS


@pytest.fixture(autouse=True)
def _short_jobs_repay(monkeypatch):
    monkeypatch.setattr(compiling, "_STEPS", 12)
    monkeypatch.setattr(compiling, "_FEWEST_STEPS", 2)


@pytest.fixture
def programs(monkeypatch):
    """One entry for each program that is made."""
    made, make = [], function._Variant
    monkeypatch.setattr(function, "_Variant", lambda *args: made.append(1) or make(*args))
    return made


@pytest.fixture
def eager_passes(monkeypatch):
    """How many times the net's `forward` has run in Python, counted where no guard looks."""
    calls, run = [], forward.outputs_of.__code__

    def hook(frame, event, _):
        calls.extend([1] * (frame.f_code is run))

    def count(action):
        calls.clear()
        before = sys.gettrace()
        sys.settrace(hook)
        try:
            return action(), len(calls)
        finally:
            sys.settrace(before)

    return count


def train(model, data, epochs=6, loss="cross_entropy", **options):
    return tn.fit(model, *data, loss, epochs=epochs, **{"batch_size": 10} | options)


def test_the_rule_at_its_true_size(blobs, new_net, monkeypatch, programs):
    monkeypatch.setattr(compiling, "_STEPS", STEPS)
    train(new_net(), blobs, 10)
    tn.predict(new_net(), np.zeros((10_000, 4)))
    assert not programs
    train(new_net(), [np.concatenate([part] * 20) for part in blobs], 1, batch_size=1)
    assert programs
    assert compiling.calls_to_repay("auto", 10**6) < STEPS / 10


def test_a_fit_is_eager_until_it_is_long(blobs, new_net, assert_same, eager_passes):
    def run(jit):
        model = new_net(noisy=True)
        history = train(model, blobs, 30, metrics="accuracy", validation=(*blobs,), jit=jit)
        return model.state_dict() | history

    (auto, passes), eager = eager_passes(lambda: run("auto")), run(False)
    assert passes == (10 + 1) + (23 + 1)  # steps and validations, and a trace of each
    assert_same(auto, eager, rtol=1e-6)
    assert auto["loss"][:2] == eager["loss"][:2]


def test_validation_is_compiled_on_request_if_it_can_be(blobs, new_net, programs, eager_passes):
    def loss(outputs, y):
        return F.cross_entropy(outputs, y) if outputs.requires_grad else outputs.max().item()

    model = new_net()
    history, passes = eager_passes(
        lambda: train(model, blobs, loss=loss, validation=0.2, metrics="accuracy", jit=True)
    )
    assert passes == 2 and len(programs) == 3 and history.epochs == 6


@pytest.mark.parametrize("seconds", [0, 1e6])
@pytest.mark.parametrize("noisy", [False, True])
def test_neither_the_clock_nor_a_pause_changes_a_run(
    blobs, new_net, assert_same, monkeypatch, tmp_path, seconds, noisy
):
    whole = new_net(noisy, "float32")
    expected = train(whole, blobs) | whole.state_dict()
    monkeypatch.setattr(stepper, "_CHUNK_SECONDS", seconds)
    run, history = {"model": new_net(noisy, "float32"), "random": tn.random_state}, None
    for epochs in (1, 3, 2):
        history = train(run["model"], blobs, epochs, history=history)
        tn.save(run | {"history": history}, tmp_path / "run")
        run["model"] = new_net(noisy, "float32")
        history = tn.History(tn.load(tmp_path / "run", into=run)["history"])
    assert_same(history | run["model"].state_dict(), expected)


def test_a_run_of_many_calls_compiles_once(blobs, new_net, assert_same, programs):
    def run(calls):
        model, history = new_net(dtype="float32"), tn.History()
        for _ in range(calls):
            train(model, blobs, 12 // calls, history=history, metrics="accuracy")
        return model.state_dict() | pickle.loads(pickle.dumps(history))

    assert_same(run(12), run(1))
    assert len(programs) == 2


def test_a_later_call_uses_its_own_data_and_settings(blobs, new_net, assert_same):
    def run(jit):
        model, history = new_net(), tn.History()
        for scale, clip in [(1, None), (2, None), (2, 0.01)]:
            model.layers[0].bias.data = 0  # so the default optimizer starts afresh
            train(model, (blobs[0] * scale, blobs[1]), 3, history=history, clip_norm=clip, jit=jit)
        return model.state_dict()

    assert_same(run("auto"), run(False), rtol=1e-9)


def test_a_job_that_keeps_changing_is_not_compiled_each_time(blobs, new_net, programs):
    model, history = new_net(), tn.History()
    for _ in range(40):
        train(model, blobs, 1, lambda *xy: F.cross_entropy(*xy), history=history, batch_size=None)
    assert 0 < len(programs) <= 6


def test_a_history_does_not_keep_its_model(blobs, new_net):
    model = new_net()
    history, alive = train(model, blobs), weakref.ref(model)
    del model
    gc.collect()
    assert alive() is None and history.epochs == 6


def test_a_callback_that_keeps_changing_the_step(blobs, new_net, assert_same, programs, tmp_path):
    def callback(history):
        model[3].p = 1 / (2 + history.epochs)
        if history.epochs == 25:
            tn.save({"model": model, "random": tn.random_state, "history": history}, tmp_path / "a")

    model = new_net(noisy=True, dtype="float32")
    train(model, blobs, 30, batch_size=None, callback=callback)
    expected = model.state_dict()
    assert len(programs) == 6
    saved = tn.load(tmp_path / "a", into={"model": model, "random": tn.random_state})
    model[3].p = 1 / 27
    train(model, blobs, 5, batch_size=None, callback=callback, history=tn.History(saved["history"]))
    assert_same(model.state_dict(), expected)


class Effectful(nn.Linear):
    def __init__(self, effect):
        super().__init__(4, 3)
        self.effect, self.calls, self.seen = effect, 0, []
        self.noise = np.random.default_rng(0)

    def forward(self, x):
        out = super().forward(x)
        self.effect(self, out)
        return F.softplus(out)


def draw_then_print(model, out):
    print(model.noise.random())


SHOW = tn.primitive(lambda a: print(len(a)) or a, lambda g, out, a: g)
EFFECTS = {
    "print": lambda model, out: print(len(out)),
    "logging": lambda model, out: logging.getLogger("net").warning("%d rows", len(out)),
    "counter": lambda model, out: setattr(model, "calls", model.calls + 1),
    "hook": lambda model, out: model.seen.append(out.detach()),
    "value": lambda model, out: model.seen.append(out.sum().item()),
    "primitive": lambda model, out: SHOW(out),
    "generator": lambda model, out: model.seen.append(model.noise.random()),
    "generator and print": draw_then_print,
}


@pytest.mark.parametrize("effect", EFFECTS)
def test_side_effects_happen_once_each(blobs, capsys, caplog, effect):
    def run(jit):
        tn.seed(0)
        caplog.clear()
        model = Effectful(EFFECTS[effect])
        found = [train(model, blobs, batch_size=16, jit=jit)]
        found += [tn.predict(model, blobs[0], batch_size=2, jit=jit).tolist()]
        scores = tn.evaluate(model, *blobs, "cross_entropy", batch_size=2, jit=jit)
        found += [round(scores["loss"], 10)]  # the loss itself has no effects, and is compiled
        objective = tn.Objective(model, *blobs, "cross_entropy", jit=jit)
        found += [objective.value(objective.x0) for _ in range(15)]
        seen = [tn.Tensor(each).tolist() for each in model.seen]
        return found, model.calls, seen, capsys.readouterr(), caplog.messages[:]

    assert run("auto") == run(False)


def test_an_effect_that_starts_late_is_not_missed(blobs, capsys, programs):
    def callback(history):
        model.calls = int(history.epochs >= 4)

    model = Effectful(lambda model, out: model.calls and print("row"))
    train(model, blobs, callback=callback)
    assert capsys.readouterr().out == "row\n" * 10 and len(programs) == 1


@pytest.mark.parametrize("lack", ["llvmlite", "executable memory"])
def test_a_host_that_cannot_compile(blobs, new_net, monkeypatch, capsys, programs, lack):
    def refuse():
        raise tn.JitError("no")

    def run(jit):
        model = new_net(noisy=True)
        return train(model, blobs, jit=jit), tn.predict(model, blobs[0], batch_size=2).tolist()

    if lack == "llvmlite":
        monkeypatch.setitem(sys.modules, "llvmlite.binding", None)
    else:
        monkeypatch.setattr(function, "runtime", refuse)
    assert run("auto") == run(False)
    assert not programs and capsys.readouterr() == ("", "")


def test_the_function_s_own_error_is_the_eager_one(blobs, new_net):
    labels = np.concatenate([blobs[1][:-1], [7]])
    with pytest.raises(Exception, match="7") as eager:
        train(new_net(), (blobs[0], labels), batch_size=2, jit=False)
    with pytest.raises(eager.type) as auto:
        train(new_net(), (blobs[0], labels), batch_size=2)
    assert str(auto.value) == str(eager.value) and auto.value.__context__ is None


@pytest.mark.parametrize(("jit", "passes"), [("auto", 2), (True, 2), (False, 34)])
def test_predict_and_evaluate(blobs, new_net, eager_passes, jit, passes):
    model, (x, y) = new_net(noisy=True), [np.concatenate([part] * 2) for part in blobs]
    found, count = eager_passes(lambda: tn.predict(model, x, batch_size=3, jit=jit))
    np.testing.assert_allclose(found, tn.predict(model, x), atol=1e-12)
    assert count == passes and model.training
    scores = nn.CrossEntropyLoss([1, 2, 3], ignore_index=1), ["accuracy", lambda z, y: z.std()]
    found, count = eager_passes(
        lambda: tn.evaluate(model, x, y, scores[0], metrics=scores[1], batch_size=3, jit=jit)
    )
    assert found == pytest.approx(tn.evaluate(model, x, y, scores[0], metrics=scores[1]), rel=1e-12)
    assert count == passes


def test_an_objective_compiles_once_it_has_been_called_often(blobs, new_net, eager_passes):
    objective = tn.Objective(new_net(), *blobs, "cross_entropy")
    found, passes = eager_passes(lambda: [np.hstack(objective(objective.x0)) for _ in range(30)])
    assert passes == 13
    np.testing.assert_allclose(found[-1], found[0], atol=1e-14)
    assert pickle.loads(pickle.dumps(objective))(objective.x0)[0] == found[-1][0]


def test_other_settings_are_refused(blobs, new_net):
    optimizer = optim.SGD((model := new_net()).parameters())
    with pytest.raises(ValueError, match="True, False or 'auto'"):
        train(model, blobs, optimizer=optimizer, jit="yes")
    with pytest.raises(tn.JitError, match="print"):
        tn.predict(Effectful(EFFECTS["print"]), blobs[0], jit=True)
