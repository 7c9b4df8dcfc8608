"""Machine code for statements. Those of one template share a kernel, between programs too."""

from __future__ import annotations

import itertools
import re
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from llvmlite import binding

from ..errors import JitError, refusal
from ..ir import (
    Check,
    Draw,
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
from ..machine import Machine
from ..views import View
from .builder import INT32
from .draws import emit_draw
from .kernel import Kernel, Lanes, Parameter
from .loops import emit_loop
from .products import emit_product
from .routines import emit_routine
from .transposes import emit_transpose
from .turns import emit_grow, emit_turn

MOST_BYTES = 2**25  # of code that is kept beyond the life of the programs that use it
# What LLVM holds for a module, as measured: a fixed part, and a part for each character of its IR.
_BYTES_PER_MODULE, _BYTES_PER_CHARACTER = 800_000, 12
_DECLARED = re.compile(r"^declare .* @([\w.]+)\(", re.MULTILINE)
# A processor that has no instruction for one of these calls the C library.
_ROUNDING = re.compile(r"llvm\.(floor|ceil|trunc|rint)\.\w*f(32|64)")
_EAGER = "Call the function without tn.jit"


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
    kernels = [_kernel(template, machine) for template in templates]
    bits = machine.vector_bytes * 8
    return "\n\n".join([
        *(kernel.text(f"kernel{number}") for number, kernel in enumerate(kernels)),
        "\n".join(sorted({line for kernel in kernels for line in kernel.declarations})),
        f'attributes #0 = {{ nounwind "prefer-vector-width"="{bits}" }}\n',
    ])  # fmt: skip


def target_for(machine: Machine) -> Any:
    """LLVM's code generator for a machine."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(machine.triple)
    # The IR already has its vectors and its registers, so no optimisation pass is run on it.
    return target.create_target_machine(machine.cpu, machine.features, opt=1, jit=True)


class Library:
    """The machine code of a module, which lasts as long as this object."""

    def __init__(self, text: str, machine: Machine) -> None:
        try:
            binding.check_jit_execution()
        except OSError as error:
            what = f"on this host, which denies executable memory ({error.strerror})"
            raise JitError(refusal(what, _EAGER)) from None
        self.size = _BYTES_PER_MODULE + _BYTES_PER_CHARACTER * len(text)
        context = binding.create_context()  # so that its types and constants are freed with it
        module = binding.parse_assembly(text, context)
        module.triple = machine.triple
        module.verify()
        engine = binding.create_mcjit_compiler(module, target_for(machine))
        # Left to the garbage collector, the context might go first, and the engine would crash.
        weakref.finalize(self, _close_in_order, engine, context).atexit = False
        for name in _c_functions(text):
            if not binding.address_of_symbol(name):  # LLVM would call address 0
                raise JitError(
                    refusal(f"a call of {name}, which this host's C library lacks", _EAGER)
                )
        engine.finalize_object()
        self.function: Callable[[str], int] = engine.get_function_address
        self.variable: Callable[[str], int] = engine.get_global_value_address


def _c_functions(text: str) -> list[str]:
    """The functions of the C library that a module may call."""
    called = {name for name in _DECLARED.findall(text) if not name.startswith("llvm.")}
    return sorted(called | {name + "f" * (bits == "32") for name, bits in _ROUNDING.findall(text)})


def _close_in_order(*resources: Any) -> None:
    for resource in resources:
        resource.close()


def machine_code(templates: Iterable[Template], machine: Machine) -> dict[Template, MachineCode]:
    """The kernel for each template. Those that are new are compiled together."""
    keys = [(template, machine) for template in dict.fromkeys(templates)]
    with _LOCK: return _machine_code(keys, machine)  # noqa: E701 # fmt: skip


def _machine_code(keys: list[Any], machine: Machine) -> dict[Template, MachineCode]:
    if new := [key for key in keys if key not in _kernels]:
        library = Library(module_text([template for template, _ in new], machine), machine)
        for number, key in enumerate(new):
            _kernels[key] = MachineCode(library.function(f"kernel{number}"), library)
    for key in keys:
        _kernels.move_to_end(key)
    found = {key[0]: _kernels[key] for key in keys}
    if new:
        _drop_oldest()
    return found


def _drop_oldest() -> None:
    """Keep the libraries that were used last, while they fit. A kernel keeps its whole library."""
    libraries = dict.fromkeys(code.library for code in reversed(_kernels.values()))
    totals = itertools.accumulate(library.size for library in libraries)
    kept = {
        library for library, total in zip(libraries, totals, strict=True) if total <= MOST_BYTES
    }
    for key in [key for key, code in _kernels.items() if code.library not in kept]:
        del _kernels[key]
