"""The replay page, and the geometry of the pictures, in a real headless Chromium."""

from xml.etree import ElementTree

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.browser import browser as browser
from tests.browser import open_page as open_page
from tests.viz.reading import (
    AWKWARD_NAMES,
    Picture,
    chain,
    neuron,
    texts,
    unrolled,
    worked_cost,
    worked_net,
)
from tinygrad_nn import Value, nn
from tinygrad_nn.nn import functional as F
from tinygrad_nn.viz.network import read_network
from tinygrad_nn.viz.network_replay import NetworkReplay
from tinygrad_nn.viz.page import framed

PROJECTOR, PHONE = {"width": 1280, "height": 720}, {"width": 390, "height": 700}
LAPTOP = {"width": 1000, "height": 700}


@pytest.fixture
def show(open_page):
    """Opens a drawing, or a page."""
    return lambda drawing, window=LAPTOP: open_page(getattr(drawing, "html", drawing), window)


@pytest.fixture(scope="module")
def long_chain():
    return tn.draw(chain(40))


@pytest.fixture(scope="module")
def network():
    return tn.draw(worked_net(), [1, 2], [1, 0])


def place(page, selector):
    return np.array(list(page.locator(selector).bounding_box().values()))


def is_in_view(page, selector):
    return page.locator(selector).evaluate_all(
        """parts => parts.length > 0 && parts.every(part => {
            const a = part.getBoundingClientRect();
            const b = document.getElementById("stage").getBoundingClientRect();
            return a.left > b.left - 1 && a.right < b.right + 1
                && a.top > b.top - 1 && a.bottom < b.bottom + 1; })"""
    )


def type_size(page):
    """Of the picture's text, in pixels."""
    return page.locator(".node text").first.evaluate(
        "text => text.getScreenCTM().a * text.getAttribute('font-size')"
    )


def said(page):
    return "".join(page.text_content("#equations").split())


def visible(page, selector):
    """The text that can be seen in the first such part of the picture."""
    return page.locator(selector).first.evaluate(
        """part => [...part.querySelectorAll("text")]
            .filter(text => getComputedStyle(text).visibility == "visible")
            .map(text => text.textContent)"""
    )


def test_buttons_and_keys_step_through_both_passes(show):
    page = show(tn.draw(neuron()))
    assert page.inner_text("#count") == "0 / 9"
    assert page.is_disabled("#back")
    assert "0.4621" not in visible(page, "svg")
    page.click("#next")
    assert visible(page, ".lit") == ["v1 = w × x", "value", "-6", "grad"]
    for _ in range(8):
        page.keyboard.press("ArrowRight")
    assert page.inner_text("#phase") == "backward"
    assert visible(page, ".lit") == ["v1 = w × x", "value", "-6", "grad", "0.7864"]
    assert said(page).endswith("=0.7864×(−3)=−2.359")
    assert "-2.359" in visible(page, "svg")
    assert page.is_disabled("#next")
    page.keyboard.press("ArrowLeft")
    assert page.inner_text("#lead") == "The share for w."
    assert "-2.359" not in visible(page, "svg") and "1.573" in visible(page, "svg")
    page.click("#back")
    assert page.inner_text("#count") == "7 / 9"
    page.keyboard.press("Home")
    assert page.locator(".lit").count() == 0
    page.fill("#slider", "3")
    assert page.inner_text("#title") == "out = tanh(v2)"


def test_the_running_total_is_on_the_picture(show):
    h = Value(9.0, "h")
    page = show(tn.draw(h * h))
    for step, total in [("2", []), ("3", ["9 so far"]), ("4", ["18"]), ("3", ["9 so far"])]:
        page.fill("#slider", step)
        assert visible(page, "#box0") == ["h", "value", "9", "grad", *total]
    assert page.locator("svg").evaluate(FAULTS.replace('".node", "text"', '".node"')) == []


def test_bp4_lights_its_weights_and_writes_their_gradients_on_them(show, network):
    page = show(network)
    page.fill("#slider", "5")
    assert visible(page, "#weight2_0_1_tag") == ["-0.6"]
    page.click("#next")
    assert visible(page, "#weight2_0_1_tag") == ["-0.6", "-0.0997"]
    lit = page.locator(".lit").evaluate_all("parts => parts.map(part => part.id)")
    assert lit == [f"weight2_{j}_{k}_tag" for j in (0, 1) for k in (0, 1)]
    assert page.locator("#equations msup").first.evaluate("m => m instanceof MathMLElement")


def test_edges_too_many_to_label_show_their_gradients_by_width(show):
    model, x = nn.MLP(7, [7], init=lambda weight: np.eye(7)), np.arange(7.0)
    page = show(tn.draw(model, x, np.zeros(7)))

    def widths():
        paths = page.locator(".edge path")
        return np.array(paths.evaluate_all("all => all.map(p => +p.style.strokeWidth)"))

    order = page.locator(".edge").evaluate_all("all => all.map(e => e.id.split('_').slice(1))")
    j, k = np.array(order, int).T
    np.testing.assert_allclose(widths(), 0.7 + 2.8 * (j == k), 1e-4)
    page.keyboard.press("End")
    np.testing.assert_allclose(widths(), 0.7 + 2.8 * j * k / 36, 1e-4)


def test_pan_and_zoom(show):
    page = show(tn.draw(neuron()))
    start = place(page, "#box0")
    page.mouse.move(500, 300)
    page.mouse.down()
    page.mouse.move(560, 280)
    page.mouse.up()
    np.testing.assert_allclose(place(page, "#box0") - start, [60, -20, 0, 0], atol=0.5)
    page.keyboard.press("Shift+ArrowRight")
    page.keyboard.press("Shift+ArrowUp")
    np.testing.assert_allclose(place(page, "#box0") - start, [-20, 60, 0, 0], atol=0.5)
    assert page.inner_text("#count") == "0 / 9"
    page.click("#in")
    assert place(page, "#box0")[2] == pytest.approx(1.3 * start[2], rel=0.01)
    page.keyboard.press("0")
    np.testing.assert_allclose(place(page, "#box0"), start, atol=0.5)
    turn_wheel(page, start[:2], -200)
    assert place(page, "#box0")[2] > 1.2 * start[2]
    # What is under the pointer stays.
    np.testing.assert_allclose(place(page, "#box0")[:2], start[:2], atol=2)


def turn_wheel(page, point, pixels):
    page.mouse.move(*point)
    before = page.get_attribute("svg", "viewBox")
    page.mouse.wheel(0, pixels)
    page.wait_for_selector(f'svg:not([viewBox="{before}"])')


def test_a_pinch_zooms_about_the_fingers_and_one_finger_pans(show, network):
    page = show(network, PHONE)
    screen = page.context.new_cdp_session(page)

    def drag(*places):
        for kind, points in zip(["Start", "Move", "End"], [*places, []], strict=True):
            fingers = [{"x": x, "y": y, "id": k} for k, (x, y) in enumerate(points)]
            screen.send(
                "Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": fingers}
            )
        return place(page, "#neuron1_0")

    start, centre = place(page, "#neuron1_0"), np.array([200, 200, 0, 0])
    spread = drag([(160, 200), (240, 200)], [(120, 200), (280, 200)])
    np.testing.assert_allclose(spread - centre, 2 * (start - centre), atol=2)
    np.testing.assert_allclose(drag([(200, 200)], [(250, 170)]) - spread, [50, -30, 0, 0], atol=1)


@pytest.mark.parametrize("window", [PROJECTOR, PHONE], ids=["projector", "phone"])
def test_a_step_shows_its_node_whatever_was_done_to_the_view(show, long_chain, window):
    page = show(long_chain, window)
    for step, disturb in [
        (1, lambda: None),
        (30, lambda: page.click("#fit")),
        (60, lambda: turn_wheel(page, (50, 100), 900)),
        (5, lambda: turn_wheel(page, (50, 100), -1500)),
        (81, lambda: page.keyboard.press("Shift+ArrowDown")),
    ]:
        disturb()
        page.fill("#slider", str(step))
        assert is_in_view(page, ".lit") and type_size(page) >= 12


def test_plus_zooms_towards_the_lit_node_and_home_and_resizing_refit(show, long_chain):
    page = show(long_chain)
    page.click("#next")
    page.click("#fit")
    for _ in range(8):
        page.keyboard.press("+")
    assert is_in_view(page, ".lit") and not is_in_view(page, ".node")
    page.keyboard.press("Home")
    assert is_in_view(page, ".node")
    before = page.get_attribute("svg", "viewBox")
    page.set_viewport_size({"width": 600, "height": 500})
    page.wait_for_selector(f'svg:not([viewBox="{before}"])')
    assert is_in_view(page, ".node") and place(page, ".graph")[2] > 590


@pytest.mark.parametrize(
    ("window", "least"), [(PROJECTOR, 16), (PHONE, 11)], ids=["projector", "phone"]
)
def test_a_small_net_fills_the_window_and_can_be_read(show, network, window, least):
    page = show(network, window)
    assert max(place(page, ".graph")[2:] / place(page, "#stage")[2:]) > 0.98
    while page.is_enabled("#next"):
        page.keyboard.press("ArrowRight")
        assert is_in_view(page, ".node.lit.tag, .node.lit[id^=neuron]") and type_size(page) >= least
        size = page.eval_on_selector("math", "m => parseFloat(getComputedStyle(m).fontSize)")
        assert size >= max(least, 14)
        assert window is PHONE or page.is_hidden("#more")
    assert page.evaluate("document.querySelector('nav').scrollWidth") <= window["width"]


def test_equations_that_are_cut_off_say_so_and_keys_scroll_them(show):
    tn.seed(0)
    page = show(tn.draw(nn.MLP(6, [6], "tanh"), np.ones(6) / 7, np.ones(6)), PHONE)
    page.keyboard.press("End")
    signs = []
    while page.is_visible("#more") and len(signs) < 20:
        signs.append(page.inner_text("#more"))
        page.keyboard.press("ArrowDown")
    assert signs[0] == "more ↓" and signs[-1] == "more →" and page.is_hidden("#more")
    x, y, width, height = place(page, "#equations math:last-child >> nth=-1")
    assert x + width <= PHONE["width"] and y + height <= PHONE["height"]
    for _ in range(len(signs) + 2):
        page.keyboard.press("ArrowUp")
    assert page.eval_on_selector("#panel", "p => [p.scrollLeft, p.scrollTop]") == [0, 0]


def test_a_replay_in_a_notebook_keeps_to_its_frame(show, network):
    page = show(f"<h1>Notes</h1>{network.replay()._repr_html_()}")
    frame = page.frames[1]
    page.keyboard.press("ArrowRight")
    assert frame.inner_text("#count") == "0 / 9"
    frame.click("#stage")
    page.keyboard.press("ArrowRight")
    assert frame.inner_text("#count") == "1 / 9" and is_in_view(frame, ".lit")
    assert page.eval_on_selector("h1", "h => getComputedStyle(h).fontSize") == "32px"


def test_one_page_shows_any_weights_and_any_sample(show, network):
    other = worked_net()
    other.layers[0].weight, other.layers[1].bias = [[-31234.5, 0], [1.234e-5, 2]], [np.inf, -3]
    first = NetworkReplay(read_network(worked_net(), [1, 2], [1, 0], None))
    second = read_network(other, [-0.3, 0.7], [0, 1], None)
    page = show(framed(network.html, ""))
    frame = page.frames[1]
    vectors = {"weights": first.weights(second).tolist(), "sample": first.sample(second).tolist()}
    page.evaluate("m => frames[0].postMessage(m, '*')", {**vectors, "caption": "<b>"})
    frame.wait_for_selector("#caption:text('<b>')")
    # The script writes and styles the numbers just as Python does.
    drawing = tn.draw(other, [-0.3, 0.7], [0, 1])
    for index, step in enumerate(NetworkReplay(second).steps):
        frame.fill("#slider", str(index))
        expected = ElementTree.fromstring(f"<p>{''.join(step.equations)}</p>").itertext()
        assert said(frame) == "".join("".join(expected).split())
    picture = Picture(drawing)
    for name, node in picture.nodes.items():
        assert [text.replace("\xa0", " ") for text in visible(frame, f"#{name}")] == texts(node)
    for name, edge in picture.edges.items():
        style = frame.eval_on_selector(
            f"#{name} path", "p => [p.style.strokeWidth, p.style.stroke]"
        )
        assert float(style[0]) == pytest.approx(float(edge[0].get("stroke-width", 1)), abs=0.01)
        assert style[1] == f"rgb{tuple(bytes.fromhex(edge[0].get('stroke')[1:]))}"


def test_every_step_of_each_kind_of_replay_runs(show):
    cell, model = nn.RNNCell(2, 2), nn.MLP(40, [20, 3])
    for drawing in [
        tn.draw(unrolled(cell, 2)),
        tn.draw(unrolled(cell, 2), depth=0),
        tn.draw(chain(9), last=2),
        tn.draw(model, np.ones(40), [1, 0, 0]),
    ]:
        page = show(drawing)
        assert page.locator(".blank").count() > 0
        while page.is_enabled("#next"):
            page.keyboard.press("ArrowRight")
        assert page.inner_text("#phase") == "backward"
        assert page.locator(".blank").count() == 0


def test_awkward_names_are_shown_as_text(show):
    page = show(tn.draw(tn.stack([Value(1.0, name) for name in AWKWARD_NAMES]).sum()))
    assert set(AWKWARD_NAMES) <= set(visible(page, "svg"))
    page.keyboard.press("End")
    for name in reversed(AWKWARD_NAMES):
        assert name in page.text_content("#equations") and name in page.text_content("#lead")
        page.keyboard.press("ArrowLeft")
    assert page.locator("script").count() == 2


FAULTS = """svg => {
  const faults = [], rect = (part) => part.getBoundingClientRect();
  const paper = rect(svg.querySelector(".graph > polygon"));
  const within = (a, b) => a.left >= b.left - 0.5 && a.right <= b.right + 0.5
    && a.top >= b.top - 0.5 && a.bottom <= b.bottom + 0.5;
  const overlap = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
    && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 0.3 * Math.min(a.height, b.height);
  for (const selector of [".node", "text"]) {
    const parts = [...svg.querySelectorAll(selector)].map((part) => [part, rect(part)]);
    parts.forEach(([part, a], k) => {
      if (!within(a, paper)) faults.push("clipped: " + part.textContent);
      for (const [other, b] of parts.slice(0, k))
        if (overlap(a, b)) faults.push("overlap: " + part.textContent + other.textContent);
    });
  }
  for (const outline of svg.querySelectorAll(".node > :first-child:not(text)"))
    for (const text of outline.parentNode.querySelectorAll("text")) {
      const { x, y, width, height } = text.getBBox();
      if (![x, x + width].every((x) => outline.isPointInFill(new DOMPoint(x, y + height / 2))))
        faults.push("spills: " + text.textContent);
    }
  return faults;
}"""


@pytest.mark.parametrize("direction", ["LR", "TB"])
def test_nothing_overlaps_spills_or_is_clipped(show, direction):
    small, cell, wide = worked_net(), nn.GRUCell(2, 2), nn.MLP(784, [30, 10], dtype="float32")
    tiny = nn.MLP(4, [4, 4], activation="sigmoid")
    tiny.layers[1].weight = -1.234e-4 * np.ones((4, 4))  # the longest numbers there are
    for subjects, options in [
        ([worked_cost(small)], {}),
        ([unrolled(cell, 2)], {}),
        ([F.cross_entropy(wide(tn.rand((10, 784))), np.arange(10))], {"depth": 1}),
        ([tiny, np.ones(4), np.ones(4)], {}),
        ([wide], {}),
        ([nn.MLP(2, [6, 2, 1], "step", "step")], {"inputs": ["a long name for an input", "b"]}),
        ([wide], {"symbolic": True}),
        ([wide, tn.rand(784) * -1e-3, np.eye(10)[3]], {}),
    ]:
        drawing = tn.draw(*subjects, **options, direction=direction)
        pictures = [f'<meta charset="utf-8">{drawing.svg}']
        if len(subjects) == 3:  # a net's replay has a layout of its own
            pictures.append(drawing.html)
        for picture in pictures:
            page = show(picture, {"width": 4000, "height": 4000})  # tiny text is measured roughly
            assert page.locator("svg").evaluate(FAULTS) == []


def test_the_pictures_in_the_docs_are_up_to_date(browser, tmp_path):
    from docs.make_images import DOCS, make_images

    pyplot = pytest.importorskip("matplotlib.pyplot")
    pytest.importorskip("sklearn")
    make_images(browser, tmp_path)
    pyplot.close("all")

    def contents(folder):  # not the bytes, since a layout depends on the machine's fonts
        return {
            path.name: path.suffix == ".svg" and sorted(texts(ElementTree.parse(path)))
            for path in folder.iterdir()
            if not path.name.startswith("film")
        }

    assert contents(tmp_path) == contents(DOCS / "images"), "run python docs/make_images.py"
