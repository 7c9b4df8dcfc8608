"""jacobian and hessian, in both directions and in batches of passes."""

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.autograd.tools import assert_close, assert_equal
from tests.transforms.tools import assert_same, needs_compiler, ops_computed, peak_memory
from tinygrad_nn import Value
from tinygrad_nn.nn import functional as F
from tinygrad_nn.transforms import jacobians

WAYS = pytest.mark.parametrize(
    "way",
    [
        pytest.param(lambda f: f, id="eager"),
        pytest.param(lambda f: lambda x: tn.vmap(f)(np.stack([x, x]))[1], id="vmap"),
        pytest.param(tn.jit, marks=needs_compiler, id="jit"),
    ],
)


@WAYS
@pytest.mark.parametrize("limit", [2**22, 200])
@pytest.mark.parametrize(
    "shape", [(9, 2), (2, 9), (13, 7), (7, 13), (1, 1), (0, 3), (3, 0), (0, 0)]
)
def test_any_shape_in_one_batch_or_several(way, shape, limit, monkeypatch):
    monkeypatch.setattr(jacobians, "_BATCH_ELEMENTS", limit)
    rng = np.random.default_rng(0)
    w, x = rng.normal(size=shape).astype("f"), rng.normal(size=shape[1]).astype("f")
    assert_same(way(tn.jacobian(lambda x: (w @ x).sin()))(x), np.cos(w @ x)[:, None] * w, 1e-5)
    second = -np.einsum("i,ij,ik->ijk", np.sin(w @ x), w, w)
    assert_same(way(tn.hessian(lambda x: (w @ x).sin()))(x), second, 1e-5)


@pytest.mark.parametrize("rows", [1, 20])
def test_trees_with_several_dtypes_and_parts_that_are_unused(rows):
    def f(p):
        return {"y": tn.tile(p["a"] * p["b"], (rows, 1)), "same": p["a"], "at": p["a"].argmax()}

    p = {"a": np.float32([1, 2, 3]), "b": 2.0, "unused": np.ones(9), "empty": np.ones((0, 2))}
    found = tn.jacobian(f)(p)
    assert_equal(found["y"]["a"], np.tile(2 * np.eye(3), (rows, 1, 1)))
    assert_equal(found["y"]["b"], np.tile(p["a"], (rows, 1)))
    assert_equal(found["y"]["empty"], np.zeros((rows, 3, 0, 2)))
    assert_equal(found["same"]["a"], np.eye(3))
    assert_equal(found["same"]["unused"], np.zeros((3, 9)))
    assert_equal(found["at"]["a"], np.zeros(3))
    for row in found.values():  # whichever direction the passes took
        assert [block.dtype for block in row.values()] == [np.float32, *[np.float64] * 3]


@pytest.mark.parametrize("shape", [(8, 3), (3, 8), (9, 6)])
def test_a_jacobian_has_a_gradient(shape):
    w, x = Value(np.random.default_rng(0).normal(size=shape)), np.linspace(0, 1, shape[1])
    (tn.jacobian(lambda x: (w @ x).sin())(x) ** 2).sum().backward()
    assert_same(w.grad, tn.grad(lambda w: (((w @ x).cos()[:, None] * w) ** 2).sum())(w.data))


@pytest.mark.parametrize("is_tall", [True, False])
def test_the_shorter_side_decides_the_work(is_tall):
    def job(length):
        w = np.ones((length, 3) if is_tall else (3, length))
        return lambda: tn.jacobian(lambda x: (w @ x).sin())(np.ones(w.shape[1]))

    assert ops_computed(job(10)) == ops_computed(job(10_000))
    assert peak_memory(job(10_000))[1] < 10 * 30_000 * 8


def test_memory_is_bounded_when_the_values_between_are_large(monkeypatch):
    monkeypatch.setattr(jacobians, "_BATCH_ELEMENTS", 2**18)
    x, t = np.linspace(0, 1, 100), np.linspace(0, 1, 200)[:, None]
    found, peak = peak_memory(lambda: tn.hessian(lambda x: (t * x).sin().sum())(x))
    assert_close(found, np.diag(-(t * t * np.sin(t * x)).sum(0)), 1e-12)
    assert peak < 3 * 2**18 * 8  # all the passes at once would hold 2 million in each value


def with_rows(f, copies):
    """More copies of the result make the passes run forwards."""
    return lambda x: tn.stack([f(x)] * copies)


INF = np.inf
UNSELECTED = {
    "where": (lambda x: tn.where(x < 2, 3 * x, tn.sqrt(x - 2)), [0.5, 3], [[3, 0], [0, 0.5]]),
    "index": (lambda x: (x / np.array([0, 4]))[1], [3, 3], [0, 0.25]),
    "row": (
        lambda x: tn.logsumexp(x[:, None] + np.array([[-INF], [0]]), 1)[1],
        [1, 1],
        [0, 1],
    ),
    "infinite slope": (tn.sqrt, [0, 1, 1, 1, 1, 1], np.diag([INF, *[0.5] * 5])),
    "moved": (lambda x: tn.sqrt(x[::-1] * 4)[::-1], [0, 1], [[INF, 0], [0, 1]]),
    "rows": (lambda x: tn.sqrt(x.reshape(2, 1).sum(1)), [0, 1], [[INF, 0], [0, 0.5]]),
    "masked logit": (
        lambda x: F.cross_entropy((x + np.array([0, 0, -INF]))[None], [1]),
        [1000, -1000, 0],
        [1, -1, 0],
    ),
    "power": (lambda x: x[0] ** 0 + 0 ** x[1] + x[2] ** 2.0, [0, 2, -3], [0, 0, -6]),
    "norm": (lambda x: tn.norm(x) + x.std(), [0, 0], [0, 0]),
    "product": (tn.prod, [3, 0, 5], [0, 15, 0]),
    "tie": (tn.max, [4, 4, 1], [0.5, 0.5, 0]),
}


@WAYS
@pytest.mark.parametrize("copies", [1, 7])
@pytest.mark.parametrize("name", UNSELECTED)
def test_what_a_result_does_not_use_leaves_no_nan(name, copies, way):
    f, x, expected = UNSELECTED[name]
    with np.errstate(all="ignore"):
        found = way(tn.jacobian(with_rows(f, copies)))(np.array(x, float))
    assert_equal(found, [expected] * copies)


@WAYS
@pytest.mark.parametrize(
    "name", [k for k, case in UNSELECTED.items() if np.isfinite(case[2]).all()]
)
def test_nor_in_a_jvp(name, way):
    f, x, expected = UNSELECTED[name]
    v = np.arange(1.0, len(x) + 1)
    with np.errstate(all="ignore"):
        assert_equal(way(lambda x: tn.jvp(f, x, v)[1])(np.array(x, float)), expected @ v)


@WAYS
@pytest.mark.parametrize("copies", [1, 7])
@pytest.mark.parametrize("name", ["where", "index", "row"])
def test_nor_in_a_hessian(name, copies, way):
    f, x, _ = UNSELECTED[name]
    with np.errstate(all="ignore"):
        found = way(tn.hessian(with_rows(lambda x: f(x).sum(), copies)))(np.array(x, float))
    assert_equal(found, [[[0, 0], [0, -0.25 * (name == "where")]]] * copies)


@WAYS
@pytest.mark.parametrize("copies", [1, 7])
def test_a_nan_that_is_real_is_not_hidden(copies, way):
    with np.errstate(all="ignore"):
        found = way(tn.jacobian(with_rows(lambda x: tn.sqrt(x) ** 2, copies)))(np.array([0.0, 1]))
    assert_equal(np.nan_to_num(found.numpy(), nan=1), [np.eye(2)] * copies)


@pytest.mark.parametrize("copies", [1, 7])
def test_a_rule_that_runs_only_on_arrays(copies):
    sine = tn.primitive(np.sin, lambda g, out, x: g * np.cos(np.asarray(x)))
    x = np.linspace(0, 1, 6)
    assert_close(tn.jacobian(with_rows(sine, copies))(x), [np.diag(np.cos(x))] * copies, 1e-15)
    assert_close(tn.jvp(sine, x, x)[1], x * np.cos(x), 1e-15)
    for second in (tn.hessian(sine), tn.jacobian(lambda y: tn.jvp(sine, y, x)[1])):
        with pytest.raises(TypeError, match="only on arrays"):
            second(x)
