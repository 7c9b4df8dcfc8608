"""What a piece of code reads, as paths such as `self.config["scale"]`, found in its bytecode.

A few instructions are understood. Any other lets go of all that is on the stack, which may then
end up anywhere. So an instruction that a later Python adds can cost precision, but not a guard.
"""

from __future__ import annotations

import dis
import enum
import functools
import inspect
import itertools
import sys
import types
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple


class Root(enum.Enum):
    GLOBAL = enum.auto()
    VARIABLE = enum.auto()  # a parameter or a free variable, whose value the frame shows at entry
    CONSTANT = enum.auto()
    COMPUTED = enum.auto()  # something new, or anything that some code has let go of
    NULL = enum.auto()  # the empty slot beside a function that is about to be called


class Path(NamedTuple):
    """A root and then steps: an attribute's name, or the path of a key."""

    root: Root
    name: Any = None  # or the constant itself
    steps: tuple[Any, ...] = ()

    def then(self, step: str | Path) -> Path:
        return self._replace(steps=(*self.steps, step))


class Read(NamedTuple):
    path: Path
    line: int
    lets_go: bool = False  # if not, and it is not called, only its identity matters
    arguments: tuple[Path, ...] | None = None  # set if it is called


COMPUTED, _NULL = Path(Root.COMPUTED), Path(Root.NULL)
_NULL_FIRST = sys.version_info < (3, 13)
_IGNORED = ("RESUME", "NOP", "EXTENDED_ARG", "PRECALL", "KW_NAMES", "MAKE_CELL", "COPY_FREE_VARS")
_LOADS = ("LOAD_FAST", "LOAD_FAST_CHECK", "LOAD_FAST_BORROW", "LOAD_DEREF", "LOAD_CLOSURE")
# These take their operands from the top of the stack, and leave one result.
_OPERATORS = ("BINARY_", "BUILD_", "UNARY_", "FORMAT_", "CONVERT_VALUE", "COMPARE_OP", "CONTAINS_")
_VARIABLE_OPCODES = {*dis.haslocal, *dis.hasfree}


class _Instruction(NamedTuple):
    kind: str
    value: Any
    original: dis.Instruction


def _instructions(code: types.CodeType) -> Iterator[_Instruction]:
    """The instructions, with pairs such as STORE_FAST_LOAD_FAST taken apart."""
    for each in dis.get_instructions(code):
        if each.is_jump_target:
            yield _Instruction("JOIN", None, each._replace(opcode=dis.opmap["NOP"]))
        if each.opcode in _VARIABLE_OPCODES and isinstance(each.argval, tuple):
            kinds = [word for word in each.opname.split("_") if word in ("LOAD", "STORE")]
            for kind, name in zip(kinds, each.argval, strict=True):
                yield _Instruction(f"{kind}_FAST", name, each)
        elif each.opname not in _IGNORED:
            is_subscript = each.opname == "BINARY_OP" and each.argrepr == "[]"
            yield _Instruction("BINARY_SUBSCR" if is_subscript else each.opname, each.argval, each)


class Reads:
    """`all` the reads of some code, the `variables` that they start from, and what it `stores`."""

    def __init__(self, code: types.CodeType) -> None:
        self.all: list[Read] = []
        self.stores: set[str] = set()  # attributes, globals and cells
        self.imports: set[str] = set()
        count = code.co_argcount + code.co_kwonlyargcount
        starred = (code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)).bit_count()
        self.starred = code.co_varnames[count : count + starred]
        self.variables = (*code.co_varnames[:count], *code.co_freevars)
        self._cells = {*code.co_cellvars, *code.co_freevars}
        self._stack: list[Path] = []
        self._line = code.co_firstlineno
        instructions = list(_instructions(code))
        self.catches = any(  # it has an `except` or a `finally`, and not only a `with`
            first.kind == "PUSH_EXC_INFO" and second.kind != "WITH_EXCEPT_START"
            for first, second in itertools.pairwise(instructions)
        )
        self._assignments = Counter(
            value
            for kind, value, original in instructions
            if original.opcode in _VARIABLE_OPCODES and not kind.startswith("LOAD")
        )
        self._paths = {name: Path(Root.VARIABLE, name) for name in self.variables}
        self._paths |= dict.fromkeys(self.starred, COMPUTED)
        for name in self.variables:
            if self._assignments[name]:
                self._read(self._paths[name], lets_go=True)
                self._paths[name] = COMPUTED
        if "__class__" in code.co_freevars and count:  # super() takes `self` without naming it
            self._read(Path(Root.VARIABLE, code.co_varnames[0]), lets_go=True)
        for kind, value, original in instructions:
            self._line = (original.positions and original.positions.lineno) or self._line
            if not (self._loads(kind, value, original) or self._uses(kind, value, original)):
                self._unknown(kind, value, original)

    def _read(self, path: Path, lets_go: bool = False, arguments: Any = None) -> None:
        if path.steps or path.root in (Root.GLOBAL, Root.VARIABLE) or arguments:
            self.all.append(Read(path, self._line, lets_go, arguments))

    def _pop(self, count: int) -> list[Path]:
        return [self._stack.pop() if self._stack else COMPUTED for _ in range(count)][::-1]

    def _push(self, path: Path, is_called: bool) -> None:
        self._stack += ([_NULL, path] if _NULL_FIRST else [path, _NULL]) if is_called else [path]

    def _loads(self, kind: str, value: Any, original: dis.Instruction) -> bool:
        if kind == "PUSH_NULL":
            self._stack.append(_NULL)
        elif kind in ("LOAD_CONST", "LOAD_SMALL_INT"):
            self._stack.append(Path(Root.CONSTANT, value))
        elif kind in _LOADS and value in self._cells and kind != "LOAD_DEREF":
            self._stack.append(COMPUTED)  # the cell itself, for a function whose own reads count
        elif kind in _LOADS:
            self._stack.append(self._paths.setdefault(value, COMPUTED))
        elif kind == "LOAD_GLOBAL":
            self._push(Path(Root.GLOBAL, value), _effect(original) == 2)
        elif kind in ("LOAD_ATTR", "LOAD_METHOD"):
            self._push(self._pop(1)[0].then(value), _effect(original) == 1)
        elif kind == "BINARY_SUBSCR":
            container, key = self._pop(2)
            self._read(key, lets_go=True)
            self._stack.append(container.then(key))
        else:
            return False
        return True

    def _uses(self, kind: str, value: Any, original: dis.Instruction) -> bool:
        if kind in ("CALL", "CALL_KW"):
            self._pop(kind == "CALL_KW")
            function, *arguments = (path for path in self._pop(value + 2) if path is not _NULL)
            self._read(function, arguments=tuple(arguments))
            self._stack.append(COMPUTED)
        elif kind == "STORE_ATTR":
            stored, owner = self._pop(2)
            self._read(stored, lets_go=True)
            self._read(owner.then(value))
            self.stores.add(value)
        elif kind == "STORE_FAST" and self._assignments[value] == 1 and value not in self._paths:
            (self._paths[value],) = self._pop(1)  # just another name for it
            self._read(self._paths[value])
        elif kind == "CONTAINS_OP":
            key, container = self._pop(2)
            self._read(container.then("__contains__"), arguments=(key,))
            self._stack.append(COMPUTED)
        elif kind == "IS_OP" or kind.startswith(_OPERATORS):
            for operand in self._pop(1 - _effect(original)):
                self._read(operand, lets_go=kind != "IS_OP")
            self._stack.append(COMPUTED)
        elif kind == "POP_TOP" or (kind.startswith("POP_JUMP") and kind.endswith("NONE")):
            self._read(self._pop(1)[0])
            self._let_go()
        else:
            return False
        return True

    def _unknown(self, kind: str, value: Any, original: dis.Instruction) -> None:
        paths = []
        if kind == "MATCH_CLASS":  # `case Config(first, scale=s)`
            paths = [COMPUTED.then(name) for name in self._pop(1)[0].name]
            paths += [COMPUTED.then("__match_args__")] * bool(value)
        elif kind == "IMPORT_NAME":
            self.imports.add(value)
        elif original.opcode in dis.hasname:
            is_attribute = kind.endswith(("ATTR", "FROM"))
            paths = [] if is_attribute else [Path(Root.GLOBAL, value)]
            paths += [] if kind.endswith("_GLOBAL") else [COMPUTED.then(value)]
        elif original.opcode in _VARIABLE_OPCODES:
            paths = [self._paths.setdefault(value, COMPUTED)]
        is_store = kind.startswith(("STORE", "DELETE"))
        if is_store and isinstance(value, str) and not kind.endswith("FAST"):
            self.stores.add(value)
        for path in paths:
            self._read(path, lets_go=not is_store)
        self._let_go()

    def _let_go(self) -> None:
        stack, self._stack = self._stack, []
        side = 1 if _NULL_FIRST else -1
        called = {position + side for position, path in enumerate(stack) if path is _NULL}
        for position, path in enumerate(stack):
            if position in called:
                self._read(path, arguments=(COMPUTED,))
            else:
                self._read(path, lets_go=True)


def _effect(instruction: dis.Instruction) -> int:
    return dis.stack_effect(instruction.opcode, instruction.arg)


reads_of = functools.lru_cache(4096)(Reads)
