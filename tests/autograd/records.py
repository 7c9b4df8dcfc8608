"""One record or more for every op and every maths function.

    for record in RECORDS:
        result = record.function(*map(Tensor, record.draw("float32", seed=1)))

`DRAWS` holds the records whose result is random.
"""

import numpy as np
from scipy import special

from tests.autograd import complex_records, references, sampling_records, special_records
from tests.autograd.record import (
    Record,
    between,
    indices,
    invertible,
    invertible_part,
    labels,
    mask,
    near_identity,
    positive,
    positive_definite,
    real,
    rising,
    well_spread,
    with_real_spectrum,
)
from tinygrad_nn.autograd import ops
from tinygrad_nn.nn import functional as F

RECORDS: list[Record] = [*special_records.RECORDS]
M, T, V, S, EMPTY = real(3, 4), real(2, 3, 4), real(4), real(), real(0, 3)
PLACES = np.array([-0.5, 0.5, 2.5, 1.5, 3.5])


def add(name, call, *inputs, **options):
    RECORDS.append(Record(name, call, inputs, **options))


def plain(name, *inputs, args=(), torch=True, **keywords):
    """A record that calls the function of that name on the inputs, and then `args`."""
    function = name.partition("/")[0]
    add(name, lambda m, *xs: getattr(m, function)(*xs, *args, **keywords), *inputs, torch=torch)


def internal(name, call, reference, *inputs):
    """A record of an op that has no public function."""
    add(name, lambda m, *xs: call(*xs), *inputs, reference=reference, torch=False)


def like(x, out):
    """For the functions that NumPy always computes in float64, while ours keep float32."""
    return out.astype(x.dtype) if isinstance(out, np.ndarray) else out


def written(x, index, values):
    out = x.copy()
    out[index] = values
    return out


# Element by element
for names, low, high in [
    ("sqrt log log2 log10 log1p", 0.3, 2.5),
    ("arcsin arccos arctanh tan", -0.8, 0.8),
    ("arccosh", 1.3, 3),
]:
    for name in names.split():
        plain(name, between(low, high, 3, 4))
        plain(f"{name}/scalar", between(low, high))
for name in [
    "negative", "positive", "copy", "abs", "absolute", "sign", "square", "reciprocal", "exp",
    "expm1", "sin", "cos", "arctan", "sinh", "cosh", "tanh", "arcsinh", "floor", "ceil", "trunc",
    "rint", "round", "isnan", "isinf", "isfinite", "relu", "step", "sigmoid", "leaky_relu",
    "softplus", "log_sigmoid", "logical_not",
]:  # fmt: skip
    plain(name, M)
    plain(f"{name}/scalar", S)
for name in [
    "add", "subtract", "multiply", "divide", "mod", "floor_divide", "maximum", "minimum", "hypot",
    "arctan2", "logaddexp", "equal", "not_equal", "less", "less_equal", "greater", "greater_equal",
]:  # fmt: skip
    has_gradient = name != "floor_divide"  # in PyTorch
    plain(name, real(2, 1, 4), real(3, 1), torch=has_gradient)
    plain(f"{name}/scalars", S, S, torch=has_gradient)
    plain(f"{name}/number", M, args=(1.5,), torch=has_gradient)
    has_gradient &= name != "mod"
    add(f"{name}/number first", lambda m, x, f=name: getattr(m, f)(1.5, x), V, torch=has_gradient)
for name in [
    "logical_and",
    "logical_or",
    "logical_xor",
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
]:
    plain(name, mask(3, 4), mask(4))
plain("add/empty", EMPTY, real(3))
plain("exp/empty", EMPTY)
plain("invert", mask(3, 4))
plain("power", positive(3, 1), V)
plain("power/scalars", positive(), S)
plain("power/root", positive(4), args=(0.5,))
for exponent in (0, 1, 2, 3, -1, 2.0):
    plain(f"power/{exponent}", V, args=(exponent,))
add("power/number first", lambda m, x: m.power(2, x), V)
plain("round/decimals", between(0.11, 0.14, 4), args=(1,))
plain("round/tens", between(11, 14, 4), args=(-1,))
plain("leaky_relu/slope", M, args=(0.2,))
plain("clip", M, args=(-0.5, 1.0))
plain("clip/above", M, args=(None, 1.0))
plain("clip/tensors", M, between(-1, -0.2, 4), between(0.2, 1, 3, 1))
plain("where", mask(3, 4), V, real(3, 1))
add("where/number", lambda m, x: m.where(x > 0, x * x, 0.5), M)
add("astype", lambda m, x: x.astype("float64"), M)
add("astype/integers", lambda m, x: x.astype("int64"), M)

# Reductions
for name in ["sum", "mean", "prod", "max", "min", "var", "std", "logsumexp"]:
    plain(name, M)
    plain(f"{name}/last", T, axis=-1)
    plain(f"{name}/tuple", T, axis=(0, -1))
    plain(f"{name}/keepdims", T, axis=1, keepdims=True)
    plain(f"{name}/scalar", S, torch=name not in ("var", "std"))
for name in ["sum", "prod", "cumsum"]:
    plain(f"{name}/empty", EMPTY, axis=0)
plain("max/empty", EMPTY, axis=1)
plain("sum/no axes", M, axis=(), torch=False)
plain("var/ddof", T, axis=(1, 2), ddof=1)
plain("std/ddof", M, axis=0, ddof=1, keepdims=True)
for name in ["cumsum", "softmax", "log_softmax", "argmax", "argmin", "sort", "argsort"]:
    plain(name, M)
    plain(f"{name}/middle", T, axis=-2)
plain("softmax/tuple", T, axis=(0, 2), torch=False)
plain("argmax/keepdims", T, axis=1, keepdims=True)
plain("sort/flat", M, axis=None)
for name in ["any", "all"]:
    plain(name, mask(3, 4))
    plain(f"{name}/axis", mask(4, 2), axis=-1, keepdims=True)

# Shapes
for name in ["ravel", "transpose", "matrix_transpose", "flip"]:
    plain(name, T, torch=name != "matrix_transpose")
plain("reshape", T, args=((4, -1),))
plain("reshape/scalar", real(1, 1), args=((),))
plain("reshape/empty", EMPTY, args=((3, 0, 2),))
add("reshape/transposed", lambda m, x: x.T.reshape(2, 6), M)
plain("transpose/axes", T, args=((1, -1, 0),))
plain("swapaxes", T, args=(0, -1))
plain("moveaxis", T, args=((0, 1), (-1, 0)))
plain("squeeze", real(1, 3, 1))
plain("squeeze/axis", real(1, 3, 1), axis=-1)
plain("expand_dims", M, args=((0, -1),))
plain("broadcast_to", real(3, 1), args=((2, 3, 4),))
plain("atleast_1d", S)
plain("atleast_2d", V)
plain("flip/axes", T, axis=(0, -1))
add("concatenate", lambda m, a, b: m.concatenate([a, b, a], -1), M, real(3, 2))
add("concatenate/flat", lambda m, a, b: m.concatenate([a, b], None), M, V)
add("concatenate/empty", lambda m, a, b: m.concatenate([a, b]), EMPTY, real(2, 3))
add("stack", lambda m, a, b: m.stack([a, b, a], -1), M, M)
add("stack/scalars", lambda m, a, b: m.stack([a, b]), S, S)
add("hstack", lambda m, a, b: m.hstack([a, b]), M, real(3, 1))
add("hstack/vectors", lambda m, a, b: m.hstack([a, b]), V, S)
add("vstack", lambda m, a, b: m.vstack([a, b]), M, V)
add("column_stack", lambda m, a, b: m.column_stack([a, b]), M, real(3))
add("split", lambda m, x: m.multiply(*m.split(x, 2, -1)), M)
add("split/indices", lambda m, x: m.concatenate(m.split(x, [1, 3])[::-1]), V)
plain("pad", M, args=(((1, 0), (2, 1)),), constant_values=0.5, torch=False)
for mode in ["edge", "reflect", "symmetric", "wrap"]:
    plain(f"pad/{mode}", real(2, 3), args=((1, 4), mode), torch=False)
plain("tile", real(2, 3), args=((2, 1, 2),))
plain("tile/number", real(2, 3), args=(2,))
plain("repeat", real(2, 3), args=(2,))
plain("repeat/each", M, args=([2, 0, 1],), axis=0)
plain("roll", M, args=(5,))
plain("roll/axes", M, args=((1, -1), (0, 1)))
plain("diff", M)
plain("diff/twice", M, args=(2, 0))
plain("take", M, indices(12, 2, 5))
plain("take/axis", T, indices(3, 5), axis=1)
plain("take_along_axis", M, labels(4, 3, 5), args=(1,))
plain("diag", real(3), args=(-1,))
plain("diag/matrix", M, args=(1,))
plain("diagonal", T, args=(1, 0, -1))
plain("trace", M)
plain("trace/axes", T, args=(-1, 1, 2))
plain("tril", T, args=(1,))
plain("triu", M, args=(-1,))

# Indexing
for variant, index in {
    "integer": -1,
    "element": (1, 2, 3),
    "slices": np.s_[:, 1:, ::2],
    "backwards": np.s_[::-1, 2, 3:0:-2],
    "new axis": np.s_[None, ..., 1],
    "empty": np.s_[:, 2:2],
    "list": [0, 0, 1],
    "apart": np.s_[[0, 1, 1], :, [3, 0, 0]],
    "mask": np.s_[:, np.array([True, False, True])],
}.items():
    forwards = variant != "backwards"
    add(f"getitem/{variant}", lambda m, x, i=index: x[i], T, torch=forwards)
    add(f"setitem/{variant}", lambda m, x, v, i=index: written(x, i, v), T, S, torch=False)
add("getitem/rows", lambda m, x, i: x[i], M, indices(3, 2, 4))
add("getitem/pairs", lambda m, x, i, j: x[i, j], M, indices(3, 5, 1), indices(4, 2))
add("getitem/by value", lambda m, x: x[x > 0], M, static=False)
add("getitem/iteration", lambda m, x: sum(row * k for k, row in enumerate(x)), M)
add("setitem/block", lambda m, x, v: written(x, np.s_[1:, ::2], v), M, real(2, 2))
add("setitem/repeats", lambda m, x, i, v: written(x, i, v), V, indices(4, 6), real(6), torch=False)
add("setitem/by value", lambda m, x, v: written(x, x > 0, v), M, S)

# Constructors
add("full", lambda m, v: m.full((2, 4), v), V, torch=False)
add("full_like", lambda m, x, v: m.full_like(x, v), M, S, torch=False)
plain("zeros_like", M)
plain("ones_like", M)
add("zeros", lambda m, x: x + m.zeros((2, 4), x.dtype), V)
add("ones", lambda m, x: x + m.ones(4, x.dtype), V)
add("eye", lambda m, x: x * m.eye(3, 4, 1, x.dtype), M, torch=False)
add("arange", lambda m, x: x * m.arange(1, 9, 2, dtype=x.dtype), V)
plain("linspace", S, V, args=(3,), torch=False)
add("linspace/numbers", lambda m, x: x * m.linspace(0, 1, 4, False, dtype=x.dtype), V, torch=False)

# Linear algebra
for left, right in [
    ((3, 4), (4, 2)), ((4,), (4,)), ((4,), (4, 2)), ((3, 4), (4,)), ((2, 3, 4), (4,)),
    ((4,), (2, 4, 3)), ((2, 3, 4), (4, 2)), ((3, 4), (2, 4, 2)), ((2, 1, 2, 3), (3, 3, 2)),
    ((2, 0), (0, 3)),
]:  # fmt: skip
    plain(f"matmul/{left} {right}", real(*left), real(*right))
plain("dot", M, V)
plain("dot/scalar", S, M)
plain("dot/batches", real(2, 3), T, torch=False)  # PyTorch takes this for matmul
plain("inner", M, real(2, 4))
plain("outer", real(3), V)
plain("tensordot", T, real(3, 4, 2))
plain("tensordot/pairs", T, real(4, 2, 2), args=(([0, 2], [1, 0]),))
for subscripts, *operands in [
    ("ij,jk->ik", M, real(4, 2)),
    ("ij,kj", M, real(2, 4)),
    ("ii", real(3, 3)),
    ("iji->ji", real(3, 2, 3)),
    ("...j,...j->...", T, real(3, 1)),
    ("i,ij,j->", real(3), M, V),
    ("bij,bik->bkj", T, real(2, 3, 2)),
    ("i,j,->ji", real(3), V, S),
]:
    add(f"einsum/{subscripts}", lambda m, *xs, s=subscripts: m.einsum(s, *xs), *operands)
plain("norm", T)
for order in (2, 1, 0, 3, 0.5, -1, np.inf, -np.inf):
    plain(f"norm/vector {order}", M, args=(order, -1))
for order in ("fro", 1, -1, np.inf, -np.inf):
    plain(f"norm/matrix {order}", T, args=(order, (2, 1)), keepdims=order == 1)
plain("solve", invertible(3, 3), real(3))
plain("solve/batches", invertible(2, 3, 3), real(3, 2))
for name in ["inv", "det"]:
    plain(name, invertible(3, 3))
    plain(f"{name}/batches", invertible(2, 2, 2))
add("slogdet", lambda m, a: m.multiply(*m.slogdet(a)), invertible(2, 3, 3))
add("slogdet/sign", lambda m, a: m.slogdet(a)[0], invertible(4, 2, 2))
add("slogdet/logarithm", lambda m, a: m.slogdet(a)[1], invertible(3, 3))
plain("cholesky", positive_definite(2, 3, 3), torch=False)  # PyTorch's gradient is symmetric
add("cholesky/symmetric", lambda m, a: m.cholesky(a + a.T), positive_definite(3, 3))

for order in ("nuc", 2, -2):
    plain(f"norm/matrix {order}", well_spread(2, 3, 4), args=(order, (2, 1)), keepdims=order == 2)
plain("cholesky/upper", positive_definite(3, 3), upper=True, torch=False)
add("row_scales", lambda m, a: m.slogdet(a * 1e4)[1], invertible(3, 3))


def mixed(values, vectors):
    """Depends on each value and each column, but not on the signs of the columns."""
    return vectors * vectors[..., :1, :] + values[..., None, :]


def mixed_svd(u, s, vh):
    return mixed(s, u) @ mixed(s, vh.mT).mT + u @ vh


def projector(q):
    return q @ q.mT


SPECTRUM = with_real_spectrum(2, 3, 3)
add("eigh", lambda m, a: mixed(*m.eigh(a)), SPECTRUM, torch=False)  # as for cholesky
add("eigh/upper", lambda m, a: mixed(*m.eigh(a, "U")), SPECTRUM, torch=False)
add("eigh/symmetric", lambda m, a: m.eigh(a + a.T)[1] ** 2, with_real_spectrum(3, 3))
add("eigvalsh", lambda m, a: m.eigvalsh(a + a.T), with_real_spectrum(3, 3))
add("noted", lambda m, a: m.eigvalsh(a), SPECTRUM, torch=False)
add("eig", lambda m, a: mixed(*m.eig(a)), SPECTRUM, torch=False)
plain("eigvals", SPECTRUM, torch=False)
for variant, a in {"": (2, 3, 3), "/tall": (4, 2), "/wide": (2, 2, 3)}.items():
    add(f"svd{variant}", lambda m, a: mixed_svd(*m.svd(a, False)), well_spread(*a), torch=False)
    add(f"qr{variant}", lambda m, a: m.qr(a)[0] @ m.qr(a)[1] ** 2, invertible_part(*a))
    plain(f"pinv{variant}", well_spread(*a))
add("svd/polar", lambda m, a: m.matmul(*m.svd(a, False)[::2]), well_spread(4, 3))
add("svd/full", lambda m, a: m.svd(a)[2] ** 2, well_spread(2, 3), torch=False)
add("svd/hermitian", lambda m, a: m.svd(a, False, False, True), SPECTRUM, torch=False)
add("completion", lambda m, a: projector(m.svd(a)[0][:, 2:]), well_spread(3, 2), torch=False)
plain("qr/r", invertible_part(3, 2), args=("r",), torch=False)
add("qr/complete", lambda m, a: m.qr(a, "complete")[0], invertible_part(3, 2), torch=False)
plain("svdvals", well_spread(2, 3, 4), torch=False)
plain("pinv/truncated", well_spread(4, 3), args=(0.5,), torch=False)
add("lstsq", lambda m, a, b: m.lstsq(a, b)[0], well_spread(4, 2), V, torch=False)
add("lstsq/wide", lambda m, a, b: m.lstsq(a, b)[0], well_spread(3, 4), real(3, 2), torch=False)
add("lstsq/residuals", lambda m, a, b: m.lstsq(a, b)[1], well_spread(4, 2), V, torch=False)
for power in (0, 1, 5, -2):
    plain(f"matrix_power/{power}", near_identity(2, 3, 3), args=(power,))
plain("expm", between(-0.5, 0.5, 2, 3, 3))
plain("sqrtm", SPECTRUM, torch=False)
add("sqrtm/symmetric", lambda m, a: m.sqrtm(a + a.T), with_real_spectrum(3, 3), torch=False)
plain("solve_sylvester", SPECTRUM, with_real_spectrum(2, 2), real(3, 2), torch=False)
plain("solve_triangular", invertible(2, 3, 3), real(3, 2))
plain("solve_triangular/lower", invertible(3, 3), real(3), lower=True, trans="T", torch=False)
plain("solve_triangular/unit", invertible(3, 3), real(2, 3, 1), unit_diagonal=True, torch=False)
add("cho_factor", lambda m, a: m.triu(m.cho_factor(a)[0]), positive_definite(3, 3), torch=False)
for lower in (False, True):
    add(
        f"cho_solve/{lower}",
        lambda m, c, b, lower=lower: m.cho_solve((c, lower), b),
        invertible(3, 3),
        real(3),
        torch=False,
    )

# The rest of NumPy
for name in ["exp2", "sinc", "radians", "flipud", "fliplr", "atleast_3d", "rot90", "median"]:
    plain(name, M, torch=name != "median")
plain("degrees", between(-0.05, 0.05, 4))
plain("sinc/near 0", between(-0.3, 0.3, 4))
for name in ["logaddexp2", "fmax", "fmin", "append", "kron"]:
    plain(name, real(3, 1), V)
plain("fmax/number", M, args=(0.5,))
add("nan_to_num", lambda m, x: m.nan_to_num(m.where(x > 0, x, np.nan), nan=2.0), M)
plain("append/axis", M, real(1, 4), axis=0)
add("array_split", lambda m, x: m.concatenate(m.array_split(x, 3, 1)[::-1], 1), M)
for name in ["hsplit", "vsplit", "dsplit"]:
    add(name, lambda m, x, f=name: m.multiply(*getattr(m, f)(x, 2)), real(2, 2, 4))
add("block", lambda m, a, b, c: m.block([[a, a[:, :1]], [b, c]]), M, V, S, torch=False)
plain("rot90/back", T, args=(-1, (2, 0)))
plain("rollaxis", T, args=(0, 3), torch=False)
add("meshgrid", lambda m, *xs: m.stack(m.meshgrid(*xs)), V, real(3), real(2))
add("select", lambda m, x, y: m.select([x > 1, x > 0], [x, y], 0.5), M, V, torch=False)
add("partition", lambda m, x: m.partition(x, 2)[:, 2], M, torch=False)
plain("median/axes", T, axis=(0, 2), keepdims=True, torch=False)
plain("median/odd", M, axis=0, torch=False)
plain("average", M, axis=0)
add("average/weights", lambda m, x, w: m.average(x, 1, w), T, positive(3))
add("cov", lambda m, x: like(x, m.cov(x)), M)
add(
    "cov/weights",
    lambda m, x, w: like(x, m.cov(x, rowvar=False, aweights=w)),
    M,
    positive(3),
    torch=False,
)
plain("cumprod", between(0.5, 1.3, 2, 3))
plain("cumprod/axis", real(2, 5), axis=1)
plain("cross", real(2, 3), real(3), torch=False)
plain("cross/axis", real(3, 2), real(3, 1), axis=0, torch=False)
add("gradient", lambda m, f: m.stack(m.gradient(f, 0.5)), M, torch=False)
add(
    "gradient/uneven",
    lambda m, f, x: m.gradient(f, x, axis=1, edge_order=2),
    M,
    rising(4),
    torch=False,
)
plain("trapezoid", M, dx=0.5, axis=0, torch=False)
plain("trapezoid/points", M, rising(4), torch=False)
plain("searchsorted", rising(4), M, torch=False)
add(
    "interp",
    lambda m, x, *p: like(x, m.interp(x + PLACES.astype(x.dtype), *p)),
    between(-0.2, 0.2, 5),
    rising(4),
    V,
    torch=False,
)
plain("polyval", real(3), V, torch=False)
for mode in ["full", "same", "valid"]:
    plain(f"convolve/{mode}", real(2), real(5), args=(mode,), torch=False)
add("slide", lambda m, a, v: m.convolve(a, v), V, real(3))
add("einsum/lists", lambda m, a, b: m.einsum(a, [..., 30, 1], b, [1]), T, V, torch=False)

# Ops with no public function
internal(
    "cofactors_along",
    ops.cofactors_along,
    references.cofactors_along,
    invertible(2, 3, 3),
    real(3, 3),
)
WINDOW = ops.Window(image=(5, 4), kernel=(2, 2), stride=(2, 1), dilation=(1, 2))
IMAGES, KERNELS, MAPS = real(2, 2, 5, 4), real(3, 2, 2, 2), real(2, 3, 2, 2)
for name, operands in {
    "convolve": (IMAGES, KERNELS),
    "convolve_to_input": (MAPS, KERNELS),
    "convolve_to_weight": (MAPS, IMAGES),
}.items():
    internal(
        name,
        lambda a, b, name=name: ops.OPS[name](a, b, WINDOW),
        lambda a, b, name=name: getattr(references, name)(a, b, WINDOW),
        *operands,
    )
for name, reduce in {"max_pool": np.max, "sum_pool": np.sum}.items():
    internal(
        name,
        lambda x, name=name: ops.OPS[name](x, WINDOW),
        lambda x, reduce=reduce: reduce(references.windows(x, WINDOW), (4, 5)),
        real(1, 2, 5, 4),
    )
internal("identity", ops.identity, lambda x: x, M)
internal("as_count", ops.as_count, lambda k: k, mask(3, 4))
internal("detach", lambda x: x.detach(), lambda x: x, M)
internal("root", ops.root, np.sqrt, positive(4))
internal("through_tanh", ops.OPS["through_tanh"], lambda g, out: g * (1 - out**2), M, M)
internal("tanh_bend", ops.OPS["tanh_bend"], lambda a, b, out: -2 * a * b * out, M, M, M)
internal("length", lambda x: ops.length(x, (1,)), lambda x: np.linalg.norm(x, axis=1)[:, None], M)
internal("cofactors", ops.cofactors, references.cofactors, invertible(2, 3, 3))
for variant, x in {"batch": M, "row": real(1, 4), "sample": V, "sequences": T}.items():
    internal(f"linear/{variant}", F.linear, lambda x, w, b: x @ w.T + b, x, real(2, 4), real(2))
internal(
    "scatter",
    lambda rows, picked: ops.scattered(
        (4, 3), [(rows, (slice(1, 3),)), (picked, (np.array([0, 2, 2]),))]
    ),
    references.scatter,
    real(2, 3),
    real(3, 3),
)
internal(
    "squared_error",
    lambda a, y: ops.squared_error(a, y, 0.25),
    lambda a, y: ((a - y) ** 2).sum() / 4,
    M,
    M,
)
internal(
    "cross_entropy",
    ops.cross_entropy,
    lambda z, y: -references.NUMPY.log_softmax(z)[np.arange(3), y],
    M,
    labels(4, 3),
)
internal(
    "logistic_loss",
    ops.logistic_loss,
    lambda z, y: y * np.log(1 + np.exp(-z)) + (1 - y) * np.log(1 + np.exp(z)),
    M,
    between(0, 1, 3, 4),
)
internal(
    "require", lambda x: ops.require(x > 0, x, ValueError, "{}"), lambda x: np.True_, positive(4)
)
internal(
    "require_within",
    lambda x: ops.require_within(x, 0, 3, ValueError, "{}"),
    lambda x: np.True_,
    positive(4),
)
ODDS = between(0.1, 0.9, 3, 4)
internal("require_unsaturated", ops.require_unsaturated, lambda a, y: np.True_, ODDS, ODDS)
internal(
    "log_loss", ops.log_loss, lambda a, y: -y * np.log(a) - (1 - y) * np.log(1 - a), ODDS, ODDS
)
internal("elu", lambda x: ops.elu(x, 0.5), lambda x: np.where(x > 0, x, (np.exp(x) - 1) / 2), M)
internal(
    "huber", lambda x: ops.huber(x, 1.0), lambda x: np.where(abs(x) < 1, x * x / 2, abs(x) - 0.5), M
)
internal("normal_cdf", ops.normal_cdf, lambda x: special.ndtr(x).astype(x.dtype), M)
internal(
    "linear_layers",
    ops.OPS["linear_layers"],
    lambda x, w, b: x @ w.mT + b,
    M,
    real(2, 5, 4),
    real(2, 1, 5),
)
internal("multiply_add", ops.multiply_add, lambda a, b, c: a * b + c, M, M, M)
internal("gate", ops.gate, lambda z, p: z * p, M, ODDS)
internal(
    "standardize",
    lambda x: ops.standardize(x, (0, 2), 0.1),
    lambda x: (x - x.mean((0, 2), keepdims=True)) / np.sqrt(x.var((0, 2), keepdims=True) + 0.1),
    T,
)
add("result", lambda m, a: m.slogdet(a)[1], invertible(2, 2))

DRAWS = [
    Record(name, lambda m, x, f=function: x * getattr(m, f)(3, 4, dtype=x.dtype), (V,))
    for function, op in [("rand", "uniform"), ("randn", "normal")]
    for name in (function, op)
]
RECORDS += sampling_records.RECORDS + complex_records.RECORDS
DRAWS += sampling_records.DRAWS
