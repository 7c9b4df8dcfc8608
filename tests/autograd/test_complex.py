"""Complex tensors. Every record is tried on complex data: it is right there, or it raises."""

import contextlib
import dataclasses
import warnings

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.autograd import complex_records, tools
from tests.autograd.records import RECORDS
from tests.autograd.tools import assert_close
from tests.transforms.tools import needs_compiler
from tinygrad_nn import Tensor, Value, nn
from tinygrad_nn.autograd.fast import plain_forms
from tinygrad_nn.nn import functional as F

Z = np.array([1 + 2j, -0.5 + 0.3j, 0.7 - 1j])
A = np.array([[2, 1j, 0.5], [0.3 - 1j, 3 + 1j, 1], [0.2, -0.4j, 1 - 2j]])

# Records whose calls order their values, or need the real line in some other way.
ONLY_REAL = """
    floor ceil trunc relu step leaky_relu softplus log_sigmoid mod floor_divide maximum minimum
    hypot arctan2 logaddexp logaddexp2 less less_equal greater greater_equal clip max min logsumexp
    softmax log_softmax argmax argmin sort argsort partition median fmax fmin degrees radians
    searchsorted interp select nan_to_num astype topk where/number getitem/by_value
    setitem/by_value cov/weights gradient/uneven
""".split()  # noqa: SIM905
# These need Hermitian input, or their vectors have a phase: FACTORISED has them.
APART = {"cholesky", "cho_factor", "eigh", "eig", "eigvals", "eigvalsh", "svd", "qr/complete"}


def key(record):
    return record.name.replace(" ", "_")


def is_candidate(record):
    is_public = record.subject in dir(tn) or record.subject in ("getitem", "setitem")
    return (
        is_public
        and record.reference is None
        and record not in complex_records.RECORDS
        and APART.isdisjoint([record.subject, record.name])
        and tools.float_positions(record.draw())
    )


def hermitian(a):
    return a + a.conj().mT


def sizes(values, vectors):
    """Depends on each value and each column, but not on the phases of the columns."""
    return vectors * vectors[..., :1, :].conj() * values[..., None, :]


def projector(q):
    return q @ q.conj().mT


def record_named(name):
    return next(record for record in RECORDS if record.name == name)


FACTORISED = [
    dataclasses.replace(record_named(name), call=call, torch=torch)
    for name, call, torch in [
        ("cholesky", lambda m, a: m.cholesky(hermitian(a)), True),
        ("cholesky/upper", lambda m, a: m.cholesky(a, upper=True), False),
        ("eigh", lambda m, a: sizes(*m.eigh(a)), False),
        ("eigh/upper", lambda m, a: sizes(*m.eigh(a, "U")), False),
        ("eigh/symmetric", lambda m, a: sizes(*m.eigh(hermitian(a))), True),
        ("eigvalsh", lambda m, a: m.eigvalsh(hermitian(a)), True),
        ("eig", lambda m, a: m.eig(a)[1] * m.eigvals(a)[..., None, :], False),
        ("eigvals", lambda m, a: m.exp(m.eigvals(a)).sum(-1), True),
        ("svd", lambda m, a: sizes(*m.svd(a)[1::-1]), False),
        ("svd/tall", lambda m, a: m.svd(a, False)[0] * m.svdvals(a) ** 2 @ m.svd(a)[2], False),
        ("svd/wide", lambda m, a: m.matmul(*m.svd(a, False)[::2]), True),
        ("svd/hermitian", lambda m, a: m.svd(a, False, False, True), False),
        ("qr/complete", lambda m, a: projector(m.qr(a, "complete")[0][:, 2:]), False),
        ("cho_factor", lambda m, a: m.triu(m.cho_factor(a)[0]), False),
        ("completion", lambda m, a: projector(m.svd(a)[0][:, 2:]), False),
        ("solve_triangular/lower", lambda m, a, b: m.solve_triangular(a, b, trans="C"), False),
    ]
]
CANDIDATES = [*filter(is_candidate, RECORDS)]
REFUSED = [r for r in CANDIDATES if r.subject in ONLY_REAL or key(r) in ONLY_REAL]
TAKEN = [r for r in CANDIDATES if r not in REFUSED] + FACTORISED


def each(records):
    return pytest.mark.parametrize("record", records, ids=key)


def complex_inputs(record, dtype=complex, seed=0):
    rng = np.random.default_rng(seed)
    return [
        np.asarray(a + 1j * rng.uniform(0.05, 0.2, a.shape), dtype) if tools.is_float(a) else a
        for a in record.draw(seed=seed)
    ]


def loss_of(function):
    """A real number that depends on both parts of each result, and has a second derivative."""

    def loss(*inputs):
        out = function(*inputs)
        weights = (tools.weights(out.shape) * (0.3 - 0.2j)).astype(np.complex64)
        return np.sin((out * weights).real).sum()

    return loss


def directions(arrays, seed):
    rng = np.random.default_rng(seed)
    return [np.asarray(rng.normal(size=a.shape) + 1j * rng.normal(size=a.shape)) for a in arrays]


def of_complex_inputs(function, arrays):
    """The function of the complex arrays alone, and those arrays."""

    def closed(*zs):
        given = iter(zs)
        return function(*(next(given) if np.iscomplexobj(a) else wrap(a, zs) for a in arrays))

    def wrap(a, zs):
        return Tensor(a) if isinstance(zs[0], Tensor) else a

    return closed, [a for a in arrays if np.iscomplexobj(a)]


def by_backward(function, zs):
    leaves = [Value(z) for z in zs]
    if (out := function(*leaves)).requires_grad:
        out.backward()
    return [np.zeros_like(z) if t.grad is None else t.grad.numpy() for t, z in zip(leaves, zs)]  # noqa: B905


def difference(function, zs, along, step=1e-6):
    ends = [[np.asarray(z + t * v) for z, v in zip(zs, along, strict=True)] for t in (step, -step)]
    return (np.asarray(function(*ends[0])) - np.asarray(function(*ends[1]))) / (2 * step)


def slope(grads, along):
    return sum(np.vdot(g, v).real for g, v in zip(grads, along, strict=True))


@each(TAKEN)
def test_values_and_derivatives(record):
    arrays = complex_inputs(record)
    f, zs = of_complex_inputs(record.function, arrays)
    reference = of_complex_inputs(record.expected, arrays)[0]
    found, expected = f(*map(Tensor, zs)), reference(*zs)
    assert found.dtype == expected.dtype
    assert_close(found, expected, 1e-11)

    loss, along, every = loss_of(f), directions(zs, 1), range(len(zs))
    grads = by_backward(loss, zs)
    assert_close(slope(grads, along), difference(loss_of(reference), zs, along), 2e-6)
    assert_close(tn.jvp(loss, tuple(zs), tuple(along))[1], slope(grads, along), 1e-10)
    with plain_forms():
        assert_close(tools.flat(tn.grad(loss, every)(*zs)), tools.flat(grads), 1e-11)

    bend = difference(lambda *zs: tools.flat(by_backward(loss, zs)), zs, along)
    second = by_backward(lambda *zs: slope(tn.grad(loss, every)(*zs), along), zs)
    scale = np.abs(bend).max(initial=1)
    assert_close(tools.flat(second) / scale, bend / scale, 1e-6)


@each(TAKEN)
def test_a_batch_in_single_precision(record):
    f, zs = of_complex_inputs(record.function, complex_inputs(record, np.complex64))
    wide = f(*(Tensor(z, dtype=complex) for z in zs)).dtype
    assert f(*map(Tensor, zs)).dtype == {"D": "F", "d": "f"}.get(wide.char, wide)
    found = tn.vmap(tn.grad(loss_of(f), range(len(zs))))(*(np.stack([z, z]) for z in zs))
    for g, expected in zip(found, by_backward(loss_of(f), [z.astype("D") for z in zs])):  # noqa: B905
        assert g.dtype == np.complex64
        assert_close(g[1], expected, 1e-3)


@each([r for r in TAKEN if r.torch and r.subject != "average"])  # its average drops a part
def test_gradients_are_pytorchs(record):
    torch = pytest.importorskip("torch")
    from tests.autograd.test_torch import TORCH, tnp

    arrays = complex_inputs(record)
    inputs = [torch.tensor(a, requires_grad=np.iscomplexobj(a)) for a in arrays]
    try:
        out = record.call(TORCH, *map(tnp.ndarray, inputs)).tensor
    except (RuntimeError, AttributeError):
        pytest.skip("PyTorch has no complex form of this")
    if out.requires_grad:
        weights = np.asarray(tools.weights(out.shape) * (0.3 - 0.2j), np.complex64)
        (out * torch.tensor(weights)).real.sin().sum().backward()
    f, zs = of_complex_inputs(record.function, arrays)
    theirs = [x.grad for x in inputs if x.requires_grad]
    for g, expected in zip(by_backward(loss_of(f), zs), theirs, strict=True):
        assert_close(g, g * 0 if expected is None else expected.resolve_conj().numpy(), 1e-6)


@needs_compiler
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("start", [0, 5])
def test_compiled_records(dtype, start):
    records = TAKEN[start + (dtype is np.complex64) :: 20]

    def everything(*inputs):
        found = []
        for record, given in zip(records, inputs, strict=True):
            chosen = [k for k, x in enumerate(given) if np.iscomplexobj(x)]
            found += [record.function(*given), *tn.grad(loss_of(record.function), chosen)(*given)]
        return found

    compiled = tn.jit(everything)
    for seed in (0, 1):
        inputs = [tuple(map(Tensor, complex_inputs(r, dtype, seed))) for r in records]
        for found, expected in zip(compiled(*inputs), everything(*inputs), strict=True):
            assert found.dtype == expected.dtype
            assert_close(found, expected.numpy(), 500 * np.finfo(dtype).eps)
    assert compiled._traces == 1


@each(REFUSED)
def test_what_has_no_complex_meaning_raises(record):
    with pytest.raises(TypeError, match=r"real numbers|not supported|unsupported"):
        record.function(*map(Tensor, complex_inputs(record)))


@pytest.mark.parametrize("size", [3, 10_000])  # large arrays have quick forms of their own
@pytest.mark.parametrize(
    "statement",
    [
        "z.astype(float)", "z.astype(int)", "Tensor(z, dtype='f4')", "Tensor([1j], dtype=float)",
        "tn.full(3, 1j, float)", "z.sum(dtype=float)", "float(z[0])", "int(z[0])",
        "np.asarray(z, float)", "np.zeros(len(z))[:] = z", "x.data = z", "x.data = 1j",
        "x.data += 1j", "x[0] = 1j", "x[:] = z", "x[[0, 1]] = z[:2]", "x += z", "x *= 1j",
        "z.real[0] = 1j", "p.grad = z", "(p * 2).backward(z)", "(p * 1j).sum().backward()",
        "tn.grad(lambda v: (v * 1j).sum())(x)", "tn.jvp(tn.exp, x, z)", "tn.vjp(tn.exp, x)[1](z)",
        "tn.pad(x, 1, constant_values=1j)", "x < 1j", "tn.maximum(x, z)", "z.max()", "z.relu()",
        "tn.softmax(z)", "np.fft.rfft(z)", "tn.special.gammaln(z)", "tn.special.xlogy(x, z)",
        "tn.stats.norm.logpdf(z)", "tn.stats.norm.logpdf(x, 1j)", "tn.stats.poisson.logpmf(z, 1)",
        "nn.Linear(1, 2)(z[:, None])", "nn.LayerNorm(len(z))(z)", "nn.ReLU()(z)", "F.gelu(z)",
        "nn.Conv1d(1, 1, 2)(z[None, None])", "nn.Embedding(3, 2)(z * 0)", "F.mse_loss(z, x)",
        "F.mse_loss(x, z)", "F.cross_entropy(z[None], [0])", "F.cross_entropy(x[None], z[:1] * 0)",
        "F.binary_cross_entropy_with_logits(x, z)", "F.max_pool1d(z[None, None], 2)",
    ],
)  # fmt: skip
def test_no_imaginary_part_is_dropped(statement, size):
    names = {"z": Tensor(np.resize(Z, size)), "x": tn.ones(size), "p": Value(np.ones(size))}
    names |= {"nn": nn, "F": F}
    with warnings.catch_warnings(action="error"), pytest.raises(TypeError, match="complex"):
        exec(statement, globals(), names)
    assert (names["x"] == 1).all()


def test_the_gradient_points_uphill_at_leaves_and_inside():
    z = Value(3 + 4j)
    w = z * 1j
    (w.real**2 + 2 * w.imag).backward()
    assert (w.grad.item(), z.grad.item()) == (-8 + 2j, 2 + 8j)
    abs(z).backward()
    assert_close(z.grad, 2.6 + 8.8j, 1e-15)


def test_a_cotangent_is_a_gradient_too():
    z, v = Value(Z), Z[::-1]
    (A @ z).backward(v)
    assert_close(z.grad, A.conj().T @ v, 1e-15)
    assert_close(tn.vjp(lambda z: A @ z, Z)[1](v)[0], A.conj().T @ v, 1e-15)


@pytest.mark.parametrize(
    "expression",
    ["1j * x", "x + 0.1j", "1j ** x", "tn.subtract(1j, x)", "tn.where(x > 0, 1j, x)"],
)
@pytest.mark.parametrize(("real", "expected"), [("f4", "c8"), ("f8", "c16"), ("i8", "c16")])
def test_a_python_number_takes_its_neighbours_precision(expression, real, expected):
    for x in (Tensor(2, dtype=real), Tensor([2], dtype=real)):
        assert eval(expression, globals(), {"x": x}).dtype == expected


def test_complex_data_in_any_form():
    for data in ([1, 2j], np.array([1, 2j], object), np.array([1, 2j], ">c16"), [Value(1), 2j]):
        assert Tensor(data).tolist() == [1, 2j]
    assert complex(Tensor(2j)) == 2j
    assert Tensor([0, 1j]).astype(bool).tolist() == [False, True]
    assert_close(tn.grad(lambda z: abs(z).sum())([3j, 2]), [1j, 1], 0)
    with pytest.raises(TypeError, match="drop this tensor's gradient"):
        complex(Value(2j))


@pytest.mark.parametrize("size", [3, 600])
@pytest.mark.parametrize(
    "statement",
    [
        "z.real[0] = x[1]", "z.imag += x", "z.real = x", "z[1:].imag[0] = 7", "z[0] = x[0]",
        "z *= x + 1j", "r = z.real; z[0] *= 1j; z = z + r", "r = z.imag; r *= x", "z[::2] = 1j",
    ],
)  # fmt: skip
def test_a_write_means_what_it_means_in_numpy(statement, size):
    def f(z, x):
        names = {"z": z.copy(), "x": x}
        exec(statement, names)
        return names["z"]

    z, x = np.resize(Z, size), np.linspace(1, 2, size)
    along = [z[::-1], x * x]
    assert_close(f(Tensor(z), Tensor(x)), f(z, x), 0)
    expected = difference(loss_of(f), [z, x], along)
    assert_close(slope(by_backward(loss_of(f), [z, x]), along), expected, 1e-6)


def test_zeros_infinities_and_unselected_elements():
    for f in (abs, tn.angle, tn.norm, lambda z: tn.sign(z).real):
        assert_close(tn.grad(f)(0j), 0, 0)
    assert_close(tn.sigmoid([-1000 + 1j, 1000 + 1j]), [0, 1], 0)
    assert tn.nan_to_num([complex(np.nan, 2), complex(1, np.inf)], posinf=9).tolist() == [
        2j,
        1 + 9j,
    ]
    with np.errstate(all="ignore"):
        found = by_backward(lambda z: tn.where(z == 0, 0, 1 / z).real.sum(), [np.array([0, 1j])])
    assert_close(found[0], [0, 1], 0)
    with pytest.raises(tn.AnomalyError, match="log made"), tn.detect_anomaly():
        tn.log(Tensor([1j, 0]))


def test_interp_cov_and_long_sums():
    x = np.array([-1, 0.5, 1.2])
    assert_close(tn.interp(x, [0, 1, 2], Z, 1j), np.interp(x, [0, 1, 2], Z, 1j), 1e-15)
    assert_close(tn.cov(A, aweights=[1, 2, 3]), np.cov(A, aweights=[1, 2, 3]), 1e-14)
    assert_close(tn.full((10**6, 2), 0.1j, "c8").sum(0) / 1e5, [1j, 1j], 1e-6)


@pytest.mark.parametrize("rank", [1, 2])
def test_the_determinant_of_a_singular_matrix(rank):
    a = np.round(4 * A[:, :rank]) @ np.round(4 * A[:rank])

    def by_cross(a):
        return tn.cross(a[0], a[1]) @ a[2]

    for transform in (tn.jacobian, tn.hessian):
        assert_close(transform(tn.det)(a), transform(by_cross)(a).numpy(), 1e-10)


def test_a_real_matrix_with_a_complex_spectrum_or_root():
    spiral = np.array([[0.5, 2, 0], [-1, 0.3, 0.2], [0.1, 0, -1]])
    for f in (tn.eig, tn.sqrtm):
        assert tn.gradcheck(f, spiral, order=2)
    assert_close(tn.eigvals(spiral), np.linalg.eigvals(spiral), 1e-14)
    assert_close(tn.sqrtm(spiral) @ tn.sqrtm(spiral), spiral, 1e-14)
    assert tn.eigvals(np.eye(2)).dtype == tn.sqrtm(np.eye(2)).dtype == float


@needs_compiler
@pytest.mark.parametrize("order", [1, -1])
def test_a_compiled_spectrum_may_turn_complex(order):
    radius = tn.value_and_grad(lambda a: abs(tn.eigvals(a)).max())
    compiled = tn.jit(radius)
    for a in np.array([[[1.0, 2], [3, 5]], [[1, 2], [-3, 2]]])[::order]:
        for found, expected in zip(compiled(a), radius(a), strict=True):
            assert_close(found, expected.numpy(), 1e-14)


@pytest.mark.parametrize("name", ["eigh", "eig", "svd", "qr"])
def test_the_phase_of_each_vector_has_a_derivative(name):
    assert tn.gradcheck(getattr(tn.linalg, name), A)


@pytest.mark.parametrize("rows", [2, 5])  # in reverse, and in forward mode
def test_jacobians(rows):
    m = np.resize(A, (rows, 3)) + np.arange(rows)[:, None]
    assert_close(tn.jacobian(lambda z: m @ z**2)(Z), 2 * m * Z, 1e-15)
    assert_close(tn.jacobian(lambda x: m @ x**2)(Z.real), 2 * m * Z.real, 1e-15)
    assert_close(tn.jacobian(lambda z: (m @ z).real)(Z), m.conj(), 1e-15)
    assert_close(tn.hessian(lambda z: (abs(m @ z - 1) ** 2).sum())(Z), 2 * m.conj().T @ m, 1e-13)
    assert_close(tn.hessian(lambda z: (z**3).sum())(Z), np.diag(6 * Z), 1e-15)
    with pytest.raises(ValueError, match="not analytic"):
        tn.jacobian(lambda z: m @ z.conj())(Z)


def by_scan(z):
    carry, rows = tn.scan(lambda c, x: (c * x * z[0] + 1j, c.conj()), 0j, z[::-1])
    return abs(carry) + rows.imag.sum()


def by_while(z):
    return tn.while_loop(lambda w: tn.norm(w) < 20, lambda w: w * z + z[1], z).sum().real


def by_cond(z):
    return abs(tn.cond(z[0].real > 1.05, lambda w: w.conj() + 1j, tn.exp, z)).sum()


def by_recomputing(z):
    return tn.recompute(lambda w: tn.fft.fft(w) ** 2)(z).imag.sum()


def by_a_primitive(z):
    return tn.primitive(np.sinh, lambda g, out, w: g * np.cosh(w))(z).imag.sum()


@pytest.mark.parametrize("f", [by_scan, by_while, by_cond, by_recomputing, by_a_primitive])
def test_control_flow_and_users_ops(f):
    assert tn.gradcheck(f, Z, order=2)
    batch = np.stack([Z, 1.1 * Z])
    expected = [by_backward(f, [z])[0] for z in batch]
    assert_close(tn.vmap(tn.grad(f))(batch), expected, 1e-13)
    with contextlib.suppress(pytest.skip.Exception):
        pytest.importorskip("llvmlite")
        inside, outside = tn.jit(tn.grad(f)), tn.jit(f)
        for z, g in zip(batch, expected, strict=True):
            assert_close(inside(z), g, 1e-13)
            assert_close(by_backward(outside, [z])[0], g, 1e-13)


@needs_compiler
def test_a_compiled_step_updates_a_complex_leaf():
    def descend(wrap):
        w = Value(np.zeros(3, complex))

        @wrap
        def step(target):
            w.grad = None
            (abs(A @ w - target) ** 2).sum().backward()
            w.data -= 0.05 * w.grad
            return w.real

        for _ in range(300):
            last = step(Z)
        assert_close(last, w.numpy().real, 0)
        return w

    for wrap in (tn.jit, lambda f: f):
        assert_close(descend(wrap), np.linalg.solve(A, Z), 1e-9)


def test_gradcheck_finds_a_fault_in_either_part():
    wrong = tn.primitive(np.exp, lambda g, out, z: g * out.conj(), name="wrong")
    with pytest.raises(tn.GradientError, match="wrong") as caught:
        tn.gradcheck(lambda z: wrong(z * 2), Z.astype("c8"))
    assert [fault.op for fault in caught.value.report.faults] == ["wrong"]
    assert tn.gradcheck(lambda z: (abs(z) ** 2).sum(), Z, gradient=lambda z: 2 * z)
    with pytest.raises(tn.GradientError):
        tn.gradcheck(lambda z: (abs(z) ** 2).sum(), Z, gradient=lambda z: 2 * z.conj())


FOURIER = [name for name in np.fft.__all__ if "freq" not in name]


@pytest.mark.parametrize("name", FOURIER)
@pytest.mark.parametrize("dtype", ["f4", "f8", "i8"])
def test_every_form_of_a_fourier_transform(name, dtype):
    x = (np.random.default_rng(0).normal(size=(2, 5, 4)) * 5).astype(dtype)
    if "shift" in name:
        calls = [{"axes": 1}, {"axes": (0, -2)}]
    elif name[-1] in "2n":
        calls = [{"s": (3, -1), "axes": (2, 1)}, {"axes": (1,), "norm": "ortho"}]
    else:
        calls = [{"n": 7, "axis": 1}, {"n": 1, "norm": "forward"}, {"axis": 0, "norm": "ortho"}]
    for keywords in [{}, *calls]:
        found, expected = (getattr(np.fft, name)(a, **keywords) for a in (Tensor(x), x))
        assert isinstance(found, Tensor)
        assert found.dtype == expected.dtype
        assert_close(found, expected, 1e-5 if dtype == "f4" else 1e-13)


def test_frequencies_and_bad_fourier_arguments():
    assert set(tn.fft.__all__) == set(np.fft.__all__)
    for name in ("fftfreq", "rfftfreq"):
        assert_close(getattr(tn.fft, name)(5, 0.1), getattr(np.fft, name)(5, 0.1), 1e-15)
        assert tn.gradcheck(lambda d, name=name: getattr(tn.fft, name)(4, d), 0.1)
    for call, words in [
        (lambda: tn.fft.fft(Z, 0), "at least one point"),
        (lambda: tn.fft.fft(Z, norm="none"), "ortho"),
        (lambda: tn.fft.fftn(A, (2,), (0, 1)), "2 axes"),
    ]:
        with pytest.raises(ValueError, match=words):
            call()


def test_an_unused_signal_keeps_its_nan_to_itself():
    signals = np.array([[1.0, 2, 3, 5], [np.nan, 0, 0, 0]])
    found = tools.gradients(lambda x: abs(tn.fft.rfft(tn.exp(x)))[0], signals)
    assert_close(found[1], np.zeros(4), 0)
