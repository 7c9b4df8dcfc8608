import os
import signal
import sys

import numpy.fft  # noqa: F401 (it loads lazily, and the references copy NumPy's namespace)
import pytest
from hypothesis import HealthCheck, settings

import tinygrad_nn as tn
from tests import lacking

os.environ.setdefault("MPLBACKEND", "Agg")
# For the workers that pytest starts: an idle thread of BLAS would spin on another worker's core.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
# A shell's background job ignores Ctrl-C, and a test that sends it would then never end.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


def pytest_configure(config):
    config.pluginmanager.register(lacking)
    config.addinivalue_line("markers", "everywhere: no platform may skip this test")


@pytest.fixture(autouse=True)
def _fresh():
    tn.seed(0)
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
