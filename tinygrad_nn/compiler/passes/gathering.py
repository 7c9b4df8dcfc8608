"""Moving the copying of a batch's rows into the product that first reads them.

Rows of a vast array come from memory, and a loop that only copies them spends its time waiting.
A product can ask for the next few while it works on the last.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..ir import Assign, Gathering, Loop, Parallel, Product, Statement, Transpose, views_of
from ..views import View

_CACHED_BYTES = 2**22  # the rows of a smaller array arrive quickly enough
_LEAST_ROW_BYTES = 512  # of shorter rows, the loop has several on the way at once
_MOST_OTHER_BYTES = 2**19  # the other operand is read again for each few rows
_REACH = 8  # statements before a product


def gather(statements: Sequence[Statement]) -> list[Statement]:
    """Tiled statements, in which a product gathers its own rows where that is quicker."""
    done: list[Statement] = []
    for statement in statements:
        if isinstance(statement, Parallel):
            runs: Any = (tuple(gather(run)) for run in statement.runs)
            statement = Parallel(tuple(runs))
        elif isinstance(statement, Product):
            statement = _with_gathering(statement, done)
        done.append(statement)
    return done


def _with_gathering(product: Product, before: list[Statement]) -> Product:
    """If a loop in `before` can go into the product, it is taken out."""
    for distance, earlier in enumerate(reversed(before[-_REACH:]), 1):
        if not isinstance(earlier, Loop | Product | Transpose):
            break
        if (take := _distant_take(earlier)) and (joined := _joined(product, take)):
            passed = before[len(before) - distance + 1 :]
            used = {view.buffer for statement in passed for view in views_of(statement)}
            if used.isdisjoint((take.target.buffer, take.operands[0].buffer)):
                del before[-distance]
                return joined
    return product


def _distant_take(statement: Statement) -> Assign | None:
    """The assignment of a loop that only copies long rows from a vast array."""
    if not isinstance(statement, Loop) or len(statement.assigns) > 1 or len(statement.shape) != 2:
        return None
    if (take := statement.assigns[0]).function != "take" or not take.target.buffer.is_temporary:
        return None
    (source, offsets), size = take.operands, take.target.dtype.itemsize
    is_by_rows = source.strides == (0, 1) and take.target.strides[1] == 1
    is_vast = source.buffer.size * size > _CACHED_BYTES
    are_long = source.shape[1] * size >= _LEAST_ROW_BYTES and not offsets.strides[1]
    return take if is_by_rows and is_vast and are_long and offsets.strides[0] else None


def _joined(product: Product, take: Assign) -> Gathering | None:
    """The two as one, if just what is taken is an operand, with its rows along the sums."""
    shape = product.target.shape
    if len(shape) != 3 or (product.has_panel and not product.skips):
        return None
    left, right = product.operands[:2]
    roles = (left, right, (None, 0, 1)), (right, left, (0, None, 1))
    for rows, other, axes in roles[: 1 if product.skips else 2]:
        taken: list[View] = [view.axes(axes) for view in (take.target, *take.operands)]
        size = other.unbroadcast().size * other.dtype.itemsize
        is_near = product.skips or size <= _MOST_OTHER_BYTES
        if rows.unbroadcast() == taken[0] and other.buffer is not rows.buffer and is_near:
            operands = *product.operands, *(view._replace(shape=shape) for view in taken[1:])
            return Gathering(*product._replace(operands=operands, sifts=False))
    return None
