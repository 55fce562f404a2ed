"""A sure 2, against a 5% chance of 30, which is worth 1.5."""

import tmpb_probe as tp
from tmpb_probe import probes

grid = tp.sweep(
    task={"sure": [2], "gamble": ["30@0.05"]},
    opt=["sgd", "rmsprop"],
    model="tabular",
    episodes=4000,
    seeds=1000,
)
zone = probes.zone(grid)
zone.print()
zone.figure("gamble.png", panel=["estimates", "inverted"])
