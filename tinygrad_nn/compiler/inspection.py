"""A compiled program in words: its trace, its kernels and its LLVM IR."""

from __future__ import annotations

from collections import defaultdict
from itertools import count
from typing import Any

from ..transforms.trace import END, Step, Var
from ..transforms.trace import Loop as Turns
from .capture.recording import Interface
from .ir import (
    Call,
    Check,
    Draw,
    Gathering,
    Grow,
    Loop,
    Native,
    Parallel,
    Product,
    Repeat,
    Routine,
    Turn,
)
from .llvm.codegen import module_text, template_of
from .machine import Machine
from .runtime.program import kernels_in, plan


class Inspection:
    """Print it for `trace` and `kernels` together.

    `trace` lists the recorded ops, `kernels` what they were fused into, `numpy_ops` the names of
    the ops that run in NumPy, and `llvm` is the IR of the kernels.
    """

    def __init__(self, interface: Interface, machine: Machine, threads: int) -> None:
        statements = plan(interface.trace, machine, threads)
        numbers: dict[Any, int] = defaultdict(count().__next__)
        lines = []
        named: dict[int, list[str]] = {}
        for statement in statements:
            key = id(statement.plan if isinstance(statement, Repeat) else statement)
            names = named[key] = named.get(key) or [
                f"kernel{numbers[template_of(kernel)[0]]}" for kernel in kernels_in(statement)
            ]
            if isinstance(statement, Parallel):
                lines.append(f"{len(statement.runs)} threads at once:")
                places = (k for k, run in enumerate(statement.runs) for _ in run)
                each = zip(places, names, kernels_in(statement), strict=True)
                lines += [f"  thread {k}, {name}: {_describe(x)}" for k, name, x in each]
            else:
                lines.append(f"{'+'.join(dict.fromkeys(names)) or 'NumPy'}: {_describe(statement)}")
        self.trace = _listing(interface)
        self.kernels = "\n".join(lines)
        self.numpy_ops = [call.op.name for call in statements if isinstance(call, Call)]
        self.llvm = module_text(list(numbers), machine)

    def __repr__(self) -> str:
        return f"{self.trace}\n\n{self.kernels}"


def _listing(interface: Interface) -> str:
    numbers: dict[Var, int] = defaultdict(count().__next__)

    def name(argument: Any) -> str:
        if not isinstance(argument, Var):
            return str(argument)
        if argument.constant is None:
            return f"v{numbers[argument]}"
        return f"constant{list(argument.shape)}" if argument.shape else str(argument.constant)

    def typed(var: Var) -> str:
        return f"{name(var)}: {var.dtype}{list(var.shape)}"

    call_arrays = list(zip(interface.trace.call_arrays, interface.sources, strict=True))
    lines = [
        f"{typed(call_array.before)} = {source.about}"
        for call_array, source in call_arrays
        if call_array.before
    ]

    def add(steps: list[Step], indent: str) -> None:
        for op, arguments, out in steps:
            shown = (name(x) for x in arguments if x is not None and not isinstance(x, Turns))
            outs = ", ".join(map(typed, out.parts or [out]))
            lines.append(f"{indent}{outs} = {op.name}({', '.join(shown)})")
            if op is END:
                add(arguments[0].steps, indent + "    ")

    add(interface.trace.steps, "")
    lines += [
        f"{source.about} = {name(call_array.after)}"
        for call_array, source in call_arrays
        if call_array.after
    ]
    return "\n".join(lines)


def _describe(statement: Native | Call) -> str:
    if isinstance(statement, Call):
        return statement.op.name
    if isinstance(statement, Check | Draw | Grow):
        return type(statement).__name__.lower()
    if isinstance(statement, Routine):
        return f"{statement.name} in {list(statement.target.shape)}"
    if isinstance(statement, Repeat):
        return "a stretch that may recur"
    if isinstance(statement, Turn):
        return "start of a loop" if statement.is_first else "next turn"
    if isinstance(statement, Loop):
        names = [f"{'reduce ' * assign.reduces}{assign.function}" for assign in statement.assigns]
        return f"loop over {list(statement.shape)} of {', '.join(names)}"
    shape = list(statement.target.shape)
    if isinstance(statement, Product) and (tile := statement.tile):
        form = "dot products" if tile.is_dot else "vectors"
        panel = ", from a copied panel" if statement.has_panel else ""
        rows = ", on rows that it gathers" if isinstance(statement, Gathering) else ""
        rows += ", skipping zeros" * statement.skips + ", without dead units" * statement.sifts
        return f"product over {shape} in tiles of {tile.rows} × {tile.columns} {form}{panel}{rows}"
    return f"transposition of {shape}"
