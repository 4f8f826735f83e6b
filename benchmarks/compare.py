"""Measure cuewise beside its peers, and write the performance page's tables and chart. `make bench` runs this.

Nothing else should run meanwhile. With --resume, measurements saved by an interrupted run are kept. With --fits, only
the first table and the chart are made.
"""

import datetime
import json
import platform
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from pages import DOCS, table, write_sections
from samplers import PEERS
from variants import VARIANTS
from workloads import WORKLOADS

HERE = Path(__file__).parent
SAVED = HERE.parent / "build" / "measurements.json"
JOBS = [f"fits {name}" for name in WORKLOADS] + ["cold_start", "inner_loops", "threads", "gradient"]
JOBS += ["scale 10000", "scale 100000", "scale 1000000", "prediction", "wide 20000", "wide 40000"]
JOBS += ["sparse_gradient", "sparse_fit", *(f"variant {name}" for name in VARIANTS)]
LOOPS = {
    "gibbs": ("Gibbs sweep on `subject`", "NumPy and `polyagamma`", 3),
    "mixing": ("Mixing-variance draw", "`random_polyagamma(2, r)`", 5),
    "truncated": ("Truncated-logistic draw", "NumPy inverse CDF", 4),
    "kolmogorov": ("Kolmogorov–Smirnov draw", "`kstwobign.rvs`", 10),
    "bootstrap 60": ("Bootstrap, n = 60", "`scipy.stats.bootstrap`", 10),
    "bootstrap 600": ("Bootstrap, n = 600", "`scipy.stats.bootstrap`", 10),
}


def measure():
    found = json.loads(SAVED.read_text()) if "--resume" in sys.argv else {}
    SAVED.parent.mkdir(exist_ok=True)
    for job in JOBS[: len(WORKLOADS)] if "--fits" in sys.argv else JOBS:
        if job not in found:
            output = subprocess.check_output([sys.executable, HERE / "measure.py", *job.split()], text=True)
            found[job] = json.loads(output.splitlines()[-1])
            print(job, found[job], flush=True)
            SAVED.write_text(json.dumps(found))
    return found


def figure(x):
    return f"{float(f'{x:.3g}'):,g}" if x < 1e6 else f"{x:,.0f}"


def duration(seconds):
    size, unit = next(pair for pair in ((1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")) if seconds >= pair[0])
    return f"{figure(seconds / size)} {unit}"


def verdict(ratio, target):
    return [f"**{ratio:.{1 + (ratio < 2)}f}×**", f"{target}×" + " (missed)" * bool(ratio < target) if target else ""]


def fit_table(found):
    rows, ratios = [], []
    for name in WORKLOADS:
        rates = found[f"fits {name}"]
        best = max(rates[peer] for peer in PEERS)
        ratios.append([rates[ours] / best for ours in ("cuewise", "cuewise avx2", "cuewise baseline")])
        cells = [figure(rates[key]) for key in (*PEERS, "cuewise")]
        rows.append([f"`{name}`", *cells, *verdict(ratios[-1][0], 20), *(f"{x:.1f}×" for x in ratios[-1][1:])])
    native, avx2, portable = np.exp(np.log(ratios).mean(axis=0))
    narrower = f"{avx2:.1f}×" + " (30× missed)" * bool(avx2 < 30), f"{portable:.1f}×"
    rows.append(["Geometric mean", *[""] * (len(PEERS) + 1), *verdict(native, 40), *narrower])
    return table(rows, "Workload", *PEERS, "cuewise", "Over the best", "Target", "AVX2 alone", "Portable")


def variant_table(found):
    rows = []
    for name, make in VARIANTS.items():
        theirs, ours = (found[f"variant {name}"][key] for key in ("NumPyro", "cuewise"))
        rows.append([make.__doc__, figure(theirs), figure(ours), *verdict(ours / theirs, 10)])
    return table(rows, "Model", "NumPyro", "cuewise", "Ratio", "Target")


def other_table(found):
    cold, rows = found["cold_start"], []
    for peer in ("NumPyro dense", "nutpie"):
        times = map(duration, (cold[peer], cold["cuewise"]))
        rows.append(["New process to fitted `subject`", peer, *times, *verdict(cold[peer] / cold["cuewise"], 4), ""])
    rows.append(["of which importing scikit-learn", "", "", duration(cold["import"]), "", "", ""])
    for key, (work, peer, target) in LOOPS.items():
        ours, portable, theirs = found["inner_loops"][key].values()
        rows.append(
            [work, peer, duration(theirs), duration(ours), *verdict(theirs / ours, target), f"{theirs / portable:.1f}×"]
        )
    alone, together = found["threads"]["`dgemm`"].values()
    for name, times in found["threads"].items():
        one, two = times.values()
        ratio = verdict(one / two, None if name == "`dgemm`" else round(0.9 * alone / together, 2))
        rows.append([f"Two threads, {name}", "one thread", duration(one), duration(two), *ratio, ""])
    for name, rates in found["gradient"].items():
        for peer in ("dgemm", "sgemm"):
            share = rates["cuewise"] / rates[peer]
            target = "60%" + " (missed)" * (share < 0.6) if peer == "dgemm" else ""
            speeds = (f"{rates[key]:.0f} GFLOP/s" for key in (peer, "cuewise"))
            rows.append(
                [
                    f"Gradient kernel, {name}",
                    f"`{peer}`",
                    *speeds,
                    f"**{share:.0%}**",
                    target,
                    f"{rates['baseline'] / rates[peer]:.0%}",
                ]
            )
    return table(rows, "Work", "Against", "Theirs", "Ours", "Ratio", "Target", "Portable")


def scale_table(found):
    small, medium, large = (found[f"scale {n}"] for n in (10_000, 100_000, 1_000_000))
    wide, prediction, thin = found["wide 20000"], found["prediction"], found["sparse_fit"]
    fewer, more = found["sparse_gradient"].values()

    def limited(value, limit, unit):
        return f"{value:.2f}{unit} (limit {limit}{unit}{', missed' * (value > limit)})"

    def grown(fit, smaller, limit=12):
        return f"{duration(fit['seconds'])}, {limited(fit['seconds'] / smaller['seconds'], limit, '×')}"

    rows = [
        ["Fit 10,000 × 50", duration(small["seconds"]), ""],
        ["Fit 100,000 × 50", grown(medium, small), ""],
        ["Fit 1,000,000 × 50", grown(large, medium), limited(large["memory"], 3, "× X")],
        ['The same with `sampler="laplace"`', duration(large["laplace"]), ""],
        ["Predict 1,000,000 × 50", duration(prediction["seconds"]), limited(prediction["memory"], 2, "× X")],
        [
            "Fit 1,000 × 20,000" + " (not converged)" * (not wide["converged"]),
            duration(wide["seconds"]),
            limited(wide["gigabytes"], 2, " GB"),
        ],
        ["Fit 1,000 × 40,000", grown(found["wide 40000"], wide, 2.4), ""],
        [
            "Fit a sparse 100,000 × 2,000 at 0.5%",
            duration(thin["seconds"]),
            f"{thin['gigabytes']:.2f} GB (dense X: 1.6)",
        ],
        ["Its gradient", duration(fewer), ""],
        ["The gradient at 2%", grown({"seconds": more}, {"seconds": fewer}, 4.8), ""],
    ]
    return table(rows, "Work", "Time", "Peak memory of the process")


def machine():
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    widest = "with" if "avx512f" in Path("/proc/cpuinfo").read_text() else "without"
    packages = ", ".join(
        f"{name} {version(name)}" for name in ("numpyro", "jax", "nutpie", "polyagamma", "numpy", "scipy")
    )
    return (
        f"Measured on {datetime.date.today()}, on {processor[1] if processor else platform.machine()} "
        f"{widest} AVX-512, under "
        f"{platform.system()}, with Python {platform.python_version()},\n{packages}."
    )


def chart(found):
    figure_, ax = plt.subplots(figsize=(7.5, 3.4), layout="constrained")
    looks = zip(["cuewise", *PEERS], ["#0072B2", "#D55E00", "#E69F00", "#009E73", "#CC79A7"], "os^Dv", strict=True)
    rows = [found[f"fits {name}"] for name in WORKLOADS]
    for name, color, marker in looks:
        ax.plot([row[name] for row in rows], range(len(rows)), marker, color=color, label=name, markersize=6)
    for index, row in enumerate(rows):
        best = max(row[peer] for peer in PEERS)
        ax.hlines(index, best, row["cuewise"], color="#BBBBBB", zorder=0)
        ax.annotate(
            f"{row['cuewise'] / best:.0f}×", (row["cuewise"], index), (8, 0), textcoords="offset points", va="center"
        )
    ax.set_yticks(range(len(rows)), WORKLOADS)
    ax.set(xscale="log", xlabel="Effective draws per second, worst coefficient, one core", ylim=(len(rows) - 0.5, -0.5))
    ax.margins(x=0.1)
    ax.spines[["top", "right"]].set_visible(False)
    figure_.legend(loc="outside upper center", ncols=5, frameon=False, handletextpad=0.1, columnspacing=1)
    figure_.savefig(DOCS / "speed.png", dpi=130)


def main():
    found, page = measure(), DOCS / "performance.md"
    sections = {"fits": f"{fit_table(found)}\n\n{machine()}"}
    if "--fits" not in sys.argv:
        sections |= {"variants": variant_table(found), "other": other_table(found), "scale": scale_table(found)}
    write_sections(page, sections)
    chart(found)


if __name__ == "__main__":
    main()
