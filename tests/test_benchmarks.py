"""The benchmarks time the same work in each engine. Nothing here is timed."""

import pytest

from benchmarks import workloads
from benchmarks.engines import ours


@pytest.mark.parametrize("work", workloads.LISTED, ids=lambda work: work.name)
def test_eager_and_compiled_steps_follow_pytorch(work):
    pytest.importorskip("torch")
    from benchmarks.engines import pytorch

    expected = pytorch.eager(work)(5)
    assert [ours.eager(work)(5), ours.jit(work)(5)] == pytest.approx([expected] * 2, rel=1e-4)
