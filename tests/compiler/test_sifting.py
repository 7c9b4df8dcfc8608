"""Products that leave out the units that are off for a whole batch."""

import collections

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.compiler.test_portability import SET_UPS, set_up
from tests.compiler.tools import assert_as_eager, normal, with_gradients
from tinygrad_nn.autograd.trees import leaves
from tinygrad_nn.compiler import machine
from tinygrad_nn.compiler.llvm import codegen, sifting
from tinygrad_nn.compiler.lower import products

pytestmark = pytest.mark.skipif(machine.host().vector_bytes < 32, reason="needs AVX2")


@pytest.fixture(params=SET_UPS)
def always(request, monkeypatch):
    set_up(request.param, monkeypatch)
    monkeypatch.setattr(products, "_RISK", 0)
    monkeypatch.setattr(products, "_is_worth_sifting", lambda *_: True)


def sifts(compiled, *arrays):
    return compiled.inspect(*arrays).kernels.count("without dead units")


def units(depth, columns, dead, dtype=np.float64):
    """A row for each unit, of which a share is below 0 all along."""
    x = normal(depth, columns, dtype=dtype)
    return np.where(np.random.default_rng(depth).random((depth, 1)) < dead, -abs(x), x)


FORMS = {
    "plain": lambda w, x: w @ tn.relu(x),
    "turned": lambda w, x: tn.relu(x).T @ w.T,
    "stored across": lambda w, x: w.reshape(w.shape[::-1]).T @ tn.relu(x),
    "strided": lambda w, x: w[::-1, ::2] @ tn.relu(x)[::-2],
    "stacks": lambda w, x: tn.stack([w, w * 2]) @ tn.relu(tn.stack([x, -x])),
    "in a loop": lambda w, x: tn.scan(lambda c, _: (c + 1, w @ tn.relu(c)), x, None, 3)[1],
}
SIZES = [
    (2, 2, 16), (7, 65, 33), (130, 129, 100), (19, 1024, 64), (60, 2500, 48), (64, 300, 250),
    (3, 40, 127), (51, 33, 256),
]  # fmt: skip


@pytest.mark.usefixtures("always")
@pytest.mark.parametrize("form", FORMS)
def test_each_layout_gives_the_eager_results(form):
    count = 0
    for k, (rows, depth, columns) in enumerate(SIZES):
        dtype = (np.float32, np.float64)[(k + len(form)) % 2]
        w = normal(rows, depth, dtype=dtype) / depth
        calls = [(w, units(depth, columns, dead, dtype)) for dead in (0.5, 0, 1, 0.02)]
        count += sifts(assert_as_eager(FORMS[form], *calls), *calls[0]) > 0
    assert count >= len(SIZES) / 2  # the others have vectors along the weights


@pytest.mark.usefixtures("always")
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("form", ["plain", "stored across"])
@pytest.mark.parametrize("bad", [np.inf, -np.inf, np.nan])
def test_0_times_inf_or_nan_is_still_nan(form, bad):
    w, x, calls = normal(21, 150), units(150, 43, 1), []
    for row, term, column in [(0, 0, 0), (9, 63, 17), (20, 149, 42)]:
        calls += [(w.copy(), x), (w, x.copy())]
        calls[-2][0][row, term] = calls[-1][1][term, column] = bad
    compiled = assert_as_eager(FORMS[form], *calls)
    assert sifts(compiled, w, x)
    assert np.isnan(compiled(*calls[0]).numpy()).sum() == 43


@pytest.mark.usefixtures("always")
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_dead_units_are_left_out(monkeypatch):
    """With the search for inf made blind, their weights are seen to play no part."""
    real = sifting.Sieve._any

    def blind(self, view, position, axes, test):
        return real(self, view, position, axes, test if len(axes) == 1 else lambda x: x < x)

    monkeypatch.setattr(sifting.Sieve, "_any", blind)
    monkeypatch.setattr(codegen, "_kernels", collections.OrderedDict())
    w, x = normal(21, 150), units(150, 64, 0.5)
    spoilt = np.where((x > 0).any(1), w, np.inf)
    np.testing.assert_allclose(tn.jit(FORMS["plain"])(spoilt, x).numpy(), w @ np.maximum(x, 0))


def test_a_wide_net_sifts_and_no_bit_changes(monkeypatch):
    arrays = normal(64, 40), normal(300, 40), units(300, 1, 0.7)[:, 0] * 99, normal(280, 300) / 99
    function = with_gradients(lambda x, u, b, v: tn.relu(tn.relu(x @ u.T + b) @ v.T), arrays)
    quick = assert_as_eager(function, arrays)
    assert sifts(quick, *arrays)
    monkeypatch.setattr(products, "_LEAST_SIFTED", np.inf)
    plain = tn.jit(function)
    assert not sifts(plain, *arrays)
    for ours, usual in zip(leaves(quick(*arrays)), leaves(plain(*arrays)), strict=True):
        np.testing.assert_array_equal(ours.numpy(), usual.numpy())
