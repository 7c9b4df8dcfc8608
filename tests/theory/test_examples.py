"""Each example prints its findings and saves a plot."""

import pytest

FINDINGS = {
    "neurons": [
        "AND: one perceptron converged",
        "XOR: one perceptron did not converge",
        "XOR: two layers give [0.0, 1.0, 1.0, 0.0]",
    ],
    "networks": ["100 sigmoid units come within 0.00", "two triangles: 2-6-2-1 step units"],
    "learning": [
        "BP1-BP4 hold",
        "quadratic: in 50 steps a saturated neuron goes from 0.982 to 0.97",
    ],
}


@pytest.mark.parametrize("name", FINDINGS)
def test_example(example, name, tmp_path, capsys):
    example(name).main(plot=tmp_path / "plot.png")
    printed = capsys.readouterr().out
    assert [finding for finding in FINDINGS[name] if finding not in printed] == []
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
