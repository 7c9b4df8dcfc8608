"""A debugpy session, as an editor holds it, that stops inside a step while it is traced."""

import contextlib
import itertools
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import tinygrad_nn as tn

pytest.importorskip("debugpy")

SCRIPT = """
import numpy as np, tinygrad_nn as tn
model = tn.nn.Linear(2, 1, bias=False)
model.weight.data = [[1.0, 1.0]]
opt, scale = tn.optim.SGD(model.parameters(), lr=0.5), 2

@tn.jit
def step(x):
    opt.zero_grad()
    h = x * scale
    loss = model(h).sum()  # stop
    loss.backward()
    opt.step()
    return loss

x = np.array([1.0, 2.0])
losses = [step(x).item() for _ in range(4)]
scale = 4
losses.append(step(x).item())
print(losses, model.weight.tolist(), len(step._variants))
"""
STOP = next(k for k, line in enumerate(SCRIPT.splitlines(), 1) if line.endswith("# stop"))


class Editor:
    """The client's side of the Debug Adapter Protocol."""

    def __init__(self, stream):
        self._stream, self._numbers, self._unread = stream, itertools.count(1), []

    def send(self, command, **arguments):
        number = next(self._numbers)
        request = {"seq": number, "type": "request", "command": command, "arguments": arguments}
        body = json.dumps(request).encode()
        self._stream.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self._stream.flush()
        return number

    def ask(self, command, **arguments):
        answer = self.wait("request_seq", self.send(command, **arguments))
        assert answer["success"], answer
        return answer.get("body")

    def wait(self, key, *values):
        while not (found := [x for x in self._unread if x.get(key) in values]):
            header, _ = self._stream.readline(), self._stream.readline()
            if not header:
                return {"event": "terminated"}
            self._unread.append(json.loads(self._stream.read(int(header.split()[1]))))
        self._unread.remove(found[0])
        return found[0]

    def variables(self, parent):
        found = self.ask("variables", variablesReference=parent["variablesReference"])
        return {variable["name"]: variable for variable in found["variables"]}


@contextlib.contextmanager
def debugging(script):
    """Run a script that connects to a port which this test has opened."""
    script.write_text(SCRIPT, encoding="utf-8")
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(120)
        address = f"127.0.0.1:{server.getsockname()[1]}"
        command = [sys.executable, "-m", "debugpy", "--connect", address, "--wait-for-client"]
        environment = os.environ | {"PYTHONPATH": str(Path(tn.__file__).parents[1])}
        with subprocess.Popen(
            [*command, script], env=environment, stdout=subprocess.PIPE, text=True
        ) as process:
            try:
                with server.accept()[0] as connection, connection.makefile("rwb") as stream:
                    connection.settimeout(120)
                    editor = Editor(stream)
                    editor.ask("initialize", adapterID="test", pathFormat="path")
                    editor.send("attach", justMyCode=True)
                    editor.wait("event", "initialized")
                    source = {"path": str(script)}
                    editor.ask("setBreakpoints", source=source, breakpoints=[{"line": STOP}])
                    editor.ask("configurationDone")
                    yield editor, process
            finally:
                process.kill()


def test_stopping_in_a_step_shows_values_and_changes_no_result(tmp_path):
    with debugging(tmp_path / "script.py") as (editor, process):
        thread = {"threadId": editor.wait("event", "stopped")["body"]["threadId"]}

        def look():
            frame = editor.ask("stackTrace", **thread)["stackFrames"][0]
            own, outer = editor.ask("scopes", frameId=frame["id"])["scopes"]
            assert "model" in editor.variables(outer)
            return frame, editor.variables(own)

        frame, variables = look()
        assert (frame["name"], frame["line"]) == ("step", STOP)
        assert "[2., 4.]" in variables["h"]["value"] and "[1., 2.]" in variables["x"]["value"]
        assert "[2., 4.]" in editor.variables(variables["h"])["data"]["value"]
        typed = {"expression": "(h * h).sum().item()", "context": "repl"}
        assert editor.ask("evaluate", frameId=frame["id"], **typed)["result"] == "20.0"

        editor.ask("next", **thread)
        editor.wait("event", "stopped")
        frame, variables = look()
        assert frame["line"] == STOP + 1 and "6." in variables["loss"]["value"]

        stops = 0
        while not stops or editor.wait("event", "stopped", "terminated")["event"] == "stopped":
            stops += 1
            editor.ask("continue", **thread)
        output = process.communicate(timeout=120)[0]
    assert output.strip() == "[6.0, -4.0, -14.0, -24.0, -68.0] [[-5.0, -11.0]] 2"
    assert stops == 3  # the call that was looked into, and the two traces that were kept
