"""Draw a results file: RESULTS OUT."""

import json
import sys
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, PercentFormatter


def draw_ratios(results, path):
    """For each race, the peer that came closest."""
    closest = {
        f"{work}\nagainst: {best['who']}": best
        for work, rows in results.items()
        if (peers := [row for row in rows if not row["who"].startswith("keras_resnet")])
        and (best := min(peers, key=lambda row: row["ratio"]))["least"] > 0
    }
    figure = Figure((10, 1 + 0.36 * len(closest)), layout="constrained")
    axes = figure.subplots()
    for place, row in enumerate(closest.values()):
        spread = [[row["ratio"] - row["least"]], [row["most"] - row["ratio"]]]
        colour = "#2a7ab0" if row["ratio"] >= 1 else "#c8553d"
        axes.barh(place, row["ratio"] - 1, 0.6, left=1, xerr=spread, color=colour, error_kw={"lw": 0.8})
        axes.text(max(row["most"], 1) * 1.04, place, f"{row['ratio']:.2f}", size=8, va="center")
    axes.set(
        xscale="log", ylim=(len(closest), -1), xlabel="fastest peer's time ÷ ours; lines span the rounds"
    )
    axes.set_yticks(range(len(closest)), list(closest), size=8)
    axes.xaxis.set(major_locator=LogLocator(2, subs=(1, 1.5)), major_formatter="{x:g}×", minor_formatter="")
    axes.axvline(1, color="black", lw=0.8)
    axes.spines[["top", "right", "left"]].set_visible(False)
    figure.savefig(path, dpi=90)


def draw_compression(work, rows, path):
    """Each network in the runtime where it is fastest, at each accuracy that it reaches."""
    figure = Figure((10, 5), layout="constrained")
    axes, families = figure.subplots(), {}
    for row in rows:
        name = row["who"].removesuffix(", OpenVINO")
        if name not in families or row["seconds"] < families[name]["seconds"]:
            families[name] = row
    for number, (name, row) in enumerate(sorted(families.items())):
        marker, size = ("*", 15) if name.startswith("compress") else ("s" if "Mobile" in name else "o", 8)
        place = 1000 * row["seconds"], row["top1"]
        axes.plot(*place, marker, markersize=size, color=f"C{number}", label=row["who"])
    axes.set(xscale="log", xlabel="latency, ms", ylabel="top-1", title=work)
    axes.xaxis.set(major_locator=LogLocator(2), major_formatter="{x:g}", minor_formatter="")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.25)
    figure.legend(loc="outside right center", fontsize=8, frameon=False, labelspacing=1)
    figure.savefig(path, dpi=90)


results, out = json.loads(Path(sys.argv[1]).read_bytes()), Path(sys.argv[2])
for work in [work for work in results if work.startswith("Compression")]:
    draw_compression(work, results.pop(work), out / "compression.png")
if results:
    draw_ratios(results, out / "speed.png")
