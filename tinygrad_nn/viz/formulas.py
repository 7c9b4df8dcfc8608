"""How an op and its derivatives are written down. The numbers always come from the engine."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..autograd import ops
from ..autograd.graph import Node
from ..autograd.ops.windows import Window
from .text import number, printable, term

_MOST_OPERANDS = 5

# Ops that are not written as calls. {0}, {1} and {2} are the inputs.
FORMS = {
    "add": "{0} + {1}",
    "subtract": "{0} − {1}",
    "multiply": "{0} × {1}",
    "multiply_add": "{0} × {1} + {2}",
    "divide": "{0} / {1}",
    "power": "{0} ** {1}",
    "mod": "{0} % {1}",
    "floor_divide": "{0} // {1}",
    "matmul": "{0} @ {1}",
    "negative": "−{0}",
    "squared_error": "{2} × Σ({0} − {1})²",
}

# The derivative of the output, {out}, with respect to each input. A test holds them to the rules.
SLOPES: dict[str, tuple[str, ...]] = {
    "add": ("1", "1"),
    "subtract": ("1", "(−1)"),
    "multiply": ("{1}", "{0}"),
    "divide": ("(1 / {1})", "(−{0} / {1}²)"),
    "power": ("{1} × {0} ** ({1} − 1)", "{out} × log({0})"),
    "negative": ("(−1)",),
    "identity": ("1",),
    "abs": ("sign({0})",),
    "sqrt": ("1 / (2 × {out})",),
    "exp": ("{out}",),
    "log": ("(1 / {0})",),
    "sin": ("cos({0})",),
    "cos": ("(−sin({0}))",),
    "tanh": ("(1 − {out}²)",),
    "sigmoid": ("{out} × (1 − {out})",),
    "relu": ("({0} > 0)",),
    "softplus": ("sigmoid({0})",),
    "logistic_loss": ("(sigmoid({0}) − {1})", "(−{0})"),
    "squared_error": ("2 × {2} × ({0} − {1})", "2 × {2} × ({1} − {0})"),
}

# For ops on whole arrays, the share of the gradient {g} that goes to the first input.
SHARES = {
    "sum": '{g} "copied to each element of its sum"',
    "mean": '{g} "shared equally within its mean"',
    "max": '{g} "at the largest element, else 0"',
    "min": '{g} "at the smallest element, else 0"',
    "max_pool": '{g} "at the largest of each window, else 0"',
    "getitem": '{g} "at the picked elements, else 0"',
    "reshape": '{g} "in the shape of " {0}',
    "transpose": '{g} "with its axes put back"',
    "broadcast_to": '{g} "summed over the copies"',
    "softmax": "{out} ⊙ ({g} − Σ({g} ⊙ {out}))",
    "log_softmax": "{g} − exp({out}) × Σ{g}",
    "cross_entropy": '{g} × (softmax({0}) − "one_hot"({1})) "row by row"',
}


def built_in(node: Node) -> str | None:
    """The op's name, unless it is a user's op, which may be called anything."""
    return node.op.name if node.op.is_built_in else None


def setting(value: Any) -> str:
    """An input that has no box of its own, in the same words on every run."""
    if value is ops.NO_BIAS:
        return "0"
    if isinstance(value, slice):
        parts = (value.start, value.stop) + (() if value.step is None else (value.step,))
        return ":".join("" if part is None else str(part) for part in parts)
    if isinstance(value, float | complex | np.number | np.bool_ | np.ndarray):
        return "…" if np.ndim(value) else number(value)
    if isinstance(value, tuple | list):
        return printable(f"({', '.join(map(setting, value[:12]))}{',' * (len(value) == 1)})", 30)
    if value is None or isinstance(value, int | str | np.dtype):
        return printable(repr(value) if isinstance(value, str) else value, 30)
    if value is Ellipsis:
        return "..."
    return printable(getattr(value, "__name__", type(value).__name__), 30)


def filled(form: str, operands: Sequence[str], out: str = "") -> str:
    """`form` with the text of its inputs and its output put in."""
    return form.format(*map(term, operands), out=term(out))


def expression(node: Node, operands: Sequence[str]) -> str:
    """The op applied to `operands`, the text for each of its inputs."""
    name = built_in(node)
    if name == "identity":
        return operands[0]
    if name in FORMS:
        return filled(FORMS[name], operands)
    if name == "getitem":
        return f"{term(operands[0])}[{', '.join(operands[1:])}]"
    if name == "setitem":
        return f"{operands[0]} with [{', '.join(operands[2:])}] = {operands[1]}"
    if name == "scatter" and _is_padding(node):
        return f"pad({operands[2]})"
    arguments = _arguments(node, name, list(operands))
    if len(arguments) > _MOST_OPERANDS:
        arguments[_MOST_OPERANDS - 2 : -1] = [f"… {len(arguments) - _MOST_OPERANDS + 1:,} more"]
    return f"{printable(node.op.name)}({', '.join(arguments)})"


def _is_padding(node: Node) -> bool:
    """Whether a scatter puts one block among zeros."""
    index = node.inputs[3:]
    return len(node.inputs[1]) == 1 and all(isinstance(i, slice) and not i.step for i in index)


def _arguments(node: Node, name: str | None, operands: list[str]) -> list[str]:
    """The data, and then the settings that say something, by name."""
    if name == "concatenate":
        return [*operands[2:], f"axis={operands[0]}"]
    if name == "scatter":
        return [operands[2 + start] for start in node.inputs[1]]
    if name is None or node.op.variadic or len(operands) == len(node.op.rules):
        return operands
    arguments = operands[: len(node.op.rules)]
    keywords = inspect.signature(node.op.definition).parameters
    for keyword, value, text in list(zip(keywords, node.inputs, operands, strict=False))[
        len(arguments) :
    ]:
        if keyword == "axes" and node.op is not ops.transpose:
            if len(value) < np.ndim(node.inputs[0]):
                arguments.append(f"axis={value[0] if len(value) == 1 else text}")
        elif isinstance(value, Window):
            sizes = {"kernel": value.kernel, "stride": value.stride, "dilation": value.dilation}
            arguments += [f"{key}={a}×{b}" for key, (a, b) in sizes.items() if (a, b) != (1, 1)]
        elif value is not False:
            arguments.append(f"{keyword}={text}")
    return arguments
