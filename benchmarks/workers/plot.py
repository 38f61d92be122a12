"""Draw a results file: RESULTS OUT."""

import json
import sys
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator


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


draw_ratios(json.loads(Path(sys.argv[1]).read_bytes()), Path(sys.argv[2]) / "speed.png")
