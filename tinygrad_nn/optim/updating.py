"""Large updates as kernels, which write over the optimizer's old state where nothing else has it.

New arrays for each step would nearly double the memory that passes through the caches. A step is
still all or nothing: a kernel that overwrites is only prepared, and runs once all are known.
"""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from operator import call
from typing import Any, TypeAlias

import numpy as np

from ..autograd.fast import large
from ..autograd.fast.registry import IS_ON
from ..autograd.ops import Array, astype
from ..autograd.tensor import Tensor
from ..nn.atomic import Change, set_all, uninterrupted

Fill: TypeAlias = Callable[[], int]  # native code that writes an update's results


def with_momentum(options: dict[str, Any], momentum: Any) -> dict[str, Any]:
    """Settings with another momentum, which for Adam is the first of the betas."""
    if "betas" in options:
        return options | {"betas": (momentum, options["betas"][1])}
    return options | {"momentum": momentum}


def unshared(state: dict[str, Tensor]) -> list[str]:
    """The names of the arrays that only their tensors can see."""
    return [name for name, tensor in state.items() if _is_alone(tensor)]


def _is_alone(tensor: Tensor) -> bool:
    is_array = type(tensor._value) is np.ndarray
    return is_array and sys.getrefcount(tensor._value) == 2 and _is_private(tensor._value)


def are_alone(cut: tuple[Sequence[Array], Array]) -> bool:
    """Whether a vector is seen only through its parts, and each part only by its tensor."""
    parts = cut[0]  # the counts include the cut's own reference, and that of the call
    if sys.getrefcount(cut[1]) != len(parts) + 2 or set(map(type, parts)) != {np.ndarray}:
        return False
    is_watched = any(map(weakref.getweakrefcount, parts))
    return max(map(sys.getrefcount, parts)) == 3 and _is_private(cut[1]) and not is_watched


def _is_private(array: Array) -> bool:
    return array.flags.owndata and array.flags.carray and not weakref.getweakrefcount(array)


def by_kernel(
    rule: Any, group: Any, given: list[Array], state: dict[str, Array], spent: list[str],
    fills: list[Fill],
) -> tuple[Array, dict[str, Array]] | None:  # fmt: skip
    """What a rule gives for p, g and lr, if it has a kernel. `spent` state waits for `fills`."""
    moving = [] if group.momentum is None else [astype(group.momentum._value, given[-1].dtype)]
    operands = [*state.values(), *given, *moving]
    settings = rule, tuple(group.options.items()), tuple(state)
    if not spent:
        found = large.in_one_pass(_on_operands, operands, settings)
    else:
        places = {k + 1: k for k, name in enumerate(state) if name in spent}
        found = IS_ON.get() and large.compiler.prepare(_on_operands, operands, settings, places)
        if found:
            found, fill = found
            fills.append(fill)
    return (found[0], dict(zip(state, found[1:], strict=True))) if found else None


def _on_operands(*given: Any) -> tuple[Array, ...]:
    *values, update, items, names = given
    state, options = dict(zip(names, values, strict=False)), dict(items)
    p, g, lr, *moving = values[len(names) :]
    value, new = update(p, g, state, lr, with_momentum(options, *moving) if moving else options)
    return value, *(state | new).values()


def commit(changes: list[Change], fills: list[Fill]) -> None:
    """Run the prepared kernels, and give each tensor its value: all of that, or none."""
    if fills:
        _fill_and_set(map(call, fills), changes)
    else:
        set_all(changes)


@uninterrupted
def _fill_and_set(running: Iterator[int], changes: list[Change]) -> None:
    has_failed = any(running)  # no Python runs in between, and a second try finds none left
    assert not has_failed
    set_all([(tensor, value if value.ndim else value[()]) for tensor, value in changes])
