"""vmap's arguments and results, and what a mapped function may do."""

import collections
import dataclasses

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import tinygrad_nn as tn
from tests.autograd import tools
from tests.autograd.records import written
from tests.autograd.tools import assert_close, assert_equal
from tests.transforms.tools import assert_same, looped, needs_compiler, subsets, tensors
from tinygrad_nn import Tensor, Value, nn
from tinygrad_nn.autograd import trees

Pair = collections.namedtuple("Pair", "a b")
RNG = np.random.default_rng(0)
A, B = RNG.normal(size=(3, 4)), RNG.normal(size=(3, 4))


@dataclasses.dataclass(frozen=True)
class Point:
    x: object
    y: object


@pytest.mark.parametrize(
    ("f", "args", "in_axes", "out_axes"),
    [
        (lambda a, b: a * b, (A, B.T), (0, 1), 0),
        (lambda a, b: a * b, (A, B.T), [-1, -2], -1),
        (lambda a, b: a[:, None] * b, (A, B), (1, 1), 1),
        (lambda a, b: (a.sum(), b * 2), (A, B), (0, None), (0, None)),
        (lambda a, b: (a, b), (A, B), (0, None), (1, -1)),
        (lambda a, b: [a, b], (A, B), (0, None), [0, 1]),
        (lambda p: {"s": p["a"] + p["b"]}, ({"a": A, "b": B[0]},), ({"b": None, "a": 0},), 1),
        (lambda p: Pair(p.b, p.a * 2), (Pair(A, B.T),), (Pair(0, 1),), Pair(1, 0)),
        (lambda p, c: [p[0] * p[1][0], None], ([A, (B,)], None), 1, 0),
        (lambda a: 2.5, (A,), 0, 0),
        (lambda a, c: a * c, (A, 2.0), (1, None), 0),
    ],
)
def test_axes_are_as_jaxs(f, args, in_axes, out_axes):
    jax = pytest.importorskip("jax")
    expected = jax.vmap(f, in_axes, out_axes)(*args)
    found = tn.vmap(f, in_axes, out_axes)(*args)
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for a, b in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert_close(a, b, 1e-6)


def test_dataclasses_and_keywords():
    found = tn.vmap(lambda p, scale: Point(p.x * scale, p.y), (Point(1, None),), Point(1, None))(
        Point(A, 2.0), scale=np.arange(4)
    )
    assert type(found) is Point and found.y.item() == 2
    assert_equal(found.x, A * np.arange(4))


def test_data_in_any_form():
    pd = pytest.importorskip("pandas")
    for data in (A.tolist(), pd.DataFrame(A), np.asfortranarray(A), Tensor(A.T).T):
        assert_close(tn.vmap(lambda row: row @ row)(data), (A * A).sum(1), 1e-14)
    assert_equal(tn.vmap(tn.grad(tn.square))(range(3)), [0, 2, 4])


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: tn.vmap(tn.add)(A, B.T), ValueError, r"lengths \[3, 4\]"),
        (lambda: tn.vmap(tn.add)(A, 1.0), ValueError, "None in in_axes"),
        (lambda: tn.vmap(tn.exp, 2)(A), ValueError, r"axis 2.*\(3, 4\)"),
        (lambda: tn.vmap(tn.exp, None)(A), ValueError, "none"),
        (lambda: tn.vmap(tn.add, (0,))(A, B), ValueError, "in_axes.*2 items"),
        (lambda: tn.vmap(tn.exp, 0.5)(A), TypeError, "in_axes"),
        (lambda: tn.vmap(tn.exp, 0, (0, 0))(A), ValueError, "out_axes.*single array"),
        (lambda: tn.vmap(tn.exp, 0, None)(A), ValueError, "out_axes is None"),
        (lambda: tn.vmap(tn.exp, 0, 2)(A), ValueError, "axis"),
        (lambda: tn.vmap(lambda m, x: m(x))(nn.Linear(4, 1), A), TypeError, "model"),
        (lambda: tn.vmap(lambda x: x if x[0] > 0 else -x)(A), TypeError, "tn.where"),
        (lambda: tn.vmap(lambda x: x[0].item())(A), TypeError, "own value"),
        (lambda: tn.vmap(print)(A), TypeError, "printing"),
        (lambda: tn.vmap(lambda x: x.numpy())(A), TypeError, "own value"),
        (lambda: tn.vmap(lambda x: x.sum().backward())(Value(A)), RuntimeError, "tn.grad"),
        (lambda: tn.vmap(lambda x: x @ B)(A), ValueError, r"\(4,\) and \(3, 4\)"),
        (lambda: tn.vmap(lambda x: x + B[:, 0])(A), ValueError, r"\(4,\).*\(3,\)"),
        (lambda: tn.vmap(lambda x: x[0, 0])(A), IndexError, "1-dimensional"),
        (lambda: tn.vmap(lambda x: written(x, 0, np.ones(3)))(A), ValueError, r"\(3,\) into"),
        (lambda: tn.vmap(lambda x: written(x, np.s_[:], B))(A), ValueError, r"\(3, 4\) into"),
        (lambda: tn.vmap(lambda x: written(x, x[:1] > 0, 1))(A), IndexError, "boolean index"),
        (lambda: tn.vmap(tn.inv)(np.eye(3)), np.linalg.LinAlgError, "two axes"),
        (lambda: tn.vmap(tn.det)(np.eye(3)), np.linalg.LinAlgError, "square matrix"),
    ],
)
def test_a_bad_call_is_refused(call, error, words):
    with pytest.raises(error, match=words):
        call()


def through_views(a, b):
    out = a * 1
    view = out.reshape(2, 2).T
    view[0] *= b[:2]
    out[1:] += out[:-1]
    return out * view[1, 0]


def into_zeros(a, b):
    out = tn.zeros((3, 4))
    row = out[1]
    for k in range(4):
        out[k % 3, k] = a[k] * b[k]
    row += a
    return out


def by_own_index(a, b):
    out = a.copy()
    out[b.argmax()] = b.min()
    out[b.argsort()[:2]] *= 3
    out[b > 0] = a[0]
    return out


def into_a_large_tensor(a, b):
    out = tn.zeros((300, 300))
    for k in range(4):
        out[k, :4] = a * b[k] + out[k - 1, :4]
    out[b.argsort(), 4] = a
    return out[:5, :5] + out.sum()


def before_a_branch(a, b):
    out = tn.zeros(4)
    out[:] = a
    return tn.cond(b.sum() > 0, tn.sin, tn.cos, out)


def from_a_list(a, b):
    out = tn.zeros(4)
    out[:] = [a[0], b[1], 2.0, a[3]]
    return out + tn.linspace([b[0], a[1]], 1.0, 4)[:, 0]


CUBE = tn.primitive(lambda x: x**3, lambda g, out, x: np.asarray(g) * 3 * np.asarray(x) ** 2)
SHARED = tn.Tensor([1.0, 2.0, 3.0, 4.0])


def before_a_rule_for_arrays(a, b):
    out = tn.zeros(4)
    out[:] = a * b[0]
    return out + tn.grad(lambda x: CUBE(x).sum())(SHARED)


def in_place(a, b):
    a, b = a * 1, b * 1
    a += b
    a.sort()
    return a


@pytest.mark.parametrize("wrap", [lambda f: f, pytest.param(tn.jit, marks=needs_compiler)])
@pytest.mark.parametrize(
    "f",
    [
        through_views,
        into_zeros,
        by_own_index,
        into_a_large_tensor,
        before_a_branch,
        from_a_list,
        before_a_rule_for_arrays,
        in_place,
    ],
)
def test_writes_and_views(f, wrap):
    def results(way, axes, *inputs):
        return (
            way(f, axes)(*inputs),
            tn.grad(tools.scalar(way(f, axes)), (0, 1))(*inputs),
            way(tn.grad(tools.scalar(f), (0, 1)), axes)(*inputs),
        )

    for axes in subsets(2):
        inputs = tensors(x if axis == 0 else x[0] for x, axis in zip((A, B), axes, strict=True))
        found = wrap(lambda *xs, axes=axes: results(tn.vmap, axes, *xs))(*inputs)
        assert_same(found, results(looped, axes, *inputs))


def test_arguments_and_results_are_tensors_of_their_own():
    def f(row):
        row[0] = 7
        return row, row

    x = Tensor(A)
    first, second = tn.vmap(f)(x)
    first[:] = 0
    assert_equal(x, A)
    assert_equal(second[:, 0], [7, 7, 7])


@pytest.mark.parametrize("size", [4, 100_000])
@pytest.mark.parametrize("fails", [False, True])
def test_a_write_to_a_tensor_from_outside_is_undone(size, fails):
    total = tn.zeros(size)

    def f(row):
        total[:4] += row
        return 1 / (not fails)

    with pytest.raises(ZeroDivisionError if fails else ValueError):
        tn.vmap(f)(A)
    assert_equal(total, np.zeros(size))


@pytest.mark.parametrize("before", [None, [1.0] * 4])
def test_so_is_a_write_to_a_gradient(before):
    w = Value(B[0])
    w.grad = before
    with pytest.raises(ValueError, match="from outside"):
        tn.vmap(lambda row: setattr(w, "grad", row))(A)
    assert (w.grad if before is None else w.grad.tolist()) == before


@pytest.mark.parametrize("use", [lambda x: x + 1, Tensor.numpy, Tensor.sum, tn.vmap(tn.exp)])
def test_a_tensor_that_escapes_says_so(use):
    kept = []
    tn.vmap(kept.append)(A)
    with pytest.raises(RuntimeError, match="inside vmap"):
        use(kept[0])


def test_an_inner_function_closes_over_an_outer_element():
    w, x = Value(B), Value(A)
    table = tn.vmap(lambda a: tn.vmap(lambda b: (a * b).sum())(w))(x)
    assert_close(table, A @ B.T, 1e-14)
    table.sum().backward()
    assert_same([w.grad, x.grad], [np.tile(A.sum(0), (3, 1)), np.tile(B.sum(0), (3, 1))])


def test_no_grad_and_detach_hold_inside_and_outside():
    x = Value(A)
    assert not tn.no_grad()(tn.vmap(tn.exp))(x).requires_grad
    assert not tn.vmap(tn.no_grad()(tn.exp))(x).requires_grad
    assert not tn.vmap(tn.grad(lambda a: (a * a).sum()))(A).requires_grad
    tn.vmap(lambda a: a * a.detach() * tn.no_grad()(tn.exp)(a))(x).sum().backward()
    assert_close(x.grad, A * np.exp(A), 1e-14)


@pytest.mark.parametrize("way", ["backward", "grad of vmap", "vmap of grad"])
def test_an_unselected_nan_stays_out(way):
    def f(x):
        return tn.where(x < 2, 3 * x, tn.sqrt(x - 2)) + (x / np.array([0, 4]))[1]

    def total(x):
        return tn.vmap(f)(x).sum()

    x = np.array([0.5, 3.0])
    ways = {"grad of vmap": tn.grad(total), "vmap of grad": tn.vmap(tn.grad(f))}
    with np.errstate(all="ignore"):
        found = ways[way](x) if way in ways else tools.by_backward(total, [x])[0]
    assert_equal(found, [3.25, 0.75])


PARTS = [0, -1, slice(None), slice(1, None), None, ..., "scalar", "row", "column", "mask"]


@settings(max_examples=100)
@given(st.lists(st.sampled_from(PARTS), min_size=1, max_size=4), st.randoms(use_true_random=False))
def test_any_index(parts, random):
    assume(parts.count(...) <= 1)
    shapes = {"scalar": (), "row": (2,), "column": (3, 1)}
    places = [k for k, part in enumerate(parts) if part in list(shapes)]
    parts = [np.array([True, False, True]) if part == "mask" else part for part in parts]

    def f(x, v, *picks):
        given = dict(zip(places, picks, strict=True))
        index = tuple(given.get(k, part) for k, part in enumerate(parts))
        out = x.copy()
        out[index] = x[index].sin() * v
        return x[index].sum(-1 if x[index].ndim else None).sum() * out, x[index]

    rng = np.random.default_rng(0)
    wholes = [rng.normal(size=(2, 3, 3, 3, 3)), rng.normal(size=2)]
    wholes += [rng.integers(-3, 3, (2, *shapes[parts[k]])) for k in places]
    axes = random.choice(subsets(len(wholes)))
    inputs = tensors(x if axis == 0 else x[0] for x, axis in zip(wholes, axes, strict=True))
    for g in (f, tn.grad(lambda *xs: sum(y.sin().sum() for y in f(*xs)), (0, 1))):
        assert_same(tn.vmap(g, axes)(*inputs), looped(g, axes)(*inputs))


NORM = tn.primitive(np.linalg.norm, lambda g, out, x: g * x / out)
ON_ARRAYS = tn.primitive(np.cumsum, lambda g, out, x: np.add.accumulate(np.array(g)[::-1])[::-1])
POLAR = tn.primitive(
    lambda x, y: (np.hypot(x, y), np.arctan2(y, x)),
    lambda g, out, x, y: g[0] * x / out[0] - g[1] * y / out[0] ** 2,
    lambda g, out, x, y: g[0] * y / out[0] + g[1] * x / out[0] ** 2,
)
SCALED = tn.primitive(lambda x, by, _: x * by, lambda g, out, x, by, _: g * by)
USERS = {
    "whole": lambda a, b: NORM(a) * b,
    "rule on arrays": lambda a, b: ON_ARRAYS(a * b),
    "two results": lambda a, b: tn.multiply(*POLAR(a, b)),
    "one result used": lambda a, b: POLAR(a, b[0])[1],
    "settings": lambda a, b: SCALED(a, b.detach(), "text"),
}


@pytest.mark.parametrize("wrap", [lambda f: f, pytest.param(tn.jit, marks=needs_compiler)])
@pytest.mark.parametrize("name", USERS)
def test_users_primitives(name, wrap):
    f, cost = USERS[name], tools.scalar(USERS[name])

    def results(way, axes, *inputs):
        found = [
            way(f, axes)(*inputs),
            tn.grad(tools.scalar(way(f, axes)), (0, 1))(*inputs),
            way(tn.grad(cost, (0, 1)), axes)(*inputs),
            way(tn.jacobian(f), axes)(*inputs),
        ]
        if name != "rule on arrays":
            found.append(way(tn.hessian(cost), axes)(*inputs))
            found.append(way(lambda *xs: tn.jvp(f, xs, xs), axes)(*inputs))
        return found

    for axes in subsets(2):
        inputs = tensors(x if axis == 0 else x[0] for x, axis in zip((A, B), axes, strict=True))
        found = wrap(lambda *xs, axes=axes: results(tn.vmap, axes, *xs))(*inputs)
        assert_same(found, results(looped, axes, *inputs))


def test_gradcheck_sees_through_vmap():
    wrong = tn.primitive(np.sin, lambda g, out, x: g * np.sin(x), name="wrong_sine")
    assert tn.gradcheck(tn.vmap(lambda a, b: NORM(a) * b.tanh()), A, B)
    assert tn.gradcheck(tn.vmap(tn.grad(lambda a: a.sin().prod())), A)
    with pytest.raises(AssertionError, match="wrong_sine"):
        tn.gradcheck(tn.vmap(lambda a: wrong(a).exp()), A)


@pytest.mark.parametrize("is_inside", [False, True])
def test_detect_anomaly_sees_through_vmap(is_inside):
    def watched(f, x):
        if is_inside:
            return tn.vmap(tn.detect_anomaly()(f))(x)
        return tn.detect_anomaly()(tn.vmap(f))(x)

    def f(x):
        return (x * np.ones(3)).sqrt().sum()

    assert_close(watched(tn.grad(f), [1.0, 4.0]), [1.5, 0.75], 1e-15)
    with pytest.raises(FloatingPointError, match=r"(?s)sqrt made nan.*forward.*\.sqrt\(\)"):
        watched(f, [1.0, -1.0])
    with pytest.raises(FloatingPointError, match=r"(?s)sqrt made inf.*backward.*\.sqrt\(\)"):
        watched(tn.grad(f), [1.0, 0.0])


def test_draw_sees_through_vmap():
    w = Value(B[0], name="weights")
    drawn = tn.draw(tn.vmap(lambda row: (row @ w).tanh())(A).sum())
    assert all(word in drawn.svg for word in ("weights", "tanh"))


def test_aux_is_passed_on():
    def f(x):
        return (x * x).sum(), {"twice": 2 * x, "point": Point(x[0], None)}

    for way in (tn.grad, tn.jacobian):
        g, aux = tn.vmap(way(f, has_aux=True))(A)
        assert_same([g, aux["twice"], aux["point"].x], [2 * A, 2 * A, A[:, 0]])
        assert not any(x.requires_grad for x in trees.leaves(aux) if x is not None)
        slope = tn.grad(lambda x, way=way: way(f, has_aux=True)(x)[1]["twice"].sum())(A)
        assert_equal(slope, np.full(A.shape, 2))
    (value, aux), g = tn.value_and_grad(lambda x: (x * x, "text"), has_aux=True)(3.0)
    assert (value.item(), aux, g.item()) == (9, "text", 6)
    assert tn.grad(lambda x: (x * x, None), has_aux=True)(3.0)[0].item() == 6
    assert tn.grad(lambda x: (1.0, x * x), has_aux=True)(3.0)[0].item() == 0
    with pytest.raises(TypeError, match="pair"):
        tn.grad(tn.exp, has_aux=True)(1.0)


def test_an_index_list_may_hold_elements():
    rows = np.array([[1.0, 5, 2], [7, 0, 3]])
    for wrap in (lambda f: f, tn.jit):
        assert wrap(tn.vmap(lambda x: x[[x.argmax(), 2]]))(rows).tolist() == [[5, 2], [7, 3]]


@pytest.mark.parametrize("other", [lambda x: 2, lambda x: x], ids=["number", "matrix"])
def test_a_product_that_does_not_fit_names_an_elements_shapes(other):
    with pytest.raises(ValueError, match=r"cannot multiply shapes \(2, 3\)"):
        tn.vmap(lambda x: x @ other(x))(np.ones((4, 2, 3)))


@pytest.mark.parametrize("is_recorded", [True, False])
def test_a_copy_passes_a_gradient_only_if_it_was_recorded(is_recorded):
    def f(row):
        copy = row.copy() if is_recorded else tn.no_grad()(row.copy)()
        return (copy * row).sum()

    x = tn.Value([[1.0, 2.0], [3.0, 4.0]])
    tn.vmap(f)(x).sum().backward()
    np.testing.assert_array_equal(x.grad, x.numpy() * (1 + is_recorded))


@pytest.mark.parametrize("is_mapped", [True, False])
@pytest.mark.parametrize("other", [(), (3,), (1, 3), (3, 1), (3, 3), (3, 3, 3), (3, 1, 1)])
def test_the_batch_is_never_taken_for_an_axis_of_an_operand(other, is_mapped):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(3, 3, 3)), rng.normal(size=(3, *other))
    pairs = list(zip(x, y if is_mapped else [y[0]] * 3, strict=True))
    for f in (lambda a, b: a - b, lambda a, b: b / a, lambda a, b: (a * b).mean(0)):
        found = tn.vmap(f, (0, 0 if is_mapped else None))(x, y if is_mapped else tn.Tensor(y[0]))
        np.testing.assert_allclose(found.numpy(), [f(a, b) for a, b in pairs])
