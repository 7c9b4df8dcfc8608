"""What keeps a gradient from being lost or spoilt without a word."""

import sys

if sys.platform == "emscripten":
    from . import freeing as freeing
