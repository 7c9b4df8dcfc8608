"""What differs between operating systems: files, encodings, and packages that have no wheel."""

import ast
import errno
import os
import runpy
import subprocess
import sys
import tomllib
import types
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement

import tinygrad_nn as tn
from tinygrad_nn import extras
from tinygrad_nn.files import write_whole

ROOT = Path(__file__).parents[1]
TRANSFORMER = ROOT / "examples" / "transformer.py"


@pytest.fixture
def path(tmp_path):
    (tmp_path / "kept").write_bytes(b"old")
    return tmp_path / "kept"


@pytest.mark.everywhere
def test_the_engine_nets_checks_and_fit_need_nothing_that_a_platform_lacks(path):
    x, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    model = tn.nn.MLP(2, [8, 1], "tanh")
    assert tn.fit(model, x, y, "mse", epochs=2000, progress=True)["loss"][-1] < 0.01
    assert tn.predict(model, x).round().ravel().tolist() == y
    assert "BP4" in str(tn.backprop.verify(model, x, y))
    tn.gradcheck(model, x, y, loss=tn.nn.functional.mse_loss)
    assert tn.vmap(tn.grad(tn.square))(np.arange(3.0)).tolist() == [0, 2, 4]
    tn.draw(model(x)).save(path.with_suffix(".dot"))
    assert "tanh" in path.with_suffix(".dot").read_text("utf-8")


def test_saving_over_an_open_file_on_windows_says_so(path, monkeypatch):
    def deny(*_):
        raise PermissionError(errno.EACCES, "Access is denied")

    if sys.platform != "win32":
        monkeypatch.setattr(sys, "platform", "win32")
        monkeypatch.setattr(os, "replace", deny)
    with path.open("rb"), pytest.raises(PermissionError, match=r"open in a program.*kept"):
        write_whole(path, b"new")
    assert list(path.parent.iterdir()) == [path] and path.read_bytes() == b"old"


@pytest.mark.parametrize("failure", [None, errno.ENOTSUP, errno.EIO])
def test_macos_flushes_the_drive_before_the_old_file_goes(path, monkeypatch, failure):
    def fcntl(descriptor, command):
        seen.append((command, os.fstat(descriptor).st_size, path.read_bytes()))
        if failure:
            raise OSError(failure, "failed")

    seen = []
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setitem(sys.modules, "fcntl", types.SimpleNamespace(fcntl=fcntl, F_FULLFSYNC=51))
    if failure == errno.EIO:
        with pytest.raises(OSError, match="cannot write"):
            write_whole(path, b"newer")
    else:
        write_whole(path, b"newer")
    assert seen == [(51, 5, b"old")]
    assert path.read_bytes() == (b"old" if failure == errno.EIO else b"newer")


@pytest.mark.parametrize(
    ("text", "encoding"), [("café ", "cp1252"), ("café ", "utf-16"), ("cafe ", "utf-16-le")]
)
def test_the_transformer_refuses_other_encodings(path, text, encoding):
    read = runpy.run_path(str(TRANSFORMER))["read"]
    path.write_text(text * 100, encoding)
    with pytest.raises(SystemExit, match="Save it as UTF-8"):
        read(path, 10)
    path.write_text(text * 100, "utf-8-sig")  # as Notepad may
    assert read(path, 10)[0] == sorted(text)


def test_the_transformer_writes_any_alphabet_to_a_pipe(path):
    path.write_text("αβγδ" * 100, "utf-8")
    command = [sys.executable, TRANSFORMER, path, "--steps", "1", "--eager"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252", "PYTHONPATH": str(ROOT)}
    assert subprocess.check_output(command, env=environment).split()[-1] == b"?" * 300


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda x: x.name)
def test_an_examples_help_and_printed_text_fit_a_windows_pipe(example):
    source = example.read_text("utf-8")
    tree = ast.parse(source)
    shown = [ast.get_docstring(tree)] * ("__doc__" in source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("print", "_argument")):
            shown.append(ast.unparse(node))
    assert [
        text for text in shown if text.encode("cp1252", "ignore").decode("cp1252") != text
    ] == []


@pytest.mark.parametrize(
    ("platform", "machine", "left_out"),
    [
        ("linux", "aarch64", set()),
        ("darwin", "arm64", set()),
        ("win32", "AMD64", set()),
        ("win32", "ARM64", {"pygraphviz"}),
        ("emscripten", "wasm32", {"pygraphviz", "safetensors", "ml_dtypes", "xxhash", "llvmlite"}),
    ],
)
def test_only_what_has_no_wheel_is_left_out(platform, machine, left_out):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    needs = map(Requirement, project["dependencies"] + project["optional-dependencies"]["jit"])
    host = {"sys_platform": platform, "platform_machine": machine}
    assert {x.name for x in needs if x.marker and not x.marker.evaluate(host)} == left_out


@pytest.mark.parametrize("version", [None, "0.7.0"])
def test_checkpoints_name_what_they_lack_and_a_way_round(path, monkeypatch, version):
    old = version and types.SimpleNamespace(__version__=version)
    for name in ("safetensors", "safetensors.numpy"):
        monkeypatch.setitem(sys.modules, name, old)
    model, other = tn.nn.MLP(2, [3, 1]), tn.nn.MLP(2, [3, 1])
    for use in (lambda: tn.save(model, path), lambda: tn.load(path)):
        with pytest.raises(ImportError, match=r"safetensors 0\.8 or later.*np\.savez"):
            use()
    assert path.read_bytes() == b"old"
    np.savez(path.with_suffix(".npz"), **model.state_dict())
    other.load_state_dict(dict(np.load(path.with_suffix(".npz"))))
    assert other([1, 2]).item() == model([1, 2]).item()


@pytest.mark.parametrize(
    ("package", "cure"),
    [
        ("llvmlite", "cannot run machine code"),
        ("sklearn", r'micropip\.install\("scikit-learn"\)'),
        ("matplotlib", r'micropip\.install\("matplotlib"\)'),
    ],
)
def test_in_pyodide_a_missing_extra_names_a_cure_that_works_there(monkeypatch, package, cure):
    monkeypatch.setattr(sys, "platform", "emscripten")
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ModuleNotFoundError, match=cure):
        extras.require(package, "extra", "this")
