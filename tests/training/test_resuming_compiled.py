"""A resumed run compiles the steps that the whole run does, and so rounds as it does."""

import functools

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import nn
from tinygrad_nn.nn import functional as F
from tinygrad_nn.training import compiling

pytest.importorskip("llvmlite")

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def _short_jobs_repay(monkeypatch):
    monkeypatch.setattr(compiling, "_STEPS", 4)
    monkeypatch.setattr(compiling, "_FEWEST_STEPS", 1)
    monkeypatch.setattr(compiling, "_FORWARDS", 1)
    monkeypatch.setattr(compiling, "_SPARE_PROGRAMS", 0)
    monkeypatch.setattr(compiling, "_VAIN_EPOCHS", 3)


def ramp(rows):
    return tn.Tensor(np.linspace(1, 2, rows, dtype="float32")[:, None])


def by_key(net, rows):
    if rows not in net.cache:
        net.cache[rows] = ramp(rows)
    return net.cache[rows]


def announced(net, rows):
    if net.table is None:
        print("building")
        net.table = ramp(50).numpy()
    return net.table[:rows]


def latest_only(net, rows):
    if net.rows != rows:
        net.rows, net.table = rows, ramp(rows).numpy()
    return net.table


def noisy_once(net, rows):
    if net.epoch == 4:
        print("step")
    return 1


SCALES = {
    "dict": by_key,
    "functools": lambda net, rows: net.cached(rows),
    "print": announced,
    "latest only": latest_only,
    "number": lambda net, rows: 1 + 1 / (2 + net.epoch),
    "cycle": lambda net, rows: 1.5 + net.phase,
    "threshold": lambda net, rows: 1.5 + (net.epoch > 99),
    "tensor": lambda net, rows: net.gain[0],
    "an effect in one epoch": noisy_once,
}


class Net(nn.Linear):
    def __init__(self, scale):
        tn.seed(0)
        super().__init__(4, 3, dtype="float32")
        self.scale, self.cached = scale, functools.lru_cache(ramp)
        self.cache, self.table, self.rows = {}, None, 0
        self.reach(0)

    def reach(self, epoch):
        self.epoch, self.phase = epoch, epoch % 2
        self.gain = (lambda gain: [lambda: gain])(tn.Tensor(np.float32(1 + epoch / 9)))

    def forward(self, x):
        scale = self.scale(self, len(x))
        return F.gelu(super().forward(x)) * (scale() if callable(scale) else scale)


def run(scale, data, folder, start, end, **options):
    """Train a new net from the checkpoint of epoch `start`, and save one after each epoch."""

    def callback(history):
        if not (path := folder / str(history.epochs)).exists():
            tn.save(saved | {"history": history}, path)
        net.reach(history.epochs)

    net, history = Net(SCALES[scale]), tn.History()
    saved = {"net": net, "random": tn.random_state}
    if start:
        tn.load(folder / str(start), into=saved | {"history": history})
    net.reach(start)
    tn.fit(net, *data, "cross_entropy", epochs=end - start, history=history, callback=callback,
           **options)  # fmt: skip
    return net.state_dict() | history, history


@pytest.mark.parametrize(
    ("scale", "end", "options", "ends_compiled"),
    [
        ("dict", 4, {"batch_size": 30, "validation": 0.1}, True),
        ("dict", 3, {"batch_size": 25, "jit": True}, True),
        ("functools", 4, {"batch_size": 25}, True),
        ("print", 4, {"batch_size": 25}, True),
        ("latest only", 7, {"batch_size": 30}, False),
        ("number", 9, {"batch_size": None}, False),
        ("cycle", 6, {"batch_size": None}, True),
        ("threshold", 9, {"batch_size": None}, False),
        ("tensor", 9, {"batch_size": None}, False),
        ("an effect in one epoch", 6, {"batch_size": None}, False),
    ],
)
def test_at_every_epoch(blobs, assert_same, tmp_path, scale, end, options, ends_compiled):
    expected, history = run(scale, blobs, tmp_path, 0, end, **options)
    native = history._leftovers.native
    assert native._steps[0]._compiled._traces and native.has_given_up != ends_compiled
    for start in range(1, end):
        assert_same(run(scale, blobs, tmp_path, start, end, **options)[0], expected)


@pytest.mark.parametrize("scale", ["dict", "number"])
def test_resumed_after_each_epoch(blobs, assert_same, tmp_path, tmp_path_factory, scale):
    expected, _ = run(scale, blobs, tmp_path_factory.mktemp("whole"), 0, 9, batch_size=None)
    for start in range(9):
        found, _ = run(scale, blobs, tmp_path, start, start + 1, batch_size=None)
    assert_same(found, expected)


def test_calls_of_many_lengths(blobs, new_net, assert_same):
    def trained(*lengths):
        net, history = new_net(dtype="float32"), tn.History()
        for epochs in lengths:
            tn.fit(net, *blobs, "cross_entropy", epochs=epochs, batch_size=None, history=history)
        return net.state_dict() | history

    assert_same(trained(4, 5, 1, 6, 2, 7, 3), trained(28))


def test_a_history_from_before_programs_were_counted(blobs, assert_same, tmp_path):
    expected, _ = run("number", blobs, tmp_path, 0, 9, batch_size=None)
    saved = tn.load(tmp_path / "8")
    del saved["history"]["tinygrad_nn.run"]["bookmark"]["allowance"]
    tn.save(saved, tmp_path / "8")
    found, history = run("number", blobs, tmp_path, 8, 9, batch_size=None)
    assert_same(found, expected)
    assert history._leftovers.native.has_given_up


class StartsFromData(nn.Linear):
    """Its first call sets a flag, as a cache's would, but also changes a weight."""

    is_ready = False

    def forward(self, x):
        if not self.is_ready:
            self.bias.data, self.is_ready = x.mean(), True
        return super().forward(x)


@pytest.mark.parametrize("jit", ["auto", True])
@pytest.mark.parametrize("first_call", ["writes", "draws", "fills"])
def test_a_first_call_counts_once(blobs, assert_same, jit, first_call):
    def trained(jit):
        def loss(outputs, y):
            calls.data = calls + 1
            return F.cross_entropy(outputs * outside, y)

        calls, outside = tn.Tensor(0), tn.Value(1.0)
        noise = functools.cache(lambda rows: tn.rand(rows, 1))
        net = Net(by_key if first_call == "fills" else lambda _, rows: noise(rows))
        net = StartsFromData(4, 3) if first_call == "writes" else net
        tn.fit(net, *blobs, loss, epochs=2, batch_size=10, jit=jit)
        return net.state_dict() | {"calls": calls, "grad": outside.grad, "next": tn.rand(1)}

    assert_same(trained(jit), trained(False), rtol=1e-5)
