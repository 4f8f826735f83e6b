"""The performance page's tables and chart, made from `measurements.json`. Run this to make them again."""

import datetime
import json
import re
from importlib.metadata import version
from pathlib import Path

from pages import DOCS, table, write_sections

MEASUREMENTS = Path(__file__).with_name("measurements.json")
_PAGES = [DOCS / "methods/performance.md", DOCS / "validation/curves.md", DOCS.parent / "benchmarks/README.md"]
_RATIOS = ("Ratio", "Over", "Growth", "AVX2", "Portable")  # how the titles of such columns start
_LOOKS = {"cuewise": ("#0072B2", "o"), "BlackJAX ChEES": ("#D55E00", "s"), "NumPyro": ("#009E73", "^")}


def record(name, rows):
    processor = Path("/proc/cpuinfo").read_text()
    model, widest = re.search(r"model name\s*: (.*)", processor)[1], "AVX-512" if "avx512f" in processor else "AVX2"
    found = json.loads(MEASUREMENTS.read_text(encoding="utf-8"))
    found[name] = {"date": str(datetime.date.today()), "machine": f"{model} with {widest}", "rows": rows}
    if name == "fits":
        found[name]["with"] = [f"{package} {version(package)}" for package in ("blackjax", "numpyro", "jax", "numpy")]
    MEASUREMENTS.write_text(json.dumps(found, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
    publish()


def figure(x):
    return f"{float(f'{x:.3g}'):,g}" if x < 1e6 else f"{float(f'{x:.3g}'):,.0f}"


def as_text(row):
    """Numbers get three figures, and ratios their sign."""
    return {
        title: figure(value) + "×" * title.startswith(_RATIOS) if isinstance(value, float) else str(value)
        for title, value in row.items()
    }


def section(measured):
    rows = [as_text(row) for row in measured["rows"]]
    titles = list(dict.fromkeys(title for row in rows for title in row))
    packages = f" ({', '.join(measured['with'])})" if "with" in measured else ""
    stamp = f"{measured['machine']}, {measured['date']}{packages}."
    return table([[row.get(title, "") for title in titles] for row in rows], *titles) + f"\n\n{stamp}"


def chart(rows):
    import matplotlib.pyplot as plt

    drawing, ax = plt.subplots(figsize=(7.5, 3.4), layout="constrained")
    for name, (color, marker) in _LOOKS.items():
        ax.plot([row[name] for row in rows], range(len(rows)), marker, color=color, label=name, markersize=6)
    for index, row in enumerate(rows):
        ours, lead = row["cuewise"], row["Over the faster"]
        ax.hlines(index, ours / lead, ours, color="#BBBBBB", zorder=0)
        ax.annotate(f"{lead:.0f}×", (ours, index), (8, 0), textcoords="offset points", va="center")
    ax.set_yticks(range(len(rows)), [row["Workload"].strip("`") for row in rows])
    ax.set(xscale="log", xlabel="Effective draws per second, worst coefficient, one core", ylim=(len(rows) - 0.5, -0.5))
    ax.margins(x=0.1)
    ax.spines[["top", "right"]].set_visible(False)
    drawing.legend(loc="outside upper center", ncols=len(_LOOKS), frameon=False, handletextpad=0.1)
    drawing.savefig(DOCS / "methods" / "speed.png", dpi=130)


def publish():
    found = json.loads(MEASUREMENTS.read_text(encoding="utf-8"))
    for name, measured in found.items():
        (page,) = [page for page in _PAGES if f"<!-- {name} -->" in page.read_text(encoding="utf-8")]
        write_sections(page, {name: section(measured)})
    if "fits" in found:
        chart([row for row in found["fits"]["rows"] if "cuewise" in row])


if __name__ == "__main__":
    publish()
