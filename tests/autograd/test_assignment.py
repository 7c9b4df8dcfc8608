"""Writes: none spoils a gradient, and none is lost without an error."""

import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import tinygrad_nn as tn
from tests.autograd.tools import assert_close, assert_equal, gradients
from tinygrad_nn import Tensor, Value, nn
from tinygrad_nn.autograd.modes import Interpreter, changed_mode

scaled = tn.primitive(lambda x, k: x * k[0], lambda g, out, x, k: g * k[0])


@pytest.mark.parametrize(
    ("use", "data", "expected"),
    [
        (lambda w, a: w * a, [2.0, 3.0], [2, 3]),
        (lambda w, a: a * w, [2.0, 3.0], [2, 3]),
        (lambda w, a: w * Tensor(a), [2.0, 3.0], [2, 3]),
        (lambda w, a: w * Tensor(a, dtype=float), [2.0, 3.0], [2, 3]),
        (lambda w, a: w @ a, [2.0, 3.0], [2, 3]),
        (lambda w, a: np.einsum("i,i", w, a), [2.0, 3.0], [2, 3]),
        (lambda w, a: w[a], [1, 1], [0, 2]),
        (lambda w, a: w[a], [False, True], [0, 1]),
        (lambda w, a: w.take(a), [1, 1], [0, 2]),
        (lambda w, a: w.repeat(a), [1, 2], [1, 2]),
        (lambda w, a: tn.where(a, w, 0), [False, True], [0, 1]),
        (scaled, [2.0, 3.0], [2, 2]),
    ],
)
@pytest.mark.parametrize("holder", [np.array, list, Tensor])
def test_data_changed_after_the_forward_pass(use, data, expected, holder):
    w, held = Value([1.0, 1.0]), holder(data)
    y = use(w, held).sum()
    held[0] = held[1] = type(data[0])(0)  # it is still writable
    y.backward()
    assert_equal(w.grad, expected)


@pytest.mark.parametrize("holder", [np.array, Tensor])
def test_a_slices_end_changed_after_the_forward_pass(holder):
    w, end = Value([1.0, 1.0, 1.0]), holder(2)
    y = w[:end].sum() + w[::end].sum() + w[end]
    end[()] = 1
    y.backward()
    assert_equal(w.grad, [2, 1, 2])


def by_data(p):
    p.data -= np.array([1.0, 2.0])


def by_data_and_tensor(p):
    p.data -= Tensor([1.0, 2.0])


def by_new_data(p):
    p.data = [2, 2]


def by_a_number(p):
    p.data = 2


@tn.no_grad()
def in_place(p):
    p -= [1, 2]


@tn.no_grad()
def by_item(p):
    p[0] = 2
    p[1] -= 2


@tn.no_grad()
def by_iteration(p):
    for k, element in enumerate(p):
        element -= k + 1


@tn.no_grad()
def by_views_taken_earlier(p):
    whole, second = p[:], p[1]
    second -= 1
    whole -= 1


class Tracer(Interpreter):
    tracing = True


@pytest.mark.parametrize("interpreter", [None, Tracer()])
@pytest.mark.parametrize(
    "update",
    [
        by_data, by_data_and_tensor, by_new_data, by_a_number, in_place, by_item, by_iteration,
        by_views_taken_earlier, tn.no_grad()(by_data),
    ],
)  # fmt: skip
def test_an_update_takes_effect_and_leaves_earlier_graphs_alone(update, interpreter):
    p = Tensor([3, 4], requires_grad=True, dtype="float32")
    y, kept = (p * p).sum(), p.data
    with changed_mode(interpreter=interpreter):
        update(p)
    y.backward()
    assert_equal(p, [2, 2])
    assert_equal(p.grad, [6, 8])
    assert_equal(kept, [3, 4])
    assert p.is_leaf and p.dtype == np.float32


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "pow", "floordiv", "mod", "matmul", "and", "or", "xor"]
)
def test_every_augmented_operator(name):
    a = np.array([[5, 6], [7, 8]], int if name in ("and", "or", "xor") else float)
    b = (a - 3).T
    augmented = getattr(operator, f"i{name}")
    expected = augmented(a.copy(), b)
    t = Tensor(a)
    assert_equal(augmented(t, b), expected)
    assert_equal(t, a)
    if name in ("add", "sub", "mul", "truediv", "pow"):
        assert_equal(augmented(t.data, b), expected)
        copied = t.data.astype(float)
        augmented(copied, b)
        assert_equal(copied, expected)
    with tn.no_grad():
        assert augmented(t, b) is t
    assert_equal(t, expected)


def refused(statement, error, words, **names):
    """Check that a statement on the matrix `o` raises, and leaves `o` as it was."""
    before = names["o"].numpy()
    with pytest.raises(error, match=words):
        exec(statement, {"np": np, "tn": tn, **names})
    assert_equal(names["o"], before)


@pytest.mark.parametrize(
    "statement",
    [
        "o.data[0] = 1", "o.data[0][1] = 1", "o.data[0] -= 1", "o.data.T[0] = 1", "o.data.fill(1)",
        "for row in o.data: row -= 1", "o.data.sort()", "np.add.at(o.data, [0], 1)",
        "np.add(o.data, 1, out=o.data)", "np.asarray(o)[0] = 1", "np.add(1, 1, out=o)",
        "np.fill_diagonal(o, 1)", "np.copyto(o, 1)", "np.put(o, [0], 1)", "o.data.flat[0] = 1",
    ],
)  # fmt: skip
def test_numpy_cannot_write_to_a_tensor(statement):
    refused(statement, ValueError, "read-only", o=Tensor([[4.0, 3.0], [2.0, 0.0]]))


def test_ufunc_at_is_refused():
    refused("np.add.at(o, [0], 1)", TypeError, r"t\[index\] =", o=tn.zeros(2))


@pytest.mark.parametrize("statement", ["o.data[0] = 1", "o.data[0][1] = 1"])
def test_data_is_also_read_only_while_tracing(statement):
    with changed_mode(interpreter=Tracer()):
        refused(statement, ValueError, "view", o=tn.zeros((2, 2)))


@pytest.mark.parametrize("recording", [True, False])
@pytest.mark.parametrize(
    "statement",
    [
        "o[0][1] = 1", "o[0][1] += 1", "o.T[0] = 1", "o.T[0][1] = 1", "o.reshape(-1)[0] = 1",
        "o.ravel()[::2][0] = 1", "o[:, None].squeeze()[0] = 1", "tn.flip(o)[0] = 1",
        "o.diagonal()[...] = 1", "tn.diag(o)[0] = 1", "np.einsum('ii->i', o)[:] = 1",
        "o[tn.Tensor(0)][1] = 1", "o.split(2)[0][0] = 1", "for row in o: row[0] = 1",
        "o.T.data = 1", "o.broadcast_to((3, 2, 2))[0] = 1",
    ],
)  # fmt: skip
def test_a_write_to_a_view_is_refused(statement, recording):
    with changed_mode() if recording else tn.no_grad():
        refused(statement, ValueError, r"o\[0, 1\] = v", o=tn.zeros((2, 2)))


@pytest.mark.parametrize(
    "separate",
    [
        Tensor, Tensor.copy, Tensor.flatten, Tensor.detach, operator.pos, tn.clip,
        lambda o: o[[0, 1]], lambda o: o[o == 0], lambda o: o[True], lambda o: o[:].copy(),
        lambda o: o.astype(float), lambda o: o.pad(0), lambda o: o.tile(1), lambda o: o.prod(()),
        lambda o: (o + 0).reshape(2, 1),  # nothing else holds this view's base
    ],
)  # fmt: skip
def test_a_copy_can_be_written_to(separate):
    o = tn.zeros(2)
    twin = separate(o)
    twin[0] = 1
    assert twin.sum() >= 1
    assert_equal(o, [0, 0])


@pytest.mark.parametrize(
    "prepare",
    [
        lambda w: (w * w).backward(),
        lambda w: tn.grad(tn.square)(w),
        lambda w: setattr(w, "grad", 0),
    ],
)
def test_a_loop_that_would_update_nothing_is_refused(prepare):
    w = Value(1.0)
    prepare(w)
    refused("for row in o[None]: row -= 0.1", ValueError, "no_grad", o=w)
    refused("for w in [o]: w -= 0.1", ValueError, r"p\.data -=.*no_grad", o=w)


def test_a_parameter_is_never_rebound_by_an_augmented_assignment():
    refused("o -= 0.1", ValueError, "no_grad", o=nn.Parameter(1.0))


def test_a_running_total_records_its_additions():
    start, x = Value(0.0), Value(3.0)
    total = start
    total += x
    total.backward()
    total *= x
    total.backward()
    assert (start.item(), total.item(), x.grad.item()) == (0, 9, 7)
    with tn.no_grad():
        grown = tn.zeros(())
        grown += [1, 2]
    assert_equal(grown, [1, 2])


def test_a_modules_forward_means_the_same_under_no_grad():
    class Residual(nn.Module):
        def forward(self, x):
            h = x
            h += 1
            skip = h
            h *= 2
            with tn.no_grad():
                for count in self.counts:
                    count += 1
            return h + skip

    block, x = Residual(), Tensor([1.0])
    block.counts = [tn.zeros(())]
    with tn.no_grad():
        assert block(x).item() == 6
    assert (block(x).item(), x.item(), block.counts[0].item()) == (6, 1, 2)


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("o.data = 1", "computed from others"),
        ("with tn.no_grad(): o[0] = 1", "missing from"),
        ("with tn.no_grad(): o -= 1", "missing from"),
    ],
)
def test_a_computed_tensor_cannot_change_behind_its_graphs_back(statement, words):
    refused(statement, ValueError, words, o=Value([1.0, 2.0]) * 2)


@pytest.mark.parametrize(
    ("o", "statement", "error", "words"),
    [
        (Value([1.0, 2.0]), "o[0] = 5", ValueError, "no_grad.*copy"),
        (Value([1.0, 2.0]), "o.data = [1.0]", ValueError, r"\(2,\).*\(1,\)"),
        (Value([1.0, 2.0]), "o.grad = [[1, 2]]", ValueError, "gradient has shape"),
        (Value([1.0, 2.0]), "with tn.no_grad(): o += [[1], [2]]", ValueError, "shape"),
        (Tensor([1.0, 2.0]), "o.grad = [1, 2]", ValueError, "constant"),
        (Tensor([1.0, 2.0]), "o[2] = 1", IndexError, "out of bounds"),
        (Tensor([1.0, 2.0]), "o[:] = [1, 2, 3]", ValueError, "broadcast"),
        (nn.Parameter([1.0], requires_grad=False), "o.grad = [1]", ValueError, "constant"),
        (tn.zeros(2, "uint8"), "o[0] = 300", OverflowError, "300"),
        (Tensor([1, 2]), "o[0] = 0.5", TypeError, "astype"),
        (Tensor([1, 2]), "o.data = [0.5, 1]", TypeError, "lose part"),
    ],
)
def test_a_write_that_does_not_fit(o, statement, error, words):
    refused(statement, error, words, o=o)


def test_writes_to_a_gradient_are_kept():
    a, b = Value([1.0, 2.0]), Value([1.0, 2.0])
    (a + b).sum().backward()
    a.grad[0] = 5
    a.grad *= 2
    a.grad.data -= 1
    (a + b).sum().backward()
    assert_equal(a.grad, [10, 2])
    assert_equal(b.grad, [2, 2])


def test_filling_a_tensor_records_the_values():
    def f(v):
        o = tn.zeros(2, name="o")
        o[0] = v[0] * v[1]
        assert o.name == "o"
        return o

    assert_equal(gradients(f, [2, 7]), [7, 2])


def test_a_use_before_a_write_sees_the_earlier_value():
    def f(v):
        o = v * 1
        earlier = o * o
        o[0] = o[1]
        o[1] += v[0]
        return earlier + o

    assert_equal(gradients(f, [2, 7]), [5, 16])


@st.composite
def indices(draw, shape):
    basic = arrays.basic_indices(shape, allow_newaxis=True)
    results = arrays.array_shapes(max_dims=2, max_side=4)
    fancy = arrays.integer_array_indices(shape, result_shape=results)
    mixed = fancy.map(lambda index: (index[0], slice(None, None, -1), *index[2:])[: len(shape)])
    return draw(basic | fancy | mixed | arrays.arrays(bool, shape[: draw(st.integers(1, 3))]))


@settings(max_examples=150)
@given(st.data(), arrays.array_shapes(max_dims=3, max_side=3))
def test_any_index_reads_and_writes_as_numpy_does(data, shape):
    index = data.draw(indices(shape))
    old = np.arange(np.prod(shape), dtype=float).reshape(shape)
    picked = old[index]
    assert_equal(Tensor(old)[index], picked)
    counts = np.bincount(picked.astype(int).ravel(), minlength=old.size).reshape(shape)
    assert_equal(gradients(lambda x: x[index], old), counts)

    # Each value is its own number, so the result shows which gradient belongs to which.
    rows = data.draw(st.sampled_from([picked.shape, picked.shape[1:], (1, *picked.shape)]))
    new = old.size + np.arange(np.prod(rows), dtype=float).reshape(rows)
    expected = old.copy()
    expected[index] = new.reshape(rows[1:]) if len(rows) > picked.ndim else new
    x, values = Value(old), Value(new)
    out = x.copy()
    out[index] = values
    assert_equal(out, expected)
    out.sum().backward()
    counts = np.bincount(expected.astype(int).ravel(), minlength=old.size + new.size)
    assert_equal(x.grad, counts[: old.size].reshape(shape))
    assert_equal(values.grad, counts[old.size :].reshape(rows))


@pytest.mark.parametrize("index_layout", [Tensor.copy, Tensor.transpose, Tensor.flip])
@pytest.mark.parametrize("values_layout", [Tensor.copy, Tensor.transpose, Tensor.flip])
@pytest.mark.parametrize("shape", [(16,), (4, 4)])
def test_the_last_of_two_writes_wins_in_any_memory_layout(index_layout, values_layout, shape):
    rng = np.random.default_rng(0)
    index = index_layout(Tensor(rng.integers(0, 5, shape)))
    values = values_layout(Value(rng.normal(size=shape)))
    out, expected = tn.zeros(5), np.zeros(5)
    out[index] = values
    for place, value in zip(index.ravel().tolist(), values.ravel().tolist(), strict=True):
        expected[place] = value
    assert_equal(out, expected)
    out.sum().backward()
    assert_close((values.grad * values).sum(), expected.sum(), 1e-14)
