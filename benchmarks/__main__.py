"""Time everything beside the peers, and write the figures into the docs."""

import argparse
import json
from pathlib import Path

from benchmarks import measure, report

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("mnist", type=Path, help="the file that examples/mnist.py takes")
    parser.add_argument("--seed", type=int, default=0, help="for the drawn sizes")
    parser.add_argument("--raw", type=Path, help="also write the measurements here, as JSON")
    options = parser.parse_args()
    if not options.mnist.is_file():
        parser.error(f"there is no file {options.mnist}")
    data = measure.everything(options.seed, options.mnist)
    if options.raw:
        options.raw.write_text(json.dumps(data))
    sections = report.sections(data)
    for page in ("README.md", "docs/performance.md"):
        report.fill(Path(page), sections)
    report.chart(data, "docs/speed.svg")
    print(sections["targets"])
