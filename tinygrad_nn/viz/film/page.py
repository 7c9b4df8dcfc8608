"""The page of a film: its frames, packed, with the script that plays them."""

from __future__ import annotations

import base64
import html
import zlib
from importlib import resources
from string import Template
from typing import Any

import numpy as np

from ...autograd.op import Array
from ..page import as_script
from .camera import Camera, Shot
from .pictures import evenly
from .scales import staged

MOST_BYTES = 4_900_000
_SCRIPTS = ("paint.js", "net.js", "charts.js", "player.js")


def page(camera: Camera, shots: list[Shot], unit: str) -> str:
    """The whole page. It has fewer frames, if all of them would make it too large."""
    folder = resources.files(__package__)
    template = Template(folder.joinpath("page.html").read_text("utf-8"))
    script = "".join(folder.joinpath(name).read_text("utf-8") for name in _SCRIPTS)
    about, fixed = camera.about | {"unit": unit}, {}
    if camera.replays and camera.replays.html:
        about["replays"] = camera.replays.count
        fixed["replayPage"] = np.frombuffer(camera.replays.html.encode(), np.uint8)[None]
    if camera.thumbnails is not None:
        fixed["thumbnails"] = camera.thumbnails
    most = len(shots)
    while True:
        kept = [shots[k] for k in evenly(len(shots), most)]
        frames = [shot.frame | (shot.replays() if about["replays"] else {}) for shot in kept]
        scene, arrays = staged(about, frames)
        data = scene | {"steps": [shot.step for shot in kept]} | _packed(arrays | fixed)
        text = template.substitute(
            title=html.escape(f"{scene['model']} learning"),
            data=as_script(data),
            script=script,
        )
        size = len(text.encode())
        if size <= MOST_BYTES or most <= 2:
            return text
        most = max(int(most * 0.9 * MOST_BYTES / size), 2)


def _packed(arrays: dict[str, Array]) -> dict[str, Any]:
    """Each byte is stored as its change since the frame before, which compresses well."""
    index, parts = [], []
    for name, values in arrays.items():
        rows = values.astype(values.dtype.newbyteorder("<")).reshape(len(values), -1)
        planes = rows.view(np.uint8).reshape(*rows.shape, values.itemsize).transpose(2, 0, 1)
        parts.append(np.diff(planes, axis=1, prepend=np.uint8(0)).tobytes())
        index.append([name, values.itemsize, values.shape])
    return {"index": index, "bytes": base64.b64encode(zlib.compress(b"".join(parts), 3)).decode()}
