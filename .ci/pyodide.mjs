// Runs pytest in Pyodide. Usage: node .ci/pyodide.mjs SET_UP_FOLDER [pytest's arguments]
const [home, ...args] = process.argv.slice(2);
const { loadPyodide } = await import(`${home}/node_modules/pyodide/pyodide.mjs`);
const pyodide = await loadPyodide({ env: { ...process.env, HOME: "/home/pyodide" } });
pyodide.mountNodeFS("/site", `${home}/site`);
pyodide.mountNodeFS("/checkout", process.cwd());
pyodide.globals.set("args", pyodide.toPy(args));
process.exitCode = pyodide.runPython(`
import os, sys
os.chdir("/checkout")
sys.path.append("/site")
import pytest
int(pytest.main(["--capture=sys", "-p", "no:faulthandler", *args]))
`);
