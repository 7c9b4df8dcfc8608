"""The benchmarks time the same work in each engine. Nothing here is timed."""

from dataclasses import replace

import pytest

from benchmarks import programs, workloads
from benchmarks.engines import ours


@pytest.mark.parametrize("work", workloads.LISTED, ids=lambda work: work.name)
def test_eager_and_compiled_steps_follow_pytorch(work):
    pytest.importorskip("torch")
    from benchmarks.engines import pytorch

    expected = pytorch.eager(work)(5)
    assert [ours.eager(work)(5), ours.jit(work)(5)] == pytest.approx([expected] * 2, rel=1e-4)


@pytest.mark.parametrize("work", programs.drawn(0), ids=lambda work: work.name)
def test_a_compiled_program_follows_its_plain_python_form(work):
    work = replace(work, steps=min(work.steps, 20))
    assert ours.jit(work)(3) == pytest.approx(ours.plain_eager(work)(3), rel=1e-4)
