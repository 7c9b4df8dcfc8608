"""vmap and forward mode over layers and losses."""

import functools
import runpy
from pathlib import Path

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.autograd import tools
from tests.autograd.tools import assert_close
from tests.transforms.nets import each_net, net
from tests.transforms.tools import (
    assert_same,
    looped,
    needs_compiler,
    ops_computed,
    peak_memory,
    subsets,
)
from tinygrad_nn import nn
from tinygrad_nn.nn import functional as F


def by_backward(model, cost):
    model.zero_grad()
    cost.backward()
    return [tn.zeros_like(p) if p.grad is None else p.grad for p in model.parameters()]


@each_net
def test_values_and_gradients(name):
    model, cost, batch = net(name)
    for axes in subsets(len(batch)):
        inputs = [x if axis == 0 else x[0] for x, axis in zip(batch, axes, strict=True)]

        def results(way, axes=axes, inputs=inputs):
            costs = way(functools.partial(cost, model), axes)  # which closes over the model
            each = way(tn.value_and_grad(cost), (None, *axes))(model, *inputs)
            return (
                each,
                by_backward(model, costs(*inputs).sin().sum()),
                by_backward(model, sum((g * g).sum() for g in each[1].values()) + each[0].sum()),
                tn.grad(lambda _: costs(*inputs).sin().sum())(model),
            )

        assert_same(results(tn.vmap), results(looped))


@each_net
def test_the_number_of_ops_does_not_grow_with_the_batch(name):
    def count(size):
        model, cost, batch = net(name, size)
        return ops_computed(lambda: tn.vmap(functools.partial(tn.grad(cost), model))(*batch))

    assert count(7) == count(11)


def direction(model):
    parameters = dict(model.named_parameters())
    return dict(zip(parameters, tools.directions(parameters.values()), strict=True))


@each_net
def test_forward_mode_agrees_with_reverse_mode(name):
    model, cost, batch = net(name)
    v = direction(model)

    def forward(f):
        return lambda model, *xs: tn.jvp(lambda model: f(model, *xs), model, v)[1]

    def reverse(f):
        return lambda *args: sum((g * v[key]).sum() for key, g in tn.grad(f)(*args).items())

    in_axes, first = (None, *[0] * len(batch)), [x[0] for x in batch]
    assert_same(forward(cost)(model, *first), reverse(cost)(model, *first))
    expected = looped(reverse(reverse(cost)), in_axes)(model, *batch)
    for f in (forward(forward(cost)), forward(reverse(cost)), reverse(forward(cost))):
        assert_same(f(model, *first), expected[0])
        assert_same(tn.vmap(f, in_axes)(model, *batch), expected)


@needs_compiler
@pytest.mark.parametrize(
    "name", ["MLP", "LayerNorm", "Conv2d", "MaxPool2d", "GRU", "Embedding", "attention", "labels"]
)
def test_compiled(name):
    model, cost, _ = net(name)
    v = direction(model)

    def slopes(*xs):
        return tn.grad(cost)(model, *xs), tn.jvp(lambda model: cost(model, *xs), model, v)

    compiled = tn.jit(tn.vmap(slopes))
    for seed in (0, 1):
        batch = net(name, seed=seed)[2]
        assert_same(compiled(*batch), tn.vmap(slopes)(*batch), 1e-10)


WRAPS = pytest.mark.parametrize("wrap", [lambda f: f, pytest.param(tn.jit, marks=needs_compiler)])


@WRAPS
def test_each_element_has_its_own_dropout_mask_in_both_passes(wrap):
    x, drop = tn.ones(200), nn.Dropout()

    def f(_):
        return tn.grad(lambda x: ((out := drop(x)).sum(), out), has_aux=True)(x)

    mapped = wrap(tn.vmap(f))
    (g, out), (_, again) = mapped(np.zeros(6)), mapped(np.zeros(6))
    assert_same(g, out)
    assert len(np.unique(np.vstack([out.numpy(), again.numpy()]), axis=0)) == 12
    assert set(out.numpy().flat) == {0, 2}


@WRAPS
@pytest.mark.parametrize(
    ("f", "good", "bad", "error", "words"),
    [
        (lambda y: F.cross_entropy(tn.ones((1, 2)), y), [1], [2], ValueError, "one is 2"),
        (lambda y: F.cross_entropy(tn.ones((1, 2)), y), [1], [-1], ValueError, "one is -1"),
        (lambda y: F.nll_loss(tn.ones((1, 2)), y), [1.0], [0.5], ValueError, "whole numbers"),
        (lambda y: F.hinge_loss(tn.ones(1), y), [1], [0], ValueError, "-1 or"),
        (lambda a: F.binary_cross_entropy(a, [0.0]), [0.5], [1.0], ValueError, "rounded"),
        (lambda y: F.one_hot(y, 2), 1, 2, ValueError, "one is 2"),
        (lambda i: F.embedding(i, tn.ones((3, 2))), 2, -1, IndexError, "one is -1"),
        (lambda i: tn.ones(3)[i], 2, 3, IndexError, "3"),
    ],
)
def test_one_bad_element_is_refused(wrap, f, good, bad, error, words):
    mapped = wrap(tn.vmap(f))
    assert len(mapped(np.array([good, good]))) == 2
    with pytest.raises(error, match=words):
        mapped(np.array([good, bad]))


def test_one_hot_asks_for_the_number_of_classes():
    with pytest.raises(Exception, match="num_classes"):
        tn.vmap(F.one_hot)(np.array([0, 2]))


def test_batch_normalisation_in_training_is_refused_and_keeps_its_statistics():
    norm = nn.BatchNorm1d(2)
    before = norm.state_dict()
    with pytest.raises(ValueError, match=r"\.eval\(\)"):
        tn.vmap(norm)(tn.randn(3, 4, 2))
    assert_same(norm.state_dict(), before, 0)


def test_an_ensemble_maps_over_stacked_weights():
    def f(p, ids):
        x = F.conv1d(F.embedding(ids, p["table"]).T, p["kernel"], p["bias"])
        return F.linear(F.layer_norm(x, 3, p["gain"]), p["weight"], p["bias"]).sin().sum()

    shapes = {"table": (5, 3), "kernel": (2, 3, 2), "bias": (2,), "gain": (3,), "weight": (2, 3)}
    p, ids = {key: tn.randn(4, *shape) for key, shape in shapes.items()}, np.array([0, 4, 4, 1])
    found = tn.vmap(tn.grad(f), (0, None))(p, ids)
    for k in range(4):
        expected = tn.grad(f)({key: x[k] for key, x in p.items()}, ids)
        assert_same({key: g[k] for key, g in found.items()}, expected)


@pytest.mark.parametrize(
    ("build", "draw"),
    [
        (lambda: nn.MLP(100, [100, 10]), lambda n: tn.randn(n, 100)),
        (lambda: nn.Embedding(1000, 16, 0), lambda n: np.arange(n * 20).reshape(n, 20) % 1000),
        (lambda: nn.Conv2d(32, 32, 3), lambda n: tn.randn(n, 32, 6, 6)),
    ],
    ids=["MLP", "Embedding", "Conv2d"],
)
def test_per_sample_gradients_take_memory_in_proportion_to_their_result(build, draw):
    def cost(model, x):
        return model(x).sin().sum()

    for size in (16, 64):
        job = functools.partial(tn.vmap(tn.grad(cost), (None, 0)), build(), draw(size))
        grads, peak = peak_memory(job)
        assert peak < 3 * sum(g.size * 8 for g in grads.values())


def test_so_do_those_of_a_dict_of_parameters():
    def cost(p, ids):
        return F.conv1d(F.embedding(ids, p["table"]).T, p["kernel"]).sin().sum()

    p = {"table": tn.randn(500, 32), "kernel": tn.randn(32, 32, 3)}
    ids = np.arange(64 * 10).reshape(64, 10) % 500
    grads, peak = peak_memory(lambda: tn.vmap(tn.grad(cost), (None, 0))(p, ids))
    assert peak < 3 * sum(g.size * 8 for g in grads.values())


def test_a_shared_table_has_one_gradient_and_not_one_per_element():
    table, ids = nn.Embedding(2000, 16), np.arange(200)
    _, peak = peak_memory(lambda: tn.vmap(table)(ids).sum().backward())
    assert peak < 4 * table.weight.size * 8
    assert_close(table.weight.grad.sum(1), 16 * (np.arange(2000) < 200), 0)


def test_the_example_finds_the_flipped_labels():
    path = Path(__file__).parents[2] / "examples" / "per_sample_gradients.py"
    suspects, flipped = runpy.run_path(str(path))["main"]()
    assert len(flipped) == 5 and suspects == flipped
