"""The compiler's language: statements that read and write strided views of buffers.

All the views of one statement have the same shape, which is the space that it loops over. A
stride of 0 repeats an operand along an axis, and in a target it adds up along that axis.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from ..autograd.ops import Op, Shape
from .views import Buffer, View, collapsed

PUTS = ("put", "put_add")
_USUAL_TURNS = 16


class Assign(NamedTuple):
    """target = function(*operands), element by element. The last axis is the vector axis.

    If it `reduces`, the function folds the only operand along the target's repeated axes.
    "take" reads (base, offsets), and "put" and "put_add" write (values, offsets), at an address
    moved by the offset.
    """

    function: str
    target: View
    operands: tuple[View, ...]
    reduces: bool = False


class Loop(NamedTuple):
    """Assignments that are fused: each element goes through all of them in registers."""

    assigns: tuple[Assign, ...]

    @property
    def shape(self) -> Shape:
        return self.assigns[0].target.shape


class Tile(NamedTuple):
    """The block of a product's target that is held in registers.

    A tiled product's axes are (*outer, columns, rows, *summed). The first operand varies along
    the rows and the second along the columns. Vectors run along the columns, or in the dot form
    along the last summed axis.
    """

    rows: int
    columns: int
    lanes: int
    is_dot: bool
    outer: int = 0
    terms: int = 0  # in each panel, if the product skips zeros

    @property
    def width(self) -> int:
        """Its columns, in elements."""
        return self.columns * (1 if self.is_dot else self.lanes)


class Product(NamedTuple):
    """target = Σ left · right, for matrix products and convolutions.

    Once tiled it may have a third operand, the panel: room for a dense copy of the part of `right`
    that one column of tiles reads. With a `density` below 1, which is a guess at the share of
    `left` that is not 0, it skips the rest. One that `sifts` leaves out each term for which all of
    `right` is 0.
    """

    target: View
    operands: tuple[View, ...]
    accumulates: bool = False
    tile: Tile | None = None
    density: float = 1.0
    sifts: bool = False

    @property
    def skips(self) -> bool:
        return self.density < 1

    @property
    def has_panel(self) -> bool:
        return len(self.operands) % 2 == 1


class Gathering(Product):
    """A tiled product that fills one operand with rows of an array, just before it needs each.

    Its axes are (columns, rows, summed). Its last two operands are those of "take".
    """

    __slots__ = ()


class Transpose(NamedTuple):
    """A copy whose operand is contiguous on the last axis but one, and its target on the last."""

    target: View
    operands: tuple[View, ...]


class Draw(NamedTuple):
    """Fill a flat target with random numbers. The operands locate a C function and a generator."""

    target: View
    operands: tuple[View, ...]


class Routine(NamedTuple):
    """Work that goes step by step, such as an elimination. It may stop the program."""

    name: str
    target: View
    operands: tuple[View, ...]


class Check(NamedTuple):
    """Stop the program if the scalar operand is true."""

    operands: tuple[View, ...]


class Move(NamedTuple):
    """The address in `slot` goes `step` elements further into its source on each turn."""

    slot: int
    step: int
    has_start: bool  # it begins some rows in


class Turn(NamedTuple):
    """Stands before a loop's body and after it. It counts a turn, and moves the rows there.

    The operands are the counter, its limit or else a condition, and each move's source and start.
    """

    operands: tuple[View, ...]
    moves: tuple[Move, ...]
    reverse: bool
    is_open_ended: bool
    length: int | None
    is_first: bool = True


class Grow(NamedTuple):
    """Go back to Python for longer tapes, if they have fewer rows than the operand says."""

    operands: tuple[View, ...]
    capacity: int  # the slot that holds how many they have
    tapes: tuple[tuple[int, int], ...]  # for each, the slot of its address and the bytes of a row


@dataclass(eq=False)
class Plan:
    """Statements that are run on several sets of arrays."""

    statements: list[Any]
    places: dict[Buffer, tuple[int, int]]  # which operand a buffer stands for, and how far into it
    own: list[Buffer]  # the others


class Repeat(NamedTuple):
    """Run a plan on these operands."""

    plan: Plan
    operands: tuple[View, ...]


class Call(NamedTuple):
    """Run an op's NumPy forward. `arguments` has a `View` class where each operand goes.

    An op with several results gives the first. Calls of `ops.result` follow for the others.
    """

    op: Op
    arguments: tuple[Any, ...]
    target: View
    operands: tuple[View, ...]


Control: TypeAlias = Check | Turn | Grow | Repeat  # these have no target
Native: TypeAlias = Loop | Product | Transpose | Draw | Routine | Control


class Parallel(NamedTuple):
    """Runs of statements, which threads can do at the same time. Each may be one whole loop."""

    runs: tuple[tuple[Native, ...], ...]


Lowered: TypeAlias = Assign | Product | Transpose | Draw | Routine | Control | Call
Statement: TypeAlias = Native | Call | Parallel
Effect: TypeAlias = Draw | Routine | Control | Call  # these run in order, before state changes


def views_of(statement: Statement | Assign) -> list[View]:
    """Every view in a statement, in the order of use."""
    if isinstance(statement, Loop):
        return [view for assign in statement.assigns for view in views_of(assign)]
    if isinstance(statement, Parallel):
        return [view for run in statement.runs for piece in run for view in views_of(piece)]
    if isinstance(statement, Control):
        return list(statement.operands)
    return [*statement.operands, statement.target]


def spans_of(statement: Native | Call) -> Iterator[tuple[Buffer, int, int, bool]]:
    """The first and last element of each buffer that it may touch, and whether it may write."""
    if not isinstance(statement, Loop | Product | Transpose):
        yield from ((view.buffer, 0, view.buffer.size - 1, True) for view in views_of(statement))
        return
    for part in statement.assigns if isinstance(statement, Loop) else [statement]:
        function = getattr(part, "function", "")
        for position, view in enumerate((part.target, *part.operands)):
            if not view.buffer.in_registers and view.buffer.constant is None:
                is_indexed = function in PUTS if position == 0 else function == "take"
                ends = (0, view.buffer.size - 1) if is_indexed and position < 2 else view.ends
                yield view.buffer, *ends, position == 0


def slots_in(statements: Sequence[Statement]) -> Iterator[int]:
    """The slots that loops use, which come after those of the call's arrays."""
    for statement in statements:
        if isinstance(statement, Turn):
            yield from (move.slot for move in statement.moves)
        elif isinstance(statement, Grow):
            yield from (statement.capacity, *(slot for slot, _ in statement.tapes))
        elif isinstance(statement, Parallel):
            yield from (slot for run in statement.runs for slot in slots_in(run))


def with_views(statement: Any, change: Callable[[View], View]) -> Any:
    """The statement with `change` applied to each view, in the order of use."""
    if isinstance(statement, Loop):
        return Loop(tuple(with_views(assign, change) for assign in statement.assigns))
    operands = tuple(map(change, statement.operands))
    if isinstance(statement, Control):
        return statement._replace(operands=operands)
    return statement._replace(operands=operands, target=change(statement.target))


def with_fewest_axes(statement: Any) -> Any:
    """The statement with neighbouring axes merged wherever all its views allow."""
    views = list(dict.fromkeys(views_of(statement)))
    return with_views(statement, dict(zip(views, collapsed(views), strict=True)).__getitem__)


def turns_in(length: int | None) -> int:
    """A guess at how many turns a loop takes."""
    return _USUAL_TURNS if length is None else length


def with_turns(statements: Sequence[Statement]) -> Iterator[tuple[Statement, int]]:
    """Each statement, with a guess at how often it runs."""
    counts = [1]
    for statement in statements:
        if isinstance(statement, Turn) and statement.is_first:
            counts.append(counts[-1] * turns_in(statement.length))
        yield statement, counts[-1]
        if isinstance(statement, Turn) and not statement.is_first:
            counts.pop()
