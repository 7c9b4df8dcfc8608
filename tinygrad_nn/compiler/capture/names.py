"""What a piece of code can read, judging by the names in its bytecode."""

from __future__ import annotations

import dis
import functools
import re
import types
from typing import NamedTuple

# Code that names one of these can reach attributes that it does not name.
REFLECTIVE = frozenset(
    ("getattr", "setattr", "vars", "__dict__", "attrgetter", "methodcaller", "asdict", "astuple")
)
# The instructions that follow `getattr` in getattr(a.b, "name") and getattr(a.b, "name", default).
_BY_LITERAL = re.compile(
    r"(?:PUSH_NULL )?LOAD_(?:FAST(?:_BORROW)?|DEREF|GLOBAL) (?:LOAD_ATTR )*"
    r"(?=LOAD_CONST (?:LOAD_(?:CONST|SMALL_INT|COMMON_CONSTANT) )?(?:PRE)?CALL )"
)
_BY_GLOBAL = re.compile(r"LOAD_GLOBAL LOAD_(?:FAST|DEREF|GLOBAL|CONST)")
_LONGEST_MATCH = 12


class Names(NamedTuple):
    globals: set[str]
    imports: set[str]
    attributes: set[str]
    methods: set[str]  # these are called at once, so `opt.step()` cannot mean a count `run.step`
    searched: set[str]  # globals that are given to getattr, as in getattr(F, name)


@functools.lru_cache(4096)
def names_in(code: types.CodeType) -> Names:
    """The names that some code uses. Its own is among the methods, since it was found somewhere."""
    names = Names(set(), set(), set(), {code.co_name}, set())
    instructions = list(dis.get_instructions(code))
    for position, instruction in enumerate(instructions):
        if instruction.opcode not in dis.hasname:
            continue
        kind, name = instruction.opname, instruction.argval
        if kind == "IMPORT_NAME":
            names.imports.add(name)
        elif kind.endswith(("GLOBAL", "GLOBALS", "_NAME")):
            names.globals.add(name)
            following = instructions[position + 1 : position + _LONGEST_MATCH]
            if name == "getattr" and (literal := _literal_name(following)):
                names.attributes.update((literal, "hasattr"))
            elif name == "getattr" and _BY_GLOBAL.match(_spelled(following)):
                names.searched.add(following[0].argval)
            elif name in REFLECTIVE or name == "hasattr":
                names.attributes.add(name)
        elif kind == "LOAD_METHOD" or "NULL|self" in instruction.argrepr:
            (names.attributes if name in REFLECTIVE else names.methods).add(name)
        else:
            names.attributes.add(name)
    return names


def _spelled(instructions: list[dis.Instruction]) -> str:
    return "".join(f"{instruction.opname} " for instruction in instructions)


def _literal_name(arguments: list[dis.Instruction]) -> str | None:
    match = _BY_LITERAL.match(_spelled(arguments))
    return str(arguments[match[0].count(" ")].argval) if match else None


@functools.lru_cache(256)
def names_in_methods(kind: type) -> set[str]:
    """The names that the methods which a class itself defines use."""
    functions = (getattr(member, "fget", member) for member in vars(kind).values())
    codes = [f.__code__ for f in functions if isinstance(f, types.FunctionType)]
    return {name for code in codes for name in code.co_names} - REFLECTIVE
