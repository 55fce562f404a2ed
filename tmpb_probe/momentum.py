"""Following a gradient through momentum: for the trainer, the Recorder and the probes.

An optimizer's step j moves the weights by Sⱼ ⊙ mⱼ, with mⱼ = β mⱼ₋₁ + Σg. A direction g
that enters at step k therefore goes on moving them:

    contribution = g ⊙ Tₖ      Tₖ = Sₖ + β Tₖ₊₁
    credit       = g · Uₖ      Uₖ = Sₖ ⊙ ḡₖ + β Uₖ₊₁

Both are sums backwards in time. A recording keeps the fraction Fₖ = Sₖ / Tₖ as `spent`,
which gives a credit with no knowledge of the optimizer:

    credit = contribution · Gₖ      Gₖ = Fₖ ⊙ ḡₖ + (1 − Fₖ) ⊙ Gₖ₊₁
"""

import math
from collections.abc import Sequence
from typing import Any

from tmpb_probe.arrays import Array

NEGLIGIBLE = 1e-6


def tail_steps(decay: float) -> int:
    """After this many optimizer steps, what is left of a gradient is negligible."""
    if decay == 0:
        return 0
    return math.ceil(math.log(NEGLIGIBLE) / math.log(decay))


def sum_backwards(terms: Array, kept: Array | Sequence[Any]) -> None:
    """In place along the first axis: Xₖ = termsₖ + keptₖ ⊙ Xₖ₊₁. The last one stays."""
    for k in range(len(terms) - 2, -1, -1):
        terms[k] += kept[k] * terms[k + 1]
