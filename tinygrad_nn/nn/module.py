"""`Module`, the base of every net. Its state is whatever its attributes hold."""

from __future__ import annotations

import inspect
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from types import MethodType
from typing import Any, Self
from weakref import ref

import numpy as np
from numpy.typing import DTypeLike

from ..autograd.modes import current_mode, current_scope, set_scope
from ..autograd.tensor import Tensor, TensorLike
from . import describe
from .checks import one_of, parameter_dtype
from .columns import Columns, NamedState, with_columns
from .hidden import Holder, check_none_hidden, hidden_modules
from .mode_threads import announced, claim
from .modes import SWITCHED_ON, TrainingFlag, follow, thread_modes
from .parameter import Buffer, Parameter, clear_gradients, is_parameter
from .state import UnmatchedKeys, load_into, snapshot


class Module(Holder):
    """A function with parameters. Subclass it, set attributes, and define `forward`.

    Parameters, buffers and other modules are found in attributes, and in lists, tuples and
    dicts nested to any depth, and behind `tn.jit`. Nothing has to be registered.
    Attributes that are named in `refers_to` are no part of the module, and are not searched.
    """

    refers_to: Collection[str] = ()
    training = TrainingFlag()
    _is_training = True
    _switched_on = SWITCHED_ON
    _empty_buffers: Mapping[str, bool] = {}  # those set to None, and whether they persist

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if isinstance(mode := vars(cls).get("training"), bool):  # it would hide the flag
            cls._is_training, cls.training = mode, TrainingFlag()

    def __setstate__(self, state: Any) -> None:
        own, slots = state if isinstance(state, tuple) else (state, {})
        vars(self).update(own or {})
        if "training" in vars(self):  # as release 0.1 pickled it
            self._is_training = vars(self).pop("training")
        for name, value in slots.items():
            setattr(self, name, value)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the output. Call the module itself, not this method."""
        raise NotImplementedError(f"{type(self).__name__} must define forward()")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # Ops note the scope they ran in, so that drawings and errors can name the layer.
        outer = current_scope()
        try:
            set_scope((ref(self), type(self), outer))
            result = self.forward(*args, **kwargs) if kwargs else self.forward(*args)
            set_scope(outer)
        except BaseException:  # Ctrl-C could come at the start of a `finally`
            set_scope(outer)
            raise
        return result

    def __setattr__(self, name: str, value: Any) -> None:
        """Assigning data to a parameter or buffer sets its value, so optimizers keep hold of it."""
        held = vars(self).get(name)
        if value is None and isinstance(held, Buffer):
            self._empty_buffers = {**self._empty_buffers, name: held.persistent}
        is_state = isinstance(held, Parameter | Buffer) or name in self._empty_buffers
        if not is_state or isinstance(value, _REPLACEMENTS):
            super().__setattr__(name, value)
        elif isinstance(value, Tensor) and value.requires_grad and current_mode().recording:
            raise TypeError(
                f"{type(self).__name__}.{name} holds a value alone, so no gradient would reach the "
                "tensor assigned to it. To copy the value, assign tensor.detach(); to tie "
                "weights, assign a Parameter; to keep the gradient, use another attribute"
            )
        elif held is None:
            self.register_buffer(name, value, self._empty_buffers[name])
        else:
            held.data = value

    def register_buffer(
        self, name: str, tensor: TensorLike | None, persistent: bool = True
    ) -> None:
        """PyTorch's spelling of `self.name = Buffer(tensor)`."""
        setattr(self, name, Buffer(0 if tensor is None else tensor, persistent=persistent))
        if tensor is None:
            setattr(self, name, None)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """PyTorch's spelling of `self.name = param`."""
        if not (param is None or is_parameter(param)):
            raise TypeError(f"{name} must be an nn.Parameter or None, not a {type(param).__name__}")
        setattr(self, name, param)

    def add_module(self, name: str, module: Module | None) -> None:
        """PyTorch's spelling of `self.name = module`."""
        setattr(self, name, module)

    def _attributes(self) -> Iterable[tuple[str, Any]]:
        """Where to look for state. A container lists its items here."""
        return vars(self).items()

    def _searched(self) -> Iterable[tuple[str, Any]]:
        if not self.refers_to:
            return self._attributes()
        names = [self.refers_to] if isinstance(self.refers_to, str) else self.refers_to
        return [(name, value) for name, value in self._attributes() if name not in names]

    def _members(self) -> list[tuple[str, Tensor | Module]]:
        """The tensors and modules that this module holds itself."""
        found = list(_search(self._searched(), "", ()))
        held = {id(self), *(id(value) for _, value, _ in found)}
        # A compiled form of a module that is held as it is too adds no second path to its state.
        return [(name, it) for name, value, it in found if it is value or id(it) not in held]

    def _walk(self, repeats: bool = False) -> Iterator[tuple[str, Tensor | Module]]:
        """Every module and then its tensors, depth first. With `repeats`, under every name."""
        seen: set[int] = set()
        pending: list[tuple[str, Module, tuple[int, ...]]] = [("", self, ())]
        while pending:
            path, module, ancestors = pending.pop()
            if id(module) in (ancestors if repeats else seen):
                continue
            seen.add(id(module))
            yield path, module
            prefix, children = path and f"{path}.", []
            for name, member in module._members():
                if isinstance(member, Module):
                    children.append((prefix + name, member, (*ancestors, id(module))))
                elif repeats or id(member) not in seen:
                    seen.add(id(member))
                    yield prefix + name, member
            pending += reversed(children)

    def named_modules(self) -> list[tuple[str, Module]]:
        """This module, named "", and all those inside it, with their dotted paths."""
        return [(name, found) for name, found in self._walk() if isinstance(found, Module)]

    def named_children(self) -> list[tuple[str, Module]]:
        """The modules that this one holds itself, with their names."""
        children: dict[int, tuple[str, Module]] = {}
        for name, member in self._members():
            if isinstance(member, Module):
                children.setdefault(id(member), (name, member))
        return list(children.values())

    def named_parameters(self) -> list[tuple[str, Tensor]]:
        """Every parameter, frozen or not, with its dotted path. A tied one is listed once."""
        found = list(self._walk())
        check_none_hidden([module for _, module in found if isinstance(module, Module)])
        return [(n, p) for n, p in found if isinstance(p, Tensor) and is_parameter(p)]

    def named_buffers(self) -> list[tuple[str, Tensor]]:
        """Every buffer, with its dotted path."""
        return [(name, found) for name, found in self._walk() if isinstance(found, Buffer)]

    def modules(self) -> list[Module]:
        """This module and all those inside it."""
        return [module for _, module in self.named_modules()]

    def children(self) -> list[Module]:
        """The modules that this one holds itself."""
        return [module for _, module in self.named_children()]

    def parameters(self) -> list[Tensor]:
        """Every parameter, once."""
        return Parameters(self.named_parameters())

    def buffers(self) -> list[Tensor]:
        """Every buffer, once."""
        return [buffer for _, buffer in self.named_buffers()]

    def apply(self, function: Callable[[Module], object]) -> Self:
        """Call `function` on every module, children before their parent."""
        done: set[int] = set()

        def visit(module: Module) -> None:
            if id(module) not in done:
                done.add(id(module))
                for child in module.children():
                    visit(child)
                function(module)

        visit(self)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forget the gradient of every parameter, or set those that exist to 0."""
        clear_gradients(self.parameters(), set_to_none)

    def train(self, mode: bool = True) -> Self:
        """Switch dropout and batch statistics on, or off, here and in every module inside."""
        if not isinstance(mode, bool):
            raise TypeError("train() takes True or False; to fit a model to data, use tn.fit")
        own = self.modules()
        hidden = hidden_modules(own)
        for module in own:
            module.training = mode
        for module in hidden:
            follow(module, mode)
        if mode and SWITCHED_ON.get() is None:
            claim(own + hidden)
        return self

    def eval(self) -> Self:
        """Short for `train(False)`."""
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze or unfreeze every parameter. Optimizers leave frozen ones as they are."""
        named = self.named_parameters()
        for name, parameter in named:
            if not (requires_grad or isinstance(parameter, Parameter)):
                raise TypeError(f"{name} would be a plain constant once frozen; use nn.Parameter")
        for _, parameter in named:
            parameter.requires_grad = requires_grad
        return self

    def freeze(self) -> Self:
        """Short for `requires_grad_(False)`."""
        return self.requires_grad_(False)

    def unfreeze(self) -> Self:
        """Short for `requires_grad_(True)`."""
        return self.requires_grad_(True)

    def to(self, dtype: DTypeLike) -> Self:
        """Convert the parameters and floating-point buffers. Make the optimizer afterwards."""
        if isinstance(dtype, str) and dtype.startswith(("cpu", "cuda", "mps")):
            one_of("the device", dtype, ["cpu"])
            return self
        dtype = parameter_dtype(dtype)
        for tensor in self.parameters() + self.buffers():
            wanted = np.result_type(dtype, 1j) if tensor.dtype.kind == "c" else dtype
            if tensor.dtype.kind in "fc" and tensor.dtype != wanted:
                tensor._value = tensor.numpy().astype(wanted)[()]
                name, is_trained = tensor.name, tensor.requires_grad
                tensor._node = None  # its gradient, and earlier graphs, have the old dtype
                tensor.requires_grad = is_trained
                if name is not None:
                    tensor.name = name
        return self

    def float(self) -> Self:
        """Short for `to("float32")`."""
        return self.to("float32")

    def double(self) -> Self:
        """Short for `to("float64")`."""
        return self.to("float64")

    def _state(self) -> dict[str, Tensor]:
        state: dict[str, Tensor] = {}
        for name, found in self._walk(repeats=True):
            is_saved = found.persistent if isinstance(found, Buffer) else is_parameter(found)
            if (
                is_saved
                and isinstance(found, Tensor)
                and state.setdefault(name, found) is not found
            ):
                raise ValueError(f"two tensors have the path {name!r}; rename a key that holds one")
        return state

    def state_dict(self) -> dict[str, Tensor]:
        """A snapshot of the parameters and buffers, by path. A tied one has each of its paths."""
        check_none_hidden(self.modules(), is_saving=True)
        state, columns = snapshot(self._state()), Columns.of(self)
        return with_columns(state, columns) if any(columns) else state

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> UnmatchedKeys:
        """Set the parameters and buffers from tensors or arrays. On an error, nothing changes.

        With `strict=False`, keys that only one side has are returned instead of refused.
        """
        unmatched = load_into(self._state(), state, "model", strict)
        if isinstance(state, NamedState):
            state.columns.keep_with(self)
        return unmatched

    def extra_repr(self) -> str:
        """The settings that `repr` shows between the brackets."""
        return ""

    def __repr__(self) -> str:
        return describe.outline(self)

    def summary(self) -> str:
        """A table of the modules, with the shapes and counts of their parameters."""
        return describe.table(self)


class Parameters(list[Tensor]):
    """A list, as in micrograd, that also serves PyTorch's idiom `next(model.parameters())`."""

    def __init__(self, named: Iterable[Any] = ()) -> None:
        pairs = [entry if isinstance(entry, tuple) else ("", entry) for entry in named]
        super().__init__(parameter for _, parameter in pairs)
        self._named = pairs

    def named(self) -> list[tuple[str, Tensor]]:
        """Each with its path, by which an optimizer matches it to saved state."""
        names = {id(parameter): name for name, parameter in self._named}
        return [(names.get(id(parameter), ""), parameter) for parameter in self]

    def __next__(self) -> Tensor:
        if not self:
            raise StopIteration
        return self.pop(0)


@contextmanager
def evaluating(model: Module) -> Iterator[None]:
    """Eval mode for a block, on this thread alone. No module's own mode changes."""
    was_training, has_own_switch = model.training, type(model).train is not Module.train
    with thread_modes(evaluating=True), announced(model):
        try:
            if has_own_switch:
                model.train(False)
            yield
        finally:
            if has_own_switch:  # it may have changed more than modes
                model.train(was_training)


def module_behind(function: Any) -> Module | None:
    """The module that a wrapper, such as a compiled function, runs."""
    inner = inspect.unwrap(function, stop=lambda f: isinstance(f, Module))
    if inner is not function and isinstance(inner, MethodType):
        inner = inner.__self__ if inner.__name__ in ("forward", "__call__") else None
    return inner if isinstance(inner, Module) else None


_REPLACEMENTS = (Parameter, Buffer, Module, type(None))
_CONTAINERS = (list, tuple, dict, deque, set, frozenset)


def _search(
    items: Iterable[tuple[Any, Any]], prefix: str, inside: tuple[int, ...]
) -> Iterator[tuple[str, Any, Tensor | Module]]:
    """Each path, what is there, and the tensor or module that this is or wraps."""
    for key, value in items:
        if isinstance(value, (Tensor, Module)):
            yield f"{prefix}{key}", value, value
        elif callable(value) and (module := module_behind(value)) is not None:
            yield f"{prefix}{key}", value, module
        elif isinstance(value, _CONTAINERS) and id(value) not in inside:
            entries = value.items() if isinstance(value, dict) else enumerate(value)
            for found in _search(entries, f"{prefix}{key}.", (*inside, id(value))):
                if isinstance(value, set | frozenset):
                    raise TypeError(f"{prefix}{key} is a set, which has no order; use a list")
                yield found
