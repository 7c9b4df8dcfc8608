"""SciPy's solvers take transforms as they are, and return arrays."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize

import tinygrad_nn as tn
from tinygrad_nn.autograd import trees

START, ANSWER = np.array([0.8, 1.5]), [1, 2]
NO_GRADIENT = ["Nelder-Mead", "Powell", "COBYLA", "COBYQA"]
GRADIENT = [None, "CG", "BFGS", "L-BFGS-B", "TNC", "SLSQP"]
PRODUCT = ["Newton-CG", "trust-ncg", "trust-krylov", "trust-constr"]


@pytest.fixture(params=["eager", "compiled"])
def made(request):
    return tn.jit if request.param == "compiled" else lambda f: f


def residuals(x):
    return tn.stack([x[0] ** 2 - 1, x[0] * x[1] - 2])


def cost(x):
    return (residuals(x) ** 2).sum()


def check(result, found, expected=ANSWER):
    assert result.success
    assert type(found) is np.ndarray
    assert not [x for x in trees.leaves(dict(result)) if isinstance(x, tn.Tensor)]
    assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize("method", NO_GRADIENT)
def test_minimize_with_no_gradient(method, made):
    result = optimize.minimize(made(cost), START, method=method, tol=1e-6)
    check(result, result.x)


@pytest.mark.parametrize("method", [*GRADIENT, *PRODUCT, "dogleg", "trust-exact"])
def test_minimize_with_derivatives(method, made):
    curvatures = [{} if method in GRADIENT else {"hess": made(tn.hessian(cost))}]
    if method in PRODUCT:
        curvatures.append({"hessp": made(lambda x, v: tn.jvp(tn.grad(cost), x, v)[1])})
    for f, jac in [(made(tn.value_and_grad(cost)), True), (made(cost), made(tn.grad(cost)))]:
        for curvature in curvatures:
            result = optimize.minimize(f, [0.95, 1.9], jac=jac, method=method, **curvature)
            check(result, result.x)


@pytest.mark.parametrize("method", ["SLSQP", "trust-constr"])
def test_minimize_with_constraints(method, made):
    def radius(x):
        return (x**2).sum()

    hess = {"hess": made(lambda x, v: v[0] * tn.hessian(radius)(x))} if method != "SLSQP" else {}
    circle = optimize.NonlinearConstraint(made(radius), 2, 2, made(tn.grad(radius)), **hess)
    both = made(tn.value_and_grad(lambda x: ((x - 3) ** 2).sum()))
    result = optimize.minimize(both, START, jac=True, method=method, constraints=circle)
    check(result, result.x, [1, 1])


@pytest.mark.parametrize(
    ("method", "loss"),
    [("trf", "linear"), ("trf", "huber"), ("dogbox", "cauchy"), ("lm", "linear")],
)
def test_least_squares(method, loss, made):
    for jac in [made(tn.jacobian(residuals)), "2-point"]:
        result = optimize.least_squares(made(residuals), START, jac, method=method, loss=loss)
        check(result, result.x)


@pytest.mark.parametrize("method", ["hybr", "lm", "broyden1", "anderson", "krylov", "df-sane"])
def test_root(method, made):
    jac = made(tn.jacobian(residuals)) if method in ("hybr", "lm") else None
    result = optimize.root(made(residuals), START, jac=jac, method=method)
    check(result, result.x)


@pytest.mark.parametrize("method", ["RK23", "RK45", "DOP853", "Radau", "BDF", "LSODA"])
@pytest.mark.filterwarnings("error")  # such as that a function is traced again for each time
def test_solve_ivp(method, made):
    def slope(t, y):
        return -2 * t * tn.square(y)

    jac = {"jac": made(tn.jacobian(slope, 1))} if method in ("Radau", "BDF", "LSODA") else {}
    result = integrate.solve_ivp(made(slope), (0, 1), START, method, rtol=1e-6, **jac)
    check(result, result.y[:, -1], START / (1 + START))


def test_a_gradient_is_not_lost_in_a_solver():
    target = tn.Value([1.0, 2.0])

    def solve():
        return optimize.least_squares(
            lambda x: x - target, START, tn.jacobian(lambda x: x - target)
        )

    with pytest.raises(TypeError, match=r"tn\.no_grad"):
        solve()
    with tn.no_grad():
        result = solve()
    check(result, result.x)


def test_a_users_own_call_still_gives_a_tensor():
    assert isinstance(np.atleast_1d(tn.grad(cost)(START)), tn.Tensor)


def test_a_compiled_hessian_is_traced_once():
    compiled = tn.jit(tn.hessian(cost))
    for x in [START, 2 * START]:
        assert_allclose(compiled(x).data, tn.hessian(cost)(x).data)
    assert compiled._traces == 1
