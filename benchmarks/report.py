"""Measurements as Markdown tables and a chart."""

import re
from statistics import geometric_mean

from benchmarks import machine, workloads

SMALL = [work.name for work in workloads.LISTED if work.is_small]
_COLUMNS = ("eager", "PyTorch", "tn.jit", "jax.jit", "torch.compile", "tn.fit", "JAX scan")
_PEERS = ("PyTorch", "jax.jit", "torch.compile")


def _table(heads, rows):
    lines = [heads, ["---"] * len(heads), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def _figure(number):
    return "" if number is None else f"{number:,.0f}" if number >= 100 else f"{number:#.3g}"


def _microseconds(seconds):
    return _figure(seconds and seconds * 1e6)


def _ratios(times, ours, peer, names):
    return [times[name][peer] / times[name][ours] for name in names]


def _against_fastest(data, name):
    times = data["steps"][name]
    return min(times[peer] for peer in _PEERS if peer in times) / times["tn.jit"]


def _feature_ratios(data, size, interface):
    cases = {name: sizes[size] for name, sizes in data["features"].items()}
    return {k: t["PyTorch"] / t[interface] for k, t in cases.items() if interface in t}


def targets(data):
    """What is compared, how many times as fast or as small we are, and the least that is wanted."""
    steps, fits = data["steps"], data["fits"]["200"]
    eager, jit = (
        _ratios(steps, "eager", "PyTorch", SMALL),
        _ratios(steps, "tn.jit", "jax.jit", SMALL),
    )
    looped = _ratios(steps, "tn.fit", "JAX scan", [k for k in SMALL if "tn.fit" in steps[k]])
    drawn = [work for work in workloads.drawn(data["seed"]) if work.is_small]
    memory, imports = data["memory"], data["import"]
    return {
        "`tn.jit` against `jax.jit`, small nets, geometric mean": (geometric_mean(jit), 3.5),
        "the same, worst": (min(jit), 2),
        "the same, worst at drawn sizes": (min(_against_fastest(data, w.name) for w in drawn), 2),
        "`tn.jit` against the fastest peer, wide": (_against_fastest(data, "wide"), 1.2),
        "`tn.jit` against the fastest peer, lenet": (_against_fastest(data, "lenet"), 2),
        "`tn.fit(jit=True)` against JAX scan, geometric mean": (geometric_mean(looped), 2),
        "first compiled call against `jax.jit`, worst": (
            min(_ratios(data["first"], "tn.jit", "jax.jit", SMALL)),
            2,
        ),
        "eager against PyTorch, small nets, geometric mean": (geometric_mean(eager), 2.5),
        "eager against PyTorch, worst small net": (min(eager), 1.5),
        "eager against PyTorch, worse of wide and lenet": (
            min(_ratios(steps, "eager", "PyTorch", ["wide", "lenet"])),
            0.33,
        ),
        "eager against micrograd, scalar": (*_ratios(steps, "eager", "micrograd", ["scalar"]), 3),
        "eager features against PyTorch's, small inputs, geometric mean": (
            geometric_mean(_feature_ratios(data, "small", "eager").values()),
            1.5,
        ),
        "`MLPClassifier` against scikit-learn's, first fit at the defaults": (
            fits["scikit-learn"][0] / fits["tinygrad_nn"][0],
            5,
        ),
        "`import tinygrad_nn` against `import numpy`": (
            imports["numpy"] / imports["tinygrad_nn"],
            1 / 1.5,
        ),
        "peak memory against PyTorch's, wide": (
            memory["PyTorch"] / max(memory["eager"], memory["tn.jit"]),
            1 / 0.75,
        ),
    }


def _targets(data):
    rows = [
        (what, f"{ratio:.2f}×", f"{least:.3g}×", "yes" if ratio >= least else "**no**")
        for what, (ratio, least) in targets(data).items()
    ]
    return _table(("comparison", "we are better by", "target", "met"), rows)


def _steps(data):
    rows = []
    for work in [*workloads.LISTED, *workloads.drawn(data["seed"])]:
        times, first = data["steps"][work.name], data["first"].get(work.name)
        calls = " / ".join(f"{seconds * 1e3:.0f}" for seconds in first.values()) if first else ""
        figures = [_microseconds(times.get(column)) for column in _COLUMNS]
        rows.append((work.name, f"{work.description}, {work.optimizer}", *figures, calls))
    scalar = {name: seconds * 1e3 for name, seconds in data["steps"]["scalar"].items()}
    shares = {
        work.name: machine.flops(work) / data["steps"][work.name]["tn.jit"] / data["peak"]
        for work in workloads.LISTED
        if not work.is_small
    }
    megabytes = {name: size / 2**20 for name, size in data["memory"].items()}
    heads = ("workload", "net", *_COLUMNS, "first call, ms: ours / JAX")
    return f"""{_table(heads, rows)}

- The scalar workload takes {scalar["eager"]:.0f} ms, and {scalar["micrograd"]:.0f} ms in micrograd.
- The machine's measured peak is {data["peak"] / 1e9:.0f} GFLOP/s. Counting only its products, \
compiled wide reaches {shares["wide"]:.0%} of that, and lenet {shares["lenet"]:.0%}.
- A process that trains wide peaks at {megabytes["eager"]:.0f} MB eagerly, \
{megabytes["tn.jit"]:.0f} MB compiled, and {megabytes["PyTorch"]:.0f} MB in PyTorch.
- Importing takes {data["import"]["tinygrad_nn"] * 1e3:.0f} ms, of which NumPy is \
{data["import"]["numpy"] * 1e3:.0f} ms."""


def _features(data):
    ours = ("eager", "np.*", "tn.jit")
    ratios = {(s, k): _feature_ratios(data, s, k) for s in ("small", "large") for k in ours}

    def worst(name):
        return min(ratios[size, "eager"][name] for size in ("small", "large"))

    rows = []
    for name in sorted(data["features"], key=worst):
        times, (tenth, whole) = data["features"][name], data["feature peaks"][name]
        row = [name]
        for size in ("small", "large"):
            shown = [f"{ratios[size, k][name]:.2f}" if k in times[size] else "" for k in ours]
            row += [_microseconds(times[size]["PyTorch"]), *shown]
        growth = times["large"]["eager"] / times["tenth"]["eager"]
        rows.append([*row, f"{growth:.0f} / {whole / tenth:.0f}"])
    columns = [f"`{interface}`" if interface != "eager" else interface for interface in ours]
    heads = [head for s in ("small", "large") for head in (f"n = {data['sizes'][s]}: µs", *columns)]
    return _table(["feature", *heads, "growth"], rows)


def _jobs(data):
    rows = []
    for batch, fits in data["fits"].items():
        (first, second, accuracy), (peer, _, peer_accuracy) = fits.values()
        rows.append((
            f"`MLPClassifier` on the digits, batches of {batch}",
            f"{first:.2f} s, then {second:.2f} s; {accuracy:.1%} right",
            f"scikit-learn {peer:.2f} s; {peer_accuracy:.1%} right",
        ))  # fmt: skip
    check = data["gradcheck"]
    ours, peer = (f"{seconds:.3f} s" for seconds in check["small"].values())
    rows.append(("`gradcheck`, 450 weights", ours, f"PyTorch {peer}"))
    rows.append(("`gradcheck`, a million weights", f"{check['million']:.1f} s", ""))
    rows += [
        (f"drawing {k} nodes", f"{seconds:.2f} s", "") for k, seconds in data["drawing"].items()
    ]
    examples = "\n".join(data["mnist"])
    return f"""{_table(("job", "time", "peer"), rows)}

`examples/mnist.py` and then `examples/lenet.py` print this for MNIST:

```text
{examples}
```"""


def _headline(data):
    jit, _, _, wide, lenet, _, _, eager, *_ = (ratio for ratio, _ in targets(data).values())
    return f"""\
On small nets, a compiled training step is {jit:.1f}× as fast as `jax.jit`, and an eager one \
{eager:.1f}× as fast as PyTorch
(geometric means over five nets, on two cores). Compiled, a 784-512-512-10 net is \
{wide:.1f}× and LeNet {lenet:.1f}× as fast as the
better of the two. [Performance](docs/performance.md) has the method, and how each target \
stands."""


def sections(data):
    platform = f"Measured on {data['platform']}; sizes drawn from seed {data['seed']}."
    parts = {"targets": _targets, "steps": _steps, "features": _features, "jobs": _jobs}
    return {name: make(data) for name, make in parts.items()} | {
        "platform": platform,
        "headline": _headline(data),
    }


def fill(page, texts):
    """Put each text between the page's `<!-- name -->` and `<!-- /name -->`."""
    content = re.sub(
        r"<!-- (\w+) -->.*?<!-- /\1 -->",
        lambda found: f"<!-- {found[1]} -->\n{texts[found[1]]}\n<!-- /{found[1]} -->",
        page.read_text("utf-8"),
        flags=re.S,
    )
    page.write_text(content, "utf-8")


def chart(data, path):
    from matplotlib.figure import Figure

    names = [work.name for work in workloads.LISTED]
    styles = {
        "tn.jit": ("#0072B2", "o"), "eager": ("#0072B2", "s"),
        "jax.jit": ("#E69F00", "o"), "PyTorch": ("#E69F00", "s"),
    }  # fmt: skip
    figure = Figure(figsize=(7, 3.2), layout="constrained", facecolor="white")
    axes = figure.subplots()
    for shift, (engine, (color, marker)) in zip((-0.1, 0.1) * 2, styles.items(), strict=True):
        times = [data["steps"][name][engine] * 1e6 for name in names]
        label = "tinygrad_nn, eager" if engine == "eager" else engine
        axes.plot(times, [k + shift for k in range(len(names))], marker, color=color, label=label)
    axes.set(xscale="log", xlabel="microseconds a step (less is better)")
    axes.set_yticks(range(len(names)), names)
    axes.invert_yaxis()
    axes.grid(color="0.9")
    axes.legend(loc="upper right")
    figure.savefig(path, metadata={"Date": None})
