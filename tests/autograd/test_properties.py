"""Properties of every op and function, on drawn values, shapes, axes and dtypes."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import tinygrad_nn as tn
from tests.autograd import tools
from tests.autograd.record import real
from tests.autograd.records import DRAWS, RECORDS
from tests.autograd.references import NUMPY
from tests.autograd.tools import assert_close
from tinygrad_nn import Tensor
from tinygrad_nn.autograd import ops

seeds = st.integers(0, 2**32)
DRAWN = {record.subject for record in DRAWS}


def check(function, reference, inputs, seed=0):
    """The value is NumPy's, and the gradient predicts a small step in a random direction."""
    expected = np.asarray(reference(*inputs))
    found = function(*tools.leaves(inputs))
    assert found.dtype == expected.dtype
    assert_close(found, expected, 1e-11)
    along = tools.directions(inputs, seed)
    if along:
        grads = tools.by_backward(tools.scalar(function), inputs)
        assert [g.shape for g in grads] == [d.shape for d in along]
        slope = tools.difference(tools.scalar(reference), inputs, along, 1e-7)
        assert_close(tools.flat(grads) @ tools.flat(along), slope, 2e-6)


def check_call(call, *shapes, seed):
    rng = np.random.default_rng(seed)
    inputs = [real(*shape)(rng) for shape in shapes]
    check(lambda *xs: call(tn, *xs), lambda *xs: call(NUMPY, *xs), inputs, seed)


# detach hides a dependence on purpose, so differences cannot judge it.
@pytest.mark.parametrize("name", sorted(set(ops.OPS) - DRAWN - {"detach"}))
@settings(max_examples=8)
@given(data=st.data(), seed=seeds)
def test_every_op(name, data, seed):
    record = data.draw(st.sampled_from([r for r in RECORDS if r.subject == name]))
    inputs = record.draw(seed=seed)
    op = ops.OPS[name]
    if op.elementwise:  # in any shapes that broadcast
        count = len(inputs)
        shapes = arrays.mutually_broadcastable_shapes(num_shapes=count, max_dims=3, min_side=0)
        inputs = list(map(np.resize, inputs, data.draw(shapes).input_shapes))
    check(record.function, record.expected, inputs, seed)


def test_detach_passes_the_value_and_no_gradient():
    assert tools.gradients(lambda x: x * x.detach(), 3.0) == 3


@pytest.mark.parametrize(("draw", "mean", "variance"), [(tn.rand, 0.5, 1 / 12), (tn.randn, 0, 1)])
@settings(max_examples=5)
@given(seed=seeds)
def test_draws_have_their_distribution(draw, mean, variance, seed):
    tn.seed(seed)
    x = draw((100, 100))
    assert abs(x.mean() - mean) < 5 * math.sqrt(variance / x.size)
    assert abs(x.var() / variance - 1) < 0.08
    assert draw().shape == ()


@pytest.mark.parametrize("name", ["sum", "mean", "prod", "max", "min", "var", "std", "logsumexp"])
@given(data=st.data(), seed=seeds, keepdims=st.booleans())
def test_reductions_over_any_axes(name, data, seed, keepdims):
    shortest = 0 if name in ("sum", "prod") else 1
    shape = data.draw(arrays.array_shapes(min_dims=0, max_dims=3, min_side=shortest, max_side=3))
    axis = data.draw(st.none() | arrays.valid_tuple_axes(len(shape)))
    check_call(lambda m, x: getattr(m, name)(x, axis, keepdims=keepdims), shape, seed=seed)


ALONG_AN_AXIS = [
    "m.cumsum(x, axis)", "m.sort(x, axis)", "m.flip(x, axis)", "m.roll(x, n, axis)",
    "m.roll(x, (n, 1), (axis, 0))", "m.repeat(x, abs(n), axis)", "m.tile(x, (abs(n), 2))",
    "m.diff(x, abs(n), axis)", "m.expand_dims(x, axis)", "m.moveaxis(x, axis, 0)",
    "m.swapaxes(x, axis, -1)", "m.stack([x, 2 * x], axis)", "m.concatenate([x, 2 * x], axis)",
    "m.split(x, [n, 2], axis)[1]", "m.pad(x, (abs(n), 1), constant_values=(n, 2))",
    "m.tril(x, n)", "m.triu(x, n)", "m.diagonal(x[None], n, 0, axis or 1 if axis >= 0 else -1)",
    "m.diag(x.ravel()[:3], n)", "m.norm(x, None, axis)", "m.hstack([x, x])", "m.vstack([x, x])",
    "m.round(1000 * x.astype('int64') // 7, n)", "m.any(x > 1, axis)", "m.all(x > -1, axis)",
]  # fmt: skip


@pytest.mark.parametrize("code", ALONG_AN_AXIS)
@settings(max_examples=15)
@given(data=st.data(), seed=seeds, n=st.integers(-4, 4))
def test_functions_along_any_axis(code, data, seed, n):
    shape = data.draw(arrays.array_shapes(max_dims=3, min_side=0, max_side=3))
    names = {"axis": data.draw(st.integers(-len(shape), len(shape) - 1)), "n": n}
    check_call(lambda m, x: eval(code, {"m": m, "x": x, **names}), shape, seed=seed)


@settings(max_examples=60)
@given(arrays.mutually_broadcastable_shapes(signature=np.matmul.signature, min_side=0), seeds)
def test_matmul_in_any_form(shapes, seed):
    check_call(lambda m, a, b: a @ b, *shapes.input_shapes, seed=seed)


@settings(max_examples=100)
@given(st.data(), seeds)
def test_einsum_with_any_subscripts(data, seed):
    lengths = {letter: data.draw(st.integers(1, 3)) for letter in "ijkA"}
    terms = data.draw(st.lists(st.text("ijkA", max_size=3), min_size=1, max_size=3))
    batches = [data.draw(st.sampled_from([None, (), (1,), (2,), (2, 1)])) for _ in terms]
    shapes, written = [], []
    for term, batch in zip(terms, batches, strict=True):
        own = {letter: data.draw(st.sampled_from([n, n, 1])) for letter, n in lengths.items()}
        shapes.append((*(batch or ()), *map(own.get, term)))
        written.append(term if batch is None else f"...{term}")
    letters = data.draw(st.permutations(sorted(set("".join(terms)))))
    kept = data.draw(st.none() | st.integers(0, len(letters)))
    subscripts = ",".join(written) + ("" if kept is None else f"->{''.join(letters[:kept])}...")
    check_call(lambda m, *xs: 0.1 * m.einsum(subscripts, *xs), *shapes, seed=seed)


@pytest.mark.parametrize("dtype", [np.int64, np.uint8, bool])
@pytest.mark.parametrize(
    "code",
    [
        "m.sum(x)", "m.sum(x, 0, 'float32')", "m.sum(x, None, 'int8')", "m.mean(x, 1)",
        "m.prod(x * x + x)", "m.std(x)", "m.cumsum(x)", "m.max(x)", "m.diff(x)", "m.norm(x)",
        "m.tril(x)", "m.pad(x, 1)", "x / 2", "x * 0.5", "x @ x.T", "m.einsum('ij->i', x)",
        "m.take(x, [True, False])", "m.sort(x)", "m.logical_xor(x, 2)", "m.prod(x, 0)",
    ],
)  # fmt: skip
def test_integers_and_booleans_follow_numpy(code, dtype):
    x = np.array([[200, 0, 3], [100, 7, 5]]).astype(dtype)
    expected, found = eval(code, {"m": NUMPY, "x": x}), eval(code, {"m": tn, "x": Tensor(x)})
    assert found.dtype == expected.dtype
    assert_close(found, expected, 1e-14)


@pytest.mark.parametrize(
    ("code", "error", "words"),
    [
        ("x.sum(2)", ValueError, "axis 2 is out of bounds"),
        ("x.sum((0, -2))", ValueError, "repeated axis"),
        ("x.reshape(4)", ValueError, "cannot reshape"),
        ("x.squeeze(0)", ValueError, "not equal to one"),
        ("x.moveaxis((0, 1), 0)", ValueError, "2 sources and 1"),
        ("x[:1].broadcast_to(3)", ValueError, "dimensions"),
        ("x @ x", ValueError, r"\(2, 3\) and \(2, 3\)"),
        ("x.tensordot(x.T)", ValueError, "do not match"),
        ("tn.einsum('ii', x[:1])", ValueError, "'i'"),
        ("tn.einsum('...j->j', x)", ValueError, "'...'"),
        ("tn.stack([])", ValueError, "at least one"),
        ("tn.stack([x, x.T])", ValueError, "cannot stack"),
        ("tn.concatenate([x, x[0]])", ValueError, "cannot concatenate"),
        ("tn.concatenate([1, 2])", ValueError, "use stack"),
        ("tn.split(x, 2, 1)", ValueError, "equal parts"),
        ("tn.split(x, 0)", ValueError, "equal parts"),
        ("x.pad(-1)", ValueError, "at least 0"),
        ("x.pad(0.5)", ValueError, "whole numbers"),
        ("x.pad(1, 'mean')", ValueError, "'mean'"),
        ("x.diff(-1)", ValueError, "negative"),
        ("tn.norm(x, 3)", ValueError, "no norm of order"),
        ("tn.norm(x[None], 1)", ValueError, "not 3"),
        ("x[None].diag()", ValueError, "vector or a matrix"),
        ("x[0, 0].tril()", ValueError, "scalar"),
        ("x.take_along_axis([0])", ValueError, "2 axes"),
        ("x.take_along_axis(x > 0)", ValueError, "integers"),
        ("x[0.5]", IndexError, "0.5"),
        ("x['a']", IndexError, "'a'"),
        ("x[[2]]", IndexError, "out of bounds"),
        ("x[:, :2].inv()", np.linalg.LinAlgError, "Singular"),
    ],
)
def test_bad_arguments(code, error, words):
    with pytest.raises(error, match=words):
        eval(code, {"tn": tn, "x": tn.ones((2, 3), requires_grad=True)})
