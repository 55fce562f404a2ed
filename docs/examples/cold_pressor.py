"""A pain of six steps, against the same pain with three more steps at its end."""

from matplotlib.figure import Figure

import tmpb_probe as tp
from tmpb_probe import probes

PAIN = [-1.0] * 6
ENDS = {"milder": [-0.8, -0.6, -0.4], "harsher": [-1.2, -1.4, -1.6]}

figure = Figure(figsize=(8, 6.5), layout="constrained")
zones = {}
for (name, end), axes in zip(ENDS.items(), figure.subplots(2, 2).T, strict=True):
    task = {"short": PAIN, "long": PAIN + end}
    zones[name] = probes.zone(tp.sweep(task=task, lam="0:1:0.1", seeds=200))
    zones[name].print()
    zones[name].figure(panel=["estimates", "inverted"], ax=axes)
    axes[0].set_title(f"The long trial ends {name}")
figure.savefig("cold-pressor.png", dpi=150)
