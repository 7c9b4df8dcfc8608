"""Linear algebra where it is hard: bad scales, singular matrices and repeated values."""

import itertools

import numpy as np
import pytest
import scipy.linalg
from numpy.linalg import LinAlgError
from numpy.testing import assert_allclose

import tinygrad_nn as tn
from tests.autograd import tools
from tests.autograd.records import RECORDS
from tests.autograd.references import NUMPY
from tests.autograd.tools import assert_close, gradients
from tinygrad_nn import Tensor, Value, maths

A = np.array([[2.0, 1, 1], [1, 3, 1], [1, 1, 4]])
SCALES = np.array([1e-8, 1, 1e8])
Q = np.linalg.qr(np.random.default_rng(0).normal(size=(4, 4)))[0]
G = np.random.default_rng(1).normal(size=(4, 4))


def leibniz(a):
    size = len(a)
    orders = map(list, itertools.permutations(range(size)))
    return sum(round(np.linalg.det(np.eye(size)[p])) * a[range(size), p].prod() for p in orders)


@pytest.mark.parametrize(
    "scale",
    [SCALES[:, None], SCALES, SCALES[:, None] * SCALES[::-1], SCALES[::-1, None] ** 12],
    ids=["rows", "columns", "both", "extreme"],
)
@pytest.mark.parametrize(
    "a",
    [A, np.triu(A), np.array([[1.0, 2, 3], [2, 4, 6], [1, 0, 1]]), np.where(A == 2, 1e-20, A)],
    ids=["dense", "triangular", "singular", "tiny pivot"],
)  # fmt: skip
def test_scales_that_multiply_to_one_change_no_determinant(scale, a):
    for transform in (lambda f: f, tn.grad, tn.hessian):
        found = transform(lambda a: tn.det(scale * a))(Tensor(a))
        assert_close(found, transform(leibniz)(Tensor(a)).numpy(), 1e-12)
    if leibniz(a):
        assert_close(tn.slogdet(scale * a)[1], np.linalg.slogdet(a)[1], 1e-13)
        assert_close(gradients(lambda a: tn.slogdet(scale * a)[1], a), np.linalg.inv(a).T, 1e-13)


@pytest.mark.parametrize("rank", range(5))
def test_the_hessian_of_det_at_any_rank(rank):
    a = np.round(3 * G[:, :rank]) @ np.round(3 * Q[:rank])
    assert_close(tn.hessian(tn.det)(a), tn.hessian(leibniz)(a).numpy(), 1e-11)


def test_det_at_the_edges():
    ones = np.ones((2, 2))
    assert_close(tn.hessian(tn.det)(ones), tn.hessian(leibniz)(ones).numpy(), 1e-15)
    with pytest.raises(ValueError, match="third derivative"):
        tn.jacobian(tn.hessian(tn.det))(ones)
    tiny = gradients(tn.det, np.eye(2) * 1e-200)  # the determinant itself underflows
    assert_allclose(tiny, np.eye(2) * 1e-200, rtol=1e-14)
    assert gradients(tn.det, [[0.0]]) == 1
    assert_close(gradients(tn.det, [ones, np.eye(2)]), [[[1, -1], [-1, 1]], np.eye(2)], 1e-15)


def turned(*values):
    return Q * values @ Q.T


def polar(m, a):
    u, _, vh = m.svd(a, False)
    return (u @ vh * G[:, : a.shape[1]]).sum()


def top_pair(m, a):
    w, v = m.eigh(a)
    return w[-1] * v[:, -1] @ G @ v[:, -1]


def subspace(m, a):
    v = m.eigh(a)[1][:, :2]
    return (v @ v.T * G).sum()


def best_of_rank_one(m, a):
    u, s, vh = m.svd(a)
    return s[0] * u[:, 0] @ G[:, : a.shape[1]] @ vh[0]


def shrunk(m, a):
    u, s, vh = m.svd(a, False)
    return (u * m.where(s > 0.1, s - 0.1, 0) @ vh * G[:, :3]).sum()


def through_eigh(f, weights):
    def loss(a):
        w, v = tn.eigh(a)
        return (v * f(w) @ v.T * weights).sum()

    return loss


TRUE_GRADIENTS = [
    (lambda m, a: m.log(m.eigvalsh(a)).sum(), np.eye(4)),
    (lambda m, a: (m.eigvalsh(a) ** 3).sum(), turned(1, 1, 2, 2)),
    (lambda m, a: ((m.eigvalsh(a) - 1) ** 2).sum(), Q @ Q.T),
    (lambda m, a: m.eigvalsh(a)[-1], turned(1, 1, 1, 2)),
    (lambda m, a: (m.eigvals(a) ** 2).sum(), np.diag([1.0, 1, 2])),
    (top_pair, turned(0, 0, 0, 2)),
    (top_pair, np.diag([1.0, 1, 1, 2])),
    (shrunk, turned(0, 0, 2, 3)[:, :3]),
    (subspace, turned(1, 1, 2, 2)),
    (lambda m, a: m.norm(a, "nuc"), Q),
    (lambda m, a: m.norm(a, 2), turned(0, 0, 1, 3)),
    (lambda m, a: ((m.svdvals(a) - 1) ** 2).sum(), Q[:, :3]),
    (lambda m, a: (m.svdvals(a) ** 2).sum(), np.ones((4, 3))),
    (lambda m, a: m.svd(a)[2][-1] @ G @ m.svd(a)[2][-1], np.vstack([turned(0, 1, 2, 3)] * 2)),
    (polar, np.eye(4)),
    (polar, Q[:, :2]),
    (best_of_rank_one, np.ones((4, 2))),
    (lambda m, a: (m.expm(a) * G).sum(), np.zeros((4, 4))),
    (lambda m, a: (m.sqrtm(a) * G).sum(), np.eye(4)),
    (lambda m, a: (m.pinv(a) * G[:2]).sum(), Q[:, :2]),
    (lambda m, a: (m.pinv(a, 0.4) * G).sum(), turned(0.5, 0.5, 2, 2)),
]  # fmt: skip


@pytest.mark.parametrize(("loss", "a"), TRUE_GRADIENTS)
def test_repeated_values_give_the_true_gradient(loss, a):
    (expected,) = tools.by_differences(lambda a: loss(NUMPY, a), [a])
    for transform in (tn.grad, lambda f: tn.jit(tn.grad(f))):
        assert_close(transform(lambda a: loss(tn, a))(a), expected, 1e-7)
    along = np.resize(G, a.shape)
    assert_close(tn.jvp(lambda a: loss(tn, a), a, along)[1], (expected * along).sum(), 1e-7)
    for dtype, tolerance in [(np.float64, 1e-7), (np.float32, 1e-4)]:
        (found,) = tools.by_backward(lambda a: loss(tn, a), [a.astype(dtype)])
        assert_close(found, expected, tolerance)


CORNER = np.eye(4, k=-3)
REFUSED = [
    (lambda a: tn.eigvalsh(a)[0], turned(1, 1, 2, 3), "repeated"),
    (lambda a: tn.eigh(a)[1][:, 0] @ G[0], turned(1, 1, 2, 3), "repeated"),
    (lambda a: tn.norm(a, 2), Q, "repeated"),
    (lambda a: tn.norm(a, "nuc"), np.ones((3, 2)), "kink"),
    (lambda a: polar(tn, a), turned(0, 1, 2, 3)[:, :3] * [1, 1, 0], "kink"),
    # Dropping the term 0 / 0 would give each of these a wrong gradient.
    (through_eigh(tn.exp, CORNER), np.eye(4), "both it and its vectors"),
    (through_eigh(tn.log, np.ones((4, 4))), np.eye(4), "both it and its vectors"),
    (through_eigh(tn.log, CORNER), np.eye(4), "both it and its vectors"),
    (through_eigh(tn.log, CORNER + np.diag([0, 0, 1, 0])), np.diag([1.0, 1, 2, 1]), "both it"),
    (lambda a: tn.eigvals(a).sum(), np.array([[1.0, 1], [0, 1]]), "full set"),
    (lambda a: tn.svd(a)[0][:, -1] @ G[0], G[:, :2], "full_matrices=False"),
    (lambda a: tn.qr(a)[0].sum(), np.ones((3, 2)), "dependent"),
    (lambda a: tn.sqrtm(a).sum(), np.diag([1.0, 0]), "singular matrix"),
    (lambda a: tn.sqrtm(a).sum(), np.zeros((2, 2)), "singular matrix"),
]  # fmt: skip


@pytest.mark.parametrize(("loss", "a", "words"), REFUSED)
def test_a_gradient_that_cannot_be_known_is_refused(loss, a, words):
    for run in (
        lambda: loss(Value(a)).backward(),
        lambda: tn.jvp(loss, a, np.resize(G, a.shape)),
        lambda: tn.vmap(tn.grad(loss))(a[None]),
        lambda: tn.vmap(loss)(Value([a])).sum().backward(),
    ):
        with pytest.raises(LinAlgError, match=words):
            run()


def symmetric(a):
    return tn.tril(a) + tn.tril(a, -1).T


def gram(a):
    return a.T @ a


# Each loss, the same with no factorisation, and a matrix with repeated values.
TRUE_HESSIANS = [
    (lambda a: (tn.eigvalsh(a) ** 2).sum(), lambda a: (symmetric(a) ** 2).sum(), np.eye(2)),
    (lambda a: tn.eigvalsh(a).sum(), tn.trace, np.eye(3)),
    (lambda a: tn.eigh(a)[0].prod(), lambda a: tn.det(symmetric(a)), turned(1, 1, 2, 2)),
    (
        lambda a: tn.logsumexp(tn.eigvalsh(a)),
        lambda a: tn.expm(symmetric(a)).trace().log(),
        turned(1, 1, 1, 3),
    ),
    (
        lambda a: ((tn.eigvalsh(a) - 1) ** 2).sum(),
        lambda a: ((symmetric(a) - np.eye(4)) ** 2).sum(),
        Q @ Q.T,
    ),
    (
        lambda a: tn.eigvalsh(a).log().sum() * a[0, 1],
        lambda a: tn.slogdet(symmetric(a))[1] * a[0, 1],
        turned(1, 2, 2, 3),
    ),
    (lambda a: tn.norm(a, "nuc"), lambda a: tn.sqrtm(gram(a)).trace(), Q[:, :3]),
    (lambda a: (tn.svdvals(a.T) ** 4).sum(), lambda a: (gram(a) ** 2).sum(), Q[:, :3] * [1, 2, 1]),
    (
        lambda a: (tn.svdvals(a + 1j * Q) ** 4).sum(),
        lambda a: tn.matrix_power((a - 1j * Q).T @ (a + 1j * Q), 2).trace().real,
        Q,
    ),
    (
        lambda a: tn.eigvalsh(a + 1j * (a - a.T)).exp().sum(),
        lambda a: tn.expm(symmetric(a) + 1j * (a - a.T)).trace().real,
        np.eye(3),
    ),
]


@pytest.mark.parametrize(("loss", "same", "a"), TRUE_HESSIANS)
def test_repeated_values_give_the_true_second_derivative(loss, same, a):
    expected, along = tn.hessian(same)(a).numpy(), np.resize(G, a.shape)
    assert_close(tn.hessian(loss)(a), expected, 1e-11)
    assert_close(tn.vmap(tn.hessian(loss))(np.stack([a + along, a]))[1], expected, 1e-11)
    assert_close(tn.jvp(tn.grad(loss), a, along)[1], np.tensordot(expected, along), 1e-11)
    assert_close(tn.hessian(loss)(a.astype("f4")), expected, 1e-3)


@pytest.mark.parametrize("first", [np.eye(2), np.diag([1.0, 2])])
def test_a_compiled_second_derivative_meets_repeated_values(first):
    compiled = tn.jit(tn.hessian(lambda a: tn.eigvalsh(a).prod()))
    for a in (first, np.eye(2), np.diag([1.0, 3])):
        assert_close(compiled(a), tn.hessian(lambda a: tn.det(symmetric(a)))(a).numpy(), 1e-14)


@pytest.mark.parametrize(
    "loss",
    [
        lambda a: ((tn.eigvalsh(a) - 1) ** 2) @ np.array([1.0, 2]),
        lambda a: tn.eigvalsh(a) @ tn.eigvalsh(a),
        lambda a: tn.eigvalsh(a) @ a.diagonal(),
        lambda a: tn.grad(lambda a: (tn.eigvalsh(a) ** 3).sum())(a).sum(),
    ],
)
def test_a_higher_derivative_that_cannot_be_known_is_refused(loss):
    with pytest.raises(LinAlgError, match="repeated"):
        tn.grad(lambda a: tn.grad(loss)(a)[1, 0])(np.eye(2))


@pytest.mark.parametrize("name", ["eigvalsh", "svdvals"])
def test_values_that_are_well_apart_take_less_work(name):
    def job(a):
        return lambda: getattr(tn, name)(Value(a)).sum().backward()

    assert tools.work(job(turned(1, 2, 3, 4))) < tools.work(job(turned(1, 1, 3, 4))) / 2


@pytest.mark.parametrize("steps", [0, 2, 40, 1e6])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("values", [tn.eigvalsh, tn.svdvals])
def test_a_loss_of_the_values_alone_on_either_side_of_a_tie(values, dtype, steps):
    near = turned(1, 1 + steps * float(np.finfo(dtype).eps), 3, 4)
    a = np.stack([near, turned(1, 2, 3, 5)]).astype(dtype)
    slope = tn.grad(lambda a: (values((a + a.mT) / 2) ** 3).sum())(a)
    assert_close(slope, 3 * a @ a, 500 * np.finfo(dtype).eps)


@pytest.mark.parametrize("triangle", "LU")
def test_eigenvectors_have_numpys_signs(triangle):
    assert_close(tn.eigh(G, triangle)[1], np.linalg.eigh(G, triangle)[1], 1e-14)


def test_the_extra_vectors_may_be_left_out_or_used_as_a_space():
    def loss(a):
        u = np.linalg.svd(a)[0]
        return (u[:, 2:] @ u[:, 2:].T * G).sum() + u[:, 0] @ Q @ u[:, 0]

    assert_close(gradients(loss, G[:, :2]), tools.by_differences(loss, [G[:, :2]])[0], 1e-7)
    assert_close(
        tn.jvp(loss, G[:, :2], Q[:, :2])[1], tools.difference(loss, [G[:, :2]], [Q[:, :2]]), 1e-7
    )


@pytest.mark.parametrize(("dtype", "noise", "tolerance"), [("f8", 1e-8, 1e-4), ("f4", 0.1, 1e-3)])
def test_a_kernel_with_many_eigenvalues_near_zero(dtype, noise, tolerance):
    x = np.linspace(0, 1, 100)
    kernel = np.exp(-((x[:, None] - x) ** 2))
    slope = tn.grad(lambda k: tn.log(tn.eigvalsh((k * kernel).astype(dtype)) + noise).sum())(1.0)
    assert_close(slope, np.trace(np.linalg.solve(kernel + noise * np.eye(100), kernel)), tolerance)


def test_compiled_code_refuses_a_later_matrix():
    compiled = tn.jit(tn.grad(through_eigh(tn.exp, G)))
    a = turned(1, 2, 3, 4)
    expected = tn.grad(lambda a: (tn.expm(tn.tril(a) + tn.tril(a, -1).T) * G).sum())(a)
    assert_close(compiled(a), expected.numpy(), 1e-12)
    with pytest.raises(LinAlgError, match="repeated"):
        compiled(np.eye(4))


def test_roots_that_are_real_and_eigenvalues_that_are_not():
    rotation = np.array([[0.0, 1], [-1, 0]])
    for a in (rotation, np.ones((3, 3)), turned(0, 0, 1, 2)):
        assert_close(tn.sqrtm(a) @ tn.sqrtm(a), a, 1e-14)
    assert np.linalg.eigvals(Tensor(rotation)).tolist() == [1j, -1j]


@pytest.mark.parametrize("order", ["nuc", 2, -2])
def test_a_norm_of_zeros_has_gradient_zero(order):
    assert_close(gradients(lambda a: tn.norm(a, order), np.zeros((2, 3))), np.zeros((2, 3)), 0)


@pytest.mark.parametrize("a", [G[:, :2], G, np.ones((4, 2)), np.ones((4, 5), int)])
@pytest.mark.parametrize("b", [Q[0], Q[:, :2]])
def test_lstsq_gives_all_that_numpy_does(a, b):
    for found, expected in zip(np.linalg.lstsq(Tensor(a), b), np.linalg.lstsq(a, b), strict=True):
        assert_close(found, expected, 1e-12)


def test_lstsq_fits_an_ill_conditioned_system():
    a = np.vander(np.linspace(0, 1, 50), 14)
    assert_close(a @ tn.lstsq(a, a.sum(1))[0], a.sum(1), 1e-12)


def test_pinv_is_differentiated_among_matrices_of_its_rank():
    def loss(a, b):
        return (np.linalg.pinv(a @ b, 1e-13) * G[:3]).sum()

    arrays = [G[:, :2], Q[:2, :3]]
    expected = tools.flat(tools.by_differences(loss, arrays))
    assert_close(tools.flat(tools.by_backward(loss, arrays)), expected, 1e-7)


def test_a_large_gradient_passes_through_expm():
    found = gradients(lambda a: tn.expm(a) * G * 1e100, Q)
    assert_close(found / 1e100, scipy.linalg.expm_frechet(Q.T, G)[1], 1e-13)


@pytest.mark.parametrize("shape", [(0, 0), (0, 2, 2)])
@pytest.mark.parametrize("name", ["det", "slogdet", "eigvalsh", "svdvals", "pinv", "expm", "qr"])
def test_empty_matrices(name, shape):
    def function(a):
        out = getattr(tn, name)(a)
        return out[1] if isinstance(out, tuple) else out

    assert gradients(function, np.zeros(shape)).shape == shape


FILES = "arranging factorisations linalg matrix_functions sampled summaries".split()  # noqa: SIM905
NAMES = {
    name for name, f in maths.numpy_protocol.OURS.items() if f.__module__.split(".")[-1] in FILES
} | {"completion", "cumprod", "cross", "kron", "sinc", "fmax", "nan_to_num", "cofactors_along"}


@pytest.mark.parametrize("record", [r for r in RECORDS if r.subject in NAMES], ids=lambda r: r.name)
def test_batches_and_forward_mode(record):
    draws = [record.draw(seed=seed) for seed in range(2)]
    batch = [np.stack(each) for each in zip(*draws, strict=True)]
    assert_close(tn.vmap(record.function)(*batch), [record.expected(*d) for d in draws], 1e-12)
    if record.subject == "searchsorted":
        return
    loss, along = tools.scalar(record.function), tools.directions(draws[0])
    assert_close(
        tn.vmap(tn.grad(loss))(*batch), [tools.by_backward(loss, d)[0] for d in draws], 1e-11
    )
    _, change = tn.jvp(record.function, tuple(draws[0]), tuple(along))
    assert_close(change, tools.difference(record.expected, draws[0], along), 1e-7)


@pytest.mark.filterwarnings("ignore:Matrix is singular")
def test_a_matrix_with_no_square_root_is_refused():
    with pytest.raises(LinAlgError, match="no square root"):
        tn.sqrtm([[0.0, 1], [0, 0]])
