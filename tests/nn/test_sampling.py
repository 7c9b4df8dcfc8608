"""Discrete draws and topk: by their laws, beside PyTorch's, compiled, and under vmap."""

import numpy as np
import pytest
from scipy.stats import chi2_contingency, chisquare

import tinygrad_nn as tn

PROBS = np.array([0, 0.1, 0, 0.6, 0.3, 0])
LOGITS = np.array([-np.inf, *np.log([1, 1, 6, 3]) + 1000, -np.inf]) - [0, 0, np.inf, 0, 0, 0]
N = 4000


def outcomes(*samples):
    """For each of `samples`, how often it has each row that occurs in any."""
    kinds = np.unique(np.concatenate(samples), axis=0, return_inverse=True)[1].reshape(
        len(samples), -1
    )
    return np.array([np.bincount(row, minlength=kinds.max() + 1) for row in kinds])


ROWS = np.tile(PROBS, (N, 1))
LAWS = {  # ours, and PyTorch's
    "randint": (lambda: tn.randint(-2, 3, N), lambda t: t.randint(-2, 3, (N,))),
    "one bound": (lambda: tn.randint(3, (N, 2)), lambda t: t.randint(3, (N, 2))),
    "low bits": (lambda: tn.randint(3 * 2**61, size=N) % 8, lambda t: t.randint(8, (N,))),
    "high bits": (lambda: tn.randint(3 * 2**61, size=N) // 2**61, lambda t: t.randint(3, (N,))),
    "permutation": (
        lambda: tn.vmap(lambda _: tn.permutation(3))(ROWS),
        lambda t: t.stack([t.randperm(3) for _ in range(N)]),
    ),
    "randn_like": (
        lambda: tn.randn_like(np.ones(N)).clip(-2, 2).round(),
        lambda t: t.randn_like(t.ones(N).double()).clip(-2, 2).round(),
    ),
    "bernoulli": (lambda: tn.bernoulli(ROWS), lambda t: t.bernoulli(t.tensor(ROWS))),
    "categorical": (
        lambda: tn.categorical(ROWS * 7),
        lambda t: t.distributions.Categorical(t.tensor(ROWS)).sample(),
    ),
    "logits": (
        lambda: tn.categorical(logits=LOGITS, num_samples=N),
        lambda t: t.distributions.Categorical(logits=t.tensor(LOGITS)).sample((N,)),
    ),
    "pairs": (lambda: tn.categorical(ROWS, 2), lambda t: t.tensor(ROWS).multinomial(2, True)),
    "without replacement": (
        lambda: tn.categorical(ROWS, 2, replace=False),
        lambda t: t.tensor(ROWS).multinomial(2),
    ),
}


@pytest.mark.parametrize("name", LAWS)
def test_a_draw_has_pytorchs_law(name):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    ours, theirs = LAWS[name][0]().numpy(), LAWS[name][1](torch).numpy()
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    counts = outcomes(ours + 0, theirs + 0)  # -0.0 is 0.0
    assert counts.all() and chi2_contingency(counts).pvalue > 0.001


@pytest.mark.parametrize("classes", [1, 2, 3, 4, 5, 8, 9, 33])
def test_each_class_comes_up_in_proportion(classes):
    weights = np.arange(1, classes + 1)
    counts = np.bincount(tn.categorical(weights, N).numpy())
    assert len(counts) == classes
    assert classes == 1 or chisquare(counts, N * weights / weights.sum()).pvalue > 0.001


@pytest.mark.parametrize("replace", [True, False])
def test_huge_logits_are_drawn_evenly(replace):
    drawn = tn.categorical(logits=np.full((N, 3), 1e20), replace=replace)
    assert chisquare(np.bincount(drawn.numpy(), minlength=3)).pvalue > 0.001


def test_a_permutation_moves_whole_rows_and_their_gradients():
    x = tn.Value(np.arange(40.0).reshape(20, 2))
    shuffled = tn.permutation(x)
    assert sorted(shuffled.tolist()) == x.tolist() != shuffled.tolist()
    (shuffled**2).sum().backward()
    assert x.grad.tolist() == (2 * x).tolist()


def test_dtypes_shapes_and_gradients():
    p = tn.Value(np.float32([0.5, 1]))
    assert tn.bernoulli(p, (3, 2)).dtype == tn.randn_like(p).dtype == np.float32
    assert not any(draw(p).requires_grad for draw in (tn.bernoulli, tn.categorical, tn.randn_like))
    assert tn.randint(5).shape == tn.categorical(p).shape == ()
    assert tn.randint(255, 256, 2, "uint8").dtype == np.uint8
    assert tn.permutation(0).shape == tn.categorical(p, 0).shape == (0,)


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize(("k", "axis"), [(0, 1), (2, -1), (3, 0)])
def test_topk_agrees_with_pytorch(k, axis, largest):
    torch = pytest.importorskip("torch")
    data = np.random.default_rng(0).normal(size=(3, 5))
    data[0, 1], data[1, 2] = np.nan, -np.inf
    found = []
    for x in (tn.Value(data), torch.tensor(data, requires_grad=True)):
        top = x.topk(k, axis, largest)
        (top.values * (top.indices + 1)).sum().backward()
        found.append([part.tolist() for part in (*top, x.grad)])
    np.testing.assert_equal(*found)


def test_topk_takes_the_first_of_a_tie_in_any_dtype():
    assert tn.topk(np.uint8([0, 7, 3, 7]), 3).indices.tolist() == [1, 3, 2]
    assert tn.topk([True, False, False], 2, largest=False).indices.tolist() == [1, 2]


def everything(p):
    return [
        tn.randint(1000, size=4), tn.randint(2**62, size=2), tn.permutation(p), tn.randn_like(p),
        tn.bernoulli(p, (9, 6)), tn.categorical(p, 20), tn.categorical(logits=p),
        tn.categorical(p, 3, replace=False), *tn.topk(p, 2),
    ]  # fmt: skip


def test_compiled_draws_are_native_and_are_the_eager_ones():
    pytest.importorskip("llvmlite")
    compiled = tn.jit(everything)
    for seed, p in enumerate([PROBS, PROBS, PROBS[::-1]]):
        tn.seed(seed)
        found = [x.tolist() for x in compiled(p)]
        tn.seed(seed)
        assert found == [x.tolist() for x in everything(p)]
    assert compiled.inspect(PROBS).numpy_ops == []
    with pytest.raises(ValueError, match=r"one is -0\.1"):
        compiled(-PROBS)


def test_each_mapped_element_is_drawn_by_its_own_probabilities():
    sure = np.eye(6)[[4, 1, 2]]
    flags, one, top = tn.vmap(lambda p: (tn.bernoulli(p), tn.categorical(p), p.topk(1)))(sure)
    assert flags.tolist() == sure.tolist()
    assert one.tolist() == top.indices[:, 0].tolist() == [4, 1, 2]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("tn.randint(3, 3)", r"not range\(3, 3\)"),
        ("tn.randint(-1, 2**63)", "int64"),
        ("tn.randint(300, dtype='uint8')", "cannot hold"),
        ("tn.randint(2.5)", "integer"),
        ("tn.permutation(2.5)", "integer"),
        ("tn.permutation(-1)", "negative"),
        ("tn.bernoulli([0.5, 1.5])", "one is 1.5"),
        ("tn.bernoulli(np.nan)", "one is nan"),
        ("tn.categorical([1, -1])", "logits="),
        ("tn.categorical([[1, 1], [0, 0]])", "one has 0"),
        ("tn.categorical([1, 0, 1], 3, replace=False)", "needs 3"),
        ("tn.categorical(logits=[0, np.nan])", "one is nan"),
        ("tn.categorical(logits=[-np.inf])", "one has 0"),
        ("tn.categorical([1], logits=[1])", "either"),
        ("tn.categorical([])", "cannot draw"),
        ("tn.topk([1, 2], 3)", "top 3 of the 2"),
    ],
)
def test_bad_input_is_named(code, message):
    with pytest.raises((ValueError, TypeError), match=message):
        eval(code)
