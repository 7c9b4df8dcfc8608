"""`scan`, `while_loop` and `cond`.

Each is a plain Python loop or `if`, with checks. Under `tn.jit` it is handed to `staging.py`, which
runs the body once for all turns. Under `vmap`, elements that disagree go through `masking.py`.
Few programs need staging, so it is imported where it is used.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ... import maths
from ...autograd import ops, trees
from ...autograd.modes import is_replayed
from ...autograd.tensor import Tensor, apply, as_tensor
from .layouts import Layout
from .levels import is_batched
from .masking import any_element, only_where

Function = Callable[..., Any]


def scan(
    f: Function, init: Any, xs: Any = None, length: int | None = None, reverse: bool = False
) -> tuple[Any, Any]:
    """Run `carry, y = f(carry, x)` for each row of `xs`, and give the last carry and all the ys.

    Each may be an array, None, or a list, tuple, dict or dataclass of these. With no `xs`, give
    `length`. With `reverse`, the last row goes first, and each y still has the place of its x.
    """
    carry, rows = Layout(init, "scan's carry"), Layout(xs, "scan's xs")
    count = _length(rows.first, length)
    carry.follow(rows.first)
    ys: Any = None

    def turn(state: list[Tensor], row: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        nonlocal ys
        result = f(carry.built(state), rows.built(row))
        if not (isinstance(result, tuple | list) and len(result) == 2):
            raise TypeError("scan's function must return a pair (carry, y), where y may be None")
        ys = Layout(result[1], "scan's y") if ys is None or is_staged else ys
        return carry.arrays(result[0]), ys.arrays(result[1])

    is_staged = is_replayed()
    if is_staged or count == 0:
        from . import staging
    if is_staged:
        state, stacks = staging.scan(turn, f, carry, rows.first, count, bool(reverse))
    elif count == 0:
        state, stacks = carry.first, staging.empty_stacks(turn, carry.first, rows.first)
    else:
        state, direction = list(carry.first), -1 if reverse else 1
        dtypes, outputs = [x.dtype for x in state], list[list[Tensor]]()
        for index in range(count)[::direction]:
            if len(outputs) == 1 and dtypes != [x.dtype for x in state]:
                ys = None  # the first was made from a Python number that had no dtype yet
            state, y = turn(state, [apply(ops.getitem, x, index) for x in rows.first])
            outputs.append(y)
        outputs[0] = [
            as_tensor(y, to.dtype) if np.can_cast(y.dtype, to.dtype, "same_kind") else y
            for y, to in zip(outputs[0], ys.first, strict=True)
        ]
        stacks = [maths.stack(column) for column in zip(*outputs[::direction], strict=True)]
    return carry.built(state), ys.built(stacks)


def while_loop(cond: Function, body: Function, init: Any, max_steps: int | None = None) -> Any:
    """Run `carry = body(carry)` while `cond(carry)` is true, and give the last carry.

    A loop that would take more than `max_steps` steps raises a RuntimeError.
    """
    carry = Layout(init, "while_loop's carry")
    carry.follow([])
    limit = None if max_steps is None else _whole("max_steps", max_steps)
    overrun = "while_loop's condition is still true after max_steps={} steps"

    def goes_on(state: list[Tensor]) -> Tensor:
        return _truth(cond(carry.built(state)), "while_loop's condition")

    def turn(state: list[Tensor], active: Tensor, steps: Any) -> tuple[list[Tensor], Tensor]:
        """The next state, and which elements of a batch go on from there."""
        if limit is not None:
            ops.require(as_tensor(steps < limit), as_tensor(limit), RuntimeError, overrun)
        new = only_where(active, lambda: carry.arrays(body(carry.built(state))))
        if not is_batched(active):
            return new, goes_on(new)
        new = [ops.where(active, *pair) for pair in zip(new, state, strict=True)]
        return new, active & only_where(active, lambda: goes_on(new))

    state, steps = list(carry.first), 0
    active = goes_on(state)
    if is_replayed():
        from . import staging

        return carry.built(staging.while_loop(turn, (cond, body), carry, active))
    while any_element(active):
        state, active = turn(state, active, steps)
        steps += 1
    return carry.built(state)


def cond(pred: Any, if_true: Function, if_false: Function, *operands: Any) -> Any:
    """`if_true(*operands) if pred else if_false(*operands)`, also under `tn.jit` and `vmap`."""
    pred = _truth(pred, "cond's predicate")
    operands = _with_tensors(operands)
    if pred._is_known():
        return _with_tensors((if_true if pred else if_false)(*operands))
    result: Any = None

    def arrays(branch: Function) -> list[Tensor]:
        nonlocal result
        tree = branch(*operands)
        if result is not None:
            return result.arrays(tree)  # type: ignore[no-any-return]
        result = Layout(tree, "the result of cond's branches")
        return list(result.first)

    def taken(branch: Function, mask: Tensor) -> list[Tensor] | None:
        nonlocal result
        is_first = result is None

        def run() -> list[Tensor]:
            nonlocal result
            result = None if is_first else result  # a staged branch may run more than once
            return only_where(mask, lambda: arrays(branch))

        if is_replayed():
            from . import staging

            return staging.when(any_element(mask), run, branch)
        return run() if any_element(mask) or not mask._value.whole.size else None

    yes, no = taken(if_true, pred), taken(if_false, ~pred)
    if yes is None or no is None:
        return result.built(yes or no)
    pairs = zip(yes, no, strict=True)
    return result.built([ops.where(pred, as_tensor(a, b.dtype), b) for a, b in pairs])


def _with_tensors(tree: Any) -> Any:
    """`tree` with a tensor for each array."""
    arrays = (np.ndarray, np.generic)
    if not any(isinstance(x, arrays) for x in trees.leaves(tree)):
        return tree
    return trees.map_leaves(lambda x: as_tensor(x) if isinstance(x, arrays) else x, tree)


def _truth(value: Any, what: str) -> Tensor:
    if value is None:
        raise TypeError(f"{what} is None; it must be true or false")
    truth = as_tensor(value)
    if truth.size != 1:
        raise ValueError(
            f"{what} must be one truth value, but it has shape {truth.shape}. Reduce it with "
            ".any() or .all(), or choose element by element with tn.where"
        )
    return apply(ops.reshape, as_tensor(truth, bool), ())


def _whole(name: str, value: Any) -> int:
    if not hasattr(value, "__index__") or operator.index(value) < 0:
        raise ValueError(f"{name} must be a whole number that is not negative, not {value!r}")
    return operator.index(value)


def _length(xs: list[Tensor], length: int | None) -> int:
    if not all(x.ndim for x in xs):
        raise ValueError("scan runs along the first axis of xs, but an array there has no axes")
    lengths = [len(x) for x in xs] + ([] if length is None else [_whole("length", length)])
    if len(set(lengths)) != 1:
        raise ValueError(
            f"scan's xs and length must agree, but they give {lengths}"
            if lengths
            else "scan needs xs or a length"
        )
    return lengths[0]
