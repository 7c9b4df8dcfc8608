"""Machine code for statements. Those of one template share a kernel, between programs too."""

from __future__ import annotations

import itertools
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ..ir import (
    Check,
    Draw,
    Gathering,
    Grow,
    Loop,
    Native,
    Product,
    Routine,
    Transpose,
    Turn,
    views_of,
    with_views,
)
from ..locks import fork_safe_lock
from ..machine import Machine, thread_count
from ..views import View
from .builder import INT32
from .draws import emit_draw
from .kernel import Kernel, Lanes, Parameter
from .library import Library
from .loops import emit_loop
from .products import emit_gathering, emit_product
from .routines import emit_routine
from .skipping import emit_skipping
from .transposes import emit_transpose
from .turns import emit_grow, emit_turn

MOST_BYTES = 2**25  # of code that is kept beyond the life of the programs that use it
_MOST_MODULES = 4  # that are compiled side by side; each holds memory of its own
# LLVM's time for a kernel, in lines of IR: its own, and this many. A module must repay its set-up.
_LINES_PER_KERNEL, _LEAST_LINES = 50, 300


class Template(NamedTuple):
    """A statement with parameters in place of its buffers and offsets."""

    kind: type  # tuples of different classes can be equal
    statement: Native
    parameters: tuple[Parameter, ...]
    takes_any_size: bool  # its record goes on with its shape, and then its long strides
    has_short_sums: bool = False  # at any size that it will be given


class MachineCode(NamedTuple):
    address: int
    library: Library  # owns the memory at that address


_kernels: OrderedDict[tuple[Template, Machine], MachineCode] = OrderedDict()
_LOCK = fork_safe_lock()  # eager code compiles too, while another thread may be tracing


def template_of(statement: Native, takes_any_size: bool = False) -> tuple[Template, list[View]]:
    """A statement's template, and a view for each parameter that is in memory."""
    found: dict[Any, tuple[Any, View]] = {}

    def abstract(view: View) -> View:
        key = view.buffer, view.offset
        if key not in found:
            place = view.buffer.in_registers, view.buffer.call_array is not None
            found[key] = Parameter(len(found), view.dtype, *place), view
        return View(found[key][0], view.shape, view.strides)

    general = with_views(statement, abstract)
    parameters = tuple(parameter for parameter, _ in found.values())
    template = Template(type(general), general, parameters, takes_any_size)
    return template, [view for _, view in found.values() if not view.buffer.in_registers]


def long_strides(statement: Native) -> list[int]:
    """Those of a statement's strides that depend on the lengths of its arrays."""
    return sorted({stride for view in views_of(statement) for stride in view.strides} - {0, 1, -1})


def _of_any_size(code: Kernel, statement: Native) -> Any:
    lengths = [(n, code.next_number()) for n in views_of(statement)[0].shape]
    shape: Any = tuple(1 if n == 1 else given for n, given in lengths)
    steps: Any = {stride: code.next_number() for stride in long_strides(statement)}
    return with_views(
        statement, lambda x: View(x.buffer, shape, tuple(steps.get(k, k) for k in x.strides))
    )


def _kernel(template: Template, machine: Machine) -> Kernel:
    code, statement = Kernel(template.parameters, machine), template.statement
    code.has_short_sums = template.has_short_sums
    match statement := _of_any_size(code, statement) if template.takes_any_size else statement:
        case Loop():
            emit_loop(code, statement)
        case Product(skips=True):
            emit_skipping(code, statement)
        case Gathering():
            emit_gathering(code, statement)
        case Product():
            emit_product(code, statement)
        case Transpose():
            emit_transpose(code, statement)
        case Draw():
            emit_draw(code, statement)
        case Routine():
            emit_routine(code, statement)
        case Turn():
            emit_turn(code, statement)
        case Grow():
            emit_grow(code, statement)
        case Check((is_bad,)):
            code.status = code.load(is_bad, code.address(is_bad, {}), Lanes(0, 1)).cast(INT32)
    return code


def module_text(templates: Sequence[Template], machine: Machine) -> str:
    """The LLVM IR of some kernels, named kernel0, kernel1 and so on."""
    return _module_text([_kernel(template, machine) for template in templates], machine)


def _module_text(kernels: Sequence[Kernel], machine: Machine) -> str:
    bits = machine.vector_bytes * 8
    return "\n\n".join([
        *(kernel.text(f"kernel{number}") for number, kernel in enumerate(kernels)),
        "\n".join(sorted({line for kernel in kernels for line in kernel.declarations})),
        f'attributes #0 = {{ nounwind "prefer-vector-width"="{bits}" }}\n',
    ])  # fmt: skip


def machine_code(templates: Iterable[Template], machine: Machine) -> dict[Template, MachineCode]:
    """The kernel for each template. Those that are new are compiled together."""
    keys = [(template, machine) for template in dict.fromkeys(templates)]
    with _LOCK: return _machine_code(keys, machine)  # noqa: E701 # fmt: skip


def _machine_code(keys: list[Any], machine: Machine) -> dict[Template, MachineCode]:
    if new := [key for key in keys if key not in _kernels]:
        kernels = {key: _kernel(*key) for key in new}
        modules: list[tuple[list[Any], Library]] = []
        for share in _shares({key: len(x.lines) + _LINES_PER_KERNEL for key, x in kernels.items()}):
            if modules:  # the last is left to this thread
                modules[-1][1].start()
            text = _module_text([kernels[key] for key in share], machine)
            modules.append((share, Library(text, machine)))
        for share, library in reversed(modules):
            for number, key in enumerate(share):
                _kernels[key] = MachineCode(library.function(f"kernel{number}"), library)
    for key in keys:
        _kernels.move_to_end(key)
    found = {key[0]: _kernels[key] for key in keys}
    if new:
        _drop_oldest()
    return found


def _shares(costs: dict[Any, int]) -> list[list[Any]]:
    """The keys, dealt out evenly to the threads that there is work for."""
    count = max(min(sum(costs.values()) // _LEAST_LINES, thread_count(), _MOST_MODULES), 1)
    shares: list[list[Any]] = [[] for _ in range(count)]
    loads = [0] * count
    for key in sorted(costs, key=costs.__getitem__, reverse=True):
        least = loads.index(min(loads))
        shares[least].append(key)
        loads[least] += costs[key]
    return [share for share in shares if share]


def _drop_oldest() -> None:
    """Keep the libraries that were used last, while they fit. A kernel keeps its whole library."""
    libraries = dict.fromkeys(code.library for code in reversed(_kernels.values()))
    totals = itertools.accumulate(library.size for library in libraries)
    kept = {
        library for library, total in zip(libraries, totals, strict=True) if total <= MOST_BYTES
    }
    for key in [key for key, code in _kernels.items() if code.library not in kept]:
        del _kernels[key]
