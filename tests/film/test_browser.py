"""A film's page in a real headless Chromium."""

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.browser import browser as browser
from tests.browser import open_page as open_page
from tests.film.reading import KINDS, Custom, filmed, needs_graphviz, points
from tinygrad_nn import nn, optim
from tinygrad_nn.nn import functional as F

expect = pytest.importorskip("playwright.sync_api").expect


@pytest.fixture
def show(open_page):
    """Opens a film, and waits until it is drawn."""

    def opened(film, in_notebook=False):
        html = film._repr_html_() if in_notebook else film.html
        page = open_page(html, {"width": 1280, "height": 720})
        (page.frame_locator("iframe") if in_notebook else page).locator("[data-ready]").wait_for()
        return page

    return opened


def pixels(page, canvas):
    return page.evaluate("id => document.getElementById(id).toDataURL()", canvas)


def test_play_the_slider_the_keys_and_the_loss_curve_move_through_the_run(show):
    film = filmed(Custom(), *points(), "cross_entropy", epochs=8)
    page = show(film)
    step, last = page.locator("#step"), [pixels(page, name) for name in ("net", "view", "loss")]
    assert step.inner_text() == "8"
    page.locator("#slider").fill("2")
    assert (step.inner_text(), page.inner_text("#cost")) == ("2", f"{film.losses[2]:.3g}")
    assert not {pixels(page, name) for name in ("net", "view", "loss")} & {*last}
    page.keyboard.press("ArrowRight")
    assert step.inner_text() == "3"
    box = page.locator("#loss").bounding_box()
    page.mouse.click(box["x"] + 44, box["y"] + 30)
    assert step.inner_text() == "0"

    page.clock.install()
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 60)
    page.click("#play")
    page.clock.run_for(900)
    page.keyboard.press(" ")
    page.clock.run_for(900)
    assert step.inner_text() == "2"
    page.click("#play")
    page.clock.run_for(9000)
    assert (step.inner_text(), page.get_attribute("#play", "aria-label")) == ("8", "Play")
    assert pixels(page, "net") == last[0]


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_film_fits_a_projector_and_a_phone(show, kind):
    page = show(KINDS[kind]())
    assert page.text_content("#subject") == kind
    assert page.evaluate("document.documentElement.scrollHeight") == 720
    assert ("Diverged" in page.inner_text("#anatomy")) == (kind == "Predicted y")
    page.select_option("#edges", "slopes")
    page.set_viewport_size({"width": 360, "height": 700})
    page.locator("#slider").fill("1")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_the_plane_is_coloured_by_class_the_right_way_up(show):
    model = nn.Linear(2, 1)
    model.weight.data, model.bias.data = [[1, 2]], 0
    page = show(tn.Film(model, [[-1, -1], [1, 1]], [0, 1], "binary_cross_entropy_with_logits"))

    def is_blue(across, down):
        red, _, blue, _ = page.evaluate(
            """([x, y]) => { const canvas = document.getElementById("view");
            const place = [x * canvas.width, y * canvas.height, 1, 1];
            return [...canvas.getContext("2d").getImageData(...place).data] }""",
            [across, down],
        )
        return blue > red

    assert [is_blue(x, y) for x in (0.3, 0.7) for y in (0.2, 0.75)] == [True, False] * 2
    assert [is_blue(x, 0.48) for x in (0.2, 0.9)] == [False, True]


def test_dead_units_and_gradients_are_told_and_a_unit_can_be_pointed_at(show):
    model, (x, y) = Custom(), points()
    model.hidden.bias.data = [1, -99, 1, 1, -99]
    page = show(tn.Film(model, x, y, "cross_entropy"))
    assert page.locator(".state").first.inner_text() == "2 of 5 dead"
    F.cross_entropy(model(x), y).backward()
    assert (
        page.locator(".size").first.inner_text()
        == f"{np.linalg.norm(model.hidden.weight.grad):.2g}"
    )
    left, top, side, _ = page.evaluate("places[1].boxes[1]")
    page.hover("#net", position={"x": left + side / 2, "y": top + side / 2})
    assert page.inner_text("#tip") == "hidden, unit 2\ndead: 0 for every sample"
    assert page.inner_text("#subject") == "hidden, unit 2"


@pytest.mark.parametrize("decay", [0, 0.1])
@needs_graphviz
def test_any_frame_replays_a_chosen_sample_at_its_weights(show, decay):
    model, (x, y), costs = Custom(), points(), []

    def penalised(out, y):
        return F.cross_entropy(out, y) + decay * (model.out.weight**2).sum()

    loss = penalised if decay else F.cross_entropy
    film, opt = tn.Film(model, x, y, loss, replay=[5, 31]), optim.SGD(model.parameters(), lr=0.5)
    for _ in range(4):
        opt.zero_grad()
        cost = loss(model(x[31:32]), y[31:32])
        cost.backward()
        costs.append([cost.item(), np.abs(model.hidden.weight.grad.numpy()).max()])
        opt.step()
        film()
    page = show(film)
    page.locator("#slider").fill("1")
    page.click("#view", position=dict(zip("xy", page.evaluate("spots[1]"), strict=True)))
    page.click("#open")
    replay = page.frame_locator("#replay")
    replay.locator("#last").click()
    for frame in (1, 2):
        page.locator("#slider").fill(str(frame))
        expect(replay.locator("#caption")).to_contain_text(f"step {frame}, row 31")
        assert "BP4" in replay.locator("#title").inner_text()
        assert f"{costs[frame][1]:.4g}" in replay.locator("#equations").text_content()
    replay.locator("#slider").fill("3")
    assert f"{costs[2][0]:.4g}" in replay.locator("#equations").text_content()
    page.keyboard.press("Escape")
    expect(page.locator("#net")).to_be_visible()


@needs_graphviz
def test_it_plays_in_a_notebook_and_names_stay_text(show):
    pd = pytest.importorskip("pandas")
    (x, y), name = points(), "</script><b>$x\"'&"
    table, targets = pd.DataFrame(x, columns=[name, "<!--"]), pd.Series(y + 0.5, name=name)
    inner = show(filmed(nn.MLP(2, [2, 1]), table, targets, "mse"), True).frame_locator("iframe")
    assert inner.locator("#subject").inner_text() == f"Predicted {name}"
    inner.locator("#open").click()
    expect(inner.frame_locator("#replay").locator("#caption")).to_contain_text("epoch 3")
