"""What a call of `fit` has compiled, kept with its history for the next call of the same run.

A run that is made an epoch at a time then compiles where a whole one does, and only once.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from ..nn import Module
from ..optim import Optimizer
from .batches import Batches
from .compiling import Allowance
from .dataset import Dataset
from .evaluation import Evaluator
from .history import History
from .metrics import Accuracy
from .native_steps import NativeSteps
from .scorer import Scorer
from .values import checksum


@dataclass
class Leftovers:
    """`job` has all that the programs take for granted, beyond what `tn.jit` guards itself."""

    job: list[Any]
    allowance: Allowance = field(default_factory=Allowance)
    optimizer: Optimizer | None = None
    native: NativeSteps | None = None
    evaluator: Evaluator | None = None


def leftovers_for(
    history: History | None,
    model: Module,
    scorer: Scorer,
    data: Dataset,
    batches: Batches,
    *settings: Any,
) -> Leftovers:
    """Those in the history, if they suit this job, or else none. The history keeps the result."""
    if history is None:  # most runs end with their one call
        return Leftovers([])
    job = [id(model), *map(id, model.parameters() + model.buffers()), *settings, scorer.names]
    for function in scorer.functions.values():  # what accuracy means depends on the targets
        job.append(checksum([data.y]) if isinstance(function, Accuracy) else function)
    job += [(part.shape, part.dtype) for part in data]
    job += [batches.size, batches.last_size, batches.per_epoch]
    last: Leftovers = history._leftovers or Leftovers(job)
    if last.job != job:
        # A run whose job keeps changing is not compiled for each.
        last.allowance.other_jobs += last.native is not None
        last = Leftovers(job, last.allowance)
    history._leftovers = last
    return last
