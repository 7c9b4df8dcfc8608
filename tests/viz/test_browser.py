"""The replay page, and the geometry of the pictures, in a real headless Chromium."""

from xml.etree import ElementTree

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.viz.reading import AWKWARD_NAMES, chain, neuron, texts, unrolled, worked_cost, worked_net
from tinygrad_nn import Value, nn
from tinygrad_nn.nn import functional as F

pytest.importorskip("playwright")

from docs.make_images import CHROMIUM, DOCS, chromium, make_images

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="there is no chromium on the PATH")


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def show(browser, tmp_path):
    """Opens a drawing. The page may raise no error, and load nothing but itself."""
    page = browser.new_page(viewport={"width": 1000, "height": 700})
    path, errors, requests = tmp_path / "replay.html", [], set()
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.add(request.url))

    def open_page(drawing):
        drawing.save(path)
        page.goto(path.as_uri())
        return page

    yield open_page
    page.close()
    assert not errors
    assert requests == {path.as_uri()}


def visible(page, selector):
    """The text that can be seen in the first such part of the picture."""
    return page.locator(selector).first.evaluate(
        """part => [...part.querySelectorAll("text")]
            .filter(text => getComputedStyle(text).visibility == "visible")
            .map(text => text.textContent)"""
    )


def test_buttons_and_keys_step_through_both_passes(show):
    page = show(tn.draw(neuron()))
    assert page.inner_text("#count") == "0 / 7"
    assert page.is_disabled("#back")
    assert "0.4621" not in visible(page, "svg")
    page.click("#next")
    assert visible(page, ".lit") == ["v1 = w × x", "value", "-6", "grad"]
    for _ in range(6):
        page.keyboard.press("ArrowRight")
    assert page.inner_text("#phase") == "backward"
    assert visible(page, ".lit") == ["v1 = w × x", "value", "-6", "grad", "0.7864"]
    assert "= 0.7864 × 2 = 1.573" in " ".join(page.inner_text("#equations").split())
    assert "1.573" in visible(page, "svg")
    assert page.is_disabled("#next")
    page.keyboard.press("ArrowLeft")
    assert page.inner_text("#title") == "v2 = v1 + b"
    assert "1.573" not in visible(page, "svg")
    page.click("#back")
    assert page.inner_text("#count") == "5 / 7"
    page.keyboard.press("Home")
    assert page.locator(".lit").count() == 0
    page.fill("#slider", "3")
    assert page.inner_text("#title") == "out = tanh(v2)"


def test_pan_and_zoom(show):
    page = show(tn.draw(neuron()))

    def place():
        return np.array(list(page.locator("#box0").bounding_box().values()))

    start = place()
    page.mouse.move(500, 300)
    page.mouse.down()
    page.mouse.move(560, 280)
    page.mouse.up()
    np.testing.assert_allclose(place() - start, [60, -20, 0, 0], atol=0.5)
    page.click("#in")
    assert place()[2] == pytest.approx(1.3 * start[2], rel=0.01)
    page.keyboard.press("0")
    np.testing.assert_allclose(place(), start, atol=0.5)
    page.mouse.move(*start[:2])
    before = page.get_attribute("svg", "viewBox")
    page.mouse.wheel(0, -200)
    page.wait_for_selector(f'svg:not([viewBox="{before}"])')
    assert place()[2] > 1.2 * start[2]
    np.testing.assert_allclose(place()[:2], start[:2], atol=2)  # what is under the pointer stays


def test_the_lit_node_of_a_long_graph_stays_in_view_and_legible(show):
    page = show(tn.draw(chain(60)))
    for step in ("1", "60", "121"):
        page.fill("#slider", step)
        box = page.locator(".lit").bounding_box()
        assert box["x"] > 0 and box["x"] + box["width"] < 1000 and box["width"] > 80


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
    assert all(name in page.inner_text("#equations") for name in AWKWARD_NAMES)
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
        ([wide, tn.rand(784) * -1e-3, np.eye(10)[3]], {}),
    ]:
        page = show(tn.draw(*subjects, **options, direction=direction))
        page.set_viewport_size({"width": 4000, "height": 4000})  # tiny text is measured roughly
        page.keyboard.press("0")
        assert page.locator("svg").evaluate(FAULTS) == []


def test_the_pictures_in_the_docs_are_up_to_date(browser, tmp_path):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pytest.importorskip("sklearn")
    make_images(browser, tmp_path)
    pyplot.close("all")

    def contents(folder):  # not the bytes, since a layout depends on the machine's fonts
        return {
            path.name: path.suffix == ".svg" and sorted(texts(ElementTree.parse(path)))
            for path in folder.iterdir()
        }

    assert contents(tmp_path) == contents(DOCS / "images"), "run python docs/make_images.py"
