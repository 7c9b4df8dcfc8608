"""Recording and backpropagation: depth, sharing, repeated passes, memory, threads and copies."""

import copy
import gc
import pickle
import sys
import threading
import tracemalloc
import weakref

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.autograd.tools import assert_equal, work
from tinygrad_nn import Tensor, Value, nn
from tinygrad_nn.autograd.graph import history


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


def test_micrograds_example():
    a, b = Value(-4.0), Value(2.0)
    c = a + b
    d = a * b + b**3
    c += c + 1
    c += 1 + c + (-a)
    d += d * 2 + (b + a).relu()
    d += 3 * d + (b - a).relu()
    g = (c - d) ** 2 / 2.0
    g += 10.0 / (c - d) ** 2
    g.backward()
    assert f"{g.data:.4f} {a.grad:.4f} {b.grad:.4f}" == "24.7041 138.8338 645.5773"


@pytest.mark.usefixtures("no_collector")
def test_a_chain_of_a_million_ops_needs_no_recursion():
    y = x = Value(1.0)
    for _ in range(1_000_000):
        y = y + x
    y.backward()
    assert x.grad.item() == 1_000_001
    assert repr(y) == "Tensor(1000001., requires_grad=True)"
    assert pickle.loads(pickle.dumps(y)).item() == 1_000_001
    del y  # freeing must not overflow the C stack either


def test_a_deep_chain_has_higher_derivatives():
    def chain(x):
        y = x
        for _ in range(3 * sys.getrecursionlimit()):
            y = y + x
        return y * y

    assert tn.grad(tn.grad(chain))(1.0).item() == 2 * (3 * sys.getrecursionlimit() + 1) ** 2


def diamonds(y, count):
    for _ in range(count):
        y = (y + y) / 2
    return y


def test_stacked_diamonds():
    x = Value(3.0)
    y = diamonds(x, 60)
    y.backward()
    assert x.grad.item() == 1
    assert len(history([y._node])) == 121


def by_element(x):
    return sum(x[i] * x[i] for i in range(len(x)))


LINEAR_JOBS = {
    "diamonds": lambda n: diamonds(Value(1.0), n).backward(),
    "indexing": lambda n: by_element(Value(np.ones(n))).backward(),
    "iteration": lambda n: sum(Value(np.ones(n))).backward(),
    "index arrays": lambda n: (lambda x: sum(x[[i]] for i in range(n)))(
        Value(np.ones(n))
    ).backward(),
    "stack": lambda n: tn.stack(list(Value(np.ones(n)))).sum().backward(),
    "concatenate": lambda n: tn.concatenate(tn.split(Value(np.ones(n)), n)).sum().backward(),
    "recorded joins": lambda n: tn.grad(lambda x: tn.stack(list(x)).prod())(Value(np.ones(n))),
    "second order": lambda n: tn.grad(lambda x: by_element(tn.grad(by_element)(x)))(np.ones(n)),
    "jvp of many outputs": lambda n: tn.jvp(lambda x: list(diamonds(x, n)), np.ones(n), np.ones(n)),
    "many arguments": lambda n: tn.grad(by_element)([Value(1.0) for _ in range(n)]),
}


@pytest.mark.parametrize("job", LINEAR_JOBS)
def test_work_is_linear(job):
    small, large = (work(lambda n=n: LINEAR_JOBS[job](n)) for n in (50, 200))
    assert large < 4.4 * small


@pytest.mark.parametrize("order", [1, 2])
def test_a_loop_over_rows_makes_no_dense_gradient_for_each(order, monkeypatch):
    made = []
    zeros = np.zeros
    monkeypatch.setattr(np, "zeros", lambda *args: made.append(args[0]) or zeros(*args))
    inner = tn.grad(by_element) if order == 2 else lambda x: x
    found = tn.grad(lambda x: by_element(inner(x)))(np.arange(300.0))
    assert_equal(found, np.arange(300.0) * (2 if order == 1 else 8))
    assert 0 < made.count((300,)) < 10


def test_backward_twice_doubles_a_leafs_gradient_and_no_other():
    x = Value(2.0)
    square = x * x
    y = 5 * square
    y.backward()
    y.backward()
    assert (x.grad.item(), square.grad.item(), y.grad.item()) == (40, 5, 1)
    x.zero_grad()
    assert x.grad is None
    y.backward()
    assert x.grad.item() == 20


def test_two_losses_share_an_inner_tensor():
    x = Value(1.0)
    h = 3 * x
    (2 * h).backward()
    h.grad = 100  # an inner gradient never feeds a pass
    (5 * h).backward()
    assert (x.grad.item(), h.grad.item()) == (21, 5)


def test_a_gradient_that_was_read_is_not_changed_by_the_next_pass():
    a, b = Value([1.0, 2.0]), Value([3.0, 4.0])
    (a + b).sum().backward()  # both get the very same array
    first = a.grad
    (a * 2).sum().backward()
    assert_equal(first, [1, 1])
    assert_equal(a.grad, [3, 3])
    assert_equal(b.grad, [1, 1])


def test_backward_from_a_leaf_and_with_weights():
    x = Value([1.0, 2.0])
    x.backward([3, 4])
    (x * x).backward(Tensor([1, -1]))
    x[:1].backward()
    assert_equal(x.grad, [6, 0])
    assert x.grad.dtype == np.float64
    assert not x.grad.requires_grad


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: x.backward(), ValueError, r"scalar.*\(2,\).*sum"),
        (lambda x: x[:0].backward(), ValueError, "scalar"),
        (lambda x: x.backward(1.0), ValueError, r"shape \(\).*\(2,\)"),
        (lambda x: x.backward([[1, 2]]), ValueError, r"shape \(1, 2\)"),
        (lambda x: Tensor(1.0).backward(), RuntimeError, "constant.*requires_grad"),
        (lambda x: Tensor(1.0, name="c").backward(), RuntimeError, "constant"),
        (lambda x: x.detach().sum().backward(), RuntimeError, "constant"),
        (lambda x: (x > 0).sum().backward(), RuntimeError, "constant"),
        (lambda x: tn.no_grad()(x.sum)().backward(), RuntimeError, "no_grad"),
    ],
)
def test_backward_refuses(call, error, words):
    x = Value([1.0, 2.0])
    with pytest.raises(error, match=words):
        call(x)
    assert x.grad is None


def test_a_pass_that_fails_stores_nothing():
    a, b = Value(1.0), Value(2.0)
    faulty = tn.primitive(np.sin, lambda g, out, x: None)
    with pytest.raises(TypeError):
        (faulty(a) + b).backward()
    assert (a.grad, b.grad) == (None, None)


@pytest.mark.usefixtures("no_collector")
def test_memory_is_flat_without_the_garbage_collector():
    w, x = Value(np.ones((2, 2))), np.ones((3, 2))

    def train(steps):
        for _ in range(steps):
            w.zero_grad()
            (x @ w.T).tanh()[0].sum().backward()
            w.data -= 0.01 * w.grad

    gc.collect()
    train(9_000)
    tracemalloc.start()
    train(100)
    before = tracemalloc.get_traced_memory()[0]
    train(900)
    grown = tracemalloc.get_traced_memory()[0] - before
    tracemalloc.stop()
    assert grown < 20_000  # one step's graph alone is over 1,000 bytes
    assert gc.collect() == 0


@pytest.mark.usefixtures("no_collector")
@pytest.mark.parametrize(
    "derivative",
    [tn.grad, tn.hessian, lambda f: lambda x: tn.jvp(f, x, x), lambda f: lambda x: tn.vjp(f, x)],
)
def test_a_transforms_graph_is_freed_by_reference_counting(derivative):
    values = []

    def f(x):
        inner = tn.where(x > 0, x.exp(), 0)
        values.append(weakref.ref(inner._value))
        return (inner * inner).sum()

    derivative(f)(Value([1.0, 2.0]))
    assert [value() for value in values] == [None]


def test_no_grad_nests_decorates_and_ends_with_an_exception():
    x = Value(1.0)
    doubled = tn.no_grad()(lambda: x * 2)
    with pytest.raises(KeyError), tn.no_grad():
        assert not doubled().requires_grad
        assert not (x * 2).requires_grad
        assert Value(1.0).requires_grad
        raise KeyError
    assert not doubled().requires_grad
    assert (x * 2).requires_grad


def test_no_grad_in_another_thread_has_no_effect_here():
    x, seen = Value(2.0), []
    entered, finished = threading.Event(), threading.Event()

    def hold():
        with tn.no_grad():
            entered.set()
            finished.wait(10)
            seen.append((x * x).requires_grad)

    thread = threading.Thread(target=hold)
    thread.start()
    assert entered.wait(10)
    y = x * x
    finished.set()
    thread.join()
    y.backward()
    assert (x.grad.item(), seen) == (4, [False])


def test_threads_differentiate_at_the_same_time():
    found = {}

    def differentiate(k):
        found[k] = tn.grad(tn.grad(lambda x: diamonds(x, 200) ** 3))(float(k)).item()

    threads = [threading.Thread(target=differentiate, args=(k,)) for k in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == {k: 6 * k for k in range(4)}


COPIERS = pytest.mark.parametrize(
    "copier", [copy.deepcopy, lambda thing: pickle.loads(pickle.dumps(thing))]
)


@COPIERS
def test_a_copied_model_trains_alone_and_stays_tied(copier):
    model = nn.MLP(2, [2, 2], activation="tanh")
    model.layers[1].weight = model.layers[0].weight
    before = model.layers[0].weight.numpy()
    twin = copier(model)
    assert twin.layers[1].weight is twin.layers[0].weight
    twin([[1.0, 2.0]]).sum().backward()
    tn.optim.SGD(twin.parameters(), lr=0.1).step()
    assert not np.array_equal(twin.layers[0].weight, before)
    assert_equal(model.layers[0].weight, before)
    assert all(p.grad is None for p in model.parameters())


@COPIERS
def test_a_copied_leaf_keeps_its_name_dtype_and_gradient(copier):
    x = Tensor([1, 2], requires_grad=True, dtype="float32", name="x")
    (x * x).sum().backward()
    twin = copier(x)
    twin.sum().backward()
    assert (twin.name, twin.dtype) == ("x", np.float32)
    assert_equal(twin.grad, [3, 5])
    assert_equal(x.grad, [2, 4])
    assert not copier(Tensor(1.0)).requires_grad


@COPIERS
def test_a_copy_of_a_computed_tensor_refuses_to_be_differentiated(copier):
    twin = copier(Value(1.0) * 2)
    assert twin.detach().item() == 2
    with pytest.raises(RuntimeError, match=r"\.copy\(\)"):
        (twin * Value(1.0)).backward()
    with pytest.raises(TypeError, match=r"\.copy\(\)"):
        tn.grad(lambda x: copier(x) * 2)(1.0)


def test_freezing_between_the_passes_loses_nothing():
    w, x = Value(2.0, name="w"), Value(3.0)
    (w * 10).backward()
    before = w * x
    w.requires_grad = False
    assert (w.grad, w.name, w.is_leaf) == (None, "w", True)
    meanwhile = w * w * x
    before.backward()  # a frozen leaf collects nothing
    w.requires_grad = True
    (before + meanwhile).backward()
    assert (w.grad.item(), w.name) == (13, "w")


def test_clearing_a_frozen_leafs_gradient_counts():
    w = Value(2.0)
    (w * 10).backward()
    w.requires_grad = False
    w.zero_grad()
    w.requires_grad = True
    assert w.grad is None


def test_only_a_floating_point_leaf_can_be_frozen_or_unfrozen():
    computed = Value(1.0) * 2
    computed.requires_grad = True
    with pytest.raises(ValueError, match="detach"):
        computed.requires_grad = False
    with pytest.raises(TypeError, match=np.dtype(int).name):
        Tensor(1).requires_grad = True


def test_backward_inside_a_transform_is_refused():
    def slope(x):
        x = Value(x)
        (x**3).backward()
        return x.grad

    assert slope(2.0).item() == 12
    with pytest.raises(RuntimeError, match=r"Use tn\.grad"):
        tn.grad(slope)(2.0)
    assert tn.grad(lambda x: x * slope(x.detach()))(2.0).item() == 12
