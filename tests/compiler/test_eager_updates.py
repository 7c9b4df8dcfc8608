"""A large eager update writes over the optimizer's state, and nobody can tell."""

import weakref
from functools import partial

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.compiler.test_eager_kernels import OPTIMIZERS, normal
from tests.interrupts import assert_all_or_none
from tinygrad_nn import optim
from tinygrad_nn.compiler.eager import patterns
from tinygrad_nn.compiler.ir import Assign, Loop
from tinygrad_nn.compiler.views import Buffer, dense

SHAPE = (190, 201)


def started(name="Adam", options=(), count=1, order="C", dtype=np.float32):
    params = [tn.Value(normal(SHAPE, dtype, k).copy(order)) for k in range(count)]
    opt = getattr(optim, name)([{"params": [p]} for p in params], 0.1, **dict(options))
    for p in params:
        p.grad = normal(SHAPE[::-1], dtype).T
    opt.step()
    return opt


def joined(name="Adam", options=(), shapes=((70, 61), (300,), (1,), (9, 500))):
    """Small parameters, whose state lies in one vector."""
    params = [tn.Value(normal(shape, np.float32, k)) for k, shape in enumerate(shapes)]
    opt = getattr(optim, name)(params, 0.1, **dict(options))
    for p in params:
        p.grad = normal(p.shape, np.float32)
    opt.step()
    return opt


LAYOUTS = pytest.mark.parametrize("start", [started, joined])


def last_state(opt):
    return [x for x in opt.buffers() if x.ndim][-1]


def addresses(opt):
    return [x._value.ctypes.data for x in opt.buffers() if x.ndim]


def contents(opt):
    return [(type(x._value), x.numpy().tobytes()) for x in (*opt.parameters(), *opt.buffers())]


@pytest.mark.parametrize(("order", "dtype"), [("C", "f4"), ("C", "f8"), ("F", "f4"), ("C", "c8")])
@pytest.mark.parametrize(("name", "options"), OPTIMIZERS)
def test_overwriting_changes_no_bit(name, options, order, dtype):
    free, held = (started(name, options, order=order, dtype=dtype) for _ in range(2))
    for _ in range(3):
        before, kept = addresses(free), [x._value for x in held.buffers()]
        free.step()
        held.step()
        assert contents(free) == contents(held)
        assert (addresses(free) == before) == (dtype != "c8")
        assert not {x.ctypes.data for x in kept if x.ndim} & {*addresses(held)}


@pytest.mark.parametrize(("name", "options"), OPTIMIZERS)
def test_overwriting_joined_state_changes_no_bit(name, options):
    free, held = joined(name, options), joined(name, options)
    for k in range(6):
        before, _kept = addresses(free), [x._value for x in held.buffers()]
        for opt in (free, held):
            if k == 2 and before:
                last_state(opt).data = last_state(opt).data * 2
            opt.parameters()[1].grad = None if k == 4 else normal((300,), np.float32)
            opt.step()
        assert contents(free) == contents(held)
        assert addresses(free) == before or k in (2, 4, 5)


def test_a_scalar_among_joined_parameters_keeps_its_state():
    free, held = (joined(shapes=((100, 100), ())) for _ in range(2))
    for _ in range(3):
        kept = [x._value for x in held.buffers()]
        free.step()
        held.step()
        assert contents(free) == contents(held)
    assert kept[-2] != held.buffers()[-2]._value


HOLDS = {
    "state_dict": lambda opt, x: lambda kept=opt.state_dict(): [*kept.values()],  # noqa: B008
    "array": lambda opt, x: lambda kept=x.numpy(): [kept],  # noqa: B008
    "slice of it": lambda opt, x: lambda kept=x.numpy()[3:]: [kept],  # noqa: B008
    "memoryview": lambda opt, x: lambda kept=memoryview(x.numpy()): [kept],  # noqa: B008
    "detached": lambda opt, x: lambda kept=x.detach(): [kept.numpy()],  # noqa: B008
}


@pytest.mark.parametrize("hold", HOLDS)
@LAYOUTS
def test_what_is_held_stays_as_it_was(start, hold):
    opt = start()
    read = HOLDS[hold](opt, last_state(opt))
    before = [np.array(x) for x in read()]
    opt.step()
    opt.step()
    np.testing.assert_equal([np.array(x) for x in read()], before)


@LAYOUTS
def test_a_live_view_follows_the_state(start):
    opt = start()
    state = last_state(opt)
    view = state.T[1:]
    for _ in range(3):
        opt.step()
        np.testing.assert_array_equal(view.numpy(), state.numpy().T[1:])


@LAYOUTS
def test_a_weak_reference_never_sees_new_values(start):
    opt = start()
    reference = weakref.ref(last_state(opt)._value)
    opt.step()
    assert reference() is None


def test_an_error_in_a_later_group_leaves_no_half_step():
    opt = started(count=2)
    opt.param_groups[1].params.append(tn.Value(1.0))
    before = contents(opt)
    with pytest.raises(ValueError, match="edited"):
        opt.step()
    assert contents(opt) == before


@pytest.mark.parametrize("start", [partial(started, count=2), joined])
def test_ctrl_c_leaves_no_half_step(start):
    def build():
        opt = start("SGD", {"momentum": 0.9})
        return opt.step, partial(contents, opt)

    assert_all_or_none(build)


def test_an_operand_that_is_needed_later_is_not_overwritten():
    old, new, other = (dense(Buffer(np.dtype("f4"), 35, call_array=k), (5, 7)) for k in range(3))
    first, second = Assign("negative", new, (old,)), Assign("exp", other, (old,))
    for loops in ([Loop((first, second))], [Loop((first,)), Loop((second,))]):
        assert patterns._may_share(loops) == {(0, 2)}
    turned = first._replace(operands=(old._replace(strides=(1, 5)),))
    assert not patterns._may_share([Loop((turned,))])
