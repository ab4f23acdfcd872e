"""Runs the accuracy sweep of package hll and draws docs/images/accuracy.svg. Needs matplotlib."""

import subprocess
import tempfile
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure

ROOT = Path(__file__).resolve().parents[2]

with tempfile.NamedTemporaryFile() as csv:
    subprocess.run(["go", "test", "./hll", "-run", "Accuracy", "-sweep", csv.name], cwd=ROOT, check=True)
    sweep = np.genfromtxt(csv.name, delimiter=",", names=True)

matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "axes.spines.top": False})
figure = Figure(figsize=(8, 4), layout="constrained")
axes = figure.subplots()
for lg_k in np.unique(sweep["lg_k"]):
    rows = sweep[sweep["lg_k"] == lg_k]
    standard = 1.04 / 2 ** (lg_k / 2)
    (line,) = axes.plot(rows["count"], rows["rms"] / standard, label=f"lg_k {lg_k:.0f} (1.0 is {standard:.1%})")
    axes.plot(rows["count"], rows["bias"] / standard, color=line.get_color(), linestyle=":", linewidth=1)
axes.axhline(1.2, color="grey", linestyle="--", linewidth=1, label="the test's limit")
axes.set(xscale="log", xlabel="distinct items", ylabel="relative error ÷ (1.04/√m)")
axes.set_title("RMS error (solid) and bias (dotted) over 1,000 trials")
axes.spines.right.set_visible(False)
axes.legend(frameon=False, loc="lower right", bbox_to_anchor=(1, 0.2))
figure.savefig(ROOT / "docs/images/accuracy.svg", metadata={"Date": None})
