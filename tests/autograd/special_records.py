"""The records of the special functions and densities, with SciPy as the reference."""

import numpy as np
import scipy.special
import scipy.stats

import tinygrad_nn as tn
from tests.autograd.record import Record, between, labels, positive, positive_definite, real
from tinygrad_nn.autograd import ops

RECORDS = []
V, P, UNIT = real(4), positive(4), between(0.15, 0.85, 4)


def add(name, call, *inputs, ours=tn.special, theirs=scipy.special):
    """`call` takes our module or SciPy's, and then the inputs."""

    def reference(*arrays):
        dtype = np.result_type(*(a for a in arrays if a.dtype.kind == "f"))
        return np.asarray(call(theirs, *(a.astype(float) for a in arrays))).astype(dtype)

    RECORDS.append(Record(name, lambda m, *xs: call(ours, *xs), inputs, reference, torch=False))


def plain(names, *inputs, first=()):
    for name in names.split():
        add(name, lambda m, *xs, name=name: getattr(m, name)(*first, *xs), *inputs)


plain("erf erfc ndtr log_ndtr expit log_expit j0 j1 i0 i1 i0e i1e", V)
plain("gamma gammaln digamma entr k0 k1 k0e k1e y0 y1", between(0.6, 3, 4))
plain("gammasgn", V)
plain("erfcx", between(-0.5, 8, 4))
plain("logit erfinv erfcinv ndtri", UNIT)
plain("beta betaln", between(0.7, 2.5, 3, 1), between(0.7, 2.5, 4))
plain("xlogy xlog1py", real(3, 1), P)
plain("gammainc gammaincc jv iv ive stdtr", P, first=(1.5,))
plain("yv kv kve", between(1, 3, 4), first=(1.5,))
plain("jn yn kn polygamma", between(1.2, 3, 4), first=(2,))
plain("betainc betaincc", UNIT, first=(2.5, 1.5))
add("gammaln/negative", lambda m, x: m.gammaln(x), between(-2.7, -2.3, 4))
add("betaln/large", lambda m, a, b: m.betaln(a, b), P, between(8, 30, 4))
add("log_ndtr/tail", lambda m, x: m.log_ndtr(x) / 16, between(-9, -4, 4))
add("trigamma", lambda m, x: m.polygamma(1, x), between(0.8, 3, 4))
add("multigammaln", lambda m, a: m.multigammaln(a, 3), between(1.5, 4, 4))
add("logsumexp/weights", lambda m, a, b: m.logsumexp(a, 1, b), real(3, 4), P)
add("softmax/all axes", lambda m, x: m.softmax(x), real(3, 4))
add("log_softmax/all axes", lambda m, x: m.log_softmax(x), real(3, 4))
add(
    "normal_hazard",
    lambda hazard, z: hazard(z),
    between(-2, 8, 4),
    ours=ops.normal_hazard,
    theirs=lambda z: scipy.stats.norm.pdf(z) / scipy.stats.norm.sf(z),
)


def tail(op, shapes, upper, x, reference):
    """These ops are only ever given float64."""

    def ours(x):
        return op(*shapes, x.astype(float), *upper).astype(x.dtype)

    add(op.name, lambda f, x: f(x), x, ours=ours, theirs=lambda x: reference(x, *shapes))


tail(ops.log_gamma_tail, [2.5], [True], between(8, 10, 4), scipy.stats.gamma.logsf)
tail(ops.log_beta_tail, [2.5, 1.5], [False], between(0.2, 0.3, 4), scipy.stats.beta.logcdf)
tail(ops.log_t_tail, [3.5], [], between(-6, -4, 4), scipy.stats.t.logcdf)


def distribution(name, methods, x, *parameters, shapes=()):
    """`shapes` are the first parameters, as constants."""
    for method in methods.split():
        add(
            f"stats.{name}.{method}",
            lambda m, x, *rest, method=method: getattr(m, method)(x, *shapes, *rest),
            x,
            *parameters,
            ours=getattr(tn.stats, name),
            theirs=getattr(scipy.stats, name),
        )


LOC, SCALE, SHAPE = between(-0.4, -0.1), between(1.5, 2), between(1.2, 3)
for name, x, shapes in [
    ("norm", V, ()),
    ("laplace", between(0.2, 2, 4), ()),
    ("expon", P, ()),
    ("t", V, (3.5,)),
    ("gamma", P, (2.5,)),
    ("chi2", P, (3,)),
    ("beta", UNIT, (2.5, 1.5)),
]:
    distribution(name, "logpdf", x, *[SHAPE] * len(shapes), LOC, SCALE)
    distribution(name, "logcdf" if shapes else "cdf logsf", x, LOC, SCALE, shapes=shapes)
distribution("gamma", "pdf", P, SHAPE)
distribution("bernoulli", "logpmf cdf", labels(2, 4), UNIT)
distribution("binom", "logpmf pmf sf", labels(6, 4), UNIT, shapes=(5,))
distribution("poisson", "logpmf cdf", labels(6, 4), P)
distribution("nbinom", "logpmf", labels(6, 4), SHAPE, UNIT)
distribution("nbinom", "cdf", labels(6, 4), UNIT, shapes=(2.5,))
distribution("multivariate_normal", "logpdf", real(2, 3), real(3), positive_definite(3, 3))
distribution("multivariate_normal", "pdf", real(2, 3), real(3), positive(3))
distribution("dirichlet", "logpdf", between(0.15, 0.4, 2, 4), positive(3))
