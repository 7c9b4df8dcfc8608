"""All the derivatives of a function: a batch of passes, in the direction that needs fewer."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import maths
from ..autograd import ops, trees
from ..autograd.modes import is_tracing
from ..autograd.tensor import Tensor, as_tensor
from ..maths.arguments import as_inexact
from .batching import vmap
from .calls import Call, Function, Positions, call_on, like_arguments
from .forward import push

_BATCH_ELEMENTS = 2**22  # in all the graph's values, over one batch of passes
_FEW = 4  # so many passes are quicker one by one
_NOT_ANALYTIC = (
    "no complex matrix holds these derivatives, as the function (for a Hessian, its gradient) is "
    "not analytic. Pass the real and imaginary parts as two real arguments, or use tn.jvp or tn.vjp"
)
_Pass = Callable[[list[Tensor], bool], list[Tensor]]  # (seeds, is_sparse) -> derivatives


def jacobian(f: Function, argnums: Positions = 0, has_aux: bool = False) -> Function:
    """All the first derivatives of `f`, with shape (*output.shape, *argument.shape).

    With `has_aux`, `f` returns (value, aux), and this gives (jacobian, aux). For a complex
    argument, a real output has its gradient, and a complex output must be analytic.
    """

    @functools.wraps(f, updated=())
    def derivatives(*args: Any, **kwargs: Any) -> Any:
        call = call_on(f, argnums, args, kwargs, has_aux)
        blocks = [like_arguments(call, argnums, row) for row in _blocks(call)]
        found = trees.with_leaves(call.output, blocks)
        return (found, call.returned(call.aux)) if has_aux else found

    return derivatives


def hessian(f: Function, argnums: Positions = 0) -> Function:
    """All the second derivatives of `f`."""
    return jacobian(jacobian(f, argnums), argnums)


def _blocks(call: Call) -> list[list[Tensor]]:
    """For each output, its derivative by each input."""
    inputs, outputs = call.leaves, call.outputs
    work = sum(getattr(node.value, "size", 1) for node in call.path) + 1
    # Every rule runs in reverse, but one that runs only on arrays has no forward mode.
    can_push = all(node.op is None or node.op.is_built_in for node in call.path)
    if can_push and sum(x.size for x in inputs) < sum(y.size for y in outputs):
        columns = _complex_passes(functools.partial(push, call), inputs, outputs, work)
        return [
            [_block(columns[i][k].moveaxis(0, -1), y, x) for i, x in enumerate(inputs)]
            for k, y in enumerate(outputs)
        ]

    def pull(seeds: list[Tensor], is_sparse: bool) -> list[Tensor]:
        return call.pull(seeds, [seed != 0 for seed in seeds] if is_sparse else None)

    rows = _complex_passes(pull, outputs, inputs, work)
    return [
        [
            _block(block if ops.is_complex(x) and ops.is_complex(y) else block.conj(), y, x)
            for block, x in zip(row, inputs, strict=True)
        ]
        for row, y in zip(rows, outputs, strict=True)
    ]


def _block(found: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """dy/dx. Like a gradient it has the precision of x, whichever way the passes ran."""
    dtype = np.result_type(x.dtype, 1j) if ops.is_complex(y) else x.dtype
    return as_tensor(found.reshape(y.shape + x.shape), dtype).copy()


def _complex_passes(run: _Pass, starts: Sequence[Tensor], ends: Sequence[Tensor], work: int) -> Any:
    """`_passes`, with a second pass from each complex element, along its imaginary axis."""
    found = _passes(run, starts, ends, work)
    if not any(map(ops.is_complex, starts)):
        return found

    def turned(seeds: list[Tensor], is_sparse: bool) -> list[Tensor]:
        return run([seed * 1j if ops.is_complex(seed) else seed for seed in seeds], is_sparse)

    return [
        [*map(_joined, first, second)] if ops.is_complex(x) else first
        for x, first, second in zip(starts, found, _passes(turned, starts, ends, work), strict=True)
    ]


def _joined(along_real: Tensor, along_imaginary: Tensor) -> Tensor:
    if not ops.is_complex(along_real):
        return ops.from_parts(*map(as_inexact, (along_real, along_imaginary)))  # type: ignore[no-any-return]
    if along_real.size:  # the Cauchy-Riemann equations
        first, second = along_real.detach(), along_imaginary.detach()
        noise = float(np.finfo(first.dtype).eps) ** 0.75 * abs(first).max()
        miss = abs(second - first * 1j)
        ops.require(~(miss > noise), miss, ValueError, _NOT_ANALYTIC)
    return along_real


def _passes(run: _Pass, starts: Sequence[Tensor], ends: Sequence[Tensor], work: int) -> Any:
    """For each start, and each end, the results of a pass from each element, stacked."""
    bounds = [0, *itertools.accumulate(x.size for x in starts)]
    count, size = bounds[-1], max(_BATCH_ELEMENTS // work, 1)
    size = 1 if count <= _FEW else size

    def batch(first: int, is_sparse: bool) -> list[Tensor]:
        rows = min(size, count - first)
        seeds = [
            np.eye(rows, x.size, first - start, x.dtype).reshape(rows, *x.shape)
            for x, start in zip(starts, bounds, strict=False)
        ]
        if rows == 1:
            return [x[None] for x in run([as_tensor(seed[0]) for seed in seeds], is_sparse)]
        return vmap(lambda *each: run(list(each), is_sparse))(*seeds)  # type: ignore[no-any-return]

    def careful_batch(first: int) -> list[Tensor]:
        """An infinite slope turns the zeros of a seed into NaN, unless they are masked."""
        if is_tracing():
            return batch(first, count > 1)
        found = batch(first, False)
        return batch(first, True) if any(np.isnan(x._value).any() for x in found) else found

    batches = [careful_batch(first) for first in range(0, count, size)]
    stacks = [
        maths.concatenate([each[k] for each in batches] or [np.zeros((0, *x.shape), x.dtype)])
        for k, x in enumerate(ends)
    ]
    return [[stack[start:end] for stack in stacks] for start, end in itertools.pairwise(bounds)]
