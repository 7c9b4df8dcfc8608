"""Writes: each means what it means in NumPy, or raises, and none spoils a gradient."""

import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import tinygrad_nn as tn
from tests.autograd.tools import assert_close, assert_equal, gradients
from tests.autograd.writing import (
    MODES,
    as_function,
    called,
    refused,
)
from tinygrad_nn import Tensor, Value, nn


@MODES
@pytest.mark.parametrize("size", [2, 20])  # a large tensor keeps a draft
@pytest.mark.parametrize(
    "statement",
    [
        "o[0][1] = 1", "o[0][1] += 1", "o.T[0] = 1", "o.T[0][1] = 1", "o.reshape(-1)[0] = 1",
        "o.ravel()[::2][1] = 1", "o[:, None].squeeze()[0] = 1", "np.flip(o)[0] = 1",
        "o[o[0].argmin()][1] = 1", "np.split(o, 2)[0][0] = 1", "for row in o: row[0] = 1",
        "for row in o: row /= row.sum()", "(lambda a: a.__isub__(a.mean()))(o)", "o[::-1].sort(0)",
        "q = o[0]; q += o[1]", "h = o; h *= 2", "s = o[0, 0]; s += 1", "o[1:] = o[:-1]",
        "o += o.T", "q = o[0]; o *= 3; o[1] = q", "o[0], o[1] = o[1], o[0]",
        "o.T.reshape(-1)[0] = 1", "o[:, 0].ravel()[0] = 1", "o[[0]][0] = 1",
        "o[np.array(0)][0] = 1", "np.roll(o, (), ())[0] = 1",
        "np.linalg.matrix_power(o, 1)[0] = 1", "o[0] = o[1] if o.ndim else o.shuffle",
        "t = o.T.copy(); t.reshape(-1)[1] = 0; o[:] = t",
        "t = o.T * 1; t += o; t.reshape(-1)[1] = 0; o[:] = t",
        "np.swapaxes(o[None], 0, 2)[1].reshape(-1)[0] = 5",
    ],
)  # fmt: skip
def test_a_write_means_what_it_means_in_numpy(statement, size, mode):
    function, array = as_function(statement), np.arange(2.0, 2 + size**2).reshape(size, size)
    function_on_tensors, o = mode(function), Tensor(array)
    for _ in range(2):
        assert function_on_tensors(o) is o
        assert_close(o, function(array), 1e-14)


@pytest.mark.parametrize("flat", ["ravel()", "reshape(-1)"])
@pytest.mark.parametrize(
    "made",
    [
        "m.zeros((3, 3))", "m.full((2, 3), o[0])", "np.full_like(o, 2)", "o[:, ::2].astype(float)",
        "np.pad(o, 1, 'edge')", "np.linalg.cholesky(o @ o.T, upper=True)", "o * 2", "(o * 2)[1:]",
        "np.stack([o, o])", "(o * 2).T", "(o * 2)[:, 1]", "(o * 2)[:, :2]", "o.T * 2",
        "np.take(o, [2, 0], 1)",
    ],
)  # fmt: skip
def test_a_flat_form_is_a_view_just_where_numpys_is(made, flat):
    def function(m):
        statement = f"m = {m}; t = {made}; t.{flat}[1] = -1"
        return as_function(statement, "t")

    batch = np.random.default_rng(0).normal(size=(2, 3, 3))
    expected = [function("np")(o) for o in batch]
    assert_close(function("tn")(Tensor(batch[0])), expected[0], 1e-14)
    assert_close(tn.vmap(function("tn"))(batch), np.stack(expected), 1e-14)
    by_last_axis = np.moveaxis(batch, 0, -1).copy()
    assert_close(tn.vmap(function("tn"), -1)(by_last_axis), np.stack(expected), 1e-14)


def test_new_data_leaves_a_flat_form_a_view():
    o = tn.zeros((2, 3))
    o.data = tn.ones((3, 2)).T
    o.ravel()[1] = 5
    assert_equal(o, [[1, 5, 1], [1, 1, 1]])


@pytest.mark.parametrize("loss", [tn.sum, lambda w: (np.ones((4, 3)) @ w.T).mean(0).sum()])
def test_a_gradient_is_written_to_through_its_flat_form(loss):
    w = Value(np.ones((2, 3)))
    loss(w).backward()
    w.grad.ravel()[0] = 5
    w.grad.reshape(-1)[1] = 6
    assert_equal(w.grad, [[5, 6, 1], [1, 1, 1]])


@MODES
@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("o.diagonal()[...] = 1", "read-only"),
        ("tn.diag(o)[0] = 1", "read-only"),
        ("np.einsum('ii->i', o)[:] = 1", "read-only"),
        ("o.broadcast_to((3, 2, 2))[0] = 1", "read-only"),
        ("np.add(o, 1, out=o)", r"t\[\.\.\.\] = np\.add"),
        ("o[0, 0][...] = 1", r"t\[i\] = value"),
        ("o[0, 0].data = 1", r"t\[i\] = value"),
        ("o += np.ones((3, 2, 2))", r"shape \(2, 2\) into \(3, 2, 2\).*t = t \+ x"),
    ],
)
def test_a_write_that_numpy_refuses_or_that_would_be_lost(statement, words, mode):
    function = mode(as_function(statement))
    refused("function(o)", ValueError, words, function=function, o=tn.zeros((2, 2)))


@pytest.mark.filterwarnings("ignore:you are shuffling")
@pytest.mark.parametrize("source", ["default_rng(1)", "RandomState(1)"])
def test_numpys_shuffle_loses_no_row(source):
    rows = Tensor(np.arange(12.0).reshape(6, 2))
    refused(f"np.random.{source}.shuffle(o)", TypeError, "permutation", o=rows)
    shuffle = as_function(f"np.random.{source}.shuffle(o)")
    assert_equal(shuffle(tn.arange(6)), shuffle(np.arange(6)))


@pytest.mark.parametrize("mode", [called, tn.jit])
def test_views_and_second_names_that_are_returned_stay_live(mode):
    def parts(o):
        made = o * 2
        return o[0], o.T[o[0].argmax()], made, made, made[:, 1]

    o = Tensor([[1.0, 2.0], [3.0, 4.0]])
    parts = mode(parts)
    for _ in range(2):
        row, column, made, again, part = parts(o)
        row += 1
        part *= 0
        assert_equal(column, o.numpy()[:, 1])
        assert_equal(row, o.numpy()[0])
        assert again is made and made[0, 1] == 0
    assert_equal(o, [[3, 4], [3, 4]])


@pytest.mark.parametrize("mode", [called, tn.jit])
def test_arguments_that_are_views(mode):
    @mode
    def bump(a, b):
        a += 1
        return b * 1

    o = tn.zeros((3, 2))
    assert_equal(bump(o, tn.ones((2, 2))[0]), [1, 1])
    assert_equal(bump(o, tn.ones((2, 2))[1]), [1, 1])
    assert_equal(bump(o, o[0]), [3, 3])  # now it sees the write
    assert_equal(bump(o[1], o[0]), [3, 3])
    assert_equal(bump(o[2], o[:, 0][1:]), [4, 4])
    assert_equal(bump(o[2], o[2]), [5, 5])
    assert_equal(o, [[3, 3], [4, 4], [5, 5]])


def test_batches_that_are_slices_share_one_program():
    data, total = tn.arange(12.0).reshape(6, 2).copy(), tn.zeros(4)

    @tn.jit
    def add(batch):
        total[:] += batch.reshape(-1) - data.mean()

    for start in (0, 2, 4):
        add(data[start : start + 2])
    assert_equal(total, [-4.5, -1.5, 1.5, 4.5])
    assert add._traces == 1


@pytest.mark.parametrize("mode", [called, tn.jit])
def test_a_view_of_a_parameter_follows_its_training(mode):
    w = nn.Parameter([[1.0, 2.0]])
    column, optimizer = w.T, tn.optim.SGD([w], 0.25)

    @mode
    def step():
        optimizer.zero_grad()
        (column * column).sum().backward()
        optimizer.step()

    for factor in (0.5, 0.25, 0.125):
        step()
        assert_equal(column, [[factor], [2 * factor]])
    assert getattr(step, "_traces", 1) == 1


def test_a_compiled_function_sees_a_tensor_that_is_being_filled():
    o, total = tn.zeros((40, 10)), tn.jit(tn.sum)
    for k in range(3):
        o[k] = 1
        assert total(o) == 10 * (k + 1)
    assert total._traces == 1


def test_rows_that_are_normalised_in_place():
    def cost(x):
        p = np.exp(x)
        for row in p:
            row /= row.sum()
        return (p**2).sum()

    x = np.array([[0.0, 1.0], [2.0, 0.0]])
    for function in (cost, tn.jit(cost)):
        assert round(function(Tensor(x)).item(), 3) == 1.397
    assert_close(gradients(cost, x), tn.grad(lambda x: (x.softmax() ** 2).sum())(x).numpy(), 1e-15)
    tn.gradcheck(cost, x, order=2)


def test_a_transform_gives_its_function_arguments_of_its_own():
    def cost(x):
        x *= 2
        x[0] = 0
        return (x * x).sum()

    x = Tensor([1.0, 2.0])
    assert_equal(tn.grad(cost)(x), [0, 16])
    tn.gradcheck(cost, x)
    assert_equal(x, [1, 2])


@pytest.mark.parametrize("mode", [called, tn.jit])
def test_gradients_and_saved_values_are_scaled_in_place(mode):
    neuron = nn.Neuron(2, None)  # its bias has no axes

    @mode
    def scaled_gradients(x):
        neuron.zero_grad()
        neuron(x).backward()
        for g in [p.grad for p in neuron.parameters()]:
            g *= 0.5

    for x in ([2.0, 4.0], [6.0, 8.0]):
        scaled_gradients(Tensor(x))
        assert [p.grad.tolist() for p in neuron.parameters()] == [[x[0] / 2, x[1] / 2], 0.5]
    state, before = neuron.state_dict(), [p.numpy() for p in neuron.parameters()]
    for v in state.values():
        v *= 0.5
    for p, v, old in zip(neuron.parameters(), state.values(), before, strict=True):
        assert_equal(p, old)
        assert_equal(v, old / 2)


@MODES
@pytest.mark.parametrize("kind", [Tensor, nn.Buffer])
def test_a_modules_attribute_under_a_second_name(kind, mode):
    class Positions(nn.Module):
        def add(self, x):
            h = self.pos
            h += x
            return h * 1

    module = Positions()
    module.pos = kind([1.0, 2.0])
    add = mode(module.add)
    assert [add(Tensor([1.0, 1.0])).tolist() for _ in range(2)] == [[2, 3], [3, 4]]
    assert_equal(module.pos, [3, 4])


def test_dropout_gives_a_tensor_of_its_own_in_eval_mode_too():
    x = tn.ones(3)
    h = nn.Dropout().eval()(x)
    h += 1
    assert_equal(x, [1, 1, 1])


@pytest.mark.parametrize("transform", [tn.value_and_grad, lambda f: lambda a: tn.gradcheck(f, a)])
@pytest.mark.parametrize(
    "join",
    [
        lambda a: [1.0] + a,  # noqa: RUF005
        lambda a: a + [1.0],  # noqa: RUF005
        lambda a: [0.0] + a[:-1],  # noqa: RUF005
        lambda a: operator.iadd(a, [1.0]),
        lambda a: a + a,
        lambda a: 2 * a,
    ],
)
def test_a_list_is_not_silently_added_as_an_array(join, transform):
    with pytest.raises(TypeError, match=r"ambiguous.*list"):
        transform(lambda a: sum(c * 2**i for i, c in enumerate(join(a))))([2.0, 3.0])


def test_the_cures_for_a_list():
    value, slopes = tn.value_and_grad(lambda a: sum(c * 2**i for i, c in enumerate([1.0, *a])))(
        [2.0, 3.0]
    )
    assert (value.item(), slopes.tolist()) == (17, [2, 4])
    assert_equal(tn.grad(lambda a: (2 * a + a * a).sum())([2.0, 3.0]), [6, 8])


def test_a_long_chain_of_views():
    o = view = tn.zeros(3)
    for _ in range(20_000):
        view = view[::-1]
    view[0] = 1
    assert view.tolist() == o.tolist() == [1, 0, 0]


def test_a_view_that_is_made_a_leaf_has_its_own_value():
    o = tn.zeros(4)
    x = o.reshape(2, 2)
    x.requires_grad = True
    x.sum().backward()
    x.data -= x.grad
    assert (x.tolist(), o.tolist(), repr(o[:1])) == ([[-1, -1]] * 2, [0] * 4, "Tensor([0.])")


@pytest.mark.parametrize(
    "separate",
    [
        Tensor, Tensor.copy, Tensor.flatten, Tensor.detach, operator.pos, tn.clip,
        lambda o: o[[0, 1]], lambda o: o[o == 0], lambda o: o[True], lambda o: o[:].copy(),
        lambda o: o.astype(float), lambda o: o.pad(0), lambda o: o.tile(1), lambda o: o.prod(()),
        lambda o: tn.sort(o), lambda o: o.roll(0), lambda o: o.repeat(1),
    ],
)  # fmt: skip
def test_a_copy_can_be_written_to(separate):
    o = tn.zeros(2)
    twin = separate(o)
    twin[0] = 1
    assert twin.sum() >= 1
    assert_equal(o, [0, 0])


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


def test_a_computed_tensor_keeps_a_true_graph_under_no_grad():
    def f(v):
        h = v * v
        with tn.no_grad():
            h *= v  # the operand is a constant there
            h[0] = v[1]
        return h

    assert_equal(gradients(f, [2, 3]), [0, 18])
    refused("o.data = 1", ValueError, "computed from others", o=Value([1.0, 2.0]) * 2)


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
        (Tensor([1, 2]), "o += 0.5", TypeError, "int(32|64) into float64"),
        (Value([1.0, 2.0]), "o += 1", ValueError, "no_grad"),
        (Value([1.0, 2.0]), "row = o[:1]; row += 1", ValueError, "no_grad"),
        (nn.Buffer([1.0]), "o += tn.Value(1.0)", TypeError, "detach"),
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
