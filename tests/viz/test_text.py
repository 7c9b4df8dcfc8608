"""Users' text stays text, numbers are written truthfully, and both can be read."""

from html.parser import HTMLParser

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import tinygrad_nn as tn
from tests.viz.reading import AWKWARD_NAMES, Picture, steps_in, texts
from tinygrad_nn import Value, nn
from tinygrad_nn.viz import colors, text

NAMES = [
    *AWKWARD_NAMES,
    "]]>",
    "<!--",
    "a  b",
    "&#93;",
    "$steps",
    "\\G\\l",
    "<b>x</b>",
    "a:b",
    "%s",
]


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.open, self.tags, self.texts = [], [], []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.open.append(tag)
        self.tags.append(tag)

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        self.texts.append(data.replace("\xa0", " "))


def test_names_of_tensors_appear_exactly():
    drawing = tn.draw(sum(Value(1.0, name) for name in NAMES))
    assert set(NAMES) <= set(Picture(drawing).titles)
    page = Page(drawing.html)
    assert set(NAMES) <= set(page.texts)
    assert not page.open
    assert (page.tags.count("script"), page.tags.count("svg")) == (2, 2)
    titles = [step["title"] for step in steps_in(drawing.html)]
    assert all(any(name in title for title in titles) for name in NAMES)


def test_names_of_ops_modules_and_activations_appear_exactly():
    y, parts = Value(1.0), []
    for name in AWKWARD_NAMES:
        op = tn.primitive(np.sin, lambda g, out, a: g * np.cos(a), name=name)
        parts.append(type(name, (nn.Module,), {"forward": lambda self, a, op=op: op(a)})())
        y = parts[-1](y)
    picture = Picture(tn.draw(y))
    assert [texts(frame)[0] for frame in picture.frames.values()] == AWKWARD_NAMES
    assert all(any(f"= {name}(" in t for t in picture.titles) for name in AWKWARD_NAMES)
    network = Picture(tn.draw(nn.MLP(1, [1] * len(parts), activation=parts)))
    assert {f"1 × {name.replace('<lambda>', 'φ')}" for name in AWKWARD_NAMES} <= set(network.texts)


@settings(max_examples=8)
@given(st.lists(st.text(st.characters(), min_size=1, max_size=9), min_size=12, max_size=12))
def test_any_name_gives_well_formed_svg(names):
    titles = Picture(tn.draw([Value(1.0, f"{k}{name}.") for k, name in enumerate(names)])).titles
    expected = [text.printable(f"{k}{name}.").replace("\xa0", " ") for k, name in enumerate(names)]
    assert sorted(titles) == sorted(expected)


def test_control_characters_are_replaced_and_long_names_shortened():
    picture = Picture(tn.draw(Value(1.0, "a\x00b\x1b\nc\u202ed\ud800"), Value(1.0, "z" * 10**6)))
    assert sorted(picture.titles) == ["a\ufffdb\ufffd c\ufffdd\ufffd", "z" * 40 + "…" + "z" * 39]


@given(arrays(float, array_shapes(max_dims=3, max_side=9), elements=st.floats(-1e300, 1e300)))
def test_arrays_are_written_to_four_digits_or_summarised(array):
    lines = text.numbers(array)
    if text.is_small(array):
        written = " ".join(lines).replace("[", " ").replace("]", " ").split()
        np.testing.assert_allclose(np.array(written, float), array.ravel(), rtol=5e-4)
    else:
        ends = np.array(lines[0].removeprefix("all ").split(" to "), float)[[0, -1]]
        np.testing.assert_allclose(ends, [array.min(), array.max()], rtol=5e-3)
    assert len(lines) <= 12


@pytest.mark.parametrize(
    ("value", "lines"),
    [
        (-0.0, ["0"]),
        (np.array([1.5 - 2j, 1j / 3]), ["[1.5-2j 0+0.3333j]"]),
        (np.tile([3 + 4j, 1j], 50), ["absolute values:", "1 to 5", "mean 3, std 2"]),
        (np.array([True, False]), ["[True False]"]),
        (np.array([2**62]), [f"[{2**62}]"]),
        (np.zeros((0, 3)), ["empty"]),
        (np.tile([1e308, -1e308], 50), ["-1e+308 to 1e+308", "mean 0, std 1e+308"]),
        (np.full(50, np.nan), ["50 of 50 NaN"]),
    ],
)
def test_unusual_values(value, lines):
    assert text.numbers(value) == lines


def test_numpys_print_options_change_nothing():
    array = np.arange(24).reshape(4, 6) / 7
    expected = text.numbers(array)
    with np.printoptions(precision=1, threshold=2, edgeitems=1, linewidth=10, sign="+"):
        assert text.numbers(array) == expected


def luminance(color):
    channels = np.frombuffer(bytes.fromhex(color[1:]), np.uint8) / 255
    linear = np.where(channels <= 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4)
    return linear @ [0.2126, 0.7152, 0.0722]


def test_text_has_the_contrast_that_wcag_asks():
    fills = [value for name, value in vars(colors).items() if name.startswith("PALE_")]
    inks = colors.INK, colors.FAINT, colors.GRADIENT
    pairs = [(ink, fill) for ink in inks for fill in (*fills, *colors.PANELS, colors.PAPER)]
    pairs += [(colors.ALARM, colors.PAPER), (colors.INK, colors.ZERO), (colors.BLUE, colors.PAPER)]
    for dark, light in pairs:
        assert (luminance(light) + 0.05) / (luminance(dark) + 0.05) >= 4.5, (dark, light)


@pytest.mark.parametrize("subject", [Value(1.0), nn.Layer(2, 2)], ids=["graph", "network"])
def test_a_drawing_brings_its_own_paper_for_dark_pages(subject):
    root = Picture(tn.draw(subject)).root
    paper = root[0][0]
    corners = np.array([point.split(",") for point in paper.get("points").split()], float)
    assert paper.get("fill") == colors.PAPER
    size = np.array(root.get("viewBox").split()[2:], float)
    np.testing.assert_allclose(np.ptp(corners, axis=0), size, atol=1)
