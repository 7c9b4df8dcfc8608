"""Debuggers, profilers and Ctrl-C change no result, and leave the engine as it was."""

import contextlib
import cProfile
import dis
import functools
import gc
import io
import os
import pdb
import subprocess
import sys
import types

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.compiler.tools import assert_same, traces
from tinygrad_nn import nn
from tinygrad_nn.autograd import ops
from tinygrad_nn.autograd.modes import current_mode, current_scope

X = np.array([1.0, 2.0])
PACKAGE = os.path.dirname(tn.__file__)
SAY = functools.partial(print, flush=True)


def _debugger(*commands):
    output = io.StringIO()
    script = io.StringIO("\n".join([*commands, "continue", ""]))
    return pdb.Pdb(stdin=script, stdout=output, nosigint=True, readrc=False), output


@pytest.fixture(autouse=True)
def _own_trace_hook():
    before = sys.gettrace()
    yield
    sys.settrace(before)


def test_a_first_call_at_a_prompt_is_not_kept():
    model = nn.Dropout(1.0)
    step = tn.jit(lambda x: model(x))
    debugger, output = _debugger("p step(X).tolist()")
    debugger.runcall(lambda step: None, step)
    assert "[0.0, 0.0]" in output.getvalue()
    model.eval()
    assert step(X).tolist() == step(X).tolist() == [1, 2]
    assert traces(step) == 2


def test_a_breakpoint_in_a_step_shows_values_and_nothing_typed_there_is_kept():
    debugger, output = _debugger("p h.tolist()", "!total.data = total + 100")
    total, stops = tn.Tensor(0.0), [debugger.set_trace]

    @tn.jit
    def step(x):
        h = x * 2
        if stops:
            stops[0]()
        total.data = total + 1
        return h

    assert step(X).tolist() == [2, 4] and "[2.0, 4.0]" in output.getvalue()
    stops.clear()
    step(X), step(X)
    assert total.item() == 103


def test_a_setting_that_a_debugger_changes_is_not_taken_for_the_steps_own_write():
    run = types.SimpleNamespace(scale=2)

    def step(x):
        return x * run.scale

    def debugger(frame, event, _):
        if frame.f_code is step.__code__ and event == "line":
            run.scale = 3
        return debugger

    compiled = tn.jit(step)
    sys.settrace(debugger)
    assert compiled(X).tolist() == [3, 6]
    sys.settrace(None)
    run.scale = 2
    assert (compiled(X).tolist(), run.scale) == ([2, 4], 2)


def test_a_debugger_that_shows_every_variable():
    shown, total = [], tn.Tensor(0.0)

    def step(x):
        h = x * 2
        return h + 1

    def debugger(frame, event, _):
        if frame.f_code is step.__code__ and event == "return" and not shown:
            total.data = total + 1
            for value in frame.f_locals.values():
                with contextlib.suppress(Exception):
                    shown.append(repr(value))
        return debugger

    compiled = tn.jit(step)
    sys.settrace(debugger)
    assert [compiled(X).tolist() for _ in range(3)] == [[3, 5]] * 3
    assert "Tensor([2., 4.])" in shown and (total.item(), traces(compiled)) == (1, 2)


def test_a_step_that_takes_the_hook_away_is_not_kept():
    run, profiler = types.SimpleNamespace(scale=2), cProfile.Profile()

    def scaled(x):
        return x * run.scale

    def step(x):
        hook = sys.getprofile()
        sys.setprofile(None)
        result = scaled(x)
        sys.setprofile(hook)
        return result

    for function in (step, lambda x: profiler.runcall(scaled, x)):
        compiled = tn.jit(function)
        for run.scale in (2, 3):
            with contextlib.suppress(tn.JitError):
                assert_same(compiled(X), X * run.scale)
        assert not compiled._variants


SCRIPT = """
import gc, numpy as np, tinygrad_nn as tn
def later():
    return sum(k for k in range(10**6))
model = tn.nn.Dropout(1.0)
step = tn.jit(lambda x: model(x))
x = np.ones(1)
results = [step(x).item(), step(x).item(), model.eval() and step(x).item()]
later()
print(results, gc.isenabled(), step._traces)
"""


@pytest.mark.parametrize(
    "command", ["cProfile", "coverage run", "pyinstrument --show-all", "pdb -c continue -c quit"]
)
def test_a_script_under_a_tool(command, tmp_path):
    pytest.importorskip(command.split()[0])
    (tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run(
        [sys.executable, "-m", *command.split(), "script.py"],
        cwd=tmp_path, env=os.environ | {"PYTHONPATH": os.path.dirname(PACKAGE)},
        capture_output=True, text=True, stdin=subprocess.DEVNULL,
    )  # fmt: skip
    assert "[0.0, 0.0, 1.0] True 2" in done.stdout, done.stderr
    assert command.startswith(("coverage", "pdb")) or "later" in done.stdout + done.stderr


class _Job:
    """A step that writes a tensor, a gradient, a flag and the generator."""

    def __init__(self, jit, fails):
        tn.seed(0)
        self.w, self.phase, self.fails = tn.Value(1.0), "idle", fails
        self.step = jit(self._step)

    def _step(self):
        self.phase = "busy"
        (self.w * tn.rand(())).backward()
        with tn.no_grad():
            self.w.data = self.w - self.w.grad
        if isinstance(self.phase, int):
            SAY()
        return self.fails and self.w.item()

    def state(self):
        grad = None if self.w.grad is None else round(self.w.grad.item(), 12)
        return round(self.w.item(), 12), grad, self.phase, ops.generator().bit_generator.state


def _engine():
    return (
        current_mode(),
        current_scope(),
        gc.isenabled(),
        sys.getprofile(),
        SAY.func,
        len(globals()),
    )


def _interrupted(call, place):
    """Make a call, with Ctrl-C as it comes to a line for the given time. List the lines run."""
    lines = []

    def hook(frame, event, _):
        if not frame.f_code.co_filename.startswith((PACKAGE, __file__)):
            return None
        # Python 3.12 reports a line as a handler starts, where no real interrupt is taken.
        if event == "line" and dis.opname[frame.f_code.co_code[frame.f_lasti]] != "PUSH_EXC_INFO":
            lines.append((frame.f_code, frame.f_lineno))
            if place is not None and lines[-1] == place[0] and lines.count(place[0]) == place[1]:
                raise KeyboardInterrupt
        return hook

    sys.settrace(hook)
    try:
        with contextlib.suppress(KeyboardInterrupt, tn.JitError):
            call()
    finally:
        sys.settrace(None)
    return lines


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("fails", [False, True])
def test_ctrl_c_at_each_line_of_a_first_call(fails):
    eager = _Job(lambda step: step, False)
    whole = [eager.state(), (eager.step(), eager.state())[1], (eager.step(), eager.state())[1]]
    engine = _engine()
    _interrupted(_Job(tn.jit, fails).step, None)  # so that the kernels are compiled
    lines = _interrupted(_Job(tn.jit, fails).step, None)
    assert len(set(lines)) > 300
    # The passes change no state, so a few of their lines will do.
    lines = [x for x in lines if x[1] % 10 == 0 or not _is_pure(x[0].co_filename)]
    for line in dict.fromkeys(lines):
        for time in {1, lines.count(line)}:
            job = _Job(tn.jit, fails)
            _interrupted(job.step, (line, time))
            assert _engine() == engine, line
            assert job.state() in whole[: 1 if fails else 2], line
            if not fails and time == 1 and "runtime" in line[0].co_filename:
                steps = whole.index(job.state())
                job.step()
                assert job.state() == whole[steps + 1], line


def _is_pure(file):
    return any(f"{os.sep}{part}" in file for part in ("lower", "passes", "llvm", "views", "ir.py"))
