"""Running an update rule over a group of parameters, with as few NumPy calls as can be.

On a small array, a call costs the same whatever the size. The library's own rules treat each
element on its own, so they give the same numbers if they run once on a bundle: many parameters,
joined into one vector. Any other parameter is a bundle of one.
"""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, pairwise
from operator import attrgetter, is_, itemgetter
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy import ndarray

from ..autograd.fast.tools import LARGE
from ..autograd.modes import current_mode
from ..autograd.ops import COMPLEX, Array, Shape, astype, from_parts
from ..autograd.tensor import Tensor
from ..nn.atomic import Change
from ..nn.checks import bare
from .updating import Fill, are_alone, by_kernel, unshared, with_momentum


class Group(Protocol):
    """What is needed here of a `ParamGroup`."""

    params: list[Tensor]
    states: list[dict[str, Tensor]]
    rate: Tensor
    momentum: Tensor | None
    options: dict[str, Any]


Update: TypeAlias = Callable[..., tuple[Array, dict[str, Array]]]
_Member: TypeAlias = tuple[Tensor, Array, dict[str, Tensor]]  # a parameter, its gradient, its state
# The parts that vectors were cut into, each list with its vector, by the id of the first part.
_Cut: TypeAlias = dict[int, tuple[Sequence[Array], Array]]
_Update = TypeVar("_Update", bound=Update)

_BEYOND_DESCENT = ("maximize", "weight_decay")
_MOST_JOINED = 2**15  # elements; copying a longer gradient takes as long as a call of its own
_LONGEST = 2**18  # about, for a vector: any one part that is no longer trained keeps it all alive
BY_ELEMENT: set[Update] = set()
# By the id of a group, since they are no part of its state. What is unchanged need not be joined.
_last_cuts: dict[int, _Cut] = {}
_value_of, _shape_of = attrgetter("_value"), attrgetter("shape")


def by_element(update: _Update) -> _Update:
    """Mark a rule that may be given several parameters at once. An override is not marked."""
    BY_ELEMENT.add(update)
    return update


def changes_in(group: Group, update: Update, fills: list[Fill]) -> list[Change]:
    """The next values of a group's parameters, and of their state, once `fills` have run."""
    is_watched = current_mode().interpreter is not None
    is_ours = not is_watched and update in BY_ELEMENT
    if len(group.params) != len(group.states):
        raise ValueError("a group's list of parameters has been edited; use add_param_group")
    if is_ours and not any(group.states) and not any(map(group.options.get, _BEYOND_DESCENT)):
        return _descent(group)
    rate = group.rate.detach() if is_watched else group.rate._value
    cast: Any = np.asarray if is_ours else astype  # an array is quicker, but can be written to
    changes, dtype, options = [], None, group.options
    last: _Cut = _last_cuts.get(id(group), {}) if is_ours else {}
    cut: _Cut = {}
    for members in _members(group, is_watched, may_join=is_ours):
        spent = _spent(members, last) if is_ours else []
        p, g, state = _joined(members, last)
        if g.dtype is not dtype:
            dtype, rule, real = g.dtype, update, g.dtype
            if dtype.kind == "c":
                rule, real = functools.partial(_on_parts, update), np.finfo(dtype).dtype
            lr = cast(rate, real)
            if group.momentum is not None:
                options = with_momentum(options, astype(bare(group.momentum), real))
        is_large = is_ours and g.size >= LARGE
        found = by_kernel(rule, group, [p, g, lr], state, spent, fills) if is_large else None
        value, new = found or rule(p, g, state, lr, options)
        _check_alike(p, value)
        for name in new:
            _check_alike(state[name], new[name])
        changes += _parted(members, value, new, last, cut)
    if cut or last:
        if id(group) not in _last_cuts:
            weakref.finalize(group, _last_cuts.pop, id(group), None)
        _last_cuts[id(group)] = cut
    return changes


def _descent(group: Group) -> list[Change]:
    """The quick form of SGD with no options. It makes fewer calls than joining would."""
    changes, dtype = [], None
    for p in group.params:
        if (node := p._node) is not None and (g := node.grad) is not None:
            if type(g) is not ndarray and isinstance(g, Tensor):
                g = g._value
            if g.dtype is not dtype:
                dtype = g.dtype
                lr = np.asarray(group.rate._value, g.real.dtype if dtype in COMPLEX else dtype)
            changes.append((p, p._value - g * lr))
    return changes


def _spent(members: list[_Member], last: _Cut) -> list[str]:
    """The names of the large state that nothing else can see, and so may be overwritten."""
    p, g, state = members[0]
    if len(members) == 1:
        return unshared(state) if g.size > _MOST_JOINED else []
    if (cut := last.get(id(p._value))) is None or cut[1].size < LARGE:
        return []
    return [name for name, x in state.items() if (cut := last.get(id(x._value))) and are_alone(cut)]


def _on_parts(
    update: Update, p: Array, g: Array, state: dict[str, Array], *settings: Any
) -> tuple[Array, dict[str, Array]]:
    """A rule takes real and imaginary parts as separate numbers, along a last axis of length 2."""

    def apart(z: Array) -> Array:
        return np.stack([z.real, z.imag], -1) if z.dtype.kind == "c" else z

    def together(pairs: Array) -> Array:
        return from_parts(pairs[..., 0], pairs[..., 1]) if pairs.shape else pairs

    value, new = update(apart(p), apart(g), {k: apart(v) for k, v in state.items()}, *settings)
    return together(value), {name: together(pairs) for name, pairs in new.items()}


def _members(group: Group, is_watched: bool, may_join: bool) -> Iterable[list[_Member]]:
    """The parameters that have a gradient, bundle by bundle."""
    alike: dict[Any, list[_Member]] = {}
    total = 0
    for p, state in zip(group.params, group.states):  # noqa: B905 (strict is slow)
        # As `bare(p.grad)` and `bare(p)`, with no calls for each parameter.
        g = p.grad if is_watched else None if p._node is None else p._node.grad
        if g is None:
            continue
        if type(g) is not ndarray and isinstance(g, Tensor):
            g = g.detach() if is_watched else g._value
        key: Any = p
        if may_join and g.size <= _MOST_JOINED:
            total += g.size
            key = g.dtype, total // _LONGEST, "step" in state and float(state["step"]._value)
        alike.setdefault(key, []).append((p, g, state))
    return alike.values()


def _joined(members: list[_Member], cut: _Cut) -> tuple[Array, Array, dict[str, Array]]:
    """The value, the gradient and the state that a rule takes."""
    if len(members) == 1:
        p, g, state = members[0]
        return bare(p), g, {name: bare(tensor) for name, tensor in state.items()}
    params, gradients, states = zip(*members)  # noqa: B905
    old = {
        name: first._value if name == "step" else _join(map(itemgetter(name), states), cut)
        for name, first in states[0].items()
    }
    return _join(params, cut), np.concatenate(gradients, None), old


def _join(tensors: Iterable[Tensor], cut: _Cut) -> Array:
    arrays = list(map(_value_of, tensors))
    parts, vector = cut.get(id(arrays[0]), ((), None))
    is_same = len(parts) == len(arrays) and all(map(is_, parts, arrays))
    return vector if is_same else np.concatenate(arrays, None)


def _parted(
    members: list[_Member], value: Array, new: dict[str, Array], last: _Cut, cut: _Cut
) -> list[Change]:
    if len(members) == 1:
        p, _, state = members[0]
        return [(p, value), *[(state[name], new[name]) for name in new]]
    params, gradients, states = zip(*members)  # noqa: B905
    places = _places(tuple(map(_shape_of, gradients)))
    changes: list[Change] = []
    for name, vector in ((None, value), *new.items()):
        if name == "step":
            parts = [vector] * len(members)
        elif name and (old := last.get(key := id(states[0][name]._value))) and old[1] is vector:
            cut[key] = old  # it is overwritten, so its parts stay
            continue
        else:
            parts = [vector[at].reshape(shape) if shape else vector[at] for at, shape in places]
            cut[id(parts[0])] = parts, vector
        changes += zip(params if name is None else map(itemgetter(name), states), parts)  # noqa: B905
    return changes


@functools.lru_cache(64)
def _places(shapes: tuple[Shape, ...]) -> list[tuple[slice | int, Shape]]:
    """Where each array lies in a vector, with its shape if it has to be given that."""
    ends = accumulate(map(math.prod, shapes), initial=0)
    return [
        (slice(start, end) if shape else start, shape if len(shape) > 1 else ())
        for (start, end), shape in zip(pairwise(ends), shapes, strict=True)
    ]


def _check_alike(old: Array, new: Array) -> None:
    if new.dtype != old.dtype or new.shape != old.shape:
        raise ValueError(
            f"the update turns {old.dtype} {old.shape} into {new.dtype} {new.shape}. If the model "
            "was converted, make a new optimizer"
        )
