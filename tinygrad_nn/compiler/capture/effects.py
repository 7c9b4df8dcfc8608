"""A traced call's changes to Python state, and whether the next call just makes more of them."""

from __future__ import annotations

from typing import Any

from .guards import Guard, Guards


class Effects:
    """`broken` are the guards that a call itself broke. `shapes` describes its arrays."""

    def __init__(self, guards: Guards, shapes: list[Any], **call: Any) -> None:
        self._guards, self._shapes = guards, shapes
        self.broken = guards.broken(guards.all, **call)
        tests = {guard.test for guard in self.broken}
        self._kept = [guard for guard in guards.all if guard.on_calls and guard.test not in tests]

    def standing(self, **call: Any) -> set[str]:
        """The changes that a new call starts from, if nothing else tells it from the last.

        One that was put back in between, as by `model.eval()`, is not among them.
        """
        if self._guards.broken(self._kept, **call):
            return set()
        return {guard.about for guard in self._guards.broken(self.broken, **call)}

    def recurring(self, earlier: Effects, standing: set[str]) -> list[Guard]:
        """The changes that came on top of those of an earlier call of the same kind."""
        is_alike = self._shapes == earlier._shapes
        return [guard for guard in self.broken if is_alike and guard.about in standing]
