"""A trace as machine code, with its memory, and the table that the runtime follows."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from itertools import accumulate, chain, islice
from typing import Any

import numpy as np

from ...autograd import ops
from ...transforms.trace import CallArray, Trace, all_steps
from ..capture.tracer import DRAWS
from ..errors import JitError, refusal
from ..ir import Call, Grow, Native, Parallel, Plan, Repeat, Statement, Turn, slots_in, with_turns
from ..llvm.codegen import MachineCode, Template, machine_code, template_of
from ..locks import fork_safe_lock
from ..lower import lower
from ..machine import Machine
from ..passes.fuse import fuse
from ..passes.gathering import gather
from ..passes.memory import allocate
from ..passes.parting import parted
from ..passes.split import cycles, split
from ..passes.tiling import tile
from ..views import View
from .native import HEADER, OVERWRITTEN, READ, REPEATS_DONE, runtime
from .tapes import Tapes
from .threads import pool, pool_library

_RECORD_CYCLES = 20
# Programs share scratch memory, and tracing borrows shared tensors, so there is one lock for all.
LOCK = fork_safe_lock()


def plan(trace: Trace, machine: Machine, threads: int) -> list[Statement]:
    """Every pass, from a trace to statements that are ready for code."""
    statements = split(fuse(lower(trace, machine)), machine, threads)

    return gather(tile(parted(statements), machine))


def kernels_in(statement: Statement) -> tuple[Native, ...]:
    if isinstance(statement, Call):
        return ()
    if isinstance(statement, Repeat):
        return tuple(statement.plan.statements)
    return tuple(chain(*statement.runs)) if isinstance(statement, Parallel) else (statement,)


def is_overwritten(call_array: CallArray) -> bool:
    return call_array.is_state and call_array.after is not None


class Program:
    """`run(arrays)` returns 0 when done. `native.py` gives the meaning of any other status."""

    def __init__(self, trace: Trace, machine: Machine, threads: int) -> None:
        self.call_arrays = trace.call_arrays
        statements = plan(trace, machine, threads)
        if any(isinstance(statement, Parallel) for statement in statements):
            pool_library()  # while the kernels are being written, another core is free
        distinct = {id(s.plan if isinstance(s, Repeat) else s): s for s in statements}
        templates = {key: list(map(template_of, kernels_in(s))) for key, s in distinct.items()}
        self._code = machine_code((x for each in templates.values() for x, _ in each), machine)
        # A user's op may call another compiled function, in the middle of this one.
        is_private = any(isinstance(s, Call) and not s.op.is_built_in for s in statements)
        self._memory = allocate(statements, is_private)
        self._addresses = {b: array.ctypes.data for b, array in self._memory.items()}
        self._results = ops.Results()  # of the latest op that had several
        self._calls: dict[int, tuple[ops.Op, list[Any], Any]] = {}
        self._grows: dict[int, tuple[Grow, Any, int]] = {}  # with its count of rows, and the next
        self._jumps: dict[int, int] = {}

        slots = max([len(self.call_arrays), *(slot + 1 for slot in slots_in(statements))])
        usage = {False: READ, True: OVERWRITTEN}
        kinds = [(x.var.shape, x.var.dtype, usage[is_overwritten(x)]) for x in self.call_arrays]
        words = header(kinds, slots)
        self._add_records(words, statements, templates, machine)
        self._table = np.array([*words, 0, 0], np.int64)
        self._address = self._table.ctypes.data
        self.run = runtime().bound_to(self._table)
        self.progress = self._table.data[REPEATS_DONE:]  # its first word counts the repeats done
        kept = [a for b, a in self._memory.items() if is_private or b.constant is not None]
        blocks = [a.base if isinstance(a.base, np.ndarray) else a for a in (self._table, *kept)]
        # The bytes that it keeps alive, less shared scratch memory, by the id of what has them.
        self.sizes = {id(block): block.nbytes for block in blocks}
        self.sizes |= {id(code.library): code.library.size for code in self._code.values()}
        self.tapes = Tapes(self._table[HEADER + 1 :])
        self.has_calls, self.has_loops = bool(self._calls or self._grows), bool(self._jumps)
        self.draws = [step for step in all_steps(trace.steps) if step.op in DRAWS]

    def _add_records(
        self, words: list[int], statements: list[Statement], templates: Any, machine: Machine
    ) -> None:
        loops: list[list[int]] = []  # for each that is open: its first record, its body, its cycles
        patterns = functools.cache(lambda plan: self._pattern(plan, templates[id(plan)]))
        for statement in statements:
            if isinstance(statement, Repeat):
                words += self._repeated(patterns(statement.plan), statement.operands)
                continue
            kernels = templates[id(statement)]
            position, records = len(words), [self._record(*kernel) for kernel in kernels]
            if isinstance(statement, Call):
                self._calls[position] = self._prepared(statement)
                records = [[0, 2]]
            if isinstance(statement, Parallel):
                each = iter(records)
                words += shared([_piece(run, [*islice(each, len(run))]) for run in statement.runs])
            else:
                words += records[0]
            if loops:
                parts = (
                    statement.runs[0] if isinstance(statement, Parallel) else kernels_in(statement)
                )
                spent = sum(cycles(x, machine) * turns for x, turns in with_turns(parts))
                loops[-1][2] += _RECORD_CYCLES + int(spent)
            if isinstance(statement, Grow):
                (rows,) = statement.operands
                self._grows[position] = statement, rows.on(self._memory[rows.buffer]), len(words)
            elif isinstance(statement, Turn):
                words[position + 1] += 2
                words += [0, _RECORD_CYCLES]
                if statement.is_first:
                    loops.append([position, len(words), 0])
                else:
                    first, body, words[-1] = loops.pop()
                    self._jumps[first] = words[body - 2] = len(words)
                    self._jumps[position] = words[-2] = body

    def _record(self, template: Template, operands: list[View]) -> list[int]:
        words: list[int] = []
        for buffer, _, _, offset in operands:
            start = offset * buffer.dtype.itemsize
            if buffer.call_array is None:
                words.append(self._addresses[buffer] + start)
            else:
                words += [buffer.call_array + 1, start]
        return record_of(self._code[template], *words)

    def _pattern(self, plan: Plan, kernels: list[tuple[Template, list[View]]]) -> Any:
        """A plan's records: a fixed part of each word, and which of an operand's words to add."""
        words: list[tuple[int, int]] = []
        for template, operands in kernels:
            record = []
            for buffer, _, _, offset in operands:
                number, start = plan.places.get(buffer, (-1, 0))
                start = (start + offset) * buffer.dtype.itemsize + self._addresses.get(buffer, 0)
                record += [(0, 2 * number + 2)] * (buffer.call_array is not None)
                record.append((start, 2 * number + 3))
            words += [(self._code[template].address, 0), (2 + len(record), 0), *record]
        return np.array(words, np.int64).reshape(-1, 2).T

    def _repeated(self, pattern: Any, operands: Sequence[View]) -> list[int]:
        words, addresses = [0, 0], self._addresses
        for buffer, _, _, offset in operands:
            start = offset * buffer.dtype.itemsize
            is_ours = buffer.call_array is None
            words += (0, addresses[buffer] + start) if is_ours else (buffer.call_array + 1, start)  # type: ignore[operator]
        return (pattern[0] + np.array(words)[pattern[1]]).tolist()  # type: ignore[no-any-return]

    def _prepared(self, call: Call) -> tuple[ops.Op, list[Any], Any]:
        arrays = (view.on(self._memory[view.buffer]) for view in (*call.operands, call.target))
        return call.op, [next(arrays) if x is View else x for x in call.arguments], next(arrays)

    def resume(self, arrays: list[Any], position: int, repeats: int) -> int:
        """Run from a position in the table, where 0 is the start, and then `repeats` - 1 times."""
        return runtime().execute(self._address, arrays, position, repeats)  # type: ignore[no-any-return]

    @property
    def repeats_done(self) -> int:
        return self.progress[0]

    def serve(self, position: int) -> int | None:
        """Do what the program stopped for, and say where to resume. None on a failure."""
        if position in self._grows:
            request, rows, following = self._grows[position]
            self.tapes.grow(request, int(rows[0]))
            return following
        return self._call_numpy(position) if position in self._calls else self._jumps.get(position)

    def _call_numpy(self, position: int) -> int | None:
        op, arguments, target = self._calls[position]
        if not op.is_built_in:  # a user's function may keep what it is given
            arguments = [x.copy()[()] if isinstance(x, np.ndarray) else x for x in arguments]
        try:
            value = self._results[arguments[0]] if op is ops.result else op.forward(*arguments)
        except Exception:  # it is raised again in Python, where the function may catch it
            return None
        if type(value) is ops.Results:
            self._results, value = value, value[0]
        if value.shape != target.shape or value.dtype != target.dtype:
            if op.is_built_in:  # eig and sqrtm are real or complex, as the matrix has it
                return None
            what = (
                f"{op.name}, whose result was {target.dtype} {target.shape} and is now "
                f"{value.dtype} {value.shape}"
            )
            raise JitError(refusal(what, "Its shape and dtype may not depend on values"))
        target[...] = value
        return position + 2


@functools.cache
def canonical(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The one object, of all that equal this dtype, which the runtime looks for."""
    return np.dtype(dtype.name)


def header(arrays: Sequence[tuple[ops.Shape, np.dtype[Any], int]], slots: int) -> list[int]:
    """A table up to its first record, given each call array and how it is used."""
    words = [len(arrays), 0, 0, HEADER + 1 + slots, 0, *[0] * slots]
    for shape, dtype, usage in arrays:
        words += [id(canonical(dtype)), usage, len(shape), *shape]
    words[1] = len(words)
    return words


def record_of(code: MachineCode, *words: int) -> list[int]:
    """The record that runs a kernel on these words."""
    return [code.address, 2 + len(words), *words]


def _piece(run: Sequence[Native], records: list[list[int]]) -> list[int]:
    """One thread's records. Those of a loop's two ends get a last word: how far they jump."""
    if not isinstance(run[0], Turn):
        return [*chain(*records)]
    first, last = (
        [kernel, length + 1, *rest] for kernel, length, *rest in (records[0], records[-1])
    )
    body = [*chain(*records[1:-1])]
    return [*first, first[1] + len(body) + last[1], *body, *last, -len(body)]


def shared(pieces: list[list[int]]) -> list[int]:
    """One record for some runs of records, which threads can do at the same time."""
    pool().grow(len(pieces))
    records = [[*piece, 0] for piece in pieces]
    starts = list(accumulate([3 + len(records), *map(len, records)]))
    # Pieces are claimed from the end, and the caller, who is first, should get the first.
    return [pool().share, starts[-1], len(records), *starts[-2::-1], *chain(*records)]
