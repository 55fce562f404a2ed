"""Two-Door, where the learner picks the door that it values most nine times in ten."""

import tmpb_probe as tp
from tmpb_probe import probes

grid = tp.sweep(
    lam="0:0.6:0.05", explore=0.1, episodes=10_000, checkpoints=10, seeds=100
)
zone = probes.zone(grid)
zone.print()
zone.figure("choice.png", panel=["course", "lost_return"])
