"""A compiled training step stays equal to an eager one, whatever happens between calls."""

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

import tinygrad_nn as tn
from tests.compiler.tools import Trainer, assert_same, batch, traces
from tinygrad_nn import nn, optim
from tinygrad_nn.nn import functional as F


class Twins(RuleBasedStateMachine):
    """Everything is done to a compiled trainer and to an eager one."""

    def __init__(self):
        super().__init__()
        self.twins = [Trainer(jit, dropout=0.25) for jit in (True, False)]
        self.kept = []
        self.saved = [twin.model.state_dict() for twin in self.twins]

    def both(self, action, seed=0):
        results = []
        for twin in self.twins:
            tn.seed(seed)
            results.append(action(twin))
        return results

    def keep(self, value):
        self.kept.append((value, np.array(getattr(value, "numpy", lambda: value)())))

    @rule(rows=st.sampled_from([5, 5, 3]), seed=st.integers(0, 9), times=st.integers(1, 3))
    def step(self, rows, seed, times):
        losses = self.both(lambda t: [t.step(*batch(rows, seed)) for _ in range(times)], seed)
        assert_same(*losses)
        self.keep(losses[0][0])

    @rule()
    def eager_step(self):
        self.both(lambda twin: twin.eager_step(*batch()))

    @rule()
    def failing_step(self):
        x, y = batch()
        with pytest.raises(ValueError, match="labels run from 0 to 2"):
            self.twins[0].step(x, y + 3)

    @rule(which=st.integers(0, 3))
    def read(self, which):
        parameter = self.twins[0].model.parameters()[which]
        for value in (parameter.data, parameter.detach(), parameter[0].detach(), parameter.grad):
            if value is not None:
                self.keep(value)

    @rule(lr=st.sampled_from([0.01, 0.1]), scale=st.sampled_from([1.0, 0.5]))
    def change_numbers(self, lr, scale):
        for twin in self.twins:
            twin.opt.lr, twin.scale = lr, scale

    @rule(mode=st.booleans())
    def switch_mode(self, mode):
        self.both(lambda twin: twin.model.train(mode))

    @rule(wanted=st.booleans())
    def freeze(self, wanted):
        self.both(lambda twin: twin.model[0].requires_grad_(wanted))

    @rule()
    def load(self):
        for twin, state in zip(self.twins, self.saved, strict=True):
            twin.model.load_state_dict(state)

    @rule()
    def share_a_value(self):
        for twin in self.twins:
            twin.model[3].bias.data = twin.model[0].bias[:3].detach()

    @invariant()
    def the_twins_agree(self):
        assert_same(*(twin.state() for twin in self.twins))

    @invariant()
    def what_was_read_is_unchanged(self):
        for value, copy in self.kept:
            np.testing.assert_array_equal(getattr(value, "numpy", lambda: value)(), copy)  # noqa: B023


TestTwins = pytest.mark.filterwarnings("ignore:tn.jit has traced")(Twins.TestCase)
TestTwins.settings = settings(max_examples=10, stateful_step_count=20)


def pair(**options):
    return Trainer(True, **options), Trainer(False, **options)


def assert_steps_agree(twins, *data):
    assert_same(*[(twin.step(*data), twin.state()) for twin in twins])


def test_a_new_rate_new_weights_and_new_draws_need_no_new_trace():
    twins = pair(dropout=0.5)
    losses = []
    for twin in twins:
        tn.seed(1)
        losses.append([twin.step(*batch()) for _ in range(2)])
        twin.opt.lr = 0.0
        twin.model.load_state_dict({k: v * 0.5 for k, v in twin.model.state_dict().items()})
        losses[-1] += [twin.step(*batch()) for _ in range(2)]
    assert_same(*losses)
    assert losses[0][2].item() != losses[0][3].item()  # only the mask differs
    assert traces(twins[0].step) == 1


def test_a_swapped_layer_and_a_changed_setting_are_seen():
    twins = pair(rule=optim.SGD)
    assert_steps_agree(twins, *batch())
    for twin in twins:
        twin.model[1] = nn.ReLU()
    assert_steps_agree(twins, *batch())
    for twin in twins:
        twin.opt.param_groups[0]["momentum"] = 0.9
    assert_steps_agree(twins, *batch())
    assert_steps_agree(twins, *batch())


def test_data_as_users_hold_it():
    pandas = pytest.importorskip("pandas")
    twins, (x, y) = pair(), batch()
    wide = np.repeat(x, 2, axis=1)
    for data in (x, np.asfortranarray(x), wide[:, ::2], x[::-1], x.astype(">f8"), x.astype("f4")):
        assert_steps_agree(twins, data, y)
    assert_steps_agree(twins, x.tolist(), y.tolist())
    assert_steps_agree(twins, pandas.DataFrame(x), pandas.Series(y))
    assert_steps_agree(twins, tn.Tensor(x.T).T, tn.Tensor(y))
    assert_steps_agree(twins, (x * 9).astype(np.int8), y.astype(np.uint8))


@pytest.mark.parametrize("label", [-1, 3, 2**40])
def test_a_bad_label_on_a_later_call_changes_nothing(label):
    trainer, (x, y) = Trainer(jit=True, dropout=0.5), batch()
    trainer.step(x, y)
    before, draws = trainer.state(), tn.random_state.state_dict()
    with pytest.raises(ValueError, match=f"but one is {label}"):
        trainer.step(x, np.where(np.arange(5) == 4, label, y))
    np.testing.assert_equal(trainer.state(), before)
    assert_same(tn.random_state.state_dict(), draws)


def test_gradients_accumulate_over_calls():
    w = tn.Value([1.0, 2.0])
    accumulate = tn.jit(lambda x: (w * x).sum().backward())
    accumulate(np.array([1.0, 10.0]))
    first = w.grad
    accumulate.repeat(4, np.array([1.0, 10.0]))
    assert (first.tolist(), w.grad.tolist()) == ([1, 10], [5, 50])
    w.zero_grad()
    accumulate.repeat(3, np.array([2.0, 0.0]))
    assert w.grad.tolist() == [6, 0]


def test_repeat_equals_a_loop():
    compiled, eager = pair()
    last = [eager.step(*batch()) for _ in range(30)][-1]
    assert_same((compiled.step.repeat(30, *batch()), compiled.state()), (last, eager.state()))
    with pytest.raises(ValueError, match="at least 1"):
        compiled.step.repeat(0, *batch())


def test_repeat_stops_at_the_step_that_fails():
    log, cursor = tn.zeros(50), tn.Tensor(0)

    @tn.jit
    def step():
        log[cursor] = cursor * 2.0
        cursor.data = cursor + 1

    with pytest.raises(IndexError, match="50 is out of bounds"):
        step.repeat(80)
    assert (cursor.item(), log.tolist()) == (50, list(range(0, 100, 2)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_draws_are_eagers_even_after_a_failure_in_the_middle_of_a_repeat(dtype):
    def run(wrap):
        tn.seed(3)
        log, cursor = tn.zeros((40, 3), dtype), tn.Tensor(0)

        def step():
            log[cursor] = tn.rand(3, dtype=dtype)
            cursor.data = cursor + 1

        with pytest.raises(IndexError):
            wrap(step)(60)
        return log.tolist()

    def next_draws(skipped):
        tn.rand(skipped, dtype=dtype)
        return tn.rand(2, dtype=dtype).tolist()

    compiled, after_compiled = run(lambda step: tn.jit(step).repeat), next_draws(3)
    eager = run(lambda step: lambda count: [step() for _ in range(count)])
    assert (compiled, after_compiled) == (eager, next_draws(0))  # eager keeps the failed draw


def test_a_target_net_can_be_loaded_inside_the_step():
    online, target = nn.Linear(2, 2), nn.Linear(2, 2)
    sync = tn.jit(lambda: target.load_state_dict(online.state_dict()))
    for _ in range(2):
        online.weight.data += 1
        sync()
        assert target.weight.tolist() == online.weight.tolist()
    assert traces(sync) == 1


def test_tensors_can_swap_and_read_each_others_old_values():
    a, b = tn.Tensor([[1.0, 2.0], [3.0, 4.0]]), tn.zeros((2, 2))

    @tn.jit
    def step():
        old = a.detach()
        a.data, b.data = a.T + b, a.detach()
        return old

    assert [step().tolist() for _ in range(3)] == [
        [[1, 2], [3, 4]],
        [[1, 3], [2, 4]],
        [[2, 4], [6, 8]],
    ]
    assert (a.tolist(), b.tolist()) == ([[3, 9], [6, 12]], [[2, 4], [6, 8]])


def test_a_net_may_be_frozen_and_thawed_inside_the_step():
    def make():
        tn.seed(0)
        maker, judge = nn.Linear(2, 2), nn.Linear(2, 1)
        opt = optim.SGD(maker.parameters() + judge.parameters(), lr=0.1)

        def step(x):
            opt.zero_grad()
            judge.freeze()
            F.softplus(judge(maker(x))).mean().backward()
            judge.unfreeze()
            judge(x).square().mean().backward()
            opt.step()
            return [p * 1 for p in opt.parameters()]

        return step

    compiled, eager, x = tn.jit(make()), make(), batch()[0][:, :2]
    for _ in range(3):
        assert_same(compiled(x), eager(x))
    assert traces(compiled) == 1


def test_a_transform_and_detect_anomaly_see_through_a_compiled_function():
    compiled = tn.jit(lambda x: tn.log(x * x).sum())
    assert tn.grad(compiled)(np.array([2.0])).tolist() == [1.0]
    assert tn.jit(tn.grad(compiled))(np.array([4.0])).tolist() == [0.5]
    with tn.detect_anomaly(), pytest.raises(tn.AnomalyError, match="log"):
        compiled(np.zeros(1))
