"""Is a short sharp pain preferred to a long dull one?"""

import tmpb_probe as tp
from tmpb_probe import probes

task = {"short": [-2, -9, -5], "long": [-2, -4, -4, -4, -1]}
print(probes.values(tp.record(task=task, seeds=5)))
print(probes.zone(tp.sweep(task=task, lam="0:1:0.25", seeds=50)))
