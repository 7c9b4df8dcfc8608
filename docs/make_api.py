"""Write api.md from the docstrings: `python docs/make_api.py`."""

import inspect
from pathlib import Path

import tinygrad_nn as tn
from tinygrad_nn import maths

PAGE = Path(__file__).with_name("api.md")
INTRODUCTION = """# API reference

Each public name, with the first line of its docstring; `help(name)` has the rest. The functions
with NumPy's names, which are also methods, are listed in [The engine](engine.md#functions).
`python docs/make_api.py` writes this page.
"""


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
        "tn": tn, "Tensor": tn.Tensor, "tn.linalg": tn.linalg, "nn": tn.nn, "Module": tn.nn.Module,
        "F": tn.nn.functional, "nn.init": tn.nn.init, "nn.regions": tn.nn.regions,
        "optim": tn.optim, "Optimizer": tn.optim.Optimizer, "tn.backprop": tn.backprop,
        "tn.plot": tn.plot, "tn.draw(...)": type(tn.draw(tn.Value(0))), "tn.jit(...)": compiled,
    }  # fmt: skip
    return {title: dict(public(owner)) for title, owner in owners.items()}


def _call(name, value):
    if isinstance(value, property) or (
        inspect.isclass(value) and issubclass(value, Exception | dict)
    ):
        return name
    shown = []
    for p in inspect.signature(value).parameters.values():
        default = getattr(p.default, "__name__", None) or repr(p.default)
        stars = {p.VAR_POSITIONAL: "*", p.VAR_KEYWORD: "**"}.get(p.kind, "")
        shown.append(stars + p.name + ("" if p.default is p.empty else f"={default}"))
    return f"{name}({', '.join(part for part in shown if part != 'self')})"


def text():
    parts = [INTRODUCTION]
    for title, members in sections().items():
        parts.append(f"## {title}\n\n| name | what it is |\n|---|---|")
        for name, value in members.items():
            if not (title in ("tn", "Tensor") and name in maths.__all__):
                summary = inspect.getdoc(value).partition("\n")[0].replace("|", "\\|")
                parts.append(f"| `{_call(name, value)}` | {summary} |")
        parts[-1] += "\n"
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(text(), "utf-8")
