"""A quicker way into a program that is called often: its guards and its call, as tables."""

from __future__ import annotations

import contextlib
import functools
import itertools
import re
import threading
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ...autograd.tensor import Tensor
from ..capture.guards import OF_THE_CALL
from ..capture.recording import Source
from ..cpython import HEAD, LIST_ITEMS, builtin, word
from .direct import WORDS_AT_ONCE, Checks, Table
from .entry import Entry
from .program import LOCK, canonical, is_overwritten
from .words import UnfixableError, Words, offset_of

_ANY_NUMBER = 2**32 - 1  # of references
_MODE_TEST = re.compile(r"mode\.recording is (True|False)|not mode\.transforming")
_PREPARE = """
def prepare(*args, **kwargs):
    try:
        if {tests}:
            return ({arrays})
    except Exception:
        pass
"""


class Seal:
    """A program's guards as they are met now. Where `is_intact()`, only `rest` need testing."""

    def __init__(self, entry: Entry, check: int) -> None:
        self._entry, self._words = entry, Words(entry.namespace)
        self._kept: list[Any] = [self._words, entry.program]
        self.rest = [x for x in entry.tests if OF_THE_CALL.search(x) or not self._words.take(x)]
        self._state: dict[int, tuple[int, int]] | None = None
        with contextlib.suppress(UnfixableError):
            self._cleared = self._cleared_gradients()
            self._state = self._state_moves()
        self._absent = self._rows([(id(mapping), id(name)) for mapping, name in self._words.absent])
        self.is_intact = builtin(check, _packed(Checks(self._word_rows({}), self._absent)))

    def _rows(self, rows: Iterable[Sequence[int]]) -> int:
        self._kept.append(array := np.array([*itertools.chain(*rows), 0], np.int64))
        return array.ctypes.data

    def _word_rows(self, first: dict[int, int]) -> int:
        rows = [*(first | self._words.expected).items()]
        return self._rows(rows + rows[:1] * (-len(rows) % WORDS_AT_ONCE))

    def _cleared_gradients(self) -> dict[int, int]:
        """The words which say that the call's writes are needless, as for an unused parameter."""
        owners = [write.removesuffix(".grad = None") for write in self._entry.writes]
        if any(owner not in self._entry.namespace for owner in owners):
            raise UnfixableError
        return {self._words.slot(self._entry.namespace[x], "grad"): id(None) for x in owners}

    def _state_moves(self) -> dict[int, tuple[int, int]]:
        """For each array that is no part of the call: where it is, and how many may hold it."""
        entry, moves = self._entry, {}
        for number, (owner, attribute, _) in enumerate(entry.sources):
            is_written = is_overwritten(entry.program.call_arrays[number])
            if owner in entry.namespace:
                place = self._words.slot(entry.namespace[owner], attribute)
                moves[number] = place, 1 if is_written else _ANY_NUMBER
            elif is_written:
                raise UnfixableError
        return moves

    def shortcut(self) -> tuple[Any, ...] | None:
        """What `direct.py` needs in order to make the whole call, if it can."""
        entry, program = self._entry, self._entry.program
        if self._state is None or not entry.is_one_native_call:
            return None
        self._kept.append(items := np.zeros(len(entry.sources) + 1, np.int64))
        places = [items.ctypes.data + 8 * number for number in range(len(entry.sources))]
        others = [number for number in range(len(places)) if number not in self._state]
        kind, number, has_node = 0, 0, entry.has_lost_graph
        is_simple = entry.result == "None"
        if entry.lone_result is not None:
            var = program.call_arrays[entry.lone_result].var
            if is_simple := not var.shape and var.dtype.kind == "f":
                self._kept.append(buffer := np.zeros(2, canonical(var.dtype))[0, ...])
                items[entry.lone_result], kind = id(buffer), id(var.dtype.type)
                number = buffer.ctypes.data
                others.remove(entry.lone_result)
        tests = [test for test in self.rest if not _MODE_TEST.fullmatch(test)]
        plain = self._plain_arguments(tests, others) if is_simple else None
        given, captured = plain or ([(k, id(np.ndarray), 0) for k in others], [])
        prepare = None if plain else self._prepare(tests, others)
        build = None if is_simple else self._build(others)
        table = Table(
            words=self._word_rows(_while_free() | self._cleared),
            absent=self._absent,
            recording=id("mode.recording is True" in entry.tests),
            prepare=0 if prepare is None else id(prepare),
            length=len(given),
            given=self._rows((places[k], *rest) for k, *rest in given),
            captured=self._rows([captured]),
            state=self._rows((places[k], *move) for k, move in self._state.items()),
            program=program._address,
            arrays=self._rows([[0] * (LIST_ITEMS // 8), [items.ctypes.data]]),
            build=0 if build is None else id(build),
            kind=kind,
            number=number,
            has_node=has_node,
        )
        return _packed(table), self._kept, prepare, build

    def _plain_arguments(self, tests: list[str], numbers: list[int]) -> Any:
        """If each argument is an array or a constant tensor: their rows, and what they may not be.

        Native code then makes the tests that are struck off here, and there may be no others.
        """
        namespace, sources = self._entry.namespace, self._entry.sources
        left = set(tests) - {f"len(args) == {len(numbers)}", "not kwargs"}
        by_place = {sources[number].owner: number for number in numbers}
        rows, captured = [], set()
        for place in (f"args[{k}]" for k in range(len(numbers))):
            found = _strike(left, rf"\(?type\({re.escape(place)}\) is (\w+)( or .*)?")
            if place not in by_place or len(found) != 1:
                return None
            kind, offset = namespace[found[0]], 0
            if kind is not np.ndarray:
                if not _is_constant_tensor(sources[by_place[place]], kind, left):
                    return None
                offset = offset_of(Tensor, "_value")
                _strike(left, rf"{re.escape(place)}(\._node is None| is not args\[\d+\])")
                for name in _strike(left, rf"id\({re.escape(place)}\) not in (\w+)"):
                    captured |= namespace[name]
            rows.append((by_place[place], id(kind), offset))
        _strike(left, r"(len\(\{(id\(args\[\d+\]\),? ?)+\}\)) == \d+")
        # An argument has no node, so it cannot be a tensor whose node is among the words.
        node = offset_of(Tensor, "_node")
        expected = self._words.expected
        possible = [key for key in captured if expected.get(key + node, id(None)) == id(None)]
        return None if left else (rows, possible)

    def _prepare(self, tests: list[str], numbers: list[int]) -> Any:
        entry, arrays = self._entry, []
        for number in numbers:
            (owner, attribute, _), var = (
                entry.sources[number],
                entry.program.call_arrays[number].var,
            )
            if owner is None and not var.shape:  # another thread's call must not share it
                arrays.append(f"empty((), {entry.name(canonical(var.dtype))})")
            elif not attribute and not var.shape:
                arrays.append(f"{entry.name(np.asarray)}({owner})")
            else:
                arrays.append(entry.arrays[number])
        listed = "".join(f"{array}, " for array in arrays)
        return entry.define(_PREPARE.format(tests=" and ".join(tests), arrays=listed))

    def _build(self, numbers: list[int]) -> Any:
        def given(match: re.Match[str]) -> str:
            return f"given[{numbers.index(int(match[1]))}]"

        result = re.sub(r"\barrays\[(\d+)\]", given, self._entry.result)
        return self._entry.define(f"def build(given, /, *args, **kwargs): return {result}")


def _strike(tests: set[str], pattern: str) -> list[str]:
    """Take out the tests that match a pattern, and give the first group of each."""
    matches = [match for test in tests if (match := re.fullmatch(pattern, test))]
    tests.difference_update(match[0] for match in matches)
    return [match[1] for match in matches]


def _is_constant_tensor(source: Source, kind: type, tests: set[str]) -> bool:
    is_plain = kind is Tensor and source.attribute == "_value"
    return is_plain and f"{source.owner}._node is None" in tests


def _packed(fields: Sequence[int]) -> bytes:
    return np.array(fields, np.int64).tobytes()


@functools.cache
def _while_free() -> dict[int, int]:
    """The words of the lock that tell whether any thread has it."""
    sample = threading.RLock()
    offsets = range(HEAD, type(sample).__basicsize__, 8)
    free = {offset: word(id(sample) + offset) for offset in offsets}
    with sample:
        return {id(LOCK) + k: value for k, value in free.items() if word(id(sample) + k) != value}
