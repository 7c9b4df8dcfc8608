"""Writing LLVM IR as text, with Python's operators. One `Value` serves every dtype and width."""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

DType: TypeAlias = np.dtype[Any]
Operand: TypeAlias = "Value | float"
BOOL, BYTE, INT32, INT64 = map(np.dtype, ("?", "u1", "i4", "i8"))

# The instruction for each kind of dtype: float, signed, unsigned, boolean.
_INSTRUCTIONS = {
    "+": ("fadd", "add", "add", "or"),
    "-": ("fsub", "sub", "sub", "xor"),
    "*": ("fmul", "mul", "mul", "and"),
    "/": ("fdiv", "sdiv", "udiv", ""),
    "%": ("frem", "srem", "urem", ""),
    ">>": ("", "ashr", "lshr", ""),
    "==": ("fcmp oeq", "icmp eq", "icmp eq", "icmp eq"),
    "!=": ("fcmp une", "icmp ne", "icmp ne", "icmp ne"),
    "<": ("fcmp olt", "icmp slt", "icmp ult", "icmp ult"),
    "<=": ("fcmp ole", "icmp sle", "icmp ule", "icmp ule"),
    ">": ("fcmp ogt", "icmp sgt", "icmp ugt", "icmp ugt"),
    ">=": ("fcmp oge", "icmp sge", "icmp uge", "icmp uge"),
}
_KINDS = "fiub"


@functools.cache
def type_name(dtype: DType, lanes: int) -> str:
    """LLVM's name for a scalar, if `lanes` is 1, or for a vector."""
    scalar = f"i{1 if dtype.kind == 'b' else dtype.itemsize * 8}"
    if dtype.kind == "f":
        scalar = "float" if dtype.itemsize == 4 else "double"
    return scalar if lanes == 1 else f"<{lanes} x {scalar}>"


def _operator(symbol: str, is_reflected: bool = False) -> Callable[[Value, Operand], Value]:
    names = _INSTRUCTIONS.get(symbol, (symbol,) * 4)
    is_comparison = "cmp" in names[0]

    def method(self: Value, other: Operand) -> Value:
        a, b = (self.like(other), self) if is_reflected else (self, self.like(other))
        text = f"{names[_KINDS.index(self.dtype.kind)]} {a.type} {a.name}, {b.name}"
        return self.code.pure(text, BOOL if is_comparison else self.dtype, self.lanes)

    return method


class Value:
    """A scalar or a vector in the generated code. `str` gives its type and its name."""

    __slots__ = ("code", "dtype", "lanes", "name", "type")

    def __init__(self, code: Builder, name: str, dtype: DType, lanes: int) -> None:
        self.code, self.name, self.dtype, self.lanes = code, name, dtype, lanes
        self.type = type_name(dtype, lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    @property
    def suffix(self) -> str:
        """The type as it appears in the names of intrinsics."""
        scalar = f"{'f' if self.dtype.kind == 'f' else 'i'}{self.dtype.itemsize * 8}"
        return scalar if self.lanes == 1 else f"v{self.lanes}{scalar}"

    def like(self, other: Operand) -> Value:
        """A Python number as a constant of this value's type."""
        return (
            other if isinstance(other, Value) else self.code.constant(other, self.dtype, self.lanes)
        )

    __add__, __radd__ = _operator("+"), _operator("+", True)
    __sub__, __rsub__ = _operator("-"), _operator("-", True)
    __mul__, __rmul__ = _operator("*"), _operator("*", True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", True)
    __mod__, __lshift__, __rshift__ = map(_operator, ("%", "shl", ">>"))
    __and__, __or__, __xor__ = map(_operator, ("and", "or", "xor"))
    __lt__, __le__, __gt__, __ge__ = map(_operator, ("<", "<=", ">", ">="))
    equals, differs = map(_operator, ("==", "!="))

    def __neg__(self) -> Value:
        return self.code.pure(f"fneg {self}", self.dtype, self.lanes) if self.is_float else 0 - self

    def __invert__(self) -> Value:
        return self ^ -1

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    def choose(self, a: Operand, b: Operand) -> Value:
        """`a` where this is true and `b` elsewhere. At least one of them is a `Value`."""
        model: Any = a if isinstance(a, Value) else b
        text = f"select {self}, {model.like(a)}, {model.like(b)}"
        return self.code.pure(text, model.dtype, model.lanes)

    def intrinsic(self, name: str, *others: Operand) -> Value:
        """Call `llvm.<name>` on this and other values of its type."""
        return self.call(f"llvm.{name}.{self.suffix}", *others)

    def call(self, function: str, *others: Operand) -> Value:
        """Call a function from values of this type to another."""
        arguments = [str(self.like(x)) for x in (self, *others)]
        text = self.code.call_text(self.type, function, arguments, [self.type] * len(arguments))
        return self.code.pure(text, self.dtype, self.lanes)

    def _converted(self, instruction: str, dtype: DType, lanes: int | None = None) -> Value:
        lanes = lanes or self.lanes
        return self.code.pure(f"{instruction} {self} to {type_name(dtype, lanes)}", dtype, lanes)

    def reinterpreted(self, kind: str) -> Value:
        """The same bits as a float ("f") or a signed integer ("i")."""
        return self._converted("bitcast", np.dtype(f"{kind}{self.dtype.itemsize}"))

    def as_bits(self) -> Value:
        """A vector of booleans as one integer, with the first in the lowest bit."""
        word = self.code.once(f"bitcast {self} to i{self.lanes}")
        return self.code.pure(f"zext i{self.lanes} {word} to i64", INT64, 1)

    def lowest_bit(self) -> Value:
        """The place of an integer's lowest 1. It must have one."""
        name, types = f"llvm.cttz.{self.suffix}", [self.type, "i1"]
        text = self.code.call_text(self.type, name, [str(self), "i1 true"], types)
        return self.code.pure(text, self.dtype, self.lanes)

    def as_pairs(self) -> Value:
        """Complex numbers as twice as many floats."""
        return self._converted("bitcast", np.finfo(self.dtype).dtype, 2 * self.lanes)

    def as_complex(self) -> Value:
        """The reverse."""
        return self._converted("bitcast", np.result_type(self.dtype, 1j), self.lanes // 2)

    def cast(self, dtype: DType) -> Value:
        """The nearest value of another dtype, as NumPy's `astype` gives it."""
        old, is_signed = self.dtype, self.dtype.kind == "i"
        is_wider = dtype.itemsize > old.itemsize or old == BOOL
        if type_name(dtype, 1) == type_name(old, 1):
            return Value(self.code, self.name, dtype, self.lanes)
        if dtype == BOOL:
            return self.differs(0)
        if dtype.kind == "f":
            between_floats = "fpext" if is_wider else "fptrunc"
            from_integer = "sitofp" if is_signed else "uitofp"
            return self._converted(between_floats if self.is_float else from_integer, dtype)
        if not self.is_float:
            return self._converted(
                ("sext" if is_signed else "zext") if is_wider else "trunc", dtype
            )
        # Out of range, the result is poison, which would undo the bounds checks that use it.
        whole = self._converted("fptoui" if dtype == np.uint64 else "fptosi", INT64)
        return self.code.pure(f"freeze {whole}", INT64, self.lanes).cast(dtype)

    def splat(self, lanes: int) -> Value:
        """A scalar in every lane."""
        if lanes == 1:
            return self
        text = f"insertelement {type_name(self.dtype, lanes)} poison, {self}, i32 0"
        first = self.code.pure(text, self.dtype, lanes)
        return first.shuffle(first, [0] * lanes)

    def shuffle(self, other: Value, picks: Sequence[int]) -> Value:
        """These lanes of this vector followed by `other`."""
        if len(picks) == 1:
            return self.code.pure(f"extractelement {self}, i32 {picks[0]}", self.dtype, 1)
        text = f"shufflevector {self}, {other}, {self.code.vector(picks, INT32)}"
        return self.code.pure(text, self.dtype, len(picks))

    def across(self, combine: Callable[[Value, Value], Value]) -> Value:
        """All the lanes folded into a scalar, by halves."""
        if self.lanes == 1:
            return self
        halves = range(self.lanes // 2), range(self.lanes // 2, self.lanes)
        return combine(*(self.shuffle(self, half) for half in halves)).across(combine)


class Builder:
    """The body of one function. Its control flow is `loop` and `only_if`."""

    def __init__(self) -> None:
        self.lines = ["start:"]
        self.declarations: set[str] = set()
        self._block = "start"
        self._known: dict[str, str] = {}

    def emit(self, text: str) -> str:
        """Add an instruction that has a result, and give that result's name."""
        self.lines.append(f"  %v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}"

    def once(self, text: str) -> str:
        """Add an instruction that depends on its operands alone, unless it is already there."""
        if text not in self._known:
            self._known[text] = self.emit(text)
        return self._known[text]

    def pure(self, text: str, dtype: DType, lanes: int) -> Value:
        return Value(self, self.once(text), dtype, lanes)

    def call_text(
        self, result: str, function: str, arguments: Sequence[str], types: Sequence[str]
    ) -> str:
        self.declarations.add(f"declare {result} @{function}({', '.join(types)})")
        return f"call {result} @{function}({', '.join(arguments)})"

    def constant(self, number: float, dtype: DType, lanes: int = 1) -> Value:
        text = str(int(number) & 1 if dtype == BOOL else int(number)) if dtype.kind != "f" else ""
        text = text or f"0x{struct.pack('>d', dtype.type(number)).hex()}"
        return Value(
            self, text if lanes == 1 else f"splat ({type_name(dtype, 1)} {text})", dtype, lanes
        )

    def vector(self, numbers: Sequence[int], dtype: DType) -> Value:
        """A constant vector of integers or booleans."""
        scalar = type_name(dtype, 1)
        text = f"<{', '.join(f'{scalar} {int(number)}' for number in numbers)}>"
        return Value(self, text, dtype, len(numbers))

    def loop(
        self, end: Operand, step: int, body: Callable[..., Sequence[Value]],
        carried: Sequence[Value],
    ) -> Sequence[Value]:  # fmt: skip
        """`for index in range(0, end, step): carried = body(index, carried)`, for `end` above 0."""
        if not isinstance(end, Value) and end <= step:
            return body(0, carried)
        return self._repeat(0, end, step, body, carried)

    def _repeat(
        self, start: Operand, end: Operand, step: int, body: Callable[..., Sequence[Value]],
        carried: Sequence[Value],
    ) -> Sequence[Value]:  # fmt: skip
        """A loop that takes at least one turn."""
        before, head = self._block, f"loop{len(self.lines)}"
        self.lines += [f"  br label %{head}", f"{head}:"]
        self._block, first = head, len(self.lines)
        starts = [self.constant(0, INT64).like(start), *carried]
        index, *current = [Value(self, self.emit(""), v.dtype, v.lanes) for v in starts]
        results = body(index, current)
        following = index + step
        is_left = following < end
        for line, (begun, later) in enumerate(zip(starts, (following, *results), strict=True)):
            entries = f"[{begun.name}, %{before}], [{later.name}, %{self._block}]"
            self.lines[first + line] += f"phi {begun.type} {entries}"
        self._block = f"after_{head}"
        self.lines += [f"  br {is_left}, label %{head}, label %{self._block}", f"{self._block}:"]
        return results

    def between(
        self, start: Operand, end: Operand, body: Callable[..., Sequence[Value]],
        carried: Sequence[Value],
    ) -> Sequence[Value]:  # fmt: skip
        """The same for `range(start, end)`, whose ends may be computed."""
        is_any = self.constant(0, INT64).like(start) < end
        return self.only_if(is_any, carried, lambda: self._repeat(start, end, 1, body, carried))

    def replaced_if(self, condition: Value, usual: Value, rare: Callable[[], Value]) -> Value:
        """`rare() if condition else usual`, where the code of `rare` is otherwise skipped."""
        return self.only_if(condition, [usual], lambda: [rare()])[0]

    def only_if(
        self, condition: Value | bool, usual: Sequence[Value], other: Callable[[], Sequence[Value]]
    ) -> Sequence[Value]:
        """`other() if condition else usual`."""
        if not isinstance(condition, Value):
            return other() if condition else usual
        before, known, head = self._block, self._known.copy(), f"if{len(self.lines)}"
        self.lines += [f"  br {condition}, label %{head}, label %after_{head}", f"{head}:"]
        self._block = head
        pairs, last = list(zip(usual, other(), strict=True)), self._block
        self.lines += [f"  br label %after_{head}", f"after_{head}:"]
        self._block, self._known = f"after_{head}", known
        texts = [f"phi {a.type} [{a.name}, %{before}], [{b.name}, %{last}]" for a, b in pairs]
        return [
            Value(self, self.emit(x), a.dtype, a.lanes) for x, a in zip(texts, usual, strict=True)
        ]
