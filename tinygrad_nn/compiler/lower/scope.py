"""The statements of one loop's body, or of a whole program, and what all such scopes share."""

from __future__ import annotations

import copy
import itertools

from ...transforms.trace import Trace, Var
from ..ir import Control
from ..machine import Machine
from ..views import Buffer, View, temporary
from .context import INDEX, Lowering
from .densities import densities
from .orders import Orders


class Scope(Lowering):
    def __init__(self, machine: Machine, trace: Trace) -> None:
        super().__init__(machine, Orders(trace))
        self.densities = densities(trace)
        self.overwritten: set[Buffer] = set()  # the call arrays that the program writes to
        self.tapes: dict[Var, View] = {}  # the stacks that grow
        self.stacks: set[Buffer] = set()  # those that the loops of this scope fill
        self.new_slot = itertools.count(len(trace.call_arrays)).__next__  # room for an address
        self.varying: set[Buffer] = set()  # the carry and the rows, in a loop
        self._outermost, self._turns = self, 1

    def nested(self, turns: int) -> Scope:
        """A scope for a loop. The copies that it makes may not be there afterwards."""
        inner = copy.copy(self)
        inner.statements, inner.stacks, inner._copies = [], set(), dict(self._copies)
        inner.varying, inner._turns, inner._parts = set(), turns, dict(self._parts)
        return inner

    def share_of_turn(self, view: View) -> float:
        is_fixed = self._turns > 1 and view.buffer not in self.varying | self.filled()
        return 1 / self._turns if is_fixed else 1.0

    def filled(self) -> set[Buffer]:
        """The buffers that this scope's statements write to."""
        return self.stacks | {
            x.target.buffer for x in self.statements if not isinstance(x, Control)
        }

    def copies(self) -> set[Buffer]:
        """The rearranged copies that are made once and then reused."""
        return {view.buffer for view in self._copies.values()}

    def running_total(self) -> View:
        """A count that is 0 when the program starts."""
        return self._outermost.copy(self.cast(0, INDEX), temporary((), INDEX))
