"""Remake docs/images by running the code of drawing.md. It needs the dev extra and Chromium."""

import contextlib
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

DOCS = Path(__file__).resolve().parent
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--disable-quic",
    "--disable-gpu",
]


@contextlib.contextmanager
def chromium():
    """The system's Chromium, headless."""
    is_root = os.name == "posix" and os.geteuid() == 0  # its sandbox refuses to run as root
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=CHROMIUM, args=FLAGS, chromium_sandbox=not is_root
        )


def make_images(browser, folder):
    """Write each picture that drawing.md shows into `folder`."""
    manual = (DOCS / "drawing.md").read_text("utf-8")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        exec("\n".join(re.findall(r"```python\n(.*?)```", manual, re.S)), {})
        with browser.new_page(viewport={"width": 1280, "height": 720}) as page:
            for name, step in [("replay", "3"), ("backpropagation", "7")]:
                page.goto(Path(f"{name}.html").resolve().as_uri())
                page.fill("#slider", step)
                page.screenshot(path=f"{name}.png")
        for name in re.findall(r"\(images/(.+?)\)", manual):
            shutil.copyfile(name, folder / name)


if __name__ == "__main__":
    if CHROMIUM is None:
        sys.exit("the picture of the replay needs chromium on the PATH")
    with chromium() as browser:
        make_images(browser, DOCS / "images")
