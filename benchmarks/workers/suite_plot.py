"""Draw the suite's results: RESULTS OUT."""

import json
import statistics
import sys
from pathlib import Path

from matplotlib.figure import Figure

results = json.loads(Path(sys.argv[1]).read_bytes())
figure = Figure((10, 5), layout="constrained")
for place, (name, rows) in enumerate(results.items(), 1):
    axes, metric = figure.add_subplot(2, 4, place), rows["keras_resnet"][0]["metric"]
    for number, (who, played) in enumerate(rows.items()):
        errors = [row["score"] if metric == "mean_absolute_error" else 1 - row["score"] for row in played]
        bar = axes.bar(who, statistics.mean(errors), 0.7, color="#9aa5ad" if number else "#2a7ab0")
        axes.bar_label(bar, fmt="%.3f", size=8, label_type="center", color="white")
        if len(errors) > 1:
            axes.plot([who] * len(errors), errors, ".", color="black")
    axes.set_title(name, size=10)
    axes.set_ylabel(("" if metric == "mean_absolute_error" else "1 − ") + metric.replace("_", " "), size=8)
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
figure.suptitle("Error on held-out pictures at equal training time. Lower is better.", size=10)
figure.savefig(sys.argv[2], dpi=90)
