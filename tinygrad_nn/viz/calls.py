"""The calls of modules in which a graph's ops ran, and the names of those modules' tensors."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..autograd.graph import Node
from ..autograd.modes import Scope
from ..nn.hidden import allowing_hidden
from .text import printable


def tensor_key(node: Node | None, value: Any) -> Hashable:
    """What identifies a tensor in a graph: its node, or else the very array that it holds."""
    return id(value) if node is None else node


@dataclass(eq=False)
class Call:
    """One call of a module. The top of the tree, at level 0, stands for the code outside all."""

    outer: Call | None = None
    module: Any = None  # None once the module has been freed
    kind: str = ""
    level: int = 0
    path: str = ""
    turn: int = 1  # which of the module's calls this is
    is_repeated: bool = False
    ops: list[Node] = field(default_factory=list)  # those that ran in no deeper call

    @cached_property
    def chain(self) -> list[Call]:
        """The call at each level, from the top down to this one."""
        return [self] if self.outer is None else [*self.outer.chain, self]

    @property
    def title(self) -> str:
        """Such as "layers.0: Layer" or "cell: RNNCell, call 3"."""
        is_named = self.path and self.path.partition("#")[0] != self.kind
        name = f"{self.path}: {self.kind}" if is_named else self.path or self.kind
        return printable(name) + (f", call {self.turn}" if self.is_repeated else "")


def shared_call(calls: Iterable[Call]) -> Call:
    """The deepest call that holds all of `calls`."""
    levels: Iterable[tuple[Call, ...]] = zip(*(call.chain for call in set(calls)), strict=False)
    return [first for first, *others in levels if all(other is first for other in others)][-1]


class Calls:
    """The tree of calls behind some ops, which are given oldest first."""

    def __init__(self, ops: Iterable[Node]) -> None:
        self.top = Call()
        self._by_scope: dict[int, Call] = {id(None): self.top}
        self.paths: dict[Hashable, str] = {}  # of parameters and buffers, by tensor_key
        for node in ops:
            self.of(node.scope).ops.append(node)
        self.all = list(self._by_scope.values())
        self._name()

    def of(self, scope: Scope | None) -> Call:
        """The call that a node's scope stands for."""
        call = self._by_scope.get(id(scope))
        if call is None:
            assert scope is not None
            outer = self.of(scope[2])
            call = Call(outer, scope[0](), scope[1].__name__, outer.level + 1)
            self._by_scope[id(scope)] = call
        return call

    def _name(self) -> None:
        calls = [call for call in self.all if call.module is not None]
        modules = {id(call.module): call.module for call in calls}
        paths: dict[int, str] = {}
        models = _outermost(modules)
        kinds: Counter[str] = Counter()
        for model in models:
            kind = type(model).__name__
            kinds[kind] += 1
            # With several models in one graph, a path must also say whose it is.
            owner = "" if len(models) == 1 else kind + (f"#{kinds[kind]}" * (kinds[kind] > 1))
            for path, module in model.named_modules():
                paths.setdefault(id(module), _joined(owner, path))
            with allowing_hidden():
                state = model.named_parameters() + model.named_buffers()
            for path, tensor in state:
                self.paths.setdefault(tensor_key(tensor._node, tensor._value), _joined(owner, path))
        turns: Counter[int] = Counter()
        for call in calls:
            turns[id(call.module)] += 1
            call.path, call.turn = paths.get(id(call.module), ""), turns[id(call.module)]
        for call in calls:
            call.is_repeated = turns[id(call.module)] > 1


def _outermost(modules: dict[int, Any]) -> list[Any]:
    """The modules that none of the others holds."""
    inner: set[int] = set()
    for key, module in modules.items():
        if key not in inner:
            inner.update(id(found) for found in module.modules() if found is not module)
    return [module for key, module in modules.items() if key not in inner]


def _joined(owner: str, path: str) -> str:
    return f"{owner}.{path}" if owner and path else owner or path
