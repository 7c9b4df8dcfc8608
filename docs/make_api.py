"""Write api.md from the docstrings: `python docs/make_api.py`."""

import inspect
from collections import defaultdict
from pathlib import Path

import tinygrad_nn as tn
from tinygrad_nn import maths
from tinygrad_nn.autograd import ops

PAGE = Path(__file__).with_name("api.md")
INTRODUCTION = """# API reference

Each public name, with the first line of its docstring; `help(name)` has the rest. Arguments
after a `*` are keywords. `python docs/make_api.py` writes this page.
"""
FUNCTIONS = "These have NumPy's names and arguments; see [The engine](engine.md#functions)."
OPS = "Every function is composed from these. They are the names that drawings and errors show."


def public(owner):
    """The functions, classes and properties that a module or a class of ours offers."""
    for name in getattr(owner, "__all__", None) or dir(owner):
        value = (
            inspect.getattr_static(owner, name) if inspect.isclass(owner) else getattr(owner, name)
        )
        home = getattr(getattr(value, "fget", value), "__module__", None) or ""
        is_listed = owner is tn or hasattr(owner, "__all__") or inspect.isclass(owner)
        is_ours = home.startswith("tinygrad_nn") if is_listed else home == owner.__name__
        if name[0] != "_" and is_ours and (callable(value) or isinstance(value, property)):
            yield name, value


def sections():
    compiled = type(tn.jit(abs))
    owners = {
        "tn": tn, "Tensor": tn.Tensor, "tn.linalg": tn.linalg, "tn.fft": tn.fft,
        "nn": tn.nn, "Module": tn.nn.Module,
        "F": tn.nn.functional, "nn.init": tn.nn.init, "nn.regions": tn.nn.regions,
        "optim": tn.optim, "Optimizer": tn.optim.Optimizer, "tn.backprop": tn.backprop,
        "tn.plot": tn.plot, "tn.draw(...)": type(tn.draw(tn.Value(0))), "Film": tn.Film,
        "tn.jit(...)": compiled,
    }  # fmt: skip
    return {title: dict(public(owner)) for title, owner in owners.items()}


def _call(name, value):
    if isinstance(value, property) or (
        inspect.isclass(value) and issubclass(value, Exception | dict)
    ):
        return name
    shown = []
    for p in inspect.signature(value).parameters.values():
        if p.name == "unknown":  # it only serves to explain a wrong keyword
            continue
        default = getattr(p.default, "__name__", None) or repr(p.default)
        stars = {p.VAR_POSITIONAL: "*", p.VAR_KEYWORD: "**"}.get(p.kind, "")
        if p.kind is p.KEYWORD_ONLY and not any(part.startswith("*") for part in shown):
            shown.append("*")
        shown.append(stars + p.name + ("" if p.default is p.empty else f"={default}"))
    return f"{name}({', '.join(part for part in shown if part != 'self')})"


def _listed(names):
    return " ".join(f"`{name}`" for name in sorted(names))


def _functions():
    files = defaultdict(list)
    for name in maths.__all__:
        files[getattr(maths, name).__module__.rpartition(".")[2]].append(name)
    rows = "".join(f"| {file} | {_listed(names)} |\n" for file, names in sorted(files.items()))
    return f"## Functions\n\n{FUNCTIONS}\n\n| kind | functions |\n|---|---|\n{rows}"


def _ops():
    def those(differentiable):
        return _listed(k for k, op in ops.OPS.items() if op.differentiable == differentiable)

    return f"## Ops\n\n{OPS}\n\nWith a gradient: {those(True)}\n\nWithout: {those(False)}\n"


def text():
    parts = [INTRODUCTION, _functions()]
    for title, members in sections().items():
        parts.append(f"## {title}\n\n| name | what it is |\n|---|---|")
        for name, value in members.items():
            if not (
                title in ("tn", "Tensor") and name in maths.__all__ and value is not tn.Tensor.sort
            ):
                summary = inspect.getdoc(value).partition("\n")[0].replace("|", "\\|")
                parts.append(f"| `{_call(name, value)}` | {summary} |")
        parts[-1] += "\n"
    return "\n".join([*parts, _ops()])


if __name__ == "__main__":
    PAGE.write_text(text(), "utf-8")
