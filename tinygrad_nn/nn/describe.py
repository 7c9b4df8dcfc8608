"""A module as text: its outline, and a table of its parameters."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping
from typing import Any, TypeAlias

from ..autograd.tensor import Tensor
from .parameter import is_parameter

Module: TypeAlias = Any  # `module.py` is built on this file


def heading(module: Module) -> str:
    """A module's class and settings, on one line."""
    return f"{type(module).__name__}({module.extra_repr()})"


def unusual(module: Module, usual: Mapping[str, object]) -> list[str]:
    """The module's settings that differ from the `usual` ones, as keyword arguments."""
    return [f"{k}={vars(module)[k]!r}" for k, value in usual.items() if vars(module)[k] != value]


def outline(module: Module, ancestors: tuple[int, ...] = ()) -> str:
    """A module with those inside it indented below."""
    if id(module) in ancestors:
        return f"{type(module).__name__}(...)"
    lines = [
        f"({name}): {outline(member, (*ancestors, id(module)))}"
        for name, member in module._members()
        if not isinstance(member, Tensor)
    ]
    if not lines:
        return heading(module)
    body = "\n".join(filter(None, [module.extra_repr(), *lines]))
    return f"{type(module).__name__}(\n{textwrap.indent(body, '  ')}\n)"


def table(model: Module) -> str:
    """One row per module. A tied parameter counts where it first appears."""
    rows = [("name", "module", "shapes", "parameters")]
    counted: set[Tensor] = set()
    for path, module in model.named_modules():
        shapes, count = [], 0
        for name, member in module._members():
            if isinstance(member, Tensor) and is_parameter(member):
                note = " tied" if member in counted else "" if member.requires_grad else " frozen"
                shapes.append(f"{name} {member.shape}{note}")
                count += 0 if member in counted else member.size
                counted.add(member)
        if len(shapes) > 6:
            shapes[5:] = [f"and {len(shapes) - 5} more"]
        if shapes or not module.children():
            rows.append((path, heading(module), ", ".join(shapes), f"{count:,}"))

    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join([*map(str.ljust, row[:-1], widths), row[-1].rjust(widths[-1])]) for row in rows
    ]
    total = sum(p.size for p in counted)
    trainable = sum(p.size for p in counted if p.requires_grad)
    rule = "-" * len(lines[0])
    footer = f"{total:,} parameters, {trainable:,} trainable"
    return _Text("\n".join([lines[0], rule, *lines[1:], rule, footer]))


class _Text(str):
    """A string that a notebook or a prompt shows as lines, without quotes and escapes."""

    def __repr__(self) -> str:
        return str(self)
