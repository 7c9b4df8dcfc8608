"""Measurements as Markdown tables and a chart."""

import re
from statistics import geometric_mean

from benchmarks import machine, programs, workloads

SMALL = [work.name for work in workloads.LISTED if work.is_small]
PROGRAMS = [work.name for work in programs.LISTED]
_COLUMNS = ("eager", "PyTorch", "tn.jit", "jax.jit", "torch.compile", "tn.fit", "JAX scan")
_PEERS = ("PyTorch", "jax.jit", "torch.compile")


def _table(heads, rows):
    lines = [heads, ["---"] * len(heads), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def _figure(number):
    return "" if number is None else f"{number:,.0f}" if number >= 99.95 else f"{number:#.3g}"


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


def _program_targets(data):
    found = {}
    for sizes, prefix in (("programs", ""), ("drawn programs", "drawn ")):
        names = [prefix + name for name in PROGRAMS]
        jit = dict(zip(PROGRAMS, _ratios(data["steps"], "tn.jit", "jax.jit", names), strict=True))
        first = _ratios(data["first"], "tn.jit", "jax.jit", names)
        mapped = _ratios(data["steps"], "eager", "PyTorch", [prefix + "ensemble", prefix + "maml"])
        found |= {
            f"`tn.jit` against `jax.jit`, {sizes}, geometric mean": (
                geometric_mean(jit.values()),
                5,
            ),
            f"the same, {prefix}pendulum": (jit.pop("pendulum"), 1.5),
            f"the same, worst of the other {sizes}": (min(jit.values()), 2.5),
            f"first call against `jax.jit`, {sizes}, geometric mean": (geometric_mean(first), 3),
            f"the same, worst of the {sizes}": (min(first), 1.5),
            f"eager against `torch.vmap`, worse of {prefix}ensemble and maml": (min(mapped), 1.5),
        }
    plain = min(25 * times["eager"] / times["first"] for times in data["plain"].values())
    return found | {"first call of a plain Python loop against 25 eager steps, worst": (plain, 1)}


def targets(data):
    """What is compared, how many times as fast or as small we are, and the least that is wanted."""
    steps, fits, mnist = data["steps"], data["fits"]["200"], data["mnist fits"]
    eager, jit = (
        _ratios(steps, "eager", "PyTorch", SMALL),
        _ratios(steps, "tn.jit", "jax.jit", SMALL),
    )
    looped = _ratios(steps, "tn.fit", "JAX scan", [k for k in SMALL if "tn.fit" in steps[k]])
    drawn = [work for work in workloads.drawn(data["seed"]) if work.is_small]
    memory, imports = data["memory"], data["import"]
    return _program_targets(data) | {
        "`tn.jit` against `jax.jit`, small nets, geometric mean": (geometric_mean(jit), 5),
        "the same, worst small net": (min(jit), 2.3),
        "the same, worst drawn net": (min(_against_fastest(data, w.name) for w in drawn), 2.3),
        "`tn.jit` against the fastest peer, wide": (_against_fastest(data, "wide"), 1.5),
        "`tn.jit` against the fastest peer, lenet": (_against_fastest(data, "lenet"), 5),
        "`tn.fit(jit=True)` against JAX scan, geometric mean": (geometric_mean(looped), 3.5),
        "first compiled call against `jax.jit`, worst small net": (
            min(_ratios(data["first"], "tn.jit", "jax.jit", SMALL)),
            2,
        ),
        "eager against PyTorch, small nets, geometric mean": (geometric_mean(eager), 2.25),
        "eager against PyTorch, worst small net": (min(eager), 1.4),
        "eager against PyTorch, worst of wide, lenet and gpt": (
            min(_ratios(steps, "eager", "PyTorch", ["wide", "lenet", "gpt"])),
            1,
        ),
        "eager against micrograd, worse of scalar and drawn scalar": (
            min(_ratios(steps, "eager", "micrograd", ["scalar", "drawn scalar"])),
            3,
        ),
        "eager against PyTorch, worst feature on large inputs": (
            min(_feature_ratios(data, "large", "eager").values()),
            0.5,
        ),
        "`MLPClassifier` against scikit-learn's, first fit at the defaults": (
            fits["scikit-learn"][0] / fits["tinygrad_nn"][0],
            2,
        ),
        "the same, ten epochs of MNIST": (mnist["scikit-learn"][0] / mnist["tinygrad_nn"][0], 3),
        "peak memory of `tn.grad` against HIPS autograd's, a long chain": (
            data["chain"]["autograd"] / data["chain"]["tinygrad_nn"],
            1 / 1.25,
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
with any terms that they skip, compiled wide reaches {shares["wide"]:.0%} of that, \
and lenet {shares["lenet"]:.0%}.
- A process that trains wide peaks at {megabytes["eager"]:.0f} MB eagerly, \
{megabytes["tn.jit"]:.0f} MB compiled, and {megabytes["PyTorch"]:.0f} MB in PyTorch.
- Importing takes {data["import"]["tinygrad_nn"] * 1e3:.0f} ms, of which NumPy is \
{data["import"]["numpy"] * 1e3:.0f} ms."""


def _programs(data):
    rows = []
    for work in [*programs.LISTED, *programs.drawn(data["seed"])]:
        times, first = data["steps"][work.name], data["first"][work.name]
        figures = [_microseconds(times.get(column)) for column in _COLUMNS[:4]]
        calls = " / ".join(f"{seconds * 1e3:,.0f}" for seconds in first.values())
        rows.append((work.name, f"{work.description}, {work.dtype}", *figures, calls))
    plain = [
        (name, _figure(t["eager"] * 1e3), _figure(t["first"] * 1e3), _microseconds(t["tn.jit"]))
        for name, t in data["plain"].items()
    ]
    return f"""{_table(("program", "work", *_COLUMNS[:4], "first call, ms: ours / JAX"), rows)}

With plain Python loops in place of `scan`, and for the scalar workload with an update:

{_table(("program", "eager step, ms", "first compiled call, ms", "compiled step, µs"), plain)}"""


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


def _science(data):
    rows = [
        (name, *(_microseconds(sizes[s][k]) for s in ("small", "large") for k in _COLUMNS[:4]))
        for name, sizes in data["features"].items()
        if "jax.jit" in sizes["small"]
    ]
    first, *rest = _COLUMNS[:4]
    heads = [x for s in ("small", "large") for x in (f"n = {data['sizes'][s]}: {first}", *rest)]
    return _table(["functions", *heads], rows)


def _jobs(data):
    rows = []
    named = {f"the digits, batches of {batch}": fits for batch, fits in data["fits"].items()}
    for name, fits in (named | {"MNIST, ten epochs": data["mnist fits"]}).items():
        (first, second, accuracy), (peer, _, peer_accuracy) = fits.values()
        rows.append((
            f"`MLPClassifier` on {name}",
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
    ours, peer = (f"{size / 2**20:.0f} MB at the peak" for size in data["chain"].values())
    rows.append(
        ("`tn.grad` of 100 steps of a flow on a 150 × 170 grid", ours, f"HIPS autograd {peer}")
    )
    examples = "\n".join(data["mnist"])
    return f"""{_table(("job", "time", "peer"), rows)}

`examples/mnist.py` and then `examples/lenet.py` print this for MNIST:

```text
{examples}
```"""


def _headline(data):
    steps = data["steps"]
    whole, jit = (geometric_mean(_ratios(steps, "tn.jit", "jax.jit", x)) for x in (PROGRAMS, SMALL))
    eager = geometric_mean(_ratios(steps, "eager", "PyTorch", SMALL))
    return f"""\
On two cores, a compiled training step is {whole:.1f}× as fast as `jax.jit` on seven programs with \
loops and maps, and {jit:.1f}× on five
small nets. On those nets an eager step is {eager:.1f}× as fast as PyTorch. These are geometric \
means;
[Performance](docs/performance.md) has the method, and how each target stands."""


def sections(data):
    platform = f"Measured on {data['platform']}; sizes drawn from seed {data['seed']}."
    parts = {"targets": _targets, "steps": _steps, "features": _features, "jobs": _jobs}
    return {name: make(data) for name, make in parts.items()} | {
        "platform": platform,
        "programs": _programs(data),
        "science": _science(data),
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
