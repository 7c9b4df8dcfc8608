"""Choices that keep a graph's layout tidy and quick, made before Graphviz sees it.

An edge is known by its place in `Diagram.edges()`.
"""

from __future__ import annotations

from collections import Counter, defaultdict

from .diagram import Box, Diagram

# Layout time grows steeply with the number of places where an edge passes a column of boxes.
_MOST_PASSES = 1200


class Arrangement:
    """Which edges start at a tag, which run within a column, and which span two columns."""

    def __init__(self, diagram: Diagram) -> None:
        self._edges = [(diagram.box_of[item], box) for item, box in diagram.edges()]
        # Each box goes as late as it can. Graphviz finds columns that are at least as good.
        self._column: dict[Box, int] = defaultdict(int)
        for source, box in reversed(self._edges):
            self._column[source] = max(self._column[source], self._column[box] + 1)
        self.tagged = self._shared()
        self.tagged |= self._too_long()
        self.beside = self._beside(diagram) if any(b.call.level for b in diagram.boxes) else {}
        self.stretched = self._stretched()

    def _shared(self) -> set[int]:
        """Uses of a parameter that stands in another call, as in each later step of an RNN."""
        return {
            index
            for index, (source, box) in enumerate(self._edges)
            if not source.is_computed and source.call not in box.call.chain
        }

    def _too_long(self) -> set[int]:
        """The longest edges. A weight used at each of 1,000 steps would pass 500,000 columns."""
        passes = {
            index: self._column[source] - self._column[box] - 1
            for index, (source, box) in enumerate(self._edges)
            if index not in self.tagged
        }
        excess, longest = sum(passes.values()) - _MOST_PASSES, 0
        for length in sorted(passes.values(), reverse=True):
            if excess <= 0:
                break
            excess, longest = excess - length, length
        return {index for index, length in passes.items() if 0 < longest <= length}

    def _beside(self, diagram: Diagram) -> dict[int, bool]:
        """The edges whose leaf or tag stands beside its user, and whether on the second side.

        A layer is then one column, with its weight and its bias on either side of the op.
        """
        uses = Counter(source for k, (source, _) in enumerate(self._edges) if k not in self.tagged)
        crowd = Counter((b.call, self._column[b]) for b in diagram.boxes if b.is_computed)
        sides: dict[Box, list[int]] = defaultdict(list)
        for index, (source, box) in enumerate(self._edges):
            is_own = not source.is_computed and uses[source] == 1 and source.call is box.call
            if (is_own or index in self.tagged) and crowd[box.call, self._column[box]] == 1:
                sides[box].append(index)
        return {
            index: bool(side)
            for box, indices in sides.items()
            if len(indices) <= 2 and (box.call.level or len(indices) < len(box.operands))
            for side, index in enumerate(indices)
        }

    def _stretched(self) -> set[int]:
        """Edges into a call that leave a column free for its own leaves.

        Frames that shared a column would stand one below the other, like stairs.
        """
        has_leaves = {
            box
            for index, (source, box) in enumerate(self._edges)
            if index not in self.beside
            and (index in self.tagged or (not source.is_computed and source.call is box.call))
        }
        return {
            index
            for index, (source, box) in enumerate(self._edges)
            if box in has_leaves and index not in self.tagged and source.call is not box.call
        }
