"""Draw each network in the runtime where it is fastest, at each accuracy that it reaches: RESULTS OUT."""

import json
import sys
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, PercentFormatter

tasks = {
    name: rows
    for name, rows in json.loads(Path(sys.argv[1]).read_bytes()).items()
    if rows[0]["metric"] == "top1"
}
figure, marks = Figure((10, 6), layout="constrained"), {}
for place, (task, rows) in enumerate(tasks.items(), 1):
    axes = figure.add_subplot(2, (len(tasks) + 1) // 2, place)
    slowest_first = sorted(rows, key=lambda row: -row["ms"])
    for name, row in sorted({row["who"].removesuffix(", OpenVINO"): row for row in slowest_first}.items()):
        marker, size = ("*", 15) if name.startswith("compress") else ("s" if "Mobile" in name else "o", 8)
        colour = marks[name].get_color() if name in marks else f"C{len(marks)}"
        (marks[name],) = axes.plot(row["ms"], row["score"], marker, markersize=size, color=colour)
    axes.set(xscale="log", xlabel="latency, ms", ylabel="top-1", title=task)
    axes.xaxis.set(major_locator=LogLocator(2), major_formatter="{x:g}", minor_formatter="")
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    axes.grid(alpha=0.25)
figure.legend(marks.values(), marks, loc="outside right center", fontsize=8, frameon=False, labelspacing=1)
figure.savefig(sys.argv[2], dpi=90)
