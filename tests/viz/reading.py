"""Reading a picture back, as a person would, and the small graphs that several tests draw."""

import json
import re
from xml.etree import ElementTree

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import Value, nn
from tinygrad_nn.nn import functional as F

SVG = "{http://www.w3.org/2000/svg}"
AWKWARD_NAMES = ['a"b', "{a", "a|b", "<lambda>", "a\\", "\\N", "&lt;", "</svg><script>", "权重 δ"]


def texts(element):
    return [(text.text or "").replace("\xa0", " ") for text in element.iter(f"{SVG}text")]


class Picture:
    """The SVG of a drawing. Parsing it also shows that it is well formed."""

    def __init__(self, drawing):
        self.root = ElementTree.fromstring(drawing.svg)
        self.texts = texts(self.root)
        self.nodes, self.edges, self.frames = map(self._groups, ("node", "edge", "cluster"))
        self.titles = [texts(node)[0] for node in self.nodes.values()]

    def _groups(self, kind):
        groups = self.root.iter(f"{SVG}g")
        return {g.get("id"): g for g in groups if kind in g.get("class", "").split()}

    def box(self, name):
        """The box of the tensor or module of that name."""
        nodes = zip(self.titles, self.nodes.values(), strict=True)
        (found,) = [node for title, node in nodes if name in (title, title.partition(" = ")[0])]
        return found

    def field(self, name, heading):
        """The lines that stand beside a heading in a box."""
        lines = texts(self.box(name))[1:]
        rest = lines[lines.index(heading) + 1 :]
        return rest[: next((k for k, x in enumerate(rest) if x in ("value", "grad")), None)]

    def numbers(self, name, heading):
        return np.array(re.sub(r"[\[\]]", " ", " ".join(self.field(name, heading))).split(), float)

    def place(self, name):
        text = next(self.box(name).iter(f"{SVG}text"))
        return np.array([float(text.get("x")), float(text.get("y"))])


def steps_in(page):
    """The steps of a replay, each with its equations as plain `lines`."""
    (data,) = re.findall(r'<script id="data"[^>]*>(.*?)</script>', page, re.S)
    steps = json.loads(data)["steps"]
    for step in steps:
        step["lines"] = [" ".join(map(_read, _sides(line))) for line in step.get("equations", [])]
    return steps


def _sides(equation):
    return list(ElementTree.fromstring(f"<div>{equation}</div>"))


def _read(part):
    """MathML as a line of text: [1; 2] is a column, and scripts follow ^ and _."""
    inner = [_read(child) for child in part]
    if part.tag == "mtable":
        return f"[{'; '.join(inner)}]"
    if part.tag == "mo" and "0.25em" in part.attrib.values():
        return f" {part.text} "
    if not inner:
        return (part.text or "").replace("\xa0", " ").replace("−", "-")
    forms = {"mfrac": "({})/({})", "msup": "{}^{}", "msub": "{}_{}", "msubsup": "{0}^{2}_{1}"}
    if part.tag in forms:
        return forms[part.tag].format(*inner)
    written = inner[0] if part.tag == "munder" else (" " * (part.tag == "mtr")).join(inner)
    return " ".join(written.replace("−", "-").split()) if part.tag == "span" else written


_PYTHON = {"−": "-", "×": "*", "⊙": "*", "·": "@", "ln": "log", "Re": "real"}
_FUNCTIONS = {
    name: getattr(np, name)
    for name in ("array", "abs", "e", "log", "sign", "cos", "sin", "conj", "real")
}


def _code(part):
    inner = [code for child in part if (code := _code(child))]
    if part.tag == "mtable":
        return f"array([{', '.join(inner)}])"
    if part.tag == "mtr":
        return f"[{', '.join(inner)}]"
    if part.tag in ("mfrac", "msup"):
        return f"(({inner[0]}) {'/' if part.tag == 'mfrac' else '**'} ({inner[1]}))"
    if part.tag in ("msub", "msubsup", "munder"):
        return "unknown"
    if not len(part):
        return _PYTHON.get(part.text, (part.text or "").replace("−", "-"))
    return " ".join(inner)


def worked_out(equation):
    """The value of each side of an equation that is all numbers, found as a reader would."""
    values = []
    for side in _sides(equation)[1:]:
        code = re.sub(r"log ([\d.e-]+)", r"log(\1)", _code(side).lstrip("+= "))
        code = re.sub(r"\|(.*?)\|", r"abs(\1)", code.removesuffix(" \xa0so far"))
        code = re.sub(r"(?<=[\d)]) (?=[(a-z])", " * ", code)  # side by side is a product
        if set(re.findall(r"(?<![\d.])[^\W\d]+|[∑∂∇′⋯⋮…]", code)) <= set(_FUNCTIONS):
            values.append(np.array(eval(code, dict(_FUNCTIONS)), complex))
    return values


def checked_sides(steps):
    """How many sides were found to equal the last of their equation, to the digits written."""
    count = 0
    for step in steps:
        for equation, line in zip(step.get("equations", []), step["lines"], strict=True):
            values = worked_out(equation)
            for value in values[:-1]:
                last = values[-1]
                assert value.shape == last.shape or value.size == last.size == 1, line
                np.testing.assert_allclose(value, last, 3e-3, 2e-3 * abs(last).max(), err_msg=line)
                count += 1
    return count


def neuron():
    """out = tanh(w × x + b), where the sum is 0.5."""
    w, x, b = Value(-3.0, "w"), Value(2.0, "x"), Value(6.5, "b")
    return (w * x + b).tanh()


def worked_net():
    """A sigmoid 2-2-2 net. For x = [1, 2] and y = [1, 0], PyTorch gives C = 0.337968,
    δ^[2] = [-0.132944, 0.146475] and δ^[1] = [-0.009088, 0.034157].
    """
    model = nn.MLP(2, [2, 2], activation="sigmoid", output_activation="sigmoid")
    first, second = model.layers
    first.weight, first.bias = [[0.1, -0.2], [0.4, 0.3]], [0, 0.1]
    second.weight, second.bias = [[0.5, -0.6], [0.2, 0.7]], [0.1, -0.1]
    return model


def worked_cost(model):
    return F.quadratic_cost(model([1.0, 2.0]), [1.0, 0.0])


def unrolled(cell, steps):
    state = None
    for _ in range(steps):
        state = cell(tn.ones(2), state)
    return (state[0] if isinstance(state, tuple) else state).sum()


def chain(length):
    y = Value(0.5, "x")
    for _ in range(length):
        y = y.sin()
    return y
