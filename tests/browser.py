"""Fixtures for a real headless Chromium. A test file that imports them is skipped without one."""

import pytest

pytest.importorskip("playwright")

from docs.make_images import CHROMIUM, chromium
from tests.lacking import IS_EMULATED


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("there is no chromium on the PATH")
    if IS_EMULATED:
        pytest.skip("qemu cannot start Playwright's driver")
    with chromium() as launched:
        yield launched


@pytest.fixture
def open_page(browser, tmp_path):
    """Opens some HTML. The page may raise no error, and load nothing but itself."""
    page = browser.new_page(has_touch=True)
    path, errors, requests = tmp_path / "page.html", [], set()
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.add(request.url))

    def opened(html, window):
        path.write_text(html, "utf-8")
        page.set_viewport_size(window)
        page.goto(path.as_uri())
        return page

    yield opened
    page.close()
    assert not errors
    assert requests == {path.as_uri()}
