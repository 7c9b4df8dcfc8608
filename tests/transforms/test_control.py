"""What scan, while_loop, cond and recompute promise, eager and compiled."""

import _thread
import functools
import threading
import tracemalloc
from collections import namedtuple
from dataclasses import dataclass
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings

import tinygrad_nn as tn
from tests.autograd.programs import programs
from tests.autograd.records import RECORDS
from tests.compiler.tools import assert_as_eager, assert_same, normal, traces, with_gradients
from tests.transforms.loops import PYTHON, inputs, only_native, recurrent, while_in_scan
from tinygrad_nn import Value, nn, optim
from tinygrad_nn.compiler.passes import memory
from tinygrad_nn.nn import functional as F

X = normal(5, 3)
Pair = namedtuple("Pair", "first second")


@dataclass(frozen=True)
class State:
    position: object
    extra: object


@pytest.fixture(params=["eager", "compiled"])
def made(request):
    return tn.jit if request.param == "compiled" else lambda f: f


def test_any_tree_can_be_carried(made):
    def step(state, x):
        extra = {"b": None, "a": Pair(state.extra["a"].second, True)}
        return State(state.position + x["u"] * x["v"], extra), [state.position, None]

    def run(u):
        init = State(0.0, {"a": Pair(False, True), "b": None})
        return tn.scan(step, init, {"u": u, "v": [1, 2, 3]}, reverse=True)

    last, (before, nothing) = made(run)(np.array([1.0, 10.0, 100.0]))
    assert (last.position.item(), before.tolist(), nothing) == (321, [320, 300, 0], None)
    assert last.extra["a"] == Pair(True, True) and type(last.extra["a"]) is Pair


@pytest.mark.parametrize("start", [0, 0.0])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_python_number_takes_the_dtype_of_its_place(made, start, dtype):
    total, _ = made(lambda x: tn.scan(lambda c, v: (c + v, None), start, x))(np.ones(3, dtype))
    assert total.item() == 3 and (total.dtype == dtype or start == 0)
    assert (
        made(lambda x: tn.while_loop(lambda c: c < 2, lambda c: c + x, start))(np.array(0.75))
        == 2.25
    )


@pytest.mark.parametrize("reverse", [False, True])
def test_a_python_number_may_be_the_first_y(made, reverse):
    def totals_before(x):
        return tn.scan(lambda c, v: (c + v, {"before": c}), 0, x, reverse=reverse)[1]["before"]

    found = made(totals_before)(np.array([0.5, 1.0, 2.0]))
    assert found.tolist() == ([3, 2, 0] if reverse else [0, 0.5, 1.5])


def test_a_scan_of_no_turns(made):
    last, ys = made(lambda x: tn.scan(lambda c, v: (c + v, v[:2] > 0), x.sum(0) + 1, x))(X[:0])
    assert (last.tolist(), ys.shape, ys.dtype) == ([1, 1, 1], (0, 2), bool)


def test_a_write_to_the_carry_reaches_nothing_else(made):
    def step(c, x):
        x *= 2
        c += x
        return c, c

    init, xs = tn.zeros(3), tn.Tensor(X)
    _, ys = made(lambda: tn.scan(step, init, xs))()
    assert_same([ys, init, xs], [2 * X.cumsum(0), np.zeros(3), X])


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: tn.scan(lambda c, v: (c[:2], v), x[0], x), ValueError, r"\(3,\) became \(2,\)"),
        (lambda x: tn.scan(lambda c, v: (c > 0, v), x[0], x), TypeError, "float64 became bool"),
        (lambda x: tn.scan(lambda c, v: ({"b": v}, v), {"a": x[0]}, x), TypeError, "structure"),
        (lambda x: tn.scan(lambda c, v: c + v, x[0], x), TypeError, "must return a pair"),
        (lambda x: tn.scan(lambda c, v: (c, v), 0, (x, x[1:])), ValueError, r"\[5, 4\]"),
        (lambda x: tn.scan(lambda c, v: (c, v), 0, x, 4), ValueError, "must agree"),
        (lambda x: tn.scan(lambda c, v: (c, v), x), ValueError, "xs or a length"),
        (lambda x: tn.scan(lambda c, v: (c, v), x, length=2.5), ValueError, "whole number"),
        (lambda x: tn.while_loop(lambda c: c > 0, abs, x), ValueError, "one truth value"),
        (lambda x: tn.while_loop(lambda c: True, lambda c: None, x), TypeError, "became None"),
        (lambda x: tn.while_loop(lambda c: c.ndim, abs, x, 7), RuntimeError, "max_steps=7"),
        (lambda x: tn.cond(x > 0, abs, abs, x), ValueError, r"\.any\(\)"),
    ],
)
def test_mistakes_are_named(made, call, error, words):
    with pytest.raises(error, match=words):
        made(call)(X)


def test_max_steps_may_be_reached(made):
    assert made(lambda n: tn.while_loop(lambda k: k < n, lambda k: k + 1, 0, 3))(np.int64(3)) == 3


def test_the_other_branch_raises_nothing_and_draws_nothing(made):
    def choose(k):
        return tn.cond(k < 5, lambda: tn.Tensor(X)[k, 0] + tn.rand(()), lambda: 1.0)

    choose, each = made(choose), made(tn.vmap(choose))
    tn.seed(0)
    first = tn.rand(())
    tn.seed(0)
    assert choose(np.int64(9)) == 1 and each(np.array([7, 8])).tolist() == [1, 1]
    assert choose(np.int64(2)) == X[2, 0] + first
    assert each(np.array([7, 2]))[0] == 1


def test_a_branch_is_given_tensors_and_gives_them(made):
    chosen = made(lambda x: tn.cond(x[0] > 0, lambda v: v.relu(), lambda v: np.ones(3), x))
    assert [chosen(x).sum().detach().item() for x in (np.ones(3) * 2, -np.ones(3))] == [6, 3]


def test_a_loop_may_call_the_pullback_of_an_earlier_one():
    def twice(x):
        y, pull = tn.vjp(lambda v: recurrent(tn, X[:3], v), x)
        return tn.scan(lambda c, _: (pull(c)[0].sum(), None), y, length=2)[0]

    assert_as_eager(twice, [X])
    with pytest.raises(tn.JitError, match="inside the body"):
        tn.jit(tn.grad(twice))(X)


def test_branches_must_agree():
    def choose(x):
        return tn.cond(x[0] > 0, lambda: x, lambda: x[1:])

    for call in (lambda: tn.jit(choose)(X[0]), lambda: tn.vmap(choose)(np.stack([X[0], -X[0]]))):
        with pytest.raises(ValueError, match="cond's branches must keep its shape"):
            call()


def test_under_vmap_a_branch_cannot_write_outside():
    count = tn.zeros(1)

    def note(x):
        count[0] += 1
        return x

    with pytest.raises(ValueError, match="only some elements"):
        tn.vmap(lambda x: tn.cond(x > 0, note, abs, x))(np.array([1.0, -1.0]))
    assert count.item() == 0


def test_a_row_that_is_not_used_spoils_no_gradient(made):
    def cost(x):
        return tn.scan(lambda c, v: (c * tn.sqrt(v), c), 1.0, x)[1].sum()

    assert made(tn.grad(cost))(np.array([4.0, 0.0])).tolist() == [0.25, 0]


@pytest.mark.parametrize("layer", [nn.RNN, nn.GRU, nn.LSTM])
def test_a_recurrent_layer_compiles_one_step(layer):
    model = layer(3, 4, bidirectional=True)
    compiled = tn.jit(tn.grad(lambda x: model(x)[0].std()))
    short, long = (compiled.inspect(normal(n, 2, 3)).kernels.count("\n") for n in (40, 400))
    assert long <= short + 4


def test_layers_with_state_and_draws_in_a_trained_loop():
    def run(wrap):
        tn.seed(0)
        cell = nn.Sequential(nn.Linear(3, 3, bias=False), nn.BatchNorm1d(3), nn.Dropout(0.3))
        opt = optim.SGD(cell.parameters(), 0.1)

        @wrap
        def step(xs):
            opt.zero_grad()
            loss = tn.scan(lambda h, x: (cell(h + x).tanh(), None), xs[0], xs)[0].var()
            loss.backward()
            opt.step()
            return loss

        with only_native():
            return [step(normal(4, 6, 3, seed=k)).detach() for k in range(3)], cell.state_dict()

    assert_same(run(tn.jit), run(lambda f: f))


@pytest.mark.parametrize("record", [r for r in RECORDS if r.static][::12], ids=lambda r: r.name)
def test_ops_in_a_compiled_body(record):
    def scanned(*stacks):
        return tn.scan(lambda _, row: (None, record.function(*row)), None, stacks, 2)[1]

    stacks = [np.stack(pair) for pair in zip(record.draw(), record.draw(seed=1), strict=True)]
    assert_as_eager(with_gradients(scanned, stacks), stacks)


@settings(max_examples=12)
@given(programs(max_steps=7, kinks=True))
def test_random_bodies(program):
    def cost(c, first, *others):
        def step(carry, scale):
            value = program.function(carry * scale, *others)
            return c.cond(value > 0, lambda: tn.sin(carry + value), lambda: carry * value), value

        def turn(state):
            carry, values = c.scan(c.recompute(step), state[1], tn.Tensor([1.0, 0.5]))
            return state[0] + 1, carry + values.sum()

        return c.while_loop(lambda state: state[0] < 2, turn, (0, first))[1].sum()

    arrays = program.draw()
    argnums = range(1, len(arrays) + 1)
    expected = tn.grad(cost, argnums)(PYTHON, *arrays)
    compiled = tn.jit(lambda *arrays: tn.grad(cost, argnums)(tn, *arrays))
    for got, wanted in zip(compiled(*arrays), expected, strict=True):
        np.testing.assert_allclose(got, wanted, 1e-8, 1e-11)


def test_a_users_op_in_a_compiled_loop():
    root = tn.primitive(np.cbrt, lambda g, out, x: g / (3 * out**2))

    def cost(x):
        return tn.while_loop(lambda v: v.sum() > 3.5, root, x * x + 2).prod()

    assert_as_eager(tn.grad(cost), [X[0]], [100 * X[1]])


def test_checks_and_drawings_see_through(tmp_path):
    def cost(w, x):
        return while_in_scan(tn, w, x) + tn.recompute(recurrent)(tn, w, x)

    assert tn.gradcheck(cost, *inputs())
    assert "tanh" in tn.draw(recurrent(tn, *map(tn.Value, inputs()))).svg
    for wrap in (tn.recompute, tn.jit):
        out = wrap(lambda w: tn.recompute(tn.tanh)(w) * w)(tn.Value(1.0))
        out.backward()
        tn.draw(out).save(tmp_path / "replay.html")
        assert "tanh" in tn.draw(out).svg
    with tn.detect_anomaly(), pytest.raises(tn.AnomalyError, match="log made nan"):
        tn.jit(lambda x: tn.scan(lambda c, v: (tn.log(c), v), 2.0, x))(X)
    with tn.detect_anomaly(), pytest.raises(tn.AnomalyError, match=r"sqrt made inf.*backward"):
        tn.grad(tn.recompute(tn.sqrt))(0.0)


def test_a_million_turns_are_one_small_program():
    def total(rate):
        return tn.scan(lambda c, _: (c + rate, None), tn.zeros((), "float32"), length=10**6)[0]

    compiled = tn.jit(tn.grad(lambda rate: total(rate * rate)))
    assert compiled(np.float32(0.1)).item() == pytest.approx(2e5, rel=1e-6)
    assert compiled.inspect(np.float32(0.1)).trace.count("\n") < 30


def test_tapes_grow_as_far_as_they_must():
    def power(x, n):
        return tn.while_loop(lambda s: s[0] < n, lambda s: (s[0] + 1, s[1] * x), (0, x))[1].sum()

    compiled, x = tn.jit(tn.grad(power)), np.full(9, 1.00001)
    for n in (3, 200_000, 0, 50_000):
        np.testing.assert_allclose(compiled(x, np.int64(n)), (n + 1) * x**n, 1e-9)
    assert traces(compiled) == 1


def test_a_tape_that_outgrows_memory_changes_nothing():
    w, calls = tn.Value(np.ones(1000)), tn.zeros(1)

    @tn.jit
    def step(limit):
        calls[0] += 1
        last = tn.while_loop(lambda s: s[0] < limit, lambda s: (s[0] + 1, tn.sin(s[1] * w)), (0, w))
        last[1].sum().backward()

    step(np.int64(2))
    before = w.grad.copy()
    with mock.patch.object(memory, "_memory_size", lambda: 2**27):
        with pytest.raises(MemoryError, match="tape"):
            step(np.int64(10**9))
        assert_same([w.grad, calls], [before, np.ones(1)])
        step(np.int64(2))
    assert_same(w.grad, 2 * before)


def test_a_failed_check_in_a_loop_changes_nothing():
    total = tn.zeros(1)

    @tn.jit
    def add_losses(labels):
        def step(_, label):
            total[0] += F.cross_entropy(X[:1], label[None]) + tn.rand(())
            return None, None

        tn.scan(step, None, labels)

    add_losses(np.array([0, 1, 2]))
    before, state = total.item(), tn.autograd.ops.generator().bit_generator.state
    with pytest.raises((IndexError, ValueError), match="3"):
        add_losses(np.array([0, 1, 3]))
    assert (total.item(), tn.autograd.ops.generator().bit_generator.state) == (before, state)


def test_ctrl_c_stops_a_loop_that_never_ends():
    calls = tn.zeros(1)

    @tn.jit
    def spin(limit):
        calls[0] += 1
        return tn.while_loop(lambda x: x < limit, lambda x: tn.sin(x) + 1, 0.0)

    spin(np.float64(1))
    threading.Timer(0.05, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        spin(np.float64(9))
    assert (calls.item(), spin(np.float64(1)).item()) == (1, 1)


def _counts_in_python(x):
    count = 0

    def step(c, v):
        nonlocal count
        count += 1
        return c + v, None

    return tn.scan(step, x[0], x)[0] / count


def _appends(x):
    seen = []
    tn.cond(x[0, 0] > 0, lambda: seen.append(1), lambda: None)
    return x * len(seen)


def _takes_the_next(x):
    scales = iter([1.0, 2, 3, 4, 5])
    return tn.scan(lambda c, v: (c + next(scales) * v, None), x[0], x)[0]


def _draws_in_numpy(x):
    def step(rng, c, v):
        return c + rng.normal(), None

    return tn.scan(tn.recompute(functools.partial(step, np.random.default_rng(0))), x[0], x)[0]


def _trains(x, w=tn.Value(1.0)):  # noqa: B008
    return tn.scan(lambda c, v: (c, (w * v).sum().backward()), None, x)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (_counts_in_python, "changes `count`"),
        (_appends, "changes `seen`"),
        (_takes_the_next, "changes `scales`"),
        (_draws_in_numpy, "changes `f`"),
        (_trains, r"backward\(\) inside a loop"),
    ],
)
def test_python_that_a_compiled_body_would_run_once_is_refused(function, words):
    with pytest.raises(tn.JitError, match=words):
        tn.jit(function)(X)


def test_a_body_may_read_a_table():
    table = pytest.importorskip("pandas").DataFrame({"rate": [0.5, 2.0]})

    def run(x):
        return tn.scan(lambda c, _: (c * table["rate"].to_numpy(), None), x, length=2)[0]

    assert_as_eager(run, [np.ones(2)])


def test_a_first_call_that_must_stand_has_true_values():
    cache = {}

    def total(x):
        return tn.scan(lambda c, v: (c + v, None), x[0], x)[0] * cache.setdefault("scale", [2])[0]

    compiled = tn.jit(total)
    for _ in range(3):
        assert_same(compiled(X), 2 * (X[0] + X.sum(0)))


def _peak(function, *args):
    tracemalloc.start()
    function(*args)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize("is_compiled", [False, True])
def test_recompute_keeps_only_the_inputs(is_compiled):
    def block(x):
        for _ in range(20):
            x = tn.sin(x) * x
        return x

    def peak(block):
        gradient = tn.grad(lambda x: tn.scan(lambda c, _: (block(c), None), x, None, 30)[0].sum())
        return _peak(tn.jit(gradient) if is_compiled else gradient, np.linspace(1, 2, 20_000))

    assert peak(tn.recompute(block)) < peak(block) / (2 if is_compiled else 4)


@pytest.mark.parametrize("transform", [lambda f: f, tn.vmap, tn.jit])
def test_recompute_repeats_the_draws_and_not_the_writes(transform):
    def run(wrap):
        tn.seed(0)
        norm = nn.Identity() if transform is tn.vmap else nn.BatchNorm1d(3)
        model = nn.Sequential(nn.Linear(3, 3, bias=False), norm, nn.Dropout(0.5))
        x = X.copy()
        out = transform(lambda x: wrap(model)(x) * wrap(model)(x + 1))(x)
        x[:] = 0
        model[0].weight.data += 1
        out.var().backward()
        return [p.grad for p in model.parameters()], model.state_dict(), tn.rand(2)

    assert_same(run(tn.recompute), run(lambda f: f))


@pytest.mark.parametrize("wrap", [tn.recompute, tn.jit])
@pytest.mark.parametrize("around", [lambda f: f, tn.jit, tn.vmap])
@pytest.mark.parametrize("given", [np.array, Value])
def test_an_unused_nan_stays_out_of_the_gradient(wrap, around, given):
    root, pair = wrap(tn.sqrt), wrap(lambda a, b: (2 * a, 2 * b))

    def cost(x):
        inside, before = root(x - 2), pair(x, tn.sqrt(x - 2))
        return (tn.where(x < 2, 3 * x, inside + before[1]) + pair(x, tn.sqrt(x - x))[0]).sum()

    with np.errstate(invalid="ignore"):
        assert around(tn.grad(cost))(given([0.5, 6.0])).tolist() == [5, 2.75]


def test_recompute_notices_a_variable_that_has_moved_on():
    h = tn.Value(X)
    for scale in (2.0, 3.0):
        h = tn.recompute(lambda h: tn.sin(h * scale))(h)  # noqa: B023
    with pytest.raises(RuntimeError, match="did something else"):
        h.sum().backward()
