"""The code for a transposition: square blocks are turned over in registers."""

from __future__ import annotations

from ..ir import Transpose
from .kernel import Carried, Index, Kernel, Position, at_most


def emit_transpose(code: Kernel, transpose: Transpose, *shifts: Index) -> None:
    """`shifts` move the start of the source, by numbers of elements."""
    target, (source,) = transpose
    shape = target.shape
    *outer, down, across = range(len(shape))
    most = tuple(map(at_most, shape))
    count = code.machine.lanes(target.dtype, max(*most[-2:], 2))

    def block(position: Position) -> None:
        reads, writes = (code.first(axis, count, most[axis]) for axis in (down, across))
        starts = (k * source.strides[across] for k in range(min(count, most[across])))
        vectors = [
            code.load(source, code.address(source, position, *shifts, k), reads) for k in starts
        ]
        vectors += [vectors[0].like(0)] * (count - len(vectors))
        for k, vector in enumerate(_transposed(code, vectors)[: most[down]]):
            address = code.address(target, position, k * target.strides[down])
            code.store(target, address, writes, vector)

    def blocks(position: Position, _: Carried) -> Carried:
        def strip(top: Index, _: Index) -> None:
            at = {**position, down: top}
            code.over_blocks(shape[across], count, lambda left, _: block({**at, across: left}))

        code.over_blocks(shape[down], count, strip)
        return ()

    code.over_axes(shape, outer, {}, blocks)


def _transposed(code: Kernel, vectors: Carried) -> Carried:
    """Interleaving the first half of the rows with the second, log₂ n times, transposes them."""
    count = side = len(vectors)
    if code.machine.vector_bytes == count * vectors[0].dtype.itemsize == 32:
        # AVX2 interleaves only within each half of a vector, so the quarters go to their places
        # first, and are then turned over there.
        side = count // 2
        pairs = list(zip(vectors[:side], vectors[side:], strict=True))
        halves = [[start + k + n for n in (0, count) for k in range(side)] for start in (0, side)]
        vectors = [a.shuffle(b, picks) for picks in halves for a, b in pairs]
    half = side // 2
    low = [k - k % side + k % side // 2 + count * (k % 2) for k in range(count)]
    high = [lane + half for lane in low]

    def interleaved(_: Index, rows: Carried) -> Carried:
        firsts = (k for k in range(count) if k % side < half)
        return [rows[k].shuffle(rows[k + half], picks) for k in firsts for picks in (low, high)]

    # As a loop, since LLVM would spend milliseconds on trying to combine a chain of shuffles.
    return code.loop(side.bit_length() - 1, 1, interleaved, vectors)
