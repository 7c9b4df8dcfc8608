"""Skips a test that stops because it needs what this platform cannot have, and says what.

That is so only in Pyodide and on Windows on ARM. It is still a failure if the library itself
stumbles on the lack, and not by way of one of its own clear errors.
"""

import builtins
import itertools
import os
import platform
import sys
import traceback
from pathlib import Path
from unittest import mock

import pytest

import tinygrad_nn as tn

IS_PYODIDE = sys.platform == "emscripten"
IS_EMULATED = Path(sys.executable or "").name == "emulated"  # as .ci/platforms names qemu's Python
if IS_PYODIDE:  # which has builds of its own of the last six
    NO_WHEEL = {"llvmlite", "pygraphviz", "safetensors", "dask"}
    NO_WHEEL |= {"matplotlib", "ml_dtypes", "pandas", "scipy", "sklearn", "xxhash"}
else:
    NO_WHEEL = {"pygraphviz"} if (sys.platform, platform.machine()) == ("win32", "ARM64") else set()
NOT_IN_WEBASSEMBLY = {
    "test_a_frame_of_a_large_model_on_endless_data_is_small": "addresses of 32 bits",
    "test_links_permissions_and_special_files_are_respected": "no named pipes",
    "test_a_step_that_fails_changes_nothing": "no flag for an overflow",
    "test_numpys_error_settings_are_back_after_a_pass_even_if_it_fails": "no flag for an overflow",
}

if IS_EMULATED:  # qemu 7 may abort if a forked child starts a thread, as compiling does
    from tinygrad_nn.compiler.llvm import library

    os.register_at_fork(after_in_child=lambda: setattr(library, "thread_count", lambda: 1))

PACKAGE = Path(tn.__file__).parent
MAY_ASK = [PACKAGE / name for name in ("extras.py", "viz/layout.py", "compiler")]


def reason(error):
    files = [Path(frame.filename) for frame in traceback.extract_tb(error.__traceback__)]
    ours = [file for file in files if file.is_relative_to(PACKAGE.parent)]
    if ours and ours[-1].is_relative_to(PACKAGE) and not any(map(ours[-1].is_relative_to, MAY_ASK)):
        return None
    if isinstance(error, ImportError):
        package = (error.name or getattr(error.__cause__, "name", None) or "").partition(".")[0]
        if package in NO_WHEEL:
            return f"PyPI has no wheel of {package} for this platform"
        if IS_PYODIDE and package == "_multiprocessing":
            return "Pyodide has no processes"
    if IS_PYODIDE and "does not support processes" in str(error):
        return "Pyodide has no processes"
    if IS_PYODIDE and "can't start new thread" in str(error):
        return "Pyodide has no threads"
    return None


def skipped_if_lacking(report, error):
    if report.failed and (why := reason(error)):
        report.outcome, report.longrepr = "skipped", (report.fspath, 0, why)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if NO_WHEEL and call.excinfo and not item.get_closest_marker("everywhere"):
        return skipped_if_lacking(report, call.excinfo.value)
    return report


class Absent:
    """Stands for a test file's import, so that only the tests that use the package are skipped."""

    def __init__(self, package):
        self._package = package

    def __getattr__(self, name):
        if (
            name.startswith(("_", "pytest")) or name == "named_parameters"
        ):  # or it passes for a model
            raise AttributeError(name)
        return self

    def __call__(self, *args, **kwargs):
        raise ModuleNotFoundError(f"No module named {self._package!r}", name=self._package)


def import_or_stand_in(name, globals=None, *args, real=builtins.__import__, **kwargs):
    importer = (globals or {}).get("__name__", "")
    try:
        return real(name, globals, *args, **kwargs)
    except ModuleNotFoundError as error:
        is_of_use = importer.startswith("tests.") and not importer.startswith("tests.compiler.test")
        if is_of_use and reason(error):
            return Absent(error.name)
        raise


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    if not NO_WHEEL:
        return (yield)
    with mock.patch("builtins.__import__", import_or_stand_in):
        report = yield
    if report.failed:
        error = report.call.excinfo.value
        report = skipped_if_lacking(report, error.__cause__ or error)
    if report.skipped:  # or another file would import the half that has run
        sys.modules.pop(report.nodeid.removesuffix(".py").replace("/", "."), None)
    return report


def pytest_collection_modifyitems(items):
    def names_an_absent_class(mark):
        return mark.name == "filterwarnings" and any(f"::{x}." in mark.args[0] for x in NO_WHEEL)

    for item in items if IS_PYODIDE else ():
        if why := NOT_IN_WEBASSEMBLY.get(item.originalname):
            item.add_marker(pytest.mark.skip(reason=f"WebAssembly has {why}"))
        for node in item.listchain():  # pytest would stop on failing to import the class
            node.own_markers[:] = itertools.filterfalse(names_an_absent_class, node.own_markers)
