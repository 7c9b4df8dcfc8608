"""Users' own ops."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from . import ops, trees
from .data import HiddenValueError, copy_in, read_only
from .interpreter import Interpreter
from .modes import current_mode
from .op import Array, Op, Rule
from .several import results_of
from .tensor import Tensor, apply, as_tensor, operand, wrap


def primitive(
    forward: Callable[..., Any], *rules: Rule | None, name: str | None = None
) -> Callable[..., Any]:
    """Declare an op from a NumPy function and one gradient rule per input.

        cube_root = tn.primitive(np.cbrt, lambda g, out, x: g / (3 * out**2))

    A rule `(g, out, *inputs)` returns the gradient for its input; None marks an input that has
    none. If the op broadcasts an input, the rule may return the shape of `out`. Rules written
    with operators and `np.*` functions that tensors support also give higher derivatives.
    Arguments after those that have rules are passed on as they are. If `forward` returns a tuple,
    so does the op, and its rules get tuples for `g` and `out`.
    """
    title = name or getattr(forward, "__name__", "primitive")
    if not callable(forward) or not rules or not all(r is None or callable(r) for r in rules):
        raise TypeError("primitive takes a forward function and then one rule (or None) per input")
    checked = [
        _checked(rule, k, title) if rule else _missing(k, title) for k, rule in enumerate(rules)
    ]
    op = Op(title, functools.partial(_forward, forward, title, len(rules)), *checked)

    def function(*args: Any) -> Any:
        if len(args) < len(rules):
            raise TypeError(f"{title} has rules for {len(rules)} inputs, but got {len(args)}")
        settings = [_kept(args[k], k, title) for k in range(len(rules), len(args))]
        out = apply(op, *map(operand, args[: len(rules)]), *settings)
        return tuple(results_of(out)) if type(out._value) is ops.Results else out

    function.__name__ = function.__qualname__ = title
    function.__doc__ = getattr(forward, "__doc__", None)
    return function


def _kept(setting: Any, position: int, title: str) -> Any:
    """An argument that has no rule, in a form that later writes to it do not reach."""
    if current_mode().recording and any(
        isinstance(leaf, Tensor) and leaf.requires_grad for leaf in trees.leaves(setting)
    ):
        _missing(position, title)()
    if isinstance(setting, np.ndarray):
        return as_tensor(setting)
    return copy.deepcopy(setting) if isinstance(setting, list | tuple | dict | set) else setting


def _forward(forward: Callable[..., Any], title: str, count: int, *inputs: Any) -> Array:
    out = _on_arrays(forward, title, *inputs, may_be_several=True)
    if type(out) is ops.Results or out.dtype.kind in "fc":
        return out
    # Integers or booleans could not carry the gradient that the rules expect.
    floats = [x for x in inputs[:count] if hasattr(x, "dtype") and x.dtype.kind in "fc"]
    return out.astype(np.result_type(*floats)) if floats else out


def _on_arrays(
    function: Callable[..., Any], title: str, *inputs: Any, may_be_several: bool = False
) -> Array:
    """Call a user's function so that it can neither change nor keep the engine's values."""
    out = function(*(_each(read_only, x) for x in inputs))
    if may_be_several and isinstance(out, tuple) and out:
        return ops.Results(copy_in(_one_array(part, title)) for part in out)
    return copy_in(_one_array(out, title))


def _each(change: Callable[[Any], Any], value: Any) -> Any:
    return tuple(map(change, value)) if type(value) is ops.Results else change(value)


def _own_handle(value: Any) -> Any:
    """So that a rule's `g *= 2` reaches nothing else."""
    return wrap(value._value, value._node) if isinstance(value, Tensor) else value


class _InRule(Interpreter):
    """A rule that takes a bare value from a tensor would lose its own derivative."""

    def reveal(self, tensor: Tensor, how: str) -> None:
        is_bare = how in (".data", ".item()", ".numpy()", ".tolist()")
        if is_bare and tensor.requires_grad and current_mode().recording:
            raise HiddenValueError(f"{how} would drop this tensor's gradient")
        super().reveal(tensor, how)


def _one_array(result: Any, title: str) -> Any:
    if result is None or isinstance(result, tuple):
        raise TypeError(f"{title} must return one array, not {type(result).__name__}")
    return result


def _missing(position: int, title: str) -> Rule:
    def refuse(*_: Any) -> Array:
        raise TypeError(
            f"input {position} of {title} needs a gradient but has no rule; .detach() it"
        )

    return refuse


def _checked(rule: Rule, position: int, title: str) -> Rule:
    about = f"the rule for input {position} of {title}"

    def refuse(*_: Any) -> Array:
        raise TypeError(
            f"{about} runs only on arrays, so {title} has no second derivative or jvp. Write the "
            "rule with operators and the NumPy functions that tensors support"
        )

    def on_tensors(args: tuple[Any, ...]) -> Array:
        try:
            given = [_each(_own_handle, arg) for arg in args]
            return _InRule().call(lambda: as_tensor(_one_array(rule(*given), about)))
        except Exception:  # a real fault shows again on arrays
            pass
        # Its value is still right. Only differentiating that value is an error.
        count = len(args[0]) if type(args[0]) is ops.Results else 0

        def on_arrays(*flat: Any) -> Array:
            if count:
                flat = (
                    ops.Results(flat[:count]),
                    ops.Results(flat[count : 2 * count]),
                    *flat[2 * count :],
                )
            return _on_arrays(rule, about, *flat)

        flat = (*args[0], *args[1], *args[2:]) if count else args
        return Op(f"{title} rule", on_arrays, refuse, variadic=True)(*flat)

    def checked(g: Array, out: Array, *inputs: Any) -> Array:
        seen, args = inputs[position], (g, out, *inputs)
        share = on_tensors(args) if isinstance(seen, Tensor) else _on_arrays(rule, about, *args)
        if share.shape != seen.shape and not _spreads(inputs, out, share.shape):
            raise ValueError(
                f"{about} returned shape {share.shape}, but that input has {seen.shape}"
            )
        outputs = out if type(out) is ops.Results else [out]
        if ops.is_complex(share) and not any(map(ops.is_complex, (seen, *outputs))):
            raise TypeError(f"{about} returned complex numbers for a real op; take their .real")
        return ops.unbroadcast(share, seen)

    return checked


def _spreads(inputs: tuple[Any, ...], out: Array, shape: ops.Shape) -> bool:
    """Whether `shape` is that of an output, and the one that the inputs broadcast to."""
    try:
        common = np.broadcast_shapes(*(getattr(x, "shape", ()) for x in inputs))
    except ValueError:
        return False
    return shape == common and shape in (out.shape if type(out) is ops.Results else [out.shape])
